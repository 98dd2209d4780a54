"""The kernels that keep a model's item sums and kept rows in step with its users' vectors."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, prefetch, signed
from streamcf.model.rows import (
    KeptRows,
    Matrix,
    Scratch,
    add_pair,
    clear,
    items_of,
    mirrored,
    position_of,
    sum_row,
    users_of,
)
from streamcf.model.values import Vectors

# Per item: its users and the sum of their values; then the sums of p, p x and p x^2.
USERS, TOTAL, WEIGHT, WEIGHTED_TOTAL, SQUARES = range(5)
LOST, GAINED, ALTERED = range(3)  # what became of an item in a user's vector
_UPDATE_COST = 16  # updating one pair of a kept row takes as long as summing so many terms of it afresh


class Totals(NamedTuple):
    sums: Array
    work: Array
    dirty: Array
    kept: KeptRows
    width: int


class Change(NamedTuple):
    """The union of a user's old and new items; their old and new values, NaN if absent; which differ."""

    item: Array
    values: Array
    changed: Array


@njit_noalloc
def inspect_values(vectors: Vectors, weights: Array, positive: bool, alike: Array) -> bool:
    """Note each user's one value, if they have only one; gives whether narrow sums hold all exactly."""
    exact = True
    for user in range(len(weights)):
        values, same = vectors.value[vectors.bounds[user] : vectors.bounds[user + 1]], True
        exact &= len(values) == 0 or weights[user] == np.floor(weights[user])
        for entry in range(len(values)):
            same &= values[entry] == values[0]
            exact &= (4 * values[entry] == np.floor(4 * values[entry])) & (values[entry] > 0 or not positive)
        alike[user] = values[0] if len(values) and same else 0.0
    return exact


@njit_noalloc
def _add_item(sums: Array, sign: float, weight: float, value: float) -> None:
    sums[USERS] += sign
    sums[TOTAL] += sign * value
    sums[WEIGHT] += sign * weight
    sums[WEIGHTED_TOTAL] += sign * weight * value
    sums[SQUARES] += sign * weight * value * value


@njit_noalloc
def sum_items(matrix: Matrix, sums: Array, work: Array) -> None:
    for user in range(len(matrix.length)):
        for entry in range(matrix.start[user], matrix.start[user] + matrix.length[user]):
            _add_item(sums[matrix.item[entry]], 1.0, matrix.weight[user], matrix.value[entry])
            work[matrix.item[entry]] += matrix.length[user]


@njit_noalloc
def remove_residue(
    matrix: Matrix, items: Array, totals: Totals, source_items: Array, scratch: Scratch
) -> None:
    """Sum each item's own sums afresh, and its pair sums in every kept row."""
    kept, width = totals.kept, totals.width
    for item in items:
        totals.sums[item] = 0.0
        for user in users_of(matrix, item):
            entry = matrix.start[user] + position_of(items_of(matrix, user), item)
            _add_item(totals.sums[item], 1.0, matrix.weight[user], matrix.value[entry])
        if kept.slot[item] >= 0:
            kept.filled[kept.slot[item]] = False
        found = sum_row(matrix, item, width, scratch.sums, scratch, 0)
        for slot, source_item in enumerate(source_items):
            for column in range(width * kept.filled[slot]):
                kept.sums[slot, item * width + column] = scratch.sums[source_item * width + mirrored(column)]
        clear(scratch, scratch.touched[:found], width)


@njit_noalloc
def list_users(matrix: Matrix) -> None:
    for user in range(len(matrix.length)):
        for item in items_of(matrix, user):
            matrix.users[matrix.users_start[item] + matrix.users_length[item]] = user
            matrix.users_length[item] += 1


@njit_noalloc
def remove_users(matrix: Matrix, removed: Array) -> None:
    for move in range(len(removed)):
        item, user = removed[move, 0], removed[move, 1]
        users, position = users_of(matrix, item), 0
        while users[position] != user:
            position += 1
        users[position] = users[-1]
        matrix.users_length[item] -= 1


