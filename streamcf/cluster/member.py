"""The thread that makes a running engine a builder or a replica, through outages and replays."""

import logging
import threading
import time
import uuid
from contextlib import ExitStack, closing
from typing import Self

from msgspec.structs import replace

from streamcf.cluster.builder import ShardBuilder
from streamcf.cluster.messages import Codec, fingerprint
from streamcf.cluster.origin import origin_of
from streamcf.cluster.outbox import Outbox
from streamcf.cluster.replica import Replica
from streamcf.config.kafka import KafkaConfig
from streamcf.config.section import seconds
from streamcf.errors import ConfigError, Superseded
from streamcf.kafka.admin import Admin, Partition, Topic, partitions_of
from streamcf.kafka.client import Reader
from streamcf.kafka.compacted import KeyedReader, ensure_compacted_topic
from streamcf.kafka.consumer import Progress
from streamcf.kafka.errors import PositionLost, Unreachable
from streamcf.kafka.feed import Changed
from streamcf.kafka.group import Group
from streamcf.kafka.settings import Flags
from streamcf.kafka.transactions import FencedWriter
from streamcf.writer import Engine
from streamcf.writer.shards import ShardAccess

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_REPORT_SECONDS = 0.25
_CHECK_SECONDS = 1.0
_WARNING_SECONDS = 30.0  # the least time between two warnings of an outage
_STOP_SECONDS = 10.0  # a thread that is waiting for Kafka has nothing to save
_STEP_SECONDS = 0.1  # the least time between a replica's commits of lists: each makes readers weigh anew
_TRANSACTION_SECONDS = 15.0  # enough to wait out the election of a new leader


class Member:
    """Runs beside the event consumer whose `progress` it is given, on an engine that has been started."""

    def __init__(self, engine: Engine, flags: Flags, progress: Progress) -> None:
        self.caught_up = False  # a builder has published its shards; a replica is ready
        self._engine = engine
        self._flags = flags
        self._progress = progress
        self._name = uuid.uuid4().hex
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamcf-cluster", daemon=True)
        self._failure: BaseException | None = None
        self._reported_at = float("-inf")

    def check(self) -> None:
        """Raise the error, if any, that stopped the thread."""
        if self._failure:
            raise self._failure

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        warned_at = float("-inf")
        try:
            while not self._stopping.is_set():
                try:
                    with ExitStack() as opened:
                        self._session(self._engine.shards(), opened)
                except Changed, PositionLost, Superseded:
                    pass  # the next session finds out what happened
                except Unreachable as error:
                    # If the event consumer is not connected either, it has said so.
                    if self._progress.connected and time.monotonic() - warned_at > _WARNING_SECONDS:
                        _log.warning("%s. Trying again", error)
                        warned_at = time.monotonic()
                self._stopping.wait(_RETRY_SECONDS)
        except BaseException as error:
            self._failure = error

    def _session(self, access: ShardAccess, opened: ExitStack) -> None:
        cluster = access.config.cluster
        if cluster.role == "single":  # a replay may change the role
            self._stopping.wait(_CHECK_SECONDS)
            return
        kafka = self._flags.over(access.config)
        if cluster.model_topic in (*kafka.topics, kafka.dead_letter_topic):
            raise ConfigError(f"`model_topic` must be a topic of its own, not {cluster.model_topic!r}")
        reader = opened.enter_context(closing(Reader(kafka)))
        origin = origin_of(access, _held(reader.admin, kafka))
        topic = self._find_model_topic(access, reader.admin)
        codec = Codec(cluster.model_topic, fingerprint(access.config, kafka.topics, topic.partitions), origin)
        access.set_origin(origin)
        if cluster.role == "builder":
            self._build(access, reader.admin, kafka, topic, codec, opened)
        else:
            model_topic_only = replace(kafka, topics=(codec.topic,))
            self._follow(access, Replica(access, reader, model_topic_only, codec, topic.partitions))

    def _find_model_topic(self, access: ShardAccess, admin: Admin) -> Topic:
        """A builder creates it; a replica waits for one to do so."""
        cluster = access.config.cluster
        name = cluster.model_topic
        if cluster.role == "builder":
            ensure_compacted_topic(admin, name, cluster.shares)
        if not (found := admin.persist(lambda: admin.describe([name]))):
            _log.info("Waiting for a builder to create the model topic %s", name)
        while not found:
            self._pause(access, _RETRY_SECONDS)
            found = admin.persist(lambda: admin.describe([name]))
        return found[name]

    def _build(
        self,
        access: ShardAccess,
        admin: Admin,
        kafka: KafkaConfig,
        topic: Topic,
        codec: Codec,
        opened: ExitStack,
    ) -> None:
        cluster = access.config.cluster
        writer = opened.enter_context(
            closing(FencedWriter(kafka, codec.topic, self._name, _TRANSACTION_SECONDS))
        )
        reader = opened.enter_context(closing(KeyedReader(kafka, admin, codec.topic)))
        _refuse_other_configuration(reader, codec, topic)
        while not self._progress.caught_up:  # the others are better placed to build meanwhile
            self._pause(access, _RETRY_SECONDS)
        _log.info("Joining the builders' group %s", codec.topic)
        group = Group(kafka, codec.topic, codec.fingerprint + codec.origin, seconds(cluster.session_timeout))
        opened.callback(self._engine.report, shares=0)
        opened.callback(group.close)
        builder = ShardBuilder(
            Outbox(access, topic.partitions),
            reader,
            writer,
            codec,
            lambda: {partition: offsets.stop for partition, offsets in _held(admin, kafka).items()},
            seconds(cluster.republish_period),
        )
        checked_at = time.monotonic()
        while True:
            if assignment := group.poll():
                builder.assign(assignment)
            builder.step()
            self.caught_up = builder.caught_up
            self._report(builder.gauges)
            self._pause(access, _STEP_SECONDS / 2)
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                found = admin.persist(lambda: admin.describe([codec.topic]))
                if found.get(codec.topic) != topic or not writer.is_intact(admin):
                    raise Changed
                checked_at = time.monotonic()

    def _follow(self, access: ShardAccess, replica: Replica) -> None:
        """Once ready, a replica stays so while Kafka or the builders are away: old lists beat none."""
        if replica.lacks_lists:
            self.caught_up = False
            self._engine.report(ready=0)
        while True:
            began = time.monotonic()
            replica.step()
            if not self.caught_up and self._progress.caught_up and replica.caught_up:
                self._engine.refresh()  # the norms of the events read so far
                self._engine.report(ready=1, **replica.gauges)
                self.caught_up = True
                _log.info("Caught up with the events and the lists")
            self._report(replica.gauges)
            self._pause(access, began + _STEP_SECONDS - time.monotonic())

    def _report(self, gauges: dict[str, int]) -> None:
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._engine.report(**gauges)
            self._reported_at = time.monotonic()

    def _pause(self, access: ShardAccess, seconds: float) -> None:
        """Wait, and end the session if the member is stopping or a replay has been switched in."""
        if self._stopping.wait(seconds) or self._engine.generation != access.generation:
            raise Changed


def _held(admin: Admin, kafka: KafkaConfig) -> dict[Partition, range]:
    return admin.held(partitions_of(admin.find(kafka.topics)))


def _refuse_other_configuration(reader: KeyedReader, codec: Codec, topic: Topic) -> None:
    """Decode the model topic's first record, so that a builder that does not fit takes nobody's shards."""
    for shard in range(topic.partitions):
        for offset, _, value in reader.read(shard):
            codec.decode(value, shard, offset)
            return
