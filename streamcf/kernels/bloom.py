"""A Bloom filter that grows: whether a 64-bit hash may have been seen, in about four bytes a hash."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import njit_noalloc, prefetch, signed

_WORDS = 8  # in a block, which is one cache line. A hash sets one bit in each word of one block
_PER_BLOCK = 16  # hashes, at which about one look-up in 50,000 is a false alarm
_LEAST_CAPACITY = 2**14


class BloomFilter:
    """A filter cannot be resized, so a full one is kept, and a larger one takes the later hashes."""

    def __init__(self, expected: int = 0) -> None:
        self._stages: list[Array] = []
        self._added = 0
        self._room = 0  # in the last stage
        self._open_stage(expected + expected // 8)

    def add(self, hashes: Array) -> Array:
        """Add the hashes in order. Returns a mask of those that may have been seen before."""
        if len(hashes) > self._room:
            self._open_stage(max(2 * self._added, len(hashes)))
        self._added += len(hashes)
        self._room -= len(hashes)
        seen = np.zeros(len(hashes), bool)
        for stage in self._stages:
            _probe(stage, hashes, stage is self._stages[-1], seen)
        return seen

    def may_hold(self, hashes: Array) -> Array:
        seen = np.zeros(len(hashes), bool)
        for stage in self._stages:
            _probe(stage, hashes, False, seen)
        return seen

    def _open_stage(self, capacity: int) -> None:
        self._room = max(capacity, _LEAST_CAPACITY)
        words = np.zeros((self._room // _PER_BLOCK + 2) * _WORDS, np.uint64)
        skipped = -words.ctypes.data % 64 // 8  # so that no block straddles two cache lines
        self._stages.append(words[skipped : skipped + len(words) - _WORDS])


@njit_noalloc
def _block_of(words: Array, hashed: np.uint64) -> int:
    return signed((hashed >> np.uint64(32)) * np.uint64(len(words) // _WORDS) >> np.uint64(32)) * _WORDS


@njit_noalloc
def _probe(words: Array, hashes: Array, adding: bool, seen: Array) -> None:
    for index in range(len(hashes)):
        if index + 8 < len(hashes):
            prefetch(words, _block_of(words, hashes[index + 8]))
        block = _block_of(words, hashes[index])
        bits = hashes[index] >> np.uint64(1)
        missing = np.uint64(0)
        for word in range(block, block + _WORDS):
            bit = np.uint64(1) << (bits & np.uint64(63))
            missing |= bit & ~words[word]
            if adding:
                words[word] |= bit
            bits >>= np.uint64(6)
        seen[index] |= missing == 0
