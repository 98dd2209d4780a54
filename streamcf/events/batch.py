"""A batch of valid events as columns, with the rejections met on the way."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from streamcf.kernels.arrays import Array


class Rejection(msgspec.Struct, omit_defaults=True):
    """A refused event. What `cause` quotes of it goes when `payload` does."""

    cause: str
    payload: str = ""
    source: str = ""  # a topic or a file
    partition: int | None = None
    offset: int | None = None  # a Kafka offset, a file's line, or a position in a call
    time: float = 0.0  # when it was stored
    stream: str = ""  # the Kafka log, or the import, that `offset` counts in


class Ids(NamedTuple):
    """A column of ids: row r is `names[codes[r]]`. Names may repeat; "" stands for none."""

    codes: Array
    names: list[str]

    @classmethod
    def of(cls, names: list[str]) -> Ids:
        return cls(np.arange(len(names), dtype=np.int32), names)

    def take(self, rows: Array) -> Ids:
        """The given rows, keeping only the names they use."""
        codes = self.codes[rows]
        used = np.zeros(len(self.names), bool)
        used[codes] = True
        names = [self.names[code] for code in np.flatnonzero(used).tolist()]
        return Ids((np.cumsum(used, dtype=np.int32) - 1)[codes], names)

    def present(self) -> Array:
        """A mask of the rows that have an id."""
        if all(self.names):
            return np.ones(len(self.codes), bool)
        present: Array = np.fromiter(map(bool, self.names), bool, len(self.names))[self.codes]
        return present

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
    details: dict[int, dict[str, Any]]  # by row, the fields of `schema.DETAILS`
    rejected: list[Rejection] = field(default_factory=list)
    streams: Ids | None = None  # for Kafka records, the log that `offset` counts in
    columns: dict[str, Ids | Array] = field(default_factory=dict)  # of `schema.COLUMNS`; "" or NaN for none
    lead: Array | None = None  # int64: how far `time` was ahead of the moment the event was received
    source: str = ""  # for other events than Kafka's, the file or the way in that `offset` counts in
    cancelled: list[tuple[str, str]] = field(default_factory=list)  # users and orders that a file cancels

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, rows: Array) -> Batch:
        """The given rows (indices), without the rejections and the cancelled orders."""
        details = {}
        if self.details:
            details = {new: self.details[old] for new, old in enumerate(rows.tolist()) if old in self.details}
        return Batch(
            user=self.user.take(rows),
            item=self.item.take(rows),
            details=details,
            streams=self.streams.take(rows) if self.streams else None,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            lead=None if self.lead is None else self.lead[rows],
            source=self.source,
            **{name: getattr(self, name)[rows] for name in _ARRAYS},
        )

    def to_bytes(self) -> bytes:
        """For handing over to another process; `streams` stays behind."""
        numbers = {name: getattr(self, name) for name in _ARRAYS} | {"lead": self.lead} | self.columns
        message = _Message(
            {name: column.tobytes() for name, column in numbers.items() if isinstance(column, np.ndarray)},
            [_packed(self.user), _packed(self.item)],
            self.details,
            self.rejected,
            {name: _packed(column) for name, column in self.columns.items() if isinstance(column, Ids)},
            self.source,
            self.cancelled,
        )
        encoded = msgspec.msgpack.encode(message)
        return _CHECKED + xxh3_64_digest(encoded) + encoded

    @classmethod
    def from_bytes(cls, data: bytes) -> Batch:
        """Raises `ValueError` if the bytes are damaged. Those of format 1 have no checksum."""
        if data.startswith(_CHECKED):
            checksum, data = data[1:9], data[9:]
            if checksum != xxh3_64_digest(data):
                raise ValueError("its checksum is wrong")
        try:
            message = msgspec.msgpack.decode(data, type=_Message)
            arrays: dict[str, Any] = {
                name: np.frombuffer(message.arrays.pop(name), kind) for name, kind in _ARRAYS.items()
            }
        except (msgspec.DecodeError, KeyError) as error:
            raise ValueError(f"it is not a batch of events ({error})") from None
        user, item = map(_unpacked, message.ids)
        lead = np.frombuffer(message.arrays.pop("lead"), "<i8") if "lead" in message.arrays else None
        columns: dict[str, Ids | Array] = {name: _unpacked(ids) for name, ids in message.id_columns.items()}
        columns |= {name: np.frombuffer(numbers, "<f8") for name, numbers in message.arrays.items()}
        return cls(
            user=user,
            item=item,
            details=message.details,
            rejected=message.rejected,
            columns=columns,
            lead=lead,
            source=message.source,
            cancelled=message.cancelled,
            **arrays,
        )


_ARRAYS = {
    "kind": "u1",
    "value": "<f8",
    "time": "<i8",
    "timed": "?",
    "key": "<u8",
    "named": "?",
    "offset": "<i8",
}
_CHECKED = b"\xc1"  # the one byte that no MessagePack value begins with
_PackedIds = tuple[bytes, list[str]]


class _Message(msgspec.Struct, array_like=True):
    arrays: dict[str, bytes]
    ids: list[_PackedIds]
    details: dict[int, dict[str, Any]]
    rejected: list[Rejection]
    id_columns: dict[str, _PackedIds] = msgspec.field(default_factory=dict)
    source: str = ""
    cancelled: list[tuple[str, str]] = msgspec.field(default_factory=list)


def _packed(ids: Ids) -> _PackedIds:
    return ids.codes.astype("<i4").tobytes(), ids.names


def _unpacked(packed: _PackedIds) -> Ids:
    return Ids(np.frombuffer(packed[0], "<i4"), packed[1])
