"""Each item's share of current demand, on whatever time scale the data supports.

The estimate starts as the all-time shares and moves towards the shares at each shorter half-life in turn, as
far as that half-life has enough users to go by and differs from the estimate by more than chance would. Every
step mixes columns of the demand table, so the columns' products with each other decide all of them.
"""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc
from streamcf.model.demand import ANCHOR, DECAYED, HALF_LIVES, PLACES, SQUARES, STRENGTH, USERS, fading

LEVELS = 1 + len(HALF_LIVES)  # all time, then each half-life
_PRIOR_USERS = 8.0  # a half-life counts half when a typical seller has so many users within it
_NO_DEMAND = 1e-15  # a total strength that is only residue, or too faint to square


class DemandEstimate(NamedTuple):
    """Activity is counted in typical users, whose strength is the `unit`."""

    table: Array
    now: float
    unit: float
    share: Array  # adds up to 1
    users: Array  # each item's all-time activity
    damping: Array  # 1 / sqrt(users + 2), which keeps bestsellers from making all lists look alike
    totals: Array  # the activity of all items, by level
    typical_share: float  # that of the item of a random sale
    usual_place: float  # the mean of ln(1 + the items that a user had on taking one)
    usual_strength: float  # the mean over all users' items


def estimate_demand(table: Array, now: int) -> DemandEstimate:
    strength, share = np.maximum(table[:, STRENGTH], 0.0), np.zeros(len(table))
    totals, total = np.zeros(LEVELS), float(strength.sum())
    if total <= _NO_DEMAND:
        return DemandEstimate(
            table, float(now), 1.0, share, strength, _damping(strength), totals, 1.0, 0.0, 1.0
        )
    # Taking out a strong user can cancel the squares of faint ones, which are at least this much.
    least = strength * strength / np.maximum(table[:, USERS], 1.0)
    unit = float(np.maximum(table[:, SQUARES], least).sum() / total)
    products, levels = np.zeros((LEVELS, LEVELS)), np.empty(LEVELS)
    _multiply(table, float(now), levels, totals, products)
    _combine(table, float(now), levels, _mixture(totals / unit, products / unit**2) / unit, share)
    usual = float(table[:, PLACES].sum() / total), float(total / table[:, USERS].sum())
    return DemandEstimate(
        table,
        float(now),
        unit,
        share,
        strength / unit,
        _damping(strength / unit),
        totals / unit,
        float(np.square(share).sum()),
        *usual,
    )


def _damping(users: Array) -> Array:
    damping: Array = 1 / np.sqrt(users.astype(np.float32) + 2)
    return damping


def _mixture(totals: Array, products: Array) -> Array:
    """The factor of each level in the shares."""
    levels = np.eye(LEVELS)
    mix = levels[0] / totals[0]
    # Chance alone gives a squared distance of the total at half the half-life, which lies between two levels.
    chance = np.sqrt(totals * np.append(totals[1:], totals[-1] / 4))
    for level in range(1, LEVELS):
        total, surprise = totals[level], levels[level] - totals[level] * mix
        distance = surprise @ products @ surprise
        if total > 1e-9 and distance > chance[level]:
            enough = total / (total + _PRIOR_USERS / (mix @ products @ mix))
            step = min(enough, 1 - chance[level] / distance)
            mix = (1 - step) * mix + step * levels[level] / total
    return mix  # type: ignore[no-any-return]


@njit_noalloc
def read_levels(row: Array, now: float, levels: Array) -> None:
    """An item's activity over all time, and then at each half-life."""
    fading(max(now - row[ANCHOR], 0.0), levels[1:])
    levels[0] = max(row[STRENGTH], 0.0)
    for level in range(1, LEVELS):
        levels[level] *= max(row[DECAYED + level - 1], 0.0)


@njit_noalloc
def _multiply(table: Array, now: float, levels: Array, totals: Array, products: Array) -> None:
    for item in range(len(table)):
        read_levels(table[item], now, levels)
        for first in range(LEVELS):
            level = levels[first]
            if level > 1e-30:
                totals[first] += level
                for second in range(LEVELS):
                    products[first, second] += level * levels[second]


@njit_noalloc
def _combine(table: Array, now: float, levels: Array, mix: Array, share: Array) -> None:
    for item in range(len(share)):
        read_levels(table[item], now, levels)
        total = 0.0
        for level in range(LEVELS):
            total += mix[level] * levels[level]
        share[item] = total
