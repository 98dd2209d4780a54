"""The commands that look after a store."""

import sys
import time
from functools import partial
from pathlib import Path

import click
from tqdm import tqdm

from streamcf.admin import verify as verification
from streamcf.cli.options import config_option, json_option, print_json, printable, store_option
from streamcf.errors import InputError
from streamcf.events.fields import read_time
from streamcf.events.parse import format_time, from_objects
from streamcf.query import Recommender
from streamcf.store import backup as copying
from streamcf.store.folder import Folder
from streamcf.writer import open_sink
from streamcf.writer.inbox_handler import PURGE
from streamcf.writer.requests import ask

folder_argument = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("users", nargs=-1, required=True)
@store_option
@json_option
def forget(users: tuple[str, ...], store: Path, as_json: bool) -> None:
    """Erase users from the store and its files, now."""
    now = format_time(time.time_ns() // 1000)
    with Recommender(store) as shop:  # a sender's clock may run ahead of ours
        latest = {user: [event["time"] for event in shop.history(user)[:1]] for user in users}
    batch = from_objects(
        {"type": "forget", "user": user, "time": max([now, *times], key=read_time)}
        for user, times in latest.items()
    )
    if batch.rejected:
        raise InputError(batch.rejected[0].cause)
    with open_sink(store) as sink:
        sink.send(batch)
    ask(Folder(store), PURGE)
    unknown = [user for user, times in latest.items() if not times]
    notes = [
        printable(f"The store had no ratings or activity of {user!r}; check the id.") for user in unknown
    ]
    outcome = f"Forgot {len(batch)} in the store. Kafka and backups are as they were."
    _report(as_json, {"forgotten": len(batch), "unknown": unknown}, "\n".join([*notes, outcome]))


@click.command()
@store_option
@config_option
@json_option
def compact(store: Path, config: Path | None, as_json: bool) -> None:
    """Bring the lists up to date; with --config, rebuild them from the stored events."""
    Folder(store).pointer()
    with open_sink(store, config):
        pass
    _report(as_json, {"compacted": True}, "The lists are up to date.")


@click.command()
@store_option
@json_option
def verify(store: Path, as_json: bool) -> None:
    """Rebuild from the stored events and compare. Exits with 1 on a difference."""
    lists, differences = verification.verify(
        store, partial(tqdm, desc="comparing", disable=None, leave=False)
    )
    shown = [*map(printable, differences[:20]), f"{lists:,} lists compared, {len(differences):,} differences"]
    _report(as_json, {"ok": not differences, "lists": lists, "differences": differences}, "\n".join(shown))
    sys.exit(1 if differences else 0)


@click.command()
@click.argument("target", type=folder_argument)
@store_option
@json_option
def backup(target: Path, store: Path, as_json: bool) -> None:
    """Copy the store, live or not, into the new folder TARGET."""
    copying.backup(store, target)
    _report(as_json, {"backup": str(target)}, f"Backed up to {target}")


@click.command()
@click.argument("source", type=folder_argument)
@store_option
@json_option
def restore(source: Path, store: Path, as_json: bool) -> None:
    """Make a new store from the backup SOURCE."""
    copying.backup(source, store)
    _report(as_json, {"store": str(store)}, f"Restored to {store}")


def _report(as_json: bool, facts: object, text: str) -> None:
    if as_json:
        print_json(facts)
    else:
        click.echo(text)
