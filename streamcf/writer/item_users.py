"""Keeps the stored users of each item, from which `audience` draws its candidates."""

from collections.abc import Iterator

import numpy as np

from streamcf.kernels.arrays import Array, grown, split_by_cost
from streamcf.kernels.threads import Threads
from streamcf.model.basket_lists import BasketRows
from streamcf.model.statistics import Statistics
from streamcf.store import item_users
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.writer.log_reader import LogChanges
from streamcf.writer.publisher import Publisher

_MANY_USERS = 1_000  # an item with more is written again only once their number has moved by a twentieth
_ENTRIES_AT_ONCE = 200_000


class ItemUsersWriter:
    """It works on the slow schedule, but at once when a user is erased."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self.publisher = Publisher(item_users.NAME, database, threads)
        self._changed = np.zeros(0, bool)
        self._written = np.zeros(0, np.int64)  # by item, its users when it was last written

    def stage(
        self, batch: Changeset, statistics: Statistics, dirty: Array, events: LogChanges, slow: bool
    ) -> None:
        items = statistics.items
        self._changed, self._written = grown(self._changed, items), grown(self._written, items)
        self._changed[dirty] = True
        urgent = events.erasing or events.changed is None
        due = np.flatnonzero(self._changed) if slow or urgent else np.zeros(0, np.int64)
        users = statistics.matrix.users_length
        if not urgent:
            due = due[
                (users[due] <= _MANY_USERS) | (20 * np.abs(users[due] - self._written[due]) > users[due])
            ]
        self._changed[due] = False
        self._written[due] = users[due]
        self.publisher.stage_rows(batch, _rows(statistics, due, events.users), items)


def _rows(statistics: Statistics, items: Array, hashes: Array) -> Iterator[BasketRows]:
    for part in split_by_cost(statistics.matrix.users_length[items] + 1, _ENTRIES_AT_ONCE):
        bounds, users = statistics.users_of(items[part])
        yield BasketRows(items[part], bounds, *item_users.entries_of(hashes[users]))
