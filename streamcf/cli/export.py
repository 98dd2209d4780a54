"""`streamcf export`."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from streamcf import export as tables
from streamcf.cli.options import json_option, print_json, store_option
from streamcf.errors import InputError
from streamcf.query import Recommender
from streamcf.query.audience import GUEST_PREFIXES

# The options that each table takes, besides -n.
_OPTIONS = {
    "recommendations": {"model", "categories", "buy_again", "users", "guests"},
    "neighbors": {"model", "items"},
    "bought-together": {"model", "categories", "items"},
    "buy-again": {"model", "categories", "users", "guests"},
    "rank": {"model", "categories", "items", "users", "guests"},
    "recently-viewed": {"categories", "users", "guests"},
    "bestsellers": {"categories", "days"},
    "audience": {"model", "items", "guests"},
}


@click.command()
@click.argument("what", type=click.Choice(list(_OPTIONS)))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("-n", type=click.IntRange(1), help="Rows per user or item: by default 10, or all neighbours.")
@click.option("--model", help="A model's name.")
@click.option("--category", "categories", multiple=True, help="Only items from these; repeatable.")
@click.option("--buy-again", is_flag=True, help="Also recommend what a user already has.")
@click.option("--user", "users", multiple=True, help="Only for these users; repeatable.")
@click.option("--item", "items", multiple=True, help="Only for these items, or those to rank; repeatable.")
@click.option("--guests", is_flag=True, help="Include the user ids that were made from guests' orders.")
@click.option("--days", type=float, help="The period of the bestsellers.")
@store_option
@json_option
def export(what: str, file: Path, n: int | None, store: Path, as_json: bool, **options: Any) -> None:
    """Write a query's answers for all users or all items to a .csv or .parquet file."""
    flags = {each.name: each.opts[0] for each in click.get_current_context().command.params}
    if stray := [flags[name] for name, value in options.items() if value and name not in _OPTIONS[what]]:
        raise click.UsageError(f"{' and '.join(stray)} cannot apply to {what}")
    if what in ("rank", "audience") and not options["items"]:
        raise InputError(f"export {what} needs at least one --item")
    with Recommender(store) as shop:
        count = tables.write_rows(file, *_table(shop, what, n, options))
    if as_json:
        print_json({"file": str(file), "rows": count})
    else:
        click.echo(f"Wrote {count:,} rows to {file}")


def _table(
    shop: Recommender, what: str, n: int | None, options: dict[str, Any]
) -> tuple[Any, Iterator[tables.Row]]:
    model, items, guests = options["model"], options["items"], options["guests"]
    rules: dict[str, Any] = {"n": n or 10, "categories": options["categories"] or None}
    if what == "neighbors":
        return tables.NEIGHBORS, tables.neighbor_rows(shop, _progress(items or shop.items()), n, model)
    if what == "audience":
        return tables.AUDIENCE, tables.audience_rows(
            shop, _progress(items), n=n or 10, model=model, guests=guests
        )
    if what == "bought-together":
        query = partial(shop.bought_together, model=model, **rules)
        return tables.BY_ITEM, tables.answer_rows(shop, _progress(items or shop.items()), query)
    if what == "bestsellers":
        rows = tables.answer_rows(shop, [options["days"]], partial(shop.bestsellers, **rules))
        return tables.BESTSELLERS, (row[1:] for row in rows)
    queries: dict[str, Any] = {
        "recommendations": partial(shop.recommend, model=model, buy_again=options["buy_again"], **rules),
        "buy-again": partial(shop.buy_again, model=model, **rules),
        "recently-viewed": partial(shop.recently_viewed, **rules),
        "rank": lambda user: shop.rank(items, user, model=model, categories=rules["categories"])[:n],
    }
    users = options["users"] or [
        user for user in shop.users() if guests or not user.startswith(GUEST_PREFIXES)
    ]
    return tables.RECOMMENDATIONS, tables.answer_rows(shop, _progress(users), queries[what])


def _progress(subjects: Iterable[str]) -> Iterable[str]:
    yield from tqdm(subjects, disable=None, delay=1, leave=False)
