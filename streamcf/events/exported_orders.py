"""Filing a platform's exported orders where its webhooks will find them.

An export and a webhook name the customer differently, but not the order. So both file an order's lines under
a user that stands for the order, and give that to the customer by a merge. `ledger.copies` then lets the
exported lines give way.
"""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from streamcf.events import kinds
from streamcf.events.batch import Batch, Ids
from streamcf.events.identity import keys_of_ids
from streamcf.kernels.arrays import Array

# The definitions in `consumers/` spell these too.
_BY_ID, _BY_NUMBER = "order:", "order:number:"


def filed_by_order(batch: Batch, ids: Container[str]) -> Batch:
    """The batch with its order lines under their orders, and after them a merge for each order.

    The lines must have their keys already, which stay those of lines under the customer. Orders that are
    not among `ids` go by their number.
    """

    def user_of(order: str) -> str:
        return (_BY_ID if order in ids else _BY_NUMBER) + order

    orders = batch.columns["order"]
    assert isinstance(orders, Ids)
    sold = kinds.table_of(kinds.PURCHASE, kinds.RETURN)[batch.kind]
    lines = np.flatnonzero(sold & orders.present() & batch.timed & ~batch.named)
    # A merge takes what is dated up to it, so it is made from the order's latest line.
    latest_first = lines[np.argsort(batch.time[lines], kind="stable")[::-1]]
    latest = np.sort(latest_first[np.unique(orders.codes[latest_first], return_index=True)[1]])
    filed = batch.take(np.append(np.arange(len(batch)), latest))
    merges = np.arange(len(batch), len(filed))

    users = np.append(batch.user.codes, len(batch.user.names) + orders.codes[latest])
    users[lines] = len(batch.user.names) + orders.codes[lines]
    filed.user = Ids(users, [*batch.user.names, *map(user_of, orders.names)]).take(np.arange(len(filed)))
    filed.item = _without(filed.item, merges)
    filed.columns = {
        name: _without(column, merges) if isinstance(column, Ids) else column
        for name, column in filed.columns.items()
    }
    if isinstance(price := filed.columns.get("price"), np.ndarray):
        price[merges] = np.nan
    filed.kind[merges], filed.value[merges] = kinds.MERGE, 0.0
    filed.key[merges] = keys_of_ids(orders.take(latest).tolist())
    filed.details |= {
        row: {"into": customer}
        for row, customer in zip(merges.tolist(), batch.user.take(latest).tolist(), strict=True)
    }
    # A webhook's merge that is dated like the lines must win: as a later version of this merge if it names
    # the order by id, and as the earlier of the two if it names it by number.
    version = np.full(len(filed), np.nan)
    version[lines], version[merges] = 0, np.maximum(batch.time[latest] - 1, 0)
    filed.time[merges] += 1
    filed.columns["version"] = version
    filed.named[lines] = filed.named[merges] = True
    cancelled = [(user_of(order), order) for _, order in batch.cancelled]
    return replace(filed, rejected=batch.rejected, cancelled=cancelled)


def filed_by_customer(batch: Batch) -> Batch:
    """Undoes `filed_by_order`, for those who follow no merges."""
    version = batch.columns.get("version")
    if not isinstance(version, np.ndarray) or not ((version == 0) & (batch.key % 2 == 0)).any():
        return batch
    merges = np.flatnonzero((batch.kind == kinds.MERGE) & ~np.isnan(version))
    customers = {
        order: batch.details[row]["into"]
        for row, order in zip(merges.tolist(), batch.user.take(merges).tolist(), strict=True)
        if order.startswith(_BY_ID)
    }
    if not customers:
        return batch
    users = Ids(batch.user.codes, [customers.get(name, name) for name in batch.user.names])
    is_order = np.array([name in customers for name in batch.user.names])[batch.user.codes]
    return replace(batch, user=users).take(np.flatnonzero(~is_order | (batch.kind != kinds.MERGE)))


def _without(ids: Ids, rows: Array) -> Ids:
    codes = ids.codes.copy()
    codes[rows] = len(ids.names)
    return Ids(codes, [*ids.names, ""])
