"""The consuming loop: topics into an engine or a rebuild, through outages and switches."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Protocol

from streamcf.config import Config
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import Superseded
from streamcf.events.batch import Batch, Rejection
from streamcf.events.parse import from_records, within_scale
from streamcf.kafka.client import Reader
from streamcf.kafka.dead_letters import DeadLetters
from streamcf.kafka.errors import KafkaFailure, PositionLost, Unreachable
from streamcf.kafka.feed import BACKLOG, Changed, Chunk, Feed
from streamcf.kafka.positions import decode_positions, encode_positions
from streamcf.kafka.registry import SchemaRegistry
from streamcf.kafka.settings import Flags, mappers_of
from streamcf.writer.receipt import Receipt, Totals

_log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.02  # the least time between two writes: each costs a sync of the disk
_RETRY_SECONDS = 0.25
_OUTAGE_TIMEOUTS = 120  # how many times `timeout` a job that must end waits for the brokers to return
_STALE_SECONDS = 5.0


class Destination(Protocol):
    """Where events go: an `Engine`, or whatever else stores events and positions in one write."""

    @property
    def config(self) -> Config: ...
    @property
    def generation(self) -> str: ...
    @property
    def positions(self) -> Mapping[str, Any]: ...
    def ingest_batch(self, batch: Batch, positions: dict[str, Any], *, generation: str) -> Receipt: ...


@dataclass
class Progress:
    records: int = 0  # stored, tombstones aside
    totals: Totals = field(default_factory=Totals)  # of their events
    lag: int = 0  # offsets not yet stored, as of `measured_at`
    measured_at: float = float("-inf")  # on the monotonic clock
    connected: bool = False  # whether every partition can be read
    caught_up: bool = False  # whether all that the topics held on connecting is stored

    @property
    def known_lag(self) -> int | None:
        """The lag, unless Kafka is away or a request has hung for some seconds. Any thread may ask."""
        return self.lag if self.connected and time.monotonic() - self.measured_at < _STALE_SECONDS else None


class Consumer:
    """Follows the topics named by the flags, or else by the destination's configuration.

    The destination's positions are the only state. Whatever goes wrong, what was read but not stored is
    dropped, and a new connection starts from them.
    """

    def __init__(
        self,
        destination: Destination,
        flags: Flags,
        letters: DeadLetters | None = None,
        on_stored: Callable[[Chunk], None] = lambda chunk: None,
    ) -> None:
        self._destination = destination
        self._flags = flags
        self._letters = letters or DeadLetters()
        self._on_stored = on_stored
        self._outage_began: float | None = None
        self._give_up_seconds = float("inf")
        self.progress = Progress()

    def follow(
        self, stopped: Callable[[], bool] = lambda: False, until_caught_up: bool = False
    ) -> Generator[Progress]:
        """Consume until `stopped()`, yielding after every batch, every idle moment and every retry."""
        answered = False  # brokers that have never answered are most likely a wrong address
        while not stopped():
            generation = self._destination.generation
            config = self._flags.over(self._destination.config)
            mappers = mappers_of(self._destination.config, config.topics)
            if until_caught_up:
                self._give_up_seconds = _OUTAGE_TIMEOUTS * config.timeout_seconds
            try:
                with closing(Reader(config)) as reader, closing(self._letters):
                    self._letters.connect(config)
                    answered = True
                    feed = Feed(reader, config, self._destination.positions, mappers)
                    try:
                        yield from self._pump(feed, config, generation, stopped, until_caught_up)
                        return
                    except Changed, PositionLost, Superseded:
                        pass  # the next feed finds out what happened, and stops if records are missing
            except Unreachable as error:
                if not answered:
                    raise
                self._note_outage(error)
                yield self.progress
                time.sleep(_RETRY_SECONDS)

    def _pump(
        self,
        feed: Feed,
        config: KafkaConfig,
        generation: str,
        stopped: Callable[[], bool],
        until_caught_up: bool,
    ) -> Iterator[Progress]:
        """On a backlog, one chunk is stored while the next is read."""
        registry = SchemaRegistry(config)
        storing: Future[None] | None = None
        with ThreadPoolExecutor(1, "streamcf-ingest") as thread:
            try:
                while not stopped():
                    started = time.monotonic()
                    chunk = feed.read()
                    if storing:
                        storing.result()
                    if self._destination.generation != generation:
                        raise Changed
                    done = until_caught_up and chunk.caught_up
                    if chunk.lag > BACKLOG and self.progress.connected and not done:
                        storing = thread.submit(self._store, chunk, registry, generation)
                    else:
                        self._store(chunk, registry, generation)
                    if chunk.outage:
                        self._note_outage(chunk.outage)
                    elif not self.progress.connected and (chunk.parts or chunk.caught_up):
                        self._note_connection(config)
                    yield self.progress
                    if done:
                        return
                    time.sleep(max(0.0, started + _BATCH_SECONDS - time.monotonic()))
            finally:
                if storing:
                    storing.result()

    def _store(self, chunk: Chunk, registry: SchemaRegistry, generation: str) -> None:
        """The commit order: dead letters first, then the events and their positions in one write.

        A crash in between sends some letters twice, but loses neither letters nor events.
        """
        progress = self.progress
        if chunk.positions:
            batch = self._parse(chunk, registry)
            self._letters.send(chunk, batch.rejected)
            positions = encode_positions(chunk.positions)
            receipt = self._destination.ingest_batch(batch, positions, generation=generation)
            self._on_stored(chunk)
            progress.records += len(chunk)
            progress.totals = progress.totals.plus(receipt)
        progress.lag = chunk.lag
        progress.measured_at = time.monotonic()
        progress.caught_up = chunk.caught_up

    def _parse(self, chunk: Chunk, registry: SchemaRegistry) -> Batch:
        unframed = [registry.unframe(part) for part in chunk.parts]
        unreadable = [rejection for _, rejections in unframed for rejection in rejections]
        if unreadable:
            self._refuse_unreadable_topics(chunk, unreadable)
        batch = from_records([part for part, _ in unframed])
        batch.rejected += unreadable
        return within_scale(batch, self._destination.config.events.rating_scale)

    def _refuse_unreadable_topics(self, chunk: Chunk, unreadable: list[Rejection]) -> None:
        """If none of a topic's first records can be decoded, the settings are wrong: store no offset.

        Once a topic has been read, such a record is rejected like any other, so that it blocks nothing.
        """
        stored = decode_positions(self._destination.positions)
        begun = {topic for (topic, _), position in stored.items() if position.first}
        for topic, count in Counter(each.source for each in unreadable).items():
            records = sum(len(part.offsets) for part in chunk.parts if part.topic == topic)
            if count == records and topic not in begun:
                first = next(each for each in unreadable if each.source == topic)
                raise KafkaFailure(
                    f"cannot read the topic {topic!r} (partition {first.partition}, offset {first.offset}): "
                    f"{first.cause}. Nothing was skipped"
                )

    def _note_connection(self, config: KafkaConfig) -> None:
        source = f"{', '.join(config.topics)} from {config.address}"
        if self._outage_began is None:
            _log.info("Consuming %s", source)
        else:
            _log.info("Consuming %s again, after %.0f s", source, time.monotonic() - self._outage_began)
        self._outage_began = None
        self.progress.connected = True

    def _note_outage(self, error: Unreachable) -> None:
        self.progress.connected = False
        if self._outage_began is None:
            self._outage_began = time.monotonic()
            _log.warning("%s. Waiting for it to return", error)
        if time.monotonic() - self._outage_began > self._give_up_seconds:
            raise error
