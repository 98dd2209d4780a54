"""The store's one writer."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

from streamcf.config import Config, ConfigSource, load_config
from streamcf.config.models import describe_routing
from streamcf.errors import InputError
from streamcf.events.batch import Batch
from streamcf.events.parse import from_objects
from streamcf.kernels.precompile import compile_kernels
from streamcf.store.folder import Folder
from streamcf.store.mark import HEARTBEAT_PERIOD
from streamcf.writer.fitting import Fitter
from streamcf.writer.inbox_handler import InboxHandler
from streamcf.writer.receipt import Receipt, Totals
from streamcf.writer.schedule import keep_compacting
from streamcf.writer.shards import ShardAccess
from streamcf.writer.writer import Writer

_DEADLINE_PERIOD = 0.5  # seconds between looks for personal data whose time is up

_log = logging.getLogger(__name__)


class Engine:
    """Stores events and keeps the neighbour lists exact. Thread-safe.

    `config` is a TOML file or a dict like one; its sections replace those that the store remembers.
    While open, it also takes what other processes hand to it, and erases on time.
    """

    def __init__(self, store: str | os.PathLike[str], config: ConfigSource = None) -> None:
        sections = load_config(config)
        self._writer = Writer(Folder(store), sections)
        if "models" in sections:
            _log.info("%s", describe_routing(self.config.active_models))
        self._inbox = InboxHandler(self._writer)
        self._stopping = threading.Event()
        self._fitter = Fitter(self._writer, self._stopping)
        self._threads: dict[str, threading.Thread] = {}
        self._failure: BaseException | None = None
        self._closed = False
        try:
            self._inbox.read()
        except BaseException:
            self._writer.close()
            raise
        self._spawn("inbox", self._inbox.attend)
        self._spawn("erasure", partial(_repeat, self._writer.keep_deadlines, _DEADLINE_PERIOD))
        self._spawn("heartbeat", partial(_repeat, self._writer.beat, HEARTBEAT_PERIOD))

    @property
    def config(self) -> Config:
        return self._writer.live.config

    @property
    def generation(self) -> str:
        """Changes when a replay is switched in, and with it `positions` and `config`."""
        return self._writer.live.name

    @property
    def totals(self) -> Totals:
        """What became of the events that it has taken since it opened, from every source."""
        return self._writer.totals

    def shards(self) -> ShardAccess:
        """For a member of a cluster, which passes lists in and out."""
        return ShardAccess(self._writer.live)

    @property
    def positions(self) -> dict[str, Any]:
        return self._writer.live.positions

    def ingest(self, events: Any) -> Receipt:
        """Store dicts, or a pandas, Polars or Arrow table, durably. Bad events are rejected."""
        self.config.cluster.refuse_direct_events()
        if hasattr(events, "columns") or hasattr(events, "__arrow_c_stream__"):
            from streamcf.events.tables import from_frame

            return self.ingest_batch(from_frame(events))
        if isinstance(events, str | bytes) or not isinstance(events, Iterable):
            raise InputError(f"`ingest` takes dicts or a table, not {type(events).__name__}")
        return self.ingest_batch(from_objects([events] if isinstance(events, Mapping) else events))

    def ingest_batch(
        self, batch: Batch, positions: Mapping[str, Any] | None = None, generation: str | None = None
    ) -> Receipt:
        """Store a batch, and in the same commit the positions in its source that it was read up to."""
        return self._writer.ingest(batch, positions, generation)

    def compact(self) -> None:
        """On return, every list is exact and visible to readers, and the ranker is fitted if that was due.

        Once the engine has been started, fits happen in the background, and this does not wait for them.
        """
        self._inbox.read()
        self._writer.compact(slow=True)
        if "compactor" not in self._threads:
            self._fitter.fit_if_due()

    def wait_for_fit(self) -> None:
        """Make or finish any fit that is due, for a started engine that is about to close."""
        self._writer.compact(slow=True)
        self._fitter.fit_if_due()

    def refresh(self) -> None:
        """What the periodic compactor does: `compact`, less the figures on the slow schedule."""
        self._writer.compact(slow=False)

    def purge(self) -> None:
        """Take forgotten users off the disk now, rather than within `erase_within`."""
        self._writer.purge()

    def report(self, **gauges: Any) -> None:
        """Numbers for readers' `status`, such as a consumer's lag."""
        self._writer.report(gauges)

    def start(self, fitting: bool = True) -> Self:
        """Until `close`, compact periodically and, if `fitting`, fit the ranker when that is due."""
        compile_kernels()
        self._spawn("compactor", partial(keep_compacting, self._writer))
        if fitting:
            self._spawn("fitter", self._fitter.keep_fitting)
        return self

    def check(self) -> None:
        """Raise the error, if any, that stopped the background work."""
        if self._failure:
            raise self._failure

    def close(self, settle: bool = True) -> None:
        """Unless told not to `settle`, compact and finish any erasure first."""
        if self._closed:
            return
        self._closed = True
        self._stopping.set()
        try:
            for thread in self._threads.values():
                thread.join()
            if settle and not self._writer.live.failed:
                self.compact()
                if self._writer.live.database.head.erasure.since is not None:
                    self.purge()
                self._writer.sweep()
        finally:
            self._writer.close(failed=self._failure is not None)
        if settle:
            self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(settle=error_type is None)

    def _spawn(self, name: str, task: Callable[[threading.Event], None]) -> None:
        def run() -> None:
            try:
                task(self._stopping)
            except BaseException as error:
                self._failure = self._failure or error
                self._stopping.set()
                self._writer.lock.announce_failure(error)

        if name not in self._threads:
            self._threads[name] = threading.Thread(target=run, name=f"streamcf-{name}", daemon=True)
            self._threads[name].start()


def _repeat(task: Callable[[], None], period: float, stopping: threading.Event) -> None:
    while not stopping.wait(period):
        task()
