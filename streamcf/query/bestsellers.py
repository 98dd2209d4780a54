"""Each item's orders, ever or in the last so many days. Once counted, only the changes are followed."""

import numpy as np

from streamcf.events.kinds import DAY, SECOND
from streamcf.kernels.arrays import Array, grown
from streamcf.model import order_rates
from streamcf.store import sales
from streamcf.store.records import Records, Table

_MOST_PERIODS = 8  # that are kept
_HEAD = 1_000
_NO_ITEMS = np.zeros(0, np.int64)


class Ranking:
    def __init__(self) -> None:
        self.orders = np.zeros(0)  # by item
        self.head = np.zeros(0, np.uint32)  # a few items that have more than all the others
        self._bar = 0.0  # the most orders of any other item

    @property
    def sold(self) -> Array:
        """The items with any order."""
        return np.flatnonzero(self.orders).astype(np.uint32) if self._bar else self.head

    def _review(self, changed: Array | None) -> None:
        """Bring the head up to date with some items' orders, or with all."""
        if changed is not None:
            items = np.union1d(self.head, changed[self.orders[changed] > self._bar])
            self.head = items[self.orders[items] > self._bar].astype(np.uint32)
            if len(self.head) < 4 * _HEAD and (len(self.head) > _HEAD // 10 or not self._bar):
                return
        sold = np.flatnonzero(self.orders).astype(np.uint32)
        self._bar = np.partition(self.orders[sold], -_HEAD)[-_HEAD] if len(sold) > _HEAD else 0.0
        self.head = sold[self.orders[sold] > self._bar]


class _Ever(Ranking):
    def __init__(self) -> None:
        super().__init__()
        self._totals = Table(sales.TOTALS, order_rates.COLUMNS)

    def follow(self, records: Records) -> None:
        self._totals.follow(records)
        self.orders = self._totals.values[:, order_rates.ORDERS]
        self._review(self._totals.changed)


class _Period(Ranking):
    """It ends at the store's newest event, and leaves out the second at which it begins."""

    def __init__(self, days: float) -> None:
        super().__init__()
        self._length = int(days * DAY)
        # The hours from `_first` up to `_end` are over and count whole, until the revision changes.
        self._revision: bytes | None = b""
        self._first = self._end = 0
        self._edges = _NO_ITEMS  # the items of the lines in the hours around those

    def follow(self, records: Records) -> None:
        now, revision = records.head.overview.now, records.get(sales.REVISION)
        since = now - self._length
        first, last = sales.hour_of(since) + 1, sales.hour_of(now)
        end = max(last + 1 - sales.OPEN_HOURS, first)
        afresh = revision != self._revision or not self._first <= first <= self._end <= end
        if afresh:
            self.orders, self._edges, self._first, self._end = np.zeros(0), _NO_ITEMS, first, first
        self.orders = grown(self.orders, records.head.items)
        lines = sales.read_hours(records, np.append(first - 1, np.arange(end, last + 1)))
        edges = sales.items_of(lines[sales.seconds_of(lines) > since // SECOND])
        np.add.at(self.orders, self._edges, -1.0)
        np.add.at(self.orders, edges, 1.0)
        changed = [edges]  # an item that only loses orders cannot join the head
        for hours, sign in ((np.arange(self._end, end), 1.0), (np.arange(self._first, first), -1.0)):
            for some in np.array_split(hours, 1 + len(hours) // 256):
                items = sales.items_of(sales.read_hours(records, some))
                np.add.at(self.orders, items, sign)
                changed += [items] if sign > 0 and not afresh else []
        self._revision, self._first, self._end, self._edges = revision, first, end, edges
        self._review(None if afresh else np.concatenate(changed))


class Bestsellers:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._rankings: dict[float | None, tuple[_Ever | _Period, object]] = {}  # the latest asked for last

    def ranking(self, days: float | None) -> Ranking:
        head = self._records.head
        known = self._rankings.pop(days, None)
        ranking, followed = known or (_Ever() if days is None else _Period(days), None)
        if followed != (head.compactions, head.items):
            ranking.follow(self._records)
        if len(self._rankings) >= _MOST_PERIODS:
            del self._rankings[next(iter(self._rankings))]
        self._rankings[days] = ranking, (head.compactions, head.items)
        return ranking
