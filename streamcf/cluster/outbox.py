"""A builder's stored lists, and which of them the model topic has yet to get."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamcf.cluster.messages import Mark, Neighbors
from streamcf.errors import Superseded
from streamcf.kafka.client import Partition
from streamcf.kafka.positions import decode_positions
from streamcf.kernels.arrays import Array, grown
from streamcf.store import layout, lists
from streamcf.store.records import Table
from streamcf.writer.generation import Generation

_READ_AT_ONCE = 1_000  # lists


class Unsent(NamedTuple):
    """The lists that differed from the model topic's at one moment."""

    items: dict[str, Array]  # by model
    mark: Mark  # what holds once they are sent
    compactions: int


class Outbox:
    """It reads only what is committed, so it waits for no compaction."""

    def __init__(self, live: Generation, shares: int) -> None:
        self._live, self._shares = live, shares
        self._head, self._items = live.database.head, live.recorder.ledger.items
        models = live.config.active_models
        self._tables = {name: Table(layout.model_journal(name), layout.MODEL_COLUMNS) for name in models}
        self._sent = {name: np.zeros(0) for name in models}  # fingerprints
        self._names, self._named = np.zeros(0, object), 0  # the ids, to pick by number

    @property
    def stored_lists(self) -> int:
        return sum(model.lists for model in self._head.models.values())

    def own(self, owned: list[int]) -> None:
        """Have the next compaction build these shares and drop all others."""
        with self._live.lock:
            self._live.builder.ownership.wanted = layout.Holding(self._shares, tuple(owned))

    def covers(self, ends: dict[Partition, int]) -> bool:
        """Whether the shares last asked for are built, from the events up to these offsets at least."""
        with self._live.lock:
            built, reached = (
                self._head.membership.holding is self._live.builder.ownership.wanted,
                self._reach(),
            )
        return built and all(reached.get(partition, 0) >= end for partition, end in ends.items())

    def state(self) -> tuple[int, Mark]:
        """Changes whenever there may be something to send."""
        with self._live.lock:
            return self._head.compactions, self._mark()

    def unsent(self, shares: list[int], afresh: bool = False) -> Unsent:
        """What is due of some shares; `afresh` if the topic has nothing of them."""
        with self._live.lock:
            self._require_open()
            mine = self._live.builder.ownership.mask(layout.Holding(self._shares, tuple(shares)))
            mine, due = mine[: self._head.items], {}
            for name, table in self._tables.items():
                table.follow(self._live.database)
                sent = self._sent[name] = grown(self._sent[name], len(mine))
                if afresh:
                    sent[: len(mine)][mine] = 0.0
                differs = table.values[: len(mine), layout.FINGERPRINT] != sent[: len(mine)]
                due[name] = np.flatnonzero(mine & differs)
            return Unsent(due, self._mark(), self._head.compactions)

    def take(self, model: str, items: Array) -> Iterator[list[tuple[int, Neighbors]]]:
        """These items' lists as they are now, each with its share, some at a time. They count as sent."""
        prefix, columns = layout.list_prefix(model), lists.columns_of(self._live.config.active_models[model])
        for first in range(0, len(items), _READ_AT_ONCE):
            source_items = items[first : first + _READ_AT_ONCE]
            keys = [layout.numbered(prefix, item) for item in source_items.tolist()]
            with self._live.lock:
                self._require_open()
                stored = self._live.database.rocks.get(keys)
                shares = self._live.builder.ownership.shares(self._shares)[source_items].tolist()
                named, self._named = self._named, len(self._items)
                self._names = grown(self._names, self._named)
                self._names[named : self._named] = self._items.names[named:]
            bounds, others, values = lists.decode(stored, columns)
            rows = lists.as_rows(bounds, others, values)
            self._sent[model][source_items] = lists.fingerprints(rows, np.arange(len(source_items)))
            names, data, size = self._names[others].tolist(), values.astype("<f8").tobytes(), 8 * columns
            spans = zip(shares, self._names[source_items].tolist(), pairwise(bounds.tolist()), strict=True)
            yield [
                (share, Neighbors(model, item, names[begin:end], data[size * begin : size * end]))
                for share, item, (begin, end) in spans
            ]

    def _reach(self) -> dict[Partition, int]:
        head = self._head
        positions = head.positions if head.pending_since is None else self._live.builder.covered
        return {partition: position.next for partition, position in decode_positions(positions).items()}

    def _mark(self) -> Mark:
        models = self._head.models.items()
        links = {name: {"link": state.extras["link"]} for name, state in models if "link" in state.extras}
        return Mark(sum(self._reach().values()), True, not self._head.slow_pending, links)

    def _require_open(self) -> None:
        if self._live.failed:
            raise Superseded(f"generation {self._live.name} is closed")
