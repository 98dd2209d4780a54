"""Reading users' events from the writer's log, as they were at one moment."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array, split_by_cost
from streamcf.ledger.links import Histories, histories
from streamcf.ledger.merge_graph import MergeGraph
from streamcf.ledger.versions import standing_rows
from streamcf.store.event_pages import EventPages

_FEWEST_ROWS, _MOST_ROWS = 10_000, 100_000  # in one part
_LEAST_PARTS = 4
_ROWS_PER_USER = 8  # finding a user takes about as long as reading so many rows


class LogReader:
    """It stays good until the pages are next rewritten, which takes both of the generation's locks.

    Users are given by their hashes, in ascending order.
    """

    def __init__(self, pages: EventPages, chunks: Array, merges: MergeGraph) -> None:
        self._pages, self._chunks = pages, chunks
        self.merges = merges

    def parts(self, users: Array) -> list[slice]:
        """Slices of the users that are small enough to hold in memory, and enough for threads to share."""
        costs = self._pages.costs(users) + _ROWS_PER_USER
        return split_by_cost(costs, min(max(costs.sum() / _LEAST_PARTS, _FEWEST_ROWS), _MOST_ROWS))

    def rows_of(self, users: Array) -> tuple[Array, Array]:
        """The bounds and the rows that each user sent."""
        return standing_rows(self._pages.read(users, self._chunks)[0], users)

    def rows(self, users: Array) -> Iterator[Array]:
        return (self.rows_of(users[part])[1] for part in self.parts(users))

    def histories(self, users: Array) -> Histories:
        return self._histories(users, self._pages.read(users, self._chunks)[0])

    def histories_since(self, earlier: LogReader, users: Array) -> tuple[Histories, Histories]:
        """The histories as an earlier reader has them and as this one does, from one read."""
        rows, count = self._pages.read(users, self._chunks, earlier._chunks)
        return earlier._histories(users, rows[:count]), self._histories(users, rows)

    def without_events(self, users: Array) -> Array:
        """Those of whom nothing is left, but for notes that exported orders were once theirs."""
        found = [users[:0]]
        for part in self.parts(users):
            bounds, rows, erased = self.histories(users[part])
            of_exports = (rows["kind"] == kinds.GUEST) & ~np.isnan(rows["version"])
            others = np.diff(np.append(0, np.cumsum(~of_exports))[bounds])
            found.append(users[part][others + erased == 0])
        return np.concatenate(found)

    def _histories(self, users: Array, rows: Array) -> Histories:
        return histories(users, standing_rows(rows, users), self.rows_of, self.merges.upstream)


class LogChanges(NamedTuple):
    """What happened to the log between two compactions."""

    before: LogReader
    after: LogReader
    users: Array  # every user's hash, by number
    changed: Array | None  # the numbers of those whose history may differ; None if `before` is of no use
    endorsers: Array
    events: int  # in all
    erasing: bool  # whether a `forget` may hide more than it did
