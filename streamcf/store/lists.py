"""A stored neighbour list: 32-bit words. A flag, the items, then their values as 32- or 64-bit floats."""

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import Direct, njit_noalloc, signed
from streamcf.kernels.ragged import Ragged, copy_runs


def columns_of(model: ModelConfig) -> int:
    """The values in an entry: the numerator, and for regression a slope and an intercept."""
    return 3 if model.score == "regression" else 1


def as_rows(bounds: Array, items: Array, values: Array) -> Ragged:
    """Consecutive lists as rows 0, 1, 2..., without a copy, for `fingerprints` and `encode` to read."""
    rows = Ragged()
    rows.pools, rows.start, rows.length = [items, values], bounds[:-1], np.diff(bounds)
    return rows


def fingerprints(lists: Ragged, source_items: Array) -> Array:
    """A number that depends on each list's entries, in any order; 0 if it is empty, odd if it needs 64 bits.

    The model's table holds it, which tells the writer what to write and readers what to fetch again.
    It mixes its bits in a kernel, as `identity.mix` would add a fifth to a first compaction.
    """
    prints = np.empty(len(source_items))
    items, values = lists.pools
    _fingerprint(
        lists.start[source_items], lists.length[source_items], items, values, values.view(np.uint64), prints
    )
    return prints


def encode(lists: Ragged, source_items: Array, prints: Array) -> tuple[Array, Array]:
    """The words of some lists, one list after another, and their bounds."""
    (items, values), length = lists.pools, lists.length[source_items]
    wide = prints.astype(np.int64) & 1
    bounds = offsets(1 + length * (1 + values.shape[1] * (1 + wide)))
    words = np.empty(bounds[-1], np.uint32)
    words[bounds[:-1]] = wide
    copy_runs([items], lists.start[source_items], [words], bounds + 1, length)
    flat, columns = values.reshape(-1), values.shape[1]
    begin, to = lists.start[source_items] * columns, bounds[:-1] + 1 + length
    copy_runs([flat.view(np.uint32)], 2 * begin, [words], to, 2 * columns * length * wide)
    _convert(flat, begin, words.view(np.float32), to, columns * length * (1 - wide))
    return words, bounds


def decode(stored: list[bytes | None], columns: int) -> tuple[Array, Array, Array]:
    """The bounds, items and values of some stored lists; a missing one is empty."""
    found = Stored(stored, columns)
    bounds = offsets(found.length)
    items, values = np.empty(bounds[-1], np.uint32), np.empty((bounds[-1], columns))
    found.unpack(bounds, items, values)
    return bounds, items, values


class Stored:
    """Some stored lists, whose lengths are known before they are unpacked."""

    def __init__(self, stored: list[bytes | None], columns: int) -> None:
        whole = [each or bytes(4) for each in stored]
        self._words = np.frombuffer(bytearray().join(whole), np.uint32)
        self.length = np.fromiter(map(len, whole), np.int64, len(whole))
        _COUNT_ENTRIES.call(self._words, columns, self.length)

    def unpack(self, start: Array, items: Array, values: Array) -> None:
        words = self._words
        _UNPACK.call(
            words, words.view(np.float32), self.length, start, items, values.reshape(-1), values.shape[1]
        )


@njit_noalloc
def _count_entries(words: Array, columns: int, sizes: Array) -> None:
    """Turn the lists' bytes into their numbers of entries."""
    first = 0
    for index in range(len(sizes)):
        wide, size = signed(words[first]), sizes[index] // 4
        sizes[index], first = (size - 1) // (1 + columns * (1 + wide)), first + size


@njit_noalloc
def _unpack(
    words: Array, singles: Array, length: Array, start: Array, items: Array, values: Array, columns: int
) -> None:
    first = 0
    for index, count in enumerate(length):
        wide, numbers = signed(words[first]), first + 1 + count
        read, write = words[first + 1 : numbers], items[start[index] :]
        for entry in range(count):
            write[entry] = read[entry]
        narrow, halves, target = singles[numbers:], words[numbers:], values[start[index] * columns :]
        for entry in range(0 if wide else count * columns):
            target[entry] = narrow[entry]
        for entry in range(count * columns if wide else 0):
            bits = np.uint64(halves[2 * entry]) | np.uint64(halves[2 * entry + 1]) << np.uint64(32)
            target[entry] = np.uint64(bits).view(np.float64)
        first = numbers + count * columns * (1 + wide)


@njit_noalloc
def _convert(source: Array, begin: Array, target: Array, to: Array, length: Array) -> None:
    for run in range(len(length)):
        read, write = source[begin[run] :], target[to[run] :]
        for entry in range(length[run]):
            write[entry] = read[entry]


@njit_noalloc
def _fingerprint(
    start: Array, length: Array, items: Array, values: Array, bits: Array, prints: Array
) -> None:
    for index in range(len(start)):
        total, wide = np.uint64(0), False
        for position in range(start[index], start[index] + length[index]):
            entry = np.uint64(position)
            state = np.uint64(items[entry]) * np.uint64(0x9E3779B97F4A7C15)
            for column in range(values.shape[1]):
                state ^= bits[entry, column]
                state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
                state = (state ^ (state >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
                wide |= np.float32(values[entry, column]) != values[entry, column]
            total += state
        prints[index] = (2 + 2 * np.int64(total >> np.uint64(13)) + wide) if length[index] else 0


_COUNT_ENTRIES, _UNPACK = Direct(_count_entries), Direct(_unpack)
