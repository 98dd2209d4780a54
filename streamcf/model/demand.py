"""What is selling now: per item, its users' activity decayed at a ladder of half-lives, and its ratings."""

from typing import NamedTuple

import numpy as np

from streamcf.events.kinds import DAY, SECOND
from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.jit import kernel, njit_noalloc, prefetch
from streamcf.ledger.cells import Cells

# Each a quarter of the one before, so that one exponential serves all: 1,024 days to 90 minutes.
HALF_LIVES = tuple(1_024 * 86_400 * SECOND / 4**step for step in range(8))

# A user counts mostly from their first event on an item: repeat buyers say little about who will try it next.
_LATEST = 0.1
_ESTABLISHED = 4  # items, from which a user who has neither bought nor rated counts in full
# The sums follow a clock that goes back by up to this. Further back, rounding has drowned older events.
MOST_SETBACK = DAY
_WORTH_SORTING = 600  # cells; fewer are quicker to compare each with each

# An item's row has these columns:
#   USERS, STRENGTH, SQUARES   its active users, and the sums of their strengths and of the squares of those
#   RATERS, RATING_TOTAL       its raters, and the sum of their ratings
#   PLACES                     the sum of strength * ln(1 + the items that the user had by then)
#   REPEATS                    the strength of the users who acted on it at more than one time
#   ANCHOR, DECAYED...         a time, and for each half-life the sum of strength * 2^(-age / half-life) then
USERS, STRENGTH, SQUARES, RATERS, RATING_TOTAL, PLACES, REPEATS, ANCHOR, DECAYED = range(9)
COLUMNS = DECAYED + len(HALF_LIVES)


class Demand:
    """It keeps nothing about users: the caller gives each user's old cells along with the new."""

    def __init__(self) -> None:
        self.table = np.zeros((0, COLUMNS))
        self._dirty = np.zeros(0, bool)
        self._factors = np.empty(len(HALF_LIVES))

    def cover(self, items: int) -> None:
        self.table, self._dirty = grown(self.table, items), grown(self._dirty, items)

    def clear(self) -> None:
        self._dirty |= self.table.any(axis=1)
        self.table[:] = 0.0

    def replace(self, old: Cells, old_trust: Array, new: Cells, trust: Array) -> None:
        """Take out some users' old cells and count their new ones."""
        _replace(_counted(old, old_trust), _counted(new, trust), self.table, self._dirty, self._factors)

    def settle(self, now: int, went_back: bool) -> Array:
        """The items whose rows changed. If the clock `went_back`, rows anchored after it are moved to it."""
        if went_back:
            ahead = np.flatnonzero((self.table[:, ANCHOR] > now) & (self.table[:, USERS] > 0))
            self.table[ahead, DECAYED:] *= np.exp2((self.table[ahead, ANCHOR, None] - now) / HALF_LIVES)
            self.table[ahead, ANCHOR] = now
            self._dirty[ahead] = True
        dirty = np.flatnonzero(self._dirty)
        self._dirty[:] = False
        return dirty


class _Counted(NamedTuple):
    bounds: Array
    item: Array
    strength: Array
    since: Array
    time: Array
    rating: Array
    place: Array


def _counted(cells: Cells, trust: Array) -> _Counted:
    """Distrusted users count for less, and so do passers-by, whom anyone can make in numbers."""
    lengths = np.diff(cells.bounds)
    customer = np.diff(offsets(cells.owned)[cells.bounds]) > 0
    standing = np.where(customer, 1.0, np.minimum(lengths / _ESTABLISHED, 1.0) ** 2)
    strength = cells.strength * np.repeat(np.minimum(trust, 1.0) * standing, lengths)
    since, places = cells.active_since, _places(cells.bounds, cells.active_since)
    return _Counted(cells.bounds, cells.item, strength, since, cells.active_at, cells.rating, places)


