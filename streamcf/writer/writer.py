"""The store's one writer: it holds the store's lock, and knows which generation is live."""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from streamcf.config.section import seconds
from streamcf.errors import ConfigError, StoreError, Superseded
from streamcf.events import kinds
from streamcf.events.batch import Batch
from streamcf.store import inbox
from streamcf.store.folder import Folder, write_error
from streamcf.store.layout import FORMAT
from streamcf.store.locks import Claim, WriterLock, sweep
from streamcf.store.mark import WriterMark
from streamcf.store.recovery import refuse_damage
from streamcf.store.staging import drop_staged
from streamcf.writer import erasure
from streamcf.writer.generation import Generation
from streamcf.writer.receipt import Receipt, Totals
from streamcf.writer.switch import Switch, carry_over
from streamcf.writer.upgrade import renew

_log = logging.getLogger(__name__)


class Writer:
    """`gate` is taken after the generation's `erasing` and before its other locks."""

    def __init__(self, folder: Folder, sections: Mapping[str, Any]) -> None:
        self.folder = folder
        self.gate = threading.RLock()  # held to ingest, and to keep everyone from ingesting
        self.totals = Totals()  # since it opened, from every source
        self.lock = WriterLock(folder)
        try:
            self._open(sections)
        except BaseException as error:
            self.lock.close()
            if isinstance(error, OSError):
                raise write_error(folder.path, error) from error
            raise

    def _open(self, sections: Mapping[str, Any]) -> None:
        folder = self.folder
        if folder.exists():
            refuse_damage(folder, folder.generations / folder.pointer().generation)
        else:
            _create(folder, sections)
        if folder.pointer().format < FORMAT:
            renew(folder, sections)
        pointer = folder.pointer()
        sweep(folder, pointer.generation)
        self._mark = WriterMark(folder)
        self.live = Generation(folder.generations / pointer.generation, pointer.secret, sections, self._mark)
        self._mark.beat()

    def check_in_place(self) -> None:
        """Open files take writes even once deleted, and the folder may be another store's by now."""
        if self._mark.orphaned():
            raise StoreError(f"the store at {self.folder.path} was deleted or moved while it was open")

    def ingest(
        self, batch: Batch, positions: Mapping[str, Any] | None = None, generation: str | None = None
    ) -> Receipt:
        with self.gate:
            self.check_in_place()
            if generation not in (None, self.live.name):
                raise Superseded(f"a replay has replaced generation {generation}")
            receipt = self.live.ingest(batch, positions)
            self.totals = self.totals.plus(receipt)
        if forgets := np.count_nonzero(batch.kind == kinds.FORGET):
            _log.info("Took %s requests to forget a user", forgets)
        return receipt

    def report(self, gauges: Mapping[str, Any]) -> None:
        with self.gate:
            self.live.report(gauges)
            if "lag" in gauges:
                self._mark.note_lag_report()

    def beat(self) -> None:
        """Tell readers that the writer is at work. One that hangs in a commit never gets this far."""
        live = self.live
        live.wait_for_commit()
        if not live.failed:
            self._mark.beat()

    def compact(self, slow: bool, force: bool = False) -> None:
        self._on_live(lambda live: live.compacting, lambda live: live.compact(slow, force))

    def purge(self) -> None:
        began = time.time()
        self._on_live(lambda live: live.erasing, erasure.purge)
        inbox.drop_damaged(self.folder, began)
        self.sweep()  # what a killed replay or `verify` has left holds the erased users too

    def keep_deadlines(self) -> None:
        """Remove personal data whose time is up, whether or not anybody compacts."""
        if self.live.failed:
            return
        self._on_live(lambda live: live.erasing, Generation.expire_payloads)
        inbox.drop_damaged(self.folder, time.time() - 0.75 * seconds(self.live.config.events.erase_within))
        if erasure.purge_due(self.live):
            self.purge()

    def sweep(self) -> None:
        with self.gate:
            self.check_in_place()
            sweep(self.folder, self.live.name)
            drop_staged(self.live.database.path)

    def switch(self, switch: Switch) -> str | None:
        """Make a rebuilt generation the live one. If that fails, the old one serves on; returns the cause."""
        with self.live.erasing, self.gate, self.live.compacting:
            old, path = self.live, self.folder.generations / switch.generation
            if switch.generation == old.name:  # switched just before a crash
                return None
            self.sweep()
            if not path.is_dir():
                return "the replay was abandoned"
            try:
                new = Generation(path, old.secret, {})
            except (ConfigError, StoreError) as error:
                return str(error)
            try:
                with old.locked():
                    pass  # it raises if the old one has failed, whose memory is then ahead of its disk
                carry_over(old, new, switch)
                new.database.mark = self._mark
                self._mark.next_epoch()
                self.folder.point_to(new.name, old.secret)
            except Exception as error:
                new.database.mark = None
                new.close()
                _log.warning(
                    "Did not switch to a rebuilt generation: %s",
                    error,
                    exc_info=not isinstance(error, StoreError),
                )
                return str(error)
            self.live, old.database.mark = new, None
            self._mark.retire_files()
            new.database.announce()
            old.close()
            self.sweep()
        _log.info("Switched to the rebuilt generation %s, of %s events", new.name, new.database.head.events)
        return None

    def close(self, failed: bool = False) -> None:
        try:
            self._mark.sign_off(failed or self.live.failed)
            self.live.close()
        finally:
            self.lock.close()

    def _on_live(
        self, lock_of: Callable[[Generation], AbstractContextManager[Any]], work: Callable[[Generation], None]
    ) -> None:
        """Work on whichever generation is live by the time one of its locks is free."""
        while True:
            live = self.live
            with lock_of(live):
                if live is self.live:
                    return work(live)


def _create(folder: Folder, sections: Mapping[str, Any]) -> None:
    # A new store would sweep away the generations. The mark is made only once a pointer exists.
    if folder.mark_file.exists() and any(folder.generations.iterdir()):
        raise StoreError(
            f"{folder.pointer_file} is missing, but the store's events are still there; "
            "put the file back, restore a backup, or delete the folder to start afresh"
        )
    folder.mark_file.unlink(missing_ok=True)
    claim, secret = Claim(folder), int.from_bytes(os.urandom(8))
    Generation(claim.path, secret, sections, create=True).close()
    folder.point_to(claim.name, secret)
    claim.release()
