"""One generation open for writing: its ledger, its models and its RocksDB."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from streamcf.config import parse_config
from streamcf.errors import StoreError
from streamcf.events.batch import Batch
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.folder import Mark
from streamcf.store.layout import Membership
from streamcf.writer.event_writer import EventWriter, Receipt
from streamcf.writer.model_update import Builder
from streamcf.writer.upkeep import Upkeep


class Generation:
    """Ingestion and compaction may run in different threads."""

    def __init__(
        self,
        path: Path,
        secret: int,
        sections: Mapping[str, Any],
        mark: Mark | None = None,
        create: bool = False,
    ) -> None:
        self.name = path.name
        self.lock = threading.Lock()  # guards the ledger, the head and each commit
        self.compacting = threading.RLock()
        self._failure: BaseException | None = None
        self.database = Database(path, mark, create)
        try:
            self._open(secret, sections)
        except BaseException:
            self.database.close()
            raise

    def _open(self, secret: int, sections: Mapping[str, Any]) -> None:
        head = self.database.head
        remembered = msgspec.json.decode(head.config)
        self.config = parse_config({**remembered, **sections})
        self._spelled = msgspec.json.encode(self.config)
        role = self.config.cluster.role
        basis = msgspec.json.encode((self.config.active_models, self.config.events, role))
        if basis != head.built_for:
            head.membership = Membership("" if role == "single" else head.membership.origin)
        self.recorder = EventWriter(self.database, secret)
        self.builder = Builder(self.recorder, self.config, self.lock)
        self.upkeep = Upkeep(self.recorder, self.config.events, self.lock)
        head.gauges = {} if role == "single" else {"ready": 0}
        if basis != head.built_for and head.events:
            head.built_for = basis
            self.compact(slow=True, force=True)  # the new configuration and its lists land together
        else:
            head.config, head.built_for = self._spelled, basis
            self.database.commit(Changeset())

    def ingest(self, batch: Batch, positions: Mapping[str, Any] | None = None) -> Receipt:
        with self.lock, self.guarded():
            return self.recorder.record(batch, positions)

    @property
    def positions(self) -> dict[str, Any]:
        with self.lock:
            return dict(self.database.head.positions)

    def report(self, gauges: Mapping[str, Any]) -> None:
        with self.lock, self.guarded():
            head = self.database.head
            if head.gauges | dict(gauges) != head.gauges:
                head.gauges.update(gauges)
                self.database.commit(Changeset())

    def compact(self, slow: bool, force: bool = False) -> None:
        with self.compacting, self.guarded():
            head = self.database.head
            self.upkeep.expire()
            moved = self.builder.ownership.wanted is not head.membership.holding
            if force or moved or head.pending_since is not None or (slow and head.slow_pending):
                self.builder.compact(slow, self._spelled)
            self.upkeep.join_chunks()

    def purge(self) -> None:
        with self.compacting, self.guarded():
            self.compact(slow=True)  # first, so that the scrub takes the old lists too
            self.upkeep.purge()
            self.compact(slow=False)

    @property
    def failed(self) -> bool:
        return self._failure is not None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After a failure in mid-change, memory is ahead of the disk, so nothing more may be written."""
        if self._failure is not None:
            cause = str(self._failure) or type(self._failure).__name__
            raise StoreError(f"the writer has stopped: {cause}") from self._failure
        try:
            yield
        except BaseException as error:
            self._failure = self._failure or error
            raise

    def close(self) -> None:
        with self.compacting, self.lock:
            self._failure = self._failure or StoreError("it is closed")
            self.builder.threads.close()
            self.database.close()
