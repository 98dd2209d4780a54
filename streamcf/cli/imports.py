"""The `imports` and `undo` commands."""

from pathlib import Path
from typing import Any

import click

from streamcf.admin import undo as undoing
from streamcf.cli.options import json_option, print_json, printable, store_option
from streamcf.events.parse import format_time
from streamcf.store.imports import ImportRecord, import_time


@click.command()
@store_option
@json_option
def imports(store: Path, as_json: bool) -> None:
    """List past imports."""
    found = [_facts(record) for record in undoing.past_imports(store)]
    if as_json:
        return print_json(found)
    click.echo(f"{'id':>5}  {'time (UTC)':<19}  {'new events':>11}  {'state':<9}  file")
    for each in found:
        state = "undone" if each["undone"] else "undoable" if each["undoable"] else "permanent"
        when = each["time"][:19].replace("T", " ")
        click.echo(f"{each['id']:>5}  {when}  {each['applied']:>11,}  {state:<9}  {printable(each['file'])}")


@click.command()
@click.argument("import_id", metavar="ID", type=int)
@store_option
@json_option
def undo(import_id: int, store: Path, as_json: bool) -> None:
    """Take back an import, as if it had never been made."""
    record = undoing.undo(store, import_id)
    if as_json:
        return print_json({"undone": record.id, "file": record.file})
    click.echo(printable(f"Took back import {record.id}, of {record.file}."))


def _facts(record: ImportRecord) -> dict[str, Any]:
    names = ("id", "file", "applied", "duplicates", "expired", "rejected", "undone", "undoable")
    return {name: getattr(record, name) for name in names} | {"time": format_time(import_time(record.source))}
