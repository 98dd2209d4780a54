"""An order counts once, although an export and the shop's own messages both tell of it.

A copy is an order line that has a `version` but no id. It stands only until the same user has an event with
an id for that order. That is worked out from the rows each time, so it does not matter which arrived first.
"""

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array

_LINES = kinds.table_of(kinds.PURCHASE, kinds.RETURN)
_STATING_AN_ORDER = kinds.table_of(kinds.PURCHASE, kinds.MERGE)


def copies_among(rows: Array) -> Array:
    """The indices of the copies."""
    found = np.flatnonzero(~np.isnan(rows["version"]))
    if len(found):
        unnamed = rows["key"][found] & np.uint64(1) == 0
        found = found[unnamed & _LINES[rows["kind"][found]] & (rows["reference"][found] != 0)]
    return found


def replaced_copies(rows: Array, copies: Array, by: Array | None = None) -> Array:
    """The indices of those copies that give way to other rows, or to those under the mask `by`.

    An exported return stays while its order has a purchase left, since messages may not tell of refunds.
    """
    stating = _STATING_AN_ORDER[rows["kind"]] & (rows["key"] & np.uint64(1) == 1) & (rows["reference"] != 0)
    replacing = stating if by is None else stating & by
    if not len(copies) or not replacing.any():
        return copies[:0]
    orders = mix(rows["user"], rows["reference"].astype(np.uint64))
    replaced = np.isin(orders[copies], orders[replacing])
    if by is None and (returns := rows["kind"][copies] == kinds.RETURN).any():
        bought = stating & (rows["kind"] == kinds.PURCHASE) & (rows["value"] > 0)
        replaced &= ~(returns & np.isin(orders[copies], orders[bought]))
    found: Array = copies[replaced]
    return found


def uncounted_lines(rows: Array, owners: Array, erased: Array) -> Array:
    """A mask of the copies that give way, and of the lines that are in one history twice.

    A line keeps its key wherever it is filed: under its order's id, under its number, or, in a store that
    had format 1, under the customer.
    """
    uncounted = np.zeros(len(rows), bool)
    if not len(copies := copies_among(rows)):
        return uncounted
    uncounted[replaced_copies(rows, copies)] = True
    lines = np.flatnonzero(_LINES[rows["kind"]] & (rows["key"] & np.uint64(1) == 0) & ~erased)
    lines = lines[np.isin(rows["key"][lines], rows["key"][copies])]
    twins = mix(owners[lines], rows["key"][lines])
    # Of each line's twins the first is kept, which is one that gives way if any does.
    order = np.lexsort((~rows["reference"][lines], ~uncounted[lines], twins))
    lines, twins = lines[order], twins[order]
    repeats = np.flatnonzero(twins[1:] == twins[:-1]) + 1
    uncounted[lines[repeats]] = True
    return uncounted
