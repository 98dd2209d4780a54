"""The questions that a shop's past can put to the ranker, each with what the user went on to take."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import Cells
from streamcf.ledger.orders import Orders
from streamcf.model.baskets import LARGEST_ORDER
from streamcf.ranking.inputs import NO_ITEMS
from streamcf.ranking.record import CART, NEW_ITEMS, NEXT_ORDER, TOGETHER

_NEW_ITEM_CASES, _RETURNING_CASES = 4_800, 3_200  # over all cuts
_ORDER_CASES = 2_400
_CART_SIZES = (1, 1, 1, 2, 3, 5)


class Case(NamedTuple):
    question: str
    user: int  # -1 for a visitor without a history
    moment: int  # the user's history is their events before it
    wanted: Array
    cart: Array = NO_ITEMS


class Cut(NamedTuple):
    """Cases that share lists, which are made from the events before the first step."""

    steps: list[int]  # the moments at which demand is brought up to date, and then the end
    horizon: int  # what returning users take counts until then


class Outcomes:
    """What each user took and when. `since` has the moment of each cell."""

    def __init__(self, cells: Cells, since: Array, orders: Orders, cuts: int) -> None:
        self._random, self._cuts = np.random.default_rng(0), cuts
        users = np.arange(len(cells.bounds) - 1)
        active = np.flatnonzero(cells.strength > 0)
        user = np.repeat(users, np.diff(cells.bounds))
        active = active[np.argsort(since[active], kind="stable")]
        self._user, self._item, self._since = user[active], cells.item[active], since[active]
        self._first = np.full(len(users), np.iinfo(np.int64).max)
        np.minimum.at(self._first, self._user, self._since)
        starts = np.flatnonzero(orders.starts)
        ends, buyer = np.append(starts, len(orders.item))[1:], orders.bounds.searchsorted(starts, "right") - 1
        usable = np.flatnonzero((ends - starts <= LARGEST_ORDER) & (np.diff(cells.bounds)[buyer] > 0))
        usable = usable[np.argsort(orders.time[starts[usable]], kind="stable")]
        self._buyer, self._ordered_at = buyer[usable], orders.time[starts[usable]]
        self._lines, self._order_item = np.column_stack([starts, ends])[usable], orders.item

    def returning_cases(self, cut: Cut) -> list[Case]:
        """Users who are known at the cut, each wanting all that is new to them before the horizon."""
        start = cut.steps[0]
        cells = np.arange(*self._since.searchsorted([start, cut.horizon]))
        cells = cells[self._first[self._user[cells]] < start]
        users = self._draw(np.unique(self._user[cells]), _RETURNING_CASES // self._cuts)
        cells = cells[np.isin(self._user[cells], users)]
        cells = cells[np.argsort(self._user[cells], kind="stable")]
        runs = pairwise([*self._user[cells].searchsorted(users).tolist(), len(cells)])
        return [
            Case(NEW_ITEMS, user, start, self._item[cells[begin:end]])
            for user, (begin, end) in zip(users.tolist(), runs, strict=True)
        ]

    def basket_cases(self, cut: Cut) -> Iterator[Case]:
        """Soon after each step, users who want the new items of their next basket."""
        wanted = _NEW_ITEM_CASES // self._cuts // (len(cut.steps) - 1)
        for step in pairwise(cut.steps):
            cells = np.arange(*self._since.searchsorted(step))
            cells = cells[self._first[self._user[cells]] < self._since[cells]]
            user, since = self._user[cells], self._since[cells]
            starts = np.flatnonzero((np.diff(user, prepend=-1) != 0) | (np.diff(since, prepend=-1) != 0))
            ends = np.append(starts[1:], len(cells))
            for basket in self._draw(_earliest(since[starts], 3 * wanted), wanted).tolist():
                begin = starts[basket]
                yield Case(
                    NEW_ITEMS, int(user[begin]), int(since[begin]), self._item[cells[begin : ends[basket]]]
                )

    def order_cases(self, cut: Cut) -> Iterator[Case]:
        """Each user's first order after each step, asked for whole and from a part of it.

        Half of the time the user's history ends at the step, and otherwise just before the order.
        """
        wanted = _ORDER_CASES // self._cuts // (len(cut.steps) - 1)
        for step in pairwise(cut.steps):
            orders = np.arange(*self._ordered_at.searchsorted(step))
            orders = orders[np.unique(self._buyer[orders], return_index=True)[1]]
            for order in self._draw(orders, wanted).tolist():
                user, items = int(self._buyer[order]), self._order_item[slice(*self._lines[order])]
                moment = step[0] if self._random.random() < 0.5 else int(self._ordered_at[order])
                known = self._first[user] < moment
                if known:
                    yield Case(NEXT_ORDER, user, moment, items)
                if len(items) > 1:
                    size = min(int(self._random.choice(_CART_SIZES)), len(items) - 1)
                    cart, rest = map(np.sort, np.split(self._random.permutation(items), [size]))
                    yield Case(TOGETHER, -1, moment, rest, cart)
                    if known:
                        yield Case(CART, user, moment, rest, cart)

    def _draw(self, choices: Array, most: int) -> Array:
        return np.sort(self._random.permutation(choices)[:most])


def _earliest(moments: Array, count: int) -> Array:
    """The places of the first few of some ascending moments, and of all that tie with the last of those."""
    return np.arange(
        moments.searchsorted(moments[count - 1], "right") if len(moments) > count else len(moments)
    )
