"""Reading one generation's RocksDB, as its writer or as a reader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rocksdict import (
    AccessType,
    BlockBasedOptions,
    DBCompactionStyle,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
)

from streamcf.events.batch import Rejection
from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.catalogue import Entry
from streamcf.ledger.items import ItemNames
from streamcf.ledger.rows import ROW
from streamcf.store import layout


def rocks_options() -> Options:
    options, table = Options(raw_mode=True), BlockBasedOptions()
    table.set_bloom_filter(10, False)
    options.set_block_based_table_factory(table)
    # Fresh tables are written at once, under the writer's lock; they are compressed as they merge.
    options.set_compression_type(DBCompressionType.none())
    options.set_compaction_style(DBCompactionStyle.universal())
    options.set_level_zero_file_num_compaction_trigger(8)
    options.set_write_buffer_size(2**35)  # RocksDB must never flush on its own: see `Mark`
    options.set_arena_block_size(2**20)
    options.set_max_open_files(-1)  # a reader keeps its tables even after the writer deletes them
    options.set_max_file_opening_threads(1)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(2**21)
    options.set_max_manifest_file_size(2**22)
    options.set_stats_dump_period_sec(0)
    return options


def open_rocks(path: Path, access: AccessType, create: bool = False) -> Rdict:
    options = rocks_options()
    options.create_if_missing(create)
    options.set_bottommost_compression_type(DBCompressionType.lz4())
    # Unless told, rocksdict takes a column family's options from the last run, less the bloom filter.
    rocks, reading = Rdict(str(path), options, {"default": options}, access), ReadOptions()
    # Whatever is read twice is cached in a handier form.
    reading.fill_cache(False)  # type: ignore[call-arg]
    rocks.set_read_options(reading)
    return rocks


class Records:
    def __init__(self, rocks: Rdict) -> None:
        self.rocks: Any = rocks
        self.head = self.read_head()

    def read_head(self) -> layout.Head:
        stored = self.rocks.get(layout.HEAD)
        return layout.Head() if stored is None else layout.decode_head(stored)

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        cursor = self.rocks.iter()
        cursor.seek(prefix)
        while cursor.valid() and (key := cursor.key()).startswith(prefix):
            yield key, cursor.value()
            cursor.next()
        cursor.status()

    def page(self, page: int) -> Array:
        """A page's rows in the order written, older versions of events included."""
        first, chunks = page << layout.CHUNK_BITS, list[bytes]()
        while True:
            wanted = range(first + len(chunks), first + 2 * len(chunks) + 2)
            found = self.rocks.get([layout.numbered(layout.PAGES, chunk) for chunk in wanted])
            chunks += filter(None, found)
            if found[-1] is None:
                return np.frombuffer(bytearray().join(chunks), ROW)

    def journal(self, name: str, position: int = 0) -> tuple[list[bytes], bool, int]:
        """The entries from `position` on, whether they begin with a snapshot, and the next position."""
        span = self.head.journals.get(name)
        if span is None or span.end == position:
            return [], False, position
        prefix, first = layout.journal_prefix(name), max(span.first, position)
        entries = self.rocks.get([layout.numbered(prefix, entry) for entry in range(first, span.end)])
        return entries, first == span.first, span.end

    def follow_items(self, items: ItemNames, position: int = 0) -> int:
        entries, _, end = self.journal(layout.ITEM_NAMES, position)
        for entry in entries:
            first, names = msgspec.msgpack.decode(entry)
            items.extend(names[len(items) - first :])
        if position == 0:
            for order in self.journal(layout.ITEM_ORDER)[0]:
                items.resume(np.frombuffer(order, np.uint32))
        return end

    def user_names(self) -> list[str]:
        return b"".join(self.journal(layout.USER_NAMES)[0]).decode().split("\0")[:-1]

    def catalogue_entry(self, item: int) -> Entry:
        stored = self.rocks.get(layout.numbered(layout.CATALOGUE, item))
        return {} if stored is None else _decode_entry(stored)

    def catalogue(self) -> dict[int, Entry]:
        return {int.from_bytes(key[1:]): _decode_entry(entry) for key, entry in self.scan(layout.CATALOGUE)}

    def rejections(self) -> dict[int, Rejection]:
        """By serial number, oldest first."""
        stored = self.scan(layout.REJECTIONS)
        return {
            int.from_bytes(key[1:]): msgspec.msgpack.decode(value, type=Rejection) for key, value in stored
        }


class Table:
    """A copy of a journal of numeric rows, one per item."""

    def __init__(self, name: str, columns: int) -> None:
        self.name = name
        self.values = np.zeros((0, columns))
        self.position = 0

    def follow(self, records: Records) -> bool:
        """Catch up; gives whether anything changed."""
        size, columns = len(self.values), self.values.shape[1]
        entries, restarted, self.position = records.journal(self.name, self.position)
        if restarted:
            self.values = np.frombuffer(entries.pop(0)).reshape(-1, columns).copy()
        self.values = grown(self.values, records.head.items)
        for entry in entries:
            changes = np.frombuffer(entry).reshape(-1, columns + 1)
            self.values[changes[:, 0].astype(np.int64)] = changes[:, 1:]
        return restarted or bool(entries) or size != len(self.values)


_decode_entry = msgspec.msgpack.Decoder(Entry).decode
