"""Order lines by the hour, for counting bestsellers over any period. They name no user.

A line is one number: the second of its order in the high bits, and its item in the low 31. An hour is kept in
parts of growing size. New lines go to the smallest, and a full part is emptied into the next, so that a
sale does not rewrite its whole hour.
"""

import numpy as np

from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array, distinct
from streamcf.store import layout
from streamcf.store.records import Records

PREFIX = layout.list_prefix("/sales")  # hour, part -> its lines, in order
REVISION = layout.list_prefix("/sales revision")  # changes whenever an hour that was over does
TOTALS = layout.model_journal("/sales")  # a table, see `model.order_rates`
ALL_ITEMS = layout.list_prefix("/sales total")  # its row for all items
OPEN_HOURS = 2  # the latest hours, which are not yet over
PART_SIZES = (2**6, 2**11, 2**16, 2**21, np.inf)  # the most lines of each part

_ITEM_BITS = np.uint64(31)
_LAST_SECOND = 2**33 - 1


def lines_of(time: Array, item: Array) -> Array:
    lines: Array = np.clip(time // SECOND, 0, _LAST_SECOND).astype(np.uint64) << _ITEM_BITS | item
    return lines


def items_of(lines: Array) -> Array:
    return (lines & np.uint64(2**31 - 1)).astype(np.int64)


def seconds_of(lines: Array) -> Array:
    return (lines >> _ITEM_BITS).astype(np.int64)


def hour_of(time: int) -> int:
    return min(max(time // SECOND, 0), _LAST_SECOND) // 3_600


def hours_among(lines: Array) -> tuple[Array, Array]:
    """The hours of some lines that are in order, and the bounds of each one's lines."""
    parts = np.array_split(lines, 1 + len(lines) // 2**22)
    hours = np.unique(np.concatenate([distinct(seconds_of(part) // 3_600) for part in parts]))
    return hours, np.append(lines.searchsorted((hours * 3_600).astype(np.uint64) << _ITEM_BITS), len(lines))


def part_keys(hours: Array, parts: Array) -> list[bytes]:
    return layout.all_numbered(PREFIX, (hours << 8 | parts).reshape(-1))


def keys_of(hours: Array) -> list[bytes]:
    """Those of each hour's parts, the smallest first."""
    return part_keys(hours[:, None], np.arange(len(PART_SIZES)))


def hour_in(key: bytes) -> int:
    return int.from_bytes(key[-8:-1])


def read_hours(records: Records, hours: Array) -> Array:
    stored = records.get_many(keys_of(hours)) if len(hours) else []
    return np.frombuffer(b"".join(filter(None, stored)), "<u8")
