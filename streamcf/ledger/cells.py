"""Folding a user's events into one cell for each item."""

from typing import Any, NamedTuple

import numpy as np

from streamcf.config import Weights
from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc
from streamcf.ledger.links import Histories
from streamcf.ledger.rating_scale import RatingScale
from streamcf.ledger.returns import kept_quantities

SUMMARY = np.dtype(
    [
        ("trust", "f8"),
        ("newest", "i8"),  # the time of the user's newest rating or activity
    ]
)
NO_PRODUCTS = np.zeros(0)


class Cells(NamedTuple):
    """For each of some users (`bounds`), one cell per item they rated or acted on, by item number.

    No time is later than the moment its event was received.
    """

    bounds: Array
    item: Array
    rating: Array  # NaN if there is none, or if it is off the scale
    stated: Array  # the rating, also if it is off the scale
    rated_at: Array
    strength: Array  # the weight of the strongest kind of activity; 0 if there is none
    quantity: Array  # the weighted net quantity
    active_since: Array  # the time of the first activity
    active_at: Array
    owned: Array  # bought and not returned, or rated


NEVER = 2**63 - 1
_CELL_TYPES = ("u4", "f8", "f8", "i8", "f8", "f8", "i8", "i8", "?")


def fold(
    histories: Histories, weights: Weights, scale: RatingScale, products: Array = NO_PRODUCTS
) -> tuple[Cells, Array]:
    """The cells of each history, and a `SUMMARY` of each. See `products_of` for `products`."""
    bounds, rows, _ = histories
    size, items = len(rows), products_of(rows["item"], products)
    by_item = items << 32 | np.arange(size)
    by_item.sort()
    order, user_of = np.empty(size, np.uint32), np.empty(size, np.uint32)
    kept = np.empty(0)
    if _REGROUP.call(rows, by_item, bounds, user_of, bounds.copy(), order):
        kept = kept_quantities(
            rows, np.unique(user_of.astype(np.int64) << 32 | items, return_inverse=True)[1]
        )
    cells = Cells(np.zeros(len(bounds), np.int64), *(np.empty(size, kind) for kind in _CELL_TYPES))
    summaries = np.zeros(len(bounds) - 1, SUMMARY)
    rules = _Rules(weights.rating, weights.purchase, weights.cart, weights.view, *scale)
    count = _FOLD.call(_Events(rows, items, kept), bounds, order, rules, cells, summaries)
    return Cells(cells.bounds, *(column[:count] for column in cells[1:])), summaries


def uncounted(cells: Cells, summaries: Array, max_user_items: int) -> Array:
    """A mask of the users who count in nothing: bots, and those of trust 0."""
    mask: Array = (np.diff(cells.bounds) > max_user_items) | (summaries["trust"] == 0)
    return mask


def products_of(items: Array, products: Array) -> Array:
    """The item that each one counts for. `products` has, by item, that number plus 1, or 0 for itself."""
    items = items.astype(np.int64)
    if len(products) == 0:
        return items
    named = products[np.minimum(items, len(products) - 1)].astype(np.int64)
    return np.where((named > 0) & (items < len(products)), named - 1, items)


class _Rules(NamedTuple):
    rating: float
    purchase: float
    cart: float
    viewing: float  # Numba keeps the name `view` for arrays
    lowest: float
    highest: float
    dislike_below: float


class _Events(NamedTuple):
    rows: Array
    item: Array  # that each row counts for
    kept: Array  # of each purchase after returns; empty if there are none


@njit_noalloc
def _regroup(rows: Array, by_item: Array, bounds: Array, user_of: Array, cursor: Array, order: Array) -> bool:
    """From all rows sorted by item to each user's rows sorted by item. Returns whether any is a return."""
    returns = False
    for user in range(len(bounds) - 1):
        for row in range(bounds[user], bounds[user + 1]):
            user_of[row] = user
            returns |= rows[row].kind == kinds.RETURN
    for entry in by_item:
        index = np.uint32(entry & 0xFFFFFFFF)
        order[cursor[user_of[index]]] = index
        cursor[user_of[index]] += 1
    return returns


