"""A copy of each kind of list in a plain file, which readers map into memory and so share.

RocksDB has the lists themselves. The copy is never synced, so readers check each list against its
fingerprint, and turn to RocksDB if one differs or the file is missing. The writer only appends to a file.
Once most of it is outdated, the lists that stand are copied to a new one, while compactions go on.
"""

import mmap
import os
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array, grown, offsets, split_by_cost
from streamcf.kernels.jit import njit_noalloc
from streamcf.kernels.ragged import copy_runs
from streamcf.kernels.threads import Threads
from streamcf.store import layout, lists
from streamcf.store.changeset import Changeset
from streamcf.store.records import Records
from streamcf.store.rocks import writing

_FOLDER = "lists"
_SLACK = 2**20  # outdated words that any file may hold
_WORDS_AT_ONCE = 2**18


def map_words(generation: Path, state: layout.ListFileState) -> Array | None:
    """A file's words, read-only, or None if it is gone or cut short."""
    try:
        with open(generation / _FOLDER / state.name, "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError, ValueError:
        return None
    return np.frombuffer(memory, np.uint32, len(memory) // 4) if len(memory) >= 4 * state.words else None


def drop_unused(records: Records, files: Iterable[ListFile]) -> None:
    """Delete the files that neither the head names nor are being filled."""
    used = {state.name for state in records.head.list_files.values()} | {file.next_name for file in files}
    for path in (records.path / _FOLDER).glob("*"):
        if path.name not in used:
            path.unlink()


class _Appender:
    def __init__(self, generation: Path, state: layout.ListFileState | None = None) -> None:
        self._generation = generation
        self.name, self.words = (state.name, state.words) if state else (secrets.token_hex(8), 0)

    @property
    def state(self) -> layout.ListFileState:
        return layout.ListFileState(self.name, self.words)

    def reserve(self, words: int) -> int:
        """Gives where they begin. The file grows in steps, since readers must map it anew after each."""
        self.words += words
        with self._open() as file:
            if file.seek(0, os.SEEK_END) < 4 * self.words:
                file.truncate(6 * self.words)
        return self.words - words

    def write(self, position: int, words: Array) -> None:
        with self._open() as file:
            file.seek(4 * position)
            file.write(words.data)

    def copy(self, source: layout.ListFileState, positions: Array, sizes: Array) -> Array:
        """Append lists of another file, and give their new positions."""
        old, first = map_words(self._generation, source), self.reserve(int(sizes.sum()))
        moved = first + offsets(sizes)[:-1]
        if old is None:  # somebody has deleted it, and readers will find the copies wrong
            return moved
        for part in split_by_cost(sizes, _WORDS_AT_ONCE):
            bounds = offsets(sizes[part])
            words = np.empty(bounds[-1], np.uint32)
            copy_runs([old], positions[part].astype(np.int64), [words], bounds, sizes[part])
            self.write(moved[part.start], words)
        return moved

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        path = self._generation / _FOLDER / self.name
        with writing(self._generation.parent.parent):
            path.parent.mkdir(exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o660), "wb") as file:
                yield file


class _Renewal(NamedTuple):
    """The copying of the lists that stood when the old file had so many words."""

    file: _Appender
    words: int
    items: Array
    positions: Future[Array]


class ListFile:
    """The writer's side of one kind of list. It keeps the `POSITION` column of the model's `table`."""

    def __init__(self, records: Records, name: str, columns: int, threads: Threads) -> None:
        self._records, self._name, self._columns, self._threads = records, name, columns, threads
        self._file = _Appender(records.path, records.head.list_files.get(name))
        self._sizes = np.zeros(0, np.int64)  # by item, the words of its list
        self._renewal: _Renewal | None = None
        self._checked = self._doomed = self._moved = False

    @property
    def state(self) -> layout.ListFileState:
        return self._file.state

    @property
    def next_name(self) -> str | None:
        return self._renewal.file.name if self._renewal else None

    def add(self, batch: Changeset, table: Array, items: Array, words: Array, bounds: Array) -> None:
        """Append some items' encoded lists. Call it before the table gets their new fingerprints."""
        self._check(table)
        position = self._place(table, items, bounds)
        batch.awaited.append(self._threads.start(partial(self._file.write, position, words), words.nbytes))

    def doom(self) -> None:
        """Have `tidy` leave no outdated list behind."""
        self._doomed = True

    def tidy(self, batch: Changeset, table: Array) -> bool:
        """Move to a new file if that is due. Returns whether all positions are new since the last call."""
        self._check(table)
        items = np.flatnonzero(table[:, layout.FINGERPRINT])
        standing = int(self._sizes[items].sum())
        if self._renewal and (self._doomed or self._renewal.positions.done()):
            self._finish_renewal(batch, table, items)
        if not self._renewal and self._file.words > (standing if self._doomed else 3 * standing + _SLACK):
            batch.wait()
            file = _Appender(self._records.path)
            copying = partial(file.copy, self.state, table[items, layout.POSITION], self._sizes[items])
            self._renewal = _Renewal(
                file, self._file.words, items, self._threads.start(copying, 4 * standing)
            )
            if self._doomed:
                self._finish_renewal(batch, table, items)
        moved, self._moved, self._doomed = self._moved, False, False
        return moved

    def _finish_renewal(self, batch: Changeset, table: Array, items: Array) -> None:
        assert self._renewal is not None
        batch.wait()
        file, words, copied, positions = self._renewal
        newer = items[table[items, layout.POSITION] >= words]
        old_positions = table[newer, layout.POSITION]
        table[copied, layout.POSITION] = positions.result()
        table[newer, layout.POSITION] = file.copy(self.state, old_positions, self._sizes[newer])
        self._file, self._renewal, self._moved = file, None, True

    def _check(self, table: Array) -> None:
        """A crash may have torn the file of the last run, and a restored backup has none."""
        self._sizes = grown(self._sizes, len(table))
        if self._checked:
            return
        self._checked = True
        words = map_words(self._records.path, self._file.state)
        if words is not None and _measure(words, table, self._columns, self._sizes):
            return
        self._file = _Appender(self._records.path)
        for keys, values in self._records.scan_pieces(layout.list_prefix(self._name)):
            words, bounds = lists.joined([*values])
            items = np.array([int.from_bytes(key[-8:]) for key in keys])
            self._file.write(self._place(table, items, bounds), words)
            self._moved = True

    def _place(self, table: Array, items: Array, bounds: Array) -> int:
        position = self._file.reserve(int(bounds[-1]))
        self._sizes[items] = np.diff(bounds)
        table[items, layout.POSITION] = position + bounds[:-1]
        return position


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
