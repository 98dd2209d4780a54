"""A builder's part: taking the shards that its group gives it, and publishing their lists."""

import logging
from collections.abc import Callable, Iterable, Iterator
from time import monotonic

from msgspec.structs import replace

from streamcf.cluster.messages import Body, Codec, ListRecord, Watermark, list_named_by
from streamcf.cluster.outbox import Outbox, Unsent
from streamcf.kafka.admin import Partition
from streamcf.kafka.compacted import KeyedReader
from streamcf.kafka.group import Assignment
from streamcf.kafka.transactions import FencedWriter

_log = logging.getLogger(__name__)

_LEAST_RATE = 200  # lists a second; holding back so few would save nothing
_TAKEOVER_LISTS = 20_000  # about how many one step publishes of new shards


class ShardBuilder:
    """One stay in the group. After any failure it is dropped, and the next one takes its shards over anew."""

    def __init__(
        self,
        outbox: Outbox,
        reader: KeyedReader,
        writer: FencedWriter,
        codec: Codec,
        event_ends: Callable[[], dict[Partition, int]],
        republish_seconds: float,
    ) -> None:
        self._outbox = outbox
        self._reader = reader
        self._writer = writer
        self._codec = codec
        self._event_ends = event_ends
        self._republish_seconds = republish_seconds
        self._assignment: Assignment | None = None
        self._published: set[int] = set()  # the shards whose lists have all been sent
        self._takeover_ends: dict[Partition, int] = {}  # no former owner's list has later events
        self._round: Unsent | None = None
        self._round_began_in: tuple[int, Watermark] | None = None  # the outbox's state
        self._allowance = 0.0  # how many lists may be sent now
        self._allowed_at = float("-inf")
        self._lists_published = 0

    @property
    def caught_up(self) -> bool:
        return self._assignment is not None and not self._unpublished()

    @property
    def gauges(self) -> dict[str, int]:
        return {
            "shares": len(self._published),
            "lists_published": self._lists_published,
            "lists_unsent": self._round.lists if self._round else 0,
        }

    def assign(self, assignment: Assignment) -> None:
        """A shard stays published only if no rebalance in between can have given it to another builder."""
        last = self._assignment
        unbroken = last is not None and assignment.generation == last.generation + 1
        kept = self._published.intersection(assignment.partitions) if unbroken else set()
        if kept != self._published:
            self._round = self._round_began_in = None
        if last is None or assignment.partitions != last.partitions:
            _log.info("Building the shards %s of %s", assignment.partitions, self._codec.topic)
        self._assignment = assignment
        self._published = kept
        self._outbox.own(assignment.partitions)
        if self._unpublished():
            self._takeover_ends = self._event_ends()

    def step(self) -> None:
        """A slice of work, short enough for the group not to miss this member."""
        if (shards := self._unpublished()) and self._outbox.covers(self._takeover_ends):
            lists_per_shard = self._outbox.stored_lists // (len(shards) + len(self._published))
            self._take_over(shards[: 1 + _TAKEOVER_LISTS // (1 + lists_per_shard)])
        self._send(self._changes())

    def _unpublished(self) -> list[int]:
        assigned = self._assignment.partitions if self._assignment else []
        return [shard for shard in assigned if shard not in self._published]

    def _take_over(self, shards: list[int]) -> None:
        """Replace all that former owners wrote: send every list, and an empty one for their other items."""
        leftovers = {name: shard for shard in shards for name in self._lists_in_topic(shard)}
        unsent = self._outbox.unsent(shards, afresh=True)

        def records() -> Iterator[tuple[int, Body]]:
            for model, items in unsent.items.items():
                for shard, record in self._outbox.take(model, items):
                    leftovers.pop((model, record.item), None)
                    yield shard, record
            for (model, item), shard in leftovers.items():
                yield shard, ListRecord(model, item, [], b"")
            yield from self._watermarks(unsent)

        self._send(records())
        self._published.update(shards)
        self._round_began_in = None
        if self.caught_up:
            _log.info("Published every list of this builder's shards")

    def _lists_in_topic(self, shard: int) -> set[tuple[str, str]]:
        keys: set[bytes] = set()
        for offset, key, value in self._reader.read(shard):
            if not keys:
                self._codec.decode(value, shard, offset)  # raises if another configuration wrote it
            keys.add(key)
        return set(filter(None, map(list_named_by, keys)))

    def _changes(self) -> Iterator[tuple[int, Body]]:
        """Go through the changed lists in rounds, at the allowed rate, so that none waits for ever."""
        if self._round is None:
            state = self._outbox.state()
            if state == self._round_began_in or not self._published:
                return
            self._round = self._outbox.unsent(sorted(self._published))
            self._round_began_in = state
        self._raise_allowance()
        for model, items in self._round.items.items():
            count = min(len(items), int(self._allowance))
            yield from self._outbox.take(model, items[:count])
            self._round.items[model] = items[count:]
            self._allowance -= count
        if not self._round.lists:
            yield from self._watermarks(self._round)
            self._round = None

    def _raise_allowance(self) -> None:
        """Each `republish_period` allows as many lists as the builder has, and no more can be saved up."""
        now = monotonic()
        most = max(self._outbox.stored_lists, _LEAST_RATE)
        rate = max(most / self._republish_seconds, _LEAST_RATE)
        self._allowance = min(most, self._allowance + rate * (now - self._allowed_at))
        self._allowed_at = now

    def _watermarks(self, sent: Unsent) -> list[tuple[int, Body]]:
        watermark = replace(sent.watermark, exact=self._outbox.state()[0] == sent.compactions)
        return [(shard, watermark) for shard in sent.shards]

    def _send(self, bodies: Iterable[tuple[int, Body]]) -> None:
        def records() -> Iterator[tuple[int, bytes, bytes]]:
            for shard, body in bodies:
                self._lists_published += isinstance(body, ListRecord)
                yield shard, *self._codec.encode(body)

        if self._assignment:
            self._writer.write(records(), self._assignment)
