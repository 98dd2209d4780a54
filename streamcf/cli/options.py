"""The options and the output that commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from streamcf.config import Config


store_option = click.option(
    "--store",
    type=click.Path(file_okay=False, path_type=Path),
    default="store",
    envvar="STREAMCF_STORE",
    show_default=True,
    help="The store's folder.",
)
config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A TOML file; its sections replace those the store remembers.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def together[F: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


class ListingCommand(click.Command):
    """Reads `--item a b` as `--item a --item b`. For commands without arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        repeatable = {flag for option in self.params if option.multiple for flag in option.opts}
        spelled: list[str] = []
        for word in args:
            if len(spelled) > 1 and spelled[-2] in repeatable and not word.startswith("-"):
                spelled.append(spelled[-2])
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def over_remembered(store: Path, sections: dict[str, Any]) -> Config:
    from streamcf.config import parse_config
    from streamcf.store.view import remembered_sections

    return parse_config(remembered_sections(store) | sections)


def print_json(value: Any) -> None:
    click.echo(msgspec.json.encode(value).decode())


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
