"""Which items' lists an engine computes: all, none, or those of the shards that its group gave it."""

import numpy as np

from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array
from streamcf.store.membership import Holding


class Ownership:
    """Callers hold their generation's lock. `names` is the store's growing list of item ids."""

    def __init__(self, names: list[str], held: Holding | None = None, alone: bool = True) -> None:
        self.wanted = None if alone else held or Holding()  # what the next compaction builds; None is all
        self._names = names
        self._count = 0
        self._shards = np.zeros(0, np.uint16)

    def shards(self, count: int) -> Array:
        """Every item's shard, out of `count`, which is also its partition of the model topic."""
        if count != self._count:
            self._count = count
            self._shards = self._shards[:0]
        if len(self._shards) < len(self._names):
            added = hash_names(self._names[len(self._shards) :]) % np.uint64(count)
            self._shards = np.append(self._shards, added.astype(np.uint16))
        return self._shards

    def mask(self, holding: Holding | None) -> Array:
        if holding is None or not holding.owned:
            return np.full(len(self._names), holding is None)
        return np.isin(self.shards(holding.shards), holding.owned, kind="table")
