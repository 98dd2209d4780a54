"""`streamcf run`."""

import gc
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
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
from streamcf.errors import StoreError

if TYPE_CHECKING:
    from streamcf.kafka.consumer import Progress
    from streamcf.writer import Engine

_REPORT_SECONDS = 0.5


@click.command(cls=ListingCommand)
@kafka_options
@click.option("--group", metavar="NAME", help="The consumer group that shows this store's lag.")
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
    group: str | None,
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
        from streamcf.kafka.lag_group import committing_offsets
        from streamcf.kafka.settings import Flags
        from streamcf.writer import Engine

        flags = Flags(brokers, topics, dead_letter_topic, group)
        sections = _with_cluster(store, config, role=role, model_topic=model_topic)
        settings = over_remembered(store, sections)  # checked before the engine creates or changes the store
        alone = settings.cluster.role == "single"
        needs_kafka = port is None or until_caught_up or not alone or flags.name_kafka(settings)
        kafka = flags.over(settings) if needs_kafka else None
        engine = stack.enter_context(Engine(store, sections))
        checks = [engine.check]
        if port is not None:
            from streamcf.http.server import serving

            target: dict[str, Any] = {"brokers": kafka.address, "topic": kafka.topics} if kafka else {}
            server = stack.enter_context(
                serving(store, engine.config, host=host, port=port, workers=workers, **target)
            )
            checks.append(server.check)
            click.echo(f"Serving {store} at {server.url}", err=True)
        engine.start(fitting=not (until_caught_up and alone))
        gc.freeze()  # what start-up made is there to stay
        consumer = Consumer(engine, flags)
        member = Member(engine, flags, consumer.progress)
        if kafka:
            stack.enter_context(_reporting(consumer.progress, engine))
            stack.enter_context(committing_offsets(engine, flags))
            checks.append(stack.enter_context(member).check)
        # A member has caught up only once its lists have, which may take further events.
        following = consumer.follow(
            lambda: stopped() or (until_caught_up and member.caught_up), until_caught_up and alone
        )
        steps = shown(following) if kafka else _idle(stopped)
        for _ in stack.enter_context(closing(steps)):
            for check in checks:
                check()
        if until_caught_up and alone and not stopped():
            engine.wait_for_fit()  # once, at the end, or a scheduled run would never get a ranker
    summarize(consumer.progress, "Stopped" if stopped() else "Caught up", as_json, engine.totals)


def _with_cluster(store: Path, config: Path | None, **flags: str | None) -> dict[str, Any]:
    """The configuration's sections, with the flags over its `[cluster]` or over the store's."""
    from streamcf.config import load_config
    from streamcf.store.view import remembered_sections

    sections, given = load_config(config), {key: value for key, value in flags.items() if value is not None}
    if not given:
        return sections
    return sections | {"cluster": (remembered_sections(store) | sections).get("cluster", {}) | given}


def _idle(stopped: Callable[[], bool]) -> Generator[None]:
    while not stopped():
        time.sleep(0.1)
        yield


@contextmanager
def _reporting(progress: Progress, engine: Engine) -> Iterator[None]:
    """Show the lag to the store's readers. A thread does it, since the consumer may be waiting for Kafka."""
    stopping = threading.Event()

    def keep_reporting() -> None:
        with suppress(StoreError):  # the main thread meets the same error, and reports it
            while not stopping.wait(_REPORT_SECONDS):
                lag = progress.known_lag
                engine.report(lag=lag, kafka_connected=int(lag is not None))

    engine.report(lag=None, kafka_connected=0)
    thread = threading.Thread(target=keep_reporting, name="streamcf-lag")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
    engine.report(lag=None, kafka_connected=0)
