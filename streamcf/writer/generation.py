"""One generation open for writing. It holds the locks and makes every commit; its parts do neither."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamcf.config import parse_config
from streamcf.config.section import seconds
from streamcf.errors import StoreError
from streamcf.events import kinds
from streamcf.events.batch import Batch, Ids
from streamcf.events.parse import within_scale
from streamcf.kernels.arrays import Array, distinct
from streamcf.ledger.encoding import encode, encode_cancellations
from streamcf.ledger.items import ItemNames
from streamcf.ledger.links import Histories
from streamcf.ledger.returns import with_their_returns
from streamcf.ledger.rows import blank_rows, joined, pick
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.event_pages import Rewrite, buckets_in, page_of_bucket
from streamcf.store.imports import import_time
from streamcf.store.mark import WriterMark
from streamcf.store.membership import Membership
from streamcf.writer.catalogue_writer import CatalogueWriter
from streamcf.writer.deduplication import RESTATED
from streamcf.writer.event_log import EXPIRED, EventLog, stored
from streamcf.writer.imports import Imports
from streamcf.writer.model_update import ModelUpdater, Work
from streamcf.writer.names import Sources, UserNames, source_name
from streamcf.writer.ownership import Ownership
from streamcf.writer.receipt import Receipt
from streamcf.writer.rejections import Rejections

_REWRITE_ROWS = 400_000  # in one commit, for which ingestion waits
_RETENTION_STEPS = 16  # the cutoff moves in steps, since each one has every user summed afresh


class Generation:
    """Ingestion, compaction and erasure may each run in a thread of their own.

    Its locks are taken in this order: `erasing`, `compacting`, then the one behind `locked` and
    `transaction`, which guards the parts, the head and each commit.
    """

    def __init__(
        self,
        path: Path,
        secret: int,
        sections: Mapping[str, Any],
        mark: WriterMark | None = None,
        create: bool = False,
    ) -> None:
        self.name, self.secret = path.name, secret
        self.erasing, self.compacting, self._lock = threading.RLock(), threading.RLock(), threading.Lock()
        self._failure: BaseException | None = None
        self.database = Database(path, mark, create)
        try:
            self._open(sections)
        except BaseException:
            self.database.close()
            raise

    def _open(self, sections: Mapping[str, Any]) -> None:
        database, head = self.database, self.database.head
        config = self.config = parse_config({**msgspec.json.decode(head.config), **sections})
        config.require_extras()
        self._config_json = msgspec.json.encode(config)
        role, retention = config.cluster.role, config.events.retention
        built_for = msgspec.json.encode((config.active_models, config.events, role))
        outdated = built_for != head.built_for
        if outdated:
            head.membership = Membership("" if role == "single" else head.membership.origin)
        self._retention = 0 if retention is None else int(seconds(retention) * kinds.SECOND)
        self.items = ItemNames()
        database.follow_items(self.items)
        self.sources = Sources(database)
        self.imports = Imports(database)
        self.log = EventLog(database, self.items, self.sources, expires=retention is not None)
        self.user_names = UserNames(database, self.log.users, self.secret)
        self.catalogue = CatalogueWriter(database, self.items, self.log, self.sources)
        self.rejections = Rejections(database, self.secret, self.log.names_forgotten_user)
        self.updater = ModelUpdater(database, config)
        self.ownership = Ownership(self.items.names, head.membership.holding, alone=role == "single")
        self.covered: dict[str, Any] = {}  # the stored lists have at least the events before these positions
        head.gauges = {} if role == "single" else {"ready": 0}
        head.built_for = built_for
        if outdated and head.events:
            self.compact(slow=True, force=True)  # the new configuration and its lists land together
        else:
            with self.transaction():
                head.config = self._config_json
            self._expire()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For reading the parts."""
        with self._lock:
            self._require_working()
            yield

    @contextmanager
    def transaction(self, batch: Changeset | None = None) -> Iterator[Changeset]:
        """For changing the parts. When the block ends, the batch and the head are committed as one."""
        with self._lock, self.guarded():
            batch = batch or Changeset()
            yield batch
            self.log.stage_item_names(batch)
            self.database.commit(batch)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After a failure in mid-change, memory is ahead of the disk, so nothing more may be written."""
        self._require_working()
        try:
            yield
        except BaseException as error:
            self._failure = self._failure or error
            raise

    def wait_for_commit(self) -> None:
        with self._lock:
            pass

    @property
    def failed(self) -> bool:
        return self._failure is not None

    @property
    def positions(self) -> dict[str, Any]:
        with self._lock:
            return dict(self.database.head.positions)

    def ingest(self, events: Batch, positions: Mapping[str, Any] | None = None) -> Receipt:
        """Store a batch, its rejections and the positions that it was read up to, all or nothing."""
        events = within_scale(events, self.config.events.rating_scale)
        with self.transaction() as batch:
            applied, expired = self._record(batch, events)
            receipt = Receipt(applied, len(events) - applied - expired, events.rejected, expired)
            self.imports.count(batch, source_name(events), receipt)
            self.rejections.add(batch, events.rejected, after_erasure=len(self.log.erasures.users) > 0)
            if np.isin(events.kind, (kinds.FORGET, kinds.MERGE)).any() and len(self.log.erasures.users):
                self.rejections.blank_forgotten()
            self.log.note_positions(positions or {})
        if self.log.searches_are_slow and self.compacting.acquire(blocking=False):
            try:
                with self.locked():
                    self.log.refold_everything()
                self.rewrite(self.log.pages.crowded(self.log.users.keys))
            finally:
                self.compacting.release()
        return receipt

    def report(self, gauges: Mapping[str, Any]) -> None:
        head = self.database.head
        if head.gauges | dict(gauges) != head.gauges:
            with self.transaction():
                head.gauges = head.gauges | dict(gauges)

    def compact(self, slow: bool, force: bool = False) -> None:
        with self.compacting, self.guarded():
            head = self.database.head
            moved = self.ownership.wanted is not head.membership.holding
            if force or moved or head.pending_since is not None or (slow and head.slow_pending):
                self._update_models(slow or moved)
            while self._expire():
                self._update_models(slow)
            self.rewrite(self.log.pages.crowded(self.log.users.keys))
            self.expire_payloads()
            if self.log.superseded.expiry_due:
                with self.transaction() as batch:
                    self.log.superseded.expire(batch)

    def expire_payloads(self) -> None:
        too_old = time.time() - 0.75 * seconds(self.config.events.erase_within)
        with self.locked():
            self.rejections.blank(lambda each: each.time < too_old)

    def rewrite(
        self,
        pages: Array,
        buckets: Array | None = None,
        doomed: Callable[[Array], Array] | None = None,
        hidden: bool = False,
    ) -> Array:
        """Move the pages' folded chunks into buckets, and rewrite the named `buckets` too, leaving out the
        `doomed` rows, which may be `hidden` by a `forget` already. Returns the users who lost rows."""
        losers = [np.zeros(0, np.uint64)]
        if len(pages) == 0:
            return losers[0]
        with self.compacting, self.guarded():
            pages_index, chunks = self.log.pages, self.log.folded_chunks.copy()

            def read(part: Array) -> Rewrite:
                named = None if buckets is None else buckets[np.isin(page_of_bucket(buckets), part)]
                return pages_index.read_to_rewrite(part, chunks, named)

            parts = pages_index.parts(pages, _REWRITE_ROWS, whole=buckets is not None)
            for rewrite in self.updater.threads.map(read, parts):
                dropped = rewrite.rows[:0]
                if doomed and (mask := doomed(rewrite.rows)).any():
                    dropped, rewrite = (
                        pick(rewrite.rows, mask),
                        rewrite._replace(rows=pick(rewrite.rows, ~mask)),
                    )
                    losers.append(distinct(dropped["user"]))
                with self.transaction() as batch:
                    self.log.stage_rewrite(batch, rewrite, dropped)
                    self.updater.note_purged(len(dropped) if hidden else 0)
        return np.concatenate(losers)

    def all_histories(self) -> Iterator[tuple[Array, Histories]]:
        """Every user's hash and history, some at a time, for a thread that must hold up nothing for long."""
        with self.locked():
            users, reader = self.log.users.keys, self.log.reader()
        users = np.sort(users)
        for part in reader.parts(users):
            with self.locked():
                found = self.log.reader().histories(users[part])
            yield users[part], found

    def close(self) -> None:
        with self.erasing, self.compacting, self._lock:
            self._failure = self._failure or StoreError("it is closed")
            self.updater.threads.close()
            self.database.close()

    def _record(self, batch: Changeset, events: Batch) -> tuple[int, int]:
        """Returns how many of the events were applied, and how many had expired."""
        sources, applied = self.sources.of_events(batch, events), 0
        cancellations = blank_rows(0)
        if events.cancelled and (began := import_time(events.source)):
            source = int(self.sources.numbers(batch, [source_name(events)])[0])
            cancellations = encode_cancellations(events.cancelled, self.secret, source, began)
        if len(describing := np.flatnonzero(events.kind == kinds.ITEM)):
            applied = self.catalogue.record(batch, events.take(describing), sources[describing])
            others = np.flatnonzero(events.kind != kinds.ITEM)
            events, sources = events.take(others), sources[others]
        rows, users = encode(events, self.secret, self.items, sources)
        outcome = self.log.add(batch, joined([rows, cancellations]) if len(cancellations) else rows)[
            : len(rows)
        ]
        taken = stored(outcome)
        self.user_names.add(batch, rows["user"][taken], Ids(users.codes[taken], users.names))
        outcome = outcome[: len(events)]  # the rows after these are guest notes
        applied += int(np.count_nonzero(stored(outcome) & (outcome != RESTATED)))
        return applied, int(np.count_nonzero(outcome == EXPIRED))

    def _update_models(self, slow: bool) -> None:
        head = self.database.head
        with self.locked():
            holding, positions = self.ownership.wanted, dict(head.positions)
            catalogue = self.catalogue.take_changes(with_fields=self.updater.reads_text)
            owned = self.ownership.mask(holding)
            work = Work(self.log.take_changes(), catalogue, self.items.ranks, self.items.order, owned)
        with self.transaction(self.updater.update(work, slow)) as batch:
            self.updater.publish(batch, work)
            self.log.note_compaction(slow)
            head.config = self._config_json
            head.membership.holding, self.covered = holding, positions
        self.updater.drop_unused_files()

    def _expire(self) -> bool:
        """Drop what has passed retention as of the last compaction. Returns whether anything had."""
        now, step = self.database.head.overview.now, max(self._retention // _RETENTION_STEPS, 1)
        if not self._retention or now == kinds.NO_TIME:
            return False
        with self.locked():
            pages = self.log.raise_cutoff((now - self._retention) // step * step)
        if len(pages) == 0:
            return False
        losers = self.rewrite(
            pages, buckets_in(pages), lambda rows: with_their_returns(rows, self.log.expired(rows))
        )
        with self.transaction() as batch:
            self.user_names.drop(batch, self.log.reader().without_events(self.log.merges.downstream(losers)))
            self.log.superseded.drop_rows(batch, pages.tolist(), self.log.expired)
            self.log.renew_filter()
        return True

    def _require_working(self) -> None:
        if self._failure is not None:
            cause = str(self._failure) or type(self._failure).__name__
            raise StoreError(f"the writer has stopped: {cause}") from self._failure
