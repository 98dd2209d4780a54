"""The second step of an answer: choosing the few items that are worth scoring."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.topk import strongest
from streamcf.model.demand_estimate import DemandEstimate, look_up
from streamcf.ranking import inputs
from streamcf.ranking.inputs import Evidence, Scratch
from streamcf.ranking.voting import NO_PEAK, row_of, total_of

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
_BOOST, _MERIT = range(2)  # the first rows of `Scratch.keys`; the others are room


@njit_noalloc
def _take(keys: Array, items: Array, wanted: int, count: int, scratch: Scratch) -> int:
    """Add the items with the largest positive keys to `count` candidates; gives their number."""
    found = strongest(keys, items, wanted, scratch.order, scratch.work)
    for place in scratch.work.chosen[:found]:
        row = scratch.row[items[place]]
        scratch.candidates[count] = items[place]
        count += not scratch.chosen[row]
        scratch.chosen[row] = True
    return count


@njit_noalloc
def _weigh_rows(
    held: int, among: int, allowed: Array, excluded: Array, boosts: Array, scratch: Scratch
) -> None:
    """Fill in each row's boost, or 0 if it may not be chosen, and the sum of its votes over their peaks."""
    votes, bought, peaks, used = scratch.votes, scratch.bought, scratch.peaks, scratch.used[0]
    boost, merit, repeats = scratch.keys[_BOOST], scratch.keys[_MERIT], bought[0, inputs.SINCE_LAST] > 0
    similar = np.float32(1 / peaks[inputs.SIMILAR_LONG])
    near_long, near_last = np.float32(1 / peaks[inputs.NEAR_LONG]), np.float32(1 / peaks[inputs.NEAR_LAST])
    text_long, text_last = np.float32(1 / peaks[inputs.TEXT_LONG]), np.float32(1 / peaks[inputs.TEXT_LAST])
    order_long, order_last = (
        np.float32(1 / peaks[inputs.ORDER_LONG]),
        np.float32(1 / peaks[inputs.ORDER_LAST]),
    )
    for row in range(1, used):
        near = near_long * votes[row, inputs.NEAR_LONG] + near_last * votes[row, inputs.NEAR_LAST]
        text = text_long * votes[row, inputs.TEXT_LONG] + text_last * votes[row, inputs.TEXT_LAST]
        order = order_long * votes[row, inputs.ORDER_LONG] + order_last * votes[row, inputs.ORDER_LAST]
        merit[row] = (similar * votes[row, inputs.SIMILAR_LONG] + near) + (text + order)
        boost[row] = allowed[scratch.item[row]]
    for row in range(1, used if among != ANY else 0):
        own = repeats and row <= held and bought[row, inputs.TIMES] > 0
        ordered = votes[row, inputs.ORDER_LAST] > 0
        boost[row] *= own if among == BOUGHT else ordered if among == ORDERED_WITH else own or merit[row] > 0
    for row in range(1, used if len(boosts) else 0):
        boost[row] *= boosts[scratch.item[row]]
    for item in excluded:
        boost[scratch.row[item]] = 0.0


@njit_noalloc
def _take_voted(demand: DemandEstimate, held: int, count: int, scratch: Scratch) -> int:
    """Add the best by each of `_SOURCES`, from a shortlist of the items outside the profile."""
    boost, merit, appeal, keys = scratch.keys[_BOOST], scratch.keys[_MERIT], scratch.keys[2], scratch.keys[3]
    outside = slice(held + 1, scratch.used[0])
    for row in range(held + 1, scratch.used[0]):
        keys[row] = merit[row] * boost[row]
    size = strongest(keys[outside], scratch.item[outside], inputs.SHORTLIST, scratch.order, scratch.work)
    rows, items = scratch.shortlist[0, :size], scratch.shortlist[1, :size]
    for place in range(size):
        rows[place] = scratch.work.chosen[place] + held + 1
        item = items[place] = scratch.item[rows[place]]
        look_up(demand, item)
        appeal[place] = np.sqrt(
            (demand.share[item] * demand.totals[0] + 0.3) / (demand.users[item] + _SOME_USERS)
        )
    for column, power, wanted in _SOURCES:
        if scratch.peaks[column] > NO_PEAK:
            scale = 1 / scratch.peaks[column]
            for place, row in enumerate(rows):
                factor = appeal[place] ** 2 if power == 1 else appeal[place] if power else 1.0
                keys[place] = scratch.votes[row, column] * scale * factor * boost[row]
            count = _take(keys[:size], items, wanted, count, scratch)
    return count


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
    leaders = _take_leaders(evidence.leaders, held, allowed, excluded, scratch)
    _weigh_rows(held, among, allowed, excluded, boosts, scratch)
    boost, keys, count = scratch.keys[_BOOST], scratch.keys[3], 0
    for item in scratch.candidates[:leaders]:
        scratch.candidates[count] = item
        count += boost[scratch.row[item]] > 0
    count = _take_voted(evidence.demand, held, count, scratch)
    for row in range(held + 1):
        keys[row] = (scratch.keys[_MERIT, row] + scratch.votes[row, inputs.HELD_LONG]) * boost[row]
    count = _take(keys[: held + 1], scratch.item, _HELD, count, scratch)
    if scratch.bought[0, inputs.SINCE_LAST]:  # what a user has bought is in their profile
        for row in range(held + 1):
            times, slow = scratch.bought[row, inputs.TIMES], scratch.bought[row, inputs.SLOW]
            keys[row] = (scratch.bought[row, inputs.MEDIUM] + 0.2 * slow + 0.01 * times) * boost[row]
        count = _take(keys[: held + 1], scratch.item, _PURCHASED, count, scratch)
    return count


@njit_noalloc
def mark_voted(items: Array, scratch: Scratch, voted: Array) -> None:
    """Whether anything in the profile speaks for each item."""
    for place, item in enumerate(items):
        row = scratch.row[item]
        voted[place] = (
            total_of(scratch.votes[row, : len(inputs.VOTES)]) + scratch.bought[row, inputs.TIMES] > 0
        )


CHOOSE_CANDIDATES, MARK_VOTED = Direct(choose_candidates), Direct(mark_voted)


def runners_up(scratch: Scratch) -> tuple[Array, Array]:
    """The allowed items with votes that were not chosen, and keys to order them by."""
    used = scratch.used[0]
    rows = np.flatnonzero((scratch.keys[_BOOST, :used] > 0) & ~scratch.chosen[:used])
    keys = np.minimum(scratch.keys[_MERIT, rows], 10.0) + scratch.bought[rows, inputs.SLOW]
    keys += 1e-3 * scratch.bought[rows, inputs.TIMES]
    return scratch.item[rows[keys > 0]], keys[keys > 0]
