"""Event keys: two events of one user and type with the same key are versions of one event.

An odd key comes from the event's own `id`, and the latest version stands. An even key is made here,
from where the event was found. Its copies can differ only in when they were seen, so the first stands.
Keys are stored and sent through Kafka: the way they are made never changes.
"""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from streamcf.events.batch import Batch
from streamcf.kernels.arrays import Array

if TYPE_CHECKING:
    from streamcf.kernels.numbering import Numbering

_SPELLED_KEY = re.compile(r"#[0-9a-f]{16}")
_CACHED_ROWS = 16_384  # mixed at a time, so that the many passes stay in the processor's cache


def hash_names(names: list[str], seed: int = 0) -> Array:
    encoded: Iterable[bytes] = map(str.encode, names)
    return np.fromiter(map(xxh3_64_intdigest, encoded, repeat(seed)), np.uint64, len(names))


def mix(*columns: Array) -> Array:
    """One well-spread even key from several 64-bit columns, by SplitMix64's finaliser.

    Stored keys rest on it. It is also nine times quicker than calling xxHash for each row.
    """
    keys = np.zeros(len(columns[0]), np.uint64)
    for start in range(0, len(keys), _CACHED_ROWS):
        state = keys[start : start + _CACHED_ROWS]
        for column in columns:
            state ^= column[start : start + _CACHED_ROWS].view(np.uint64)
            state += np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(30)
            state *= np.uint64(0xBF58476D1CE4E5B9)
            state ^= state >> np.uint64(27)
            state *= np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        state &= ~np.uint64(1)
    return keys


def format_key(key: int) -> str:
    """An `id` that stands for exactly this key, so that an event keeps its identity through Kafka."""
    return f"#{key:016x}"


def keys_of_ids(ids: list[str]) -> Array:
    joined = "".join(ids)
    if joined[::17] == "#" * len(ids) and set(map(len, ids)) == {17}:  # as `produce` sends them
        digits = joined.replace("#", "")
        if len(digits) == 16 * len(ids) and not digits.encode().translate(None, b"0123456789abcdef"):
            return np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64)
    keys = hash_names(ids) | np.uint64(1)
    if "#" in joined:
        for row, spelled in enumerate(map(_SPELLED_KEY.fullmatch, ids)):
            if spelled:
                keys[row] = int(ids[row][1:], 16)
    return keys


def fresh_keys(count: int) -> Array:
    """Keys for events that have no identity, so that each counts."""
    return mix(np.arange(count, dtype=np.uint64) + np.frombuffer(os.urandom(8), np.uint64))


def name_records(batch: Batch, times: Array) -> None:
    """Key id-less Kafka events by their place in the log and their `times` as sent, which never change."""
    assert batch.streams is not None
    rows = np.arange(len(batch))
    first = np.ones(len(batch), bool)
    first[1:] = (np.diff(batch.offset) != 0) | (np.diff(batch.streams.codes) != 0)
    place_in_record = rows - np.maximum.accumulate(rows * first)
    stream = hash_names(batch.streams.names)[batch.streams.codes]
    batch.key = np.where(batch.named, batch.key, mix(stream, batch.offset, place_in_record, times))


class LineIds:
    """Keys one file's id-less lines by their content and by how often that content came before."""

    @cached_property
    def _contents(self) -> Numbering:
        from streamcf.kernels.numbering import Numbering  # loads Numba, which other senders do without

        return Numbering()

    def assign(self, batch: Batch) -> Batch:
        subject = hash_names(batch.item.names)[batch.item.codes]
        if batch.details:
            spelled = [msgspec.json.encode(fields, order="sorted") for fields in batch.details.values()]
            subject[list(batch.details)] += np.fromiter(map(xxh3_64_intdigest, spelled), np.uint64)
        user = hash_names(batch.user.names)[batch.user.codes]
        content = mix(user + batch.kind, subject, batch.value + 0.0, batch.time * batch.timed)
        unnamed = np.flatnonzero(~batch.named) if batch.named.any() else slice(None)
        content = content[unnamed]
        batch.key[unnamed] = mix(content, self._contents.tally(content))
        return batch
