"""The events under evaluation, in the order in which the engine will learn them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from streamcf.errors import InputError
from streamcf.events import kinds
from streamcf.events.batch import Batch, Ids
from streamcf.events.exported_orders import filed_by_customer
from streamcf.events.identity import hash_names, mix
from streamcf.kernels.arrays import Array, offsets
from streamcf.ledger.catalogue import Entry, newer_statements, statements_of
from streamcf.ledger.products import linked_ids, products_in

_COLUMNS = ("kind", "value", "time", "timed", "key", "named", "offset")


class EventLog:
    """A prefix of the log is all that is known at some moment. Each id has one code."""

    def __init__(self, events: Batch) -> None:
        self.events = events
        self.user, self.item = events.user.codes, events.item.codes
        self.interactions = np.flatnonzero(kinds.IS_INTERACTION[events.kind])

    @classmethod
    def in_time_order(cls, batches: Iterable[Batch]) -> EventLog:
        parts = [filed_by_customer(batch) for batch in batches if len(batch)]
        if not any(kinds.IS_INTERACTION[part.kind].any() for part in parts):
            raise InputError("there are no ratings, purchases, carts or views to evaluate on")
        events = _joined(parts)
        # A catalogue without times describes the items from the start, but its stock is today's.
        for row in np.flatnonzero((events.kind == kinds.ITEM) & ~events.timed).tolist():
            events.details[row] = {name: x for name, x in events.details[row].items() if name != "available"}
        events.time[(events.kind == kinds.ITEM) & ~events.timed] = events.time.min() - 1
        order = np.argsort(events.time, kind="stable")
        return cls(_by_product(events.take(order[_first_copies(events)[order]])))

    def __len__(self) -> int:
        return len(self.events)

    def shuffled(self, seed: int) -> EventLog:
        """The interactions in random order, all those of one user with one item together, after the rest."""
        _, pair = np.unique(self.pairs, return_inverse=True)
        place = np.random.default_rng(seed).permutation(pair.max() + 1)[pair]
        place[~kinds.IS_INTERACTION[self.events.kind]] = -1
        return EventLog(self.events.take(np.argsort(place, kind="stable")))

    def head(self, rows: int) -> EventLog:
        return EventLog(self.events.take(np.arange(rows)))

    @property
    def pairs(self) -> Array:
        """One number for each row's user and item."""
        pairs: Array = self.user.astype(np.int64) << 32 | self.item
        return pairs

    def previous(self, rows: Array) -> Array:
        """For each of some ascending rows, the last one before it with the same user and item, or -1."""
        pairs = self.pairs[rows]
        order = np.argsort(pairs, kind="stable")
        repeats = np.flatnonzero(np.diff(pairs[order]) == 0)
        previous = np.full(len(rows), -1)
        previous[order[repeats + 1]] = rows[order[repeats]]
        return previous

    def rows_before(self, time: Array | int) -> Array:
        """How many rows of a log in time order are strictly earlier."""
        return np.asarray(np.searchsorted(self.events.time, time))

    def liked(self, dislike_below: float) -> Array:
        """A mask of the rows that show interest in an item."""
        kind, value = self.events.kind, self.events.value
        acted = kinds.table_of(kinds.PURCHASE, kinds.CART, kinds.VIEW, kinds.CLICK)[kind] & (value > 0)
        mask: Array = acted | ((kind == kinds.RATING) & (value >= dislike_below))
        return mask

    def seen(self, user: int, known: int) -> Array:
        """The items that a user has any event on within the first `known` rows."""
        return np.unique(self.item[self.rows_of(user, known)])

    def rows_of(self, user: int, known: int) -> Array:
        """A user's interactions within the first `known` rows."""
        bounds, rows = self._rows_by_user
        mine = rows[bounds[user] : bounds[user + 1]]
        return mine[: np.searchsorted(mine, known)]

    @cached_property
    def first_rows(self) -> Array:
        """Each user's first interaction; past the end for those without one."""
        first = np.full(len(self.events.user.names), len(self))
        np.minimum.at(first, self.user[self.interactions], self.interactions)
        return first

    @cached_property
    def _rows_by_user(self) -> tuple[Array, Array]:
        users = self.user[self.interactions]
        bounds = offsets(np.bincount(users, minlength=len(self.events.user.names)))
        return bounds, self.interactions[np.argsort(users, kind="stable")]


def _joined(batches: list[Batch]) -> Batch:
    starts = offsets(np.array([len(batch) for batch in batches])).tolist()
    return Batch(
        user=_united([batch.user for batch in batches]),
        item=_united([batch.item for batch in batches]),
        columns={
            name: _joined_column(batches, name)
            for name in {name for each in batches for name in each.columns}
        },
        lead=np.concatenate(
            [np.zeros(len(each), np.int64) if each.lead is None else each.lead for each in batches]
        ),
        details={
            start + row: fields
            for start, batch in zip(starts, batches, strict=False)
            for row, fields in batch.details.items()
        },
        **{name: np.concatenate([getattr(batch, name) for batch in batches]) for name in _COLUMNS},  # type: ignore[arg-type]
    )


def _joined_column(batches: list[Batch], name: str) -> Ids | Array:
    """An optional column, which some of the batches may lack."""
    columns = [batch.columns.get(name) for batch in batches]
    if any(isinstance(column, Ids) for column in columns):
        blanks = [Ids(np.zeros(len(batch), np.int32), [""]) for batch in batches]
        return _united(
            [each if isinstance(each, Ids) else blank for each, blank in zip(columns, blanks, strict=True)]
        )
    return np.concatenate([batch.columns.get(name, np.full(len(batch), np.nan)) for batch in batches])


def _united(columns: list[Ids]) -> Ids:
    """One column whose names are distinct and sorted, so that codes break ties as ids do."""
    names = sorted({name for column in columns for name in column.names})
    code_of = {name: code for code, name in enumerate(names)}
    recoded = [np.array([code_of[name] for name in each.names], np.int32)[each.codes] for each in columns]
    return Ids(np.concatenate(recoded), names)


def _by_product(events: Batch) -> Batch:
    """Answers name products, so an event on a variant or an alias is judged as one on its product."""
    described = np.flatnonzero(events.kind == kinds.ITEM).tolist()
    if not any(events.details[row].get("group") or events.details[row].get("aliases") for row in described):
        return events
    names, entries = events.item.names, defaultdict[str, Entry](dict)
    for row in described:
        entry = entries[names[events.item.codes[row]]]
        entry.update(newer_statements(entry, statements_of(events.details[row], int(events.time[row]), 0, 0)))
    entries |= {item: entries.get(item, {}) for entry in entries.values() for item in linked_ids(entry)}
    product_of = {item: product.item for product in products_in(entries) for item in product.stands_for}
    codes = events.item.codes + len(names) * kinds.IS_INTERACTION[events.kind]
    events.item = _united([Ids(codes, names + [product_of.get(name, name) for name in names])])
    return events


def _first_copies(events: Batch) -> Array:
    """A mask that leaves out exact repeats, as overlapping exports hold."""
    item = hash_names(events.item.names)[events.item.codes]
    sender = events.user.codes.astype(np.int64) << 8 | events.kind
    copy = mix(events.key, sender, item, events.value, events.time * events.timed)
    first = np.zeros(len(events), bool)
    first[np.unique(copy, return_index=True)[1]] = True
    return first
