"""From an item's row of pair sums to the numerators that lists store, and to weights."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, signed
from streamcf.model.rows import KeptRows, Matrix, Scratch, clear, sum_row
from streamcf.model.similarity import Formula, numerator, pair_at, regression_line


class PairInputs(NamedTuple):
    """All that weights are computed from."""

    formula: Formula
    ratings: Matrix  # or activity
    content: Matrix  # terms in the place of users
    kept: KeptRows
    work: Array
    figures: Array
    row_factor: Array
    column_factor: Array


@njit_noalloc
def open_row(inputs: PairInputs, item: int, scratch: Scratch) -> tuple[Array, Array]:
    """The item's pair sums, and the items that they may be non-zero for."""
    slot, width = inputs.kept.slot[item], inputs.formula.width
    found = 0 if slot < 0 and 3 * inputs.work[item] < len(scratch.everything) else -1
    sums = scratch.sums if slot < 0 else inputs.kept.sums[slot]
    if slot < 0:
        found = sum_row(inputs.ratings, item, width, sums, scratch, found)
    elif not inputs.kept.filled[slot]:
        sums[:] = 0.0
        sum_row(inputs.ratings, item, width, sums, scratch, found)
        inputs.kept.filled[slot] = True
    if inputs.formula.content_weight > 0:
        found = sum_row(inputs.content, item, 1, scratch.content, scratch, found)
    return sums, scratch.everything if found < 0 or found == len(scratch.everything) else scratch.touched[
        :found
    ]


@njit_noalloc
def close_row(inputs: PairInputs, item: int, others: Array, scratch: Scratch) -> None:
    width, mixed = inputs.formula.width, inputs.formula.content_weight > 0
    if len(others) == len(scratch.everything):
        scratch.seen[:] = 0
        if inputs.kept.slot[item] < 0:
            scratch.sums[:] = 0.0
        if mixed:
            scratch.content[:] = 0.0
    elif inputs.formula.plain and scratch.sums.itemsize == 4:  # `sum_row` had no need of `seen`
        for index in range(len(others)):
            scratch.sums[others[index]] = 0.0
    elif inputs.formula.plain:
        for index in range(len(others)):
            scratch.sums[others[index]], scratch.seen[others[index]] = 0.0, 0
    else:
        clear(scratch, others, width)


@njit_noalloc
def entry_of(
    inputs: PairInputs, sums: Array, scratch: Scratch, item: int, other: int, flipped: bool
) -> tuple[float, ...]:
    """What the item's list stores for `other`, or the reverse if `flipped`."""
    if inputs.formula.plain:
        return np.float64(sums[other]), 0.0, 0.0
    pair = pair_at(sums, other, inputs.formula.width, flipped)
    a, b = (other, item) if flipped else (item, other)
    value = numerator(inputs.formula, pair, scratch.content[other], inputs.figures, a, b)
    slope, intercept = regression_line(pair) if inputs.formula.regression and value > 0 else (0.0, 0.0)
    return value, slope, intercept


@njit_noalloc
def fill_numerators(
    inputs: PairInputs, sums: Array, others: Array, item: int, flipped: bool, scratch: Scratch
) -> None:
    """Put the numerators of a whole row in `scratch.weights`, in the order of `others`."""
    formula, result = inputs.formula, scratch.weights[: len(others)]
    if not formula.plain:
        for index in range(len(others)):
            other = signed(others[index])
            a, b = (other, item) if flipped else (item, other)
            pair = pair_at(sums, other, formula.width, flipped)
            result[index] = numerator(formula, pair, scratch.content[other], inputs.figures, a, b)
    else:
        for index in range(len(others)):
            result[index] = sums[others[index]]


@njit_noalloc
def fill_weights(inputs: PairInputs, sums: Array, others: Array, item: int, scratch: Scratch) -> None:
    """Put a whole row's weights in `scratch.weights`, in the order of `others`. The item's own is 0."""
    weights, column, row = scratch.weights[: len(others)], inputs.column_factor, inputs.row_factor[item]
    own = sums[item * inputs.formula.width]
    if not inputs.formula.plain:
        fill_numerators(inputs, sums, others, item, False, scratch)
        for index in range(len(others)):
            weights[index] = weights[index] * row * column[others[index]] if others[index] != item else 0.0
        return
    sums[item] = 0.0
    if len(others) == len(scratch.everything):
        for index in range(len(others)):
            weights[index] = sums[index] * row * column[index]
    else:
        for index in range(len(others)):
            weights[index] = sums[others[index]] * row * column[others[index]]
    sums[item] = own
