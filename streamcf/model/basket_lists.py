"""For each item, the items that come near it in users' histories, or that share orders with it.

A list holds the largest sums of its item's row, and so depends on nothing outside that row. A changed
row is summed afresh from the item's users. For a popular item that takes long, so the largest sums of
its row are cached, with a floor that no other sum exceeded. A change is added to those sums, and what
other items gain is noted as a partial sum. The row is summed afresh only when the floor and a partial
sum together could reach the list.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array, grown, offsets, split_by_cost
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import Order, workspace
from streamcf.model.basket_rows import (
    CACHE_WIDTH,
    LIST_LENGTH,
    Changes,
    Made,
    RowCache,
    Source,
    list_changes,
    make_lists,
)
from streamcf.model.baskets import GRAIN, NEAR_REACH, Row, Sequences
from streamcf.model.statistics import Statistics

CACHE_FROM = 48  # users of an item; it doubles whenever the slots run out
_SLOT_BYTES = CACHE_WIDTH * 21
_LISTS_AT_ONCE = 20_000


class BasketRows(NamedTuple):
    """Some items' lists, one after another."""

    source_item: Array
    bounds: Array
    item: Array
    values: Array


class BasketLists:
    """It shares the statistics' index of each item's users, and keeps only the users' sequences."""

    def __init__(self, statistics: Statistics, threads: Threads, orders: bool) -> None:
        self._statistics = statistics
        self._threads = threads
        self._orders = orders
        self._sequences = Ragged(np.uint32)
        self._sequences.cover(1)
        self._number = np.zeros(0, np.int32)  # by user; all who never had a pair share the empty sequence 0
        self._numbered = 1
        self._owned: Array = np.zeros(0, bool)
        self._budget = 0.0
        self.start_afresh()

    def allow(self, budget_bytes: float) -> None:
        """Set the memory for cached rows. It changes speed, never results."""
        if budget_bytes != self._budget:
            self._budget = budget_bytes
            self.start_afresh()

    def start_afresh(self, entries: int = 0) -> None:
        """Have the next refresh make every list. About so many `entries` may be on their way."""
        self._sequences.expected = entries
        self._all_due = True
        self._changed: list[Array] = []  # item << 32 | the index in `_logged`
        self._logged: list[tuple[Array, Array, Array]] = []  # sequences' lengths, items and signed weights
        slots = int(self._budget // _SLOT_BYTES)
        shape = slots, CACHE_WIDTH
        pools = np.empty(shape, np.uint32), np.empty((*shape, 2)), np.empty(shape, np.uint8)
        self._cache = RowCache(np.zeros(0, np.int32), np.full(slots, -1), np.zeros(slots), *pools)
        self._slot_item = np.full(slots, -1)
        self._cache_from = CACHE_FROM

    def replace(self, users: Array, new: Sequences, weights: Array) -> None:
        """Give these users new sequences. Call it before the statistics get their new weights."""
        self._number = grown(self._number, len(self._statistics.matrix.length))
        starting = users[(self._number[users] == 0) & (np.diff(new.bounds) > 1)]
        self._number[starting] = np.arange(self._numbered, self._numbered + len(starting))
        self._numbered += len(starting)
        self._sequences.cover(self._numbered)
        numbers = self._number[users]
        if not numbers.all():
            lengths = np.diff(new.bounds)
            new = Sequences(offsets(lengths[numbers > 0]), new.item[np.repeat(numbers > 0, lengths)])
            users, weights, numbers = users[numbers > 0], weights[numbers > 0], numbers[numbers > 0]
        if not self._all_due:
            bounds, (items,) = self._sequences.gather(numbers)
            self._log(Sequences(bounds, items), self._statistics.matrix.weight[users], new, weights)
        self._sequences.assign(numbers, *new)

    def refresh(self, ranks: Array, owned: Array) -> Iterator[BasketRows]:
        """The lists that may have changed, once the statistics have settled. Those not `owned` are empty."""
        moved = owned != np.append(self._owned, owned[len(self._owned) :])
        self._owned = owned
        if self._all_due or moved.any():
            self.start_afresh()
        due, changes = self._take_changes(len(owned))
        if self._all_due:
            due = np.arange(len(owned))
        else:
            self._give_slots(due[owned[due]])
        self._all_due = False
        dropped = due[~owned[due]]
        yield BasketRows(
            dropped, np.zeros(len(dropped) + 1, np.int64), np.zeros(0, np.uint32), np.zeros((0, 2))
        )
        yield from self.lists_of(due[owned[due]], ranks, changes)

    def lists_of(self, items: Array, ranks: Array, changes: Changes | None = None) -> Iterator[BasketRows]:
        """These items' lists, some at a time."""
        matrix, sequences = self._statistics.matrix, self._sequences
        self._number = grown(self._number, len(matrix.length))
        self._cache = self._cache._replace(slot=grown(self._cache.slot, len(ranks), -1))
        source = Source(
            matrix, self._number, sequences.start, sequences.length, sequences.pools[0], self._orders
        )
        make = partial(self._make, source, changes or _NO_CHANGES, Order(ranks, 1 / GRAIN, GRAIN / 2))
        for part in split_by_cost(np.ones(len(items)), _LISTS_AT_ONCE):
            yield from self._threads.share(make, items[part], 5_000 * len(items[part]))

    def _make(self, source: Source, changes: Changes, order: Order, due: Array) -> BasketRows:
        items, most = len(order.ranks), len(due) * LIST_LENGTH
        row = Row(np.zeros((items, 2)), np.zeros(items, np.uint8), np.empty(items + 1, np.uint32))
        made = Made(np.empty(len(due), np.int64), np.empty(most, np.uint32), np.empty((most, 2)))
        make_lists(source, self._cache, changes, due, order, row, np.empty(items), workspace(items), made)
        bounds = offsets(made.length)
        return BasketRows(due, bounds, made.item[: bounds[-1]], made.values[: bounds[-1]])

    def _log(self, old: Sequences, old_weights: Array, new: Sequences, weights: Array) -> None:
        found = np.empty(len(old.item) + len(new.item), np.int64)
        count = list_changes(old, new, old_weights != weights, 0 if self._orders else NEAR_REACH, found)
        changed = np.unique(found[:count])
        for sequences, signed_weights in ((old, -old_weights), (new, weights)):
            self._changed.append(changed + sum(len(each[0]) for each in self._logged))
            self._logged.append((np.diff(sequences.bounds), sequences.item, signed_weights))

    def _take_changes(self, items: int) -> tuple[Array, Changes]:
        """The items whose rows have changed, and how."""
        if not self._logged:
            return np.zeros(0, np.int64), _NO_CHANGES
        changed = np.sort(np.concatenate(self._changed))
        lengths, entries, weights = map(np.concatenate, zip(*self._logged, strict=True))
        self._changed, self._logged = [], []
        counts = np.bincount(changed >> 32, minlength=items)
        sequences = Sequences(offsets(lengths), entries)
        return np.flatnonzero(counts), Changes(offsets(counts), changed & 0xFFFFFFFF, sequences, weights)

    def _give_slots(self, due: Array) -> None:
        users, held = self._statistics.matrix.users_length, self._slot_item
        slot = grown(self._cache.slot, len(self._owned), -1)
        self._cache = self._cache._replace(slot=slot)
        while True:
            wanting = due[(slot[due] < 0) & (users[due] >= self._cache_from)]
            free = np.flatnonzero(held < 0)[: len(wanting)]
            if len(free) == len(wanting):
                break
            self._cache_from *= 2
            evicted = np.flatnonzero((held >= 0) & (users[held] < self._cache_from))
            slot[held[evicted]] = -1
            held[evicted] = -1
        slot[wanting] = free
        held[free] = wanting
        self._cache.length[free] = -1


_NO_CHANGES = Changes(
    np.zeros(1, np.int64),
    np.zeros(0, np.int64),
    Sequences(np.zeros(1, np.int64), np.zeros(0, np.uint32)),
    np.zeros(0),
)
