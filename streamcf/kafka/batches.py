"""Kafka's record batches (message format 2) as columns.

kafka-python makes several objects for each record, which takes about as long as all else that happens to an
event (6.5 microseconds, against 0.6 here). So it is made to hand over whole batches, checked and
decompressed, and one compiled loop walks them.
This is the only file that reaches into the library, and the reason for holding it to one minor version.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from kafka.record.default_records import DefaultRecordBatch

from streamcf.kafka.errors import KafkaFailure
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc

_SMALLEST_RECORD = 7  # bytes


class Packed(NamedTuple):
    """The records of one batch."""

    data: bytes | bytearray
    records: int
    base_offset: int
    timestamp: int  # milliseconds
    stamped_alike: bool  # the broker set one time for all, so the records' own deltas do not count
    wanted_from: int  # a fetch returns whole batches, even if it asks for an offset within one


class Fetched(NamedTuple):
    """Records of one partition, in order. A payload of None is a tombstone."""

    offsets: list[int]
    timestamps: list[int]
    payloads: list[bytes | None]

    def extend(self, more: Fetched) -> None:
        self.offsets.extend(more.offsets)
        self.timestamps.extend(more.timestamps)
        self.payloads.extend(more.payloads)

    def without_tombstones(self) -> tuple[list[int], list[int], list[bytes]]:
        if None not in self.payloads:
            return self  # type: ignore[return-value]
        alive = [payload is not None for payload in self.payloads]
        payloads = [payload for payload in self.payloads if payload is not None]
        return list(compress(self.offsets, alive)), list(compress(self.timestamps, alive)), payloads


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    """A batch that shows the fetcher a single record in place of all its own."""

    def __init__(self, batch: Any, wanted_from: int) -> None:
        super().__init__(batch._buffer)
        self._wanted_from = wanted_from

    def __iter__(self) -> Iterator[_BatchAsRecord]:
        super().__iter__()  # decompresses
        alike = self.timestamp_type == self.LOG_APPEND_TIME
        time = self.max_timestamp if alike else self.first_timestamp
        data = self._buffer[self._pos :]
        packed = Packed(data, self.records_count, self.base_offset, time, alike, self._wanted_from)
        yield _BatchAsRecord(self.last_offset, packed)


class _BatchAsRecord:
    """A batch with the attributes that the fetcher asks of a record. It is its own `value`."""

    key = headers = checksum = None
    timestamp = timestamp_type = size_in_bytes = 0

    def __init__(self, offset: int, packed: Packed) -> None:
        self.offset = offset
        self.packed = packed

    @property
    def value(self) -> _BatchAsRecord:
        return self

    def __len__(self) -> int:
        return len(self.packed.data)

    def validate_crc(self) -> bool:
        return True  # in this format only the batch has a checksum, which the fetcher has checked


class _EmptiedMarker(DefaultRecordBatch):  # type: ignore[misc]
    """A transaction's marker whose record the log cleaner has removed.

    The fetcher would fail on reading that record, which it does only for a batch that has a producer.
    """

    def has_producer_id(self) -> bool:
        return False


def keep_batches_whole(consumer: Any) -> None:
    """Make `poll` return a record for each batch. Checksums, transactions and positions stay the client's."""
    partition_records = consumer._fetcher.PartitionRecords

    def whole(fetch_offset: int, partition: Any, records: Any, **settings: Any) -> Any:
        def next_batch() -> Any:
            batch = records.next_batch()
            if not isinstance(batch, DefaultRecordBatch):
                return batch
            if not batch.is_control_batch:
                return _WholeBatch(batch, fetch_offset)
            return batch if batch.records_count else _EmptiedMarker(batch._buffer)

        return partition_records(fetch_offset, partition, SimpleNamespace(next_batch=next_batch), **settings)

    consumer._fetcher.PartitionRecords = whole


def as_columns(partition: tuple[str, int], polled: list[Any]) -> Fetched:
    fetched = Fetched([], [], [])
    for whole, run in groupby(polled, lambda record: isinstance(record.value, _BatchAsRecord)):
        if whole:
            try:
                fetched.extend(unpack([record.value.packed for record in run]))
            except ValueError as error:
                raise KafkaFailure(f"topic {partition[0]!r}, partition {partition[1]}: {error}") from None
        else:  # written before Kafka 0.11
            for record in run:
                fetched.extend(Fetched([record.offset], [record.timestamp or -1], [record.value]))
    return fetched


def unpack(batches: Sequence[Packed]) -> Fetched:
    """The wanted records of the batches; `ValueError` if one is malformed."""
    for batch in batches:
        if not 0 <= batch.records <= len(batch.data) // _SMALLEST_RECORD:
            raise ValueError(f"the batch at offset {batch.base_offset} is malformed")
    data = b"".join([batch.data for batch in batches])
    heads = np.array([(len(batch.data), *batch[1:]) for batch in batches], np.int64)
    found = np.empty((4, heads[:, 1].sum()), np.int64)
    count, walked = _walk(np.frombuffer(data, np.uint8), heads, found)
    if walked < len(batches):
        raise ValueError(f"the batch at offset {batches[walked].base_offset} is malformed")
    offsets, timestamps, starts, ends = found[:, :count].tolist()
    payloads = [data[start:end] if end >= start else None for start, end in zip(starts, ends, strict=True)]
    return Fetched(offsets, timestamps, payloads)


@njit_noalloc
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if the number does not fit."""
    bits, shift = np.uint64(0), 0
    while 0 <= at < end and shift < 70:
        byte = data[at]
        bits |= np.uint64(byte & 0x7F) << np.uint64(shift)
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at  # type: ignore[return-value]
    return 0, end + 1


@njit_noalloc
def _walk(data: Array, heads: Array, found: Array) -> tuple[int, int]:
    """Note each record's offset, time and value bounds. Counts the records and the sound batches."""
    count = at = 0
    for batch in range(len(heads)):
        size, records, base_offset, timestamp, stamped_alike, wanted_from = heads[batch]
        batch_end = at + size
        for _ in range(records):
            length, at = _varint(data, at, batch_end)
            if not 0 < length <= batch_end - at:
                return count, batch
            end = at + length
            delay, at = _varint(data, at + 1, end)  # after a byte of unused attributes
            step, at = _varint(data, at, end)
            key_length, at = _varint(data, at, end)
            value_length, at = _varint(data, at + min(max(key_length, 0), length), end)
            if max(value_length, 0) > end - at:
                return count, batch
            if base_offset + step >= wanted_from:
                found[0, count] = base_offset + step
                found[1, count] = timestamp if stamped_alike else timestamp + delay
                found[2, count], found[3, count] = at, at + value_length
                count += 1
            at = end  # past the headers
        if at != batch_end:
            return count, batch
    return count, len(heads)
