"""The second step of an answer: choosing the few items that are worth scoring."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.topk import strongest
from streamcf.ranking import inputs
from streamcf.ranking.inputs import Evidence, Scratch
from streamcf.ranking.voting import row_of, total_of

LEADERS = 50
# Which items may be candidates: any, those with votes, those in an order with the cart, or the user's own.
ANY, VOTED, ORDERED_WITH, BOUGHT = range(4)

# Each source of candidates: a column of the votes, a power of the item's recent demand for each of its
# users that multiplies it, and how many items it gives.
_SOURCES = (
    (inputs.SIMILAR_LONG, 1.0, 40),
    (inputs.NEAR_LONG, 0.5, 40),
    (inputs.NEAR_RECENT, 0.0, 25),
    (inputs.NEAR_LAST, 0.5, 20),
    (inputs.NEXT_LAST, 0.0, 20),
    (inputs.SIMILAR_LAST, 0.5, 10),
    (inputs.TEXT_LONG, 1.0, 10),
    (inputs.TEXT_LAST, 0.0, 12),
    (inputs.ORDER_LAST, 0.0, 30),
)
_PURCHASED, _HELD = 60, 20  # of the user's own purchases, and of the profile's other items
_SOME_USERS = 20.0


@njit_noalloc
def _take(keys: Array, wanted: int, count: int, scratch: Scratch) -> int:
    """Add the rows with the largest positive keys to `count` candidates; gives their number."""
    found = strongest(keys, scratch.item, wanted, scratch.order, scratch.work)
    for row in scratch.work.chosen[:found]:
        scratch.candidates[count] = scratch.item[row]
        count += not scratch.chosen[row]
        scratch.chosen[row] = True
    return count


@njit_noalloc
def _qualifies(scratch: Scratch, row: int, among: int) -> bool:
    if among == BOUGHT:
        return bool(scratch.bought[row, inputs.TIMES] > 0)
    if among == ORDERED_WITH:
        return bool(scratch.votes[row, inputs.ORDER_LAST] > 0)
    return among == ANY or bool(total_of(scratch.votes[row]) + scratch.bought[row, inputs.TIMES] > 0)


@njit_noalloc
def _take_leaders(leaders: Array, held: int, allowed: Array, excluded: Array, scratch: Scratch) -> int:
    """Begin the candidates with the allowed items outside the profile that are most in demand."""
    for item in excluded:
        scratch.chosen[row_of(scratch, item)] = True
    count = 0
    for item in leaders:
        row = scratch.row[item]
        if allowed[item] and not scratch.chosen[row] and not 0 < row <= held:
            scratch.chosen[row_of(scratch, item)] = True
            scratch.candidates[count] = item
            count += 1
            if count == LEADERS:
                break
    return count


@njit_noalloc
def choose_candidates(
    evidence: Evidence,
    held: int,
    among: int,
    allowed: Array,
    excluded: Array,
    boosts: Array,
    scratch: Scratch,
) -> int:
    """Put the candidates in `scratch.candidates`, and give their number. The profile has `held` items.

    Only items that the rules allow take up a place.
    """
    demand, votes = evidence.demand, scratch.votes
    count = _take_leaders(evidence.leaders, held, allowed, excluded, scratch)
    used = scratch.used[0]
    boost, appeal, keys = scratch.keys[0, :used], scratch.keys[1, :used], scratch.keys[2, :used]
    for row in range(1, used):
        item = scratch.item[row]
        boost[row] = (allowed[item] and _qualifies(scratch, row, among)) * (
            boosts[item] if len(boosts) else 1.0
        )
        appeal[row] = np.sqrt(
            (demand.share[item] * demand.totals[0] + 0.3) / (demand.users[item] + _SOME_USERS)
        )
    for item in excluded:
        boost[scratch.row[item]] = 0.0
    leaders, count = count, 0
    for item in scratch.candidates[:leaders]:
        scratch.candidates[count] = item
        count += boost[scratch.row[item]] > 0
    for column, power, wanted in _SOURCES:
        if scratch.peaks[column] > 1e-30:
            scale = 1 / scratch.peaks[column]
            for row in range(used):
                factor = appeal[row] * appeal[row] if power == 1 else appeal[row] if power else 1.0
                keys[row] = votes[row, column] * scale * factor * boost[row]
            keys[: held + 1] = 0.0
            count = _take(keys, wanted, count, scratch)
    for row in range(held + 1):
        voted = (
            votes[row, inputs.NEAR_RECENT] + votes[row, inputs.ORDER_LAST] + votes[row, inputs.SIMILAR_LAST]
        )
        keys[row] = (voted + 1e-3 * scratch.probe[row, inputs.HELD_LONG]) * boost[row]
    count = _take(keys[: held + 1], _HELD, count, scratch)
    if scratch.bought[0, inputs.SINCE_LAST]:
        for row in range(used):
            bought = scratch.bought[row]
            keys[row] = (
                bought[inputs.MEDIUM] + 0.2 * bought[inputs.SLOW] + 0.01 * bought[inputs.TIMES]
            ) * boost[row]
        count = _take(keys, _PURCHASED, count, scratch)
    return count


CHOOSE_CANDIDATES = Direct(choose_candidates)


def runners_up(scratch: Scratch) -> tuple[Array, Array]:
    """The allowed items with votes that were not chosen, and keys to order them by."""
    used = scratch.used[0]
    rows = np.flatnonzero((scratch.keys[0, :used] > 0) & ~scratch.chosen[:used])
    shares = np.minimum(scratch.votes[rows], scratch.peaks[:-2]) / scratch.peaks[:-2]
    keys = shares.sum(axis=1) + scratch.bought[rows, inputs.SLOW] + 1e-3 * scratch.bought[rows, inputs.TIMES]
    return scratch.item[rows[keys > 0]], keys[keys > 0]


def leaders_of(share: Array, ranks: Array, most: int = 1_000) -> Array:
    """The items with the largest shares of demand, in order."""
    items = np.flatnonzero(share[: len(ranks)] > 0)
    levels = np.rint(share[items] * 1e12)
    if len(items) > most:
        top = levels >= np.partition(levels, -most)[-most]
        items, levels = items[top], levels[top]
    return items[np.lexsort((ranks[items], -levels))[:most]].astype(np.uint32)
