"""The ledger on disk. Users share pages by hash; a batch adds one chunk to each page that it touches."""

from collections.abc import Iterator

import numpy as np

from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.ragged import group
from streamcf.ledger.rows import ROW, pick
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.records import Records

_PAGES = 1 << layout.PAGE_BITS


def page_of(users: Array) -> Array:
    return (users >> np.uint64(64 - layout.PAGE_BITS)).view(np.int64)


class Pages:
    def __init__(self) -> None:
        self.chunks = np.zeros(_PAGES, np.int64)
        self.rows = np.zeros(_PAGES, np.int64)

    def load(self, records: Records) -> Iterator[Array]:
        """All stored rows, in pieces that never split a page."""
        piece, last = bytearray(), -1
        for key, chunk in records.scan(layout.PAGES):
            page = int.from_bytes(key[1:]) >> layout.CHUNK_BITS
            if page != last and len(piece) > 2**24:
                yield np.frombuffer(piece, ROW)
                piece = bytearray()
            piece += chunk
            last = page
            self.chunks[page] += 1
            self.rows[page] += len(chunk) // ROW.itemsize
        if piece:
            yield np.frombuffer(piece, ROW)

    def append(self, batch: Changeset, rows: Array) -> None:
        pages, bounds, order = group(page_of(rows["user"]))
        batch.put_runs(layout.chunk_keys(pages, self.chunks[pages]), pick(rows, order), bounds)
        self.chunks[pages] += 1
        self.rows[pages] += np.diff(bounds)

    def rewrite(self, batch: Changeset, pages: Array, rows: Array) -> None:
        """Replace the pages by one chunk each, of `rows`."""
        counts = self.chunks[pages]
        chunks = np.arange(counts.sum()) - np.repeat(offsets(counts)[:-1], counts)
        for key in layout.chunk_keys(np.repeat(pages, counts), chunks):
            batch.delete(key)
        self.chunks[pages] = self.rows[pages] = 0
        self.append(batch, rows)

    def crowded(self) -> Array:
        """Pages in so many chunks that joining them pays; a long page must earn its rewrite."""
        return np.flatnonzero(self.chunks > 32 + self.rows // 16)
