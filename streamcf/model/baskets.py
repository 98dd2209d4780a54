"""Users' items in the order of time, divided into baskets, and what one user adds to an item's row.

A sequence is an array of item numbers in which the first item of each basket carries the bit `FIRST`.
Two items are a pair if they share a basket, or if fewer than `reach` items lie between their baskets.
The span of a pair is the number of items from the start of the earlier basket to the end of the later,
less one. So neighbours have a span of 1, and items of one time need no order among themselves.
"""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import NEAR_LISTS, ORDER_LISTS
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import kernel, njit_noalloc, signed
from streamcf.ledger.cells import Cells
from streamcf.ledger.orders import Orders
from streamcf.model.values import restricted

FIRST = np.uint32(1 << 31)
ITEM = np.uint32((1 << 31) - 1)
# Every term is rounded to a multiple of this, so that sums are exact in any order and can be subtracted.
GRAIN = 2.0**-20

NEAR_REACH = 10
LARGEST_ORDER = 200  # items; a larger order makes no pairs


class Sequences(NamedTuple):
    """The sequences of some users, one after another."""

    bounds: Array
    item: Array


class Row(NamedTuple):
    """Room for one item's row. `sums` and `state` are by item, and zero between rows."""

    sums: Array  # two for each item
    state: Array
    touched: Array


UNTOUCHED, EXACT, PARTIAL = range(3)  # a partial sum lacks some terms


def marked_items(orders: Orders) -> Array:
    marked: Array = orders.item | orders.starts * FIRST
    return marked


def sequences_of(cells: Cells, orders: Orders) -> dict[str, Sequences]:
    """Each user's items in the order in which they first acted on them, and their orders that make pairs."""
    bounds, item, since = restricted(cells.bounds, cells.strength > 0, cells.item, cells.active_since)
    sizes = np.diff(np.flatnonzero(orders.starts), append=len(orders.item))
    paired = np.repeat((sizes > 1) & (sizes <= LARGEST_ORDER), sizes)
    paired &= np.repeat(np.diff(bounds) > 0, np.diff(orders.bounds))  # a bot has no cells
    return {
        NEAR_LISTS: Sequences(bounds, _in_time_order(bounds, item, since)),
        ORDER_LISTS: Sequences(offsets(paired)[orders.bounds], marked_items(orders)[paired]),
    }


@kernel
def _in_time_order(bounds: Array, item: Array, time: Array) -> Array:
    """Each user's items as a sequence whose baskets are the items of one time."""
    sequences = np.empty(len(item), np.uint32)
    for user in range(len(bounds) - 1):
        begin, end = bounds[user], bounds[user + 1]
        if end - begin == 1:
            sequences[begin] = item[begin] | FIRST
            continue
        order = begin + np.argsort(time[begin:end], kind="mergesort")
        for place, cell in enumerate(order):
            starts = place == 0 or time[cell] != time[order[place - 1]]
            sequences[begin + place] = item[cell] | FIRST if starts else item[cell]
    return sequences


@njit_noalloc
def basket_start(sequence: Array, place: int) -> int:
    while sequence[place] < FIRST:
        place -= 1
    return place


@njit_noalloc
def _basket_end(sequence: Array, place: int) -> int:
    place += 1
    while place < len(sequence) and sequence[place] < FIRST:
        place += 1
    return place


@njit_noalloc
def _find(sequence: Array, item: int, place: int) -> int:
    """The item's first place from `place` on, or the length. Whole blocks are ruled out at once."""
    wanted = np.uint32(item)
    while place + 32 <= len(sequence):
        block, matches = sequence[place : place + 32], np.uint32(0)
        for lane in range(len(block)):
            matches |= np.uint32(np.uint32(block[lane] & ITEM) == wanted)
        if matches:
            break
        place += 32
    while place < len(sequence) and sequence[place] & ITEM != wanted:
        place += 1
    return place


@njit_noalloc
def _add_basket(row: Row, found: int, basket: Array, first: float, second: float, state: int) -> int:
    first = np.rint(first / GRAIN) * GRAIN
    second = np.rint(second / GRAIN) * GRAIN
    for entry in range(len(basket)):
        other = basket[entry] & ITEM
        row.sums[other, 0] += first
        row.sums[other, 1] += second
        new = row.state[other] == UNTOUCHED
        row.touched[np.uint64(found)] = other
        row.state[other] += new * state
        found += signed(new)
    return found


@njit_noalloc
def _add_near(row: Row, found: int, sequence: Array, place: int, weight: float, state: int) -> int:
    """The sums are of 1 / span: over all pairs, and over those in which the other item comes next."""
    start, end = basket_start(sequence, place), _basket_end(sequence, place)
    share = weight / max(end - start - 1, 1)
    found = _add_basket(row, found, sequence[start:end], share, share / 2, state)
    edge = end
    while edge < len(sequence) and edge - end < NEAR_REACH:
        begin, edge = edge, _basket_end(sequence, edge)
        share = weight / (edge - start - 1)
        found = _add_basket(row, found, sequence[begin:edge], share, share, state)
    edge = start
    while edge > 0 and start - edge < NEAR_REACH:
        edge, stop = basket_start(sequence, edge - 1), edge
        found = _add_basket(row, found, sequence[edge:stop], weight / (end - edge - 1), 0.0, state)
    return found


@njit_noalloc
def add_user(
    row: Row, found: int, sequence: Array, item: int, weight: float, orders: bool, state: int
) -> int:
    """Add one user's pairs of the item to its row, of which `found` items are touched; gives their number.

    If the baskets are `orders`, only pairs within one count, and the sums are of 1 / sqrt(span) and of 1.
    Newly touched items get the `state`. The item is paired with itself too.
    """
    place = _find(sequence, item, 0)
    if place < len(sequence) and not orders:
        return _add_near(row, found, sequence, place, weight, state)
    while place < len(sequence):
        start, end = basket_start(sequence, place), _basket_end(sequence, place)
        share = weight / np.sqrt(max(end - start - 1, 1))
        found = _add_basket(row, found, sequence[start:end], share, weight, state)
        place = _find(sequence, item, end)
    return found


@njit_noalloc
def first_change(old: Array, new: Array, reach: int) -> int:
    """A place before which all items have the same pairs in both sequences."""
    same = 0
    while same < min(len(old), len(new)) and old[same] == new[same]:
        same += 1
    if same == len(old) == len(new):
        return same
    if (same < len(old) and old[same] < FIRST) or (same < len(new) and new[same] < FIRST):
        same = basket_start(old, same - 1)
    return basket_start(old, max(same - reach, 0)) if reach and same else same
