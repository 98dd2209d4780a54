"""An item's row of pair sums: kept in memory, or summed from its users' vectors when it is due."""

from typing import Any, NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import inlined, njit_noalloc, prefetch, signed

# The sums of a pair (a, b) over its co-users, each weighted by the user's p. A model keeps the first `width`.
DOT, COUNT, SUM_A, SUM_B, SQUARES_A, SQUARES_B = range(6)

_HEADERS_AHEAD, _VECTORS_AHEAD = 8, 4  # users


class Matrix(NamedTuple):
    """Users' vectors, and for each item the users who have it."""

    start: Array
    length: Array
    item: Array
    value: Array
    weight: Array
    users_start: Array
    users_length: Array
    users: Array
    alike: Array = np.zeros(0)  # if given, by user: the value that all their entries have, or 0


class KeptRows(NamedTuple):
    slot: Array  # by item; -1 if it has none
    filled: Array  # by slot
    spent: Array  # by slot: the work spent on updating it since the last compaction
    sums: Array  # by slot: `width` sums for each item


class Scratch(NamedTuple):
    """One thread's room for a row. `sums`, `content`, `seen` and `users` are zero between rows."""

    sums: Array
    content: Array
    seen: Array
    touched: Array
    everything: Array  # 0, 1, 2, ...
    weights: Array
    users: Array  # a bit each


def new_scratch(items: int, width: int, dtype: Any = np.float64, users: int = 0) -> Scratch:
    everything = np.arange(items, dtype=np.uint32)
    seen, touched = np.zeros(items, np.uint8), np.empty(items + 1, np.uint32)
    sums, bits = np.zeros(items * width, dtype), np.zeros(users // 8 + 1, np.uint8)
    return Scratch(sums, np.zeros(items), seen, touched, everything, np.empty(items), bits)


@njit_noalloc
def clear(scratch: Scratch, others: Array, width: int) -> None:
    for other in others:
        for at in range(other * width, (other + 1) * width):
            scratch.sums[at] = 0.0
        scratch.content[other], scratch.seen[other] = 0.0, 0


@inlined
def items_of(matrix: Matrix, user: int) -> Array:
    return matrix.item[matrix.start[user] : matrix.start[user] + matrix.length[user]]


@inlined
def users_of(matrix: Matrix, item: int) -> Array:
    return matrix.users[matrix.users_start[item] :][: matrix.users_length[item]]


@njit_noalloc
def mirrored(column: int) -> int:
    """Where the sums of (b, a) have this one of (a, b)."""
    return column if column < SUM_A else column ^ 1


@njit_noalloc
def add_pair(sums: Array, other: int, width: int, weight: float, a: float, b: float) -> None:
    """Add one user's part to the sums of a pair; a negative `weight` takes it out."""
    at, number = np.uint64(other * width), sums.dtype.type
    p, x, y = number(weight), number(a), number(b)
    sums[at] += p * x * y
    if width > COUNT:
        sums[at + np.uint64(COUNT)] += p
    if width > SUM_A:
        sums[at + np.uint64(SUM_A)] += p * x
        sums[at + np.uint64(SUM_B)] += p * y
    if width > SQUARES_A:
        sums[at + np.uint64(SQUARES_A)] += p * x * x
        sums[at + np.uint64(SQUARES_B)] += p * y * y


@njit_noalloc
def position_of(items: Array, item: int) -> int:
    low, size = 0, len(items)
    while size > 1:
        half = size // 2
        low += half * (items[np.uint64(low + half)] <= item)
        size -= half
    return low


@njit_noalloc
def _fetch_header(matrix: Matrix, user: int) -> None:
    prefetch(matrix.start, user)
    prefetch(matrix.length, user)
    prefetch(matrix.weight, user)
    prefetch(matrix.alike, user)


@njit_noalloc
def _fetch_vector(matrix: Matrix, user: int) -> None:
    for entry in range(matrix.start[user], matrix.start[user] + 48, 16):
        prefetch(matrix.item, entry)
    if len(matrix.alike) == 0 or matrix.alike[user] == 0:
        prefetch(matrix.value, matrix.start[user])
        prefetch(matrix.value, matrix.start[user] + 8)


@njit_noalloc
def look_ahead(matrix: Matrix, due: Array, index: int) -> None:
    """Prefetch the first users of the next few rows. `sum_row` prefetches the later users of its own."""
    if index + 3 < len(due):
        prefetch(matrix.users, matrix.users_start[due[index + 3]])
        for user in users_of(matrix, due[index + 2])[:_HEADERS_AHEAD]:
            _fetch_header(matrix, user)
        for user in users_of(matrix, due[index + 1])[:_VECTORS_AHEAD]:
            _fetch_vector(matrix, user)


@njit_noalloc
def _add_positive(
    sums: Array, others: Array, values: Array, factor: float, touched: Array, found: int
) -> int:
    """Add `factor` times the values, or `factor` itself without them. A sum of 0 is one not yet touched."""
    amount, count = np.float32(factor), np.uint64(found)
    if found < 0 and len(values) == 0:
        for entry in range(len(others)):
            sums[others[entry]] += amount
        return found
    for entry in range(len(others)):
        other = others[entry]
        before = sums[other]
        sums[other] = before + (amount * np.float32(values[entry]) if len(values) else amount)
        if found >= 0:
            touched[count] = other
            count += np.uint64(before == 0)
    return signed(count)


@njit_noalloc
def sum_row(matrix: Matrix, item: int, width: int, sums: Array, scratch: Scratch, found: int) -> int:
    """Add the item's pair sums to `sums`. Unless `found` is -1, extend `scratch.touched[:found]` too."""
    users, seen, touched = users_of(matrix, item), scratch.seen, scratch.touched
    for index, user in enumerate(users):
        if index + _HEADERS_AHEAD < len(users):
            _fetch_header(matrix, users[index + _HEADERS_AHEAD])
        if index + _VECTORS_AHEAD < len(users):
            _fetch_vector(matrix, users[index + _VECTORS_AHEAD])
        begin, end = matrix.start[user], matrix.start[user] + matrix.length[user]
        others, values, weight = matrix.item[begin:end], matrix.value[begin:end], matrix.weight[user]
        if weight == 0:
            continue
        alike = matrix.alike[user] if len(matrix.alike) else 0.0
        own = alike or values[position_of(others, item)]
        if width == 1 and sums.itemsize == 4:  # narrow single sums have only positive terms
            factor = weight * own * (alike or 1.0)
            found = _add_positive(sums, others, values[: 0 if alike else len(values)], factor, touched, found)
            continue
        if width == 1:
            factor = weight * own
            for entry in range(len(others)):
                sums[others[entry]] += factor * values[entry]
        else:
            for entry in range(len(others)):
                add_pair(sums, others[entry], width, weight, own, values[entry])
        if found >= 0:
            for entry in range(len(others)):
                other = others[entry]
                touched[np.uint64(found)] = other
                found += 1 - seen[other]
                seen[other] = 1
    return found
