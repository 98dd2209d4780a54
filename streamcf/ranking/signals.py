"""The last step of an answer: each candidate's signals, and their weighted sum.

A signal depends on the user, the item and the shop alone, and not on which other items are candidates.
Most are logarithms, so that weights act as powers, and each is scaled to a spread of about 1.
"""

import numpy as np

from streamcf.events.kinds import DAY, SECOND
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc, prefetch
from streamcf.model.demand import HALF_LIVES, PLACES, REPEATS, STRENGTH, USERS
from streamcf.model.demand_estimate import DemandEstimate, look_up, read_levels
from streamcf.ranking import inputs
from streamcf.ranking.inputs import COUNT, START, VALUES, Evidence, Scratch
from streamcf.ranking.order_signals import ORDER_SIGNALS, fill_order_signals
from streamcf.ranking.voting import ABSENCE, fetch_list, per_user

_VOTES = (
    *("similar/long", "similar/last", "near/long", "near/recent", "near/last", "next/recent", "next/last"),
    *("text/long", "text/last", "order/long", "order/last", "order/count"),
)
_TRAITS = (
    *("demand/share", "demand/users", "demand/all time", "demand/256d", "demand/64d", "demand/16d"),
    *("demand/4d", "demand/1d", "demand/6h", "demand/90m"),
    *("audience/lateness", "audience/kind", "audience/repeats", "audience/focus", "audience/company"),
)
_REPEATS = (
    *("repeat/bought", "repeat/times", "repeat/256d", "repeat/64d", "repeat/16d", "repeat/rate"),
    *(
        "repeat/age",
        "repeat/orders since",
        "repeat/overdue",
        "repeat/off time",
        "repeat/item",
        "repeat/demand",
    ),
)
SIGNALS = (
    "base",
    *_VOTES,
    *(f"{name} of best" for name in _VOTES),
    *("reverse/long", "reverse/last", "shared/long", "shared/last", "history/long", "history/last"),
    "demand/since last visit",
    *_TRAITS,
    *ORDER_SIGNALS,
    *_REPEATS,
)
_VOTED, _OF_BEST, _REVERSE, _FRESH, _TRAIT, _ORDERED, _REPEAT = (
    SIGNALS.index(name)
    for name in (
        _VOTES[0],
        f"{_VOTES[0]} of best",
        "reverse/long",
        "demand/since last visit",
        _TRAITS[0],
        ORDER_SIGNALS[0],
        _REPEATS[0],
    )
)
# An item's row of `Scratch.traits` has the signals of `_TRAITS`, and then these.
_LENGTH, _STAMP, _LEVELS = range(len(_TRAITS), len(_TRAITS) + 3)
_SHARE, _REPEAT_RATE = _TRAITS.index("demand/share"), _TRAITS.index("audience/repeats")
_TRAIT_COUNT = len(_TRAITS)


@njit_inline
def _fill_demand(demand: DemandEstimate, item: int, traits: Array) -> None:
    """Each half-life's signal compares the item's users within it to what its share of demand predicts."""
    row, levels = demand.table[item], traits[_LEVELS:]
    read_levels(row, demand.now, levels)
    for level in range(len(levels)):
        levels[level] /= demand.unit
    look_up(demand, item)
    share = demand.share[item] + 0.3 / max(demand.totals[0], 1.0)
    traits[0] = np.log(share / demand.typical_share) / 2
    traits[1] = np.log1p(levels[0]) / 2 - 1.5
    for signal, level in enumerate((0, 2, 3, 4, 5, 6, 7, 8)):
        traits[2 + signal] = 2 * np.log((levels[level] + 0.5) / (share * demand.totals[level] + 0.5))
    some = row[STRENGTH] + 5 * demand.unit
    traits[10] = 2 * (row[PLACES] - demand.usual_place * row[STRENGTH]) / some
    traits[11] = 3 * np.log((row[STRENGTH] / demand.usual_strength + 5) / (row[USERS] + 5))
    traits[12] = np.log((max(row[REPEATS], 0.0) + 0.5 * demand.unit) / some * 10)


@njit_inline
def _fill_traits(evidence: Evidence, item: int, traits: Array) -> None:
    _fill_demand(evidence.demand, item, traits)
    near, squares, total = evidence.near, 0.0, 0.0
    items, sums = near.item[near.span[item, START] :], near.values[near.span[item, VALUES] :]
    for entry in range(near.span[item, COUNT]):
        weight = np.float64(sums[2 * entry])
        squares += weight * weight * look_up(evidence.demand, items[entry])
        total += weight
    scale = per_user(evidence.demand, item)
    traits[13] = np.log(scale * np.sqrt(squares) + 0.01) + 3
    traits[14] = np.log(scale * total + 0.1)
    traits[_LENGTH] = np.sqrt(squares) + 1e-30
    traits[_STAMP] = evidence.stamp


@njit_noalloc
def _log1p(value: float) -> float:
    return np.float64(np.log(np.float32(1 + value))) if value > 0 else 0.0


