"""One kind of list as it is stored, where kernels can read it.

As a rule that is the writer's file, mapped into memory: see `store.list_files`. If the file is of no use,
lists are fetched from RocksDB as they are needed.
"""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.jit import Direct, njit_inline, njit_noalloc, prefetch, signed
from streamcf.ranking.inputs import COUNT, NO_BASKET_LISTS, SPAN_COLUMNS, START, VALUES, Lists, basket_lists
from streamcf.store import disposal, layout, lists
from streamcf.store.list_files import map_words
from streamcf.store.records import Records, Table

_MOST_FETCHED = 2**25  # words; beyond it the fetched lists start again

SEEN = 3  # the last column of a span: the fingerprint of the list that it describes


class Entries(NamedTuple):
    """The entries of several lists; `source_item` is the place of each one's list among those asked for."""

    source_item: Array
    item: Array
    weight: Array


class Pool(NamedTuple):
    words: Array  # read-only
    span: Array
    table: Array
    columns: int
    mapped: bool  # whether the words are the file's, to which the table's positions point


class StoredLists:
    """`pool` and `as_baskets` are replaced whenever their arrays are."""

    def __init__(self, name: str, columns: int) -> None:
        self._name, self._columns = name, columns
        self.table = Table(layout.model_journal(name), layout.MODEL_COLUMNS)
        self._file: str | None = None  # the one that was last tried
        self.changes = 0  # how often any list or figure has changed
        self.layouts = 0  # how often the lists have all moved
        self._start_again(None)

    def follow(self, records: Records) -> None:
        self._records, state = records, records.head.list_files.get(self._name)
        self.changes += self.table.follow(records)
        before = self.pool
        name, outgrown = (state.name, state.words > len(before.words)) if state else (None, False)
        if name != self._file or (before.mapped and outgrown):
            self._file = name
            self._start_again(map_words(records.path, state) if state else None)
        elif self.pool.table is not self.table.values:
            self._expose(self.pool.words, self.pool.span, self.pool.mapped)
        if before.mapped and before is not self.pool:
            disposal.drop_later(before.words)

    def release_old_file(self, records: Records) -> bool:
        """Unmap a file that the writer has replaced. Returns whether there was one."""
        state = records.head.list_files.get(self._name)
        if not self.pool.mapped or (state and state.name == self._file):
            return False
        self._file = None
        self._start_again(None)
        return True

    def require(self, items: Array) -> Lists:
        """Make the spans of these distinct items good. Gives `as_baskets`."""
        while not _LOCATE_ALL.call(self.pool, items):
            if self.pool.mapped or self._fetched > _MOST_FETCHED:
                self._start_again(None)
            self._fetch(items)
        return self.as_baskets

    def entries(self, items: Array) -> Entries:
        """For basket lists. Each entry's weight is its two sums."""
        span, listed, sums, _ = self.require(items)
        count = span[items, COUNT]
        source_item = np.repeat(np.arange(len(items)), count)
        entry = np.arange(len(source_item)) - np.repeat(np.cumsum(count) - count, count)
        first = span[items, VALUES][source_item] + 2 * entry
        weights = np.column_stack([sums[first], sums[first + 1]])
        return Entries(source_item, listed[span[items, START][source_item] + entry], weights)

    def _start_again(self, mapped: Array | None) -> None:
        self._room, self._fetched = np.zeros(0, np.uint32), 0
        self.layouts += 1
        self._expose(self._room if mapped is None else mapped, NO_BASKET_LISTS.span, mapped is not None)

    def _expose(self, words: Array, span: Array, mapped: bool) -> None:
        table = self.table.values
        span = grown(span, len(table)) if len(span) else np.zeros((len(table), SPAN_COLUMNS), np.int64)
        self.as_baskets = basket_lists(span, words, words.view(np.float32))
        self.pool = Pool(self.as_baskets.item, span, table, self._columns, mapped)

    def _fetch(self, items: Array) -> None:
        span, prints = self.pool.span, self.pool.table[items, layout.FINGERPRINT]
        stale = span[items, SEEN] != prints
        items, keys = items[stale], layout.all_numbered(layout.list_prefix(self._name), items[stale])
        words, bounds = lists.joined(self._records.get_many(keys))
        first, self._fetched = self._fetched, self._fetched + len(words)
        self._room = grown(self._room, self._fetched)
        self._room[first : self._fetched] = words
        start, count = first + bounds[:-1] + 1, words[bounds[:-1]] >> 1
        span[items] = np.column_stack([start, count, start + count, prints[stale].astype(np.int64)])
        self._expose(self._room, span, False)


@njit_inline
def locate(pool: Pool, item: int) -> bool:
    """Make an item's span good. Returns False if its list has to be fetched for that."""
    span, fingerprint = pool.span, pool.table[item, layout.FINGERPRINT]
    if span[item, SEEN] == fingerprint:
        return True
    position, count = int(pool.table[item, layout.POSITION]), 0
    if fingerprint:
        if not (pool.mapped and lists.size_if_intact(pool.words, position, pool.columns, fingerprint)):
            return False
        count = signed(pool.words[position]) >> 1
    start = position + 1 if count else 0
    span[item, START], span[item, COUNT], span[item, VALUES] = start, count, start + count
    span[item, SEEN] = fingerprint
    return True


@njit_noalloc
def _locate_all(pool: Pool, items: Array) -> bool:
    for item in items:
        prefetch(pool.span, item * SPAN_COLUMNS)
        prefetch(pool.table, item * layout.MODEL_COLUMNS + layout.FINGERPRINT)
    found = True
    for item in items:
        found &= locate(pool, item)
    return found


_LOCATE_ALL = Direct(_locate_all)
