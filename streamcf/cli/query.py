"""The commands that read a store."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcf.cli.options import ListingCommand, json_option, print_json, printable, store_option, together
from streamcf.store.view import View, status_of

if TYPE_CHECKING:
    from streamcf.query import Recommender, Result

_WRITER_STATES = {"running": "running", "stopped": "not running", "unresponsive": "dead or hung"}
_UNFITTED = "starting weights, until there are enough events to fit it"

model_option = click.option("--model", help="Which of the store's models answers.")
count_option = click.option("-n", default=10, show_default=True, help="How many.")
explain_option = click.option("--explain", is_flag=True, help="Show which items contributed.")
offset_option = click.option("--offset", default=0, help="Skip the first results.")
user_argument = together(
    click.argument("user", required=False), click.option("--user", "named", help="Instead of the argument.")
)
rule_options = together(
    click.option("--category", "categories", multiple=True, help="Only items in any of these."),
    click.option("--exclude", multiple=True, metavar="ITEM", help="Leave an item out."),
    click.option("--where", multiple=True, metavar="NAME:VALUE", help="Also !NAME:VALUE and NAME:MIN..MAX."),
    click.option("--pin", "pins", multiple=True, metavar="PLACE:ITEM", help="Give an item a place, from 1."),
    click.option(
        "--field", "fields", multiple=True, metavar="NAME", help="Add a catalogue field to the JSON."
    ),
    click.option("--min-price", type=float),
    click.option("--max-price", type=float),
    store_option,
    json_option,
)
list_options = together(
    count_option,
    model_option,
    offset_option,
    click.option("--diversity", type=float, help="From 0 to 1: trade score for variety."),
    explain_option,
    rule_options,
)


@click.command(cls=ListingCommand)
@click.option("--user")
@click.option("--item", "items", multiple=True, help="The items in the cart.")
@click.option("--buy-again", is_flag=True, help="Include what the user has bought or rated.")
@list_options
def recommend(store: Path, as_json: bool, **query: Any) -> None:
    """Recommend for a user, a cart, or both."""
    with open_reader(store) as shop:
        show_results(shop, shop.recommend(**_parsed(query)), as_json)


@click.command()
@click.argument("item")
@list_options
def similar(store: Path, as_json: bool, **query: Any) -> None:
    """List an item's neighbours."""
    with open_reader(store) as shop:
        show_results(shop, shop.similar(**_parsed(query)), as_json)


@click.command("bought-together")
@click.argument("items", nargs=-1, required=True)
@list_options
def bought_together(store: Path, as_json: bool, **query: Any) -> None:
    """List what is in the same orders as these items."""
    with open_reader(store) as shop:
        show_results(shop, shop.bought_together(**_parsed(query)), as_json)


@click.command("buy-again")
@user_argument
@list_options
def buy_again(store: Path, as_json: bool, **query: Any) -> None:
    """List what a user has bought, the most due first."""
    with open_reader(store) as shop:
        show_results(shop, shop.buy_again(**_parsed(_with_user(query))), as_json)


@click.command()
@click.argument("items", nargs=-1, required=True)
@click.option("--user")
@model_option
@explain_option
@rule_options
def rank(store: Path, as_json: bool, **query: Any) -> None:
    """Put these items in order, best first."""
    with open_reader(store) as shop:
        show_results(shop, shop.rank(**_parsed(query)), as_json)


@click.command("recently-viewed")
@user_argument
@count_option
@offset_option
@rule_options
def recently_viewed(store: Path, as_json: bool, **query: Any) -> None:
    """List what a user has viewed, newest first."""
    with open_reader(store) as shop:
        show_results(shop, shop.recently_viewed(**_parsed(_with_user(query))), as_json)


@click.command()
@click.option("--days", type=float, help="Count only so many days before the newest event.")
@count_option
@offset_option
@rule_options
def bestsellers(store: Path, as_json: bool, **query: Any) -> None:
    """List the items in the most orders."""
    with open_reader(store) as shop:
        show_results(shop, shop.bestsellers(**_parsed(query)), as_json)


@click.command()
@click.argument("item")
@count_option
@offset_option
@model_option
@click.option("--guests", is_flag=True, help="Include the ids made from guests' orders.")
@store_option
@json_option
def audience(store: Path, as_json: bool, **query: Any) -> None:
    """List the users who lack an item and are likely to want it."""
    with open_reader(store) as shop:
        customers = shop.audience(**query)
    if as_json:
        return print_json(customers)
    for each in customers:
        click.echo(f"{each.score:9.4f}  {printable(each.user)}")


@click.command()
@click.argument("user")
@click.argument("item")
@model_option
@explain_option
@store_option
@json_option
def predict(store: Path, as_json: bool, **query: Any) -> None:
    """Predict a user's rating of an item."""
    with open_reader(store) as shop:
        result = shop.predict(**query)
        if as_json:
            print_json(result)
        else:
            show_results(shop, [result], as_json)


