"""The orders in users' histories."""

from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array, offsets
from streamcf.ledger.cells import NO_PRODUCTS, products_of
from streamcf.ledger.links import Histories
from streamcf.ledger.returns import kept_quantities


class Orders(NamedTuple):
    """For each of some users (`bounds`), the items that they kept of their orders, oldest order first."""

    bounds: Array
    item: Array  # once in each order
    time: Array  # of the order's first purchase
    starts: Array  # a mask of each order's first line


def orders_of(histories: Histories, products: Array = NO_PRODUCTS) -> Orders:
    """Purchases are one order if they name the same one, or if they name none and have the same time."""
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
    user, stated, reference = user[lines], rows["time"][lines], rows["reference"][lines].astype(np.int64)
    name = np.where(reference != 0, reference, stated)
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
