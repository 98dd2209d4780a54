"""The thread that makes a running engine a builder or a replica, through outages and replays."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import islice
from typing import Self

from msgspec.structs import replace

from streamcf.cluster.building import Building
from streamcf.cluster.following import Following
from streamcf.cluster.messages import Codec, fingerprint
from streamcf.cluster.origin import origin_of
from streamcf.cluster.outbox import Outbox
from streamcf.config.kafka import KafkaConfig
from streamcf.config.section import seconds
from streamcf.errors import ConfigError, Superseded
from streamcf.kafka.client import Partition, Reader, Topic
from streamcf.kafka.compacted import Log, ensure_compacted_topic
from streamcf.kafka.consumer import Progress
from streamcf.kafka.errors import PositionLost, Unreachable
from streamcf.kafka.feed import Changed
from streamcf.kafka.group import Group
from streamcf.kafka.positions import find_topics
from streamcf.kafka.settings import Flags
from streamcf.writer import Engine
from streamcf.writer.shards import ShardAccess

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_REPORT_SECONDS = 0.25
_LOOK_SECONDS = 1.0
_STOP_SECONDS = 10.0  # a thread that is waiting for Kafka has nothing to save
_STEP_SECONDS = 0.1  # the least time between a replica's commits of lists: each makes readers weigh anew


class Member:
    """Runs beside the event consumer whose `progress` it is given, on an engine that has been started."""

    def __init__(self, engine: Engine, flags: Flags, progress: Progress) -> None:
        self._engine, self._flags, self._progress = engine, flags, progress
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamcf-cluster", daemon=True)
        self._failure: BaseException | None = None
        self._reported = 0.0
        self.caught_up = False  # a builder has published its shares; a replica is ready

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
        try:
            while not self._stopping.is_set():
                try:
                    with ExitStack() as opened:
                        self._session(self._engine.shards(), opened)
                except (Changed, PositionLost, Superseded):
                    pass  # the next session finds out what happened
                except Unreachable as error:
                    if self._progress.connected:  # otherwise the event consumer has said so
                        _log.warning("%s. Trying again", error)
                self._stopping.wait(_RETRY_SECONDS)
        except BaseException as error:
            self._failure = error

    def _session(self, access: ShardAccess, opened: ExitStack) -> None:
        cluster, kafka = access.config.cluster, self._flags.over(access.config)
        if cluster.role == "single":  # a replay has changed the role
            self._stopping.wait(_LOOK_SECONDS)
            return
        if cluster.model_topic in (*kafka.topics, kafka.dead_letter_topic):
            raise ConfigError(f"`model_topic` must be a topic of its own, not {cluster.model_topic!r}")
        reader = opened.enter_context(closing(Reader(kafka)))
        origin = origin_of(access, _held(reader, kafka))
        alone = replace(kafka, topics=(cluster.model_topic,))
        topic = self._find_model_topic(access, reader, alone)
        codec = Codec(cluster.model_topic, fingerprint(access.config, kafka.topics, topic.partitions), origin)
        access.set_origin(origin)
        if cluster.role == "replica":
            self._follow(access, Following(access, reader, alone, codec, topic.partitions))
            return
        log = opened.enter_context(closing(Log(kafka, codec.topic)))
        for share in range(topic.partitions):  # a misfit must stop before it takes anyone's share
            if _check_first(codec, share, log.read(share)):
                break
        while not self._progress.caught_up:  # the others are better placed to build meanwhile
            self._pause(access, _RETRY_SECONDS)
        creed, patience = codec.fingerprint + origin, seconds(cluster.session_timeout)
        group = opened.enter_context(closing(Group(kafka, codec.topic, creed, patience)))
        building = Building(
            Outbox(access, topic.partitions),
            group,
            log,
            codec,
            lambda: {partition: offsets.stop for partition, offsets in _held(reader, kafka).items()},
            seconds(cluster.republish_period),
        )
        looked = time.monotonic()
        while True:
            building.step()
            self.caught_up = building.caught_up
            self._report(building.gauges)
            self._pause(access, _STEP_SECONDS / 2)
            if time.monotonic() - looked > _LOOK_SECONDS:
                if reader.describe([codec.topic]).get(codec.topic) != topic or not log.intact():
                    raise Changed
                looked = time.monotonic()

    def _find_model_topic(self, access: ShardAccess, reader: Reader, alone: KafkaConfig) -> Topic:
        """A builder creates it; a replica waits for one to do so."""
        cluster = access.config.cluster
        missing = not reader.describe(alone.topics)
        if missing and cluster.role == "replica":
            _log.info("Waiting for a builder to create the model topic %s", cluster.model_topic)
            while missing:
                self._pause(access, _RETRY_SECONDS)
                missing = not reader.describe(alone.topics)
        ensure_compacted_topic(alone, cluster.model_topic, cluster.shares if missing else None)
        return find_topics(reader, alone)[cluster.model_topic]

    def _follow(self, access: ShardAccess, following: Following) -> None:
        """Once ready, a replica stays so while Kafka or the builders are away: old lists beat none."""
        if following.lacks_lists:
            self.caught_up = False
            self._engine.report(ready=0)
        while True:
            began = time.monotonic()
            following.step()
            if not self.caught_up and self._progress.caught_up and following.caught_up:
                self._engine.refresh()  # the norms of the events read so far
                self._engine.report(ready=1, **following.gauges)
                self.caught_up = True
                _log.info("Caught up with the events and the lists")
            self._report(following.gauges)
            self._pause(access, began + _STEP_SECONDS - time.monotonic())

    def _report(self, gauges: dict[str, int]) -> None:
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._engine.report(**gauges)
            self._reported = time.monotonic()

    def _pause(self, access: ShardAccess, seconds: float) -> None:
        """Wait, and end the session if the member is stopping or a replay has been switched in."""
        if self._stopping.wait(seconds) or self._engine.generation != access.generation:
            raise Changed


def _held(reader: Reader, kafka: KafkaConfig) -> dict[Partition, range]:
    topics = find_topics(reader, kafka)
    return reader.assign((name, at) for name, topic in topics.items() for at in range(topic.partitions))


def _check_first(codec: Codec, share: int, records: Iterable[tuple[int, bytes, bytes | None]]) -> bool:
    """Decode the first record that has a value; gives whether there is one."""
    decoded = (codec.decode(value, share, offset) for offset, _, value in records if value is not None)
    return bool(list(islice(decoded, 1)))
