"""Reading the topics again into the store's next generation."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamcf.admin.rebuild import Rebuild
from streamcf.errors import InputError
from streamcf.events.parse import from_records
from streamcf.kafka.admin import Partition
from streamcf.kafka.client import Reader
from streamcf.kafka.consumer import Consumer, Progress
from streamcf.kafka.dead_letters import DeadLetters
from streamcf.kafka.feed import Chunk
from streamcf.kafka.positions import (
    PartitionState,
    Position,
    check_positions,
    decode_positions,
    encode_positions,
    stream_name,
)
from streamcf.kafka.settings import Flags
from streamcf.store.view import View, stored_config

_log = logging.getLogger(__name__)


class Replay:
    """Fills a rebuild from the topics: `read()` to the end, then `switch()`.

    A stored event is replaced only if its own record was read again. All others are carried over,
    unless `discard` is set.
    """

    def __init__(
        self, store: Path, rebuild: Rebuild, flags: Flags, since_ms: int | None = None, discard: bool = False
    ) -> None:
        self._store = store
        self._rebuild = rebuild
        self._discard = discard
        self._reread: dict[str, list[int]] = {}  # the first offset and the end of each run
        self._truncated: set[str] = set()  # logs whose offsets no longer mean what the live positions say
        self._consumer = Consumer(rebuild, flags, DeadLetters(self._dead_lettered), self._note_reread)
        self.progress = self._consumer.progress
        config = flags.over(rebuild.config)
        with closing(View(store)) as live:
            stored = live.head.positions
            self._remapped = stored_config(live).mappings != rebuild.config.mappings
        with closing(Reader(config)) as reader:
            states = check_positions(reader, reader.admin.find(config.topics), stored)
            since = None if since_ms is None else reader.admin.offsets_at(list(reader.ends), max(0, since_ms))
        known = decode_positions(stored)
        starts = {}
        for partition, state in states.items():
            if state.loss:
                _log.warning("%s; going on with what Kafka holds now", state.describe(partition))
            if state.loss == "truncated":
                self._truncated.add(stream_name(partition, state.position))
            starts[partition] = self._start(partition, state, partition in known, since)
        self._store_positions(starts)

    def read(self, stopped: Callable[[], bool] = lambda: False) -> Iterator[Progress]:
        return self._consumer.follow(stopped, until_caught_up=True)

    def switch(self) -> None:
        assert self.progress.caught_up
        if self._remapped and 0 < self.progress.totals.rejected == sum(self.progress.totals):
            raise InputError(
                "the new mapping rejected every record, so the replay would only take events away; "
                "mend the mapping. The old model goes on serving"
            )
        dead_lettered = self._dead_lettered()
        positions = decode_positions(self._rebuild.positions)
        for partition, position in positions.items():
            stream = stream_name(partition, position)
            positions[partition] = replace(position, dead_lettered_until=dead_lettered.get(stream, 0))
            if self._remapped:  # what `run` has read since came through the old mapping; it reads that again
                self._reread.setdefault(stream, []).extend(
                    (max(position.next, position.kept_below), 2**63 - 1)
                )
        self._store_positions(positions)
        resumed = {stream_name(where, position): position.next for where, position in positions.items()}
        self._rebuild.switch(self._reread, self._discard, resumed)

    def _start(
        self, partition: Partition, state: PartitionState, known: bool, since: Mapping[Partition, int] | None
    ) -> Position:
        old, held = state.position, state.held
        if held is None:
            return Position(0, old.recreated + bool(state.loss))
        start = held.start if since is None else since.get(partition, held.stop)
        if known and not self._discard:
            # Starting late must not skip what the store has yet to read.
            unread = old.next if state.loss is None else held.start
            start = min(start, unread)
        if state.loss == "recreated":
            return Position(start, old.recreated + 1, state.topic_id)
        if state.loss is None and start == old.next:
            return old
        kept_below = max(old.kept_below, old.next if state.loss == "truncated" else 0)
        return Position(start, old.recreated, state.topic_id, kept_below=0 if self._discard else kept_below)

    def _store_positions(self, positions: Mapping[Partition, Position]) -> None:
        self._rebuild.ingest_batch(from_records([]), encode_positions(positions))

    def _dead_lettered(self) -> dict[str, int]:
        """By stream, the offset below which the live generation has sent the dead letters."""
        with closing(View(self._store)) as live:
            positions = decode_positions(live.head.positions)
        reached = {
            stream_name(partition, position): max(position.next, position.dead_lettered_until)
            for partition, position in positions.items()
        }
        return {stream: offset for stream, offset in reached.items() if stream not in self._truncated}

    def _note_reread(self, chunk: Chunk) -> None:
        """Keep the offsets read as runs, since log compaction leaves gaps where stored events came from."""
        for part in chunk.parts:
            offsets = np.array(part.offsets, np.int64)
            offsets = offsets[offsets >= chunk.positions[part.topic, part.partition].kept_below]
            if len(offsets):
                gaps = np.flatnonzero(np.diff(offsets) > 1)
                firsts, lasts = offsets[np.append(0, gaps + 1)], offsets[np.append(gaps, -1)]
                self._reread.setdefault(part.stream, []).extend(
                    np.column_stack((firsts, lasts + 1)).ravel().tolist()
                )
