"""The orders in users' histories."""

from typing import Any, NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc, signed
from streamcf.ledger.cells import NEVER, NO_PRODUCTS, products_of
from streamcf.ledger.links import Histories
from streamcf.ledger.returns import kept_quantities
from streamcf.ledger.rows import pick

# Events without a time are stamped a microsecond apart within a call, and a call takes longer than this.
_TOGETHER = 100
_FEW_ROWS = 200


class Orders(NamedTuple):
    """For each of some users (`bounds`), the items that they kept of their orders, oldest order first."""

    bounds: Array
    item: Array  # once in each order
    time: Array  # of the order's first purchase
    starts: Array  # a mask of each order's first line


def order_names(rows: Array, user: Array) -> Array:
    """For each purchase among the rows, a number that it shares with the rest of its user's order.

    Purchases are one order if they name the same one, or if they name none and have the same time.
    Those without a time are one order if they were sent together.
    """
    reference, time = rows["reference"].astype(np.int64), rows["time"]
    names = np.where(reference != 0, reference, time)
    untimed = np.flatnonzero(~rows["timed"] & (reference == 0) & (rows["kind"] == kinds.PURCHASE))
    if len(untimed) > 1:
        untimed = untimed[np.lexsort((time[untimed], user[untimed]))]
        starts = np.append(True, (np.diff(user[untimed]) != 0) | (np.diff(time[untimed]) > _TOGETHER))
        names[untimed] = time[untimed[starts]][np.cumsum(starts) - 1]
    return names


def orders_of(histories: Histories, products: Array = NO_PRODUCTS) -> Orders:
    bounds, rows, _ = histories
    purchases, returns, untimed = _SURVEY.call(rows)
    if not purchases:
        return Orders(np.zeros_like(bounds), np.zeros(0, np.uint32), np.zeros(0, np.int64), np.zeros(0, bool))
    kept, names = np.zeros(0), np.zeros(0, np.int64)
    if returns or untimed:
        user = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        names = order_names(rows, user) if untimed else names
        if returns:
            cell = np.unique(user << 32 | products_of(rows["item"], products), return_inverse=True)[1]
            kept = kept_quantities(rows, cell)
    item, runs = np.empty(purchases, np.uint32), np.empty((4, purchases), np.int64)
    lines, count = _FIND_RUNS.call(rows, bounds, kept, names, item, runs)
    user, name, began, length = runs[:, :count]
    _, first, order = np.unique(mix(user, name), return_index=True, return_inverse=True)
    buyer, time = user[first], np.full(len(first), NEVER)
    np.minimum.at(time, order, began)
    by_time = np.lexsort((name[first], time, buyer))
    place = np.empty_like(by_time)
    place[by_time] = np.arange(len(by_time))
    keys = (place[order] << 32).repeat(length) | products_of(item[:lines], products)
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) != 0]
    starts = (keys >> 32).searchsorted(np.arange(len(by_time) + 1))
    mask = np.zeros(len(keys), bool)
    mask[starts[:-1]] = True
    bounds = starts[buyer[by_time].searchsorted(np.arange(len(bounds)))]
    return Orders(bounds, keys.astype(np.uint32), time[by_time].repeat(np.diff(starts)), mask)


def in_changed_orders(before: Histories, after: Histories, whole: Array) -> tuple[Histories, Histories]:
    """Two states of some histories, less orders that are the same in both. Users under `whole` keep all."""
    masks = np.ones(len(before.rows), bool), np.ones(len(after.rows), bool)
    _unmark_same(before.bounds, before.rows, after.bounds, after.rows, whole, *masks)
    old, new = (
        each if mask.all() else Histories(offsets(mask)[each.bounds], pick(each.rows, mask), each.erased)
        for each, mask in zip((before, after), masks, strict=True)
    )
    return old, new


@njit_inline
def _name_of(row: Any) -> int:
    """`order_names` for a purchase that has a time."""
    return signed(row.reference) if row.reference else signed(row.time)


@njit_inline
def _only_gained(old: Array, new: Array) -> bool:
    """Whether a history has only gained a few rows, and has none that bears on another order than its own."""
    plain = len(old) <= len(new) <= len(old) + _FEW_ROWS
    for index in range(len(new) if plain else 0):
        row = new[index]
        plain &= row.kind != kinds.RETURN and (row.timed or row.kind != kinds.PURCHASE)
        if index < len(old):
            was = old[index]
            plain &= (was.kind, was.item, was.reference) == (row.kind, row.item, row.reference)
            plain &= (was.time, was.lead, was.timed) == (row.time, row.lead, row.timed)
            plain &= was.value == row.value or row.kind != kinds.PURCHASE
    return plain


@njit_noalloc
def _unmark_same(
    old_bounds: Array, old: Array, bounds: Array, new: Array, whole: Array, old_mask: Array, mask: Array
) -> None:
    for user in range(len(whole)):
        had, has = old[old_bounds[user] : old_bounds[user + 1]], new[bounds[user] : bounds[user + 1]]
        for index in range(len(had) if len(had) and not whole[user] and _only_gained(had, has) else 0):
            name, joined = _name_of(had[index]), False
            if index and name == _name_of(had[index - 1]):
                joined = mask[bounds[user] + index - 1]
            else:
                for gained in range(len(had), len(has)):
                    joined |= _name_of(has[gained]) == name
            old_mask[old_bounds[user] + index] = mask[bounds[user] + index] = joined


@njit_noalloc
def _survey(rows: Array) -> tuple[int, bool, bool]:
    """How many rows are purchases; whether any is a return; and whether any purchase has no time."""
    purchases, returns, untimed = 0, False, False
    for index in range(len(rows)):
        purchases += rows[index].kind == kinds.PURCHASE
        returns |= rows[index].kind == kinds.RETURN
        untimed |= rows[index].kind == kinds.PURCHASE and not rows[index].timed
    return purchases, returns, untimed


@njit_noalloc
def _find_runs(
    rows: Array, bounds: Array, kept: Array, names: Array, item: Array, runs: Array
) -> tuple[int, int]:
    """List the items of the purchases that were kept, and give the numbers of those and of their runs.

    A run is consecutive lines of one order: its user, name, earliest time and length. `kept` is empty
    without returns, and `names` if all purchases have times.
    """
    lines = count = 0
    for user in range(len(bounds) - 1):
        for index in range(bounds[user], bounds[user + 1]):
            row = rows[index]
            if (
                row.kind != kinds.PURCHASE
                or not (kept[index] if len(kept) else row.value) > 1e-12 * row.value
            ):
                continue
            name = names[index] if len(names) else _name_of(row)
            if count == 0 or runs[0, count - 1] != user or runs[1, count - 1] != name:
                runs[0, count], runs[1, count], runs[2, count], runs[3, count] = user, name, NEVER, 0
                count += 1
            runs[2, count - 1] = min(runs[2, count - 1], row.time - row.lead)
            runs[3, count - 1] += 1
            item[lines] = row.item
            lines += 1
    return lines, count


_SURVEY, _FIND_RUNS = Direct(_survey), Direct(_find_runs)
