"""Item ids and the dense numbers that stand for them."""

from bisect import bisect_left
from functools import cached_property
from itertools import repeat

import numpy as np

from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array
from streamcf.kernels.topk import LAST_RANK

_FEW = 200  # new items that are ranked one by one


class ItemNames:
    def __init__(self) -> None:
        self.names: list[str] = []
        self._order = np.zeros(0, np.uint32)
        self._ranks = self._room = np.zeros(0, np.int32)
        self._hashes = np.zeros(0, np.uint64)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def extend(self, names: list[str]) -> None:
        if "numbers" in vars(self):
            self.numbers.update(zip(names, range(len(self), len(self) + len(names)), strict=True))
        self.names += names

    def intern(self, names: list[str]) -> Array:
        """The number of each name; new names get the next numbers."""
        found = np.fromiter(map(self.numbers.get, names, repeat(-1)), np.int64, len(names))
        missing = np.flatnonzero(found < 0)
        new = list(map(names.__getitem__, missing.tolist()))
        self.extend(list(dict.fromkeys(new)))
        found[missing] = list(map(self.numbers.__getitem__, new))
        return found.astype(np.uint32)

    def resume(self, order: Array) -> None:
        """Start from a stored `order` of the first items instead of sorting them again."""
        self._order = order

    @property
    def order(self) -> Array:
        """The item numbers, sorted by id."""
        done, name_of = len(self._order), self.names.__getitem__
        if 32 * (len(self) - done) > done:
            both = [*self._order.tolist(), *range(done, len(self))]  # the sort keeps a sorted run as it is
            self._order = np.array(sorted(both, key=name_of), np.uint32)
        elif len(self) > done:
            added = sorted(range(done, len(self)), key=name_of)
            places = [bisect_left(self._order.data, name_of(item), key=name_of) for item in added]
            self._order = np.insert(self._order, places, added)
        return self._order

    @property
    def ranks(self) -> Array:
        """Numbers that rise with the items' places in `order`. They have gaps, into which new items go."""
        if len(self._ranks) != len(self):
            done, order = len(self._ranks), self.order
            if not (len(self) <= min(len(self._room), done + _FEW) and self._fill_gaps(order, done)):
                self._room = np.empty(len(self) + len(self) // 8, np.int32)
                self._room[order] = np.arange(1, len(self) + 1) * (LAST_RANK // (len(self) + 1))
            self._ranks = self._room[: len(self)]
        return self._ranks

    def _fill_gaps(self, order: Array, done: int) -> bool:
        """Rank the items from `done` on, and leave the others as they are. False if a gap is too narrow."""
        name_of, ranks = self.names.__getitem__, self._room
        for item in sorted(range(done, len(self)), key=name_of):
            place = following = bisect_left(order.data, name_of(item), key=name_of)
            while following < len(order) and order[following] >= done:
                following += 1
            low = int(ranks[order[place - 1]]) if place else 0
            high = int(ranks[order[following]]) if following < len(order) else LAST_RANK
            if high - low < 2:
                return False
            ranks[item] = low + max((high - low) // 16, 1)  # ids tend to be given out in ascending order
        return True

    @property
    def hashes(self) -> Array:
        """A hash of each id, which unlike its number is the same in every store."""
        if len(self._hashes) < len(self):
            self._hashes = np.append(self._hashes, hash_names(self.names[len(self._hashes) :]))
        return self._hashes
