"""The measures, each with a 95% confidence interval that takes users, not cases, as independent."""

from collections.abc import Sequence

import msgspec
import numpy as np
from scipy.special import stdtrit

from streamcf.kernels.arrays import Array


class Estimate(msgspec.Struct):
    """`low` and `high` are None where a single user leaves the spread unknown."""

    value: float
    low: float | None
    high: float | None


def accuracy(answer: Array, wanted: Array, n: int) -> tuple[float, float, float]:
    """NDCG, recall and hit of one answer of up to n items."""
    ranks = np.flatnonzero(np.isin(answer[:n], wanted))
    ideal = np.sum(1 / np.log2(np.arange(min(n, len(wanted))) + 2))
    return float(np.sum(1 / np.log2(ranks + 2)) / ideal), len(ranks) / len(wanted), float(len(ranks) > 0)


def mean(values: Array, users: Array, least: float = 0.0, most: float = np.inf) -> Estimate:
    _, user = np.unique(users, return_inverse=True)
    value = float(values.mean())
    return _around(value, np.bincount(user, values - value) / len(values), least, most)


def root_mean(squares: Array, users: Array) -> Estimate:
    value, low, high = msgspec.structs.astuple(mean(squares, users))
    return Estimate(value**0.5, low and low**0.5, high and high**0.5)


def coverage(answers: Sequence[Array], users: Array, catalogue: int) -> Estimate:
    """The share of the catalogue in some answer. A user's influence is the items shown to them alone."""
    distinct, user = np.unique(users, return_inverse=True)
    shown = np.column_stack([np.concatenate(answers), np.repeat(user, [len(answer) for answer in answers])])
    item, viewer = np.unique(shown, axis=0).T
    audiences = np.bincount(item)
    own = np.bincount(viewer[audiences[item] == 1], minlength=len(distinct))
    return _around(int(np.count_nonzero(audiences)) / catalogue, (own - own.mean()) / catalogue, 0.0, 1.0)


def _around(value: float, influences: Array, least: float, most: float) -> Estimate:
    """Student's interval, from how far each user pulls the value."""
    users = len(influences)
    if users < 2:
        return Estimate(value, None, None)
    margin = float(stdtrit(users - 1, 0.975) * np.sqrt(np.sum(influences**2) * users / (users - 1)))
    return Estimate(value, max(value - margin, least), min(value + margin, most))
