"""The records of some topics from stored positions on, over one connection."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from streamcf.config.kafka import KafkaConfig
from streamcf.events.parse import Mapper, Records
from streamcf.kafka.admin import Partition
from streamcf.kafka.batches import Fetched
from streamcf.kafka.client import Reader
from streamcf.kafka.errors import Unreachable
from streamcf.kafka.positions import Position, RecordDigest, check_positions, refuse_losses, stream_name

BACKLOG = 1_000  # the lag from which throughput matters more than delay
CHUNK_RECORDS = 150_000
CHUNK_BYTES = 32 * 2**20
_CHUNK_SECONDS = 1.0
_POLL_SECONDS = 0.1
_CHECK_SECONDS = 1.0  # between two checks of the topics and their leaders
_OUTAGE_SECONDS = 2.5  # a leader that moves in an orderly way is back sooner
_SUSPENDED_SECONDS = 10.0


class Changed(Exception):
    """The topics may not be what they were when the feed opened; a new feed will find out."""


@dataclass
class Chunk:
    """What was read, and the positions that hold once it is stored."""

    parts: list[Records] = field(default_factory=list)
    positions: dict[Partition, Position] = field(default_factory=dict)
    lag: int = 0  # offsets left to read
    caught_up: bool = False  # whether all that was committed when the feed opened has been read
    outage: Unreachable | None = None  # why some partition cannot be read, which makes the lag unknown

    def __len__(self) -> int:
        return sum(len(part.offsets) for part in self.parts)


class Feed:
    """Opening it checks that no record is missing between the stored positions and the topics."""

    def __init__(
        self, reader: Reader, config: KafkaConfig, stored: Mapping[str, Any], mappers: Mapping[str, Mapper]
    ) -> None:
        self._reader = reader
        self._mappers = mappers
        self._topics = reader.admin.find(config.topics)
        states = check_positions(reader, self._topics, stored)
        refuse_losses(states)
        self._checked_at = time.monotonic()
        self._leaders_answered_at = time.monotonic()
        self._outage: Unreachable | None = None
        self._first_ends = dict(reader.ends)  # of the partitions that have yet to reach them
        self._positions = {
            where: replace(states[where].position, topic_id=states[where].topic_id) for where in reader.ends
        }
        self._unstored = dict(self._positions)
        for partition, position in self._positions.items():
            reader.seek(partition, position.next)

    def read(self) -> Chunk:
        """What has arrived, at once; on a backlog, a large chunk. Empty after a short wait for nothing."""
        gathered: dict[Partition, Fetched] = {}
        records = size = 0
        deadline = time.monotonic() + _CHUNK_SECONDS
        while records < CHUNK_RECORDS and size < CHUNK_BYTES and time.monotonic() < deadline:
            polled = self._reader.poll(_POLL_SECONDS)
            for partition, some in polled.items():
                gathered.setdefault(partition, Fetched([], [], [])).extend(some)
                records += len(some.offsets)
                size += sum(map(len, filter(None, some.payloads)))
            if self._has_read_first_ends() and (not polled or self._lag(gathered) <= BACKLOG):
                break
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._check_topics()
            self._check_leaders()
            self._checked_at = time.monotonic()
        return self._chunk(gathered)

    def at_end(self) -> list[Partition]:
        """The partitions that have been read to where their committed records ended a moment ago."""
        return [where for where, end in self._reader.ends.items() if self._positions[where].next >= end]

    def _has_read_first_ends(self) -> bool:
        self._first_ends = {
            where: end for where, end in self._first_ends.items() if self._reader.position(where) < end
        }
        return not self._first_ends

    def _reached(self, partition: Partition, gathered: Mapping[Partition, Fetched]) -> int:
        some = gathered.get(partition)
        return some.offsets[-1] + 1 if some else self._positions[partition].next

    def _end(self, partition: Partition) -> int:
        return max(self._reader.high_watermark(partition), self._reader.ends[partition])

    def _lag(self, gathered: Mapping[Partition, Fetched]) -> int:
        return sum(max(0, self._end(where) - self._reached(where, gathered)) for where in self._positions)

    def _check_topics(self) -> None:
        """Notice silent brokers, added partitions and replaced topics, which fetching alone does not show."""
        # While this process was suspended, a topic without an id could be replaced and grow back.
        suspended = time.monotonic() - self._checked_at > _SUSPENDED_SECONDS
        if suspended and not all(topic.id for topic in self._topics.values()):
            raise Changed
        admin = self._reader.admin
        if admin.persist(lambda: admin.describe(self._topics)) != self._topics:
            raise Changed

    def _check_leaders(self) -> None:
        """A partition whose leader is away looks idle to a consumer. The others are read meanwhile."""
        try:
            self._reader.update_ends()
        except Unreachable as error:
            if time.monotonic() - self._leaders_answered_at > _OUTAGE_SECONDS:
                self._outage = error
        else:
            self._leaders_answered_at = time.monotonic()
            self._outage = None

    def _chunk(self, gathered: Mapping[Partition, Fetched]) -> Chunk:
        chunk = Chunk(positions=self._unstored, outage=self._outage)
        self._unstored = {}
        for partition, position in self._positions.items():
            reached = self._reached(partition, gathered)
            if reached < self._end(partition):  # transactions leave gaps, which only the client has seen
                reached = self._reader.position(partition)
            if some := gathered.get(partition):
                first = position.first or RecordDigest.of(some, 0)
                position = replace(position, first=first, last=RecordDigest.of(some, -1))
                stream = stream_name(partition, position)
                mapper = self._mappers.get(partition[0])
                offsets, timestamps, payloads = some.without_tombstones()
                chunk.parts.append(Records(*partition, stream, offsets, timestamps, payloads, mapper))
            if reached != position.next:
                chunk.positions[partition] = replace(position, next=reached)
        self._positions |= chunk.positions
        chunk.lag = self._lag({})
        chunk.caught_up = not self._first_ends
        return chunk
