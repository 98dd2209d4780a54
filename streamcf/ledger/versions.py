"""Which version of an event stands."""

from typing import Any

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import kernel, njit_noalloc, signed
from streamcf.ledger.rows import identities

REPEATED, NEW, NEWER = range(3)


def compare_versions(rows: Array, item_hashes: Array) -> tuple[Array, Array]:
    """For each row in turn, whether it is `NEW`, `NEWER` than the version that stands, or `REPEATED`; and
    which row stands for its event in the end."""
    hashes, outcome, standing = identities(rows), np.empty(len(rows), np.uint8), np.empty(len(rows), np.int64)
    _compare(rows, hashes, np.argsort(hashes, kind="stable"), item_hashes, outcome, standing)
    return outcome, standing


def standing_rows(rows: Array, users: Array) -> tuple[Array, Array]:
    """The bounds and the rows of some users, whose hashes ascend, out of rows in the order written.

    A version is written only if it supersedes the one before, so the last one stands, unless it is `removed`.
    """
    bounds, order = _standing(rows, users)
    return bounds, rows.take(order)


@njit_noalloc
def _version(row: Any) -> int:
    return signed(row.time) if np.isnan(row.version) else signed(row.version)


@njit_noalloc
def _price(row: Any) -> float:
    return -1.0 if np.isnan(row.price) else float(row.price)


@njit_noalloc
def _supersedes(new: Any, old: Any, item_hashes: Array) -> bool:
    """See `events.identity` for odd and even keys. Ties go by content, so that order cannot matter."""
    if not new.key & np.uint64(1):
        return bool(new.time < old.time)
    bits, old_bits = np.float64(new.value).view(np.uint64), np.float64(old.value).view(np.uint64)
    same_value = new.value == old.value or bits == old_bits
    if _version(new) != _version(old):
        same = same_value and new.item == old.item
        same = same and new.reference == old.reference and _price(new) == _price(old)
        stated = new.timed or not np.isnan(new.version)
        return bool(_version(new) > _version(old) and (stated or not same))
    if new.kind == kinds.MERGE:
        return bool(new.item > old.item)
    if new.kind == kinds.ENDORSE:
        if new.item == old.item:
            return bool(bits > old_bits)
        return bool(old.item != 0 and (new.item == 0 or new.item > old.item))
    if not same_value:
        if new.kind != kinds.RATING and new.kind != kinds.TRUST and min(new.value, old.value) == 0:
            return bool(new.value == 0)  # a withdrawal wins, as an unrate does
        return bool(new.value > old.value)
    if new.item != old.item:
        return bool(item_hashes[new.item] > item_hashes[old.item])
    if new.reference != old.reference or _price(new) != _price(old):
        return bool((new.reference, _price(new)) > (old.reference, _price(old)))
    return bool(new.timed and new.time > old.time)


@njit_noalloc
def _compare(
    rows: Array, hashes: Array, order: Array, item_hashes: Array, outcome: Array, standing: Array
) -> None:
    begin = 0
    while begin < len(order):
        best, end = order[begin], begin + 1
        outcome[best] = NEW
        while end < len(order) and hashes[order[end]] == hashes[best]:
            row = order[end]
            outcome[row] = NEWER if _supersedes(rows[row], rows[best], item_hashes) else REPEATED
            best = row if outcome[row] == NEWER else best
            end += 1
        for row in order[begin:end]:
            standing[row] = best
        begin = end


@njit_noalloc
def _place_of(users: Array, user: np.uint64) -> int:
    low, size = 0, len(users)
    while size > 1:
        half = size // 2
        low += half * (users[low + half] <= user)
        size -= half
    return low if size and users[low] == user else len(users)


@njit_noalloc
def _drop_superseded(rows: Array, mine: Array, table: Array, order: Array, count: int) -> int:
    """Append the last version of each of one user's rows to `order[:count]`; returns the new count."""
    size = 2
    while size < 2 * len(mine):
        size *= 2
    table[:size] = -1
    kept = count
    for row in mine:
        slot = signed(rows[row].key >> np.uint64(1)) & (size - 1)
        while table[slot] >= 0:
            other = rows[order[table[slot]]]
            if other.key == rows[row].key and other.kind == rows[row].kind:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot] = count
            count += 1
        order[table[slot]] = row
    for row in order[kept:count]:
        order[kept] = row
        kept += not rows[row].removed
    return kept


@kernel
def _standing(rows: Array, users: Array) -> tuple[Array, Array]:
    places = np.empty(len(rows), np.int64)  # one past the last for the rows of other users
    ends = np.zeros(len(users) + 2, np.int64)
    longest = 0
    for row in range(len(rows)):
        repeats = row > 0 and rows[row].user == rows[row - 1].user
        places[row] = places[row - 1] if repeats else _place_of(users, rows[row].user)
        ends[places[row] + 1] += 1
    for place in range(len(users)):
        longest = max(longest, ends[place + 1])
        ends[place + 1] += ends[place]
    order = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        order[ends[places[row]]] = row
        ends[places[row]] += 1
    bounds, table = np.zeros(len(users) + 1, np.int64), np.empty(4 * longest + 2, np.int64)
    for place in range(len(users)):
        mine = order[ends[place - 1] if place else 0 : ends[place]]
        bounds[place + 1] = _drop_superseded(rows, mine, table, order, bounds[place])
    return bounds, order[: bounds[-1]]
