"""Every user's events in memory, one version of each."""

from typing import Any, NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.events.batch import Batch, Ids
from streamcf.events.identity import hash_names, mix
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.jit import njit_noalloc, prefetch, signed
from streamcf.kernels.numbering import Numbering
from streamcf.kernels.ragged import Ragged, group
from streamcf.ledger.items import ItemNames
from streamcf.ledger.links import reachable, route
from streamcf.ledger.rows import ROW, UNTIMED, joined, pick

_REPEATED, _NEW, _NEWER = 0, 1, 2


class Incoming(NamedTuple):
    """Rows for `Ledger.add`."""

    rows: Array
    timed: Array  # False where a row's time is only the moment it was seen
    users: Ids | None = None  # the id behind each row's hash


class Ledger:
    def __init__(self, secret: int) -> None:
        self.secret = secret
        self.users = Numbering()
        self.items = ItemNames()
        self.streams = [""]
        self.events = 0
        self.newest = kinds.NO_TIME  # of the events that join a user and an item
        self.latest_forget = kinds.NO_TIME
        self.cutoff = kinds.NO_TIME  # retention has dropped such events before this time
        self.has_merges = False
        self.endorsers: set[int] = set()  # the numbers of the users who have sent an endorsement
        self._rows = Ragged(ROW)
        self._forgotten_until = np.zeros(0, np.int64)
        self._item_hashes = np.zeros(0, np.uint64)
        self._traces = Numbering()

    def expect(self, events: int) -> None:
        """Make room at once for the events about to be loaded. Untouched room takes no memory."""
        self._rows.expected = 2 * events

    def encode(self, batch: Batch) -> Incoming:
        """The rows of a batch, and after them a guest note for each merge."""
        rows = np.zeros(len(batch), ROW)
        for name in ("key", "time", "value", "kind"):
            rows[name] = getattr(batch, name)
        user = hash_names(batch.user.names, self.secret)[batch.user.codes]
        catalogue = batch.kind == kinds.ITEM
        about_item = catalogue | (batch.kind <= kinds.LAST_INTERACTION)
        where = slice(None) if about_item.all() else np.flatnonzero(about_item)
        items = batch.item if isinstance(where, slice) else batch.item.take(where)
        rows["item"][where] = self.items.intern(items.names)[items.codes]
        if catalogue.any():  # kept under a user of their own, only so that each counts once
            user[catalogue] = hash_names(batch.item.names, self.secret ^ 1)[batch.item.codes[catalogue]]
        rows["user"] = user
        if batch.streams is not None:
            rows["stream"] = self.stream_numbers(batch.streams.names)[batch.streams.codes]
            rows["offset"] = batch.offset
        elif not batch.timed.all():
            rows["offset"][~batch.timed] = UNTIMED
        endorsing = np.flatnonzero(batch.kind == kinds.ENDORSE)
        if len(endorsing):
            endorsed = [batch.details[row]["target"] for row in endorsing.tolist()]
            rows["item"].view(np.float32)[endorsing] = np.abs(batch.value[endorsing])
            rows["value"].view(np.uint64)[endorsing] = hash_names(endorsed, self.secret)
        merges = np.flatnonzero(batch.kind == kinds.MERGE)
        if len(merges) == 0:
            return Incoming(rows, batch.timed, batch.user)
        targets = [batch.details[row]["into"] for row in merges.tolist()]
        rows["item"][merges] = hash_names(targets) >> np.uint64(32)
        notes = pick(rows, merges)
        notes["user"] = rows["value"].view(np.uint64)[merges] = hash_names(targets, self.secret)
        notes["value"].view(np.uint64)[:] = user[merges]
        notes["kind"], notes["key"] = kinds.GUEST, mix(user[merges])
        codes = np.append(batch.user.codes, len(batch.user.names) + np.arange(len(merges)))
        timed = np.append(batch.timed, batch.timed[merges])
        return Incoming(joined([rows, notes]), timed, Ids(codes, batch.user.names + targets))

    def stream_numbers(self, names: list[str]) -> Array:
        self.streams += [name for name in dict.fromkeys(names) if name not in self.streams]
        return np.array([self.streams.index(name) for name in names], np.uint16)

    def add(self, rows: Array, timed: Array, screened: bool = True) -> tuple[Array, Array]:
        """Keep the rows that are new or newer; gives a mask of those, and each row's user number.

        If `screened`, what is already forgotten or past retention is not let in.
        """
        numbers = self.users.number(rows["user"])
        self._rows.cover(self.users.size)
        self._forgotten_until = grown(self._forgotten_until, self.users.size, kinds.NO_TIME)
        unhashed = self.items.names[len(self._item_hashes) :]
        if unhashed:
            self._item_hashes = np.append(self._item_hashes, hash_names(unhashed))
        kind, time = rows["kind"].copy(), rows["time"].copy()
        forgets, interactions = kind == kinds.FORGET, kind <= kinds.LAST_INTERACTION
        np.maximum.at(self._forgotten_until, numbers[forgets], time[forgets])
        self.latest_forget = int(time[forgets].max(initial=self.latest_forget))
        self.has_merges |= bool((kind == kinds.MERGE).any())
        self.endorsers.update(numbers[kind == kinds.ENDORSE].tolist())
        if (kind == kinds.TRACE).any():
            self._traces.number(rows["key"][kind == kinds.TRACE])
        wanted = np.ones(len(rows), bool)
        if screened and max(self.latest_forget, self.cutoff) > kinds.NO_TIME:
            erased = (interactions | np.isin(kind, kinds.STATEMENTS)) & (
                time <= self._forgotten_until[numbers]
            )
            wanted = ~erased & ~(interactions & (time < self.cutoff)) & ~self._traced(rows)
        users, bounds, order = group(numbers)
        needed = self._rows.length[users] + np.diff(bounds)
        self._rows.reserve(users, needed)
        outcome = np.zeros(len(rows), np.uint8)
        table = np.empty(4 * int(needed.max(initial=1)), np.int32)
        pool = _Pool(self._rows.pools[0], self._rows.start, self._rows.length, self._item_hashes)
        _insert(pool, _Arrivals(rows, timed.copy(), wanted, users, bounds, order, outcome), table)
        accepted = outcome != _REPEATED
        self.events += int(np.count_nonzero((outcome == _NEW) & (kind <= kinds.LAST_EVENT)))
        self.newest = int(time.max(initial=self.newest, where=accepted & interactions))
        return accepted, numbers

    def rows_of(self, users: Array) -> tuple[Array, Array]:
        """The bounds and rows of the users with these hashes, all of whom the ledger has seen."""
        return self.rows_at(self.users.find(users))

    def rows_at(self, numbers: Array) -> tuple[Array, Array]:
        bounds, (rows,) = self._rows.gather(numbers)
        return bounds, rows

    @property
    def lengths(self) -> Array:
        """How many rows each user has."""
        return self._rows.length[: self.users.size]

    @property
    def forgotten(self) -> Array:
        """The numbers of the users who have a `forget` event."""
        return np.flatnonzero(self._forgotten_until > kinds.NO_TIME)

    def downstream(self, numbers: Array) -> Array:
        """The given users and all those whom their events may reach through merges."""
        if not self.has_merges:
            return numbers
        reached = self.users.find(reachable(self.users.keys[numbers], kinds.MERGE, self.rows_of))
        known: Array = reached[reached >= 0]  # rows that are carried over in parts may name a target early
        return known

    def erase(self, numbers: Array) -> Array:
        """Drop these users' forgotten events; gives the users who lost any.

        An event without a time leaves a trace, since a copy seen later would be past the `forget`.
        """
        rows = self.rows_at(numbers)[1]
        doomed = route(rows)[1] | self._traced(rows)
        losers, untimed = self.remove(numbers, doomed), pick(rows, doomed & (rows["offset"] == UNTIMED))
        traces = np.zeros(len(untimed), ROW)
        traces["user"], traces["key"], traces["kind"] = (
            untimed["user"],
            self._trace_keys(untimed),
            kinds.TRACE,
        )
        self.add(traces, np.ones(len(traces), bool), screened=False)
        return losers

    def remove(self, numbers: Array, doomed: Array) -> Array:
        """Drop the events under a mask over `rows_at(numbers)`; gives the users who lost any."""
        bounds, rows = self.rows_at(numbers)
        kept_before = np.append(0, np.cumsum(~doomed))[bounds]
        self._rows.assign(numbers, kept_before, pick(rows, ~doomed))
        self.events -= int(doomed.sum())
        losers: Array = numbers[np.diff(kept_before) < np.diff(bounds)]
        return losers

    def _trace_keys(self, rows: Array) -> Array:
        item, interactions = rows["item"].astype(np.uint64), rows["kind"] <= kinds.LAST_INTERACTION
        item[interactions] = self._item_hashes[rows["item"][interactions]]
        return mix(rows["user"] + rows["kind"], rows["key"], item, rows["value"])

    def _traced(self, rows: Array) -> Array:
        """A mask of the copies of erased events. With an id and a time of its own, one is a new version."""
        traced = np.zeros(len(rows), bool)
        if self._traces.size:
            copies = (rows["offset"] == UNTIMED) | (rows["key"] & np.uint64(1) == 0)
            traced[copies] = self._traces.find(self._trace_keys(pick(rows, copies))) >= 0
        return traced


