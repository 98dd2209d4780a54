"""`streamcf run`."""

import gc
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcf.cli.consuming import kafka_options, logged, shown, summarize
from streamcf.cli.options import (
    ListingCommand,
    config_option,
    json_option,
    over_remembered,
    store_option,
)
from streamcf.cli.process import stop_signals

if TYPE_CHECKING:
    from streamcf.kafka.consumer import Progress
    from streamcf.writer import Engine

_REPORT_SECONDS = 0.5


@click.command(cls=ListingCommand)
@kafka_options
@click.option(
    "--role", type=click.Choice(["single", "builder", "replica"]), help="The store's part in a cluster."
)
@click.option("--model-topic", metavar="NAME", help="The topic through which builders reach replicas.")
@click.option("--until-caught-up", is_flag=True, help="Read what the topics hold now, compact, and exit.")
@click.option("--port", type=click.IntRange(0, 65_535), help="Also serve HTTP; this needs no broker.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs API keys.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="HTTP processes.")
@store_option
@config_option
@json_option
def run(
    brokers: str | None,
    topics: tuple[str, ...],
    dead_letter_topic: str | None,
    role: str | None,
    model_topic: str | None,
    until_caught_up: bool,
    port: int | None,
    host: str,
    workers: int,
    store: Path,
    config: Path | None,
    as_json: bool,
) -> None:
    """Consume events and keep the lists exact, until stopped.

    The flags override the configuration's [kafka] and [cluster] sections. The store remembers its role and
    its model topic.
    """
    with stop_signals() as stopped, logged(), ExitStack() as stack:
        from streamcf.cluster.member import Member
        from streamcf.kafka.consumer import Consumer
        from streamcf.kafka.settings import Flags
        from streamcf.writer import Engine

        flags = Flags(brokers, topics, dead_letter_topic)
        sections = _with_cluster(store, config, role=role, model_topic=model_topic)
        settings = over_remembered(store, sections)  # checked before the engine creates or changes the store
        alone = settings.cluster.role == "single"
        needs_kafka = port is None or until_caught_up or not alone or flags.name_kafka(settings)
        kafka = flags.over(settings) if needs_kafka else None
        engine = stack.enter_context(Engine(store, sections))
        checks = [engine.check]
        if port is not None:
            from streamcf.http.server import serving

            target = {"brokers": ",".join(kafka.brokers), "topic": kafka.topics[0]} if kafka else {}
            server = stack.enter_context(
                serving(store, engine.config, host=host, port=port, workers=workers, **target)
            )
            checks.append(server.check)
            click.echo(f"Serving {store} at {server.url}", err=True)
        engine.start()
        gc.freeze()  # what start-up made is there to stay
        consumer = Consumer(engine, flags)
        member = Member(engine, flags, consumer.progress)
        if kafka:
            checks.append(stack.enter_context(member).check)
        # A member has caught up only once its lists have, which may take further events.
        following = consumer.follow(
            lambda: stopped() or (until_caught_up and member.caught_up), until_caught_up and alone
        )
        steps = shown(_reported(following, engine)) if kafka else _idle(stopped)
        for _ in stack.enter_context(closing(steps)):
            for check in checks:
                check()
    summarize(consumer.progress, "Stopped" if stopped() else "Caught up", as_json)


def _with_cluster(store: Path, config: Path | None, **flags: str | None) -> dict[str, Any]:
    """The configuration's sections, with the flags over its `[cluster]` or over the store's."""
    from streamcf.config import load_config
    from streamcf.store.view import remembered_sections

    sections, given = load_config(config), {key: value for key, value in flags.items() if value is not None}
    if not given:
        return sections
    return sections | {"cluster": (remembered_sections(store) | sections).get("cluster", {}) | given}


def _idle(stopped: Callable[[], bool]) -> Generator[None, None, None]:
    while not stopped():
        time.sleep(0.1)
        yield


def _reported(steps: Iterator["Progress"], engine: "Engine") -> Iterator["Progress"]:
    """Pass the steps on, and the lag to the store's readers."""
    due = 0.0
    for progress in steps:
        if time.monotonic() >= due:
            engine.report(lag=progress.lag, kafka_connected=int(progress.connected))
            due = time.monotonic() + _REPORT_SECONDS
        yield progress
        lag = progress.lag
    if due:
        engine.report(lag=lag, kafka_connected=0)
