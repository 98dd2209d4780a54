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

_PRIOR_USERS = 8.0  # a half-life counts half when a typical seller has so many users within it
_SOME_USERS, _FEW_USERS = 5.0, 2.0  # damp an item's lateness, and its freshness
_NO_DEMAND = 1e-15  # a total strength that is only residue, or too faint to square
_LEVELS = 1 + len(HALF_LIVES)  # all time, then each half-life


class Freshness(NamedTuple):
    """What `fill_freshness` works from."""

    table: Array
    now: float
    unit: float
    usual: Array  # by half-life
    levels: Array  # room


class DemandEstimate(NamedTuple):
    share: Array  # adds up to 1
    users: Array  # each item's all-time activity, in typical users
    shift: float  # |share - all-time share|^2 / |all-time share|^2; 0 where times say nothing
    lateness: Array  # how much later in their histories than usual its users took it, in logs
    usual_place: float  # the mean of ln(1 + the items that a user had on taking one)
    freshness: Freshness


def outlook(table: Array, now: int) -> DemandEstimate:
    """Lateness and freshness are less their means over the items, weighted by the squared shares."""
    strength, share = np.maximum(table[:, STRENGTH], 0.0), np.zeros(len(table))
    total = float(strength.sum())
    total = total if total > _NO_DEMAND else 0.0
    # Taking out a strong user can cancel the squares of faint ones, which are at least this much.
    least = strength * strength / np.maximum(table[:, USERS], 1.0)
    unit = float(np.maximum(table[:, SQUARES], least).sum() / total) if total else 1.0  # a typical strength
    freshness = Freshness(table, float(now), unit, np.zeros(len(HALF_LIVES)), np.empty(_LEVELS))
    if not total:
        return DemandEstimate(share, strength, 0.0, np.zeros(len(table)), 0.0, freshness)
    totals, products = np.zeros(_LEVELS), np.zeros((_LEVELS, _LEVELS))
    _multiply(table, float(now), freshness.levels, totals, products)
    mix, shift = _mixture(totals / unit, products / unit**2)
    _combine(freshness, mix / unit, share)
    place, squares = float(table[:, PLACES].sum() / total), share * share
    lateness = (table[:, PLACES] - place * strength) / (strength + _SOME_USERS * unit)
    lateness -= (squares * lateness).sum() / squares.sum()
    freshness.usual[:] /= squares.sum()
    return DemandEstimate(share, strength / unit, shift, lateness, place, freshness)


def _mixture(totals: Array, products: Array) -> tuple[Array, float]:
    """The factor of each level in the shares, and the shift."""
    levels = np.eye(_LEVELS)
    mix = all_time = levels[0] / totals[0]
    # Chance alone gives a squared distance of the total at half the half-life, which lies between two levels.
    chance = np.sqrt(totals * np.append(totals[1:], totals[-1] / 4))
    for level in range(1, _LEVELS):
        total, surprise = totals[level], levels[level] - totals[level] * mix
        distance = surprise @ products @ surprise
        if total > 1e-9 and distance > chance[level]:
            enough = total / (total + _PRIOR_USERS / (mix @ products @ mix))
            step = min(enough, 1 - chance[level] / distance)
            mix = (1 - step) * mix + step * levels[level] / total
    moved = mix - all_time
    return mix, max(float(moved @ products @ moved / (all_time @ products @ all_time)), 0.0)


@njit_noalloc
def _read(row: Array, now: float, levels: Array) -> None:
    fading(max(now - row[ANCHOR], 0.0), levels[1:])
    levels[0] = max(row[STRENGTH], 0.0)
    for level in range(1, _LEVELS):
        levels[level] *= max(row[DECAYED + level - 1], 0.0)


@njit_noalloc
def _multiply(table: Array, now: float, levels: Array, totals: Array, products: Array) -> None:
    for item in range(len(table)):
        _read(table[item], now, levels)
        for first in range(_LEVELS):
            level = levels[first]
            if level > 1e-30:
                totals[first] += level
                for second in range(_LEVELS):
                    products[first, second] += level * levels[second]


@njit_noalloc
def _fresh_share(freshness: Freshness, step: int) -> float:
    """Of the item last read."""
    share: float = freshness.levels[1 + step] / (freshness.levels[0] + _FEW_USERS * freshness.unit)
    return share


@njit_noalloc
def _combine(freshness: Freshness, mix: Array, share: Array) -> None:
    for item in range(len(share)):
        _read(freshness.table[item], freshness.now, freshness.levels)
        total = 0.0
        for level in range(_LEVELS):
            total += mix[level] * freshness.levels[level]
        share[item] = total
        for step in range(len(HALF_LIVES)):
            freshness.usual[step] += total * total * _fresh_share(freshness, step)


@njit_noalloc
def fill_freshness(freshness: Freshness, item: int, column: Array) -> None:
    """For each half-life, the share of the item's users who came within it."""
    _read(freshness.table[item], freshness.now, freshness.levels)
    for step in range(len(HALF_LIVES)):
        column[step] = _fresh_share(freshness, step) - freshness.usual[step]