@njit_inline
def _latest_rating(rows: Array, mine: Array) -> tuple[float, int]:
    """The rating that stands, or NaN, and its effective time."""
    rating, rated_at, effective, unrated_at = np.nan, kinds.NO_TIME, kinds.NO_TIME, kinds.NO_TIME
    for index in mine:
        row = rows[index]
        if row.kind == kinds.RATING and (row.time, row.value, row.time - row.lead) > (
            rated_at,
            rating,
            effective,
        ):
            rating, rated_at, effective = row.value, row.time, row.time - row.lead
        elif row.kind == kinds.UNRATE:
            unrated_at = max(unrated_at, row.time)
    return (rating, effective) if rated_at > unrated_at else (np.nan, kinds.NO_TIME)


@njit_inline
def _fill(cells: Cells, cell: int, events: _Events, mine: Array, rules: _Rules) -> bool:
    """Fill a cell from one user's rows about one item; False if they add up to nothing."""
    bought = net = carted = viewed = 0.0
    bought_at = carted_at = viewed_at = kinds.NO_TIME
    first_bought = first_browsed = NEVER
    for index in mine:
        row = events.rows[index]
        kind, value, time = row.kind, row.value, row.time - row.lead
        if kind == kinds.PURCHASE and value > 0:
            bought += value
            net += events.kept[index] if len(events.kept) else value
            first_bought, bought_at = min(first_bought, time), max(bought_at, time)
        elif kind == kinds.CART and value > 0:
            carted, carted_at = carted + value, max(carted_at, time)
            first_browsed = min(first_browsed, time) if rules.cart > 0 else first_browsed
        elif kind in (kinds.VIEW, kinds.CLICK) and value > 0:
            viewed, viewed_at = viewed + value, max(viewed_at, time)
            first_browsed = min(first_browsed, time) if rules.viewing > 0 else first_browsed
    net = net if net > 1e-12 * bought else 0.0  # 0.1 + 0.2 - 0.3 is no purchase
    stated, rated_at = _latest_rating(events.rows, mine)
    rated = rules.lowest <= stated <= rules.highest
    liked = 1.0 if rated and stated >= rules.dislike_below else 0.0
    strength, quantity, active_at = 0.0, 0.0, kinds.NO_TIME
    for amount, weight, time in (
        (liked, rules.rating, rated_at),
        (net, rules.purchase, bought_at),
        (carted, rules.cart, carted_at),
        (viewed, rules.viewing, viewed_at),
    ):
        if amount * weight > 0:
            strength = max(strength, weight)
            quantity += amount * weight
            active_at = max(active_at, time)
    cells.item[cell] = events.item[mine[0]]
    cells.owned[cell] = not np.isnan(stated) or net > 0
    cells.stated[cell] = stated
    cells.rating[cell], cells.rated_at[cell] = (stated, rated_at) if rated else (np.nan, kinds.NO_TIME)
    cells.strength[cell] = strength
    cells.quantity[cell] = quantity
    cells.active_at[cell] = active_at
    cells.active_since[cell] = min(
        first_browsed,
        first_bought if net * rules.purchase > 0 else NEVER,
        rated_at if liked * rules.rating > 0 else NEVER,
    )
    return bool(cells.owned[cell] or strength > 0)


@njit_inline
def _summarise(summary: Any, rows: Array, cells: Cells, first: int, end: int) -> None:
    trust, trusted_at = 1.0, kinds.NO_TIME
    for index in range(len(rows)):
        row = rows[index]
        if row.kind == kinds.TRUST and (row.time, row.value) > (trusted_at, trust):
            trust, trusted_at = row.value, row.time
    summary["trust"] = trust
    summary["newest"] = kinds.NO_TIME
    for cell in range(first, end):
        summary["newest"] = max(summary["newest"], cells.rated_at[cell], cells.active_at[cell])


@njit_noalloc
def _fold(events: _Events, bounds: Array, order: Array, rules: _Rules, cells: Cells, summaries: Array) -> int:
    count = 0
    for user in range(len(summaries)):
        begin, last = bounds[user], bounds[user + 1]
        while begin < last:
            end = begin + 1
            while end < last and events.item[order[end]] == events.item[order[begin]]:
                end += 1
            count += _fill(cells, count, events, order[begin:end], rules)
            begin = end
        cells.bounds[user + 1] = count
        _summarise(summaries[user], events.rows[bounds[user] : last], cells, cells.bounds[user], count)
    return count


_REGROUP, _FOLD = Direct(_regroup), Direct(_fold)