class _Pool(NamedTuple):
    rows: Array
    start: Array
    length: Array
    item_hashes: Array


class _Arrivals(NamedTuple):
    rows: Array
    timed: Array
    wanted: Array
    users: Array
    bounds: Array
    order: Array
    outcome: Array


@njit_noalloc
def _supersedes(new: Any, old: Any, timed: bool, item_hashes: Array) -> bool:
    """Which of two versions stands; see `events.identity` for odd and even keys."""
    if not new.key & np.uint64(1):
        return bool(new.time < old.time)
    bits, old_bits = np.float64(new.value).view(np.uint64), np.float64(old.value).view(np.uint64)
    same = new.item == old.item and (new.value == old.value or bits == old_bits)
    if new.time != old.time:
        return bool(new.time > old.time and (timed or not same))
    if new.kind == kinds.MERGE:
        return bool(new.item > old.item)
    if new.kind == kinds.ENDORSE:
        if new.item == old.item:
            return bool(bits > old_bits)
        return bool(old.item != 0 and (new.item == 0 or new.item > old.item))
    if new.value == old.value:
        return bool(not same and item_hashes[new.item] > item_hashes[old.item])
    if kinds.PURCHASE <= new.kind <= kinds.RETURN and min(new.value, old.value) == 0:
        return bool(new.value == 0)  # a withdrawal wins, as an unrate does
    return bool(new.value > old.value)


