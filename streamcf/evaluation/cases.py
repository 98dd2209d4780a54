"""What is asked, and how much of the log may be known when it is."""

from typing import NamedTuple

import numpy as np

from streamcf.evaluation.log import EventLog
from streamcf.events import kinds
from streamcf.kernels.arrays import Array

_AGES = (60, 600, 3_600, 6 * 3_600, *(days * 86_400 for days in (1, 3, 7, 30, 90, 365, 1_095)))


class Case(NamedTuple):
    """A returning user, and the items new to them that they went on to take."""

    user: int
    wanted: Array
    moment: int  # the rows before it are the user's past: their items are left out of every answer
    known: int  # the rows that the model has learned


class RatingCases(NamedTuple):
    rows: Array
    known: Array


def cut(log: EventLog, train: float, by_time: bool) -> int:
    """The first row after the `train` share of the interactions, never parting those that go together."""
    row = int(log.interactions[int(len(log.interactions) * train)])
    if by_time:
        return int(log.rows_before(int(log.events.time[row])))
    return int(log.interactions[np.argmax(log.pairs[log.interactions] == log.pairs[row])])


def period_cases(log: EventLog, liked: Array, start: int) -> list[Case]:
    """One case for each user who is known at row `start`, wanting all that is new to them from there on."""
    rows = start + np.flatnonzero(liked[start:])
    rows = rows[(log.first_rows[log.user[rows]] < start) & (_first_meetings(log)[rows] >= start)]
    return _grouped(log, rows, np.full(len(rows), start))


def stream_cases(log: EventLog, liked: Array, start: int) -> list[Case]:
    """One case for each basket (a user's events of one time) from row `start` on, knowing all before it."""
    rows = start + np.flatnonzero(liked[start:])
    moments = log.rows_before(log.events.time[rows])
    new = (log.first_rows[log.user[rows]] < moments) & (_first_meetings(log)[rows] >= moments)
    return _grouped(log, rows[new], moments[new])


def rating_cases(log: EventLog, start: int, streaming: bool, limit: int, seed: int) -> RatingCases:
    rows = start + np.flatnonzero(log.events.kind[start:] == kinds.RATING)
    rows = rows[sample(len(rows), limit, seed)]
    return RatingCases(
        rows, log.rows_before(log.events.time[rows]) if streaming else np.full(len(rows), start)
    )


def aged(log: EventLog, cases: list[Case], start: int) -> dict[int, list[Case]]:
    """The same cases put to older models, by age in seconds; the ages suit the length of the test period."""
    time = log.events.time
    first, opening, last = (int(time[row]) for row in (log.interactions[0], start, log.interactions[-1]))
    least, most = (last - opening) / 150, min(3 * (last - opening), (opening - first) / 2)
    moments = time[[case.moment for case in cases]]
    by_age = {0: cases}
    for age in _AGES:
        if least <= age * kinds.SECOND <= most:
            step = (
                age * kinds.SECOND // 4
            )  # rounding lets cases share a model, and moves an age by up to an eighth
            known = log.rows_before((moments - age * kinds.SECOND + step // 2) // step * step).tolist()
            by_age[age] = [case._replace(known=rows) for case, rows in zip(cases, known, strict=True)]
    return by_age


def sample(size: int, limit: int, seed: int) -> Array:
    """Up to `limit` ascending positions below `size`; all of them for a limit of 0."""
    return np.sort(np.random.default_rng(seed).permutation(size)[: limit or size])


def _first_meetings(log: EventLog) -> Array:
    """For each interaction's row, the first row with the same user and item."""
    _, first, pair = np.unique(log.pairs[log.interactions], return_index=True, return_inverse=True)
    meetings = np.zeros(len(log), np.int64)
    meetings[log.interactions] = log.interactions[first[pair]]
    return meetings


def _grouped(log: EventLog, rows: Array, moments: Array) -> list[Case]:
    moment, user, item = np.unique(np.column_stack([moments, log.user[rows], log.item[rows]]), axis=0).T
    starts = np.flatnonzero(np.diff(moment, prepend=-1) | np.diff(user, prepend=-1)).tolist()
    return [
        Case(int(user[start]), item[start:end], int(moment[start]), int(moment[start]))
        for start, end in zip(starts, [*starts[1:], len(item)], strict=False)
    ]
