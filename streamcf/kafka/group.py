"""The consumer group that divides a topic's partitions among the builders."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.connection import connect, translated
from streamcf.kafka.errors import KafkaFailure, Unreachable

_log = logging.getLogger(__name__)

_REBALANCE_SECONDS = 300  # how long the group waits for a member that is alive but busy
_POLL_MS = 200


class Assignment(NamedTuple):
    partitions: list[int]
    generation: int  # rises by one with each rebalance
    credentials: Any  # shown to Kafka with each transaction, to prove that the assignment still holds


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.rebalancing = True
        self.news: Assignment | None = None

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.rebalancing = True

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.seek(partition, 0)  # or the consumer would look its offsets up
            self._consumer.pause(partition)
        credentials = self._consumer.group_metadata()
        partitions = sorted(each.partition for each in assigned)
        self.news = Assignment(partitions, credentials.generation_id, credentials)
        self.rebalancing = False


class Group:
    """A place in the consumer group named after a topic. It reads nothing: the assignment is the point.

    Kafka admits only members that name the same protocol, so `fingerprint` keeps differing ones out.
    """

    def __init__(self, config: KafkaConfig, topic: str, fingerprint: str, session_seconds: float) -> None:
        self._config = config
        self._topic = topic
        self._session_seconds = session_seconds
        assignor = StickyPartitionAssignor()
        assignor.name = f"sticky-{fingerprint}"
        self._consumer = connect(
            KafkaConsumer,
            config,
            group_id=topic,
            partition_assignment_strategy=[assignor],
            enable_auto_commit=False,
            session_timeout_ms=int(session_seconds * 1000),
            heartbeat_interval_ms=int(min(session_seconds * 100, 1000)),
            request_timeout_ms=int(session_seconds * 1000) + 30_000,
            max_poll_interval_ms=_REBALANCE_SECONDS * 1000,
            metrics_enabled=False,
        )
        self._listener = _Listener(self._consumer)
        self._consumer.subscribe([topic], listener=self._listener)
        with translated(config):
            self._consumer.partitions_for_topic(topic)  # or a leader may divide a topic of no partitions

    def poll(self) -> Assignment | None:
        """Stay in the group, waiting out any rebalance; gives this member's assignment after each.

        kafka-python 3.0 joins anew if a join completes between two polls, so they follow without a pause.
        """
        began = time.monotonic()
        slow_after = 2 * self._session_seconds
        self._poll(0)
        while self._listener.rebalancing:
            self._poll(_POLL_MS)
            waited = time.monotonic() - began
            if waited > _REBALANCE_SECONDS + self._session_seconds:
                raise Unreachable(f"the group {self._topic!r} has not settled within {waited:.0f} s")
            if waited > slow_after:
                slow_after *= 2
                _log.warning(
                    "The group %s has given this builder no shards for %.0f s. Its coordinator is away, "
                    "or is waiting for a builder that is alive but busy",
                    self._topic,
                    waited,
                )
        news = self._listener.news
        self._listener.news = None
        return news

    def close(self) -> None:
        """Leave the group, so that it need not wait for the session to time out."""
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=self._config.timeout_ms)

    def _poll(self, milliseconds: int) -> None:
        with translated(self._config):
            try:
                self._consumer.poll(milliseconds)
            except errors.InconsistentGroupProtocolError:
                raise KafkaFailure(
                    f"the builders in the group {self._topic!r} have another configuration, or started from "
                    "other events; give them all the same, or name a new `model_topic`"
                ) from None
            except errors.InvalidSessionTimeoutError:
                raise KafkaFailure(
                    f"Kafka refuses a `session_timeout` of {self._session_seconds:g} s; it must lie between "
                    "the brokers' group.min.session.timeout.ms (6 s by default) and their maximum"
                ) from None
