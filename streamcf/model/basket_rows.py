"""The kernels that make basket lists. `basket_lists` explains how a cached row is brought up to date."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, prefetch
from streamcf.kernels.topk import Order, Workspace, strongest
from streamcf.model.baskets import EXACT, PARTIAL, UNTOUCHED, Row, Sequences, add_user, first_change
from streamcf.model.rows import Matrix, users_of

LIST_LENGTH = 100
CACHED_SUMS = 320  # the largest of a row
CACHE_WIDTH = 512  # with room for partial sums


class Source(NamedTuple):
    """Where rows are summed from. The matrix gives each item's users, and their weights."""

    matrix: Matrix
    number: Array  # by user: their sequence
    start: Array
    length: Array
    item: Array
    orders: bool


class Changes(NamedTuple):
    """Item i's row changes by the sequences `sequence[bounds[i] : bounds[i + 1]]`, times their weights."""

    bounds: Array
    sequence: Array
    sequences: Sequences
    weight: Array  # negative for one that is taken out


class RowCache(NamedTuple):
    slot: Array  # by item; -1 if it has none. The others are by slot.
    length: Array  # -1 until it is filled
    floor: Array  # no sum was higher that the row left out
    item: Array
    sums: Array
    state: Array


class Made(NamedTuple):
    """Room for `LIST_LENGTH` entries of each list."""

    length: Array
    item: Array
    values: Array


@njit_noalloc
def list_changes(old: Sequences, new: Sequences, reweighed: Array, reach: int, found: Array) -> int:
    """Fill `found` with each item whose pairs may have changed, and its user's index; gives how many."""
    count = 0
    for user in range(len(reweighed)):
        before = old.item[old.bounds[user] : old.bounds[user + 1]]
        after = new.item[new.bounds[user] : new.bounds[user + 1]]
        same = 0 if reweighed[user] else first_change(before, after, reach)
        for sequence in (before, after):
            for entry in sequence[same:]:
                found[count] = np.int64(entry & 0x7FFFFFFF) << 32 | user
                count += 1
    return count


@njit_noalloc
def _sum_afresh(source: Source, item: int, row: Row) -> int:
    found, users = 0, users_of(source.matrix, item)
    for index, user in enumerate(users):
        if index + 12 < len(users):
            prefetch(source.number, users[index + 12])
            prefetch(source.matrix.weight, users[index + 12])
        if index + 8 < len(users):
            prefetch(source.start, source.number[users[index + 8]])
            prefetch(source.length, source.number[users[index + 8]])
        if index + 4 < len(users):
            prefetch(source.item, source.start[source.number[users[index + 4]]])
        start, length = source.start[source.number[user]], source.length[source.number[user]]
        sequence = source.item[start : start + length]
        found = add_user(row, found, sequence, item, source.matrix.weight[user], source.orders, EXACT)
    return found


@njit_noalloc
def _apply_changes(cache: RowCache, changes: Changes, item: int, orders: bool, row: Row) -> int:
    slot, (bounds, items) = cache.slot[item], changes.sequences
    found = cache.length[slot]
    for entry in range(found):
        other = row.touched[entry] = cache.item[slot, entry]
        row.sums[other, 0] = cache.sums[slot, entry, 0]
        row.sums[other, 1] = cache.sums[slot, entry, 1]
        row.state[other] = cache.state[slot, entry]
    state = PARTIAL if cache.floor[slot] > 0 else EXACT
    for index in changes.sequence[changes.bounds[item] : changes.bounds[item + 1]]:
        sequence = items[bounds[index] : bounds[index + 1]]
        found = add_user(row, found, sequence, item, changes.weight[index], orders, state)
    return found  # type: ignore[no-any-return]


@njit_noalloc
def _bound_sums(row: Row, found: int, item: int, floor: float, keys: Array) -> None:
    """The most that each touched item's first sum can be."""
    row.sums[item, 0] = 0.0
    for entry, other in enumerate(row.touched[:found]):
        keys[entry] = row.sums[other, 0] + floor * (row.state[other] == PARTIAL)


@njit_noalloc
def _clear(row: Row, found: int) -> None:
    for other in row.touched[:found]:
        row.sums[other, 0] = row.sums[other, 1] = 0.0
        row.state[other] = UNTOUCHED


@njit_noalloc
def _cache_row(cache: RowCache, slot: int, row: Row, entries: Array) -> None:
    length = 0
    for entry in entries:
        other = row.touched[entry]
        if row.sums[other, 0] > 0:
            cache.item[slot, length] = other
            cache.sums[slot, length, 0] = row.sums[other, 0]
            cache.sums[slot, length, 1] = row.sums[other, 1]
            cache.state[slot, length] = row.state[other]
            length += 1
    cache.length[slot] = length


@njit_noalloc
def _is_certain(row: Row, chosen: Array, keys: Array, floor: float) -> bool:
    """Whether nothing that the cached row lacks could belong among the chosen."""
    certain = floor == 0 or len(chosen) == LIST_LENGTH
    for entry in chosen:
        certain &= row.state[row.touched[entry]] == EXACT and keys[entry] > floor
    return certain


@njit_noalloc
def make_lists(
    source: Source,
    cache: RowCache,
    changes: Changes,
    due: Array,
    order: Order,
    row: Row,
    keys: Array,
    work: Workspace,
    made: Made,
) -> None:
    """The lists of the due items, one after another. Their values are rounded to 32 bits."""
    written = 0
    for index, item in enumerate(due):
        slot, found, count = cache.slot[item], 0, -1
        if slot >= 0 and cache.length[slot] >= 0:
            found = _apply_changes(cache, changes, item, source.orders, row)
            _bound_sums(row, found, item, cache.floor[slot], keys)
            if found <= CACHE_WIDTH:
                for entry in range(found):
                    work.chosen[entry] = entry
                _cache_row(cache, slot, row, work.chosen[:found])
                count = strongest(keys[:found], row.touched, LIST_LENGTH, order, work)
                count = count if _is_certain(row, work.chosen[:count], keys, cache.floor[slot]) else -1
        if count < 0:
            _clear(row, found)
            found = _sum_afresh(source, item, row)
            _bound_sums(row, found, item, 0.0, keys)
            if slot >= 0:
                live = strongest(keys[:found], row.touched, CACHED_SUMS, order, work)
                _cache_row(cache, slot, row, work.chosen[:live])
                cache.floor[slot] = keys[work.chosen[live - 1]] if live == CACHED_SUMS else 0.0
            count = strongest(keys[:found], row.touched, LIST_LENGTH, order, work)
        for entry in work.chosen[:count]:
            other = made.item[written] = row.touched[entry]
            made.values[written, 0] = np.float32(row.sums[other, 0])
            made.values[written, 1] = np.float32(row.sums[other, 1])
            written += 1
        made.length[index] = count
        _clear(row, found)
