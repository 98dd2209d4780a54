"""The catalogue for a reader: what is on offer, at what price, in which categories."""

from collections import defaultdict

import msgspec
import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import NO_PRODUCTS
from streamcf.store import layout
from streamcf.store.records import Records, Table

Filter = tuple[frozenset[str] | None, float | None, float | None]  # categories, lowest and highest price

_MOST_FILTERS = 64


class CatalogueIndex:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._offers = Table(layout.OFFERS, layout.OFFER_COLUMNS)
        self._masks: dict[Filter, Array] = {}
        self._labels: dict[int, tuple[str, list[str]]] = {}
        self._members: dict[str, set[int]] = defaultdict(set)
        self._position = 0

    @property
    def listed(self) -> Array:
        """The numbers of the items that the catalogue describes."""
        return np.flatnonzero(self._offers.values[:, layout.LISTED])

    @property
    def products(self) -> Array:
        """Which product each item counts for; see `products_of`."""
        return self._offers.values[:, layout.PRODUCT] if self._records.head.regroupings else NO_PRODUCTS

    def follow(self) -> bool:
        """Gives whether anything changed."""
        changed = self._offers.follow(self._records)
        if changed:
            self._masks = {}
        return changed

    def allowed(self, wanted: Filter) -> Array:
        """A mask of the available items that pass a filter."""
        mask = self._masks.get(wanted)
        if mask is None:
            (categories, lowest, highest), offers = wanted, self._offers.values
            mask = offers[:, layout.UNAVAILABLE] == 0
            if categories is not None:
                mask &= self.in_categories(categories)
            if lowest is not None:
                mask &= (offers[:, layout.PRICED] > 0) & (offers[:, layout.PRICE] >= lowest)
            if highest is not None:
                mask &= (offers[:, layout.PRICED] > 0) & (offers[:, layout.PRICE] <= highest)
            if len(self._masks) >= _MOST_FILTERS:
                del self._masks[next(iter(self._masks))]
            self._masks[wanted] = mask
        return mask

    def in_categories(self, categories: frozenset[str]) -> Array:
        self.labels()
        mask = np.zeros(len(self._offers.values), bool)
        for category in categories & self._members.keys():
            mask[list(self._members[category])] = True
        return mask

    def labels(self) -> dict[int, tuple[str, list[str]]]:
        """Each described item's title and categories. Most queries need neither, so they load on demand."""
        entries, _, self._position = self._records.journal(layout.LABELS, self._position)
        for entry in entries:
            for item, label in msgspec.msgpack.decode(entry).items():
                for category in self._labels.get(item, ("", ()))[1]:
                    self._members[category].discard(item)
                for category in label[1]:
                    self._members[category].add(item)
                self._labels[item] = label
        return self._labels