@njit_noalloc
def _slot_of(row: Any, history: Array, table: Array) -> int:
    mask = len(table) - 1
    slot = signed(row.key >> np.uint64(1)) & mask
    while table[slot] >= 0 and (history[table[slot]].key != row.key or history[table[slot]].kind != row.kind):
        slot = (slot + 1) & mask
    return slot


@njit_noalloc
def _insert(pool: _Pool, arrivals: _Arrivals, spare: Array) -> None:
    for index, user in enumerate(arrivals.users):
        if index + 4 < len(arrivals.users):  # users and their arrivals lie all over memory
            prefetch(pool.rows, pool.start[arrivals.users[index + 4]])
            for arrival in arrivals.order[arrivals.bounds[index + 4] : arrivals.bounds[index + 5]][:16]:
                prefetch(arrivals.rows, arrival)
        history, length = pool.rows[pool.start[user] :], pool.length[user]
        mine = arrivals.order[arrivals.bounds[index] : arrivals.bounds[index + 1]]
        size = 2
        while size < 2 * (length + len(mine)):
            size *= 2
        table = spare[:size]
        table[:] = -1
        for position in range(length):
            table[_slot_of(history[position], history, table)] = position
        for arrival in mine:
            if not arrivals.wanted[arrival]:
                continue
            row = arrivals.rows[arrival]
            slot = _slot_of(row, history, table)
            if table[slot] < 0:
                table[slot], history[length], arrivals.outcome[arrival] = length, row, _NEW
                length += 1
            elif _supersedes(row, history[table[slot]], arrivals.timed[arrival], pool.item_hashes):
                history[table[slot]], arrivals.outcome[arrival] = row, _NEWER
        pool.length[user] = length
