"""The first step of an answer: weigh the profile's items, and add up their lists."""

import numpy as np

from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc, prefetch, signed
from streamcf.model.baskets import FIRST, ITEM
from streamcf.model.demand import HALF_LIVES, USERS, fading
from streamcf.model.demand_estimate import DemandEstimate, look_up
from streamcf.model.order_rates import ORDERS
from streamcf.ranking import inputs
from streamcf.ranking.inputs import (
    COUNT,
    LAST,
    LONG,
    RECENT,
    START,
    VALUES,
    Evidence,
    Lists,
    Profile,
    Purchases,
    Scratch,
)

CONTEXTS = ("always", "absence", "history length", "taste for bestsellers")
ALWAYS, ABSENCE, LENGTH, MAINSTREAM = range(len(CONTEXTS))

MOST_VOTERS = 80  # the latest items; all items of the basket at which this number is reached vote
_BACKGROUND = 0.9  # this much of a full list's least weight is what a popular item has with anything
FEW_USERS = 2.0
NO_PEAK = 2.0**-100  # the peak of a column without votes


@njit_noalloc
def total_of(values: Array) -> float:
    """Numba's own `sum` would have every query import SciPy."""
    total = 0.0
    for value in values:
        total += value
    return total


@njit_noalloc
def _touch(rows: Array, items: Array, item: int, used: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The item's row, which it gets now if it has none, and the rows in use. It does not branch."""
    row = np.uint64(rows[item])
    new = np.uint64(row == 0)
    items[used] = item
    row += new * used
    rows[item] = row
    return row, used + new


@njit_inline
def row_of(scratch: Scratch, item: int) -> np.uint64:
    row, scratch.used[0] = _touch(scratch.row, scratch.item, item, np.uint64(scratch.used[0]))
    return row


@njit_noalloc
def _clear(scratch: Scratch) -> None:
    for row in range(1, scratch.used[0]):
        scratch.row[scratch.item[row]] = 0
    used = scratch.used[0]
    cells = scratch.votes[:used]
    for row in range(used):
        for column in range(16):
            cells[row, column] = 0.0
    scratch.chosen[:used] = False
    if scratch.bought[0, inputs.SINCE_LAST]:  # row 0 notes whether the others were used
        scratch.bought[:used] = 0.0
    scratch.used[0] = 1


@njit_noalloc
def choose_voters(profile: Profile, cart: Array, now: float, demand: DemandEstimate, scratch: Scratch) -> int:
    """Begin a question, and give the number of voters. A cart must be the profile's latest basket.

    An item's weights fall with the number of later items, of which those of its own time count half.
    """
    _clear(scratch)
    voters, times, order = scratch.voters, profile.time, profile.by_time
    count, end, held = 0, len(order), 0.0
    while end > 0:
        begin = end - 1
        while begin > 0 and times[order[begin - 1]] == times[order[end - 1]]:
            begin -= 1
        later = len(order) - end + (end - begin - 1) / 2
        votes = len(order) - end < MOST_VOTERS
        last = (1 + later) ** -2.5 if votes and (end == len(order) or len(cart) == 0) else 0.0
        for place in order[begin:end]:
            item, value = profile.item[place], max(profile.value[place], 1e-30)
            row = row_of(scratch, item)
            scratch.votes[row, inputs.HELD_LONG] = value / (1 + later / 100)
            held += scratch.votes[row, inputs.HELD_LONG]
            if votes:
                voters.item[count] = item
                voters.weight[count, LONG] = value / (1 + later / 30)
                voters.weight[count, RECENT] = value / (1 + later / 3)
                voters.weight[count, LAST] = last
                count += 1
        end = begin
    for each in range(1, scratch.used[0]):
        scratch.votes[each, inputs.HELD_LONG] /= held
    for weighting in range(len(inputs.WEIGHTINGS)):
        total = total_of(voters.weight[:count, weighting])
        for voter in range(count):
            voters.weight[voter, weighting] /= total
    mainstream = 0.0
    for voter in range(count):
        scratch.votes[scratch.row[voters.item[voter]], inputs.HELD_LAST] = voters.weight[voter, LAST]
        look_up(demand, voters.item[voter])
        mainstream += voters.weight[voter, RECENT] * np.log1p(demand.users[voters.item[voter]])
    scratch.cart[:] = len(cart) > 0
    before_cart = len(order) - len(cart)
    absence = max(now - times[order[before_cart - 1]], 0.0) if before_cart else 0.0
    scratch.context[ALWAYS] = 1.0
    scratch.context[ABSENCE] = np.log1p(absence / (60 * SECOND)) / 4 - 1
    scratch.context[LENGTH] = np.log(max(len(order), 1)) / 2 - 1
    scratch.context[MAINSTREAM] = mainstream / 2 - 1.5
    return count


@njit_inline
def fetch_list(lists: Lists, item: int) -> None:
    """Start loading a list into the processor's cache."""
    start, first = lists.span[item, START], lists.span[item, VALUES]
    for entry in range(0, min(lists.span[item, COUNT], 128), 8):
        prefetch(lists.item, start + entry)
        prefetch(lists.values, first + entry * lists.width)


@njit_inline
def _look_ahead(lists: Lists, scratch: Scratch, voter: int, count: int) -> None:
    if voter + 2 < count:
        prefetch(lists.span, scratch.voters.item[voter + 2] * lists.span.shape[1])
        fetch_list(lists, scratch.voters.item[voter + 1])


@njit_noalloc
def _background(weights: Array, full: int) -> float:
    least = np.inf
    for weight in weights:
        least = min(least, weight)
    return _BACKGROUND * least if 0 < full == len(weights) else 0.0


@njit_noalloc
def _add_weights(lists: Lists, full: int, column: int, count: int, scratch: Scratch) -> None:
    """Add the long weighting to one column of the votes, and the last to the next column."""
    voters, votes, used = scratch.voters, scratch.votes, np.uint64(scratch.used[0])
    for voter in range(count if len(lists.span) else 0):
        _look_ahead(lists, scratch, voter, count)
        start = lists.span[voters.item[voter], START]
        end = start + lists.span[voters.item[voter], COUNT]
        items, weights = lists.item[start:end], lists.values[start:end]
        floor = _background(weights, full)
        long, last = np.float32(voters.weight[voter, LONG]), np.float32(voters.weight[voter, LAST])
        for entry in range(len(items)):
            row, used = _touch(scratch.row, scratch.item, items[entry], used)
            weight = np.float32(weights[entry] - floor)
            votes[row, np.uint64(column)] += long * weight
            votes[row, np.uint64(column + 1)] += last * weight
    scratch.used[0] = used


@njit_inline
def per_user(demand: DemandEstimate, item: int) -> float:
    """What turns the sums of the item's basket lists into means over its users."""
    return 1 / (demand.table[item, USERS] + FEW_USERS)  # type: ignore[no-any-return]


@njit_noalloc
def _add_baskets(evidence: Evidence, orders: bool, count: int, scratch: Scratch) -> None:
    lists, voters, votes = evidence.orders if orders else evidence.near, scratch.voters, scratch.votes
    used = np.uint64(scratch.used[0])
    for voter in range(count if len(lists.span) else 0):
        _look_ahead(lists, scratch, voter, count)
        start = lists.span[voters.item[voter], START]
        end = start + lists.span[voters.item[voter], COUNT]
        items, sums = lists.item[start:end], lists.values[lists.span[voters.item[voter], VALUES] :]
        scale = per_user(evidence.demand, voters.item[voter])
        long = np.float32(scale * voters.weight[voter, LONG])
        recent = np.float32(scale * voters.weight[voter, RECENT])
        last = np.float32(scale * voters.weight[voter, LAST])
        for entry in range(len(items)):
            row, used = _touch(scratch.row, scratch.item, items[entry], used)
            first, second = sums[2 * entry], sums[2 * entry + 1]
            if orders:
                votes[row, inputs.ORDER_LONG] += long * first
                votes[row, inputs.ORDER_LAST] += last * first
                votes[row, inputs.ORDER_COUNT] += last * second
            else:
                votes[row, inputs.NEAR_LONG] += long * first
                votes[row, inputs.NEAR_RECENT] += recent * first
                votes[row, inputs.NEAR_LAST] += last * first
                votes[row, inputs.NEXT_RECENT] += recent * second
                votes[row, inputs.NEXT_LAST] += last * second
    scratch.used[0] = used


@njit_noalloc
def _add_purchases(purchases: Purchases, now: float, scratch: Scratch) -> None:
    bought, factors = scratch.bought, scratch.work.spare[0]
    orders_since, age = 0, -1.0
    for line in range(len(purchases.item) - 1, -1, -1):
        if age != max(now - purchases.time[line], 0.0):
            age = max(now - purchases.time[line], 0.0)
            fading(age, factors[: len(HALF_LIVES)])
        row = row_of(scratch, signed(purchases.item[line] & ITEM))
        if bought[row, inputs.TIMES] == 0:
            bought[row, inputs.LAST_AGE] = age
            bought[row, inputs.SINCE_LAST] = orders_since
        bought[row, inputs.FIRST_AGE] = age
        bought[row, inputs.SINCE_FIRST] = orders_since
        bought[row, inputs.TIMES] += 1
        for step in range(3):
            bought[row, inputs.SLOW + step] += factors[1 + step]
        orders_since += purchases.item[line] >= FIRST
    bought[0, inputs.SINCE_LAST] = orders_since


@njit_noalloc
def _size_up_cart(evidence: Evidence, count: int, scratch: Scratch) -> None:
    users = orders = 0.0
    for voter in range(count if scratch.cart[0] and len(evidence.sales.table) else 0):
        item, weight = scratch.voters.item[voter], scratch.voters.weight[voter, LAST]
        users += weight / per_user(evidence.demand, item)
        orders += weight * evidence.sales.table[item, ORDERS]
    scratch.cart[0], scratch.cart[1] = users, orders


@njit_noalloc
def _find_peaks(votes: Array, peaks: Array) -> None:
    """Four columns at a time, so that the running maxima stay in registers."""
    for first in range(0, len(inputs.VOTES), 4):
        a = b = c = d = np.float32(NO_PEAK)
        for row in range(len(votes)):
            a = max(a, votes[row, np.uint64(first)])
            b = max(b, votes[row, np.uint64(first + 1)])
            c = max(c, votes[row, np.uint64(first + 2)])
            d = max(d, votes[row, np.uint64(first + 3)])
        peaks[first], peaks[first + 1], peaks[first + 2], peaks[first + 3] = a, b, c, d


@njit_noalloc
def add_votes(evidence: Evidence, purchases: Purchases, now: float, count: int, scratch: Scratch) -> None:
    """Sum the lists of the `count` voters, and the user's own purchases."""
    held = scratch.used[0]
    _add_baskets(evidence, False, count, scratch)
    votes, items, peaks = scratch.votes[held : scratch.used[0]], scratch.item[held:], scratch.peaks
    long = last = 1e-60
    for row in range(len(votes)):
        damping = look_up(evidence.demand, items[row])
        votes[row, inputs.DAMPED_LONG] = damping * votes[row, inputs.NEAR_LONG]
        votes[row, inputs.DAMPED_LAST] = damping * votes[row, inputs.NEAR_LAST]
        long += np.float64(votes[row, inputs.DAMPED_LONG]) * votes[row, inputs.NEAR_LONG]
        last += np.float64(votes[row, inputs.DAMPED_LAST]) * votes[row, inputs.NEAR_LAST]
    _add_weights(evidence.similar, evidence.full, inputs.SIMILAR_LONG, count, scratch)
    _add_weights(evidence.text, 0, inputs.TEXT_LONG, count, scratch)
    _add_baskets(evidence, True, count, scratch)
    _size_up_cart(evidence, count, scratch)
    _find_peaks(scratch.votes[held : scratch.used[0]], peaks)
    peaks[-2] = np.sqrt(long)
    peaks[-1] = np.sqrt(last)
    _add_purchases(purchases, now, scratch)


CHOOSE_VOTERS, ADD_VOTES = Direct(choose_voters), Direct(add_votes)
