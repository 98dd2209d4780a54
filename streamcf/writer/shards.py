"""Which items' lists an engine computes: all, none, or those of the shares that its group gave it."""

import numpy as np
from xxhash import xxh3_64_intdigest

from streamcf.kernels.arrays import Array
from streamcf.store.layout import Holding


def shares_of(names: list[str], shares: int) -> Array:
    """Each item's share, which is also its partition of the model topic."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64, len(names))
    return (hashes % np.uint64(shares)).astype(np.uint16)


class Ownership:
    """Callers hold their generation's lock. `names` is the store's growing list of item ids."""

    def __init__(self, names: list[str], wanted: Holding | None) -> None:
        self.wanted = wanted  # what the next compaction builds; None is everything
        self._names = names
        self._count, self._shares = 0, np.zeros(0, np.uint16)

    def shares(self, count: int) -> Array:
        """The share of every item, out of `count`."""
        if count != self._count:
            self._count, self._shares = count, self._shares[:0]
        if len(self._shares) < len(self._names):
            self._shares = np.append(self._shares, shares_of(self._names[len(self._shares) :], count))
        return self._shares

    def mask(self, holding: Holding | None) -> Array:
        if holding is None or not holding.owned:
            return np.full(len(self._names), holding is None)
        return np.isin(self.shares(holding.shares), holding.owned, kind="table")