@click.command()
@click.argument("items", nargs=-1, required=True)
@count_option
@model_option
@store_option
@json_option
def rules(store: Path, as_json: bool, **query: Any) -> None:
    """List association rules for a cart."""
    with open_reader(store) as shop:
        found = shop.rules(**query)
    if as_json:
        return print_json(found)
    click.echo("support  confidence      lift  rule")
    for rule in found:
        pair = printable(f"{rule.antecedent} -> {rule.item}")
        click.echo(f"{rule.support:7.4f}  {rule.confidence:10.4f}  {rule.lift:8.2f}  {pair}")


@click.command()
@store_option
@json_option
def status(store: Path, as_json: bool) -> None:
    """Show what the store holds, and how fresh it is."""
    with closing(View(store)) as view:
        facts = status_of(view)
    if as_json:
        return print_json(facts)
    lines = {name: f"{facts[name]:,}" for name in ("events", "rejected", "users", "items")}
    if ordered := facts["catalogue"]["ordered"]:
        known = facts["catalogue"]["known"]
        lines["catalogue"] = f"knows {known:,} of {ordered:,} ordered items ({100 * known // ordered}%)"
    lines["writer"] = _WRITER_STATES[facts["writer"]]
    lines["waiting posts"] = f"{facts['waiting_posts']:,}"
    lines["lists"] = _freshness(facts)
    for name, model in facts["models"].items():
        recipe = ", ".join(model[key] for key in ("values", "similarity", "score"))
        lines[f"model {name}"] = f"{model['lists']:,} lists ({recipe})"
        if "ranker" in model:
            lines[f"ranker {name}"] = f"\n{'':17}".join(map(_fit_of, model["ranker"].items())) or _UNFITTED
    for name, value in (lines | facts["gauges"]).items():
        click.echo(f"{name:<16} {'unknown' if value is None else value}")


def _fit_of(entry: tuple[str, dict[str, Any]]) -> str:
    question, fit = entry
    when = fit["fitted_at"] and time.strftime("fitted %Y-%m-%d %H:%M UTC", time.gmtime(fit["fitted_at"]))
    gain = (
        f"{fit['gain_over_trending']:.2f}x trending" if fit["gain_over_trending"] else "trending has no hits"
    )
    measure = f"NDCG@10 {fit['ndcg']:.3f} on {fit['held_out_cases']:,} held-out cases"
    return f"{question}: {when or 'starting weights'}; {measure}, {gain}"


def _with_user(query: dict[str, Any]) -> dict[str, Any]:
    named = query.pop("named")
    if (named is None) == (query["user"] is None):
        raise click.UsageError("name one user")
    return query | {"user": query["user"] or named}


def _parsed(query: dict[str, Any]) -> dict[str, Any]:
    from streamcf.query.arguments import parse_pins
    from streamcf.query.filters import parse_where

    return query | {"where": parse_where(query["where"]), "pins": parse_pins(query["pins"])}


def _freshness(facts: dict[str, Any]) -> str:
    if facts["list_age_seconds"]:
        return f"{facts['list_age_seconds']:.1f} s behind the events"
    lag = facts["gauges"].get("lag", 0)
    if lag is None or facts["writer"] == "unresponsive":
        return "of unknown age: events may be waiting"
    return f"{lag:,} records behind Kafka" if lag else "up to date"


@click.command()
@count_option
@store_option
@json_option
def rejected(store: Path, as_json: bool, n: int) -> None:
    """List the latest rejected events, with where they came from and why."""
    with closing(View(store)) as view:
        latest = list(reversed(view.rejections().values()))[: max(n, 0)]
    if as_json:
        return print_json(latest)
    for each in latest:
        if each.partition is not None:
            place = f"{each.source} partition {each.partition} offset {each.offset}"
        elif each.source in ("", "http", "inbox"):
            place = f"{each.source} event {each.offset or 0}".strip()
        else:
            place = f"{each.source} line {each.offset}"
        click.echo(printable(f"{place}: {each.cause}"))
        if each.payload:
            click.echo(f"    {printable(each.payload)}")


def open_reader(store: Path) -> Recommender:
    from streamcf.query import Recommender  # loads Numba, which `status` does without

    return Recommender(store)


def show_results(shop: Recommender, results: list[Result], as_json: bool) -> None:
    if as_json:
        return print_json(results)

    def label(item: str) -> str:
        return printable(f"{item}  {shop.describe(item).get('title', '')}".rstrip())

    for result in results:
        click.echo(f"{result.score:9.4f}  {result.source:<9}  {label(result.item)}")
        for reason in (result.because or [])[:5]:
            click.echo(f"{reason.contribution:+20.4f}  from {label(reason.item)}")
        for level, probability in (result.probabilities or {}).items():
            click.echo(f"{probability:20.1%}  chance of {level:g}")
