"""Keeps the catalogue, and the tables of it that readers filter by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf.events.batch import Batch
from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.catalogue import (
    LINK_FIELDS,
    Entry,
    event_count,
    lost_to_imports,
    newer_statements,
    statements_of,
    values_of,
)
from streamcf.ledger.cells import NO_PRODUCTS, products_of
from streamcf.ledger.items import ItemNames
from streamcf.ledger.labels import Labels, labels_of
from streamcf.ledger.products import Product, is_firm, is_offered, linked_ids, products_in
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.records import Table
from streamcf.writer.event_log import EventLog
from streamcf.writer.names import Sources

_DESCRIBED, _IMPLIED = 1, 2  # in the column `LISTED`: a catalogue speaks of the product, or only order lines
_STOCK_FIELDS = {"available", "published", "price"}  # no label and no model rests on these


class CatalogueChanges(NamedTuple):
    described: dict[int, dict[str, Any]]  # the fields of the items that changed, if they were asked for
    products: Array  # see `products_of`


class CatalogueWriter:
    """Not thread-safe: callers hold their generation's lock."""

    def __init__(self, database: Database, items: ItemNames, log: EventLog, sources: Sources) -> None:
        self._database, self._items, self._log, self._sources = database, items, log, sources
        self.entries = database.catalogue()
        self._offers = Table(layout.OFFERS, layout.OFFER_COLUMNS)
        self._offers.follow(database)
        self._changed = set(self.entries)
        self.products = self._frozen_products()
        # By item, those whose entries name it as a group or an alias.
        self._named_by: dict[int, set[int]] = defaultdict(set)
        for item, entry in self.entries.items():
            for other in self._linked(entry):
                self._named_by[other].add(item)
        self._counted_at: tuple[int, int] | None = None  # the items and purchased items that were counted

    def record(self, batch: Changeset, events: Batch, sources: Array) -> int:
        """Take `item` events; returns how many of them say anything new."""
        named = events.item.take(np.arange(len(events)))
        items = self._items.intern(named.names)[named.codes]
        # One update that is dated ahead must not outrank those that really come after it.
        times = events.time if events.lead is None else events.time - events.lead
        columns = (column.tolist() for column in (items, times, events.key, sources))
        updates = [
            (item, statements_of(events.details[row], *origin))
            for row, (item, *origin) in enumerate(zip(*columns, strict=True))
        ]
        return self.update(batch, updates)

    def update(self, batch: Changeset, updates: list[tuple[int, Entry]]) -> int:
        """Take statements about items; returns how many of the updates say anything new."""
        before: dict[int, Entry] = {}
        taken: list[int] = []
        described = set()  # the items of which more than the stock is stated
        superseded, undoable = [], self._sources.undoable.tolist()
        for item, stated in updates:
            entry = self.entries.setdefault(item, {})
            newer = newer_statements(entry, stated)
            if lost := lost_to_imports(entry, stated, newer, undoable):
                superseded.append((item, lost))
            if newer:
                before.setdefault(item, dict(entry))
                if not entry or newer.keys() - _STOCK_FIELDS:
                    described.add(item)
                entry.update(newer)
                taken.append(item)
        self._log.superseded.keep_statements(batch, superseded)
        if not before:
            return 0
        # A feed without times restates its lines, which moves their times on and is otherwise no news.
        news = {item for item, entry in before.items() if _content(entry) != _content(self.entries[item])}
        applied = sum(item in news for item in taken)
        standing = sum(event_count(self.entries[item]) - event_count(entry) for item, entry in before.items())
        for item in before:
            batch.put(layout.numbered(layout.CATALOGUE, item), msgspec.msgpack.encode(self.entries[item]))
        unlinked = self._relink(before)
        # Between linked ids, times decide too.
        linked = {item for item in before if self._is_linked(item)}
        relisted = self._publish(batch, news | linked | unlinked, described & (news | linked) | unlinked)
        self._log.count_catalogue_events(applied, standing, for_models=relisted)
        return applied

    def take_changes(self, with_fields: bool) -> CatalogueChanges:
        changed, self._changed = self._changed, set()
        self._count_products()
        described = {}
        for item in changed if with_fields else ():
            if not self._is_linked(item):
                described[item] = values_of(self.entries.get(item, {}))
        for product, _ in self._products_around(changed if with_fields else ()):
            for name in product.stands_for:
                described[self._items.numbers[name]] = product.describe(name) if name == product.item else {}
        return CatalogueChanges(described, self.products)

    def _linked(self, entry: Entry) -> list[int]:
        if LINK_FIELDS.isdisjoint(entry):
            return []
        names = list(filter(None, linked_ids(entry)))
        if any(name not in self._items.numbers for name in names):
            self._items.intern(names)
        return [self._items.numbers[name] for name in names]

    def _is_linked(self, item: int) -> bool:
        return bool(self._named_by.get(item)) or not LINK_FIELDS.isdisjoint(self.entries.get(item, ()))

    def _relink(self, before: dict[int, Entry]) -> set[int]:
        """Bring `_named_by` up to date. Returns the items that an entry no longer names."""
        unlinked = set()
        for item, entry in before.items():
            named = self._linked(self.entries[item])
            for other in set(self._linked(entry)).difference(named):
                self._named_by[other].discard(item)
                unlinked.add(other)
            for other in named:
                self._named_by[other].add(item)
        return unlinked

    def _products_around(self, items: Iterable[int]) -> Iterator[tuple[Product, set[int]]]:
        """The products of all ids that any link joins to the items, each with those joined ids."""
        seen: set[int] = set()
        for item in filter(self._is_linked, items):
            if item in seen:
                continue
            joined = {item}
            waiting = [item]
            while waiting:
                current = waiting.pop()
                found = {*self._linked(self.entries.get(current, {})), *self._named_by.get(current, ())}
                waiting += found - joined
                joined |= found
            seen |= joined
            entries = {self._items.names[each]: self.entries.get(each, {}) for each in joined}
            for product in products_in(entries):
                yield product, joined

    def _publish(self, batch: Changeset, changed: set[int], described: set[int]) -> bool:
        """Write the items' rows of offers, and the labels of the `described` ones.

        Returns whether there is news for a compaction.
        """
        rows: dict[int, tuple[float, ...]] = {}
        labels: dict[int, Labels] = {}
        for item in changed:
            if not self._is_linked(item):
                entry = self.entries.get(item, {})
                rows[item] = _row(entry, bool(entry) and (_DESCRIBED if is_firm(entry) else _IMPLIED), 0)
                if item in described:
                    labels[item] = labels_of(entry)
        for product, joined in self._products_around(changed):
            relabel = not joined.isdisjoint(described)
            number = self._items.numbers[product.item]
            for name, named in product.stands_for.items():
                item = self._items.numbers[name]
                listed = item == number and (_DESCRIBED if product.is_described else _IMPLIED)
                rows[item] = _row(product.offers.get(name), listed, 0 if item == number else number + 1)
                if relabel:
                    labels[item] = labels_of(product.entry_of(name) if name == named else {})
        if labels:
            self._database.append(
                batch, layout.LABELS, msgspec.msgpack.encode(labels), lambda: self._all_labels(labels)
            )
            self._changed.update(labels)
        relisted = bool(rows) and self._write_offers(batch, rows)
        return relisted or bool(labels)

    def _write_offers(self, batch: Changeset, rows: dict[int, tuple[float, ...]]) -> bool:
        """Returns whether any item is listed or grouped otherwise than before."""
        changed = np.array(list(rows))
        offers = self._offers.values = grown(self._offers.values, len(self._items))
        before = offers[changed]
        offers[changed] = list(rows.values())
        self._database.update_table(batch, layout.OFFERS, offers[: len(self._items)], changed)
        differs = before != offers[changed]
        regrouped = changed[differs[:, layout.PRODUCT]]
        if len(regrouped):
            self.products = self._frozen_products()
            self._database.head.regroupings += 1
            if self._log.used_items[regrouped[regrouped < len(self._log.used_items)]].any():
                self._log.regroup()
        relisted = bool(len(regrouped) or differs[:, layout.LISTED].any())
        if relisted:
            self._counted_at = None
        return relisted

    def _frozen_products(self) -> Array:
        """A copy, which a compaction may use without the lock."""
        products = self._offers.values[:, layout.PRODUCT]
        return products.copy() if products.any() else NO_PRODUCTS

    def _all_labels(self, changed: dict[int, Labels]) -> bytes:
        labels: dict[int, Any] = {}
        for entry in self._database.journal(layout.LABELS)[0]:
            labels |= msgspec.msgpack.decode(entry, type=dict[int, msgspec.Raw])
        return msgspec.msgpack.encode(labels | changed)

    def _count_products(self) -> None:
        """How many products there are, how many were ordered, and how many of those a catalogue knows."""
        state = len(self._items), int(np.count_nonzero(self._log.purchased_items))
        if state == self._counted_at:
            return
        self._counted_at = state
        ordered = np.zeros(len(self._items), bool)
        ordered[products_of(np.flatnonzero(self._log.purchased_items), self.products)] = True
        described = self._offers.values[: len(ordered), layout.LISTED] == _DESCRIBED
        self._database.head.catalogue = {
            "products": len(ordered) - int(np.count_nonzero(self.products)),
            "ordered": int(np.count_nonzero(ordered)),
            "known": int(np.count_nonzero(described & ordered[: len(described)])),
        }


def _row(offer: Entry | None, listed: int, product: int) -> tuple[float, ...]:
    """An id that is no offer, such as an alias or a product that has variants, counts as unavailable."""
    price = offer.get("price") if offer else None
    unavailable = offer is None or not is_offered(offer)
    return listed, unavailable, price is not None, price.value if price else 0.0, product


def _content(entry: Entry) -> dict[str, tuple[int, Any]]:
    return {name: (statement.key, statement.value) for name, statement in entry.items()}