@kernel
def _places(bounds: Array, since: Array) -> Array:
    """For each cell, how many of its user's cells began no later."""
    places = np.empty(len(since), np.uint32)
    for user in range(len(bounds) - 1):
        times, mine = since[bounds[user] : bounds[user + 1]], places[bounds[user] : bounds[user + 1]]
        if len(times) > _WORTH_SORTING:
            mine[:] = np.searchsorted(np.sort(times), times, "right")
            continue
        for cell, time in enumerate(times):
            earlier = 0
            for other in range(len(times)):
                earlier += times[other] <= time
            mine[cell] = earlier
    return places


@njit_noalloc
def fading(age: float, factors: Array) -> None:
    """Fill in 2^(-age / half-life) for each half-life."""
    factor = np.exp2(-age / HALF_LIVES[0])
    for step in range(len(HALF_LIVES)):
        factors[step] = factor
        factor = 0.0 if factor < 1e-15 else (factor * factor) * (factor * factor)


@njit_noalloc
def _add(row: Array, time: int, amount: float, factors: Array) -> None:
    fading(row[ANCHOR] - time, factors)
    for step in range(len(HALF_LIVES)):
        row[DECAYED + step] += amount * factors[step]


@njit_noalloc
def _count(table: Array, cells: _Counted, cell: int, sign: float, factors: Array) -> None:
    row, strength, time = table[cells.item[cell]], cells.strength[cell], cells.time[cell]
    if not np.isnan(cells.rating[cell]):
        row[RATERS] += sign
        row[RATING_TOTAL] = row[RATING_TOTAL] + sign * cells.rating[cell] if row[RATERS] else 0.0
    if strength > 0:
        if row[USERS] == 0:
            row[ANCHOR] = time
        elif time > row[ANCHOR]:
            fading(time - row[ANCHOR], factors)
            for step in range(len(HALF_LIVES)):
                row[DECAYED + step] *= factors[step]
            row[ANCHOR] = time
        row[USERS] += sign
        row[STRENGTH] += sign * strength
        row[SQUARES] += sign * strength * strength
        row[PLACES] += sign * strength * np.log(1.0 + cells.place[cell])
        if cells.since[cell] == time:
            _add(row, time, sign * strength, factors)
        else:
            row[REPEATS] += sign * strength
            _add(row, time, sign * strength * _LATEST, factors)
            _add(row, cells.since[cell], sign * strength * (1 - _LATEST), factors)
        if row[USERS] == 0:
            row[STRENGTH], row[SQUARES], row[PLACES:] = 0.0, 0.0, 0.0


@njit_noalloc
def _same(old: _Counted, before: int, new: _Counted, after: int) -> bool:
    unrated = np.isnan(old.rating[before]) and np.isnan(new.rating[after])
    return bool(
        old.strength[before] == new.strength[after]
        and old.time[before] == new.time[after]
        and old.since[before] == new.since[after]
        and old.place[before] == new.place[after]
        and (unrated or old.rating[before] == new.rating[after])
    )


@njit_noalloc
def _replace(old: _Counted, new: _Counted, table: Array, dirty: Array, factors: Array) -> None:
    for user in range(len(new.bounds) - 1):
        before, after = old.bounds[user], new.bounds[user]
        old_end, new_end = old.bounds[user + 1], new.bounds[user + 1]
        while before < old_end or after < new_end:
            had = before < old_end and (after == new_end or old.item[before] <= new.item[after])
            has = after < new_end and (before == old_end or new.item[after] <= old.item[before])
            if not had and after + 6 < len(new.item):
                prefetch(table, new.item[after + 6] * COLUMNS)
                prefetch(table, new.item[after + 6] * COLUMNS + COLUMNS - 1)
            if not (had and has and _same(old, before, new, after)):
                if had:
                    _count(table, old, before, -1.0, factors)
                if has:
                    _count(table, new, after, 1.0, factors)
                dirty[old.item[before] if had else new.item[after]] = True
            before, after = before + had, after + has
