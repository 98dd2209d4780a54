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
    from streamcf.writer.receipt import Totals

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


def shown(steps: Iterator[Progress]) -> Generator[Progress]:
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


def summarize(progress: Progress, outcome: str, as_json: bool, totals: Totals | None = None) -> None:
    """Print the counts, and fail if nothing but rejections came of the work.

    `totals` are the writer's, which also count the events that did not come through Kafka.
    """
    totals = totals or progress.totals
    if as_json:
        print_json({"records": progress.records, **totals._asdict(), "lag": progress.lag})
    else:
        expired = f", {totals.expired:,} older than `retention`" if totals.expired else ""
        click.echo(
            f"{outcome} after {progress.records:,} records: {totals.applied:,} events applied, "
            f"{totals.duplicates:,} duplicates, {totals.rejected:,} rejected{expired}."
        )
    if 0 < totals.rejected == sum(totals):
        raise InputError(
            "every event was rejected; `streamcf rejected` lists the causes. After mending the settings, "
            "`streamcf replay` reads the topics again"
        )
