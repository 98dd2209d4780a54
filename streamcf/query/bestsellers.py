"""Each item's orders, ever or in the last so many days."""

from typing import NamedTuple

import numpy as np

from streamcf.events.kinds import DAY, SECOND
from streamcf.kernels.arrays import Array
from streamcf.store import sales
from streamcf.store.records import Records, Table

_MOST_PERIODS = 8  # that are cached
_HEAD = 1_000


class Ranking(NamedTuple):
    orders: Array  # by item
    sold: Array  # the items with any
    head: Array  # a few that have more than all the others


class _WholeHours(NamedTuple):
    """The orders in some hours that are over, which hold until the revision changes."""

    revision: bytes | None
    first: int
    end: int
    orders: Array


class Bestsellers:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._totals = Table(sales.TOTALS, 1)
        self._whole_hours: dict[float, _WholeHours] = {}
        self._rankings: dict[float | None, Ranking] = {}
        self._state = -1, -1

    def ranking(self, days: float | None) -> Ranking:
        head = self._records.head
        if self._state != (head.compactions, head.items) or len(self._rankings) > _MOST_PERIODS:
            self._state, self._rankings = (head.compactions, head.items), {}
        if days not in self._rankings:
            self._totals.follow(self._records)
            orders = self._totals.values[: head.items, 0].copy() if days is None else self._recent(days)
            sold = np.flatnonzero(orders).astype(np.uint32)
            bar = np.partition(orders[sold], -_HEAD)[-_HEAD] if len(sold) > _HEAD else 0
            self._rankings[days] = Ranking(orders, sold, sold[orders[sold] > bar])
        return self._rankings[days]

    def _recent(self, days: float) -> Array:
        """The period ends at the store's newest event, and leaves out the second at which it begins."""
        now, revision = self._records.head.overview.now, self._records.get(sales.REVISION)
        since = now - int(days * DAY)
        first, last = sales.hour_of(since) + 1, sales.hour_of(now)
        end = max(last + 1 - sales.OPEN_HOURS, first)
        known = self._whole_hours.pop(days, None)
        if known is None or known.revision != revision or not known.first <= first <= known.end <= end:
            known = _WholeHours(revision, first, first, np.zeros(0))
        orders = self._count(np.arange(known.end, end)) - self._count(np.arange(known.first, first))
        orders[: len(known.orders)] += known.orders
        self._whole_hours = dict(list(self._whole_hours.items())[-_MOST_PERIODS:])
        self._whole_hours[days] = _WholeHours(revision, first, end, orders)
        edges = self._count(np.append(first - 1, np.arange(end, last + 1)), after=since // SECOND)
        return orders + edges  # type: ignore[no-any-return]

    def _count(self, hours: Array, after: int = -1) -> Array:
        orders = np.zeros(self._records.head.items)
        for some in np.array_split(hours, 1 + len(hours) // 256):
            lines = sales.read_hours(self._records, some)
            np.add.at(orders, sales.items_of(lines[sales.seconds_of(lines) > after]), 1.0)
        return orders
