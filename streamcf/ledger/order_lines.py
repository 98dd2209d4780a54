"""A later import of the same order and item replaces the earlier one, and a cancelled order takes it back."""

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array

_OF_ORDERS = kinds.table_of(kinds.PURCHASE, kinds.RETURN, kinds.CANCELLATION)


def is_order_line(rows: Array, imported_at: Array) -> Array:
    """A mask of the imported lines that have an order and a time, and no id to settle their versions.

    `imported_at` has, by source, when its import began, or 0 if it is none.
    """
    lines: Array = _OF_ORDERS[rows["kind"]] & (rows["reference"] != 0) & (imported_at[rows["source"]] > 0)
    lines &= rows["timed"] & (rows["key"] & np.uint64(1) == 0)
    return lines


def replaced_lines(lines: Array, imported_at: Array) -> Array:
    """A mask of those order lines that a later import replaces or cancels, and of the cancellations."""
    began, kind = imported_at[lines["source"]], lines["kind"]
    order = mix(lines["user"], lines["reference"].astype(np.uint64))
    # One order may have several refunds of an item, each at its own time.
    line = mix(order + kind, lines["item"].astype(np.uint64), lines["time"] * (kind == kinds.RETURN))
    cancels = kind == kinds.CANCELLATION
    replaced: Array = cancels | (began < _latest(line, began)) | (began < _latest(order, began * cancels))
    return replaced


def _latest(keys: Array, times: Array) -> Array:
    """For each row, the latest time among the rows with its key."""
    groups, latest = np.unique(keys, return_inverse=True)[1], np.zeros(len(keys), np.int64)
    np.maximum.at(latest, groups, times)
    found: Array = latest[groups]
    return found
