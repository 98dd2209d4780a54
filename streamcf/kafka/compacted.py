"""A compacted topic, which keeps the last record of each key: making it, and reading it with its keys."""

import time
from collections.abc import Iterator

from kafka import KafkaConsumer, TopicPartition

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.admin import Admin
from streamcf.kafka.connection import connect, translated
from streamcf.kafka.errors import KafkaFailure, Unreachable

MAX_RECORD_BYTES = 8 * 2**20
_TOPIC_SETTINGS = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(MAX_RECORD_BYTES),
    # The segment being written is never compacted, and a new reader has to go through all of it.
    "segment.bytes": str(64 * 2**20),
}
_SETTINGS_SECONDS = 2.0  # a broker that has yet to hear of a new topic has no settings for it


def ensure_compacted_topic(admin: Admin, topic: str, partitions: int) -> None:
    """Create the topic if it is missing, and check that it keeps each key's last record for good."""
    if not admin.persist(lambda: admin.describe([topic])):
        admin.persist(lambda: admin.create(topic, partitions, _TOPIC_SETTINGS))
    deadline = time.monotonic() + _SETTINGS_SECONDS
    while (policy := admin.persist(lambda: admin.setting(topic, "cleanup.policy"))) is None:
        if time.monotonic() > deadline:
            if not admin.persist(lambda: admin.describe([topic])):
                raise Unreachable(f"the model topic {topic!r} has just been deleted")
            raise KafkaFailure(
                f"cannot check that the model topic {topic!r} keeps its lists; "
                "give this user the right DescribeConfigs on it"
            )
        time.sleep(0.1)
    if policy != "compact":
        raise KafkaFailure(
            f"the model topic {topic!r} has cleanup.policy={policy}, under which lists would expire; "
            "set it to `compact`, or name a topic that does not exist yet"
        )


class KeyedReader:
    """Reads a topic's records with their keys, those of open and aborted transactions included."""

    def __init__(self, config: KafkaConfig, admin: Admin, topic: str) -> None:
        self._config = config
        self._admin = admin
        self._topic = topic
        self._consumer = connect(
            KafkaConsumer,
            config,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
            max_poll_records=2_000,
            receive_message_max_bytes=2**31 - 1,
            metadata_max_age_ms=5000,
            metrics_enabled=False,
        )

    def close(self) -> None:
        self._consumer.close()

    def read(self, partition: int) -> Iterator[tuple[int, bytes, bytes]]:
        """The partition's (offset, key, value) records, up to where it ends now, tombstones aside."""
        where = TopicPartition(self._topic, partition)
        end = self._admin.persist(lambda: self._admin.ends([where], "read_uncommitted"))[where]
        position = 0
        moved_at = time.monotonic()
        with translated(self._config):
            self._consumer.assign([where])
            self._consumer.seek(where, position)
            while position < end:
                for record in self._consumer.poll(20).get(where, ()):
                    if record.value is not None:
                        yield record.offset, record.key, record.value
                if (reached := self._consumer.position(where, timeout_ms=0) or 0) > position:
                    position = reached
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > self._config.patience_seconds:
                    raise Unreachable(f"Kafka has stopped sending the records of {self._topic!r}")
