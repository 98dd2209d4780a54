"""The keys and records of a generation. All of this is format 1, which every later release must open."""

import time
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streamcf.events.kinds import NO_TIME
from streamcf.kernels.arrays import Array

FORMAT = 1

HEAD = b"h"  # `Head`, part of every commit
PAGES = b"e"  # page, chunk -> ledger rows
CATALOGUE = b"i"  # item -> its catalogue entry
REJECTIONS = b"r"  # serial number -> `Rejection`
CHANGES = b"c"  # commit -> the hashes of the users whose history it changed
JOURNALS = b"j"  # name, serial number -> an entry
LISTS = b"l"  # model, item -> a neighbour list

# Journals. Each model's table is one too.
ITEM_NAMES = "items"  # (the first item's number, ids)
USER_NAMES = "users"  # ids, each followed by NUL
LABELS = "labels"  # {item: (title, categories)}
OFFERS = "offers"  # a table of the columns below
ITEM_ORDER = "order"  # the first items' numbers, sorted by id
DEMAND = "demand"  # a table, see `model.demand`
EVENT_JOURNALS = (ITEM_NAMES, USER_NAMES, LABELS, OFFERS)

LISTED, UNAVAILABLE, PRICED, PRICE = range(OFFER_COLUMNS := 4)
ROW_FACTOR, COLUMN_FACTOR, MEAN, FINGERPRINT = range(MODEL_COLUMNS := 4)

PAGE_BITS = 15  # a user's page is the top bits of their hash
CHUNK_BITS = 40
CHANGES_KEPT = 256


def numbered(prefix: bytes, number: int) -> bytes:
    return prefix + number.to_bytes(8, "big")


def all_numbered(prefix: bytes, numbers: Array) -> list[bytes]:
    """`numbered` for many at once."""
    keys = np.empty(len(numbers), [("prefix", f"V{len(prefix)}"), ("number", ">u8")])
    keys["prefix"], keys["number"] = prefix, numbers
    spelled: list[bytes] = keys.view(f"V{keys.itemsize}").tolist()
    return spelled


def chunk_keys(pages: Array, chunks: Array) -> list[bytes]:
    return all_numbered(PAGES, pages << CHUNK_BITS | chunks)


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
    """Entries `first` to `end` exist. The first is a snapshot, the others are changes."""

    first: int = 0
    end: int = 0
    snapshot_bytes: int = 0
    growth: int = 0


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
    erased: int = 0  # events that are still in the ledger but that a `forget` hides
    now: int = NO_TIME
    dislike_below: float = 3.0
    lowest_rating: float = 0.0
    highest_rating: float = 0.0


class Holding(Struct, frozen=True, array_like=True):
    """The shares of the items whose lists a member of a cluster computes."""

    shares: int = 0  # how many there are
    owned: tuple[int, ...] = ()


class Received(Struct, frozen=True, array_like=True):
    """What a replica has of one share; see `cluster.messages`."""

    term: int = 0
    whole: bool = False  # this term has sent every list
    covered: int = 0
    exact: bool = False
    settled: bool = False


class Membership(Struct, omit_defaults=True):
    """A store's part in a cluster, as of its stored lists."""

    origin: str = ""  # see `cluster.origin`
    holding: Holding | None = None  # None outside a cluster, where it is everything
    source: list[str] = field(default_factory=list)  # names the model topic that a replica's lists are from
    positions: dict[str, Any] = field(default_factory=dict)  # in that topic
    received: dict[int, Received] = field(default_factory=dict)
    extras: dict[str, dict[str, Any]] = field(default_factory=dict)  # by model, those that builders fitted


class Head(Struct):
    commit: int = 0
    config: bytes = b"{}"  # JSON
    built_for: bytes = b""  # the parts of it that the lists depend on, with the built-in models spelled out
    journals: dict[str, JournalSpan] = field(default_factory=dict)
    streams: list[str] = field(default_factory=lambda: [""])
    positions: dict[str, Any] = field(default_factory=dict)
    gauges: dict[str, Any] = field(default_factory=dict)
    events: int = 0
    items: int = 0
    rejected: int = 0
    rejected_from_kafka: int = 0
    rejection_serial: int = 0
    overview: Overview = field(default_factory=Overview)
    models: dict[str, ModelState] = field(default_factory=dict)
    membership: Membership = field(default_factory=Membership)
    pending_since: float | None = None  # when the first event that the lists lack was stored
    slow_pending: bool = False  # the figures on the slow schedule lack some events
    erasure_since: float | None = None  # when the first event that may call for a purge was stored
    purge_requests: int = 0
    scrub_due: bool = False  # purged data may linger in old files
    compactions: int = 0
    compaction_seconds: float = 0.0
    compacted_at: float | None = None
    bytes_written: int = 0

    def request_purge(self) -> None:
        self.erasure_since = self.erasure_since or time.time()
        self.purge_requests += 1


decode_head = msgspec.msgpack.Decoder(Head).decode
