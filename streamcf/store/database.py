"""Writing one generation's RocksDB, one atomic and durable commit at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np
from rocksdict import BottommostLevelCompaction, CompactOptions, IngestExternalFileOptions

from streamcf.kernels.arrays import Array
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.folder import write_error
from streamcf.store.mark import WriterMark
from streamcf.store.records import Records
from streamcf.store.rocks import damage_error, open_to_write

_LOG_LIMIT = 24 * 2**20  # what a reader replays when it opens
_ENTRY_COST = 4096  # what one more journal entry costs a new reader, in bytes' worth
_MOST_CHANGES = 50_000  # beyond this many changed users, readers drop all they have cached


class Database(Records):
    """Not thread-safe: callers hold their generation's lock from the first change of `head` to `commit`."""

    def __init__(self, path: Path, mark: WriterMark | None, create: bool = False) -> None:
        self.path, self.mark = path, mark
        self._logged = 0
        self._incoming = path / "incoming.table"
        with self._writing(), self._moving_data():
            self._incoming.unlink(missing_ok=True)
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
        head.bytes_written += batch.size
        batch.put(layout.HEAD, msgspec.msgpack.encode(head))
        if batch.size > _LOG_LIMIT // 8 and not batch.ranges:
            self._add_table(batch)
        else:
            with self._writing():
                self.rocks.write(batch.as_batch())
                self.rocks.flush_wal(True)  # unlike a synchronous write, this frees the GIL
            self._logged += batch.size
        self.announce()
        if self._logged > _LOG_LIMIT:
            self.flush()

    def forget_changes(self, batch: Changeset) -> None:
        """Drop the record of which users each commit changed, as a copy must, whose commits are its own."""
        batch.delete_range(layout.CHANGES, layout.prefix_end(layout.CHANGES))

    def _add_table(self, batch: Changeset) -> None:
        """A large commit goes straight into a table: a third of the work of log, memory and flush."""
        options = IngestExternalFileOptions()
        options.set_move_files(True)
        self.flush()
        with self._writing(), self._moving_data():
            try:
                batch.write_table(self._incoming)
                self.rocks.ingest_external_file([str(self._incoming)], options)
            finally:
                self._incoming.unlink(missing_ok=True)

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
            self.mark.next_epoch()

    def append(self, batch: Changeset, name: str, entry: bytes, snapshot: Callable[[], bytes]) -> None:
        """Add an entry to a journal or, once its entries outweigh a snapshot, start again from one."""
        span = self.head.journals.get(name)
        if span is None or span.growth + len(entry) > span.snapshot_bytes + 2**18:
            self.restart(batch, name, snapshot())
        else:
            batch.put(layout.numbered(layout.journal_prefix(name), span.end), entry)
            span.end, span.growth = span.end + 1, span.growth + len(entry) + _ENTRY_COST

    def extend(self, batch: Changeset, name: str, entry: bytes) -> None:
        """`append` for a journal whose snapshot is just its entries one after another. Once a commit."""
        self.append(batch, name, entry, lambda: self.joined(name) + entry)

    def append_item_names(self, batch: Changeset, names: list[str], first: int) -> None:
        added = msgspec.msgpack.encode((first, names[first:]))
        self.append(batch, layout.ITEM_NAMES, added, lambda: msgspec.msgpack.encode((0, names)))

    def restart(self, batch: Changeset, name: str, snapshot: bytes) -> None:
        span, prefix = self.head.journals.get(name, layout.JournalSpan()), layout.journal_prefix(name)
        for entry in range(span.first, span.end):
            batch.delete(layout.numbered(prefix, entry))
        batch.put(layout.numbered(prefix, span.end), snapshot)
        self.head.journals[name] = layout.JournalSpan(span.end, span.end + 1, len(snapshot))

    def update_table(self, batch: Changeset, name: str, table: Array, changed: Array) -> None:
        if 2 * len(changed) > len(table):
            self.restart(batch, name, table.tobytes())
        elif len(changed):
            self.append(batch, name, np.column_stack([changed, table[changed]]).tobytes(), table.tobytes)

    def close(self) -> None:
        # Every commit is durable already; closing only tries to flush, which a full disk refuses.
        with self._moving_data(), suppress(Exception):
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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if type(error) is Exception or isinstance(error, OSError):  # rocksdict raises bare exceptions
                if "Corruption" in str(error):
                    raise damage_error(self.path.parent.parent, str(error)) from error
                raise write_error(self.path.parent.parent, error) from error
            raise
