"""One model's sufficient statistics. Every change is one operation: replace a user's vector."""

import numpy as np

from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.ragged import Ragged
from streamcf.model import sums
from streamcf.model.rows import SQUARES_A, KeptRows, Matrix, new_scratch
from streamcf.model.sums import SQUARES, WEIGHT
from streamcf.model.values import Vectors

# Rounding residue is about 1e-16 of the largest that a sum has been. Once an item's sums have shrunk
# to this share of their peak, it could show in a weight, so they are summed afresh.
_SHRUNK = 2.0**-16
# A pair's own variance can be tiny beside its items' sums, so a user heavier than this is not subtracted
# from rows that hold squares: those are summed afresh.
_HEAVY = 16.0

# With whole weights and values in quarters, every pair sum is a multiple of 1/16, and none exceeds its
# items' own sums. Up to here, an old and a new one together still fit 24 bits.
_MOST_NARROW = 2.0**19
_NO_MOVES = np.zeros((0, 3), np.uint32)


class Statistics:
    def __init__(self, width: int, narrow: bool = False) -> None:
        """If `narrow`, pair sums take 32 bits for as long as those hold them exactly."""
        self._dtype = np.dtype(np.float32 if narrow else np.float64)
        self.width = width
        self.items = 0
        self.sums = np.zeros((0, 5))
        self.work = np.zeros(0, np.int64)  # the summed vector lengths of each item's users
        self.kept = KeptRows(
            np.zeros(0, np.int32), np.zeros(0, bool), np.zeros(0, np.int64), np.zeros((0, 0), self._dtype)
        )
        self._budget = 0.0
        self._slot_item = np.zeros(0, np.int64)  # the item in each slot of `kept`, or -1
        self._dirty = np.zeros(0, bool)
        self._peaks = np.zeros((0, 2))
        self._weight, self._alike = np.zeros(0), np.zeros(0)
        self._vectors = Ragged(np.uint32, np.float64)
        self._users = Ragged(np.uint32)
        self.changed = _NO_MOVES  # the (item, user) that the last round changed, of items that lost no user
        self._moves = [_NO_MOVES]
        self._stale = False  # only the vectors are current

    @property
    def matrix(self) -> Matrix:
        vectors, users = self._vectors, self._users
        item, value = vectors.pools
        return Matrix(
            vectors.start,
            vectors.length,
            item,
            value,
            self._weight,
            users.start,
            users.length,
            users.pools[0],
            self._alike,
        )

    def cover(self, users: int, items: int) -> None:
        self.items = items = max(items, self.items)
        self._vectors.cover(users)
        self._weight, self._alike = grown(self._weight, users), grown(self._alike, users)
        self._users.cover(items)
        self.sums, self.work = grown(self.sums, items), grown(self.work, items)
        self._dirty, self._peaks = grown(self._dirty, items), grown(self._peaks, items)
        self.kept = self.kept._replace(slot=grown(self.kept.slot, items, -1))
        if items * self.width > self.kept.sums.shape[1]:
            self._make_slots()

    @property
    def entries(self) -> int:
        return int(self._vectors.length.sum())

    def allow(self, budget_bytes: float) -> None:
        """Set the memory for kept rows. It changes speed, never results."""
        if budget_bytes != self._budget:
            self._budget = budget_bytes
            self._make_slots()

    def begin_bulk(self, entries: int = 0) -> None:
        """Expect so many changes that summing afresh is cheaper than following each."""
        self._stale, self._vectors.expected = True, entries

    def replace(self, users: Array, vectors: Vectors, weights: Array) -> None:
        """Take out the users' old contributions and add their new ones."""
        alike = np.empty(len(users))
        if not sums.inspect_values(vectors, weights, self.width == 1, alike):
            self._widen()
        if not self._stale:
            most = int(self._vectors.length[users].sum()) + len(vectors.item)
            longest = int(self._vectors.length[users].max(initial=0) + np.diff(vectors.bounds).max(initial=0))
            change = sums.Change(
                np.empty(longest, np.uint32), np.empty((longest, 2)), np.empty(longest, np.uint32)
            )
            moves = np.empty((most + 1, 3), np.uint32)
            totals = sums.Totals(self.sums, self.work, self._dirty, self.kept, self.width)
            moves = moves[: sums.replace_vectors(self.matrix, users, vectors, weights, totals, change, moves)]
            self._move_users(moves)
            self._moves.append(moves.copy())
            if self.width > SQUARES_A:
                slots = self.kept.slot[self._vectors.gather(users[self._weight[users] > _HEAVY])[1][0]]
                self.kept.filled[slots[slots >= 0]] = False
        self._vectors.assign(users, vectors.bounds, vectors.item, vectors.value)
        self._weight[users], self._alike[users] = weights, alike

    def reweigh(self, weights: Array) -> None:
        """Give the first users these weights."""
        self.cover(len(weights), 0)
        self._stale |= not np.array_equal(self._weight[: len(weights)], weights)
        self._weight[: len(weights)] = weights
        if (weights % 1).any():
            self._widen()

    def settle(self) -> Array:
        """Finish a round of replacements; gives the items whose sums changed."""
        dirty, moves = np.flatnonzero(self._dirty), np.concatenate(self._moves[: 1 if self._stale else None])
        self._dirty[moves[moves[:, 2] == sums.LOST, 0]] = False
        self.changed, self._moves = moves[self._dirty[moves[:, 0]]], [_NO_MOVES]
        if self._stale:
            self._sum_afresh()
            dirty = np.arange(self.items)
        if self.sums[dirty][:, [WEIGHT, SQUARES]].max(initial=0) > _MOST_NARROW:
            self._widen()
        shrunk = dirty[(self.sums[dirty][:, [WEIGHT, SQUARES]] < _SHRUNK * self._peaks[dirty]).any(axis=1)]
        # Called even for none, so that any build compiles it: see `kernels.precompile`.
        scratch = new_scratch(self.items if len(shrunk) else 0, self.width, self._dtype)
        totals = sums.Totals(self.sums, self.work, self._dirty, self.kept, self.width)
        sums.remove_residue(self.matrix, shrunk, totals, self._slot_item, scratch)
        self._peaks[shrunk] = 0.0
        self._peaks[dirty] = np.maximum(self._peaks[dirty], self.sums[dirty][:, [WEIGHT, SQUARES]])
        self._dirty[:] = False
        self.kept.spent[:] = 0
        return dirty

    def plan(self, due: Array) -> None:
        """Give slots to the due items whose rows cost more to sum than to read, the costliest first."""
        wanting = due[(self.kept.slot[due] < 0) & (self.work[due] > self.items)]
        if len(wanting) == 0:
            return
        wanting = wanting[np.argsort(-self.work[wanting])][: len(self._slot_item)]
        worth = np.where(self._slot_item >= 0, self.work[self._slot_item], 0)
        slots = np.argsort(worth, kind="stable")[: len(wanting)]
        better = self.work[wanting] > 2 * worth[slots]
        slots, wanting = slots[better], wanting[better]
        evicted = self._slot_item[slots]
        self.kept.slot[evicted[evicted >= 0]] = -1
        self.kept.slot[wanting], self._slot_item[slots], self.kept.filled[slots] = slots, wanting, False

    def users_of(self, items: Array) -> tuple[Array, Array]:
        """The bounds and the numbers of each item's users."""
        bounds, (users,) = self._users.gather(items)
        return bounds, users

    def population(self) -> float:
        """The weighted number of users, where each user's values are all alike."""
        present = np.flatnonzero(self._vectors.length)
        return float(self._weight[present] @ self.matrix.value[self._vectors.start[present]] ** 2)

    def _widen(self) -> None:
        if self._dtype != np.float64:
            self._dtype = np.dtype(np.float64)
            self._make_slots()

    def _make_slots(self) -> None:
        capacity = self.items + self.items // 8 + 16
        slots = min(capacity, int(self._budget // (self._dtype.itemsize * capacity * self.width)))
        self._slot_item = np.full(slots, -1)
        self.kept.slot[:] = -1
        sums = np.empty((slots, capacity * self.width), self._dtype)  # untouched slots take no memory
        self.kept = KeptRows(self.kept.slot, np.zeros(slots, bool), np.zeros(slots, np.int64), sums)

    def _move_users(self, moves: Array) -> None:
        added, removed = moves[moves[:, 2] == sums.GAINED], moves[moves[:, 2] == sums.LOST]
        if self._users.length[removed[:, 0]].sum() > 32 * self._users.length.sum():
            self._stale = True
            return
        sums.remove_users(self.matrix, removed)
        self._users.append(added[:, 0], added[:, 1])

    def _sum_afresh(self) -> None:
        self.sums[:], self.work[:], self._peaks[:], self.kept.filled[:] = 0.0, 0, 0.0, False
        sums.sum_items(self.matrix, self.sums, self.work)
        self._users = Ragged(np.uint32)
        self._users.cover(self.items)
        self._users.reserve(np.arange(self.items), self.sums[: self.items, sums.USERS].astype(np.int64))
        sums.list_users(self.matrix)
        self._stale = False
