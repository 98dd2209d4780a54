"""`streamcf place` and `streamcf results`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcf.cli.options import ListingCommand, json_option, print_json, store_option
from streamcf.cli.query import open_reader, show_results

if TYPE_CHECKING:
    from streamcf.query.experiments import ArmResult, Estimate


@click.command(cls=ListingCommand)
@click.argument("name")
@click.option("--user")
@click.option("--item", "items", multiple=True, help="The product of the page, or the cart.")
@store_option
@json_option
def place(store: Path, as_json: bool, name: str, user: str | None, items: tuple[str, ...]) -> None:
    """Show what a named placement answers."""
    with open_reader(store) as shop:
        answer = shop.place(name, user, items)
        if as_json:
            return print_json(answer)
        click.echo(f"arm {answer.arm}, request {answer.request}")
        show_results(shop, answer.items, as_json)


@click.command()
@store_option
@json_option
def results(store: Path, as_json: bool) -> None:
    """Show what each placement has earned, and how its arms compare."""
    with open_reader(store) as shop:
        found = shop.results()
    if as_json:
        return print_json(found)
    if not found:
        click.echo(
            "This store has no placements. Name some under [placements], then run `streamcf configure`."
        )
    for placement, arms in found.items():
        click.secho(placement, bold=True)
        for name, arm in arms.items():
            click.echo(f"  {name}{' (the baseline)' * arm.baseline}")
            for line in filter(None, _lines(arm)):
                click.echo(f"    {line}")


def _lines(arm: ArmResult) -> list[str]:
    return [
        f"{arm.users:,} users, {arm.impressions:,} impressions, {arm.clicks:,} clicks",
        f"clicked items: {arm.orders:,} orders, revenue {arm.revenue:,.2f}",
        _interval("conversion", arm.conversion, ".1%"),
        _interval("all revenue per user", arm.revenue_per_user, ",.2f"),
        f"{arm.unpriced_lines:,} purchases have no price, and add no revenue" if arm.unpriced_lines else "",
        arm.verdict,
    ]


def _interval(measure: str, estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return ""
    return (
        f"{measure} {estimate.value:{style}} (95% interval {estimate.low:{style}} to {estimate.high:{style}})"
    )
