"""The users' events. They stay on disk: memory holds a Bloom filter of them, and a few bytes a user."""

import time
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array, distinct, grown
from streamcf.kernels.bloom import BloomFilter
from streamcf.kernels.numbering import Numbering
from streamcf.ledger.erasures import Erasures
from streamcf.ledger.items import ItemNames
from streamcf.ledger.merge_graph import MergeGraph
from streamcf.ledger.rows import effective_times, identities, joined, linked_users, pick
from streamcf.ledger.versions import NEW, REPEATED
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.event_pages import PAGES, EventPages, Rewrite, page_of
from streamcf.store.imports import SupersededEvents
from streamcf.writer.deduplication import Deduplicator
from streamcf.writer.log_reader import LogChanges, LogReader
from streamcf.writer.names import Sources

EXPIRED = 4  # an outcome beside those of `Deduplicator.compare`

_BULK_SHARE = 1 / 6  # of all events; a larger backlog is cheaper to sum afresh
_NEVER = 2**63 - 1


class EventLog:
    """Not thread-safe: callers hold their generation's lock.

    A compaction subtracts what each changed user's history gave before, and adds what it gives now. It
    tells the two apart by how many chunks of each page the last compaction saw. So a rewrite of the pages
    must either leave what those chunks add up to as it is, or come with `refold_everything`.
    """

    def __init__(self, database: Database, items: ItemNames, sources: Sources, expires: bool) -> None:
        self._database, self._head, self._items = database, database.head, items
        self.users = Numbering()
        self.merges = MergeGraph()
        self.erasures = Erasures(items)
        self.pages = EventPages(database)
        self.cutoff = kinds.NO_TIME  # older events have expired
        self.used_items = np.zeros(0, bool)  # those that some user's event names
        self.purchased_items = np.zeros(0, bool)
        self._oldest = np.full(PAGES, _NEVER) if expires else None  # of the events that can expire, by page
        self._endorsers: set[int] = set()
        self.superseded = SupersededEvents(database)
        self._deduplicator = Deduplicator(self._head.events, items, sources, self._search)
        self._removed = 0  # rows that the filter still holds
        self.merges.add(np.frombuffer(database.joined(layout.MERGES), np.uint64))
        for rows in self.pages.load():
            self._deduplicator.filter.add(identities(rows))
            self._note(rows)
        # What the models have yet to see.
        self.folded_chunks = self.pages.chunks.copy()
        self.unseen_events = self._head.events
        self._everything = True
        self._changed = np.zeros(0, bool)  # by user
        self._erasing = False
        self._changed_since: float | None = None
        self._chunks_searched = 0  # for earlier versions, since the pages were last rewritten

    def reader(self, chunks: Array | None = None) -> LogReader:
        """Of the pages' first `chunks`; by default, of all that is stored now."""
        return LogReader(self.pages, self.pages.chunks.copy() if chunks is None else chunks, self.merges)

    def add(self, batch: Changeset, rows: Array) -> Array:
        """Store the rows that are new or newer, unless erased or expired. Returns each row's outcome."""
        self.erasures.note(rows)
        covered = self.erasures.covers(rows)
        if covered.any():
            self.add(batch, self.erasures.traces_of(pick(rows, covered)))
        outcome = np.where(covered | self.erasures.traced(rows), REPEATED, NEW)
        outcome[self.expired(rows)] = EXPIRED
        wanted = np.flatnonzero(outcome == NEW)
        compared = self._deduplicator.compare(rows if len(wanted) == len(rows) else pick(rows, wanted))
        outcome[wanted] = compared.outcome
        self.superseded.keep_rows(batch, compared.superseded)
        self.users.number(compared.superseded["user"])  # so that their ids are kept
        if len(compared.removed):
            compared.removed["removed"] = True
            self._head.events -= len(compared.removed)
            self._append(batch, compared.removed)
        events = kinds.IS_EVENT[rows["kind"]]
        self._head.events += int(np.count_nonzero(events & (outcome == NEW)))
        taken = stored(outcome)
        if taken.any():
            self._append(batch, rows if taken.all() else pick(rows, taken))
            self._head.events_stored += int(np.count_nonzero(events & taken))
        return outcome

    def rows_by_page(self) -> Iterator[Array]:
        """Every row that stands or is superseded, some whole pages at a time."""
        users, reader = np.sort(self.users.keys), self.reader()
        pages = page_of(users)
        ends = distinct(np.append([pages[part.stop - 1] + 1 for part in reader.parts(users)], PAGES))
        for first, end in pairwise([0, *map(int, ends)]):
            some = users[slice(*np.searchsorted(pages, [first, end]))]
            yield joined([reader.rows_of(some)[1], self.superseded.rows(range(first, end))])

    def may_hold(self, rows: Array) -> Array:
        return self._deduplicator.filter.may_hold(identities(rows))

    def count_catalogue_events(self, stored_now: int, standing: int, for_models: bool = True) -> None:
        """The catalogue keeps its events itself: so many came, and `standing` more than before stand.

        Unless the change is one `for_models`, it calls for no compaction.
        """
        self._head.events_stored += stored_now
        self._head.events += standing
        if for_models:
            self._note_pending()

    def recount(self, catalogue_events: int) -> None:
        """Count the events from the rows themselves, rather than trust the running total."""
        parts = self.reader().rows(np.sort(self.users.keys))
        self._head.events = catalogue_events + sum(int(kinds.IS_EVENT[rows["kind"]].sum()) for rows in parts)

    def note_positions(self, positions: Mapping[str, Any]) -> None:
        self._head.positions.update(positions)

    def stage_item_names(self, batch: Changeset) -> None:
        """Every commit ends with this, as whatever it writes may name new items by their numbers."""
        if len(self._items) > self._head.items:
            self._database.append_item_names(batch, self._items.names, self._head.items)
            self._head.items = len(self._items)

    def names_forgotten_user(self, users: Array) -> bool:
        return self.erasures.any_forgotten(self.merges.downstream(users))

    def expired(self, rows: Array) -> Array:
        if self.cutoff == kinds.NO_TIME:
            return np.zeros(len(rows), bool)
        expired: Array = kinds.IS_EXPIRING[rows["kind"]] & (effective_times(rows) < self.cutoff)
        return expired

    def raise_cutoff(self, cutoff: int) -> Array:
        """Refuse older events from now on. Returns the pages that hold any, which the caller must rewrite."""
        assert self._oldest is not None
        self.cutoff = max(self.cutoff, cutoff)
        pages = np.flatnonzero(self._oldest < self.cutoff)
        if len(pages):
            self._oldest[pages] = _NEVER
            self.refold_everything()
        return pages

    def refold_everything(self) -> None:
        """Have the next compaction sum all users afresh. Only the holder of the compaction lock may."""
        self.folded_chunks = self.pages.chunks.copy()
        self.regroup()

    def regroup(self) -> None:
        """Have the next compaction sum all users afresh, as items count for other products now."""
        self._everything = True
        self._note_pending()

    @property
    def searches_are_slow(self) -> bool:
        """Whether a long import with many repeats has spent more on reading chunks than moving them costs."""
        return self._everything and self._chunks_searched > 2 * max(int(self.pages.chunks.sum()), PAGES)

    def stage_rewrite(self, batch: Changeset, rewrite: Rewrite, dropped: Array) -> None:
        """Write pages back, without the `dropped` rows, which the rewrite no longer holds."""
        later = self.pages.rows_after(rewrite)
        self.folded_chunks[rewrite.pages] = self.pages.stage(batch, rewrite, later)
        self._note_oldest(rewrite.rows)
        self._chunks_searched = 0
        if len(dropped):
            # An event of which a later version has come meanwhile is counted by that one.
            self._head.events -= int(np.count_nonzero(~np.isin(identities(dropped), identities(later))))
            self._removed += len(dropped)
            batch.changed_users.append(self.merges.downstream(dropped["user"]))

    def renew_filter(self) -> None:
        """A Bloom filter cannot forget, so it is made anew once half of what it holds is gone."""
        if self._removed > self._head.events:
            self._deduplicator.filter, self._removed = BloomFilter(self._head.events), 0
            for rows in self.reader().rows(np.sort(self.users.keys)):
                self._deduplicator.filter.add(identities(rows))

    def take_changes(self) -> LogChanges:
        changed = None if self._everything else np.flatnonzero(self._changed)
        changes = LogChanges(
            self.reader(self.folded_chunks),
            self.reader(),
            self.users.keys,
            changed,
            np.sort(np.fromiter(self._endorsers, np.uint64)),
            self._head.events,
            self._erasing,
        )
        self.folded_chunks = self.pages.chunks.copy()
        self._changed[:] = self._everything = self._erasing = False
        self.unseen_events, self._changed_since = 0, None
        return changes

    def note_compaction(self, slow: bool) -> None:
        """The lists now have all that `take_changes` last gave."""
        head = self._head
        head.pending_since = self._changed_since
        head.slow_pending = self._changed_since is not None or (head.slow_pending and not slow)

    def _search(self, users: Array, wanted: Callable[[Array], Array]) -> Array:
        users = users[self.users.find(users) >= 0]
        self._chunks_searched += int(self.pages.chunks[distinct(page_of(users))].sum())
        return joined([pick(part, wanted(part)) for part in self.reader().rows(users)])

    def _append(self, batch: Changeset, rows: Array) -> None:
        self.pages.append(batch, rows)
        numbers, merging = self._note(rows), rows["kind"] == kinds.MERGE
        if merging.any():
            pairs = np.column_stack([rows["user"][merging], linked_users(rows, kinds.MERGE)])
            self.merges.add(pairs)
            self._database.extend(batch, layout.MERGES, pairs.tobytes())
        affected = self.merges.downstream(rows["user"]) if self.merges else rows["user"]
        numbers = self.users.number(affected) if self.merges else numbers
        self._changed = grown(self._changed, self.users.size)
        self._changed[numbers] = True
        batch.changed_users.append(distinct(affected))
        self.unseen_events += len(rows)
        self._everything |= self.unseen_events > _BULK_SHARE * self._head.events
        self._note_pending()
        self._head.erasures_stored += int(np.count_nonzero(rows["kind"] == kinds.FORGET))
        if self.erasures.any_forgotten(affected):
            in_reach = (effective_times(rows) <= self.erasures.latest) & (rows["kind"] != kinds.TRACE)
            if (in_reach | merging).any():
                self._head.erasure.request()
                self._erasing = True

    def _note(self, rows: Array) -> Array:
        """Remember what memory holds of some stored rows. Returns the numbers of their users."""
        kind, item = rows["kind"].copy(), rows["item"].copy()
        self.erasures.note(rows)
        self._endorsers.update(rows["user"][kind == kinds.ENDORSE].tolist())
        self.used_items = grown(self.used_items, len(self._items))
        self.purchased_items = grown(self.purchased_items, len(self._items))
        self.used_items[item[kinds.IS_INTERACTION[kind]]] = True
        self.purchased_items[item[(kind == kinds.PURCHASE) & (rows["value"] > 0)]] = True
        self._note_oldest(rows)
        return self.users.number(rows["user"])

    def _note_oldest(self, rows: Array) -> None:
        if self._oldest is not None:
            expiring = kinds.IS_EXPIRING[rows["kind"]]
            np.minimum.at(self._oldest, page_of(rows["user"])[expiring], effective_times(rows)[expiring])

    def _note_pending(self) -> None:
        self._changed_since = self._changed_since or time.time()
        self._head.pending_since = self._head.pending_since or self._changed_since
        self._head.slow_pending = True


def stored(outcome: Array) -> Array:
    """A mask of the rows that `EventLog.add` kept."""
    kept: Array = (outcome != REPEATED) & (outcome != EXPIRED)
    return kept
