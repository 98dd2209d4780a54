"""Dense numbers for 64-bit hashes, in order of first sight: a dict without an object per entry."""

import numpy as np

from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.jit import kernel, njit_noalloc, signed


class Numbering:
    def __init__(self) -> None:
        self.size = 0
        self._keys = np.zeros(0, np.uint64)
        self._slots = np.zeros(16, np.int32)  # open addressing; number + 1, or 0 if free
        self._seen = np.zeros(0, np.int32)

    @property
    def keys(self) -> Array:
        return self._keys[: self.size]

    def find(self, keys: Array) -> Array:
        """Each key's number, or -1."""
        return _find(self._slots, self._keys, np.ascontiguousarray(keys))

    def number(self, keys: Array) -> Array:
        """Each key's number; unknown keys get the next ones."""
        most = self.size + len(keys)
        self._keys = grown(self._keys, most)
        if 3 * most > 2 * len(self._slots):
            self._slots = np.zeros(1 << (2 * most).bit_length(), np.int32)
            _number(self._slots, self._keys, 0, self.keys)
        numbers, self.size = _number(self._slots, self._keys, self.size, np.ascontiguousarray(keys))
        return numbers

    def tally(self, keys: Array) -> Array:
        """How often each key was tallied before."""
        numbers = self.number(keys)
        self._seen = grown(self._seen, self.size)
        return _tally(self._seen, numbers)


@njit_noalloc
def _slot_of(slots: Array, known: Array, key: np.uint64) -> int:
    mask = len(slots) - 1
    slot = signed(key >> np.uint64(1)) & mask
    while slots[slot] != 0 and known[slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _find(slots: Array, known: Array, keys: Array) -> Array:
    numbers = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        numbers[row] = slots[_slot_of(slots, known, keys[row])] - 1
    return numbers


@kernel
def _number(slots: Array, known: Array, size: int, keys: Array) -> tuple[Array, int]:
    numbers = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        slot = _slot_of(slots, known, keys[row])
        if slots[slot] == 0:
            known[size] = keys[row]
            size += 1
            slots[slot] = size
        numbers[row] = slots[slot] - 1
    return numbers, size


@kernel
def _tally(seen: Array, numbers: Array) -> Array:
    before = np.empty(len(numbers), np.int64)
    for row in range(len(numbers)):
        before[row] = seen[numbers[row]]
        seen[numbers[row]] += 1
    return before
