"""The `streamcf` command. Each command's module is loaded only when it is called."""

from copy import copy
from importlib import import_module
from typing import Any

import click

from streamcf.cli.process import relax_collector
from streamcf.errors import StreamcfError

_MODULES = {
    "demo": "demo",
    "import": "files",
    "produce": "files",
    "imports": "imports",
    "undo": "imports",
    "run": "run",
    "replay": "replay",
    "serve": "serve",
    "export": "export",
    "recommend": "query",
    "similar": "query",
    "bought-together": "query",
    "buy-again": "query",
    "rank": "query",
    "recently-viewed": "query",
    "bestsellers": "query",
    "audience": "query",
    "predict": "query",
    "rules": "query",
    "place": "placements",
    "results": "placements",
    "status": "query",
    "rejected": "query",
    "forget": "store",
    "user-data": "store",
    "compact": "store",
    "configure": "store",
    "repair": "store",
    "verify": "store",
    "backup": "store",
    "restore": "store",
    "evaluate": "evaluate",
    "tune": "evaluate",
    "compile": "store",
}
# The other commands compile all kernels first, if that has not been done since the install.
_WITHOUT_KERNELS = frozenset(("status", "rejected", "imports", "produce", "backup", "compile"))


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        relax_collector()
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"streamcf.cli.{_MODULES[cmd_name]}")).values()
        command = next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)
        return command if cmd_name in _WITHOUT_KERNELS else _compiling_first(command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StreamcfError as error:
            raise click.ClickException(str(error)) from error


def _compiling_first(command: click.Command) -> click.Command:
    """A copy of the command. It compiles only once its arguments have passed, so `--help` never waits."""

    def callback(**arguments: Any) -> Any:
        from streamcf.kernels.precompile import compile_kernels

        compile_kernels()
        assert command.callback is not None
        return command.callback(**arguments)

    wrapped = copy(command)
    wrapped.callback = callback
    return wrapped


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="streamcf")
def main() -> None:
    """A streaming item-item recommender for shops."""
