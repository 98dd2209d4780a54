"""Taking things off the disk: erased users, expired events and payloads, and superseded chunks.

Each step takes the lock for a slice of its work at a time, so that ingestion goes on meanwhile.
"""

import json
import time
from collections.abc import Callable
from threading import Lock

import numpy as np

from streamcf.config import EventsConfig
from streamcf.config.section import seconds
from streamcf.events import kinds
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array, split_by_cost
from streamcf.ledger.links import reachable, route
from streamcf.store.changeset import Changeset
from streamcf.store.pages import page_of
from streamcf.writer.event_writer import EventWriter

_SLICE = 400_000  # rows
_RETENTION_STEPS = 16  # the cutoff moves in steps, since each one rewrites much of the ledger
_NOBODY = np.zeros(0, np.uint64)


class Upkeep:
    def __init__(self, recorder: EventWriter, config: EventsConfig, lock: Lock) -> None:
        self._recorder, self._lock = recorder, lock
        self._ledger, self._database = recorder.ledger, recorder.database
        self._retention = 0 if config.retention is None else int(seconds(config.retention) * kinds.SECOND)
        self._deadline = seconds(config.erase_within)

    def join_chunks(self) -> None:
        crowded = self._recorder.pages.crowded()
        self._rewrite(crowded[np.cumsum(self._recorder.pages.rows[crowded]) < 4 * _SLICE])

    def expire(self) -> None:
        """Drop what has passed retention, if the cutoff has moved."""
        ledger, step = self._ledger, max(self._retention // _RETENTION_STEPS, 1)
        if not self._retention or ledger.newest == kinds.NO_TIME:
            return
        with self._lock:
            cutoff = (ledger.newest - self._retention) // step * step
            if cutoff <= ledger.cutoff:
                return
            ledger.cutoff, slices = cutoff, split_by_cost(ledger.lengths, _SLICE)
        losers = []
        for users in slices:
            with self._lock:
                numbers = np.arange(users.start, users.stop)
                rows = ledger.rows_at(numbers)[1]
                expired = (rows["kind"] <= kinds.LAST_INTERACTION) & (rows["time"] < cutoff)
                if expired.any():
                    losers.append(self._recorder.touch(ledger.remove(numbers, expired)))
        if losers:
            changed = np.concatenate(losers)
            self._rewrite(np.unique(page_of(changed)), changed)
            self._drop_names(lambda: ledger.users.keys[ledger.lengths == 0])

    def purge_due(self) -> bool:
        """Erasure waits half its deadline, so that one rewrite of the store serves many."""
        with self._lock:
            head, oldest = self._database.head, self._recorder.rejections.oldest_payload()
        now = time.time()
        return (
            now - (head.erasure_since or now) > self._deadline / 2
            or now - (oldest or now) > self._deadline * 0.75
        )

    def purge(self) -> None:
        """Take forgotten users, and old or telling payloads, out of every file."""
        ledger, database, head = self._ledger, self._database, self._database.head
        with self._lock:
            began, requested = time.time(), head.erasure_since is not None
            head.request_purge()  # until this is done, the disk must say that it is due
            requests = head.purge_requests
            users = ledger.users.find(
                reachable(ledger.users.keys[ledger.forgotten], kinds.GUEST, ledger.rows_of)
            )
            losers = ledger.erase(users)
            head.overview.erased = 0
            head.scrub_due |= len(losers) > 0
            changed = self._recorder.touch(losers)
            pages = np.unique(page_of(ledger.users.keys[users if requested else losers]))
        self._rewrite(pages, changed)
        names = self._drop_names(lambda: self._without_history(users))
        spellings = {*names, *(json.dumps(name)[1:-1] for name in names)}
        too_old = began - self._deadline / 2
        with self._lock:
            batch = Changeset()
            head.scrub_due |= bool(names) | self._recorder.rejections.blank(
                batch,
                lambda each: (
                    each.time < too_old
                    or self._recorder.names_erased_user(each)
                    or any(name in each.payload for name in spellings)
                ),
            )
            scrub = head.scrub_due
            self._recorder.commit(batch, _NOBODY)
            if scrub:
                database.flush()
        if scrub:
            database.scrub()
        with self._lock:
            if head.purge_requests == requests:
                head.erasure_since, head.scrub_due = None, False
            else:
                head.erasure_since = began
            self._recorder.commit(Changeset(), _NOBODY)

    def _without_history(self, numbers: Array) -> Array:
        """The hashes of those users who neither sent nor were given any event that still stands."""
        ledger = self._ledger
        senders = ledger.users.find(reachable(ledger.users.keys[numbers], kinds.GUEST, ledger.rows_of))
        rows = ledger.rows_at(senders)[1]
        owners, erased = route(rows)
        standing = (
            (rows["kind"] <= kinds.LAST_INTERACTION) | np.isin(rows["kind"], kinds.STATEMENTS)
        ) & ~erased
        return np.setdiff1d(ledger.users.keys[numbers], np.append(owners[standing], rows["user"][standing]))

    def _drop_names(self, doomed: Callable[[], Array]) -> list[str]:
        with self._lock:
            hashes = doomed()
            names = np.array(self._database.user_names() if len(hashes) else [], object)
            keys = hash_names(names.tolist(), self._ledger.secret)
            dropped = np.isin(keys, hashes) | (self._ledger.users.find(keys) < 0)
            if dropped.any():
                batch = Changeset()
                self._recorder.replace_names(batch, names[~dropped].tolist())
                self._database.head.scrub_due |= self._database.head.erasure_since is not None
                self._recorder.commit(batch, _NOBODY)
        return list(names[dropped])

    def _rewrite(self, pages: Array, changed_users: Array = _NOBODY) -> None:
        """Write the pages anew from memory."""
        ledger, stored = self._ledger, self._recorder.pages
        for part in split_by_cost(stored.rows[pages], _SLICE):
            with self._lock:
                users = np.flatnonzero(np.isin(page_of(ledger.users.keys), pages[part], kind="table"))
                batch = Changeset()
                stored.rewrite(batch, pages[part], ledger.rows_at(users)[1])
                self._recorder.commit(batch, changed_users)
