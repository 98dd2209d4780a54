"""A stored neighbour list: 32-bit words. A header, the items, then their values as 32- or 64-bit floats.

The header is twice the number of entries, plus 1 if the values are wide.
"""

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import inlined, njit_noalloc, signed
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

    The model's table holds it, which tells the writer what to write, and readers what has changed.
    It mixes its bits in a kernel, as `identity.mix` would add a fifth to a first compaction.
    """
    prints = np.empty(len(source_items))
    items, values = lists.pools
    _fingerprint(lists.start[source_items], lists.length[source_items], items, values, prints)
    return prints


def encode(lists: Ragged, source_items: Array, prints: Array) -> tuple[Array, Array]:
    """The words of some lists, one list after another, and their bounds."""
    (items, values), length = lists.pools, lists.length[source_items]
    wide = prints.astype(np.int64) & 1
    bounds = offsets(1 + length * (1 + values.shape[1] * (1 + wide)))
    words = np.empty(bounds[-1], np.uint32)
    words[bounds[:-1]] = 2 * length + wide
    copy_runs([items], lists.start[source_items], [words], bounds + 1, length)
    flat, columns = values.reshape(-1), values.shape[1]
    begin, to = lists.start[source_items] * columns, bounds[:-1] + 1 + length
    copy_runs([flat.view(np.uint32)], 2 * begin, [words], to, 2 * columns * length * wide)
    _convert(flat, begin, words.view(np.float32), to, columns * length * (1 - wide))
    return words, bounds


def decode(stored: list[bytes | None], columns: int) -> tuple[Array, Array, Array]:
    """The bounds, items and values of some stored lists; a missing one is empty."""
    words, starts = joined(stored)
    bounds = offsets(words[starts[:-1]] >> 1)
    items, values = np.empty(bounds[-1], np.uint32), np.empty((bounds[-1], columns))
    _unpack(words, starts, bounds, items, values)
    return bounds, items, values


def joined(stored: list[bytes | None]) -> tuple[Array, Array]:
    """The read-only words of some stored lists, one list after another, and their bounds."""
    whole = [each or bytes(4) for each in stored]
    sizes = np.fromiter(map(len, whole), np.int64, len(whole)) // 4
    return np.frombuffer(b"".join(whole), np.uint32), offsets(sizes)


@inlined
def value_in(words: Array, first: int, wide: int, index: int) -> float:
    """One of the values that begin at the word `first`."""
    if wide:
        at = np.uint64(first + 2 * index)
        bits = np.uint64(words[at]) | np.uint64(words[at + np.uint64(1)]) << np.uint64(32)
        return np.uint64(bits).view(np.float64)
    return np.float64(np.uint32(words[np.uint64(first + index)]).view(np.float32))


@njit_noalloc
def size_if_intact(words: Array, position: int, columns: int, fingerprint: float) -> int:
    """The number of words of the list at a position, or 0 if what is there has another fingerprint."""
    if not 0 <= position < len(words):
        return 0
    count, wide = signed(words[position]) >> 1, signed(words[position]) & 1
    size, total = 1 + count * (1 + columns * (1 + wide)), np.uint64(0)
    if position + size > len(words):
        return 0
    items = words[position + 1 : position + 1 + count]
    for entry in range(count):
        state = _seed(items[entry])
        for column in range(columns):
            state = _mixed(state, value_in(words, position + 1 + count, wide, entry * columns + column))
        total += state
    return size if _finished(total, wide) == fingerprint else 0


@njit_noalloc
def _unpack(words: Array, starts: Array, bounds: Array, items: Array, values: Array) -> None:
    columns = values.shape[1]
    for index in range(len(bounds) - 1):
        count, wide = bounds[index + 1] - bounds[index], signed(words[starts[index]]) & 1
        for entry in range(count):
            items[bounds[index] + entry] = words[starts[index] + 1 + entry]
            for column in range(columns):
                value = value_in(words, starts[index] + 1 + count, wide, entry * columns + column)
                values[bounds[index] + entry, column] = value


@njit_noalloc
def _convert(source: Array, begin: Array, target: Array, to: Array, length: Array) -> None:
    for run in range(len(length)):
        read, write = source[begin[run] :], target[to[run] :]
        for entry in range(length[run]):
            write[entry] = read[entry]


@inlined
def _seed(item: int) -> np.uint64:
    return np.uint64(item) * np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mixed(state: np.uint64, value: float) -> np.uint64:
    state ^= np.float64(value).view(np.uint64)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return (state ^ (state >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


@inlined
def _finished(total: np.uint64, wide: int) -> int:
    return 2 + 2 * signed(total >> np.uint64(13)) + wide


@njit_noalloc
def _fingerprint(start: Array, length: Array, items: Array, values: Array, prints: Array) -> None:
    for index in range(len(start)):
        total, wide = np.uint64(0), False
        for position in range(start[index], start[index] + length[index]):
            entry = np.uint64(position)
            state = _seed(items[entry])
            for column in range(values.shape[1]):
                state = _mixed(state, values[entry, column])
                wide |= np.float32(values[entry, column]) != values[entry, column]
            total += state
        prints[index] = _finished(total, wide) if length[index] else 0
