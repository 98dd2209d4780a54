"""The signals that rest on how often an item is ordered. They are 0 for a question about new items."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_inline
from streamcf.model.order_rates import HALF_LIVES, ORDERS, rate_of
from streamcf.ranking.inputs import ORDER_COUNT, Evidence, Scratch

_OF_THE_ITEM = ("sales/all time", "sales/64d", "sales/16d", "sales/4d", "sales/1d")
ORDER_SIGNALS = (*_OF_THE_ITEM, "order/chance", "order/wary chance")
# An item's row of `Scratch.sales` has the signals of `_OF_THE_ITEM`, and then these.
_CHANCE, _STAMP = range(len(_OF_THE_ITEM), len(_OF_THE_ITEM) + 2)
_USUAL_LINES = 20  # of an order
_PRIOR_ORDERS = (5.0, 50.0)


@njit_inline
def _fill_rates(evidence: Evidence, item: int, known: Array) -> None:
    """Each half-life's signal compares the item's orders within it to what its all-time share predicts."""
    row, total, now = evidence.sales.table[item], evidence.sales.total, evidence.demand.now
    share = (row[ORDERS] + 1) / (total[ORDERS] + 1)
    known[0] = np.log(1_000 * share) / 2
    for step in range(len(HALF_LIVES)):
        known[1 + step] = 2 * np.log((rate_of(row, now, step) + 1) / (share * rate_of(total, now, step) + 1))
    known[_CHANCE] = _USUAL_LINES * (rate_of(row, now, 0) + 0.5) / (rate_of(total, now, 0) + _USUAL_LINES)
    known[_STAMP] = evidence.stamp


@njit_inline
def fill_order_signals(evidence: Evidence, item: int, scratch: Scratch, signals: Array) -> None:
    """The last two are the share of the cart's orders that held the item, drawn towards its share of all."""
    for signal in range(len(ORDER_SIGNALS)):
        signals[signal] = 0.0
    if len(evidence.sales.table) == 0:
        return
    known = scratch.sales[item]
    if known[_STAMP] != evidence.stamp:
        _fill_rates(evidence, item, known)
    for signal in range(_CHANCE):
        signals[signal] = known[signal]
    users, orders = scratch.cart[0], scratch.cart[1]
    if users:
        together = scratch.votes[scratch.row[item], ORDER_COUNT] * users
        for step, prior in enumerate(_PRIOR_ORDERS):
            signals[_CHANCE + step] = np.log(50 * (together + prior * known[_CHANCE]) / (orders + prior)) / 2
