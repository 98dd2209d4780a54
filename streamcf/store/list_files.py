"""A copy of each kind of list in a plain file, which readers map into memory and so share.

RocksDB has the lists themselves. The copy is never synced, so readers check each list against its
fingerprint, and turn to RocksDB if one differs or the file is missing. The writer only appends to a file.
Once half of it is outdated, the lists that stand move to a new one.
"""

import mmap
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from streamcf.kernels.arrays import Array, grown, offsets, split_by_cost
from streamcf.kernels.jit import njit_noalloc
from streamcf.kernels.ragged import copy_runs
from streamcf.store import layout, lists
from streamcf.store.records import Records
from streamcf.store.rocks import writing

_FOLDER = "lists"
_SLACK = 2**20  # outdated words that any file may hold
_WORDS_AT_ONCE = 2**22


def map_words(generation: Path, state: layout.ListFileState) -> Array | None:
    """A file's words, read-only, or None if it is gone or cut short."""
    try:
        with open(generation / _FOLDER / state.name, "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None
    return np.frombuffer(memory, np.uint32, len(memory) // 4) if len(memory) >= 4 * state.words else None


def drop_unused(records: Records) -> None:
    """Delete the files that the head does not name."""
    named = {state.name for state in records.head.list_files.values()}
    for path in (records.path / _FOLDER).glob("*"):
        if path.name not in named:
            path.unlink()


class ListFile:
    """The writer's side of one file. Its methods keep the `POSITION` column of the model's `table`."""

    def __init__(self, records: Records, name: str, columns: int) -> None:
        self._records, self._name, self._columns = records, name, columns
        self.state = records.head.list_files.get(name)
        self._sizes = np.zeros(0, np.int64)  # by item, the words of its list
        self._checked = False
        self._doomed = False
        self._moved = False

    def add(self, table: Array, items: Array, words: Array, bounds: Array) -> None:
        """Append some items' encoded lists. Call it before the table gets their new fingerprints."""
        self._check(table)
        self._sizes[items] = np.diff(bounds)
        table[items, layout.POSITION] = self._append(words) + bounds[:-1]

    def doom(self) -> None:
        """Have `tidy` leave no outdated list behind."""
        self._doomed = True

    def tidy(self, table: Array) -> bool:
        """Move to a new file if that is due. Returns whether all positions are new since the last call."""
        self._check(table)
        if self.state:
            items = np.flatnonzero(table[:, layout.FINGERPRINT])
            standing = int(self._sizes[items].sum())
            if self.state.words > (standing if self._doomed else 2 * standing + _SLACK):
                old = map_words(self._records.path, self.state)
                self._start_anew(table, self._stored() if old is None else self._copied(table, items, old))
        moved, self._moved, self._doomed = self._moved, False, False
        return moved

    def _check(self, table: Array) -> None:
        """A crash may have torn the file of the last run, and a restored backup has none."""
        self._sizes = grown(self._sizes, len(table))
        if self._checked:
            return
        self._checked = True
        words = self.state and map_words(self._records.path, self.state)
        if words is None or not _measure(words, table, self._columns, self._sizes):
            self._start_anew(table, self._stored())

    def _start_anew(self, table: Array, pieces: Iterable[tuple[Array, Array, Array]]) -> None:
        self.state = None
        for piece in pieces:
            self.add(table, *piece)
            self._moved = True

    def _stored(self) -> Iterator[tuple[Array, Array, Array]]:
        for keys, values in self._records.scan_pieces(layout.list_prefix(self._name)):
            yield np.array([int.from_bytes(key[-8:]) for key in keys]), *lists.joined([*values])

    def _copied(self, table: Array, items: Array, old: Array) -> Iterator[tuple[Array, Array, Array]]:
        for part in split_by_cost(self._sizes[items], _WORDS_AT_ONCE):
            sizes, positions = self._sizes[items[part]], table[items[part], layout.POSITION].astype(np.int64)
            bounds = offsets(sizes)
            words = np.empty(bounds[-1], np.uint32)
            copy_runs([old], positions, [words], bounds, sizes)
            yield items[part], words, bounds

    def _append(self, words: Array) -> int:
        """Gives where they begin. The file grows in steps, since readers must map it anew after each."""
        folder = self._records.path / _FOLDER
        state = self.state or layout.ListFileState(secrets.token_hex(8), 0)
        self.state = layout.ListFileState(state.name, state.words + len(words))
        with writing(self._records.path.parent.parent):
            folder.mkdir(exist_ok=True)
            with open(os.open(folder / state.name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                if file.seek(0, os.SEEK_END) < 4 * self.state.words:
                    file.truncate(6 * self.state.words)
                file.seek(4 * state.words)
                file.write(words.data)
        return state.words


@njit_noalloc
def _measure(words: Array, table: Array, columns: int, sizes: Array) -> bool:
    """Fill in the size of each list. Returns whether all are intact."""
    for item in range(len(table)):
        position, fingerprint = int(table[item, layout.POSITION]), table[item, layout.FINGERPRINT]
        if fingerprint:
            sizes[item] = lists.size_if_intact(words, position, columns, fingerprint)
            if sizes[item] == 0:
                return False
    return True
