"""The commands that look after a store."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec
from tqdm import tqdm

from streamcf.admin import backup as copying
from streamcf.admin import repair as repairing
from streamcf.admin import verify as verification
from streamcf.admin.rebuild import reconfigure
from streamcf.cli.options import config_option, json_option, print_json, printable, store_option
from streamcf.errors import InputError
from streamcf.events.parse import format_time, from_objects
from streamcf.query import Recommender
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
    with Recommender(store) as shop:
        unknown = [user for user in users if not _has_events(shop.user_data(user))]
    now = format_time(time.time_ns() // 1000)
    batch = from_objects({"type": "forget", "user": user, "time": now} for user in dict.fromkeys(users))
    if batch.rejected:
        raise InputError(batch.rejected[0].cause)
    with open_sink(store) as sink:
        sink.send(batch)
    ask(Folder(store), PURGE)
    notes = [
        printable(f"The store had no ratings or activity of {user!r}; check the id.") for user in unknown
    ]
    outcome = f"Forgot {len(batch)} in the store. Kafka and backups are as they were."
    _report(as_json, {"forgotten": len(batch), "unknown": unknown}, "\n".join([*notes, outcome]))


def _has_events(data: dict[str, Any]) -> bool:
    return any(event["type"] != "forget" for event in data["events"] + data["waiting"])


@click.command("user-data")
@click.argument("user")
@store_option
@json_option
def user_data(user: str, store: Path, as_json: bool) -> None:
    """Print everything that the store holds about a user, as JSON."""
    with Recommender(store) as shop:
        encoded = msgspec.json.encode(shop.user_data(user))
    # Escaped to ASCII, users' text cannot drive the terminal.
    click.echo(json.dumps(json.loads(encoded), indent=None if as_json else 2))


@click.command()
@click.option("--yes", is_flag=True, help="Go ahead although acknowledged writes are lost.")
@store_option
@json_option
def repair(store: Path, yes: bool, as_json: bool) -> None:
    """Rebuild a damaged store from the events that can still be read."""
    loss, done = repairing.repair(store, yes)
    text = "The store was rebuilt from its events, and nothing was lost."
    if loss.commits:
        outcome = (
            "The store was rebuilt without them"
            if done
            else "Nothing was changed; --yes goes on without them"
        )
        text = (
            f"In {store}, {loss}. {outcome}. `run` reads again what came from Kafka; "
            "imports, posts and erasures since the damage must be sent again."
        )
    lost = {"writes": loss.commits, "events": loss.events, "erasures": loss.erasures}
    _report(as_json, {"repaired": done, "lost": lost}, text)
    sys.exit(0 if done else 1)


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
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@store_option
@json_option
def configure(file: Path, store: Path, as_json: bool) -> None:
    """Apply the sections of a configuration, beside a live writer too."""
    Folder(store).pointer()
    reconfigure(store, file)
    _report(as_json, {"configured": True}, f"{store} now has the configuration, and lists to match.")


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


@click.command("compile")
def compile_() -> None:
    """Compile the kernels, which the first command after an install otherwise does."""
    from streamcf.kernels.precompile import compile_kernels

    if not compile_kernels():
        raise click.ClickException(
            "the kernels were not compiled; they need a folder with room, such as $NUMBA_CACHE_DIR"
        )
    click.echo("The kernels are compiled")
