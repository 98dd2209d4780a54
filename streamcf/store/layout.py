"""The keys and records of a generation. A change here is a change of format, and needs a migration."""

import time
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streamcf.events.kinds import NO_TIME
from streamcf.kernels.arrays import Array
from streamcf.ledger.rating_scale import RatingScale
from streamcf.store.membership import Membership

FORMAT = 2

HEAD = b"h"  # `Head`, part of every commit
PAGES = b"p"  # page, then a bucket or a chunk -> rows; see `event_pages`
CATALOGUE = b"i"  # item -> its catalogue entry
REJECTIONS = b"r"  # serial number -> `Rejection`, without what `payloads` holds
IMPORTS = b"m"  # serial number -> `ImportRecord`
SUPERSEDED_ROWS = b"s"  # page, moment -> rows; see `imports`
SUPERSEDED_STATEMENTS = b"t"  # moment -> items, each with some statements
CHANGES = b"c"  # commit -> the hashes of the users whose history it changed
JOURNALS = b"j"  # name, serial number -> an entry
LISTS = b"l"  # model, item -> a neighbour list
TRENDS = b"d"  # `DemandSummary`, as of the last compaction
LEADERS = b"e"  # the numbers of the items most in demand then

# Journals. Each model's table is one too.
ITEM_NAMES = "items"  # (the first item's number, ids)
USER_NAMES = "users"  # ids, each followed by NUL
SOURCES = "sources"  # where events came from, numbered from 1, each followed by NUL
MERGES = "merges"  # the hashes of a guest and its target, for each merge
LABELS = "labels"  # {item: (title, categories)}
OFFERS = "offers"  # a table of the columns below
ITEM_ORDER = "order"  # the first items' numbers, sorted by id
DEMAND = "demand"  # a table, see `model.demand`
EVENT_JOURNALS = (ITEM_NAMES, USER_NAMES, SOURCES, MERGES, LABELS, OFFERS)
EVENT_RECORDS = (PAGES, CATALOGUE, IMPORTS, SUPERSEDED_ROWS, SUPERSEDED_STATEMENTS)

LISTED, UNAVAILABLE, PRICED, PRICE, PRODUCT = range(OFFER_COLUMNS := 5)  # for `PRODUCT`, see `products_of`
# `POSITION` is where the item's list begins in its `list_files` copy.
ROW_FACTOR, COLUMN_FACTOR, MEAN, FINGERPRINT, POSITION = range(MODEL_COLUMNS := 5)

PAGE_BITS = 12  # a user's page is so many of the top bits of their hash
BUCKET_BITS = 20
PAGE_SHIFT = 40  # in a key's number, the page stands above the flag for a chunk and the chunk's number
CHUNK = 1 << 39
CHANGES_KEPT = 256


def numbered(prefix: bytes, number: int) -> bytes:
    return prefix + number.to_bytes(8, "big")


def all_numbered(prefix: bytes, numbers: Array) -> list[bytes]:
    """`numbered` for many at once."""
    keys = np.empty(len(numbers), [("prefix", f"V{len(prefix)}"), ("number", ">u8")])
    keys["prefix"], keys["number"] = prefix, numbers
    spelled: list[bytes] = keys.view(f"V{keys.itemsize}").tolist()
    return spelled


def chunk_key(page: int, chunk: int) -> bytes:
    return numbered(PAGES, page << PAGE_SHIFT | CHUNK | chunk)


def journal_prefix(name: str) -> bytes:
    return JOURNALS + name.encode() + b"\0"


def list_prefix(model: str) -> bytes:
    return LISTS + model.encode() + b"\0"


def model_journal(model: str) -> str:
    return f"model/{model}"


def prefix_end(prefix: bytes) -> bytes:
    """The first key after all those with the prefix."""
    return prefix[:-1] + bytes([prefix[-1] + 1])


class JournalSpan(Struct, array_like=True):
    """Entries `first` to `end` exist. The first is a snapshot, the others are changes.

    The `earlier` entries before the first are the changes that led up to it, with which a reader that has
    followed the journal can pass over the snapshot.
    """

    first: int = 0
    end: int = 0
    snapshot_bytes: int = 0
    growth: int = 0
    earlier: int = 0

    def continues(self, position: int) -> bool:
        """Whether the changes from a reader's position on are all there."""
        return position > 0 and position >= self.first - self.earlier + (self.earlier == 0)


class ListFileState(Struct, array_like=True):
    name: str
    words: int  # those written so far


class ModelState(Struct):
    """What readers need to turn one model's numerators into weights."""

    scale: float
    precision: float
    least: float
    lists: int
    extras: dict[str, Any]


class Overview(Struct):
    """Figures over all users, as of the last compaction."""

    users: int = 0
    erased: int = 0  # events that are still stored but that a `forget` hides
    now: int = NO_TIME
    scale: RatingScale = field(default_factory=RatingScale)
    lowest_rating: float = 0.0
    highest_rating: float = 0.0


class ErasureState(Struct):
    since: float | None = None  # when the first event that may call for a purge was stored
    requests: int = 0
    scrub_due: bool = False  # purged data may linger in old tables

    def request(self) -> None:
        self.since = self.since or time.time()
        self.requests += 1


class Head(Struct):
    """The small state of a generation. Each group of fields has one owner in the writer, named above it."""

    # `Database`
    commit: int = 0
    journals: dict[str, JournalSpan] = field(default_factory=dict)
    bytes_written: int = 0
    # `Generation`
    config: bytes = b"{}"  # JSON
    built_for: bytes = b""  # the parts of it that the lists depend on, with the built-in models spelled out
    gauges: dict[str, Any] = field(default_factory=dict)
    # `EventLog`
    positions: dict[str, Any] = field(default_factory=dict)
    items: int = 0
    events: int = 0
    events_stored: int = 0  # ever, so that a repair can say how many were lost
    erasures_stored: int = 0
    pending_since: float | None = None  # when the first event that the lists lack was stored
    slow_pending: bool = False  # the figures on the slow schedule lack some events
    # `SupersededEvents`
    superseded_since: int | None = None  # when the oldest of them was set aside
    # `CatalogueWriter`
    regroupings: int = 0  # how often an item has come to count for another product
    catalogue: dict[str, int] = field(default_factory=dict)  # counts of products
    # `Rejections`
    rejected: int = 0
    rejected_from_kafka: int = 0
    rejection_serial: int = 0
    # `ModelUpdater`
    overview: Overview = field(default_factory=Overview)
    models: dict[str, ModelState] = field(default_factory=dict)
    list_files: dict[str, ListFileState] = field(default_factory=dict)  # by the name of each kind of list
    rankers: dict[str, bytes] = field(default_factory=dict)  # fitted weights by name, kept by a rebuild
    compactions: int = 0
    compaction_seconds: float = 0.0
    compacted_at: float | None = None
    # `writer.erasure`, at the request of `EventLog`
    erasure: ErasureState = field(default_factory=ErasureState)
    # `ShardAccess`
    membership: Membership = field(default_factory=Membership)


decode_head = msgspec.msgpack.Decoder(Head).decode
