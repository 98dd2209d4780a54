"""Writing records to a topic."""

from collections.abc import Iterable

from kafka import KafkaProducer, errors
from kafka.partitioner import murmur2

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.connection import close_producer, connect, producer_settings, translated
from streamcf.kafka.errors import KafkaFailure, Unreachable

Headers = list[tuple[str, bytes]]

_DELIVERY_TIMEOUTS = 6  # how many times `timeout` a record may wait for its acknowledgement


class TopicWriter:
    """Writes records to one topic, at least once each. Thread-safe."""

    def __init__(self, config: KafkaConfig, topic: str) -> None:
        self._config = config
        self._topic = topic
        self._producer = connect(
            KafkaProducer,
            config,
            **producer_settings(config),
            allow_auto_create_topics=True,
            # Our records carry their own identity, and an idempotent producer does not outlive every outage.
            enable_idempotence=False,
            max_block_ms=config.timeout_ms,
            request_timeout_ms=3 * config.timeout_ms,
            delivery_timeout_ms=_DELIVERY_TIMEOUTS * config.timeout_ms,
        )
        try:
            self._partitions()
        except KafkaFailure:
            self.close()
            raise

    def write(self, records: Iterable[tuple[bytes, bytes, Headers | None]]) -> None:
        """Send (key, value, headers) records and return once every in-sync replica has them all."""
        count = self._partitions()
        places: dict[bytes, int] = {}
        receipts = []
        with translated(self._config):
            for key, value, headers in records:
                if key not in places:  # Kafka's usual choice, which is slow enough to remember
                    places[key] = (murmur2(key) & 0x7FFFFFFF) % count
                receipts.append(self._producer.send(self._topic, value, key, headers, places[key]))
            self._producer.flush((_DELIVERY_TIMEOUTS + 1) * self._config.timeout_seconds)
            for receipt in receipts:
                if not receipt.succeeded():
                    receipt.get(self._config.timeout_seconds)

    def close(self) -> None:
        close_producer(self._producer)

    def _partitions(self) -> int:
        with translated(self._config):
            try:
                return len(self._producer.partitions_for(self._topic))
            except errors.KafkaTimeoutError:
                raise Unreachable(
                    f"Kafka at {self._config.address} did not find the topic {self._topic!r} "
                    f"within {self._config.timeout_seconds:g} s; "
                    "create it, or check the addresses that the brokers advertise"
                ) from None
