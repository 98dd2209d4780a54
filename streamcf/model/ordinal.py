"""OrdRec's link (Koren and Sill 2011): P(rating <= level l) = sigmoid(threshold_l - slope * score)."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array

_MOST_LEVELS = 21
_LEAST = 1e-3  # slope and gap, for standardised scores


class Link(NamedTuple):
    levels: list[float]  # ascending
    thresholds: list[float]  # one between each two levels
    slope: float

    def probabilities(self, scores: Array) -> Array:
        """A row for each score, a column for each level."""
        below = _sigmoid(np.array([-np.inf, *self.thresholds, np.inf]) - self.slope * scores[:, None])
        return np.diff(below, axis=1)


def levels_of(ratings: Array) -> Array:
    """The distinct ratings; of a finer scale, evenly spaced quantiles."""
    levels = np.unique(ratings)
    if len(levels) > _MOST_LEVELS:
        levels = np.unique(np.quantile(ratings, np.linspace(0, 1, _MOST_LEVELS), method="nearest"))
    return levels


def fit_link(levels: Array, scores: Array, ratings: Array, weights: Array) -> Link:
    """The likeliest link, given ratings and the scores that predicted them.

    The prior is one more rating of each level, scored as itself. It keeps the thresholds apart, and
    gives a small store a link that follows the scores.
    """
    from scipy.optimize import minimize

    if len(levels) < 2:
        return Link(levels.tolist(), [], 1.0)
    level = np.searchsorted((levels[1:] + levels[:-1]) / 2, np.append(ratings, levels))
    scores, weights = np.append(scores, levels), np.append(weights, np.ones(len(levels)))
    center, spread, total = scores.mean(), scores.std(), weights.sum()
    standard, share = (scores - center) / spread, weights / total

    def loss(point: Array) -> tuple[float, Array]:
        """`point` is the slope, the first threshold and the gaps to the others."""
        cuts = np.concatenate([[-np.inf], np.cumsum(point[1:]), [np.inf]])
        upper, lower = cuts[level + 1] - point[0] * standard, cuts[level] - point[0] * standard
        # sigmoid(upper) - sigmoid(lower) = sigmoid(upper) sigmoid(-lower) (1 - exp(lower - upper))
        room = -np.expm1(lower - upper)
        surprise = np.logaddexp(0, -upper) + np.logaddexp(0, lower) - np.log(room)
        by_upper = -share * (_sigmoid(-upper) + 1 / room - 1)
        by_lower = share * (_sigmoid(lower) + 1 / room - 1)
        by_cut = np.bincount(level, by_upper)[:-1] + np.bincount(level, by_lower)[1:]
        ridge = 0.1 / total  # ratings that the scores separate would otherwise make the slope infinite
        by_slope = ridge * point[0] - (by_upper + by_lower) @ standard
        return share @ surprise + ridge * point[0] ** 2 / 2, np.append(by_slope, by_cut[::-1].cumsum()[::-1])

    below = np.bincount(level, share).cumsum()[:-1]
    start = np.append(1.0, np.diff(np.log(below / (1 - below)), prepend=0.0))
    bounds = [(_LEAST, None), (None, None), *[(_LEAST, None)] * (len(levels) - 2)]
    options = {"ftol": 0.0, "gtol": 1e-10, "maxcor": 30}
    point = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    slope = float(point[0] / spread)
    return Link(levels.tolist(), (np.cumsum(point[1:]) + slope * center).tolist(), slope)


def _sigmoid(values: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -values))
    return result
