"""What a store keeps so that an import can be undone: a record of it, and the events that it superseded."""

import re
import time
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.ragged import group
from streamcf.ledger.catalogue import Entry
from streamcf.ledger.rows import ROW, pick
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.event_pages import page_of
from streamcf.store.records import Records

UNDO_PERIOD = 30 * kinds.DAY
_PREFIX = "import:"


def import_source(began: int, file: str) -> str:
    """The source of the events that a command, begun at some microsecond, read from a file."""
    return f"{_PREFIX}{began}:{file}"


def import_time(source: str) -> int:
    """0 for a source that is no import."""
    found = re.match(rf"{_PREFIX}(\d+):", source)
    return int(found[1]) if found else 0


def now() -> int:
    return time.time_ns() // 1000


class ImportRecord(msgspec.Struct):
    id: int
    source: str
    applied: int = 0
    duplicates: int = 0
    expired: int = 0
    rejected: int = 0
    undone: bool = False

    @property
    def file(self) -> str:
        return self.source.split(":", 2)[2]

    @property
    def undoable(self) -> bool:
        return not self.undone and import_time(self.source) > now() - UNDO_PERIOD


def read_imports(records: Records) -> list[ImportRecord]:
    """Oldest first."""
    return [msgspec.msgpack.decode(value, type=ImportRecord) for _, value in records.scan(layout.IMPORTS)]


def put_import(batch: Changeset, record: ImportRecord) -> None:
    batch.put(layout.numbered(layout.IMPORTS, record.id), msgspec.msgpack.encode(record))


class SupersededEvents:
    """Rows and catalogue statements that do not stand, but would if some import were undone.

    Each key ends with the moment at which its value was set aside, by which it expires.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._last = 0

    def keep_rows(self, batch: Changeset, rows: Array) -> None:
        if len(rows):
            (pages, bounds, order), stamp = group(page_of(rows["user"])), self._stamp()
            keys = [page + stamp for page in layout.all_numbered(layout.SUPERSEDED_ROWS, pages)]
            batch.put_runs(keys, pick(rows, order), bounds)

    def keep_statements(self, batch: Changeset, statements: list[tuple[int, Entry]]) -> None:
        if statements:
            batch.put(layout.SUPERSEDED_STATEMENTS + self._stamp(), msgspec.msgpack.encode(statements))

    def rows(self, pages: Iterable[int]) -> Array:
        return np.frombuffer(bytearray().join(value for _, value in self._chunks(pages)), ROW)

    def statements(self) -> Iterator[list[tuple[int, Entry]]]:
        for _, value in self._records.scan(layout.SUPERSEDED_STATEMENTS):
            yield msgspec.msgpack.decode(value, type=list[tuple[int, Entry]])

    def drop_rows(self, batch: Changeset, pages: Iterable[int], doomed: Callable[[Array], Array]) -> int:
        """Returns how many there were."""
        dropped = 0
        for key, value in self._chunks(pages):
            rows = np.frombuffer(bytearray(value), ROW)
            if (mask := doomed(rows)).any():
                batch.put(key, pick(rows, ~mask).tobytes())
                dropped += int(np.count_nonzero(mask))
        return dropped

    @property
    def expiry_due(self) -> bool:
        """A day late, so that the scan for it runs once a day at most."""
        since = self._records.head.superseded_since
        return since is not None and since < now() - UNDO_PERIOD - kinds.DAY

    def expire(self, batch: Changeset) -> None:
        cutoff, kept = now() - UNDO_PERIOD, []
        for prefix in (layout.SUPERSEDED_ROWS, layout.SUPERSEDED_STATEMENTS):
            for key, _ in self._records.scan(prefix):
                if (stamp := int.from_bytes(key[-8:])) < cutoff:
                    batch.delete(key)
                else:
                    kept.append(stamp)
        self._records.head.superseded_since = min(kept, default=None)

    def _chunks(self, pages: Iterable[int]) -> Iterator[tuple[bytes, bytes]]:
        for page in pages if self._records.head.superseded_since else ():
            yield from self._records.scan(layout.numbered(layout.SUPERSEDED_ROWS, page))

    def _stamp(self) -> bytes:
        self._last = max(self._last + 1, now())
        self._records.head.superseded_since = self._records.head.superseded_since or self._last
        return self._last.to_bytes(8, "big")
