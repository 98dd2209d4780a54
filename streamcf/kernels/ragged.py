"""Many rows of changing length in one pool, which kernels can walk without Python objects."""

from typing import Any

import numpy as np

from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.jit import njit_noalloc


class Ragged:
    """Row r is `pool[start[r] : start[r] + length[r]]` in each of the parallel `pools`."""

    def __init__(self, *dtypes: Any) -> None:
        self.pools = [np.empty(0, dtype) for dtype in dtypes]
        self.start = np.zeros(0, np.int64)
        self.length = np.zeros(0, np.int64)
        self._capacity = np.zeros(0, np.int32)
        self._used = 0
        self.expected = 0  # entries; a pool that starts so large is not copied as it fills

    def cover(self, rows: int) -> None:
        self.start, self.length, self._capacity = (
            grown(array, rows) for array in (self.start, self.length, self._capacity)
        )

    def reserve(self, rows: Array, needed: Array) -> None:
        """Make room for `needed` entries in each of the distinct `rows`, keeping their content."""
        short = needed > self._capacity[rows]
        if not short.any():
            return
        moved, wanted = rows[short], needed[short]
        # A row that grew once will grow again; most never do, so the first allotment is exact.
        self._capacity[moved] = wanted + (wanted // 4 + 1) * (self._capacity[moved] > 0)
        pools = self.pools
        if self._used + self._capacity[moved].sum() > len(pools[0]):
            # Repack, which frees the holes that moves left and the room that shrunken rows hold.
            held = self.length.copy()
            held[rows] = np.maximum(held[rows], needed)
            self._capacity[:] = np.minimum(self._capacity, held + held // 4 + (held > 0))
            size = max(int(self._capacity.sum()) * 2, self.expected)
            pools = [np.empty((size, *pool.shape[1:]), pool.dtype) for pool in pools]
            moved, self._used = np.arange(len(held)), 0
        bounds = offsets(self._capacity[moved]) + self._used
        copy_runs(self.pools, self.start[moved], pools, bounds, self.length[moved])
        self.pools, self.start[moved], self._used = pools, bounds[:-1], int(bounds[-1])

    def release(self, rows: Array) -> None:
        """Empty the rows and give their memory back."""
        self.length[rows] = 0
        bounds, self.pools = self.gather(np.arange(len(self.start)))
        self.start, self._capacity, self._used = (
            bounds[:-1].copy(),
            self.length.astype(np.int32),
            int(bounds[-1]),
        )

    def gather(self, rows: Array) -> tuple[Array, list[Array]]:
        """The bounds and the entries of `rows`, one after another."""
        length = self.length[rows]
        bounds = offsets(length)
        columns = [np.empty((bounds[-1], *pool.shape[1:]), pool.dtype) for pool in self.pools]
        copy_runs(self.pools, self.start[rows], columns, bounds, length)
        return bounds, columns

    def assign(self, rows: Array, bounds: Array, *columns: Array) -> None:
        """Replace the distinct `rows` by consecutive runs of `columns`."""
        length = np.diff(bounds)
        self.length[rows] = 0
        self.reserve(rows, length)
        copy_runs(list(columns), bounds, self.pools, self.start[rows], length)
        self.length[rows] = length

    def append(self, rows: Array, *columns: Array) -> Array:
        """Add entry k of `columns` to row `rows[k]`; gives the distinct rows."""
        distinct, bounds, order = group(rows)
        added = np.diff(bounds)
        self.reserve(distinct, self.length[distinct] + added)
        ends = self.start[distinct] + self.length[distinct]
        copy_runs([column[order] for column in columns], bounds, self.pools, ends, added)
        self.length[distinct] += added
        return distinct


def group(labels: Array) -> tuple[Array, Array, Array]:
    """The distinct labels, and the bounds and order that list each one's positions."""
    lowest = int(labels.min()) if len(labels) else 0
    size = int(labels.max(initial=0)) + 1 - lowest
    if 32 * len(labels) < size or len(labels) == 0:
        order = np.argsort(labels, kind="stable")
        distinct, first = np.unique(labels[order], return_index=True)
        return distinct.astype(np.int64), np.append(first, len(labels)), order
    labels = labels.astype(np.int64) - lowest
    counts = np.bincount(labels, minlength=size)
    order = np.empty(len(labels), np.int64)
    _place(labels, offsets(counts), order)
    distinct = np.flatnonzero(counts)
    return distinct + lowest, offsets(counts[distinct]), order


def copy_runs(sources: list[Array], begin: Array, targets: list[Array], to: Array, length: Array) -> None:
    """Copy `length[k]` entries from `begin[k]` of each source to `to[k]` of its target."""
    for source, target in zip(sources, targets, strict=True):
        if len(source) and len(target):
            source = np.ascontiguousarray(source, target.dtype)
            words = target[:1].nbytes // 4
            _copy(
                source.reshape(-1).view(np.uint32),
                begin,
                target.reshape(-1).view(np.uint32),
                to,
                length,
                words,
            )


@njit_noalloc
def _copy(source: Array, begin: Array, target: Array, to: Array, length: Array, words: int) -> None:
    for run in range(len(length)):
        read, write = source[begin[run] * words :], target[to[run] * words :]
        for word in range(length[run] * words):
            write[word] = read[word]


@njit_noalloc
def _place(labels: Array, cursor: Array, order: Array) -> None:
    for position in range(len(labels)):
        order[cursor[labels[position]]] = position
        cursor[labels[position]] += 1
