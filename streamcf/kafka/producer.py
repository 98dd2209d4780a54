"""Events into a topic."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from streamcf.config import Config
from streamcf.config.kafka import KafkaConfig
from streamcf.events.batch import Batch
from streamcf.events.parse import to_objects
from streamcf.kafka.settings import Flags
from streamcf.kafka.topic_writer import TopicWriter

_EVENTS_IN_FLIGHT = 20_000


class EventProducer:
    """Writes one message per event, keyed by user (catalogue events by item). Thread-safe.

    `brokers` and `topic` override the configuration, whose first topic is the default.
    Every message carries its event's time and identity, so sending a batch again adds nothing.
    """

    def __init__(
        self, config: KafkaConfig, brokers: str | Sequence[str] | None = None, topic: str | None = None
    ) -> None:
        config = Flags(brokers, [topic] if topic else []).over(Config(kafka=config))
        self.topic = config.topics[0]
        self._writer = TopicWriter(config, self.topic)

    def send(self, batch: Batch) -> None:
        """Return once Kafka has acknowledged every event, or raise `KafkaFailure`.

        Waiting here tells each of several threads the fate of its own events, and bounds memory.
        """
        for first in range(0, len(batch), _EVENTS_IN_FLIGHT):
            rows = np.arange(first, min(first + _EVENTS_IN_FLIGHT, len(batch)))
            self._writer.write(
                ((event.get("user") or event["item"]).encode(), msgspec.json.encode(event), None)
                for event in to_objects(batch.take(rows))
            )

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
