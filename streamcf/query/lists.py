"""One model's neighbour lists, fetched when first needed and kept until the writer changes them."""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.ragged import Ragged, copy_runs
from streamcf.kernels.topk import LEAST_WEIGHT, PRECISION, Order, Workspace, level, strongest, workspace
from streamcf.ranking.inputs import COUNT, START
from streamcf.store import layout, lists
from streamcf.store.records import Records, Table

_MOST_ENTRIES = 16_000_000  # about 320 MB; beyond it the cache starts again

# An item's row in `Cached.state` has `START` and `COUNT`, and then these.
LENGTH, STAMP = 2, 3


class Cached(NamedTuple):
    """Item i's list is the first `COUNT` entries from `START`, in no order, once `weigh` has seen it."""

    state: Array
    item: Array
    weight: Array
    values: Array  # as stored: the numerator, and for regression a slope and an intercept
    fetched: Array  # by item, the fingerprint of what is here
    table: Array
    stamp: int  # changes with the table
    scale: float
    wanted: int
    order: Order


class Entries(NamedTuple):
    """The entries of several lists; `source_item` is the place of each one's list among those asked for."""

    source_item: Array
    item: Array
    weight: Array


class ListCache:
    state: layout.ModelState

    def __init__(self, name: str, model: ModelConfig) -> None:
        self._name, self._model, self._prefix = name, model, layout.list_prefix(name)
        self._columns = lists.columns_of(model)
        self._table = Table(layout.model_journal(name), layout.MODEL_COLUMNS)
        self._stamp = 0
        self._ranks = np.zeros(0, np.int32)
        self._clear()

    def follow(self, records: Records, ranks: Array) -> None:
        self._records = records
        state = records.head.models.get(self._name) or layout.ModelState(1.0, PRECISION, LEAST_WEIGHT, 0, {})
        if self._table.follow(records) or self._stamp == 0 or state != self.state:
            self._stamp += 1
        if len(ranks) != len(self._ranks) or self._stamp == 1:
            self.work = workspace(len(ranks))
        self.state, self._ranks, self.table = state, ranks, self._table.values
        self._expose()

    def require(self, items: Array) -> Cached:
        """The cache, with these distinct items' lists fetched and weighed."""
        while _WEIGH.call(self.cached, items, self.work):
            if self._held > _MOST_ENTRIES:
                self._clear()
                self._expose()
            self._fetch(items[self._fetched[items] != self.table[items, layout.FINGERPRINT]])
        return self.cached

    def entries(self, items: Array) -> Entries:
        cached = self.require(items)
        count = cached.state[items, COUNT]
        bounds = offsets(count)
        columns = [np.empty(bounds[-1], np.uint32), np.empty(bounds[-1])]
        copy_runs([cached.item, cached.weight], cached.state[items, START], columns, bounds, count)
        return Entries(np.repeat(np.arange(len(items)), count), *columns)

    def _clear(self) -> None:
        self._lists = Ragged(np.uint32, np.float64, (np.float64, (self._columns,)))
        self._state, self._fetched, self._held = np.zeros((0, 4), np.int64), np.zeros(0), 0

    def _expose(self) -> None:
        size, state = len(self._ranks), self.state
        self._lists.cover(size)
        self._state, self._fetched = grown(self._state, size), grown(self._fetched, size)
        order, wanted = Order(self._ranks, state.precision, state.least), self._model.neighbors or size
        item, weight, values = self._lists.pools
        self.cached = Cached(
            self._state,
            item,
            weight,
            values,
            self._fetched,
            self.table,
            self._stamp,
            state.scale,
            wanted,
            order,
        )

    def _fetch(self, items: Array) -> None:
        cache, pool = self._lists, self._lists.pools[0]
        stored = lists.Stored(self._records.get_many(layout.all_numbered(self._prefix, items)), self._columns)
        self._held += int((stored.length - cache.length[items]).sum())
        cache.length[items] = 0
        cache.reserve(items, stored.length | 15)  # so that a list which gains an entry rarely moves
        cache.length[items], start = stored.length, cache.start[items]
        stored.unpack(start, cache.pools[0], cache.pools[2])
        self._state[items, START], self._state[items, LENGTH], self._state[items, STAMP] = (
            start,
            stored.length,
            0,
        )
        self._fetched[items] = self.table[items, layout.FINGERPRINT]
        if cache.pools[0] is not pool:
            self._state[: len(self._ranks), START] = cache.start[: len(self._ranks)]
            self._expose()


@njit_noalloc
def _in_place(weights: Array, items: Array, count: int, order: Order) -> bool:
    """Whether the first `count` entries come before all the others, as they mostly still do."""
    least, most = np.inf, -np.inf
    for entry in range(count):
        least = min(least, weights[entry])
    for entry in range(count, len(weights)):
        most = max(most, weights[entry])
    edge, beyond = level(least, order.precision), level(most, order.precision)
    if edge != beyond:
        return bool(edge > beyond)
    last = -1
    for entry in range(len(weights)):
        if level(weights[entry], order.precision) == edge:
            if entry < count:
                last = max(last, order.ranks[items[entry]])
            elif order.ranks[items[entry]] < last:
                return False
    return True


@njit_noalloc
def _bring_forward(cached: Cached, items: Array, weights: Array, values: Array, work: Workspace) -> int:
    count = strongest(weights, items, cached.wanted, cached.order, work)
    chosen = work.levels[: len(items)]
    chosen[:] = 0
    for entry in work.chosen[:count]:
        chosen[entry] = weights[entry] * cached.scale > LEAST_WEIGHT
    kept = 0
    for entry in range(len(items)):
        if chosen[entry]:
            items[kept], items[entry], weights[kept] = items[entry], items[kept], weights[entry]
            for column in range(values.shape[1]):
                values[kept, column], values[entry, column] = values[entry, column], values[kept, column]
            kept += 1
    return kept


@njit_noalloc
def weigh(cached: Cached, source_items: Array, work: Workspace) -> bool:
    """Apply the norms to these lists and move their M largest to the front; True if any is missing."""
    least = max(cached.order.least, LEAST_WEIGHT / cached.scale * (1 + 1e-12))
    for source_item in source_items:
        if cached.state[source_item, STAMP] == cached.stamp:
            continue
        if cached.fetched[source_item] != cached.table[source_item, layout.FINGERPRINT]:
            return True
        span = slice(
            cached.state[source_item, START],
            cached.state[source_item, START] + cached.state[source_item, LENGTH],
        )
        items, weights, values = cached.item[span], cached.weight[span], cached.values[span]
        row, count, faint = (
            cached.table[source_item, layout.ROW_FACTOR],
            min(len(items), cached.wanted),
            False,
        )
        for entry in range(len(items)):
            weights[entry] = values[entry, 0] * row * cached.table[items[entry], layout.COLUMN_FACTOR]
            faint |= weights[entry] <= least
        if faint or not _in_place(weights, items, count, cached.order):
            count = _bring_forward(cached, items, weights, values, work)
        for entry in range(count):
            weights[entry] *= cached.scale
        cached.state[source_item, COUNT], cached.state[source_item, STAMP] = count, cached.stamp
    return False


_WEIGH = Direct(weigh)
