"""One kind of basket list, fetched when first needed and kept until the writer changes it."""

import numpy as np

from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.ragged import Ragged
from streamcf.query.lists import Entries
from streamcf.ranking.inputs import COUNT, NO_BASKET_LISTS, START, Lists
from streamcf.store import layout, lists
from streamcf.store.records import Records, Table

_MOST_ENTRIES = 8_000_000  # about 100 MB; beyond it the cache starts again


class BasketCache:
    """`lists` holds the lists of the items that were last required. It is replaced when its arrays are."""

    def __init__(self, name: str) -> None:
        self._prefix = layout.list_prefix(name)
        self._table = Table(layout.model_journal(name), layout.MODEL_COLUMNS)
        self._clear()

    def follow(self, records: Records) -> None:
        self._records = records
        self._table.follow(records)
        self._current = self._table.values[:, layout.FINGERPRINT]
        self._cover()

    def require(self, items: Array) -> Lists:
        """The cache, with these distinct items' lists up to date."""
        if _ANY_STALE.call(items, self._fetched, self._table.values):
            if self._held > _MOST_ENTRIES:
                self._clear()
                self._cover()
                return self.require(items)
            self._fetch(items[self._fetched[items] != self._current[items]])
        return self.lists

    def entries(self, items: Array) -> Entries:
        """Each entry's weight is its two sums."""
        self.require(items)
        bounds, (others, sums) = self._rows.gather(items)
        return Entries(np.repeat(np.arange(len(items)), np.diff(bounds)), others, sums)

    def _clear(self) -> None:
        self._rows = Ragged(np.uint32, (np.float32, (2,)))
        self._fetched = np.zeros(0)  # by item, the fingerprint of what is here
        self._held = 0
        self.lists = NO_BASKET_LISTS

    def _cover(self) -> None:
        size = len(self._current)
        self._rows.cover(size)
        self._fetched = grown(self._fetched, size)
        if len(self.lists.span) < size:
            self.lists = self.lists._replace(span=grown(self.lists.span, size))

    def _fetch(self, items: Array) -> None:
        rows, span = self._rows, self.lists.span
        bounds, others, values = lists.decode(
            self._records.get_many(layout.all_numbered(self._prefix, items)), 2
        )
        self._held += len(others) - int(rows.length[items].sum())
        rows.assign(items, bounds, others, values)
        self._fetched[items] = self._current[items]
        span[items, START] = rows.start[items]
        span[items, COUNT] = rows.length[items]
        if rows.pools[0] is not self.lists.item:
            span[: len(self._current), START] = rows.start[: len(self._current)]
            self.lists = Lists(span, *rows.pools)


@njit_noalloc
def _any_stale(items: Array, fetched: Array, table: Array) -> bool:
    stale = False
    for item in items:
        stale |= fetched[item] != table[item, layout.FINGERPRINT]
    return stale


_ANY_STALE = Direct(_any_stale)
