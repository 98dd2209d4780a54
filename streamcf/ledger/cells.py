"""What a user's events add up to, item by item."""

from typing import Any, NamedTuple

import numpy as np

from streamcf.config import Weights
from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.ledger.links import Histories

SUMMARY = np.dtype(
    [
        ("trust", "f8"),
        ("newest", "i8"),  # the time of the user's newest rating or activity
        ("lowest", "f8"),  # rating
        ("highest", "f8"),
        ("items", "i4"),
        ("ratings", "i4"),
        ("above_5", "i4"),
        ("above_10", "i4"),
    ]
)


class Cells(NamedTuple):
    """For each of some users (`bounds`), one cell per item they rated or acted on, by item number."""

    bounds: Array
    item: Array
    rating: Array  # NaN if there is none
    rated_at: Array
    strength: Array  # the weight of the strongest kind of activity; 0 if there is none
    quantity: Array  # the weighted net quantity
    active_since: Array  # the time of the first activity
    active_at: Array
    owned: Array  # bought and not returned, or rated


_NEVER = 2**63 - 1
_CELL_TYPES = (np.uint32, np.float64, np.int64, np.float64, np.float64, np.int64, np.int64, np.bool_)


def fold(histories: Histories, weights: Weights, dislike_below: float) -> tuple[Cells, Array]:
    """The cells of each history, and a `SUMMARY` of each."""
    bounds, rows, _ = histories
    size = len(rows)
    by_item = rows["item"].astype(np.int64) << 32 | np.arange(size)
    by_item.sort()
    order = np.empty(size, np.uint32)
    _REGROUP.call(by_item, bounds, np.empty(size, np.uint32), bounds.copy(), order)
    cells = Cells(np.zeros(len(bounds), np.int64), *(np.empty(size, kind) for kind in _CELL_TYPES))
    summaries = np.zeros(len(bounds) - 1, SUMMARY)
    rules = _Rules(weights.rating, weights.purchase, weights.cart, weights.view, dislike_below)
    count = _FOLD.call(rows, bounds, order, rules, cells, summaries)
    return Cells(cells.bounds, *(column[:count] for column in cells[1:])), summaries


class _Rules(NamedTuple):
    rating: float
    purchase: float
    cart: float
    viewing: float  # Numba keeps the name `view` for arrays
    dislike_below: float


@njit_noalloc
def _regroup(by_item: Array, bounds: Array, user_of: Array, cursor: Array, order: Array) -> None:
    """From all rows sorted by item to each user's rows sorted by item."""
    for user in range(len(bounds) - 1):
        user_of[bounds[user] : bounds[user + 1]] = user
    for entry in by_item:
        row = np.uint32(entry & 0xFFFFFFFF)
        order[cursor[user_of[row]]] = row
        cursor[user_of[row]] += 1


@njit_noalloc
def _fill(cells: Cells, cell: int, rows: Array, mine: Array, rules: _Rules) -> bool:
    """Fill a cell from one user's rows about one item; False if they add up to nothing."""
    rating, bought, returned, carted, viewed = np.nan, 0.0, 0.0, 0.0, 0.0
    rated_at = unrated_at = bought_at = carted_at = viewed_at = kinds.NO_TIME
    first_bought = first_browsed = _NEVER
    for index in mine:
        kind, value, time = rows[index].kind, rows[index].value, rows[index].time
        if kind == kinds.RATING:
            if time > rated_at or (time == rated_at and value > rating):
                rating, rated_at = value, time
        elif kind == kinds.UNRATE:
            unrated_at = max(unrated_at, time)
        elif kind == kinds.RETURN:
            returned += value
        elif kind == kinds.PURCHASE and value > 0:
            bought, bought_at = bought + value, max(bought_at, time)
            first_bought = min(first_bought, time)
        elif kind == kinds.CART and value > 0:
            carted, carted_at = carted + value, max(carted_at, time)
            first_browsed = min(first_browsed, time) if rules.cart > 0 else first_browsed
        elif kind == kinds.VIEW and value > 0:
            viewed, viewed_at = viewed + value, max(viewed_at, time)
            first_browsed = min(first_browsed, time) if rules.viewing > 0 else first_browsed
    rated = rated_at > unrated_at
    net = bought - returned if bought - returned > 1e-12 * bought else 0.0  # 0.1 + 0.2 - 0.3 is no purchase
    liked = 1.0 if rated and rating >= rules.dislike_below else 0.0
    strength, quantity, active_at = 0.0, 0.0, kinds.NO_TIME
    for amount, weight, time in (
        (liked, rules.rating, rated_at),
        (net, rules.purchase, bought_at),
        (carted, rules.cart, carted_at),
        (viewed, rules.viewing, viewed_at),
    ):
        if amount * weight > 0:
            strength, quantity, active_at = (
                max(strength, weight),
                quantity + amount * weight,
                max(active_at, time),
            )
    cells.item[cell], cells.owned[cell] = rows[mine[0]].item, rated or net > 0
    cells.rating[cell], cells.rated_at[cell] = (rating, rated_at) if rated else (np.nan, kinds.NO_TIME)
    cells.strength[cell], cells.quantity[cell], cells.active_at[cell] = strength, quantity, active_at
    cells.active_since[cell] = min(
        first_browsed,
        first_bought if net * rules.purchase > 0 else _NEVER,
        rated_at if liked * rules.rating > 0 else _NEVER,
    )
    return bool(cells.owned[cell] or strength > 0)


@njit_noalloc
def _summarise(summary: Any, rows: Array, cells: Cells, first: int, end: int) -> None:
    trust, trusted_at = 1.0, kinds.NO_TIME
    for index in range(len(rows)):
        row = rows[index]
        if row.kind == kinds.TRUST and (
            row.time > trusted_at or (row.time == trusted_at and row.value > trust)
        ):
            trust, trusted_at = row.value, row.time
    summary["trust"], summary["items"], summary["newest"] = trust, end - first, kinds.NO_TIME
    summary["lowest"], summary["highest"] = np.inf, -np.inf
    for cell in range(first, end):
        summary["newest"] = max(summary["newest"], cells.rated_at[cell], cells.active_at[cell])
        rating = cells.rating[cell]
        if not np.isnan(rating):
            summary["lowest"], summary["highest"] = (
                min(summary["lowest"], rating),
                max(summary["highest"], rating),
            )
            summary["ratings"] += 1
            summary["above_5"] += rating > 5
            summary["above_10"] += rating > 10


@njit_noalloc
def _fold(rows: Array, bounds: Array, order: Array, rules: _Rules, cells: Cells, summaries: Array) -> int:
    count = 0
    for user in range(len(summaries)):
        begin, last = bounds[user], bounds[user + 1]
        while begin < last:
            end = begin + 1
            while end < last and rows[order[end]].item == rows[order[begin]].item:
                end += 1
            count += _fill(cells, count, rows, order[begin:end], rules)
            begin = end
        cells.bounds[user + 1] = count
        _summarise(summaries[user], rows[bounds[user] : last], cells, cells.bounds[user], count)
    return count


_REGROUP, _FOLD = Direct(_regroup), Direct(_fold)
