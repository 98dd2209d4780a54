"""Events on disk, filed by the hash of their user.

The hash's top bits are its page, and a few more its bucket. A batch adds one chunk to each page that it
touches, which reads nothing and rewrites no history. Later, a page's chunks are moved into its buckets, so
that one user's events can be read without many others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array, distinct, offsets, split_by_cost
from streamcf.kernels.ragged import group
from streamcf.ledger.rows import ROW, pick
from streamcf.ledger.versions import standing_rows
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.records import Records

PAGES = 1 << layout.PAGE_BITS
_IN_PAGE = layout.BUCKET_BITS - layout.PAGE_BITS

# A page's chunks are moved once there are more than so many, or they have gained more than so many rows.
# A chunk of a few rows counts as several, since it is cheap to move and as dear to fetch as any.
_MOST_CHUNKS = 32
_FEW_ROWS, _SEVERAL = 8, 4
_MOST_ROWS = 1_024
_FEW_USERS = 3  # with no more in a page, finding one user's rows in its chunks wastes little
_EARNED = 64  # a long bucket is rewritten only for new rows that add at least 1/64 to it


def page_of(users: Array) -> Array:
    return (users >> np.uint64(64 - layout.PAGE_BITS)).view(np.int64)


def bucket_of(users: Array) -> Array:
    return (users >> np.uint64(64 - layout.BUCKET_BITS)).view(np.int64)


def read_users(records: Records, users: Array) -> tuple[Array, Array]:
    """The bounds and rows of users whose hashes ascend, for a reader, who must probe for the chunks."""
    keys, pages = _bucket_keys(_without_repeats(bucket_of(users))), _without_repeats(page_of(users)).tolist()
    parts: list[bytes | None] = []
    probed = 0
    while pages:
        chunks = range(probed, 2 * probed + 4)
        found = records.get_many(keys + [layout.chunk_key(page, chunk) for chunk in chunks for page in pages])
        parts += found
        pages = [page for page, last in zip(pages, found[-len(pages) :], strict=True) if last is not None]
        keys, probed = [], chunks.stop
    return standing_rows(_rows_in(parts), users)


def put_buckets(batch: Changeset, rows: Array) -> None:
    """Write whole buckets from their rows, which ascend by user."""
    buckets = bucket_of(rows["user"])
    firsts = np.flatnonzero(np.diff(buckets, prepend=-1))
    batch.put_runs(_bucket_keys(buckets[firsts]), rows, np.append(firsts, len(rows)))


class Rewrite(NamedTuple):
    """Some buckets and chunks that were read so as to write them anew."""

    pages: Array
    chunks: Array  # by page of all, how many of the first chunks were read
    buckets: Array
    rows: Array  # those that stand in the buckets, ascending by user
    waiting: Array  # those that stay in a chunk, as their buckets are too long to rewrite for them


class EventPages:
    """The writer's index of the pages. Chunks and buckets that were there at some moment can be read
    without a lock for as long as no `Rewrite` is staged: `chunks` at that moment says which they are."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self.chunks = np.zeros(PAGES, np.int64)
        self._crowding = np.zeros(PAGES, np.int64)
        self._chunk_rows = np.zeros(PAGES, np.int64)
        self._waiting_rows = np.zeros(PAGES, np.int64)
        self._bucket_rows = np.zeros(1 << layout.BUCKET_BITS, np.int32)

    def load(self) -> Iterator[Array]:
        """Fill the index, and give all stored rows on the way, superseded versions among them."""
        for keys, values in self._records.scan_pieces(layout.PAGES):
            numbers = np.frombuffer(b"".join(keys), [("prefix", "V1"), ("number", ">i8")])["number"]
            sizes = np.fromiter(map(len, values), np.int64, len(values)) // ROW.itemsize
            pages, is_chunk = numbers >> layout.PAGE_SHIFT, numbers & layout.CHUNK > 0
            np.add.at(self.chunks, pages[is_chunk], 1)
            np.add.at(self._crowding, pages[is_chunk], _crowding_of(sizes[is_chunk]))
            np.add.at(self._chunk_rows, pages[is_chunk], sizes[is_chunk])
            buckets = pages << _IN_PAGE | numbers & (1 << _IN_PAGE) - 1
            self._bucket_rows[buckets[~is_chunk]] = sizes[~is_chunk]
            yield np.frombuffer(bytearray().join(values), ROW)

    def append(self, batch: Changeset, rows: Array) -> None:
        pages, bounds, order = group(page_of(rows["user"]))
        batch.put_runs(_chunk_keys(pages, self.chunks[pages]), pick(rows, order), bounds)
        self.chunks[pages] += 1
        self._crowding[pages] += _crowding_of(np.diff(bounds))
        self._chunk_rows[pages] += np.diff(bounds)

    def read(self, users: Array, chunks: Array, earlier: Array | None = None) -> tuple[Array, int]:
        """Rows in the order written that include these users', and how many an `earlier` state had."""
        pages, buckets = _without_repeats(page_of(users)), _without_repeats(bucket_of(users))
        split = chunks[pages] if earlier is None else earlier[pages]
        keys = self._stored_keys(buckets) + _chunk_runs(pages, 0, split)
        found = self._records.get_many(keys + _chunk_runs(pages, split, chunks[pages]))
        rows = _rows_in(found)
        return rows, len(rows) - sum(map(len, filter(None, found[len(keys) :]))) // ROW.itemsize

    def costs(self, users: Array) -> Array:
        """Roughly how many rows are read on account of each of some users, whose hashes ascend."""
        pages, buckets = page_of(users), bucket_of(users)
        costs: Array = self._chunk_rows[pages] * (np.diff(pages, prepend=-1) > 0)
        return costs + self._bucket_rows[buckets] * (np.diff(buckets, prepend=-1) > 0)

    def crowded(self, users: Array) -> Array:
        """The pages whose chunks are due to be moved, given the hashes of all users."""
        long = self._chunk_rows - self._waiting_rows > _MOST_ROWS
        if long.any() and len(users) < 4 * _FEW_USERS * PAGES:
            long &= np.bincount(page_of(users), minlength=PAGES) > _FEW_USERS
        return np.flatnonzero((self._crowding > _MOST_CHUNKS) | long)

    def parts(self, pages: Array, rows: int, whole: bool) -> list[Array]:
        """The pages in parts whose rewrite reads about so many rows. Unless a page is rewritten `whole`,
        no more of its buckets are than it has rows in chunks."""
        held = self._bucket_rows.reshape(PAGES, -1)[pages].sum(axis=1)
        share = 1 if whole else np.minimum(self._chunk_rows[pages] / (1 << _IN_PAGE), 1)
        return [pages[part] for part in split_by_cost(self._chunk_rows[pages] + held * share + 1, rows)]

    def read_to_rewrite(self, pages: Array, chunks: Array, buckets: Array | None = None) -> Rewrite:
        """Read the pages' first `chunks` and the buckets that those belong in. Naming further `buckets`
        has them read too, and leaves no row waiting."""
        recent = _rows_in(self._records.get_many(_chunk_runs(pages, 0, chunks[pages])))
        wanted, place, added = np.unique(bucket_of(recent["user"]), return_inverse=True, return_counts=True)
        waits = (self._bucket_rows[wanted] > np.maximum(_EARNED * added, _MOST_ROWS)) & (buckets is None)
        wanted = wanted[~waits] if buckets is None else distinct(np.append(wanted, buckets))
        moved = pick(recent, ~waits[place]) if waits.any() else recent
        rows = _rows_in([*self._records.get_many(self._stored_keys(wanted)), moved.view("u1").data])
        standing = standing_rows(rows, distinct(rows["user"]))[1]
        return Rewrite(pages, chunks, wanted, standing, pick(recent, waits[place]))

    def rows_after(self, rewrite: Rewrite) -> Array:
        """The rows of the chunks that a rewrite did not read."""
        pages = rewrite.pages
        return _rows_in(self._records.get_many(_chunk_runs(pages, rewrite.chunks[pages], self.chunks[pages])))

    def stage(self, batch: Changeset, rewrite: Rewrite, later: Array) -> Array:
        """Write the rows back, then the `later` ones. Returns by page how many chunks precede those."""
        pages, rows = rewrite.pages, rewrite.rows
        for key in _chunk_runs(pages, 0, self.chunks[pages]) + self._stored_keys(rewrite.buckets):
            batch.delete(key)
        put_buckets(batch, rows)
        self._bucket_rows[rewrite.buckets] = 0
        np.add.at(self._bucket_rows, bucket_of(rows["user"]), np.int32(1))
        self.chunks[pages] = self._crowding[pages] = self._chunk_rows[pages] = 0
        self.append(batch, rewrite.waiting)
        self._waiting_rows[pages] = self._chunk_rows[pages]
        remaining: Array = self.chunks[pages]
        self.append(batch, later)
        return remaining

    def _stored_keys(self, buckets: Array) -> list[bytes]:
        return _bucket_keys(buckets[self._bucket_rows[buckets] > 0])


