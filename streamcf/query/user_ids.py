"""The ids behind the short hashes of `store.item_users`."""

import threading

from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array
from streamcf.store import item_users, layout
from streamcf.store.records import Records


class UserIds:
    """All ids are read for the first audience, and only the new ones after that."""

    def __init__(self, secret: int) -> None:
        self._lock = threading.Lock()
        self._secret = secret
        self._position = 0
        self._unread: list[bytes | None] = []  # None where the journal starts again
        self._ids: dict[int, str] = {}

    def read(self, records: Records) -> None:
        """The quick half, which needs the reader's lock."""
        entries, restarted, self._position = records.journal(layout.USER_NAMES, self._position)
        self._unread += [None, *entries] if restarted else entries

    def find(self, short_hashes: Array) -> list[str | None]:
        with self._lock:
            while self._unread:
                entry = self._unread.pop(0)
                if entry is None:
                    self._ids = {}
                else:
                    self._learn(entry.decode().split("\0")[:-1])
            return list(map(self._ids.get, short_hashes.tolist()))

    def _learn(self, names: list[str]) -> None:
        for first in range(0, len(names), 4_096):  # in pieces, between which other threads get their turn
            some = names[first : first + 4_096]
            hashes = hash_names(some, self._secret) >> item_users.DROPPED_BITS
            self._ids.update(zip(hashes.tolist(), some, strict=True))
