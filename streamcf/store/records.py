"""Reading one generation's RocksDB, as its writer or as a reader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rocksdict import Rdict

from streamcf.events.batch import Rejection
from streamcf.kernels.arrays import Array
from streamcf.ledger.catalogue import Entry
from streamcf.ledger.items import ItemNames
from streamcf.store import layout
from streamcf.store.payloads import Payloads
from streamcf.store.rocks import read_error, reading

_PIECE_BYTES = 2**23


class Records:
    def __init__(self, rocks: Rdict, path: Path) -> None:
        self.rocks: Any = rocks
        self.path = path
        self.head = self.read_head()

    def read_head(self) -> layout.Head:
        stored = self.get(layout.HEAD)
        return layout.Head() if stored is None else layout.decode_head(stored)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            return self.rocks.get(keys)  # type: ignore[no-any-return]
        except Exception as error:  # rocksdict raises bare exceptions
            raise read_error(self.path.parent.parent, error) from error

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        for keys, values in self.scan_pieces(prefix):
            yield from zip(keys, values, strict=True)

    def scan_pieces(self, prefix: bytes) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The keys with a prefix and their values, in order, a few megabytes at a time."""
        cursor = self.rocks.iter()
        cursor.seek(prefix)
        while True:
            keys, values, size = [], [], 0
            with reading(self.path.parent.parent):
                while size < _PIECE_BYTES and cursor.valid() and (key := cursor.key()).startswith(prefix):
                    keys.append(key)
                    values.append(cursor.value())
                    size += len(values[-1]) + 100
                    cursor.next()
                cursor.status()
            if not keys:
                return
            yield keys, values

    def journal(self, name: str, position: int = 0) -> tuple[list[bytes], bool, int]:
        """The entries from `position` on, whether they begin with a snapshot, and the next position."""
        span = self.head.journals.get(name)
        if span is None or span.end == position:
            return [], False, position
        prefix, continues = layout.journal_prefix(name), span.continues(position)
        serials = range(position if continues else span.first, span.end)
        wanted = [serial for serial in serials if not (continues and serial == span.first)]
        entries: Any = self.get_many([layout.numbered(prefix, serial) for serial in wanted])
        return entries, not continues, span.end

    def joined(self, name: str) -> bytes:
        return b"".join(self.journal(name)[0])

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
        return list(dict.fromkeys(_split(self.joined(layout.USER_NAMES))))

    def user_name_pieces(self) -> Iterator[list[str]]:
        """`user_names` a few at a time, as a string for every user at once is much memory."""
        names, begin = self.joined(layout.USER_NAMES), 0
        while begin < len(names):
            end = names.index(0, min(begin + 2**18, len(names) - 1)) + 1
            yield _split(names[begin:end])
            begin = end

    def sources(self) -> list[str]:
        """Where events came from, by number. The first stands for `Engine.ingest`."""
        return ["", *_split(self.joined(layout.SOURCES))]

    def catalogue_entry(self, item: int) -> Entry:
        stored = self.get(layout.numbered(layout.CATALOGUE, item))
        return {} if stored is None else _decode_entry(stored)

    def catalogue(self) -> dict[int, Entry]:
        return {int.from_bytes(key[1:]): _decode_entry(entry) for key, entry in self.scan(layout.CATALOGUE)}

    def rejections(self) -> dict[int, Rejection]:
        """By serial number, oldest first."""
        payloads, found = Payloads(self.path), {}
        for key, value in self.scan(layout.REJECTIONS):
            serial = int.from_bytes(key[1:])
            found[serial] = payloads.completed(serial, msgspec.msgpack.decode(value, type=Rejection))
        return found


def terminated(names: list[str]) -> bytes:
    """Names as a journal holds them."""
    return "\0".join([*names, ""]).encode()


def _split(names: bytes) -> list[str]:
    return names.decode().split("\0")[:-1]


class Table:
    """A copy of a journal of numeric rows, one per item."""

    def __init__(self, name: str, columns: int) -> None:
        self.name = name
        self.values = np.zeros((0, columns))
        self.position = 0
        self.changed: Array | None = None  # the rows that the last `follow` changed, unless it read all anew

    def follow(self, records: Records) -> bool:
        """Catch up; gives whether anything changed. The values have spare rows, for items to come."""
        size, columns, items = len(self.values), self.values.shape[1], records.head.items
        entries, restarted, self.position = records.journal(self.name, self.position)
        if restarted:
            self.values = np.frombuffer(entries.pop(0)).reshape(-1, columns)
        if restarted or size < items:
            values, self.values = self.values, np.zeros((max(items + items // 8, size), columns))
            self.values[: len(values)] = values
        rows = [np.zeros(0, np.int64)]
        for entry in entries:
            changes = np.frombuffer(entry).reshape(-1, columns + 1)
            rows.append(changes[:, 0].astype(np.int64))
            self.values[rows[-1]] = changes[:, 1:]
        self.changed = None if restarted else np.concatenate(rows)
        return restarted or bool(entries) or size != len(self.values)


_decode_entry = msgspec.msgpack.Decoder(Entry).decode
