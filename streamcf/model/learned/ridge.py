"""Solving each item's ridge regression on its regressors, from rows of pair sums.

Item i with regressors N gets the weights (G_NN + penalty I)^-1 G_Ni, where G_ab = sum_u p_u x_ua x_ub.
G is never held. A batch of problems is filled row by row, so one row serves all the problems that need it.
"""

from functools import lru_cache, partial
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


@lru_cache(maxsize=256)
def _triangle(size: int) -> Array:
    """Where a problem's sums stand in its flattened matrix, which has a last column for the target."""
    return np.flatnonzero(np.triu(np.ones((size, size + 1), bool)))


def _solve_each(problems: _Problems, figures: Array, penalty: float, weights: Array, share: Array) -> None:
    """A `penalty` of 0 stands for `PRIOR_USERS` times the mean square of the regressors' values."""
    from scipy.linalg.lapack import dposv

    for problem in share.tolist():
        span = slice(*problems.bounds[problem : problem + 2])
        size = span.stop - span.start
        matrix = np.zeros((size, size + 1))
        matrix.ravel()[_triangle(size)] = problems.sums[slice(*problems.start[problem : problem + 2])]
        squares = matrix.ravel()[:: size + 2]
        own = penalty or PRIOR_USERS * squares.sum() / figures[problems.regressor[span], WEIGHT].sum()
        squares += np.maximum(own, _LEAST_PENALTY * squares)
        _, solution, singular = dposv(matrix[:, :size].T, matrix[:, size], lower=True)
        weights[span] = 0.0 if singular else solution
