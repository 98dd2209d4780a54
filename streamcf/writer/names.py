"""The texts behind stored numbers and hashes: users' ids, and where events came from."""

from itertools import compress

import numpy as np

from streamcf.events.batch import Batch, Ids
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.numbering import Numbering
from streamcf.store import imports, layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.imports import import_time
from streamcf.store.records import terminated


class UserNames:
    """Ids serve only to list users: all else goes by hash. Callers hold their generation's lock."""

    def __init__(self, database: Database, users: Numbering, secret: int) -> None:
        self._database, self._users, self._secret = database, users, secret
        self._named = np.zeros(users.size, bool)
        for names in database.user_name_pieces():
            numbers = users.find(hash_names(names, secret))
            self._named[numbers[numbers >= 0]] = True

    def add(self, batch: Changeset, hashes: Array, ids: Ids) -> None:
        """Keep the ids of those users who are new."""
        numbers = self._users.find(hashes)
        self._named = grown(self._named, self._users.size)
        unnamed = np.flatnonzero(~self._named[numbers])
        if len(unnamed):
            new, first = np.unique(numbers[unnamed], return_index=True)
            self._named[new] = True
            names = [ids.names[code] for code in ids.codes[unnamed[first]].tolist()]
            self._database.extend(batch, layout.USER_NAMES, terminated(names))

    def drop(self, batch: Changeset, hashes: Array) -> list[str]:
        """Remove these users' ids; returns the ids."""
        numbers = self._users.find(hashes)
        self._named = grown(self._named, self._users.size)
        if not self._named[numbers[numbers >= 0]].any():
            return []
        self._named[numbers[numbers >= 0]] = False
        names = np.array(self._database.user_names(), object)
        dropped = np.isin(hash_names(names.tolist(), self._secret), hashes)
        self._database.restart(batch, layout.USER_NAMES, terminated(names[~dropped].tolist()))
        return list(names[dropped])

    def inherit(self, batch: Changeset, others: list[str]) -> None:
        """Keep those of another generation's ids whose users are known here."""
        names = list(dict.fromkeys(self._database.user_names() + others))
        numbers = self._users.find(hash_names(names, self._secret))
        self._named = np.zeros(self._users.size, bool)
        self._named[numbers[numbers >= 0]] = True
        self._database.restart(batch, layout.USER_NAMES, terminated(list(compress(names, numbers >= 0))))


class Sources:
    """A source is a Kafka log such as "events/3", an import such as "import:TIME:FILE", or another way in
    such as "via:http". The first, "", is `Engine.ingest`. Callers hold their generation's lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._numbers = {name: number for number, name in enumerate(database.sources())}
        self.imported_at = np.array(list(map(import_time, self._numbers)))  # by number; 0 if it is no import

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    @property
    def from_kafka(self) -> Array:
        """A mask by number. No topic's name holds a colon."""
        return np.array([bool(name) and ":" not in name for name in self._numbers])

    @property
    def undoable(self) -> Array:
        """A mask by number of the imports that can still be undone."""
        undoable: Array = self.imported_at > imports.now() - imports.UNDO_PERIOD
        return undoable

    def numbers(self, batch: Changeset, names: list[str]) -> Array:
        new = [name for name in dict.fromkeys(names) if name not in self._numbers]
        if new:
            self._numbers |= {name: len(self._numbers) + at for at, name in enumerate(new)}
            self.imported_at = np.append(self.imported_at, list(map(import_time, new)))
            self._database.extend(batch, layout.SOURCES, terminated(new))
        return np.array([self._numbers[name] for name in names], np.uint32)

    def of_events(self, batch: Changeset, events: Batch) -> Array:
        if events.streams is not None:
            numbers: Array = self.numbers(batch, events.streams.names)[events.streams.codes]
            return numbers
        return self.numbers(batch, [source_name(events)]).repeat(len(events))


def source_name(events: Batch) -> str:
    """Of a batch that is not from Kafka. A file's name need not be valid Unicode."""
    name = events.source if import_time(events.source) or not events.source else f"via:{events.source}"
    return name.encode(errors="replace").decode()
