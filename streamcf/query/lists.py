"""One model's neighbour lists, weighed when a query needs them."""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import TEXT_LISTS, ModelConfig
from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc, prefetch, signed
from streamcf.kernels.ragged import copy_runs
from streamcf.kernels.topk import (
    LAST_RANK,
    LEAST_WEIGHT,
    PRECISION,
    Order,
    Workspace,
    level,
    strongest,
    workspace,
)
from streamcf.query.stored_lists import SEEN, Entries, Pool, StoredLists, locate
from streamcf.ranking.inputs import COUNT, SPAN_COLUMNS, START, VALUES
from streamcf.store import layout, lists
from streamcf.store.records import Records

# How many weighed entries are kept, unless one query needs more. A blend reads few of the model's own
# lists, and weighs them again as needed. Other scorers read hundreds or thousands for each answer.
_ROOM_OF_A_BLEND, _ROOM = 2**21, 2**24

_AHEAD = 4  # lists

STAMP = 3  # the last column of `Cached.state`


class Cached(NamedTuple):
    """Item i's list is `COUNT` entries from `START`, in no order, once `weigh` has seen it."""

    state: Array
    item: Array
    weight: Array
    values: Array  # only for regression: the numerator, a slope and an intercept
    used: Array  # one number: the entries in use
    stamp: int  # changes with the figures, and whenever the entries start again
    stored: Pool
    column_factor: Array  # the table's, side by side
    counts: Array  # whether each stored entry is among its list's M largest, at half its list's `START`
    counted_for: Array  # by item, the `figures` for which its `counts` hold
    figures: int
    scale: float
    wanted: int
    order: Order


class ListCache:
    state: layout.ModelState

    def __init__(self, name: str, model: ModelConfig) -> None:
        self._name, self._model = name, model
        self.stored = StoredLists(name, lists.columns_of(model))
        self._stamp = self._figures = self._layouts = 0
        self._ranks = np.zeros(0, np.int32)
        self.work, self._column_factor = workspace(0), np.zeros(0)
        self._spans, self._counted_for = np.zeros((0, SPAN_COLUMNS), np.int64), np.zeros(0, np.int64)
        self._counts, self._used = np.zeros(0, bool), np.zeros(1, np.int64)
        self._make_room(_ROOM_OF_A_BLEND if model.score == "blend" or name.endswith(TEXT_LISTS) else _ROOM)

    def follow(self, records: Records, ranks: Array) -> None:
        state = records.head.models.get(self._name) or layout.ModelState(1.0, PRECISION, LEAST_WEIGHT, 0, {})
        changes = self.stored.changes
        self.stored.follow(records)
        table, changed = self.stored.table.values, self.stored.table.changed
        if changed is None or len(self._column_factor) != len(table):
            self._column_factor = table[:, layout.COLUMN_FACTOR].copy()
        else:
            self._column_factor[changed] = table[changed, layout.COLUMN_FACTOR]
        if self.stored.changes != changes or self._figures == 0 or state != self.state:
            self._figures += 1
            self._start_again()
        if len(ranks) >= len(self.work.chosen):
            self.work = workspace(len(self.stored.pool.table))
        self.state, self._ranks, self.table = state, ranks, self.stored.pool.table
        self._expose()

    def require(self, items: Array) -> Cached:
        """The cache, with these distinct items' lists weighed."""
        while _WEIGH.call(self.cached, items, self.work):
            needed = int(self.stored.require(items).span[items, COUNT].sum())
            if needed > len(self._entries[0]) // 2:
                self._make_room(2 * needed)
            elif self._used[0] + needed > len(self._entries[0]):
                self._start_again()
            self._expose()
        return self.cached

    def entries(self, items: Array) -> Entries:
        cached = self.require(items)
        count = cached.state[items, COUNT]
        bounds = offsets(count)
        columns = [np.empty(bounds[-1], np.uint32), np.empty(bounds[-1])]
        copy_runs([cached.item, cached.weight], cached.state[items, START], columns, bounds, count)
        return Entries(np.repeat(np.arange(len(items)), count), *columns)

    def _make_room(self, size: int) -> None:
        values = np.empty((size if self._model.score == "regression" else 0, lists.columns_of(self._model)))
        self._entries = np.empty(size, np.uint32), np.empty(size), values
        self._start_again()

    def _start_again(self) -> None:
        self._stamp += 1
        self._used[0] = 0

    def _expose(self) -> None:
        pool, state = self.stored.pool, self.state
        if len(self._counts) <= len(pool.words) // 2:
            # Memory is taken only for what is written, so there is plenty of room for the pool to grow.
            self._counts, self._layouts = np.zeros(2 * len(pool.words) + 1, bool), -1
        if self._layouts != self.stored.layouts:
            self._layouts, self._figures = self.stored.layouts, self._figures + 1
        self._spans = grown(self._spans, len(pool.table))
        self._counted_for = grown(self._counted_for, len(pool.table))
        self.cached = Cached(
            self._spans,
            *self._entries,
            self._used,
            self._stamp,
            pool,
            self._column_factor,
            self._counts,
            self._counted_for,
            self._figures,
            state.scale,
            self._model.neighbors or len(self._ranks),
            Order(self._ranks, state.precision, state.least),
        )


