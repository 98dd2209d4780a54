"""Puts events in the ledger and on disk, and brings them back at start-up."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf.events import kinds
from streamcf.events.batch import Batch, Rejection
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.ragged import group
from streamcf.ledger.catalogue import Catalogue, Entry, values_of
from streamcf.ledger.ledger import Incoming, Ledger
from streamcf.ledger.rows import pick
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.pages import Pages
from streamcf.store.records import Table
from streamcf.writer.rejections import Rejections, possible_ids


class Receipt(NamedTuple):
    applied: int
    duplicates: int  # also events that are already forgotten or past retention
    rejected: list[Rejection]


class Changes(NamedTuple):
    """What the models have yet to see."""

    users: Array
    events: int
    items: set[int]  # whose catalogue entry changed


class EventWriter:
    """Not thread-safe: callers hold their generation's lock."""

    def __init__(self, database: Database, secret: int) -> None:
        self.database = database
        self.ledger = Ledger(secret)
        self.catalogue = Catalogue()
        self.pages = Pages()
        self.rejections = Rejections(database)
        self.ledger.streams = database.head.streams
        database.follow_items(self.ledger.items)
        self.ledger.expect(database.head.events)
        for rows in self.pages.load(database):
            self.ledger.add(rows, np.ones(len(rows), bool), screened=False)
        self.ledger.expect(0)
        self.catalogue.entries = database.catalogue()
        self._offers = Table(layout.OFFERS, layout.OFFER_COLUMNS)
        self._offers.follow(database)
        named = self.ledger.users.find(hash_names(database.user_names(), secret))
        self._named = np.zeros(self.ledger.users.size, bool)
        self._named[named[named >= 0]] = True
        self._changed = np.ones(self.ledger.users.size, bool)
        self._changed_items = set(self.catalogue.entries)
        self.unseen_events = self.ledger.events
        self.changed_since: float | None = None  # when the first change after `take_changes` was stored

    def record(self, events: Batch, positions: Mapping[str, Any] | None) -> Receipt:
        """Store a batch, its rejections and the positions that it was read up to, all or nothing."""
        batch, incoming = Changeset(), self.ledger.encode(events)
        accepted, changed_users = self.add_rows(batch, incoming)
        described = {}
        for row, fields in events.details.items():
            if events.kind[row] == kinds.ITEM:  # duplicates too: a restock repeats an earlier line
                described[row] = {name: (int(events.time[row]), value) for name, value in fields.items()}
        self.describe(batch, [(int(incoming.rows["item"][row]), fields) for row, fields in described.items()])
        self.rejections.add(batch, events.rejected, self.names_erased_user)
        self.database.head.positions.update(positions or {})
        self.commit(batch, changed_users)
        applied = int(accepted[: len(events)].sum())
        return Receipt(applied, len(events) - applied, events.rejected)

    def add_rows(self, batch: Changeset, incoming: Incoming) -> tuple[Array, Array]:
        """Gives a mask of the rows taken, and the hashes of the users whose history may have changed."""
        ledger, rows = self.ledger, incoming.rows
        guests = ledger.users.find(rows["user"][rows["kind"] == kinds.MERGE])
        former_targets = ledger.downstream(guests[guests >= 0])  # a new version of a merge may name another
        accepted, numbers = ledger.add(rows, incoming.timed)
        if not accepted.all():
            rows, numbers = pick(rows, accepted), numbers[accepted]
        self.pages.append(batch, rows)
        if incoming.users is not None:
            people = rows["kind"] != kinds.ITEM
            self._name_users(
                batch, numbers[people], incoming.users.codes[accepted][people], incoming.users.names
            )
        head, latest = self.database.head, ledger.latest_forget
        if latest > kinds.NO_TIME and ((rows["time"] <= latest) | (rows["kind"] == kinds.MERGE)).any():
            head.request_purge()
        self.unseen_events += len(rows)
        return accepted, self.touch(np.append(numbers, former_targets) if len(rows) else numbers)

    def touch(self, numbers: Array) -> Array:
        """Note that these users' events changed; gives the hashes of all whose history that affects."""
        size = self.ledger.users.size
        distinct = np.unique(numbers) if 64 * len(numbers) < size else np.flatnonzero(np.bincount(numbers))
        affected = self.ledger.downstream(distinct)
        self._changed = grown(self._changed, size)
        self._changed[affected] = True
        if len(affected):
            self._note_pending()
        hashes: Array = self.ledger.users.keys[affected]
        return hashes

    def describe(self, batch: Changeset, updates: list[tuple[int, Entry]]) -> None:
        changed = sorted({item for item, fields in updates if self.catalogue.update(item, fields)})
        if not changed:
            return
        offers = self._offers.values = grown(self._offers.values, len(self.ledger.items))
        for item in changed:
            entry = self.catalogue.entries[item]
            batch.put(layout.numbered(layout.CATALOGUE, item), msgspec.msgpack.encode(entry))
            fields = values_of(entry)
            offers[item] = 1, not fields.get("available", True), "price" in fields, fields.get("price", 0)
        self.database.update_table(batch, layout.OFFERS, offers[: len(self.ledger.items)], np.array(changed))
        self.database.append(
            batch, layout.LABELS, self._labels(changed), lambda: self._labels(self.catalogue.entries)
        )
        self._changed_items.update(changed)
        self._note_pending()

    def commit(self, batch: Changeset, changed_users: Array) -> None:
        head, names = self.database.head, self.ledger.items.names
        if len(names) > head.items:
            added = msgspec.msgpack.encode((head.items, names[head.items :]))
            self.database.append(batch, layout.ITEM_NAMES, added, lambda: msgspec.msgpack.encode((0, names)))
        head.items, head.events = len(names), self.ledger.events
        self.database.commit(batch, changed_users)

    def take_changes(self) -> Changes:
        changes = Changes(np.flatnonzero(self._changed), self.unseen_events, self._changed_items)
        self._changed[:], self.unseen_events, self._changed_items = False, 0, set()
        self.changed_since = None
        return changes

    def replace_names(self, batch: Changeset, names: list[str]) -> None:
        self._named = np.zeros(self.ledger.users.size, bool)
        self._named[self.ledger.users.find(hash_names(names, self.ledger.secret))] = True
        self.database.restart(batch, layout.USER_NAMES, _terminated(names))

    def names_erased_user(self, rejection: Rejection) -> bool:
        """Whether the payload seems to hold an id that has been taken off the disk."""
        if self.ledger.latest_forget == kinds.NO_TIME:
            return False
        numbers = self.ledger.users.find(hash_names(possible_ids(rejection.payload), self.ledger.secret))
        self._named = grown(self._named, self.ledger.users.size)
        return not self._named[numbers[numbers >= 0]].all()

    def _note_pending(self) -> None:
        head = self.database.head
        self.changed_since = self.changed_since or time.time()
        head.pending_since, head.slow_pending = head.pending_since or self.changed_since, True

    def _name_users(self, batch: Changeset, numbers: Array, codes: Array, names: list[str]) -> None:
        """Keep the ids of new users. They serve only to list users: all else goes by hash."""
        self._named = grown(self._named, self.ledger.users.size)
        unnamed = np.flatnonzero(~self._named[numbers])
        if len(unnamed) == 0:
            return
        new, bounds, order = group(numbers[unnamed])
        first = order[bounds[:-1]]
        self._named[new] = True
        added, database = _terminated([names[code] for code in codes[unnamed[first]].tolist()]), self.database
        database.append(
            batch, layout.USER_NAMES, added, lambda: b"".join(database.journal(layout.USER_NAMES)[0]) + added
        )

    def _labels(self, items: Any) -> bytes:
        fields = {item: values_of(self.catalogue.entries[item]) for item in items}
        return msgspec.msgpack.encode(
            {item: (each.get("title", ""), each.get("categories", ())) for item, each in fields.items()}
        )


def _terminated(names: list[str]) -> bytes:
    return "\0".join([*names, ""]).encode()
