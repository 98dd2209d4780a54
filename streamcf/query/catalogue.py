"""The catalogue for a reader: which products are on offer, and which of them pass a filter."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import NO_PRODUCTS, products_of
from streamcf.ledger.items import ItemNames
from streamcf.ledger.labels import Labels
from streamcf.ledger.products import Product, products_in
from streamcf.query.filters import Condition, Filter, ValueIndex
from streamcf.store import layout
from streamcf.store.records import Records, Table

_MOST_FILTERS = 64  # whose masks are kept
_MOST_CHANGES = 1_024  # commits by which a kept mask may be behind
_MOST_PRODUCTS = 10_000  # whose fields are kept

_decode_labels = msgspec.msgpack.Decoder(dict[int, Labels]).decode


@dataclass
class _Selection:
    """The products that pass a filter."""

    mask: Array
    items: Array | None  # the same as a list, if they are few
    changes_seen: int


class CatalogueIndex:
    """A product passes a filter if one of its offers does. An offer is a variant, or else the product."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._offers = Table(layout.OFFERS, layout.OFFER_COLUMNS)
        self._selections: dict[Filter, _Selection] = {}
        self._changes: list[Array] = []  # the rows of each commit since `_selections` was last emptied
        self._latest: _Selection | None = None
        self._labels: dict[int, Labels] = {}
        self._labels_position = 0
        self._indexes: dict[str, ValueIndex] = {}
        self._members: dict[int, set[int]] | None = None  # by product, its variants and aliases
        self._described: dict[int, Product] = {}

    @property
    def listed(self) -> Array:
        """The numbers of the products that the catalogue or order lines describe."""
        return np.flatnonzero(self._offers.values[:, layout.LISTED])

    @property
    def products(self) -> Array:
        """Which product each item counts for; see `products_of`."""
        return self._offers.values[:, layout.PRODUCT] if self._records.head.regroupings else NO_PRODUCTS

    def product_of(self, item: int) -> int:
        return int(self._offers.values[item, layout.PRODUCT] or item + 1) - 1

    def follow(self) -> bool:
        """Catch up with the store. Returns whether `listed` may have changed."""
        offers = self._offers
        size = len(offers.values)
        span = self._records.head.journals.get(layout.OFFERS)
        rows = None
        if span and span.continues(offers.position) and self._records.head.items <= size:
            entries = self._records.journal(layout.OFFERS, offers.position)[0]
            if not entries:
                return False
            rows = np.unique(np.frombuffer(b"".join(entries))[:: layout.OFFER_COLUMNS + 1]).astype(np.int64)
            before = offers.values[rows]
        if not offers.follow(self._records):
            return False
        if rows is None or len(self._changes) >= _MOST_CHANGES:
            self._selections, self._changes, self._members, self._described = {}, [], None, {}
            return True
        # The writer sends the rows of all of a product's ids together.
        self._changes.append(rows)
        for item, product in zip(rows.tolist(), before[:, layout.PRODUCT].tolist(), strict=True):
            self._described.pop(item, None)
            if self._members is not None:
                self._members[int(product) - 1].discard(item)
                self._members[self.product_of(item)].add(item)
        return bool((before[:, layout.LISTED] != offers.values[rows, layout.LISTED]).any())

    def allowed(self, wanted: Filter) -> Array:
        """A mask of the available products that pass a filter."""
        selection = self._selections.get(wanted)
        if selection is None:
            selection = self._selections[wanted] = self._select(wanted)
        elif selection.changes_seen < len(self._changes):
            self._update(selection, wanted)
        self._latest = selection
        return selection.mask

    def few_allowed(self, mask: Array) -> Array | None:
        """The items of a mask that `allowed` has just given, unless they are too many to list."""
        return self._latest.items if self._latest and self._latest.mask is mask else None

    def meeting(self, condition: Condition) -> Array:
        """The products that meet a condition, available or not."""
        return products_of(_as_array(set().union(*self._index(condition))), self.products)

    def describe(self, item: int, items: ItemNames) -> dict[str, Any]:
        number = self.product_of(item)
        if number not in self._described:
            if len(self._described) >= _MOST_PRODUCTS:
                del self._described[next(iter(self._described))]
            members = {number, *self._members_of(number)}
            (self._described[number],) = products_in(
                {items.names[each]: self._records.catalogue_entry(each) for each in members}
            )
        return self._described[number].describe(items.names[item])

    def labels(self) -> dict[int, Labels]:
        """Those of each described item. Most queries need none, so they load on demand."""
        entries, _, self._labels_position = self._records.journal(layout.LABELS, self._labels_position)
        for changed in map(_decode_labels, entries):
            for name, index in self._indexes.items():
                for item, labels in changed.items():
                    index.replace(item, self._labels.get(item, Labels()).values(name), labels.values(name))
            self._labels |= changed
        return self._labels

    def _select(self, wanted: Filter) -> _Selection:
        items = self._passing(wanted, None)
        mask = self._empty_mask()
        mask[items] = True
        # A filter that only refuses lets through items that nothing describes, and is seldom narrow.
        few = (wanted.required or wanted.prices) and 16 * len(items) < len(mask)
        return _Selection(mask, np.unique(items).astype(np.uint32) if few else None, len(self._changes))

    def _empty_mask(self) -> Array:
        """Makes room for one more filter. Clearing a narrow one's mask is quicker than making another."""
        if len(self._selections) >= _MOST_FILTERS:
            oldest = self._selections.pop(next(filter(any, self._selections)))  # never the unfiltered one
            if oldest.items is not None:
                oldest.mask[oldest.items] = False
                return oldest.mask
        return np.zeros(len(self._offers.values), bool)

    def _update(self, selection: _Selection, wanted: Filter) -> None:
        rows = np.concatenate(self._changes[selection.changes_seen :])
        items = self._passing(wanted, set(rows.tolist()))
        selection.mask[rows] = False
        selection.mask[items] = True
        if selection.items is not None:
            both = np.union1d(selection.items, items).astype(np.uint32)
            selection.items = both[selection.mask[both]]
        selection.changes_seen = len(self._changes)

    def _passing(self, wanted: Filter, among: set[int] | None) -> Array:
        """The products of the offers that pass, among some rows or all. A product may come more than once."""
        for sets in sorted(map(self._index, wanted.required), key=lambda sets: sum(map(len, sets))):
            among = set().union(*(each if among is None else each & among for each in sets))
        offers = self._offers.values
        if among is None:
            rows = np.flatnonzero(offers[:, layout.UNAVAILABLE] == 0)
        else:
            rows = _as_array(among)
            rows = rows[offers[rows, layout.UNAVAILABLE] == 0]
        for sets in map(self._index, wanted.refused):
            refused = set().union(*(each if among is None else each & among for each in sets))
            rows = rows[~np.isin(rows, _as_array(refused))]
        if wanted.prices:
            prices = offers[rows, layout.PRICE]
            rows = rows[
                (offers[rows, layout.PRICED] > 0)
                & (wanted.prices[0] <= prices)
                & (prices <= wanted.prices[1])
            ]
        return products_of(rows, self.products)

    def _index(self, condition: Condition) -> list[set[int]]:
        labels = self.labels()
        if condition.name not in self._indexes:
            if len(self._indexes) >= _MOST_FILTERS:
                del self._indexes[next(iter(self._indexes))]
            index = self._indexes[condition.name] = ValueIndex()
            for item, each in labels.items():
                index.replace(item, (), each.values(condition.name))
        return self._indexes[condition.name].meeting(condition)

    def _members_of(self, product: int) -> set[int]:
        if self._members is None:
            self._members = defaultdict(set)
            items = np.flatnonzero(self.products)
            for item, number in zip(items.tolist(), products_of(items, self.products).tolist(), strict=True):
                self._members[number].add(item)
        return self._members.get(product, set())


def _as_array(items: set[int]) -> Array:
    return np.fromiter(items, np.int64, len(items))
