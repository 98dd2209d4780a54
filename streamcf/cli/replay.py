"""`streamcf replay`."""

import gc
from pathlib import Path

import click

from streamcf.cli.consuming import kafka_options, logged, shown, summarize
from streamcf.cli.options import (
    ListingCommand,
    config_option,
    json_option,
    store_option,
)
from streamcf.cli.process import stop_signals
from streamcf.errors import InputError, StreamcfError


@click.command(cls=ListingCommand)
@kafka_options
@click.option("--from", "since", metavar="TIME", help="Read records stamped at or after this time.")
@click.option(
    "--discard", is_flag=True, help="Drop every stored event that is not read again, erasures aside."
)
@click.option("--yes", is_flag=True, help="Let --discard drop events that cannot be read again.")
@store_option
@config_option
@json_option
def replay(
    brokers: str | None,
    topics: tuple[str, ...],
    dead_letter_topic: str | None,
    since: str | None,
    discard: bool,
    yes: bool,
    store: Path,
    config: Path | None,
    as_json: bool,
) -> None:
    """Rebuild from the topics beside the live model, then switch to the result.

    Stored events that the topics lack (imported, posted or expired ones) are kept. This is also the
    way on after an expired offset or a recreated topic. TIME is ISO 8601, or Unix seconds or milliseconds.
    """
    with stop_signals() as stopped, logged():
        from streamcf.admin.rebuild import Rebuild
        from streamcf.admin.replay import Replay
        from streamcf.config import load_config, parse_config
        from streamcf.events.fields import read_time
        from streamcf.kafka.settings import Flags
        from streamcf.store.folder import Folder

        try:
            since_ms = None if since is None else read_time(since) // 1000
        except ValueError as error:
            raise InputError(f"--from {error}") from None
        flags = Flags(brokers, topics, dead_letter_topic)
        if not Folder(store).exists():  # incomplete flags must not leave an empty one
            flags.over(parse_config(load_config(config)))
        with Rebuild(store, config, confirmed=yes) as rebuild:
            job = Replay(store, rebuild, flags, since_ms, discard)
            gc.freeze()  # what start-up made is there to stay
            for _ in shown(job.read(stopped)):
                pass
            if stopped():
                raise StreamcfError("the replay was interrupted; the old model goes on serving")
            click.echo("Building the lists and switching", err=True)
            job.switch()
    summarize(job.progress, "Switched", as_json)