@njit_inline
def _still_count(counts: Array, weights: Array, items: Array, cached: Cached) -> bool:
    """Whether the entries that counted before are the M largest, as they mostly still are."""
    order, least, most, count = cached.order, np.inf, -np.inf, 0
    for entry in range(len(weights)):
        weight, counted = weights[entry], counts[entry]
        least = weight if counted & (weight < least) else least
        most = weight if (not counted) & (weight > most) else most
        count += counted
    faint = max(order.least, LEAST_WEIGHT / cached.scale * (1 + 1e-12))
    if count != min(len(weights), cached.wanted) or least <= faint:
        return False
    edge, beyond = level(least, order.precision), level(most, order.precision)
    if edge != beyond:
        return bool(edge > beyond)
    last_in, first_out = -1, LAST_RANK
    for entry in range(len(weights)):
        if level(weights[entry], order.precision) == edge:
            if counts[entry]:
                last_in = max(last_in, order.ranks[items[entry]])
            else:
                first_out = min(first_out, order.ranks[items[entry]])
    return last_in < first_out


@njit_inline
def _choose(counts: Array, weights: Array, items: Array, cached: Cached, work: Workspace) -> None:
    count = strongest(weights, items, cached.wanted, cached.order, work)
    counts[:] = False
    for entry in work.chosen[:count]:
        counts[entry] = weights[entry] * cached.scale > LEAST_WEIGHT


@njit_inline
def _weigh_list(cached: Cached, source_item: int, work: Workspace) -> int:
    """Put the list's M largest entries after those in use, and give their number."""
    words, span, table, columns, _ = cached.stored
    start, length, first = span[source_item, START], span[source_item, COUNT], span[source_item, VALUES]
    wide, row = span[source_item, SEEN] & 1, table[source_item, layout.ROW_FACTOR]
    used, stored, counts = cached.used[0], words[start:], cached.counts[start // 2 : start // 2 + length]
    items, weights = cached.item[used : used + length], cached.weight[used : used + length]
    factors, scale = cached.column_factor, cached.scale
    for entry in range(length):
        items[entry] = stored[entry]
    if wide or columns > 1:
        for entry in range(length):
            weights[entry] = (
                lists.value_in(words, first, wide, entry * columns) * row * factors[stored[entry]]
            )
    else:  # the usual case, in a loop that the compiler vectorises
        for entry in range(length):
            weights[entry] = lists.value_in(words, first, 0, entry) * row * factors[stored[entry]]
    if cached.counted_for[source_item] != cached.figures and not _still_count(counts, weights, items, cached):
        _choose(counts, weights, items, cached, work)
    cached.counted_for[source_item] = cached.figures
    kept = np.uint64(0)
    for entry in range(length if len(cached.values) else 0):
        for column in range(columns):
            value = lists.value_in(words, first, wide, entry * columns + column)
            cached.values[np.uint64(used) + kept, column] = value
        kept += np.uint64(counts[entry])
    kept = np.uint64(0)
    for entry in range(length):
        items[kept], weights[kept] = items[entry], weights[entry] * scale
        kept += np.uint64(counts[entry])
    return signed(kept)


@njit_inline
def _look_ahead(cached: Cached, soon: int, later: int) -> None:
    """Start loading one list into the processor's cache, and what it takes to find another."""
    words, span, table, _, _ = cached.stored
    if cached.state[later, STAMP] != cached.stamp:
        prefetch(span, later * SPAN_COLUMNS)
        prefetch(table, later * layout.MODEL_COLUMNS + layout.POSITION)
    if cached.state[soon, STAMP] != cached.stamp:
        position = int(table[soon, layout.POSITION])
        for word in range(position, position + 256, 16):
            prefetch(words, word)
        prefetch(cached.counts, position // 2)
        prefetch(cached.counts, position // 2 + 64)


@njit_noalloc
def weigh(cached: Cached, source_items: Array, work: Workspace) -> bool:
    """Apply the norms to these lists and keep their M largest; True if that takes `ListCache.require`."""
    state = cached.state
    for index, source_item in enumerate(source_items):
        if index + _AHEAD < len(source_items):
            _look_ahead(cached, source_items[index + _AHEAD // 2], source_items[index + _AHEAD])
        if state[source_item, STAMP] == cached.stamp:
            continue
        used = cached.used[0]
        if not locate(cached.stored, source_item):
            return True
        if used + cached.stored.span[source_item, COUNT] > len(cached.item):
            return True
        count = _weigh_list(cached, source_item, work)
        state[source_item, START] = state[source_item, VALUES] = used
        state[source_item, COUNT], state[source_item, STAMP] = count, cached.stamp
        cached.used[0] += count
    return False


_WEIGH = Direct(weigh)
