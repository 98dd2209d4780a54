"""Holding arriving rows against the stored ones: repeats, newer versions, and corrected order lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array, distinct
from streamcf.kernels.bloom import BloomFilter
from streamcf.ledger.items import ItemNames
from streamcf.ledger.order_lines import is_order_line, replaced_lines
from streamcf.ledger.rows import identities, joined, pick
from streamcf.ledger.versions import NEW, REPEATED, compare_versions
from streamcf.writer.names import Sources

RESTATED = 3  # an outcome beside those of `compare_versions`: a later import has the same order line

# The stored rows of some users, whose hashes ascend, for which a function gives true.
Search = Callable[[Array, Callable[[Array], Array]], Array]


class Comparison(NamedTuple):
    outcome: Array  # by arrival
    removed: Array  # the stored rows that no longer stand, and that no arrival is a version of
    superseded: Array  # the rows that do not stand, but would if some import were undone


class Deduplicator:
    """Stored rows are read only for the arrivals that a Bloom filter may have seen, or that may correct an
    earlier import."""

    def __init__(self, expected: int, items: ItemNames, sources: Sources, search: Search) -> None:
        self.filter = BloomFilter(expected)
        self._items, self._sources, self._search = items, sources, search

    def compare(self, rows: Array) -> Comparison:
        hashes = identities(rows)
        replaced, beaten = self._replaced_lines(rows)
        outcome, gone = np.where(beaten, REPEATED, NEW), identities(replaced)
        superseded = [replaced, pick(rows, beaten)]
        seen = self.filter.add(hashes)
        if len(gone):
            restated = np.isin(hashes, gone) & ~beaten
            outcome[restated] = RESTATED
            replaced, seen = pick(replaced, ~np.isin(gone, hashes[restated])), seen & ~restated
        if seen.any() and len(suspects := np.flatnonzero(np.isin(hashes, hashes[seen]) & ~beaten)):
            rows, wanted = pick(rows, suspects), hashes[seen]
            stored = self._search(distinct(rows["user"]), lambda part: np.isin(identities(part), wanted))
            rivals = joined([stored, rows])
            outcomes, standing = compare_versions(rivals, self._items.hashes)
            outcome[suspects] = outcomes[len(stored) :]
            superseded.append(pick(rivals, self._could_stand(rivals, standing)))
        return Comparison(outcome, replaced, joined(superseded))

    def _replaced_lines(self, rows: Array) -> tuple[Array, Array]:
        """The stored order lines that the arrivals replace, and a mask of the arrivals that do not stand."""
        imported_at, beaten = self._sources.imported_at, np.zeros(len(rows), bool)
        if not imported_at.any() or not (is_line := is_order_line(rows, imported_at)).any():
            return rows[:0], beaten
        lines, stored = pick(rows, is_line), rows[:0]
        if len(distinct(imported_at[imported_at > 0])) > 1:
            stored = self._search(distinct(lines["user"]), lambda part: is_order_line(part, imported_at))
        elif not (lines["kind"] == kinds.CANCELLATION).any():
            return stored, beaten
        replaced = replaced_lines(joined([stored, lines]), imported_at)
        beaten[is_line] = replaced[len(stored) :]
        return pick(stored, replaced[: len(stored)]), beaten

    def _could_stand(self, rivals: Array, standing: Array) -> Array:
        """A mask of the versions that lost to an import which can still be undone."""
        winner = rivals["source"][standing]
        lost: Array = (rivals["source"] != winner) & self._sources.undoable[winner]
        return lost
