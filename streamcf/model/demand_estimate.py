"""Each item's share of current demand, on whatever time scale the data supports.

The estimate starts as the all-time shares and moves towards the shares at each shorter half-life in turn, as
far as that half-life has enough users to go by and differs from the estimate by more than chance would. Every
step mixes columns of the demand table, so the columns' products with each other decide all of them.
The writer works those out once, and a reader applies the result to just the items that it meets.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc
from streamcf.model.demand import ANCHOR, DECAYED, HALF_LIVES, PLACES, SQUARES, STRENGTH, USERS, fading

LEVELS = 1 + len(HALF_LIVES)  # all time, then each half-life
MOST_LEADERS = 1_000
_PRIOR_USERS = 8.0  # a half-life counts half when a typical seller has so many users within it
_NO_DEMAND = 1e-15  # a total strength that is only residue, or too faint to square


class DemandSummary(msgspec.Struct, array_like=True):
    """The figures that rest on all items. See `DemandEstimate`."""

    now: float = 0.0
    unit: float = 1.0
    mix: tuple[float, ...] = (0.0,) * LEVELS
    totals: tuple[float, ...] = (0.0,) * LEVELS
    typical_share: float = 1.0
    usual_place: float = 0.0
    usual_strength: float = 1.0


class DemandEstimate(NamedTuple):
    """Activity is counted in typical users, whose strength is the `unit`."""

    table: Array
    now: float
    unit: float
    mix: Array  # the factor of each level in an item's share
    totals: Array  # the activity of all items, by level
    typical_share: float  # that of the item of a random sale
    usual_place: float  # the mean of ln(1 + the items that a user had on taking one)
    usual_strength: float  # the mean over all users' items
    # These three are by item, and 0 until `look_up` has met the item.
    share: Array  # adds up to 1
    users: Array  # each item's all-time activity
    damping: Array  # 1 / sqrt(users + 2), which keeps bestsellers from making all lists look alike
    levels: Array  # room


def summarise_demand(table: Array, now: int) -> DemandSummary:
    sums, totals, products = np.zeros(3), np.zeros(LEVELS), np.zeros((LEVELS, LEVELS))
    _add_up(table, float(now), np.empty(LEVELS), sums, totals, products)
    products += np.tril(products, -1).T
    (squares, places, users), total = sums.tolist(), float(totals[0])
    if total <= _NO_DEMAND:
        return DemandSummary(float(now))
    unit = squares / total
    mix = _mixture(totals / unit, products / unit**2) / unit
    typical, usual = float(mix @ products @ mix), (places / total, total / users)
    return DemandSummary(float(now), unit, (*mix.tolist(),), (*(totals / unit).tolist(),), typical, *usual)


def estimate_demand(table: Array, summary: DemandSummary) -> DemandEstimate:
    """It takes no time and no memory for the items that are never looked up."""
    return DemandEstimate(
        table,
        summary.now,
        summary.unit,
        np.array(summary.mix),
        np.array(summary.totals),
        summary.typical_share,
        summary.usual_place,
        summary.usual_strength,
        np.zeros(len(table)),
        np.zeros(len(table)),
        np.zeros(len(table), np.float32),
        np.empty(LEVELS),
    )


def shares_of(demand: DemandEstimate, items: Array) -> Array:
    _LOOK_UP_ALL.call(demand, np.ascontiguousarray(items, np.uint32))
    share: Array = demand.share[items]
    return share


def leaders_among(demand: DemandEstimate, items: Array, ranks: Array) -> Array:
    """Those of the items with the largest shares, in order."""
    share = shares_of(demand, items)
    items, levels = items[share > 0].astype(np.uint32), np.rint(share[share > 0] * 1e12)
    if len(items) > MOST_LEADERS:
        top = levels >= np.partition(levels, -MOST_LEADERS)[-MOST_LEADERS]
        items, levels = items[top], levels[top]
    return items[np.lexsort((ranks[items], -levels))[:MOST_LEADERS]]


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


@njit_inline
def read_levels(row: Array, now: float, levels: Array) -> None:
    """An item's activity over all time, and then at each half-life."""
    fading(max(now - row[ANCHOR], 0.0), levels[1:])
    levels[0] = max(row[STRENGTH], 0.0)
    for level in range(1, LEVELS):
        levels[level] *= max(row[DECAYED + level - 1], 0.0)


@njit_inline
def look_up(demand: DemandEstimate, item: int) -> float:
    """Make sure of an item's `share`, `users` and `damping`, and give the last."""
    if demand.damping[item] == 0:
        _work_out(demand, item)
    return demand.damping[item]  # type: ignore[no-any-return]


@njit_inline
def _work_out(demand: DemandEstimate, item: int) -> None:
    read_levels(demand.table[item], demand.now, demand.levels)
    share = 0.0
    for level in range(LEVELS):
        share += demand.mix[level] * demand.levels[level]
    demand.share[item] = share
    demand.users[item] = demand.levels[0] / demand.unit
    demand.damping[item] = 1 / np.sqrt(np.float32(demand.users[item]) + np.float32(2))


@njit_noalloc
def _look_up_all(demand: DemandEstimate, items: Array) -> None:
    for item in items:
        look_up(demand, item)


@njit_noalloc
def _add_up(table: Array, now: float, levels: Array, sums: Array, totals: Array, products: Array) -> None:
    """`sums` are those of the columns of squares, places and users. It fills the lower half of `products`."""
    for row in table:
        read_levels(row, now, levels)
        # Taking out a strong user can cancel the squares of faint ones, which are at least this much.
        sums[0] += max(row[SQUARES], levels[0] * levels[0] / max(row[USERS], 1.0))
        sums[1] += row[PLACES]
        sums[2] += row[USERS]
        for first in range(LEVELS):
            level = levels[first]
            if level > 1e-30:
                totals[first] += level
                for second in range(first + 1):
                    products[first, second] += level * levels[second]


_LOOK_UP_ALL = Direct(_look_up_all)