@njit_inline
def _fill_reverse(evidence: Evidence, item: int, scratch: Scratch, signals: Array) -> None:
    """The weight of the item's own near list on the profile, and its cosine with the profile's votes."""
    near, votes = evidence.near, scratch.votes
    start = near.span[item, START]
    items, sums = near.item[start : start + near.span[item, COUNT]], near.values[near.span[item, VALUES] :]
    held_long = held_last = shared_long = shared_last = 0.0
    for entry in range(len(items)):
        row, weight = scratch.row[items[entry]], np.float64(sums[2 * entry])
        held_long += weight * votes[row, inputs.HELD_LONG]
        held_last += weight * votes[row, inputs.HELD_LAST]
        shared_long += weight * votes[row, inputs.DAMPED_LONG]
        shared_last += weight * votes[row, inputs.DAMPED_LAST]
    scale, length = 1_000 * per_user(evidence.demand, item), scratch.traits[item, _LENGTH]
    signals[0] = _log1p(scale * held_long) / 2
    signals[1] = _log1p(scale * held_last) / 2
    signals[2] = _log1p(20 * shared_long / (length * scratch.peaks[-2]))
    signals[3] = _log1p(20 * shared_last / (length * scratch.peaks[-1]))
    signals[4] = _log1p(100 * votes[scratch.row[item], inputs.HELD_LONG])
    signals[5] = _log1p(100 * votes[scratch.row[item], inputs.HELD_LAST])


@njit_noalloc
def _fill_repeat(bought: Array, traits: Array, signals: Array) -> None:
    times, age = bought[inputs.TIMES], bought[inputs.LAST_AGE] / DAY
    signals[:] = 0.0
    if times == 0:
        return
    signals[0] = 1.0
    signals[1] = np.log(times)
    signals[2] = np.log(bought[inputs.SLOW] + 0.05)
    signals[3] = np.log1p(3 * bought[inputs.MEDIUM])
    signals[4] = np.log1p(3 * bought[inputs.FAST])
    signals[5] = np.log(times / (bought[inputs.SINCE_FIRST] + 2)) + 1
    signals[6] = np.log1p(age) / 2 - 1.5
    signals[7] = np.log1p(bought[inputs.SINCE_LAST]) - 1
    if times > 1:
        interval = (bought[inputs.FIRST_AGE] - bought[inputs.LAST_AGE]) / DAY / (times - 1)
        signals[8] = np.log((age + 1) / (interval + 1))
        signals[9] = abs(signals[8])
    signals[10] = traits[_REPEAT_RATE]
    signals[11] = traits[_SHARE]


@njit_noalloc
def _absence_level(scratch: Scratch) -> int:
    """The level of demand whose half-life is nearest to half of the user's absence."""
    absence, step = np.expm1(4 * (scratch.context[ABSENCE] + 1)) * 60 * SECOND, 0
    while step + 1 < len(HALF_LIVES) and absence * (1 + 1e-9) < HALF_LIVES[step]:
        step += 1
    return 1 + step


@njit_inline
def _look_ahead(evidence: Evidence, items: Array, place: int, scratch: Scratch) -> None:
    if place + 2 < len(items):
        prefetch(evidence.near.span, items[place + 2] * evidence.near.span.shape[1])
        prefetch(evidence.demand.table, items[place + 2] * evidence.demand.table.shape[1])
        for column in range(0, inputs.TRAIT_COLUMNS, 8):
            prefetch(scratch.traits, items[place + 2] * inputs.TRAIT_COLUMNS + column)
        prefetch(scratch.sales, items[place + 2] * inputs.SALES_COLUMNS * (len(evidence.sales.table) > 0))
        fetch_list(evidence.near, items[place + 1])


@njit_inline
def _fill(evidence: Evidence, item: int, level: int, scratch: Scratch, signals: Array) -> None:
    row, traits = scratch.row[item], scratch.traits[item]
    if traits[_STAMP] != evidence.stamp:
        _fill_traits(evidence, item, traits)
    signals[0] = 1.0
    for column in range(len(inputs.VOTES)):
        vote = scratch.votes[row, column]
        signals[_VOTED + column] = _log1p(1_000 * vote) / 2
        signals[_OF_BEST + column] = _log1p(10 * min(vote / scratch.peaks[column], 3.0))
    _fill_reverse(evidence, item, scratch, signals[_REVERSE:])
    signals[_FRESH] = 3 * traits[_LEVELS + level] / (traits[_LEVELS] + 2)
    for trait in range(_TRAIT_COUNT):
        signals[_TRAIT + trait] = traits[trait]
    fill_order_signals(evidence, item, scratch, signals[_ORDERED:])
    _fill_repeat(scratch.bought[row], traits, signals[_REPEAT:])


@njit_noalloc
def fill_signals(evidence: Evidence, items: Array, scratch: Scratch, table: Array) -> None:
    """A row of `SIGNALS` for each item, once the votes are added. It reads the items' own near lists."""
    level = _absence_level(scratch)
    for place, item in enumerate(items):
        _look_ahead(evidence, items, place, scratch)
        _fill(evidence, item, level, scratch, table[place])


@njit_noalloc
def score(
    evidence: Evidence, items: Array, weights: Array, scratch: Scratch, buffers: Array, scores: Array
) -> None:
    """The logistic function of each item's signals, under the weights of the user's context."""
    level, blended, signals = _absence_level(scratch), buffers[0], buffers[1]
    blended[:] = 0.0
    for context, amount in enumerate(scratch.context):
        for signal in range(len(blended)):
            blended[signal] += amount * weights[context, signal]
    for place, item in enumerate(items):
        _look_ahead(evidence, items, place, scratch)
        _fill(evidence, item, level, scratch, signals)
        logit = 0.0
        for signal in range(len(blended)):
            logit += blended[signal] * signals[signal]
        scores[place] = 1 / (1 + np.exp(-logit))


FILL_SIGNALS, SCORE = Direct(fill_signals), Direct(score)
