"""A batch of valid events as columns, with the rejections met on the way."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf.kernels.arrays import Array


class Rejection(msgspec.Struct, omit_defaults=True):
    """A refused event. What `cause` quotes of it goes when `payload` does."""

    cause: str
    payload: str = ""
    source: str = ""  # a topic or a file
    partition: int | None = None
    offset: int | None = None  # a Kafka offset, a file's line, or a position in a call
    time: float = 0.0  # when it was stored
    stream: str = ""  # for a Kafka record, the log that `offset` counts in


class Ids(NamedTuple):
    """A column of ids: row r is `names[codes[r]]`. Names may repeat; "" stands for none."""

    codes: Array
    names: list[str]

    @classmethod
    def of(cls, names: list[str]) -> "Ids":
        return cls(np.arange(len(names), dtype=np.int32), names)

    def take(self, rows: Array) -> "Ids":
        """The given rows, keeping only the names they use."""
        codes = self.codes[rows]
        used = np.zeros(len(self.names), bool)
        used[codes] = True
        names = [self.names[code] for code in np.flatnonzero(used).tolist()]
        return Ids((np.cumsum(used, dtype=np.int32) - 1)[codes], names)

    def tolist(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


@dataclass
class Batch:
    kind: Array  # uint8, see `kinds`
    user: Ids
    item: Ids
    value: Array  # float64
    time: Array  # int64 microseconds
    timed: Array  # bool: False where `time` is only the moment the event was seen
    key: Array  # uint64 identity, see `identity`
    named: Array  # bool: True where `key` comes from the event's own id
    offset: Array  # int64: the Kafka offset, file line or position in the call
    details: dict[
        int, dict[str, Any]
    ]  # by row: an item's fields, a merge's "into", an endorsement's "target"
    rejected: list[Rejection] = field(default_factory=list)
    streams: Ids | None = None  # for Kafka records, the log that `offset` counts in

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, rows: Array) -> "Batch":
        """The given rows (indices), without the rejections."""
        details = {}
        if self.details:
            details = {new: self.details[old] for new, old in enumerate(rows.tolist()) if old in self.details}
        columns = {name: getattr(self, name)[rows] for name in _ARRAYS}
        streams = self.streams.take(rows) if self.streams else None
        return Batch(
            user=self.user.take(rows), item=self.item.take(rows), details=details, streams=streams, **columns
        )

    def to_bytes(self) -> bytes:
        """For handing over to another process; `streams` stays behind."""
        arrays = {name: getattr(self, name).tobytes() for name in _ARRAYS}
        ids = [(column.codes.astype(np.int32).tobytes(), column.names) for column in (self.user, self.item)]
        return msgspec.msgpack.encode((arrays, ids, self.details, self.rejected))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Batch":
        arrays, ids, details, rejected = msgspec.msgpack.decode(data, type=_Encoded)
        user, item = (Ids(np.frombuffer(codes, np.int32), names) for codes, names in ids)
        columns: dict[str, Any] = {name: np.frombuffer(arrays[name], kind) for name, kind in _ARRAYS.items()}
        return cls(user=user, item=item, details=details, rejected=rejected, **columns)


_ARRAYS = {
    "kind": "u1",
    "value": "<f8",
    "time": "<i8",
    "timed": "?",
    "key": "<u8",
    "named": "?",
    "offset": "<i8",
}
_Encoded = tuple[dict[str, bytes], list[tuple[bytes, list[str]]], dict[int, dict[str, Any]], list[Rejection]]
