"""Choosing each item's regressors, and turning the fitted weights into neighbour lists."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import njit_noalloc, signed
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.topk import Order, Workspace, strongest
from streamcf.model.rows import Matrix, Scratch, sum_row
from streamcf.model.weights import PairInputs


class Rows(NamedTuple):
    """Rows of (item, weight) entries, as a kernel takes them."""

    start: Array
    length: Array
    item: Array
    weight: Array


class Recipe(NamedTuple):
    """A list's weight for j is (1 - content_weight) * fitted * damping[j] + content_weight * text cosine."""

    damping: Array
    content_weight: float
    content: Matrix
    size: int
    order: Order


def rows_of(ragged: Ragged) -> Rows:
    item, values = ragged.pools
    return Rows(ragged.start, ragged.length, item, values.reshape(-1))


def transposed(fits: Rows, source_items: Array, items: int) -> Rows:
    """For each of the `source_items`, the items that it helps to reconstruct, with its weight in each."""
    wanted, length = np.zeros(items, bool), np.zeros(items, np.int64)
    wanted[source_items] = True
    _count_uses(fits, wanted, length)
    start = offsets(length)
    uses = Rows(start, np.zeros_like(length), np.empty(start[-1], np.uint32), np.empty(start[-1]))
    _list_uses(fits, wanted, uses)
    return uses


@njit_noalloc
def _span(rows: Rows, source_item: int) -> slice:
    return slice(rows.start[source_item], rows.start[source_item] + rows.length[source_item])


@njit_noalloc
def _count_uses(fits: Rows, wanted: Array, counts: Array) -> None:
    for target in range(len(wanted)):
        for regressor in fits.item[_span(fits, target)]:
            if wanted[regressor]:
                counts[regressor] += 1


@njit_noalloc
def _list_uses(fits: Rows, wanted: Array, uses: Rows) -> None:
    for target in range(len(wanted)):
        for entry, regressor in enumerate(fits.item[_span(fits, target)]):
            if wanted[regressor]:
                at = uses.start[regressor] + uses.length[regressor]
                uses.item[at], uses.weight[at] = target, fits.weight[fits.start[target] + entry]
                uses.length[regressor] += 1


@njit_noalloc
def mark_source_items(rows: Rows, items: Array, marked: Array) -> None:
    """Mark the rows that hold any of the `items` (a mask)."""
    for source_item in range(len(marked)):
        for item in rows.item[_span(rows, source_item)]:
            if items[item]:
                marked[source_item] = True
                break


@njit_noalloc
def mark_entries(rows: Rows, source_items: Array, marked: Array) -> None:
    for source_item in source_items:
        for item in rows.item[_span(rows, source_item)]:
            marked[item] = True


@njit_noalloc
def choose_regressors(
    inputs: PairInputs,
    cosines: Rows,
    size: int,
    order: Order,
    due: Array,
    fits: Rows,
    scratch: Scratch,
    work: Workspace,
) -> None:
    """Take the first of each cosine list, which also holds spare entries."""
    for target in due:
        others = cosines.item[_span(cosines, target)]
        weights, numerators = scratch.weights[: len(others)], cosines.weight[cosines.start[target] :]
        for entry in range(len(others)):
            weights[entry] = (
                numerators[entry] * inputs.row_factor[target] * inputs.column_factor[others[entry]]
            )
        fits.length[target] = count = strongest(weights, others, size, order, work)
        for entry in range(count):
            fits.item[fits.start[target] + entry] = others[work.chosen[entry]]


@njit_noalloc
def make_lists(
    fitted: Rows, recipe: Recipe, source_items: Array, lists: Rows, scratch: Scratch, work: Workspace
) -> None:
    for source_item in source_items:
        found, share = fitted.length[source_item], recipe.content_weight
        for entry, other in enumerate(fitted.item[_span(fitted, source_item)]):
            scratch.sums[other] = fitted.weight[fitted.start[source_item] + entry] * recipe.damping[other]
            scratch.touched[entry], scratch.seen[other] = other, 1
        if share > 0:
            found = sum_row(recipe.content, source_item, 1, scratch.content, scratch, found)
        others, weights = scratch.touched[:found], scratch.weights[:found]
        for entry, other in enumerate(others):
            mixed = (1 - share) * scratch.sums[other] + share * scratch.content[other]
            weights[entry] = mixed if signed(other) != source_item else 0.0
            scratch.sums[other], scratch.content[other], scratch.seen[other] = 0.0, 0.0, 0
        lists.length[source_item] = count = strongest(weights, others, recipe.size, recipe.order, work)
        for entry in range(count):
            at, chosen = lists.start[source_item] + entry, work.chosen[entry]
            lists.item[at], lists.weight[at] = others[chosen], weights[chosen]
