"""The options and the output that `run` and `replay` share."""

import logging
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from streamcf.cli.options import print_json, together
from streamcf.errors import InputError

if TYPE_CHECKING:
    from streamcf.kafka.consumer import Progress

kafka_options = together(
    click.option("--brokers", metavar="HOST:PORT", help="Kafka's addresses, separated by commas."),
    click.option("--topic", "topics", metavar="NAME...", multiple=True, help="The topics to read."),
    click.option("--dead-letter-topic", metavar="NAME", help="Copy rejected records to this topic."),
)


@contextmanager
def logged() -> Iterator[None]:
    """Our own notices on standard error. The Kafka client's stay silent."""
    log, handler = logging.getLogger("streamcf"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def shown(steps: Iterator["Progress"]) -> Generator["Progress", None, None]:
    """Pass the steps on, with a progress bar until the backlog is read."""
    from tqdm import tqdm

    pace = 0.2 if sys.stderr.isatty() else 5.0
    with tqdm(desc="Reading", unit=" records", unit_scale=True, delay=pace, mininterval=pace) as bar:
        for progress in steps:
            if not bar.disable:
                bar.total = progress.records + progress.lag
                bar.update(progress.records - bar.n)
                if progress.caught_up:
                    bar.close()
            yield progress


def summarize(progress: "Progress", outcome: str, as_json: bool) -> None:
    """Print the counts, and fail if nothing but rejections came of the work."""
    counts = {
        name: getattr(progress, name) for name in ("records", "applied", "duplicates", "rejected", "lag")
    }
    if as_json:
        print_json(counts)
    else:
        click.echo(
            "{outcome} after {records:,} records: {applied:,} events applied, {duplicates:,} duplicates, "
            "{rejected:,} rejected.".format(outcome=outcome, **counts)
        )
    if progress.all_rejected:
        raise InputError(
            "every event was rejected; `streamcf rejected` lists the causes. After mending the settings, "
            "`streamcf replay` reads the topics again"
        )
