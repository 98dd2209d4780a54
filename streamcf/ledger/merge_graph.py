"""Who was merged into whom, in memory, so that a long chain of merges is followed without reading it."""

import threading

import numpy as np

from streamcf.kernels.arrays import Array, distinct, grown
from streamcf.kernels.jit import njit_noalloc
from streamcf.kernels.numbering import Numbering

_DOWN, _UP = 0, 1


class MergeGraph:
    """Users are given by their hashes. An edge stays even if a later version of its merge replaces it.

    Thread-safe, so that a compaction can ask it while events arrive.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = Numbering()
        self._edges = 0
        # Each direction is a linked list of edges for each user. Edges count from 1, and 0 ends a list.
        self._first = np.zeros((0, 2), np.int32)
        self._next = np.zeros((1, 2), np.int32)
        self._ends = np.zeros((1, 2), np.int32)  # the guest and the target
        self._visited = np.zeros(0, bool)

    def __len__(self) -> int:
        return self._edges

    def add(self, pairs: Array) -> None:
        """Take rows of a guest and its target."""
        with self._lock:
            ends = self._users.number(pairs.reshape(-1)).reshape(-1, 2)
            first, end = self._edges + 1, self._edges + 1 + len(ends)
            self._first = grown(self._first, self._users.size)
            self._visited = grown(self._visited, self._users.size)
            self._next, self._ends = grown(self._next, end), grown(self._ends, end)
            self._ends[first:end] = ends
            self._edges += len(ends)
            _link(self._first, self._next, self._ends, first, end)

    def downstream(self, users: Array) -> Array:
        """The users, and all whom their events may reach, in ascending order."""
        return self._reach(users, _DOWN)

    def upstream(self, users: Array) -> Array:
        """The users, and all whose events may reach them, in ascending order."""
        return self._reach(users, _UP)

    def _reach(self, users: Array, direction: int) -> Array:
        if not self._edges:
            return distinct(users)
        with self._lock:
            starts, found = self._users.find(users), np.empty(self._users.size, np.int32)
            count = _search(self._first, self._next, self._ends, direction, starts, self._visited, found)
            return distinct(np.append(users, self._users.keys[found[:count]]))


@njit_noalloc
def _link(first: Array, following: Array, ends: Array, begin: int, end: int) -> None:
    for edge in range(begin, end):
        for direction in range(2):
            following[edge, direction] = first[ends[edge, direction], direction]
            first[ends[edge, direction], direction] = edge


@njit_noalloc
def _search(
    first: Array, following: Array, ends: Array, direction: int, starts: Array, visited: Array, found: Array
) -> int:
    """Breadth-first search, with `found` as its queue. Returns how many users it found."""
    count = done = 0
    for user in starts:
        if user >= 0 and not visited[user]:
            visited[user], found[count] = True, user
            count += 1
    while done < count:
        edge = first[found[done], direction]
        while edge:
            other = ends[edge, 1 - direction]
            if not visited[other]:
                visited[other], found[count] = True, other
                count += 1
            edge = following[edge, direction]
        done += 1
    for user in found[:count]:
        visited[user] = False
    return count