@njit_noalloc
def _align(
    matrix: Matrix, user: int, vectors: Vectors, index: int, weight: float, change: Change
) -> tuple[int, int]:
    """Fill `change` from the user's vector and its replacement; gives the sizes of `item` and `changed`."""
    span, reweighted = slice(vectors.bounds[index], vectors.bounds[index + 1]), matrix.weight[user] != weight
    old = items_of(matrix, user), matrix.value[matrix.start[user] :]
    new = vectors.item[span], vectors.value[span]
    before = after = size = changes = 0
    while before < len(old[0]) or after < len(new[0]):
        had = before < len(old[0]) and (after == len(new[0]) or old[0][before] <= new[0][after])
        has = after < len(new[0]) and (before == len(old[0]) or new[0][after] <= old[0][before])
        change.item[size] = old[0][before] if had else new[0][after]
        change.values[size, 0] = old[1][before] if had else np.nan
        change.values[size, 1] = new[1][after] if has else np.nan
        if reweighted or change.values[size, 0] != change.values[size, 1]:
            change.changed[changes] = size
            changes += 1
        before, after, size = before + had, after + has, size + 1
    return size, changes


@njit_noalloc
def _update_pair(
    row: Array, width: int, change: Change, a: int, b: int, weights: tuple[float, float]
) -> None:
    for side in range(2):
        value_a, value_b = change.values[a, side], change.values[b, side]
        if not np.isnan(value_a + value_b):
            add_pair(row, change.item[b], width, weights[side], value_a, value_b)


@njit_noalloc
def _update_kept_rows(
    totals: Totals, change: Change, size: int, changes: int, weights: tuple[float, float]
) -> None:
    kept, following = totals.kept, 0
    for a in range(size):
        if a + 8 < size and kept.slot[change.item[a + 8]] >= 0:  # each update is in another cache line
            for b in change.changed[: min(changes, 16)]:
                row = kept.slot[change.item[a + 8]] * kept.sums.shape[1]
                prefetch(kept.sums, row + change.item[b] * totals.width)
        differs = following < changes and change.changed[following] == a
        following += differs
        slot = kept.slot[change.item[a]]
        if slot < 0 or not kept.filled[slot]:
            continue
        if differs:
            for b in range(size):
                _update_pair(kept.sums[slot], totals.width, change, a, b, weights)
        else:
            for b in change.changed[:changes]:
                _update_pair(kept.sums[slot], totals.width, change, a, signed(b), weights)


@njit_noalloc
def _drop_costly_rows(totals: Totals, change: Change, size: int, changes: int) -> None:
    """Stop updating the kept rows that it is cheaper by now to sum afresh."""
    kept, following = totals.kept, 0
    for a in range(size):
        differs = following < changes and change.changed[following] == a
        following += differs
        slot = kept.slot[change.item[a]]
        if slot >= 0:
            kept.spent[slot] += _UPDATE_COST * (size if differs else changes)
            kept.filled[slot] &= kept.spent[slot] <= totals.work[change.item[a]]


@njit_noalloc
def replace_vectors(
    matrix: Matrix, users: Array, new: Vectors, weights: Array, totals: Totals, change: Change, moves: Array
) -> int:
    """Update all sums, and list in `moves` each (item, user, what became of it); gives how many."""
    for index, user in enumerate(users):
        _drop_costly_rows(totals, change, *_align(matrix, user, new, index, weights[index], change))
    moved = 0
    for index, user in enumerate(users):
        was, now = matrix.weight[user], weights[index]
        size, changes = _align(matrix, user, new, index, now, change)
        if changes == 0:
            continue
        for item in items_of(matrix, user):
            totals.work[item] -= matrix.length[user]
        for item in new.item[new.bounds[index] : new.bounds[index + 1]]:
            totals.work[item] += new.bounds[index + 1] - new.bounds[index]
        for entry in change.changed[:changes]:
            item, old_value, new_value = change.item[entry], change.values[entry, 0], change.values[entry, 1]
            had, has = not np.isnan(old_value), not np.isnan(new_value)
            if had:
                _add_item(totals.sums[item], -1.0, was, old_value)
            if has:
                _add_item(totals.sums[item], 1.0, now, new_value)
            totals.dirty[item] = True
            moves[moved, 0], moves[moved, 1] = item, user
            moves[moved, 2] = LOST if not has else ALTERED if had else GAINED
            moved += 1
        _update_kept_rows(totals, change, size, changes, (-was, now))
    return moved
