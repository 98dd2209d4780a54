"""Writes one model's changed lists, and the figures that go with them, in the same commit."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from streamcf.kernels.arrays import Array, grown, split_by_cost
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import LEAST_WEIGHT, PRECISION
from streamcf.model.basket_lists import BasketRows
from streamcf.model.model import Model
from streamcf.store import layout, lists
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.list_files import ListFile
from streamcf.store.records import Table


class Publisher:
    def __init__(self, name: str, database: Database, threads: Threads) -> None:
        self._name, self._database, self._threads = name, database, threads
        self.file: ListFile | None = None  # if readers are to map these lists
        self._prefix = layout.list_prefix(name)
        self._table = Table(layout.model_journal(name), layout.MODEL_COLUMNS)
        self._table.follow(database)  # so that after a restart, only lists that differ are written
        self._changed = np.zeros(0, np.int64)
        self._items = len(self._table.values)
        self._first = True

    def stage(self, batch: Changeset, model: Model, items: int, dirty: Array, rewritten: Array) -> None:
        """The slow half, which needs no lock."""
        table = self._table.values = grown(self._table.values, items)
        if self._first:
            dirty = np.arange(items)
            if not self._database.head.membership.source:  # a replica keeps the lists it has received
                rewritten = dirty
        self._first, self._items = False, items
        rewritten = self._put(batch, model.lists, rewritten, rewritten)
        table[dirty, layout.ROW_FACTOR] = model.row_factor[dirty]
        table[dirty, layout.COLUMN_FACTOR] = model.column_factor[dirty]
        table[dirty, layout.MEAN] = model.means[dirty]
        changed = np.zeros(items, bool)
        changed[dirty] = changed[rewritten] = True
        self._changed = np.flatnonzero(changed)
        self._tidy_file(batch)

    def publish(self, batch: Changeset, model: Model) -> layout.ModelState:
        extras = model.extras | self._database.head.membership.extras.get(self._name, {})
        return layout.ModelState(model.scale, model.precision, model.least, self._update_table(batch), extras)

    def stage_rows(self, batch: Changeset, changed: Iterable[BasketRows], items: int) -> None:
        """As `stage`, for basket lists, which have no figures and are not kept in memory."""
        self._table.values = grown(self._table.values, items)
        written = [
            self._put(batch, lists.as_rows(*rows[1:]), np.arange(len(rows.source_item)), rows.source_item)
            for rows in changed
        ]
        self._items, self._changed = items, np.sort(np.concatenate([np.zeros(0, np.int64), *written]))
        self._tidy_file(batch)

    def publish_rows(self, batch: Changeset) -> layout.ModelState:
        return layout.ModelState(1.0, PRECISION, LEAST_WEIGHT, self._update_table(batch), {})

    def receive(self, batch: Changeset, source_items: Array, rows: Ragged, items: int, afresh: bool) -> None:
        """Stage lists computed elsewhere, one for each source item. With `afresh`, all others go."""
        table = self._table.values = grown(self._table.values, items)
        dropped = np.flatnonzero(table[: items if afresh else 0, layout.FINGERPRINT])
        for item in dropped.tolist():
            batch.delete(layout.numbered(self._prefix, item))
        table[dropped, layout.FINGERPRINT] = 0.0
        written = self._put(batch, rows, np.arange(len(source_items)), source_items)
        self._items, self._changed = items, np.union1d(dropped, written)
        self._tidy_file(batch)

    def publish_received(self, batch: Changeset) -> None:
        head, filled = self._database.head, self._update_table(batch)
        if state := head.models.get(self._name):
            state.lists, state.extras = filled, state.extras | head.membership.extras.get(self._name, {})

    def withdraw(self, batch: Changeset) -> None:
        """Delete a model that the configuration no longer names."""
        batch.delete_range(self._prefix, layout.prefix_end(self._prefix))
        self._database.restart(batch, self._table.name, b"")
        self._database.head.list_files.pop(self._name, None)

    def _put(self, batch: Changeset, source: Ragged, rows: Array, source_items: Array) -> Array:
        """Write the rows that differ from the stored lists, and give their source items."""
        table, length = self._table.values, source.length
        cost = 2 * int(length[rows].sum())
        shares = self._threads.share(partial(lists.fingerprints, source), rows, cost, interleave=False)
        prints = np.concatenate(shares)
        differs = prints != table[source_items, layout.FINGERPRINT]
        rows, source_items, prints = rows[differs], source_items.compress(differs), prints[differs]
        parts = split_by_cost(length[rows], 2**20)
        encoded = self._threads.map(lambda part: lists.encode(source, rows[part], prints[part]), parts)
        for part, runs in zip(parts, encoded, strict=True):
            batch.put_runs(layout.all_numbered(self._prefix, source_items[part]), *runs)
            if self.file:
                self.file.add(batch, table, source_items[part], *runs)
        table[source_items, layout.FINGERPRINT] = prints
        return source_items

    def _tidy_file(self, batch: Changeset) -> None:
        if self.file and self.file.tidy(batch, self._table.values):
            self._changed = np.arange(self._items)

    def _update_table(self, batch: Changeset) -> int:
        """Gives the number of lists that are not empty."""
        table = self._table.values[: self._items]
        self._database.update_table(batch, self._table.name, table, self._changed)
        self._changed = self._changed[:0]
        self._database.head.list_files.pop(self._name, None)
        if self.file and self.file.state.words:
            self._database.head.list_files[self._name] = self.file.state
        return int(np.count_nonzero(table[:, layout.FINGERPRINT]))
