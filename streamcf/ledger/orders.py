"""The orders in users' histories."""

from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array, offsets
from streamcf.ledger.cells import NO_PRODUCTS, products_of
from streamcf.ledger.links import Histories
from streamcf.ledger.returns import kept_quantities

# Events without a time are stamped a microsecond apart within a call, and a call takes longer than this.
_TOGETHER = 100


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
    kind, kept = rows["kind"], rows["value"]
    if not (kind == kinds.PURCHASE).any():
        return Orders(np.zeros_like(bounds), np.zeros(0, np.uint32), np.zeros(0, np.int64), np.zeros(0, bool))
    user = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    item = products_of(rows["item"], products)
    if (kind == kinds.RETURN).any():
        kept = kept_quantities(rows, np.unique(user << 32 | item, return_inverse=True)[1])
    lines = np.flatnonzero(kind == kinds.PURCHASE)
    lines = lines[kept[lines] > 1e-12 * rows["value"][lines]]
    name = order_names(rows, user)[lines]
    user, stated = user[lines], rows["time"][lines]
    runs = np.flatnonzero(np.append(True, (name[1:] != name[:-1]) | (user[1:] != user[:-1]))[: len(lines)])
    _, first, order = np.unique(mix(user[runs], name[runs]), return_index=True, return_inverse=True)
    order = order.repeat(np.diff(runs, append=len(lines)))
    buyer, time = user[runs[first]], np.full(len(first), np.iinfo(np.int64).max)
    np.minimum.at(time, order, stated - rows["lead"][lines])
    by_time = np.lexsort((name[runs[first]], time, buyer))
    keys = np.sort(by_time.argsort()[order] << 32 | item[lines])
    keys = keys[np.diff(keys, prepend=-1) != 0]
    order = by_time[keys >> 32]
    counts = np.bincount(buyer[order], minlength=len(bounds) - 1)
    return Orders(offsets(counts), keys.astype(np.uint32), time[order], np.diff(order, prepend=-1) != 0)
