"""What the ranker reads about a user and a shop. Queries and the fit fill in the same records."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.topk import Order, Workspace, workspace
from streamcf.model import order_rates
from streamcf.model.demand_estimate import DemandEstimate

START, COUNT, VALUES = range(3)  # the first columns of a `span`
SPAN_COLUMNS = 4  # a reader keeps a note in the other
NO_ITEMS = np.zeros(0, np.uint32)
_KEY_PRECISION = 1e10


class Profile(NamedTuple):
    """The items that a score starts from, in ascending number, with the user's values and times."""

    item: Array
    value: Array
    time: Array
    by_time: Array  # the places, oldest first


def profile_of(item: Array, value: Array, time: Array, ranks: Array) -> Profile:
    """Items of one time go by their ids, so that sums over them round alike in every store."""
    return Profile(item, value, time, np.lexsort((ranks[item], time)))


NO_PROFILE = profile_of(NO_ITEMS, np.zeros(0), np.zeros(0, np.int64), NO_ITEMS)


def with_cart(profile: Profile, cart: Array, value: float, now: int, ranks: Array) -> Profile:
    """The profile with a cart's items as its latest basket."""
    items = np.union1d(profile.item, cart)
    values, times = np.full(len(items), value), np.empty(len(items), np.int64)
    held = np.searchsorted(items, profile.item)
    values[held] = profile.value
    times[held] = profile.time
    times[np.searchsorted(items, cart)] = profile.time.max(initial=now) + 1
    return profile_of(items, values, times, ranks)


class Purchases(NamedTuple):
    """A user's order lines, oldest first. The items are a sequence as in `model.baskets`."""

    item: Array
    time: Array


NO_PURCHASES = Purchases(NO_ITEMS, np.zeros(0, np.int64))


class Lists(NamedTuple):
    """Item i's list is `COUNT` items from `START`, in no order, each with `width` values from `VALUES`."""

    span: Array
    item: Array
    values: Array
    width: int = 1


def basket_lists(span: Array, item: Array, sums: Array) -> Lists:
    """Their entries have two sums. They are read-only, as a reader's mapped files are."""
    item, sums = item.view(), sums.view()
    item.flags.writeable = sums.flags.writeable = False
    return Lists(span, item, sums, 2)


NO_LISTS = Lists(np.zeros((0, SPAN_COLUMNS), np.int64), NO_ITEMS, np.zeros(0))
NO_BASKET_LISTS = basket_lists(NO_LISTS.span, NO_ITEMS, np.zeros(0, np.float32))


class Sales(NamedTuple):
    """See `model.order_rates`."""

    table: Array
    total: Array


NO_SALES = Sales(np.zeros((0, order_rates.COLUMNS)), np.zeros(order_rates.COLUMNS))


class Evidence(NamedTuple):
    """A shop's lists and demand at one moment."""

    similar: Lists  # the model's own
    text: Lists
    near: Lists
    orders: Lists
    sales: Sales  # like the order lists, only for questions about orders
    full: int  # the length of a full list of the model's own
    demand: DemandEstimate
    leaders: Array  # the items most in demand, in order
    stamp: float  # changes whenever the demand or the near lists do


class Voters(NamedTuple):
    """The profile's items whose lists are read, with their weights under each of `WEIGHTINGS`."""

    item: Array
    weight: Array


WEIGHTINGS = LONG, RECENT, LAST = tuple(range(3))

# The columns of `Scratch.votes`. Each is one kind of list, summed over the voters under one weighting.
VOTES = (
    SIMILAR_LONG,
    SIMILAR_LAST,
    NEAR_LONG,
    NEAR_RECENT,
    NEAR_LAST,
    NEXT_RECENT,
    NEXT_LAST,
    TEXT_LONG,
    TEXT_LAST,
    ORDER_LONG,
    ORDER_LAST,
    ORDER_COUNT,
) = tuple(range(12))
# Four more columns fill the cache line: an item's own weights in the profile, and its damped near votes.
HELD_LONG, HELD_LAST, DAMPED_LONG, DAMPED_LAST = range(12, 16)
# The columns of `Scratch.bought`: the user's orders with the item, plain and at three half-lives; the ages of
# the first and the latest of them; and how many orders the user has made since each of those two.
BOUGHT = TIMES, SLOW, MEDIUM, FAST, FIRST_AGE, LAST_AGE, SINCE_FIRST, SINCE_LAST = range(8)
TRAIT_COLUMNS, SALES_COLUMNS = 26, 8
SHORTLIST = 450


class Scratch(NamedTuple):
    """Room for one question. The items that it touches get the rows 1, 2, ...; row 0 stays zero."""

    row: Array  # by item
    item: Array  # by row, as are the next four
    votes: Array
    bought: Array
    keys: Array
    chosen: Array
    shortlist: Array  # the rows, and then the items, of which the candidates are chosen
    used: Array  # one number: the rows in use
    peaks: (
        Array  # by column of `votes`, the largest outside the profile; then the lengths of the damped votes
    )
    context: Array
    voters: Voters
    candidates: Array
    traits: Array  # by item: a stamp, then the signals that are the same for every user
    sales: Array  # likewise, for the signals of `sales`
    cart: Array  # the mean users and the mean orders of the cart's items; zeros without a cart
    order: Order
    work: Workspace


def new_scratch(ranks: Array, items: int, contexts: int) -> Scratch:
    """Memory is taken only for the rows that questions reach."""
    rows = items + 2
    lines = np.zeros(16 * (rows + 1), np.float32)
    return Scratch(
        row=np.zeros(rows, np.uint32),
        item=np.zeros(rows, np.uint32),
        votes=lines[-lines.ctypes.data % 64 // 4 :][: 16 * rows].reshape(rows, 16),
        bought=np.zeros((rows, len(BOUGHT))),
        keys=np.zeros((4, rows)),
        chosen=np.zeros(rows, bool),
        shortlist=np.zeros((2, SHORTLIST), np.uint32),
        used=np.ones(1, np.int64),
        peaks=np.zeros(len(VOTES) + 2),
        context=np.zeros(contexts),
        voters=Voters(np.zeros(rows, np.uint32), np.zeros((rows, len(WEIGHTINGS)))),
        candidates=np.zeros(rows, np.uint32),
        traits=np.zeros((rows, TRAIT_COLUMNS)),
        sales=np.zeros((rows, SALES_COLUMNS)),
        cart=np.zeros(2),
        order=Order(ranks, _KEY_PRECISION, 0.0),
        work=workspace(rows + 16),
    )