def page_of_bucket(buckets: Array) -> Array:
    return buckets >> _IN_PAGE


def buckets_in(pages: Array) -> Array:
    buckets: Array = (pages[:, None] << _IN_PAGE | np.arange(1 << _IN_PAGE)).reshape(-1)
    return buckets


def _crowding_of(chunk_rows: Array) -> Array:
    return np.where(chunk_rows < _FEW_ROWS, _SEVERAL, 1)


def _without_repeats(ascending: Array) -> Array:
    return ascending if len(ascending) < 2 else ascending[np.diff(ascending, prepend=-1) > 0]


def _bucket_keys(buckets: Array) -> list[bytes]:
    return layout.all_numbered(
        layout.PAGES, buckets >> _IN_PAGE << layout.PAGE_SHIFT | buckets & (1 << _IN_PAGE) - 1
    )


def _chunk_keys(pages: Array, chunks: Array) -> list[bytes]:
    return layout.all_numbered(layout.PAGES, pages << layout.PAGE_SHIFT | layout.CHUNK | chunks)


def _chunk_runs(pages: Array, first: Array | int, end: Array) -> list[bytes]:
    """The keys of each page's chunks from `first` up to `end`."""
    counts: Array = end - first
    chunks = np.arange(counts.sum()) - np.repeat(offsets(counts)[:-1] - first, counts)
    return _chunk_keys(np.repeat(pages, counts), chunks)


def _rows_in(values: list[bytes | memoryview | None] | list[bytes | None]) -> Array:
    return np.frombuffer(bytearray().join(filter(None, values)), ROW)
