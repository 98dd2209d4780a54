"""Merges and erasure: whose history each event belongs to.

Events stay filed under the user who sent them, and this is worked out from the whole set each time,
so the order in which merges, erasures and events arrived cannot matter.

A merge or a `forget` takes the events that are dated no later than itself. It also takes an event that was
dated ahead of its arrival, if that arrived first: a sender's fast clock must not put events out of reach.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import njit_noalloc
from streamcf.ledger.copies import copies_among, replaced_copies, uncounted_lines
from streamcf.ledger.rows import effective_times, joined, linked_users, pick

type RowsOf = Callable[[Array], tuple[Array, Array]]  # ascending user hashes -> bounds, rows
type Upstream = Callable[[Array], Array]  # as `MergeGraph.upstream`

_HOPS_READ = 8  # merges are followed by reading rows for so many steps, and from there on by the graph
_LINKING = kinds.table_of(kinds.FORGET, kinds.MERGE, kinds.GUEST)


class Histories(NamedTuple):
    """The events that count for each of some users, and how many each one's `forget` hides."""

    bounds: Array
    rows: Array
    erased: Array


def histories(users: Array, own: tuple[Array, Array], rows_of: RowsOf, upstream: Upstream) -> Histories:
    """The histories of users whose hashes ascend, given the bounds and the rows that they sent."""
    bounds, rows = own
    if not np.count_nonzero(_LINKING.take(rows["kind"])) and not len(copies_among(rows)):
        return Histories(bounds, rows, np.zeros(len(users), np.int64))
    rows = with_guests(users, rows, rows_of, upstream)
    owners, erased = route(rows)
    place = np.minimum(np.searchsorted(users, owners), len(users) - 1)
    ours = users[place] == owners
    standing = np.flatnonzero(ours & ~erased & ~uncounted_lines(rows, owners, erased))
    return Histories(
        offsets(np.bincount(place[standing], minlength=len(users))),
        pick(rows, standing[np.argsort(place[standing], kind="stable")]),
        np.bincount(place[ours & erased], minlength=len(users)),
    )


def with_guests(users: Array, rows: Array, rows_of: RowsOf, upstream: Upstream) -> Array:
    """The users' own rows, followed by those of everyone who was merged into them."""
    parts = [rows]
    while len(guests := np.setdiff1d(linked_users(parts[-1], kinds.GUEST), users)):
        if len(parts) > _HOPS_READ:
            guests = np.setdiff1d(upstream(guests), users)
        users = np.append(users, guests)
        parts.append(rows_of(guests)[1])
    return joined(parts)


class _Links(NamedTuple):
    """Merges or erasures, sorted by user and then by time."""

    user: Array
    time: Array
    effective: Array


class _Paths(NamedTuple):
    """For each merge: the merge that its events take next, or -1; their last user; and the latest time
    and effective time of any `forget` on their way."""

    following: Array
    end: Array
    forgotten: Array


def route(rows: Array) -> tuple[Array, Array]:
    """Each event's last user, and a mask of the events that a `forget` on the way erases."""
    merge_rows, forget_rows = (pick(rows, rows["kind"] == kind) for kind in (kinds.MERGE, kinds.FORGET))
    merge_rows = pick(merge_rows, np.lexsort((merge_rows["item"], merge_rows["time"], merge_rows["user"])))
    forget_rows = pick(forget_rows, np.lexsort((forget_rows["time"], forget_rows["user"])))
    merges, forgets = (
        _Links(each["user"].copy(), each["time"].copy(), effective_times(each))
        for each in (merge_rows, forget_rows)
    )
    count = len(merge_rows)
    paths = _Paths(
        np.empty(count, np.int64), linked_users(merge_rows, kinds.MERGE), np.empty((count, 2), np.int64)
    )
    _follow(merges, forgets, paths, np.zeros(count, np.uint8), np.empty(count, np.int64))
    owners, erased = rows["user"].copy(), np.zeros(len(rows), bool)
    _route(rows, _anchors(rows), kinds.IS_PERSONAL, merges, forgets, paths, owners, erased)
    if erased.any():  # or a copy would count again once the events that replaced it are purged
        erased[replaced_copies(rows, copies_among(rows), by=erased)] = True
    return owners, erased


