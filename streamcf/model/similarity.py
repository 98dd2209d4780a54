"""The similarities. Each is w_ij = numerator(i, j) * row_factor(i) * column_factor(j) * scale.

Lists store numerators, and readers apply the rest, so a change of norm rewrites no list.
"""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.config.plugins import is_plugin
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc
from streamcf.model import sums as summed
from streamcf.model.plugin import ItemSums, PairSums, call_similarity, compile_similarity

_DOT, _CENTERED_DOT, _PEARSON, _PLUGIN = range(4)
_NO_VARIANCE = 1e-11  # of the sum of squares: what cancellation can leave of a true zero
_NOBODY = 1e-12  # a weighted count that is only residue

# The columns of an item's figures: those of `ItemSums`, then its factors.
USERS, MEAN, WEIGHT, SQUARES, ROW_FACTOR, COLUMN_FACTOR = range(6)


class Formula(NamedTuple):
    kind: int
    width: int  # how many sums each pair needs
    plain: bool  # the numerator is the dot product itself
    shrinkage: float
    min_support: float
    content_weight: float  # above 0, the numerator is the whole mixed weight
    regression: bool  # entries carry a slope and an intercept too
    plugin: int  # the address of a user's compiled similarity


def is_pairwise(formula: Formula) -> bool:
    """Whether a numerator rests on its pair's sums alone, and not on its items' figures."""
    return formula.kind in (_DOT, _PEARSON) and not formula.content_weight


def formula_of(model: ModelConfig) -> Formula:
    plugin, regression = is_plugin(model.similarity), model.score == "regression"
    if plugin or model.similarity == "pearson":
        kind, width = _PLUGIN if plugin else _PEARSON, 6
    elif model.values == "item-centered" and model.similarity != "content":
        kind, width = _CENTERED_DOT, 4
    else:
        kind, width = _DOT, 2 if model.shrinkage or model.min_support > 1 else 1
    width = 6 if regression else width
    content = model.content_weight
    support = model.min_support if model.min_support > 1 else 0
    address = compile_similarity(model.similarity) if plugin else 0
    plain = width == 1 and not content
    return Formula(
        kind, width, plain, float(model.shrinkage), float(support), float(content), regression, address
    )


def item_figures(model: ModelConfig, sums: Array) -> Array:
    """The figures of some items, from their rows of `Statistics.sums`."""
    users, weight, squares = (
        sums[:, summed.USERS],
        sums[:, summed.WEIGHT],
        sums[:, summed.SQUARES],
    )
    mean = sums[:, summed.TOTAL] / np.maximum(users, 1)
    if model.similarity == "pearson" or is_plugin(model.similarity):
        row = column = np.ones(len(sums))
    elif model.similarity in ("conditional", "lift"):
        row = _power(squares, -1)
        column = row if model.similarity == "lift" else np.ones(len(sums))
    else:
        norms = squares
        if model.values == "item-centered":
            norms = squares - 2 * mean * sums[:, summed.WEIGHTED_TOTAL] + mean * mean * weight
            norms = np.where(norms > _NO_VARIANCE * squares, norms, 0.0)
        row, column = _power(norms, -model.asymmetry), _power(norms, model.asymmetry - 1)
    if model.damping:
        column = column * _power(weight, -model.damping)
    return np.column_stack([users, mean, weight, squares, row, column])


def _power(base: Array, exponent: float) -> Array:
    """base ** exponent, and 0 where there is nothing."""
    return np.where(base > 0, np.where(base > 0, base, 1.0) ** exponent, 0.0)


@njit_noalloc
def pair_at(sums: Array, other: int, width: int, flipped: bool) -> PairSums:
    """The sums of (the row's item, other), or of (other, the row's item) if `flipped`."""
    at, a, b = np.uint64(other * width), np.uint64(flipped), np.uint64(not flipped)
    return PairSums(
        np.float64(sums[at]),
        np.float64(sums[at + np.uint64(1)]) if width > 1 else 1.0,
        np.float64(sums[at + np.uint64(2) + a]) if width > 2 else 0.0,
        np.float64(sums[at + np.uint64(2) + b]) if width > 2 else 0.0,
        np.float64(sums[at + np.uint64(4) + a]) if width > 4 else 0.0,
        np.float64(sums[at + np.uint64(4) + b]) if width > 4 else 0.0,
    )


@njit_noalloc
def centered_dot(pair: PairSums, mean_a: float, mean_b: float) -> float:
    """Sum of (a - mean_a)(b - mean_b) over the users who rated both."""
    return pair.dot - mean_b * pair.sum_a - mean_a * pair.sum_b + pair.users * mean_a * mean_b


@njit_noalloc
def _spread(total: float, squares: float, count: float) -> float:
    """Sum of squared deviations from the mean."""
    spread = squares - total * total / count
    return spread if spread > _NO_VARIANCE * squares + _NOBODY else 0.0


@njit_noalloc
def pearson(pair: PairSums) -> float:
    """The correlation over co-raters; 0 without variance."""
    spreads = _spread(pair.sum_a, pair.squares_a, pair.users) * _spread(
        pair.sum_b, pair.squares_b, pair.users
    )
    return (pair.dot - pair.sum_a * pair.sum_b / pair.users) / np.sqrt(spreads) if spreads > 0 else 0.0


@njit_noalloc
def regression_line(pair: PairSums) -> tuple[float, float]:
    """The slope and intercept of the least-squares estimate of a from b; slope 1 without variance."""
    spread = _spread(pair.sum_b, pair.squares_b, pair.users)
    slope = (pair.dot - pair.sum_a * pair.sum_b / pair.users) / spread if spread > 0 else 1.0
    return slope, (pair.sum_a - slope * pair.sum_b) / pair.users


@njit_noalloc
def _item_at(figures: Array, item: int) -> ItemSums:
    return ItemSums(figures[item, USERS], figures[item, MEAN], figures[item, WEIGHT], figures[item, SQUARES])


@njit_noalloc
def numerator(formula: Formula, pair: PairSums, content: float, figures: Array, a: int, b: int) -> float:
    """What a's list stores for b. `content` is the cosine of their texts."""
    if pair.users <= _NOBODY or pair.users < formula.min_support - 1e-9:
        value = 0.0
    elif formula.kind == _DOT:
        value = pair.dot
    elif formula.kind == _CENTERED_DOT:
        value = centered_dot(pair, figures[a, MEAN], figures[b, MEAN])
    elif formula.kind == _PEARSON:
        value = pearson(pair)
    else:
        value = call_similarity(formula.plugin, pair, _item_at(figures, a), _item_at(figures, b))
        value = value if np.isfinite(value) else 0.0
    if formula.shrinkage > 0:
        value *= pair.users / (pair.users + formula.shrinkage)
    if formula.content_weight > 0:
        value *= figures[a, ROW_FACTOR] * figures[b, COLUMN_FACTOR]
        value += formula.content_weight * (content - value)
    return value
