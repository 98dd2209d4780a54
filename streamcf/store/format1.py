"""Reading the events of a store of format 1 as the records of the present format."""

import time
from collections.abc import Iterator

import msgspec
import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array, distinct
from streamcf.ledger.catalogue import Entry, Statement, event_count
from streamcf.ledger.labels import labels_of
from streamcf.ledger.rows import blank_rows, linked_users, pick
from streamcf.ledger.versions import standing_rows
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.event_pages import put_buckets
from streamcf.store.records import Records, Table, terminated

_PAGES = b"e"  # page, chunk -> rows
_CHUNK_BITS = 40
_ROW = np.dtype(
    [
        *[("user", "<u8"), ("key", "<u8"), ("time", "<i8"), ("value", "<f8"), ("offset", "<i8")],
        *[("item", "<u4"), ("stream", "<u2"), ("kind", "u1")],
    ],
    align=True,
)
_UNTIMED = -1  # as the offset
_GUEST, _TRACE = 11, 12
_OFFER_COLUMNS = 4


class _Head(msgspec.Struct):
    """The fields that the present head lacks."""

    streams: list[str] = msgspec.field(default_factory=lambda: [""])


def convert_events(source: Records, target: Database) -> None:
    """Write the events, the catalogue and the journals that go with them. `target.head` has the rest."""
    now = time.time_ns() // 1000
    entries = {
        int.from_bytes(key[1:]): msgspec.msgpack.decode(entry, type=dict[str, tuple[int, object]])
        for key, entry in source.scan(layout.CATALOGUE)
    }
    origins = {(item, when): (0, 0) for item, entry in entries.items() for when, _ in entry.values()}
    merges, events = [], 0
    for rows in _pieces(source):
        # Catalogue events had rows only so that each counted once.
        described = pick(rows, rows["kind"] == kinds.ITEM)
        for item, when, *origin in described[["item", "time", "key", "source"]].tolist():
            if (item, when) in origins:
                origins[item, when] = max(origins[item, when], (origin[0], origin[1]))
        rows = pick(rows, rows["kind"] != kinds.ITEM)
        rows["time"] = np.where(rows["time"] > now + 2 * kinds.DAY, now, rows["time"])  # stamped wrongly
        rows["lead"] = np.maximum(rows["time"], now) - now
        guests = rows["user"][rows["kind"] == kinds.MERGE]
        merges.append(np.column_stack([guests, linked_users(rows, kinds.MERGE)]).tobytes())
        events += int(np.count_nonzero(kinds.IS_EVENT[rows["kind"]]))
        put_buckets(batch := Changeset(), rows)
        target.commit(batch)
    batch, labels = Changeset(), {}
    for item, old in entries.items():
        entry: Entry = {"": Statement(0, None)} if not old else {}
        for name, (when, value) in old.items():
            key, source_number = origins[item, when]
            key = key or int(mix(np.array([when]))[0])
            entry[name] = Statement(min(when, now), value, key, False, source_number)
        events += event_count(entry)
        labels[item] = labels_of(entry)
        batch.put(layout.numbered(layout.CATALOGUE, item), msgspec.msgpack.encode(entry))
    offers = Table(layout.OFFERS, _OFFER_COLUMNS)
    offers.follow(source)
    widened = np.pad(offers.values[: source.head.items], ((0, 0), (0, layout.OFFER_COLUMNS - _OFFER_COLUMNS)))
    target.restart(batch, layout.OFFERS, widened.tobytes())
    target.restart(batch, layout.LABELS, msgspec.msgpack.encode(labels))
    target.restart(batch, layout.MERGES, b"".join(merges))
    streams = msgspec.msgpack.decode(source.get(layout.HEAD) or b"\x80", type=_Head).streams
    target.restart(batch, layout.SOURCES, terminated(streams[1:]))
    target.head.events = events
    target.head.erasure.request()  # the old head may have said that one was due
    target.commit(batch)


def _pieces(source: Records) -> Iterator[Array]:
    """The standing rows in the present layout, ascending by user, in pieces that never split a page."""
    piece, last = bytearray(), -1
    for key, chunk in source.scan(_PAGES):
        page = int.from_bytes(key[1:]) >> _CHUNK_BITS
        if page != last and len(piece) > 2**24:
            yield _converted(np.frombuffer(piece, _ROW))
            piece = bytearray()
        piece += chunk
        last = page
    yield _converted(np.frombuffer(piece, _ROW))


def _converted(old: Array) -> Array:
    rows = blank_rows(len(old))
    for name in ("user", "key", "time", "value", "item", "kind"):
        rows[name] = old[name]
    rows["source"] = old["stream"]
    rows["offset"] = np.maximum(old["offset"], 0)
    rows["timed"] = old["offset"] != _UNTIMED
    rows["kind"][old["kind"] == _GUEST] = kinds.GUEST
    rows["kind"][old["kind"] == _TRACE] = kinds.TRACE
    return standing_rows(rows, distinct(rows["user"]))[1]
