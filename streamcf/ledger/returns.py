"""Which purchases a return takes back."""

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc

GRACE = kinds.DAY  # clocks and time zones may date a return this much before its purchase


def kept_quantities(rows: Array, cell: Array) -> Array:
    """Each row's value, less what returns have taken back of it. `cell` numbers each row's user and item.

    A return that names an order with purchases of its item takes back those alone. Any other takes back
    the latest purchases that were made no later than a day after it. What it cannot match is dropped.
    """
    kind, kept = rows["kind"], rows["value"].copy()
    returned = np.isin(cell, cell[kind == kinds.RETURN])
    lines = np.flatnonzero(returned & ((kind == kinds.PURCHASE) | (kind == kinds.RETURN)))
    is_return, order = kind[lines] == kinds.RETURN, rows["reference"][lines]
    time = rows["time"][lines] + GRACE * is_return
    of_order = cell[lines] << 32 | order
    matched = is_return & (order != 0) & np.isin(of_order, of_order[~is_return])
    key = rows["key"][lines]
    by_order = np.lexsort((key, time, is_return, of_order))
    by_order = by_order[(matched | ~is_return)[by_order]]
    by_time = np.lexsort((key, is_return, time, cell[lines]))
    by_time = by_time[~matched[by_time]]
    for turn, group in ((by_order, of_order), (by_time, cell[lines])):
        _take_back(lines[turn], group[turn], is_return[turn], kept, np.empty(len(turn), np.int64))
    return kept


def with_their_returns(rows: Array, leaving: Array) -> Array:
    """A mask of rows, widened to the returns that name the order of a purchase under it. Left behind, those
    would take back other purchases."""
    kind, lines = (
        rows["kind"],
        mix(rows["user"], rows["reference"].astype(np.uint64) << np.uint64(32) | rows["item"]),
    )
    of_order = rows["reference"] != 0
    gone = np.setdiff1d(
        lines[leaving & (kind == kinds.PURCHASE) & of_order], lines[~leaving & (kind == kinds.PURCHASE)]
    )
    widened: Array = leaving | ((kind == kinds.RETURN) & np.isin(lines, gone))
    return widened


@njit_noalloc
def _take_back(lines: Array, group: Array, is_return: Array, kept: Array, stack: Array) -> None:
    """Within each group, let each return take from the purchases before it, the latest first."""
    depth = 0
    for position, line in enumerate(lines):
        if position and group[position] != group[position - 1]:
            depth = 0
        if not is_return[position]:
            stack[depth] = line
            depth += 1
            continue
        owed = kept[line]
        while depth and owed > 0:
            purchase = stack[depth - 1]
            taken = min(owed, kept[purchase])
            kept[purchase] -= taken
            owed -= taken
            depth -= kept[purchase] == 0
