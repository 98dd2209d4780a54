"""The writer's seat: the store's lock, and whichever generation is live."""

import os
import threading
from collections.abc import Mapping
from typing import Any

from streamcf.errors import StoreError, Superseded
from streamcf.events.batch import Batch
from streamcf.store.folder import Folder, Mark, write_error
from streamcf.store.locks import Claim, WriterLock, sweep
from streamcf.writer.event_writer import Receipt
from streamcf.writer.generation import Generation
from streamcf.writer.switch import Switch, carry_over


class Writer:
    """Locks are taken in this order: `gate`, the generation's `compacting`, the generation's `lock`."""

    def __init__(self, folder: Folder, sections: Mapping[str, Any]) -> None:
        self.folder = folder
        self.gate = threading.RLock()  # held to ingest, and to keep everyone from ingesting
        self.lock = WriterLock(folder)
        try:
            if not folder.exists():
                _refuse_remains(folder)
                claim, secret = Claim(folder), int.from_bytes(os.urandom(8))
                Generation(claim.path, secret, sections, create=True).close()
                folder.point_to(claim.name, secret)
                claim.release()
            pointer = folder.pointer()
            sweep(folder, pointer.generation)
            self._secret, self._mark = pointer.secret, Mark(folder, writable=True)
            self.live = Generation(
                folder.generations / pointer.generation, self._secret, sections, self._mark
            )
        except BaseException as error:
            self.lock.release()
            if isinstance(error, OSError):
                raise write_error(folder.path, error) from error
            raise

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
            return self.live.ingest(batch, positions)

    def compact(self, slow: bool, force: bool = False, purge: bool = False) -> None:
        """Compact and, if asked or due, purge whichever generation is live by the time it may."""
        while True:
            live = self.live
            with live.compacting:
                if live is self.live:
                    live.compact(slow, force)
                    if not (purge or live.upkeep.purge_due()):
                        return
                    live.purge()
                    break
        self.sweep()  # what a killed replay or `verify` has left holds the erased users too

    def sweep(self) -> None:
        with self.gate:
            self.check_in_place()
            sweep(self.folder, self.live.name)

    def switch(self, switch: Switch) -> str | None:
        """Make a rebuilt generation the live one; gives the cause if that fails, with the old one serving."""
        with self.gate, self.live.compacting:
            old, path = self.live, self.folder.generations / switch.generation
            if switch.generation == old.name:  # switched just before a crash
                return None
            self.sweep()
            if not path.is_dir():
                return "the replay was abandoned"
            try:
                new = Generation(path, self._secret, {})
            except StoreError as error:
                return str(error)
            try:
                with old.guarded():
                    pass
                carry_over(old, new, switch)
                new.database.mark = self._mark
                self._mark.next_epoch()
                self.folder.point_to(new.name, self._secret)
            except Exception as error:
                new.close()
                return str(error)
            self.live, old.database.mark = new, None
            self._mark.next_epoch()
            self._mark.publish(new.database.head.commit)
            old.close()
            self.sweep()
        return None

    def close(self) -> None:
        try:
            self.live.close()
        finally:
            self.lock.release()


def _refuse_remains(folder: Folder) -> None:
    """A new store would sweep away the generations. The mark is made only once a pointer exists."""
    if folder.mark_file.exists() and any(folder.generations.iterdir()):
        raise StoreError(
            f"{folder.pointer_file} is missing, but the store's events are still there; "
            "put the file back, restore a backup, or delete the folder to start afresh"
        )
