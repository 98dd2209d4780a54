"""Only the pairs of an item that have changed, which for a popular item cost far less than its row."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, prefetch, signed
from streamcf.model.rows import KeptRows, Matrix, Scratch, add_pair, items_of, mirrored, position_of, users_of

# Nanoseconds: to look up a pair, to test one user of an item, and to add the part of a user who has both.
_PAIR, _TEST, _SHARED = 25.0, 0.6, 12.0


class Changes(NamedTuple):
    """The users whose value for item i has changed are `user[bounds[i] : bounds[i + 1]]`."""

    bounds: Array
    user: Array


@njit_noalloc
def _is_ready(kept: KeptRows, item: int) -> bool:
    return bool(kept.slot[item] >= 0 and kept.filled[kept.slot[item]])


@njit_noalloc
def _value(matrix: Matrix, user: int, item: int) -> float:
    alike: float = matrix.alike[user]
    return alike or matrix.value[matrix.start[user] + position_of(items_of(matrix, user), item)]


@njit_noalloc
def add_costs(
    matrix: Matrix, kept: KeptRows, work: Array, changed: Array, owned: Array, costs: Array
) -> None:
    """For each (item, user) of `changed`, add the nanoseconds that its pairs take to the item's cost."""
    entries, last = max(matrix.users_length.sum(), 1), -1
    pairs = tests = owned_pairs = owned_tests = 0
    for index in range(len(changed)):
        item, user = changed[index, 0], signed(changed[index, 1])
        if user != last:
            last = user
            pairs = tests = owned_pairs = owned_tests = 0
            for other in items_of(matrix, user):
                users = 0 if _is_ready(kept, other) else matrix.users_length[other]
                pairs, tests = pairs + 1, tests + users
                owned_pairs, owned_tests = owned_pairs + owned[other], owned_tests + users * owned[other]
        costs[item] += _PAIR * (pairs if owned[item] else owned_pairs)
        if not _is_ready(kept, item):
            test = _TEST + _SHARED * min(work[item] / entries, 1.0)
            costs[item] += test * (tests if owned[item] else owned_tests)


@njit_noalloc
def mark_partners(matrix: Matrix, users: Array, marks: Array) -> None:
    for user in users:
        for item in items_of(matrix, user):
            marks[item] = True


@njit_noalloc
def list_partners(matrix: Matrix, changes: Changes, item: int, owned: Array, scratch: Scratch) -> int:
    """List in `scratch.touched`, and mark as seen, the item's changed pairs that an owned list needs."""
    found = 0
    for user in changes.user[changes.bounds[item] : changes.bounds[item + 1]]:
        for other in items_of(matrix, user):
            if other != item and scratch.seen[other] == 0 and (owned[item] or owned[other]):
                scratch.touched[found], scratch.seen[other] = other, 1
                found += 1
    return found


@njit_noalloc
def _flip_users(matrix: Matrix, item: int, bits: Array) -> None:
    for user in users_of(matrix, item):
        bits[user >> 3] ^= 1 << (user & 7)


@njit_noalloc
def _look_ahead(matrix: Matrix, kept: KeptRows, column: int, other: int) -> None:
    if kept.slot[other] >= 0:
        prefetch(kept.sums, kept.slot[other] * kept.sums.shape[1] + column)
    else:
        prefetch(matrix.users, matrix.users_start[other])
        prefetch(matrix.users, matrix.users_start[other] + 16)


@njit_noalloc
def sum_pairs(matrix: Matrix, kept: KeptRows, item: int, others: Array, width: int, scratch: Scratch) -> None:
    """Put the item's sums with `others` in `scratch.sums`, from a kept row or their shared users."""
    sums, bits = scratch.sums, scratch.users
    if _is_ready(kept, item):
        row = kept.sums[kept.slot[item]]
        for other in others:
            for at in range(other * width, (other + 1) * width):
                sums[at] = row[at]
        return
    _flip_users(matrix, item, bits)
    for index, other in enumerate(others):
        if index + 6 < len(others):
            _look_ahead(matrix, kept, item * width, others[index + 6])
        if _is_ready(kept, other):
            for column in range(width):
                sums[other * width + column] = kept.sums[kept.slot[other], item * width + mirrored(column)]
            continue
        for user in users_of(matrix, other):
            if bits[user >> np.uint32(3)] >> (user & np.uint32(7)) & 1:
                values = _value(matrix, user, item), _value(matrix, user, other)
                add_pair(sums, other, width, matrix.weight[user], *values)
    _flip_users(matrix, item, bits)
