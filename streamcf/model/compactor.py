"""Keeps every neighbour list equal to a full rebuild while recomputing only what changed.

A list holds some spare entries beyond M, and a floor: nothing outside the list reaches the floor, and
at least M entries do. An event changes an item's norm, and so its weight in every list. To mend that:

1. Compute the row of each dirty item. It gives the item's own list and its weight in all others.
2. Where a clean list holds a dirty item, update the entry; where it reaches the floor, add it.
3. Recompute the few lists left with fewer than M entries above their floor.

If an item lost no user and its norm did not shrink, only its changed pairs can have gained weight. Where
it is cheaper, such an item is patched: those pairs stand in for its row, and its own list counts as clean.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.ragged import Ragged, group
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import Order, workspace
from streamcf.model import mending, neighbors, pairs
from streamcf.model.mending import Candidates, ReverseIndex
from streamcf.model.neighbors import DOUBTFUL, NO_FLOOR, REWRITTEN, Lists
from streamcf.model.rows import new_scratch
from streamcf.model.similarity import is_pairwise
from streamcf.model.statistics import Statistics
from streamcf.model.weights import PairInputs

_ALL = 2**30  # the size of a list that keeps everything
_ROOM = 4  # entries that a new list can gain before it has to move
_DIRTY_ENTRY_COST = 100  # nanoseconds, for each entry of a dirty item in a clean list
_NO_INDEX = ReverseIndex(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Compactor:
    def __init__(self, wanted: int, columns: int, statistics: Statistics, threads: Threads) -> None:
        self.lists = Ragged(np.uint32, (np.float64, (columns,)))
        self._wanted = wanted or _ALL
        self._size = wanted + wanted // 8 + 8 if wanted else _ALL
        self._statistics = statistics
        self._threads = threads
        self._owned: Array = np.zeros(0, bool)
        self._floor_level = np.zeros(0)
        self._floor_item = np.zeros(0, np.uint32)
        self._factors = np.zeros((0, 2))  # of row and column, as of the last refresh

    def refresh(
        self, inputs: PairInputs, order: Order, dirty: Array, owned: Array, patch: bool = False
    ) -> Array:
        """Bring the `owned` lists (a mask) up to date; gives those whose entries may have changed.

        It may `patch` if the statistics have settled just once since the last call, and explain `dirty`.
        """
        self.lists.cover(len(owned))
        self._floor_level = grown(self._floor_level, len(owned), NO_FLOOR)
        self._floor_item = grown(self._floor_item, len(owned))
        before, self._inputs, self._order, self._owned = self._owned, inputs, order, owned
        self._flags = np.zeros((2, len(owned)), bool)
        moved = np.flatnonzero(before != owned[: len(before)])
        if len(moved):
            self._flags[REWRITTEN, moved] = True
            self.lists.release(moved)
            dirty = np.union1d(dirty, moved[owned[moved]])
        self._factors = grown(self._factors, len(owned))
        former, factors = (
            self._factors[dirty],
            np.column_stack([inputs.row_factor[dirty], inputs.column_factor[dirty]]),
        )
        self._factors[dirty], costs = factors, self._costs(dirty)
        patched = np.zeros(len(dirty), bool)
        if patch and is_pairwise(inputs.formula) and len(self._statistics.changed):
            cheaper = self._patching_costs()[dirty]
            patched = (cheaper < costs) & (factors <= former).all(axis=1) & (factors[:, 0] > 0)
            patched &= ~self._flags[REWRITTEN, dirty]  # its shard has just been assigned or taken away
            costs[patched] = cheaper[patched]
        everything = np.flatnonzero(owned)
        carrying = _DIRTY_ENTRY_COST * self.lists.length.sum() * len(dirty) / max(len(owned), 1)
        if 2 * costs.sum() + carrying >= self._costs(everything).sum():
            self._compute(everything, _NO_INDEX)
        elif len(dirty):
            self._lower_floors(dirty[patched], factors[patched, 0] / former[patched, 0])
            reverse_index = self._reverse_index(dirty[patched], dirty[~patched])
            candidates = self._patch(dirty[patched], reverse_index, costs[patched].sum())
            self._add(candidates + self._compute(dirty[~patched], reverse_index))
            doubtful, short = np.flatnonzero(self._flags[DOUBTFUL]), np.zeros(len(owned), bool)
            self._threads.share(partial(self._review, short), doubtful, 400 * len(doubtful))
            self._compute(np.flatnonzero(short), _NO_INDEX)
        return np.flatnonzero(self._flags[REWRITTEN])

    def _view(self) -> Lists:
        item, values = self.lists.pools
        floors = self._floor_level, self._floor_item
        start, length = self.lists.start, self.lists.length
        return Lists(start, length, item, values, *floors, self._flags, self._wanted, self._size, self._order)

    def _patching_costs(self) -> Array:
        """Roughly the nanoseconds that patching takes, by item; infinite where it cannot be done."""
        inputs, changed, costs = self._inputs, self._statistics.changed, np.full(len(self._owned), np.inf)
        costs[changed[:, 0]] = 1_000 + 2 * inputs.ratings.users_length[changed[:, 0]]
        pairs.add_costs(inputs.ratings, inputs.kept, inputs.work, changed, self._owned, costs)
        return costs

    def _costs(self, items: Array) -> Array:
        """Roughly the nanoseconds that computing each of these rows takes."""
        work, kept = self._inputs.work[items], self._inputs.kept
        ready = np.append(kept.filled, False)[kept.slot[items]]
        reading = np.minimum(3 * work, len(self._owned)) + 20 * np.minimum(work, self._size) + 100
        costs: Array = (reading + work * ~ready) * float(self._inputs.formula.width)
        return costs

    def _lower_floors(self, items: Array, shrunk: Array) -> None:
        """These lists' row factors have shrunk, and with them every weight outside the lists."""
        floors = self._floor_level[items]
        self._floor_level[items] = np.minimum(floors, np.ceil((floors + 0.5) * shrunk) + 1)

    def _compute(self, due: Array, reverse_index: ReverseIndex) -> list[Candidates]:
        if len(due) == 0:
            return []
        self._statistics.plan(due)
        ours = due[self._owned[due]]
        self.lists.length[ours] = 0
        self.lists.reserve(
            ours, np.minimum(self._inputs.work[ours], min(self._size + _ROOM, len(self._owned)))
        )
        return self._run(mending.compute_rows, due, reverse_index, self._costs(due).sum())

    def _patch(self, due: Array, reverse_index: ReverseIndex, cost: float) -> list[Candidates]:
        if len(due) == 0:
            return []
        item, user, _ = self._statistics.changed.T
        changes = pairs.Changes(offsets(np.bincount(item, minlength=len(self._owned))), user[item.argsort()])
        return self._run(partial(mending.patch_rows, changes), due, reverse_index, cost)

    def _run(
        self, kernel: Callable[..., tuple[int, int]], due: Array, reverse_index: ReverseIndex, cost: float
    ) -> list[Candidates]:
        shares = self._threads.share(partial(self._run_share, kernel, reverse_index), due, cost)
        return [candidates for share in shares for candidates in share]

    def _run_share(
        self, kernel: Callable[..., tuple[int, int]], reverse_index: ReverseIndex, due: Array
    ) -> list[Candidates]:
        items, inputs, lists, made = len(self._owned), self._inputs, self._view(), []
        scratch = new_scratch(items, inputs.formula.width, inputs.kept.sums.dtype, len(inputs.ratings.length))
        work, size = workspace(items), 2 * items + 2**16 if len(reverse_index.bar) else 0
        while len(due):
            candidates = Candidates(
                np.empty(size, np.int64), np.empty(size, np.uint32), np.empty((size, lists.values.shape[1]))
            )
            done, count = kernel(inputs, lists, reverse_index, due, self._owned, scratch, work, candidates)
            made.append(Candidates(*(column[:count].copy() for column in candidates)))
            due = due[done:]
        return made

    def _reverse_index(self, patched: Array, remade: Array) -> ReverseIndex:
        items, inputs = len(self._owned), self._inputs
        state, partner, row_factor = (
            np.zeros(items, np.uint8),
            np.zeros(items, bool),
            inputs.row_factor[:items],
        )
        state[patched], state[remade] = mending.PATCHED, mending.REMADE
        if len(patched):
            pairs.mark_partners(inputs.ratings, np.unique(self._statistics.changed[:, 1]), partner)
        clean = np.flatnonzero(self._owned & (state != mending.REMADE) & (row_factor > 0))
        longest = int(self.lists.length.max())

        def find(source_items: Array) -> Array:
            parts, found = [np.zeros((0, 3), np.int64)], np.empty((longest + 2**12, 3), np.int64)
            while len(source_items):
                done, count = mending.find_dirty_entries(
                    inputs, self._view(), source_items, state, partner, found
                )
                parts.append(found[:count].copy())
                source_items = source_items[done:]
            return np.concatenate(parts)

        cost = int(self.lists.length.sum())
        found = np.concatenate(self._threads.share(find, clean, cost, interleave=False))
        order = group(found[:, 0])[2]
        lowest = np.maximum((self._floor_level[clean] - 1) / self._order.precision, self._order.least)
        bar = np.full(items, np.inf)
        bar[clean] = lowest * (1 - 1e-9) / row_factor[clean]
        return ReverseIndex(
            offsets(np.bincount(found[:, 0], minlength=items)), found[order, 1], found[order, 2], bar
        )

    def _add(self, candidates: list[Candidates]) -> None:
        source_item, item, values = (np.concatenate(column) for column in zip(*candidates, strict=True))
        once = np.unique(source_item << 32 | item, return_index=True)[1]
        source_items = self.lists.append(source_item[once], item[once], values[once])
        self._flags[REWRITTEN, source_items] = True
        self._flags[
            DOUBTFUL, source_items[self.lists.length[source_items] > 2 * self._size - self._wanted]
        ] = True

    def _review(self, short: Array, source_items: Array) -> None:
        longest = int(self.lists.length[source_items].max(initial=0))
        neighbors.review(
            self._inputs, self._view(), source_items, short, new_scratch(longest, 1), workspace(longest)
        )
