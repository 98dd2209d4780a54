"""What the writer remembers of erasures, so that erased events are not let in again."""

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.numbering import Numbering
from streamcf.ledger.items import ItemNames
from streamcf.ledger.rows import blank_rows, effective_times, pick


class Erasures:
    """A copy of an event may seem later than the `forget` that erased it, if the event had no time or was
    dated ahead. So such an event leaves a trace when it is erased: a hash that its copies share.
    """

    def __init__(self, items: ItemNames) -> None:
        self.latest = kinds.NO_TIME
        self._items = items
        self._users = Numbering()
        self._until = np.zeros(0, np.int64)
        self._traces = Numbering()

    @property
    def users(self) -> Array:
        """The hashes of the users who have a `forget` event."""
        return self._users.keys

    def note(self, rows: Array) -> None:
        """Remember the `forget` events and the traces among some rows."""
        kind = rows["kind"]
        if len(forgets := pick(rows, kind == kinds.FORGET)):
            numbers = self._users.number(forgets["user"])
            self._until = grown(self._until, self._users.size, kinds.NO_TIME)
            np.maximum.at(self._until, numbers, forgets["time"])
            self.latest = max(self.latest, int(forgets["time"].max()))
        if len(traces := rows["key"][kind == kinds.TRACE]):
            self._traces.number(traces)

    def any_forgotten(self, users: Array) -> bool:
        return bool(self._users.size and (self._users.find(users) >= 0).any())

    def covers(self, rows: Array) -> Array:
        """A mask of the rows that their sender's own `forget` erases."""
        if not self._users.size:
            return np.zeros(len(rows), bool)
        numbers = self._users.find(rows["user"])
        covered: Array = (numbers >= 0) & (rows["time"] <= self._until[numbers])
        covered &= kinds.IS_PERSONAL[rows["kind"]]
        return covered

    def traced(self, rows: Array) -> Array:
        """A mask of the copies of erased events. With an id and another time, an event is a new version."""
        if not self._traces.size:
            return np.zeros(len(rows), bool)
        content = self._content(rows)
        may_differ_in_time = ~rows["timed"] | (rows["key"] & np.uint64(1) == 0)
        traced: Array = may_differ_in_time & (self._traces.find(content) >= 0)
        traced |= self._traces.find(mix(content, rows["time"])) >= 0
        return traced

    def traces_of(self, erased: Array) -> Array:
        """The trace rows that these rows leave."""
        erased = pick(erased, ~erased["timed"] | (effective_times(erased) < erased["time"]))
        traces, content = blank_rows(len(erased)), self._content(erased)
        traces["user"] = erased["user"]
        traces["key"] = np.where(erased["timed"], mix(content, erased["time"]), content)
        traces["kind"] = kinds.TRACE
        return traces

    def _content(self, rows: Array) -> Array:
        item, interactions = rows["item"].astype(np.uint64), kinds.IS_INTERACTION[rows["kind"]]
        item[interactions] = self._items.hashes[rows["item"][interactions]]
        return mix(rows["user"] + rows["kind"], rows["key"], item, rows["value"])
