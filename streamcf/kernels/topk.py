"""The one order of all lists and results: by rounded weight, largest first, then by item id."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, signed

PRECISION = 1e6
LEAST_WEIGHT = 1e-6
LAST_RANK = 2**31 - 1
NUDGE = 0.500001  # keeps equal weights that lie on a half step, like 1/128, together


class Order(NamedTuple):
    ranks: Array  # by item: numbers below `LAST_RANK` that rise with the ids
    precision: float  # weights are equal if they round alike at this many steps per unit
    least: float  # only weights above it count


class Workspace(NamedTuple):
    chosen: Array  # the result: positions in the input
    levels: Array
    spare: Array


def workspace(size: int) -> Workspace:
    return Workspace(np.empty(size + 1, np.uint32), np.empty(size + 1), np.empty((2, size + 1)))


@njit_noalloc
def level(weight: float, precision: float) -> float:
    """The rounded weight."""
    return np.floor(weight * precision + NUDGE)  # type: ignore[no-any-return]


def place(weight: float, item: str) -> tuple[float, str]:
    """A sort key of the same order, for use outside kernels."""
    return -((weight * PRECISION + NUDGE) // 1), item


@njit_noalloc
def _kth_largest(values: Array, above: Array, size: int, k: int) -> float:
    """Quickselect over `values[:size]`, which it destroys. It has no branch to mispredict, and likes ties."""
    while True:
        first, middle, last = values[0], values[size // 2], values[size - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        greater = smaller = np.uint64(0)
        for position in range(size):
            value = values[position]
            above[greater] = value
            values[smaller] = value
            greater += np.uint64(value > pivot)
            smaller += np.uint64(value < pivot)
        if k <= signed(greater):
            values, above, size = above, values, signed(greater)
        elif k <= size - signed(smaller):
            return pivot  # type: ignore[no-any-return]
        else:
            size, k = signed(smaller), k - (size - signed(smaller))


@njit_noalloc
def _lower_bound(weights: Array, count: int, work: Workspace) -> float:
    """A weight that at least `count` reach: the median of the maxima of 2 * `count` disjoint groups."""
    width = max(2 * count, 32)
    if len(weights) < 2 * width:
        return -np.inf
    maxima = work.spare[0]
    maxima[:width] = -np.inf
    for begin in range(0, len(weights), width):
        block = weights[begin : begin + width]
        for lane in range(len(block)):
            # Adding 0 keeps the compiler from a masked store, which is three times slower.
            maxima[lane] = max(maxima[lane], block[lane]) + 0.0
    return _kth_largest(maxima, work.spare[1], width, count)


@njit_noalloc
def shortlist(weights: Array, bound: float, rare: bool, chosen: Array) -> int:
    """List the positions above a bound. If those are `rare`, whole blocks are ruled out at once."""
    found, step = np.uint64(0), 64 if rare else max(len(weights), 1)
    for begin in range(0, len(weights), step):
        block = weights[begin : begin + step]
        if rare:
            above = 0
            for lane in range(len(block)):
                above += block[lane] > bound
            if above == 0:
                continue
        for position in range(len(block)):
            chosen[found] = begin + position
            found += np.uint64(block[position] > bound)
    return signed(found)


@njit_noalloc
def strongest(weights: Array, items: Array, count: int, order: Order, work: Workspace) -> int:
    """Put the positions of the first `count` of the order, unsorted, in `work.chosen`; gives how many.

    If there are `count`, the one that comes last in the order is also last in `work.chosen`.
    """
    if count == 0:
        return 0
    chosen, levels, values = work.chosen, work.levels, work.spare[0]
    bound = _lower_bound(weights, count, work)
    bound = max(order.least, bound - 2 / order.precision - 1e-12 * abs(bound))
    found = shortlist(weights, bound, len(weights) > 64 * count, chosen)
    if found < count:
        return found
    for entry in range(found):
        levels[entry] = values[entry] = level(weights[chosen[entry]], order.precision)
    last_level = _kth_largest(values, work.spare[1], found, count)
    higher = tied = 0
    for entry in range(found):
        higher += levels[entry] > last_level
        if levels[entry] == last_level:
            values[tied] = -order.ranks[items[chosen[entry]]]
            tied += 1
    last_rank = -_kth_largest(values, work.spare[1], tied, count - higher)
    kept = last = 0
    for entry in range(found):
        position = chosen[kept] = chosen[entry]
        if levels[entry] == last_level:
            rank = order.ranks[items[position]]
            kept += rank < last_rank
            last = position if rank == last_rank else last
        else:
            kept += levels[entry] > last_level
    chosen[kept] = last
    return count


@njit_noalloc
def sort_chosen(weights: Array, items: Array, count: int, order: Order, work: Workspace) -> None:
    """Put `work.chosen[:count]` in order, by Shell sort."""
    chosen, levels = work.chosen, work.levels
    for entry in range(count):
        levels[entry] = level(weights[chosen[entry]], order.precision)
    gap = count
    while gap > 1:
        gap = gap // 3 | 1
        for entry in range(gap, count):
            position, height, hole = chosen[entry], levels[entry], entry
            rank = order.ranks[items[position]]
            while hole >= gap and (
                levels[hole - gap] < height
                or (levels[hole - gap] == height and order.ranks[items[chosen[hole - gap]]] > rank)
            ):
                chosen[hole], levels[hole] = chosen[hole - gap], levels[hole - gap]
                hole -= gap
            chosen[hole], levels[hole] = position, height
