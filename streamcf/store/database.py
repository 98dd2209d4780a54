"""Writing one generation's RocksDB, one atomic and durable commit at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np
from rocksdict import BottommostLevelCompaction, CompactOptions, IngestExternalFileOptions

from streamcf.kernels.arrays import Array
from streamcf.store import layout
from streamcf.store.changeset import TABLE_SUFFIX, Changeset
from streamcf.store.mark import WriterMark
from streamcf.store.records import Records
from streamcf.store.rocks import open_to_write, writing

_LOG_LIMIT = 24 * 2**20  # what a reader replays when it opens
_ENTRY_COST = 4096  # what one more journal entry costs a new reader, in bytes' worth
_READ_AHEAD = 2**20  # bytes; Linux cuts a longer request short
_MOST_CHANGES = 50_000  # beyond this many changed users, readers drop all they have cached


class Database(Records):
    """Not thread-safe: callers hold their generation's lock from the first change of `head` to `commit`."""

    def __init__(self, path: Path, mark: WriterMark | None, create: bool = False) -> None:
        self.path, self.mark = path, mark
        self._logged = 0
        with self._writing(), self._moving_data():
            self._drop_incoming()
            super().__init__(open_to_write(path, create), path)
            self.announce()

    def announce(self) -> None:
        """Tell readers of the last commit, if this generation is live."""
        if self.mark:
            self.mark.publish(self.head.commit, self.head.events_stored, self.head.erasures_stored)

    def commit(self, batch: Changeset) -> None:
        """The commit order: one batch with the head, so with the offsets; the disk; then the mark."""
        head = self.head
        head.commit += 1
        if sum(map(len, batch.changed_users)) <= _MOST_CHANGES:
            changed = b"".join(users.tobytes() for users in batch.changed_users)
            batch.put(layout.numbered(layout.CHANGES, head.commit), changed)
        batch.delete(layout.numbered(layout.CHANGES, max(head.commit - layout.CHANGES_KEPT, 0)))
        for first, end in batch.ranges:
            for key in takewhile(end.__gt__, self.rocks.keys(from_key=first)):
                batch.delete(key)
        head.bytes_written += batch.size
        batch.put(layout.HEAD, msgspec.msgpack.encode(head))
        if batch.tables or batch.size > _LOG_LIMIT // 8:
            self._add_tables(batch)
        else:
            batch.wait()
            with self._writing():
                self.rocks.write(batch.as_batch())
                self.rocks.flush_wal(True)  # unlike a synchronous write, this frees the GIL
            self._logged += batch.size
        self.announce()
        if self._logged > _LOG_LIMIT:
            self.flush()

    def _add_tables(self, batch: Changeset) -> None:
        """A large commit goes straight into tables: a third of the work of log, memory and flush."""
        options = IngestExternalFileOptions()
        options.set_move_files(True)
        try:
            batch.write_table(self.path)
            if batch.changed_users:
                _read_ahead(batch.tables[-1])
            batch.wait()
            self.flush()
            with self._writing(), self._moving_data():
                self.rocks.ingest_external_file(list(map(str, batch.tables)), options)
        finally:
            for table in batch.tables:
                table.unlink(missing_ok=True)

    def _drop_incoming(self) -> None:
        """Delete the tables of commits that were never made."""
        for table in self.path.glob(f"*{TABLE_SUFFIX}"):
            table.unlink()

    def flush(self) -> None:
        with self._writing(), self._moving_data():
            self.rocks.flush()
        self._logged = 0

    def scrub(self) -> None:
        """Rewrite every flushed table, so that nothing deleted stays in any. Needs no lock."""
        options = CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force())
        with self._writing():
            # Universal compaction takes every table, whatever the range. One that holds no key keeps RocksDB
            # from flushing first, which readers would not learn of: see `Mark`.
            self.rocks.compact_range(b"\xff", b"\xff\xff", options)
            if self.rocks.property_int_value("rocksdb.background-errors"):
                raise OSError("RocksDB could not rewrite its tables; is the disk full?")

    def retire_tables(self) -> None:
        """Have readers open afresh, and so let go of the tables that a `scrub` has deleted."""
        if self.mark:
            self.mark.retire_files()

    def append(self, batch: Changeset, name: str, entry: bytes, snapshot: Callable[[], bytes]) -> None:
        """Add an entry to a journal or, once its entries outweigh a snapshot, start again from one."""
        span = self.head.journals.get(name)
        if span is None:
            return self.restart(batch, name, snapshot())
        outweighed = span.growth + len(entry) > span.snapshot_bytes + 2**18
        whole = snapshot() if outweighed else b""
        batch.put(layout.numbered(layout.journal_prefix(name), span.end), entry)
        span.end, span.growth = span.end + 1, span.growth + len(entry) + _ENTRY_COST
        if outweighed:
            self.restart(batch, name, whole, earlier=span.end - span.first - 1)

    def extend(self, batch: Changeset, name: str, entry: bytes) -> None:
        """`append` for a journal whose snapshot is just its entries one after another. Once a commit."""
        self.append(batch, name, entry, lambda: self.joined(name) + entry)

    def append_item_names(self, batch: Changeset, names: list[str], first: int) -> None:
        added = msgspec.msgpack.encode((first, names[first:]))
        self.append(batch, layout.ITEM_NAMES, added, lambda: msgspec.msgpack.encode((0, names)))

    def restart(self, batch: Changeset, name: str, snapshot: bytes, earlier: int = 0) -> None:
        """Replace a journal by a snapshot. The last few entries may stay: see `JournalSpan`."""
        span, prefix = self.head.journals.get(name, layout.JournalSpan()), layout.journal_prefix(name)
        for entry in range(span.first - span.earlier, span.end - earlier):
            batch.delete(layout.numbered(prefix, entry))
        batch.put(layout.numbered(prefix, span.end), snapshot)
        self.head.journals[name] = layout.JournalSpan(span.end, span.end + 1, len(snapshot), earlier=earlier)

    def update_table(self, batch: Changeset, name: str, table: Array, changed: Array) -> None:
        if 2 * len(changed) > len(table):
            self.restart(batch, name, table.tobytes())
        elif len(changed):
            self.append(batch, name, np.column_stack([changed, table[changed]]).tobytes(), table.tobytes)

    def close(self) -> None:
        # Every commit is durable already; closing only tries to flush, which a full disk refuses.
        with self._moving_data(), suppress(Exception):
            self._drop_incoming()
            self.rocks.close()

    @contextmanager
    def _moving_data(self) -> Iterator[None]:
        if self.mark:
            self.mark.next_epoch()
        try:
            yield
        finally:
            if self.mark:
                self.mark.next_epoch()

    def _writing(self) -> AbstractContextManager[None]:
        return writing(self.path.parent.parent)


def _read_ahead(table: Path) -> None:
    """RocksDB drops a table that it has written from the page cache, but new events are soon read again."""
    if hasattr(os, "posix_fadvise"):
        with open(table, "rb") as file:
            for offset in range(0, table.stat().st_size, _READ_AHEAD):
                os.posix_fadvise(file.fileno(), offset, _READ_AHEAD, os.POSIX_FADV_WILLNEED)
