"""What the brokers say about topics: their ids, leaders and offsets."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.connection import connect, translated
from streamcf.kafka.errors import KafkaFailure, Unreachable

Partition = tuple[str, int]  # a topic and a partition's number

_RETRY_SECONDS = 0.2
_PERSIST_SECONDS = 3.0
_TOPIC_GRACE_SECONDS = 2.0  # a new topic takes a moment to reach every broker
_NO_LEADER = -1


class Topic(NamedTuple):
    id: str | None  # brokers before Kafka 2.8 have none
    partitions: int


def partitions_of(topics: dict[str, Topic]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


class Admin:
    """Each call asks for fresh metadata and makes one attempt; `persist` repeats a call.

    The consumer has calls for offsets too, but they raise `KeyError` for a partition without a leader, and
    ask a former leader again and again.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._client = connect(
            KafkaAdminClient,
            config,
            request_timeout_ms=config.timeout_ms,
            metadata_max_age_ms=2000,  # it can only reach the brokers that its own metadata lists
        )
        self._leaders: dict[Partition, tuple[int, int]] = {}  # the broker and its epoch, as last described

    def close(self) -> None:
        self._client.close()

    def persist[Result](self, call: Callable[[], Result]) -> Result:
        """Repeat a call for a few seconds, which is enough for a leader to move."""
        deadline = time.monotonic() + min(self._config.timeout_seconds, _PERSIST_SECONDS)
        while True:
            try:
                return call()
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    def create(self, topic: str, partitions: int, settings: dict[str, str] | None = None) -> None:
        """Create a topic with the brokers' default replication, unless it exists."""
        layout = {"num_partitions": partitions, "replication_factor": -1, "configs": settings or {}}
        with translated(self._config), suppress(errors.TopicAlreadyExistsError):
            try:
                self._client.create_topics({topic: layout}, wait_for_metadata=True)
            except errors.InvalidReplicationFactorError as error:  # fewer brokers are up than it needs
                raise Unreachable(f"Kafka cannot create the topic {topic!r} now ({error.message})") from None

    def delete(self, topic: str) -> None:
        with translated(self._config):
            self._client.delete_topics([topic])

    def setting(self, topic: str, name: str) -> str | None:
        """One of a topic's settings; None if this user may not see them, or the broker lacks the topic."""
        wanted = [ConfigResource("TOPIC", topic, [name])]
        with translated(self._config):
            found = self._client.describe_configs(wanted, config_filter="all")
        value: str | None = found["topic"].get(topic, {}).get(name, {}).get("value")
        return value

    def describe(self, topics: Iterable[str]) -> dict[str, Topic]:
        """Those of the topics that exist now."""
        found = {}
        with translated(self._config):
            for topic in self._client.describe_topics(list(topics)):
                name, error = topic["name"], errors.for_code(topic["error_code"])
                if error is errors.UnknownTopicOrPartitionError:
                    continue
                if error is not errors.NoError:
                    raise error(name)
                identity = topic.get("topic_id")
                found[name] = Topic(identity and str(identity), len(topic["partitions"]))
                for each in topic["partitions"]:
                    self._leaders[name, each["partition_index"]] = each["leader_id"], each.get("leader_epoch")
        return found

    def find(self, topics: Iterable[str]) -> dict[str, Topic]:
        """All of the topics, or an error that names the missing ones."""
        topics = list(topics)
        deadline = time.monotonic() + min(_TOPIC_GRACE_SECONDS, self._config.timeout_seconds)
        while True:
            found = self.persist(lambda: self.describe(topics))
            missing = [topic for topic in topics if topic not in found]
            if not missing:
                return found
            if time.monotonic() > deadline:
                raise KafkaFailure(
                    f"Kafka at {self._config.address} has no topic {', '.join(map(repr, missing))}; "
                    "check the name, or create the topic"
                )
            time.sleep(0.1)

    def leader(self, partition: Partition) -> tuple[int, int] | None:
        """The broker that leads the partition now, and its epoch."""
        self.describe([partition[0]])
        return self._leaders.get(partition)

    def held(self, partitions: list[Partition]) -> dict[Partition, range]:
        """The offsets that each partition holds, up to its first open transaction."""
        starts = self.persist(lambda: self._offsets(partitions, OffsetSpec.EARLIEST))
        ends = self.persist(lambda: self.ends(partitions))
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def ends(self, partitions: list[Partition], isolation: str = "read_committed") -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST, isolation)

    def offsets_at(self, partitions: list[Partition], milliseconds: int) -> dict[Partition, int]:
        """The first offset stamped at or after a time, in the partitions that have one."""
        found = self.persist(lambda: self._offsets(partitions, milliseconds))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def is_on_disk(self, partition: Partition, offset: int) -> bool:
        """Whether the broker has this offset itself, and not in tiered storage."""
        try:
            return self._offsets([partition], OffsetSpec.EARLIEST_LOCAL)[partition] <= offset
        except _TooOld:
            return True

    def _offsets(
        self, partitions: list[Partition], wanted: int, isolation: str = "read_committed"
    ) -> dict[Partition, int]:
        request = {TopicPartition(*partition): wanted for partition in partitions}
        with translated(self._config):
            try:
                found = self._client.list_partition_offsets(request, isolation)
            except errors.IncompatibleBrokerVersion as error:
                raise _TooOld(f"Kafka at {self._config.address} is too old ({error})") from None
            except errors.UnknownBrokerIdError:
                self._refuse_leaderless(partitions)
                raise
        return {partition: at.offset for partition, at in found.items()}

    def _refuse_leaderless(self, partitions: list[Partition]) -> None:
        self.describe({topic for topic, _ in partitions})
        for partition in partitions:
            if partition in self._leaders and self._leaders[partition][0] == _NO_LEADER:
                raise Unreachable(
                    f"partition {partition[1]} of the topic {partition[0]!r} has no leader; "
                    "start a broker that holds it"
                )


class _TooOld(KafkaFailure):
    """The brokers do not know this request."""
