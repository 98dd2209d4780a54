"""Merges and erasure: whose history each event belongs to.

Events stay filed under the user who sent them, and this is worked out from the whole set each time,
so the order in which merges, erasures and events arrived cannot matter.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import njit_noalloc
from streamcf.ledger.rows import joined, linked_users, pick

RowsOf: TypeAlias = Callable[[Array], tuple[Array, Array]]  # user hashes -> bounds, rows

_MOST_HOPS_AT_ONE_TIME = 32  # merges of equal time can form a ring


class Histories(NamedTuple):
    """The events that count for each of some users, and how many each one's `forget` hides."""

    bounds: Array
    rows: Array
    erased: Array


def histories(users: Array, rows_of: RowsOf) -> Histories:
    bounds, rows = rows_of(users)
    if not np.count_nonzero(_LINKING.take(rows["kind"])):
        return Histories(bounds, rows, np.zeros(len(users), np.int64))
    guests = np.setdiff1d(reachable(linked_users(rows, kinds.GUEST), kinds.GUEST, rows_of), users)
    rows = joined([rows, rows_of(guests)[1]])
    owners, erased = route(rows)
    by_hash = np.argsort(users)
    place = by_hash[np.minimum(np.searchsorted(users[by_hash], owners), len(users) - 1)]
    ours = users[place] == owners
    standing = np.flatnonzero(ours & ~erased)
    return Histories(
        offsets(np.bincount(place[standing], minlength=len(users))),
        pick(rows, standing[np.argsort(place[standing], kind="stable")]),
        np.bincount(place[ours & erased], minlength=len(users)),
    )


def reachable(users: Array, kind: int, rows_of: RowsOf) -> Array:
    """The users, and all reached from them along merges (`MERGE`) or against them (`GUEST`)."""
    found = frontier = np.unique(users)
    while len(frontier):
        frontier = np.setdiff1d(linked_users(rows_of(frontier)[1], kind), found)
        found = np.append(found, frontier)
    return found


def route(rows: Array) -> tuple[Array, Array]:
    """Each event's final user, or the user whose `forget` caught it, and a mask of those caught."""
    merges, forgets = (pick(rows, rows["kind"] == kind) for kind in (kinds.MERGE, kinds.FORGET))
    merges = pick(merges, np.lexsort((merges["item"], merges["time"], merges["user"])))
    forgets = pick(forgets, np.lexsort((forgets["time"], forgets["user"])))
    owners, erased = rows["user"].copy(), np.zeros(len(rows), bool)
    _route(rows, merges, linked_users(merges, kinds.MERGE), forgets, owners, erased)
    return owners, erased


_LINKING = np.isin(np.arange(256), (kinds.FORGET, kinds.MERGE, kinds.GUEST))


@njit_noalloc
def _first_from(rows: Array, user: np.uint64, time: int) -> int:
    """The user's first row at or after `time`, or -1. Rows are sorted by user, then time."""
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) // 2
        if rows[middle].user < user or (rows[middle].user == user and rows[middle].time < time):
            low = middle + 1
        else:
            high = middle
    return low if low < len(rows) and rows[low].user == user else -1


@njit_noalloc
def _route(rows: Array, merges: Array, targets: Array, forgets: Array, owners: Array, erased: Array) -> None:
    for index in range(len(rows)):
        row = rows[index]
        if row.kind > kinds.LAST_INTERACTION and row.kind not in kinds.STATEMENTS:
            continue
        arrived, hops = row.time, 0
        while hops < _MOST_HOPS_AT_ONE_TIME:
            erased[index] = _first_from(forgets, owners[index], row.time) >= 0
            merge = _first_from(merges, owners[index], arrived)
            if erased[index] or merge < 0:
                break
            hops = hops + 1 if merges[merge].time == arrived else 1
            owners[index], arrived = targets[merge], merges[merge].time
