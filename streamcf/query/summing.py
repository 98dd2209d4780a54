"""`score = "sum"`: merge the lists of the profile's items."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc, prefetch, signed
from streamcf.kernels.topk import Workspace, shortlist
from streamcf.query.lists import Cached, ListCache, weigh
from streamcf.query.snapshot import Snapshot
from streamcf.query.stored_lists import Entries
from streamcf.ranking.inputs import COUNT, START, Profile


class Tally(NamedTuple):
    totals: Array  # by item; zero between queries
    item: Array
    score: Array


class Merger:
    """Sums lists. Its answer is valid until its next call."""

    def __init__(self) -> None:
        self._tally = Tally(np.zeros(0), np.zeros(1, np.uint32), np.zeros(0))

    def tally(self, lists: ListCache) -> Tally:
        size = len(lists.table)
        if len(self._tally.totals) < size:
            self._tally = Tally(np.zeros(size), np.empty(size + 1, np.uint32), np.empty(size))
        return self._tally

    def merge(self, lists: ListCache, source_items: Array) -> tuple[Array, Array]:
        """The items in the source items' lists, and for each the sum of its weights."""
        tally = self.tally(lists)
        while (found := _MERGE.call(lists.cached, source_items, lists.work, tally)) < 0:
            lists.require(source_items)
        return tally.item[:found], tally.score[:found]


class Sum:
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name, self.model = snapshot, name, snapshot.models[name]
        self.merger = Merger()
        self.counts_all = not self.model.k and self.model.min_neighbors == 1

    def score(self, profile: Profile) -> tuple[Array, Array]:
        """The candidates and their scores."""
        if self.counts_all:
            return self.merger.merge(self.snapshot.lists(self.name), profile.item)
        entries = self._counted(profile)
        items, place, counts = np.unique(entries.item, return_inverse=True, return_counts=True)
        enough = counts >= self.model.min_neighbors
        return items[enough], np.bincount(place, entries.weight, len(items))[enough].astype(np.float64)

    def reasons(self, profile: Profile, items: list[int]) -> list[tuple[Array, Array]]:
        """For each scored item, the profile's items that contributed, and how much."""
        source_item, item, weight = self._counted(profile)
        return [(profile.item[source_item[item == each]], weight[item == each]) for each in items]

    def _counted(self, profile: Profile) -> Entries:
        """The entries of the profile's lists, less those beyond each candidate's k largest."""
        entries = self.snapshot.lists(self.name).entries(profile.item)
        if not self.model.k:
            return entries
        order = np.lexsort((-entries.weight, entries.item))
        items = entries.item[order]
        kept = order[np.arange(len(items)) - np.searchsorted(items, items) < self.model.k]
        return Entries(*(column[kept] for column in entries))


@njit_noalloc
def _merge(cached: Cached, source_items: Array, work: Workspace, tally: Tally) -> int:
    """Gives how many items it scored, or -1 if a list has to be fetched first."""
    if weigh(cached, source_items, work):
        return -1
    return _collect(tally, _add_lists(cached, source_items, tally))


@njit_noalloc
def _add_lists(cached: Cached, source_items: Array, tally: Tally) -> int:
    """Add up the weights of weighed lists; gives how many items have any."""
    totals, touched, _ = tally
    # With many entries it is quicker to look over all totals afterwards than to note which were touched.
    found, crowded = np.uint64(0), 3 * len(source_items) * min(cached.wanted, 100) > len(totals)
    for index, source_item in enumerate(source_items):
        if index + 1 < len(source_items):
            _fetch_ahead(cached, source_items[index + 1])
        span = slice(
            cached.state[source_item, START],
            cached.state[source_item, START] + cached.state[source_item, COUNT],
        )
        items, weights = cached.item[span], cached.weight[span]
        if crowded:
            for entry in range(len(items)):
                totals[items[entry]] += weights[entry]
        else:
            for entry in range(len(items)):
                item, total = items[entry], totals[items[entry]]
                touched[found], totals[item] = item, total + weights[entry]
                found += np.uint64(total == 0)
    return shortlist(totals, 0.0, False, touched) if crowded else signed(found)


@njit_noalloc
def _collect(tally: Tally, count: int) -> int:
    """Move the totals to `tally.score`."""
    for index, item in enumerate(tally.item[:count]):
        tally.score[index], tally.totals[item] = tally.totals[item], 0.0
    return count


@njit_noalloc
def _fetch_ahead(cached: Cached, source_item: int) -> None:
    start = cached.state[source_item, START]
    for entry in range(start, start + min(cached.state[source_item, COUNT], 128), 8):
        prefetch(cached.item, entry)
        prefetch(cached.weight, entry)


_MERGE = Direct(_merge)