def _anchors(rows: Array) -> Array:
    """For each row, the row whose time decides its way. A return goes with the purchases of its order."""
    anchors, kind = np.arange(len(rows)), rows["kind"]
    if (returns := (kind == kinds.RETURN) & (rows["reference"] != 0)).any():
        lines = np.flatnonzero(returns | ((kind == kinds.PURCHASE) & (rows["reference"] != 0)))
        ordered = pick(rows, lines)
        order = np.lexsort((ordered["time"], ordered["kind"], ordered["reference"], ordered["user"]))
        lines, ordered = lines[order], pick(ordered, order)
        starts = np.append(True, (np.diff(ordered["user"]) != 0) | (np.diff(ordered["reference"]) != 0))
        first = lines[np.maximum.accumulate(np.arange(len(lines)) * starts)]
        following = returns[lines] & (kind[first] == kinds.PURCHASE)
        anchors[lines[following]] = first[following]
    return anchors


@njit_noalloc
def _first_from(links: _Links, user: np.uint64, time: int) -> int:
    """The position of the user's first link at or after `time`, or of whatever comes after their last."""
    low, high = 0, len(links.user)
    while low < high:
        middle = (low + high) // 2
        if links.user[middle] < user or (links.user[middle] == user and links.time[middle] < time):
            low = middle + 1
        else:
            high = middle
    return low


@njit_noalloc
def _next_link(links: _Links, user: np.uint64, time: int, effective: int) -> int:
    """The first of the user's links that takes an event of these times, or -1."""
    at = _first_from(links, user, effective)
    while at < len(links.user) and links.user[at] == user:
        if links.time[at] >= time or links.effective[at] >= effective:
            return at
        at += 1
    return -1


@njit_noalloc
def _follow(merges: _Links, forgets: _Links, paths: _Paths, state: Array, stack: Array) -> None:
    """Fill in the paths, visiting each merge once. `paths.end` starts as each merge's target."""
    unseen, on_stack, done = 0, 1, 2
    for merge, target in enumerate(paths.end):
        paths.following[merge] = _next_link(merges, target, merges.time[merge], merges.effective[merge])
        paths.forgotten[merge] = kinds.NO_TIME
        at = _first_from(forgets, target, kinds.NO_TIME)
        while at < len(forgets.user) and forgets.user[at] == target:
            paths.forgotten[merge, 0] = forgets.time[at]
            paths.forgotten[merge, 1] = max(paths.forgotten[merge, 1], forgets.effective[at])
            at += 1
    for start in range(len(state)):
        depth, merge = 0, start
        while merge >= 0 and state[merge] == unseen:
            state[merge], stack[depth] = on_stack, merge
            depth, merge = depth + 1, paths.following[merge]
        if merge >= 0 and state[merge] == on_stack:
            # Merges of one time can form a ring. An event goes round it once, back to where it entered.
            top = depth
            while depth == top or stack[depth] != merge:
                depth -= 1
                _inherit_erasure(paths, merge, stack[depth])
            for member in stack[depth:top]:
                _inherit_erasure(paths, member, merge)
                paths.end[member], state[member] = merges.user[member], done
        for position in range(depth - 1, -1, -1):
            merge = stack[position]
            if paths.following[merge] >= 0:
                _inherit_erasure(paths, merge, paths.following[merge])
                paths.end[merge] = paths.end[paths.following[merge]]
            state[merge] = done


@njit_noalloc
def _inherit_erasure(paths: _Paths, merge: int, other: int) -> None:
    for column in range(2):
        paths.forgotten[merge, column] = max(paths.forgotten[merge, column], paths.forgotten[other, column])


@njit_noalloc
def _route(
    rows: Array,
    anchors: Array,
    personal: Array,
    merges: _Links,
    forgets: _Links,
    paths: _Paths,
    owners: Array,
    erased: Array,
) -> None:
    for index in range(len(rows)):
        row, anchor = rows[index], rows[anchors[index]]
        if not personal[row.kind]:
            continue
        effective = row.time - row.lead
        erased[index] = _next_link(forgets, row.user, row.time, effective) >= 0
        merge = _next_link(merges, row.user, anchor.time, anchor.time - anchor.lead)
        if merge >= 0:
            owners[index] = paths.end[merge]
            erased[index] |= paths.forgotten[merge, 0] >= row.time or paths.forgotten[merge, 1] >= effective
