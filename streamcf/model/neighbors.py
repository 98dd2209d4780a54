"""The kernels that make and trim one list. `compactor` explains its spare entries and its floor."""

from typing import NamedTuple

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, signed
from streamcf.kernels.topk import Order, Workspace, level, strongest
from streamcf.model.rows import Scratch
from streamcf.model.weights import PairInputs, entry_of, fill_weights

NO_FLOOR = -1.0
REWRITTEN, DOUBTFUL = 0, 1  # the rows of `Lists.flags`


class Lists(NamedTuple):
    start: Array
    length: Array
    item: Array
    values: Array  # per entry: the numerator, and for regression a slope and an intercept
    floor_level: Array
    floor_item: Array
    flags: Array
    wanted: int  # M
    size: int  # M and the spare entries
    order: Order


@njit_noalloc
def store_entry(values: Array, position: int, entry: tuple[float, ...]) -> bool:
    """Write an entry's values; gives whether they changed."""
    changed = False
    for column in range(values.shape[1]):
        changed |= values[position, column] != entry[column]
        values[position, column] = entry[column]
    return changed


@njit_noalloc
def _set_floor(lists: Lists, source_item: int, weight: float, item: int) -> None:
    lists.floor_level[source_item], lists.floor_item[source_item] = level(weight, lists.order.precision), item


@njit_noalloc
def reaches_floor(lists: Lists, source_item: int, weight: float, item: int) -> bool:
    height, floor, ranks = (
        level(weight, lists.order.precision),
        lists.floor_level[source_item],
        lists.order.ranks,
    )
    return bool(
        weight > lists.order.least
        and (height > floor or (height == floor and ranks[item] <= ranks[lists.floor_item[source_item]]))
    )


@njit_noalloc
def make_list(
    inputs: PairInputs, lists: Lists, item: int, row: tuple[Array, Array], scratch: Scratch, work: Workspace
) -> None:
    sums, others = row
    fill_weights(inputs, sums, others, item, scratch)
    weights = scratch.weights[: len(others)]
    count, start = strongest(weights, others, lists.size, lists.order, work), lists.start[item]
    for entry in range(count):
        other = lists.item[start + entry] = others[work.chosen[entry]]
        store_entry(lists.values, start + entry, entry_of(inputs, sums, scratch, item, signed(other), False))
    lists.length[item], lists.floor_level[item], lists.flags[REWRITTEN, item] = count, NO_FLOOR, True
    if count == lists.size:
        _set_floor(lists, item, weights[work.chosen[count - 1]], lists.item[start + count - 1])


@njit_noalloc
def review(
    inputs: PairInputs, lists: Lists, source_items: Array, short: Array, scratch: Scratch, work: Workspace
) -> None:
    """Trim lists that grew long or hold dead entries; mark in `short` those with too few above the floor."""
    for source_item in source_items:
        start, length = lists.start[source_item], lists.length[source_item]
        items, values, weights = lists.item[start:][:length], lists.values[start:], scratch.weights[:length]
        standing, dead, row = 0, False, inputs.row_factor[source_item]
        for entry in range(length):
            weight = values[entry, 0] * row * inputs.column_factor[items[entry]]
            stands = reaches_floor(lists, source_item, weight, items[entry])
            weights[entry], standing, dead = (
                weight * stands,
                standing + stands,
                dead or weight <= lists.order.least,
            )
        if standing < lists.wanted and lists.floor_level[source_item] != NO_FLOOR:
            short[source_item] = True
        elif dead or length > 2 * lists.size - lists.wanted:
            count = strongest(weights, items, lists.size, lists.order, work)
            if count == lists.size:
                _set_floor(lists, source_item, weights[work.chosen[count - 1]], items[work.chosen[count - 1]])
            for entry in range(count):
                weights[work.chosen[entry]] = -1.0
            kept = 0
            for entry in range(length):
                items[kept] = items[entry]
                for column in range(values.shape[1]):
                    values[kept, column] = values[entry, column]
                kept += weights[entry] < 0
            lists.length[source_item], lists.flags[REWRITTEN, source_item] = count, True
