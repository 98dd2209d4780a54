"""Solving each item's ridge regression on its regressors, from rows of pair sums.

Item i with regressors N gets the weights (G_NN + penalty I)^-1 G_Ni, where G_ab = sum_u p_u x_ua x_ub.
G is never held. A batch of problems is filled row by row, so one row serves all the problems that need it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array, offsets, split_by_cost
from streamcf.kernels.jit import njit_noalloc, signed
from streamcf.kernels.ragged import Ragged, copy_runs, group
from streamcf.kernels.threads import Threads
from streamcf.model.rows import Scratch, new_scratch
from streamcf.model.similarity import MEAN, WEIGHT, centered_dot, pair_at
from streamcf.model.weights import PairInputs, close_row, open_row

PRIOR_USERS = 200.0  # the default penalty, in users who each have one regressor at a typical value
_LEAST_PENALTY = 1e-8  # of a regressor's sum of squares; under less, rounding would decide between twins
_BATCH_SUMS = 2**24  # 128 MB


class _Problems(NamedTuple):
    """Problem p reconstructs `target[p]` from `regressor[bounds[p] : bounds[p + 1]]`."""

    target: Array
    bounds: Array
    regressor: Array
    start: Array  # of each problem in `sums`
    sums: Array  # row a of a problem: G from regressor a to itself, to the later ones, and to the target


class _Uses(NamedTuple):
    """Item `item[k]` stands at the positions `entry[bounds[k] : bounds[k + 1]]` of `_Problems.regressor`."""

    item: Array
    bounds: Array
    entry: Array
    problem: Array  # by position


def fit(inputs: PairInputs, model: ModelConfig, fits: Ragged, due: Array, threads: Threads) -> None:
    """Write the weights of the `due` items beside their regressors in `fits`."""
    due = due[fits.length[due] > 0]
    due = due[np.argsort(inputs.work[due], kind="stable")]  # items of like size share more regressors
    sizes = fits.length[due] * (fits.length[due] + 3) // 2
    batches = split_by_cost(sizes, _BATCH_SUMS)
    sums = np.empty(max((int(sizes[batch].sum()) for batch in batches), default=0))
    for batch in batches:
        bounds, (regressors, weights) = fits.gather(due[batch])
        problems = _Problems(due[batch], bounds, regressors, offsets(sizes[batch]), sums)
        _fill(inputs, problems, model.values == "item-centered", threads)
        lengths = np.diff(bounds)
        solve = partial(_solve_each, problems, inputs.figures, float(model.regularization or 0), weights)
        threads.share(solve, np.arange(len(lengths)), float((lengths**3).sum()) / 10)
        copy_runs([weights], bounds, fits.pools[1:], fits.start[due[batch]], lengths)


def _fill(inputs: PairInputs, problems: _Problems, centered: bool, threads: Threads) -> None:
    items = len(inputs.work)
    problem = np.repeat(np.arange(len(problems.target)), np.diff(problems.bounds))
    uses = _Uses(*group(problems.regressor), problem)

    def copy(share: Array) -> None:
        _copy_rows(
            inputs,
            problems,
            uses,
            share,
            centered,
            new_scratch(items, inputs.formula.width, inputs.kept.sums.dtype),
        )

    threads.share(copy, np.arange(len(uses.item)), problems.start[-1] + inputs.work[uses.item].sum())


@njit_noalloc
def _row_start(size: int, a: int) -> int:
    """Where row a begins within a problem of `size` regressors."""
    return a * (size + 1) - a * (a - 1) // 2


@njit_noalloc
def _centered(inputs: PairInputs, sums: Array, a: int, b: int) -> float:
    pair = pair_at(sums, b, inputs.formula.width, False)
    return centered_dot(pair, inputs.figures[a, MEAN], inputs.figures[b, MEAN])


@njit_noalloc
def _copy_rows(
    inputs: PairInputs, problems: _Problems, uses: _Uses, share: Array, centered: bool, scratch: Scratch
) -> None:
    width = np.uint64(inputs.formula.width)
    for index in share:
        item = uses.item[index]
        sums, others = open_row(inputs, item, scratch)
        for entry in uses.entry[uses.bounds[index] : uses.bounds[index + 1]]:
            problem = uses.problem[entry]
            first, end, target = (
                problems.bounds[problem],
                problems.bounds[problem + 1],
                problems.target[problem],
            )
            later = problems.regressor[entry:end]
            row = problems.sums[problems.start[problem] + _row_start(end - first, entry - first) :][
                : len(later) + 1
            ]
            if centered:
                for column in range(len(later)):
                    row[column] = _centered(inputs, sums, item, signed(later[column]))
                row[-1] = _centered(inputs, sums, item, target)
            else:
                for column in range(len(later)):
                    row[column] = sums[later[column] * width]
                row[-1] = sums[target * inputs.formula.width]
        close_row(inputs, item, others, scratch)


@njit_noalloc
def _default_penalty(sums: Array, regressors: Array, figures: Array) -> float:
    """`PRIOR_USERS` times the mean square of the regressors' values, so that their unit does not matter."""
    squares = users = 0.0
    for a, item in enumerate(regressors):
        squares += sums[_row_start(len(regressors), a)]
        users += figures[item, WEIGHT]
    return PRIOR_USERS * squares / users


@njit_noalloc
def _eliminate(sums: Array, size: int, a: int, row: Array) -> None:
    """Subtract the finished rows of the Cholesky factor from row a, four at a time to spare stores."""
    for b in range(0, a - 3, 4):
        first = sums[_row_start(size, b) + a - b :]  # from column a on
        second = first[size - b :]
        third = second[size - b - 1 :]
        fourth = third[size - b - 2 :]
        p, q, r, s = first[0], second[0], third[0], fourth[0]
        for at in range(len(row)):
            row[at] -= (p * first[at] + q * second[at]) + (r * third[at] + s * fourth[at])
    for b in range(a - a % 4, a):
        first = sums[_row_start(size, b) + a - b :]
        p = first[0]
        for at in range(len(row)):
            row[at] -= p * first[at]


@njit_noalloc
def _solve(sums: Array, penalty: float, weights: Array) -> None:
    """Factor G + penalty I = U'U in place, which turns the last column into U w; then substitute back."""
    size = len(weights)
    for a in range(size):
        row = sums[_row_start(size, a) : _row_start(size, a + 1)]
        added = max(penalty, _LEAST_PENALTY * row[0])
        _eliminate(sums, size, a, row)
        row[0] = max(row[0], 0.0) + added
        scale = 1 / np.sqrt(row[0])
        for at in range(len(row)):
            row[at] *= scale
    for a in range(size - 1, -1, -1):
        row, later = sums[_row_start(size, a) : _row_start(size, a + 1)], weights[a:]
        rest = row[-1]
        for at in range(1, len(later)):
            rest -= row[at] * later[at]
        weights[a] = rest / row[0]


@njit_noalloc
def _solve_each(problems: _Problems, figures: Array, penalty: float, weights: Array, share: Array) -> None:
    """A `penalty` of 0 stands for the default."""
    for problem in share:
        span = slice(problems.bounds[problem], problems.bounds[problem + 1])
        sums = problems.sums[problems.start[problem] :]
        own = penalty if penalty > 0 else _default_penalty(sums, problems.regressor[span], figures)
        _solve(sums, own, weights[span])
