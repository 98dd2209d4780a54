"""The two ways in which the demo's events reach the store."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import msgspec

from streamcf.demo.shop import Event
from streamcf.writer import Engine

Deliver = Callable[[list[Event]], int]  # returns once the events are stored, with the number applied


def directly(engine: Engine) -> Deliver:
    return lambda events: engine.ingest(events).applied


@contextmanager
def through_kafka(engine: Engine, brokers: str) -> Iterator[Deliver]:
    """Each event is produced to a new topic and consumed from it. The topic is deleted afterwards."""
    from streamcf.kafka.admin import Admin
    from streamcf.kafka.consumer import Consumer
    from streamcf.kafka.settings import Flags
    from streamcf.kafka.topic_writer import TopicWriter

    topic = f"streamcf-demo-{uuid.uuid4().hex[:8]}"
    flags = Flags(brokers, [topic])
    kafka = flags.over(engine.config)
    with ExitStack() as stack:
        admin = stack.enter_context(closing(Admin(kafka)))
        admin.create(topic, partitions=4)
        stack.callback(admin.delete, topic)
        writer = stack.enter_context(closing(TopicWriter(kafka, topic)))
        steps = stack.enter_context(closing(Consumer(engine, flags).follow()))
        progress = next(steps)

        def deliver(events: list[Event]) -> int:
            applied_before = progress.totals.applied
            records_after = progress.records + len(events)
            writer.write(
                (str(event.get("user")).encode(), msgspec.json.encode(event), None) for event in events
            )
            while progress.records < records_after:
                next(steps)
            engine.report(lag=progress.known_lag, kafka_connected=int(progress.connected))
            return progress.totals.applied - applied_before

        yield deliver
