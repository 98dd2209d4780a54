"""How often each item is ordered: ever, and decayed at a few half-lives.

Demand counts a user once for an item, which suits new items. What goes into the next order depends on how
often an item is bought, repeats included.
"""

import numpy as np

from streamcf.events.kinds import DAY
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.jit import njit_inline, njit_noalloc
from streamcf.model.demand import MOST_SETBACK

HALF_LIVES = tuple(64 * DAY / 4**step for step in range(4))  # each a quarter of the one before

# An item's row has its orders, a time, and for each half-life the sum of 2^(-age / half-life) at that time.
ORDERS, ANCHOR, DECAYED = range(3)
COLUMNS = DECAYED + len(HALF_LIVES)


class OrderRates:
    def __init__(self) -> None:
        self.table = np.zeros((0, COLUMNS))
        self.total = np.zeros(COLUMNS)  # a row for the lines of all items

    def count(self, items: Array, times: Array, sign: float, cover: int) -> None:
        """Add order lines, or take them out. The table then has at least `cover` rows."""
        self.table = grown(self.table, cover)
        _count(self.table, self.total, items.astype(np.int64), np.ascontiguousarray(times, np.int64), sign)


@njit_inline
def rate_of(row: Array, now: float, step: int) -> float:
    """The orders at one half-life. A row may be anchored a little after a clock that has gone back."""
    age = max(now - row[ANCHOR], -MOST_SETBACK)
    return max(row[DECAYED + step], 0.0) * np.exp2(-age / HALF_LIVES[step])  # type: ignore[no-any-return]


@njit_inline
def _add(row: Array, time: int, sign: float) -> None:
    if row[ORDERS] == 0:
        row[ANCHOR] = time
    factor = np.exp2(-abs(time - row[ANCHOR]) / HALF_LIVES[0]) if time != row[ANCHOR] else 1.0
    for column in range(DECAYED, COLUMNS):
        row[column] = row[column] * factor + sign if time > row[ANCHOR] else row[column] + sign * factor
        factor = 0.0 if factor < 1e-15 else (factor * factor) * (factor * factor)
    row[ANCHOR] = max(row[ANCHOR], time)
    row[ORDERS] += sign
    if row[ORDERS] == 0:
        row[:] = 0.0


@njit_noalloc
def _count(table: Array, total: Array, items: Array, times: Array, sign: float) -> None:
    for line in range(len(items)):
        _add(table[items[line]], times[line], sign)
        _add(total, times[line], sign)
