"""What is selling now: per item, its users' activity decayed at a ladder of half-lives, and its ratings."""

from typing import NamedTuple

import numpy as np

from streamcf.events.kinds import DAY, SECOND
from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.kernels.jit import kernel, njit_inline, njit_noalloc, prefetch
from streamcf.ledger.cells import NEVER, Cells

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
        before, after = _counted(old, old_trust), _counted(new, trust)
        _mark_changes(before, after)
        for cells in (before, after):
            _fill_places(cells)
        _replace(before, after, self.table, self._dirty, self._factors)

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
    place: Array  # how many of its user's cells began no later; 0 for a cell that stays as it is


def _counted(cells: Cells, trust: Array) -> _Counted:
    """Distrusted users count for less, and so do passers-by, whom anyone can make in numbers."""
    lengths = np.diff(cells.bounds)
    customer = np.diff(offsets(cells.owned)[cells.bounds]) > 0
    standing = np.where(customer, 1.0, np.minimum(lengths / _ESTABLISHED, 1.0) ** 2)
    strength = cells.strength * np.repeat(np.minimum(trust, 1.0) * standing, lengths)
    places = np.ones(len(strength), np.uint32)
    return _Counted(
        cells.bounds, cells.item, strength, cells.active_since, cells.active_at, cells.rating, places
    )


@njit_noalloc
def _mark_changes(old: _Counted, new: _Counted) -> None:
    """Clear the places of the cells that are the same in both, and began before any that came or went."""
    for user in range(len(new.bounds) - 1):
        old_end, new_end, earliest = old.bounds[user + 1], new.bounds[user + 1], NEVER
        before, after = old.bounds[user], new.bounds[user]
        while before < old_end or after < new_end:
            had = before < old_end and (after == new_end or old.item[before] <= new.item[after])
            has = after < new_end and (before == old_end or new.item[after] <= old.item[before])
            if not (had and has and old.since[before] == new.since[after]):
                earliest = min(
                    earliest, old.since[before] if had else NEVER, new.since[after] if has else NEVER
                )
            elif _same(old, before, new, after):
                old.place[before] = new.place[after] = 0
            before, after = before + had, after + has
        for cells in (old, new):
            for cell in range(cells.bounds[user], cells.bounds[user + 1]):
                cells.place[cell] |= earliest <= cells.since[cell] < NEVER


@kernel
def _fill_places(cells: _Counted) -> None:
    for user in range(len(cells.bounds) - 1):
        mine = slice(cells.bounds[user], cells.bounds[user + 1])
        times, places = cells.since[mine], cells.place[mine]
        if len(places) > _WORTH_SORTING and np.count_nonzero(places) > _WORTH_SORTING:
            places *= np.searchsorted(np.sort(times), times, "right").astype(np.uint32)
            continue
        for cell in range(len(times)):
            earlier = 0
            for other in range(len(times) if places[cell] else 0):
                earlier += times[other] <= times[cell]
            places[cell] = earlier


@njit_inline
def fading(age: float, factors: Array) -> None:
    """Fill in 2^(-age / half-life) for each half-life."""
    factor = np.exp2(-age / HALF_LIVES[0])
    for step in range(len(HALF_LIVES)):
        factors[step] = factor
        factor = 0.0 if factor < 1e-15 else (factor * factor) * (factor * factor)


@njit_inline
def _add(row: Array, time: int, amount: float, factors: Array) -> None:
    fading(row[ANCHOR] - time, factors)
    for step in range(len(HALF_LIVES)):
        row[DECAYED + step] += amount * factors[step]


@njit_inline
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


@njit_inline
def _same(old: _Counted, before: int, new: _Counted, after: int) -> bool:
    unrated = np.isnan(old.rating[before]) and np.isnan(new.rating[after])
    return bool(
        old.strength[before] == new.strength[after]
        and old.time[before] == new.time[after]
        and (unrated or old.rating[before] == new.rating[after])
    )


@njit_noalloc
def _replace(old: _Counted, new: _Counted, table: Array, dirty: Array, factors: Array) -> None:
    for cells, sign in ((old, -1.0), (new, 1.0)):
        for cell in range(len(cells.item)):
            if cell + 6 < len(cells.item) and cells.place[cell + 6]:
                prefetch(table, cells.item[cell + 6] * COLUMNS)
                prefetch(table, cells.item[cell + 6] * COLUMNS + COLUMNS - 1)
            if cells.place[cell]:
                _count(table, cells, cell, sign, factors)
                dirty[cells.item[cell]] = True
