"""The latest rejected events, kept for inspection."""

import logging
import time
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from streamcf.events.batch import Rejection
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array
from streamcf.limits import MAX_REJECTIONS_KEPT
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.payloads import Payloads, blanked, possible_ids

_log = logging.getLogger(__name__)

_LOG_PERIOD = 10.0  # seconds between lines about rejections


class Rejections:
    """Not thread-safe: callers hold their generation's lock. `forgotten` tells whether any of some users'
    hashes is that of an erased user or their guest."""

    def __init__(self, database: Database, secret: int, forgotten: Callable[[Array], bool]) -> None:
        self._head, self._secret, self._forgotten = database.head, secret, forgotten
        self._payloads = Payloads(database.path)
        self.kept = database.rejections()
        self._named: dict[int, Array] = {}  # by serial, the hashes of what may be ids in its payload
        self._unlogged, self._log_at = 0, 0.0
        for serial in self._payloads.serials():
            if serial not in self.kept or self.kept[serial] == blanked(self.kept[serial]):
                self._payloads.remove(serial)  # a crash left it without its commit, or cut it short

    def add(self, batch: Changeset, rejections: list[Rejection], after_erasure: bool) -> None:
        """Count and keep new ones. A payload that names a forgotten user never reaches the disk."""
        self._head.rejected += len(rejections)
        self._head.rejected_from_kafka += sum(each.partition is not None for each in rejections)
        latest = rejections[-MAX_REJECTIONS_KEPT:]
        if after_erasure:
            latest = [blanked(each) if self._forgotten(self._hashes(each)) else each for each in latest]
        self._keep(batch, latest)
        self._unlogged += len(rejections)
        if rejections and time.monotonic() > self._log_at:
            _log.info(
                "Rejected %s events; the last because %s", self._unlogged, blanked(rejections[-1]).cause
            )
            self._unlogged, self._log_at = 0, time.monotonic() + _LOG_PERIOD

    def inherit(
        self, batch: Changeset, others: list[Rejection], from_kafka: int, from_elsewhere: int
    ) -> None:
        """Keep another generation's as well, all in the order in which they were stored, and its counts."""
        own = list(self.kept.values())
        for serial in list(self.kept):
            self._drop(batch, serial)
        self._keep(batch, sorted(others + own, key=lambda each: each.time))
        self._head.rejected += from_kafka - self._head.rejected_from_kafka + from_elsewhere
        self._head.rejected_from_kafka = from_kafka

    def blank(self, doomed: Callable[[Rejection], bool]) -> None:
        """Drop the payloads of some."""
        for serial in [serial for serial, each in self.kept.items() if each.payload and doomed(each)]:
            self._blank(serial)

    def blank_forgotten(self) -> None:
        for serial, each in self.kept.items():
            if each.payload and serial not in self._named:
                self._named[serial] = self._hashes(each)
        if self._named and self._forgotten(np.concatenate(list(self._named.values()))):
            for serial in [serial for serial, hashes in self._named.items() if self._forgotten(hashes)]:
                self._blank(serial)

    def _hashes(self, rejection: Rejection) -> Array:
        return hash_names(possible_ids(rejection), self._secret)

    def _keep(self, batch: Changeset, rejections: list[Rejection]) -> None:
        for rejection in rejections:
            serial = self._head.rejection_serial = self._head.rejection_serial + 1
            self.kept[serial] = replace(rejection, time=rejection.time or time.time())
            self._payloads.put(batch, serial, self.kept[serial])
        for serial in list(self.kept)[:-MAX_REJECTIONS_KEPT] if rejections else ():
            self._drop(batch, serial)

    def _blank(self, serial: int) -> None:
        self.kept[serial] = blanked(self.kept[serial])
        self._named.pop(serial, None)
        self._payloads.remove(serial)

    def _drop(self, batch: Changeset, serial: int) -> None:
        self._blank(serial)
        del self.kept[serial]
        batch.delete(layout.numbered(layout.REJECTIONS, serial))
