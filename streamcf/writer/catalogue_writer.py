"""Keeps the catalogue, and the tables of it that readers filter by."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf.events.batch import Batch
from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.catalogue import Entry, event_count, newer_statements, statements_of, values_of
from streamcf.ledger.cells import NO_PRODUCTS
from streamcf.ledger.items import ItemNames
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.records import Table
from streamcf.writer.event_log import EventLog


class CatalogueChanges(NamedTuple):
    described: dict[int, dict[str, Any]]  # the fields of the items that changed, if they were asked for
    products: Array  # see `products_of`


class CatalogueWriter:
    """Not thread-safe: callers hold their generation's lock."""

    def __init__(self, database: Database, items: ItemNames, log: EventLog) -> None:
        self._database, self._items, self._log = database, items, log
        self.entries = database.catalogue()
        self._offers = Table(layout.OFFERS, layout.OFFER_COLUMNS)
        self._offers.follow(database)
        self._changed = set(self.entries)
        self._products = self._frozen_products()

    def record(self, batch: Changeset, events: Batch, sources: Array) -> int:
        """Take `item` events; returns how many of them say anything new."""
        named = events.item.take(np.arange(len(events)))
        items = self._items.intern(named.names)[named.codes]
        columns = (column.tolist() for column in (items, events.time, events.key, sources))
        updates = [
            (item, statements_of(events.details[row], *origin))
            for row, (item, *origin) in enumerate(zip(*columns, strict=True))
        ]
        return self.update(batch, updates)

    def update(self, batch: Changeset, updates: list[tuple[int, Entry]]) -> int:
        """Take statements about items; returns how many of the updates say anything new."""
        before: dict[int, Entry] = {}
        taken: list[int] = []
        for item, stated in updates:
            entry = self.entries.setdefault(item, {})
            if newer := newer_statements(entry, stated):
                before.setdefault(item, dict(entry))
                entry.update(newer)
                taken.append(item)
        if not before:
            return 0
        # A feed without times restates its lines, which moves their times on and is otherwise no news.
        news = {item for item, entry in before.items() if _content(entry) != _content(self.entries[item])}
        applied = sum(item in news for item in taken)
        standing = sum(event_count(self.entries[item]) - event_count(entry) for item, entry in before.items())
        self._log.count_catalogue_events(applied, standing)
        for item in before:
            batch.put(layout.numbered(layout.CATALOGUE, item), msgspec.msgpack.encode(self.entries[item]))
        if news:
            self._publish(batch, sorted(news))
        return applied

    def take_changes(self, with_fields: bool) -> CatalogueChanges:
        changed, self._changed = self._changed, set()
        described = {item: values_of(self.entries[item]) for item in changed if with_fields}
        return CatalogueChanges(described, self._products)

    def _publish(self, batch: Changeset, changed: list[int]) -> None:
        rows = np.array([self._offer(values_of(self.entries[item])) for item in changed], float)
        offers = self._offers.values = grown(self._offers.values, len(self._items))
        regrouped = np.array(changed)[offers[changed, layout.PRODUCT] != rows[:, layout.PRODUCT]]
        offers[changed] = rows
        self._database.update_table(batch, layout.OFFERS, offers[: len(self._items)], np.array(changed))
        self._database.append(batch, layout.LABELS, self._labels(changed), lambda: self._labels(self.entries))
        self._changed.update(changed)
        if len(regrouped):
            self._products = self._frozen_products()
            self._database.head.regroupings += 1
            if self._log.used_items[regrouped[regrouped < len(self._log.used_items)]].any():
                self._log.regroup()

    def _offer(self, fields: dict[str, Any]) -> tuple[float, ...]:
        product = int(self._items.intern([fields["group"]])[0]) + 1 if fields.get("group") else 0
        withdrawn = not (fields.get("available", True) and fields.get("published", True))
        return 1, withdrawn, "price" in fields, fields.get("price", 0), product

    def _frozen_products(self) -> Array:
        """A copy, which a compaction may use without the lock."""
        products = self._offers.values[:, layout.PRODUCT]
        return products.copy() if products.any() else NO_PRODUCTS

    def _labels(self, items: Iterable[int]) -> bytes:
        fields = {item: values_of(self.entries[item]) for item in items}
        return msgspec.msgpack.encode(
            {item: (each.get("title", ""), each.get("categories", ())) for item, each in fields.items()}
        )


def _content(entry: Entry) -> dict[str, tuple[int, Any]]:
    return {name: (statement.key, statement.value) for name, statement in entry.items()}
