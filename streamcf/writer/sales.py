"""Keeps the stored order lines of `store.sales` in step with users' orders."""

from collections.abc import Iterator

import numpy as np

from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.orders import Orders
from streamcf.model.order_rates import OrderRates
from streamcf.store import sales
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database


def counted_lines(orders: Orders, excluded: Array) -> Array:
    """The lines of all but the users under a mask."""
    counted = np.repeat(~excluded, np.diff(orders.bounds))
    return sales.lines_of(orders.time[counted], orders.item[counted])


class SalesWriter:
    """It holds lines only during a compaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rates = OrderRates()
        self._changed = np.zeros(0, np.int64)
        self._reset()

    def start_afresh(self, most_lines: int) -> None:
        """All lines are on their way."""
        self._reset()
        self._added = np.empty(most_lines, np.uint64)
        self._afresh = True

    def replace(self, old: Array, new: Array) -> None:
        if len(old):
            new, gone = _without(np.sort(new), np.sort(old))
            self._removed.append(gone)
        self._added = grown(self._added, self._count + len(new))
        self._added[self._count : self._count + len(new)] = new
        self._count += len(new)

    def stage(self, batch: Changeset, items: int, now: int) -> None:
        added, removed = self._added[: self._count], np.sort(np.concatenate(self._removed))
        added.sort()
        self._rates = OrderRates() if self._afresh else self._rates
        for lines, sign in ((added, 1.0), (removed, -1.0)):
            for some in np.array_split(lines, 1 + len(lines) // 2**20):
                self._rates.count(sales.items_of(some), sales.seconds_of(some) * SECOND, sign, items)
        if self._afresh or len(added) or len(removed):
            batch.put(sales.ALL_ITEMS, self._rates.total.astype("<f8").tobytes())
        stored = self._afresh and {sales.hour_in(key) for key, _ in self._database.scan(sales.PREFIX)}
        hours = dict.fromkeys(stored or (), (added[:0], added[:0]))
        if self._afresh and not stored:
            self._stage_first(batch, added)
        else:
            hours |= {hour: (lines, lines[:0]) for hour, lines in _by_hour(added)}
        hours |= {hour: (hours.get(hour, (lines[:0],))[0], lines) for hour, lines in _by_hour(removed)}
        rewritten = [hour for hour, change in hours.items() if self._stage_hour(batch, hour, *change)]
        # A clock that goes back opens hours again which readers have taken as over.
        went_back = now < self._database.head.overview.now
        over = sales.hour_of(now) - sales.OPEN_HOURS
        if went_back or (rewritten and (self._afresh or min(rewritten) <= over)):
            batch.put(sales.REVISION, str(self._database.head.compactions).encode())
        self._changed = (
            np.arange(items) if self._afresh else np.unique(sales.items_of(np.append(added, removed)))
        )
        self._reset()

    def publish(self, batch: Changeset, items: int) -> None:
        self._database.update_table(batch, sales.TOTALS, self._rates.table[:items], self._changed)

    def _stage_first(self, batch: Changeset, lines: Array) -> None:
        """Into an empty store, each hour goes whole into the smallest part that holds it."""
        if len(lines):
            hours, bounds = sales.hours_among(lines)
            batch.put_runs(
                sales.part_keys(hours, np.searchsorted(sales.PART_SIZES, np.diff(bounds))), lines, bounds
            )
            batch.put(sales.REVISION, str(self._database.head.compactions).encode())

    def _stage_hour(self, batch: Changeset, hour: int, added: Array, removed: Array) -> bool:
        """Returns whether the hour has changed."""
        keys = sales.keys_of(np.array([hour]))
        if self._afresh:
            stored = sales.read_hours(self._database, np.array([hour]))
            if np.array_equal(np.sort(stored), added):
                return False
            for key in keys if len(stored) else ():
                batch.delete(key)
        for key, most in zip(keys, sales.PART_SIZES, strict=True):
            if not len(added) and not len(removed):
                break
            stored = np.frombuffer(b"" if self._afresh else self._database.get(key) or b"", "<u8")
            lines, removed = _without(np.sort(np.append(stored, added)) if len(stored) else added, removed)
            lines, added = (lines, lines[:0]) if len(lines) <= most else (lines[:0], lines)
            if not np.array_equal(lines, stored):
                batch.put(key, lines.tobytes()) if len(lines) else batch.delete(key)
        return True

    def _reset(self) -> None:
        self._added = np.zeros(0, np.uint64)
        self._count = 0
        self._removed = [self._added]
        self._afresh = False


def _without(lines: Array, removed: Array) -> tuple[Array, Array]:
    """The lines less one copy for each removed one, and the removed ones that were not among them."""
    counted = np.arange(len(removed))
    copies_before = counted - np.maximum.accumulate(counted * np.append(True, np.diff(removed) != 0))
    places = lines.searchsorted(removed) + copies_before
    found = places < len(lines)
    found[found] = lines[places[found]] == removed[found]
    return np.delete(lines, places[found]), removed[~found]


def _by_hour(lines: Array) -> Iterator[tuple[int, Array]]:
    """Of lines in order."""
    hours, bounds = sales.hours_among(lines)
    return zip(hours.tolist(), np.split(lines, bounds[1:-1]), strict=False)
