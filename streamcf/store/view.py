"""A reader's view of a store: always one whole commit, and the latest when asked."""

import os
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from streamcf.config import Config, parse_config
from streamcf.errors import StoreError
from streamcf.ranking.record import decode_ranker, summary
from streamcf.store import disposal, inbox
from streamcf.store.folder import Folder
from streamcf.store.mark import Mark, read_mark
from streamcf.store.records import Records
from streamcf.store.recovery import refuse_damage
from streamcf.store.rocks import Links, damage_error, read_error

_PATIENCE = 10.0  # seconds of attempts to open a store that keeps changing
_CERTAINTY = 1.0  # seconds of failed attempts to open a store that stands still
_LEAST_ATTEMPTS = 10  # however long they take, as on a machine that stalls
_IDLE_SECONDS = 30.0
_LOOK_PERIOD = 0.01  # seconds between checks that the folder still holds the same store


def stored_config(records: Records) -> Config:
    return parse_config(msgspec.json.decode(records.head.config))


def remembered_sections(store: str | os.PathLike[str]) -> dict[str, Any]:
    """The sections of the store's configuration; none if there is no store yet."""
    if not Folder(store).exists():
        return {}
    with closing(View(store)) as view:
        return msgspec.json.decode(view.head.config, type=dict[str, Any])


class View(Records):
    def __init__(self, store: str | os.PathLike[str]) -> None:
        self.folder = Folder(store)
        self.pointer = self.folder.pointer()
        self._mark = Mark(self.folder)
        self._epoch, self._seen, self._look_at = -1, b"", 0.0
        self._retired = self._opened = 0.0
        self._links: Links | None = None
        self._open()

    @property
    def basis(self) -> tuple[object, ...]:
        """While this stays the same, what was read earlier can be caught up."""
        return self._mark, self.pointer.generation, self.head.config, self.head.built_for

    def outdated(self) -> bool:
        return self._mark.memory[:] != self._seen or (time.monotonic() > self._look_at and self._replaced())

    def holds_old_files(self) -> bool:
        """Whether it is time to let go of files that the writer may have deleted.

        A busy writer moves data at each compaction, so that waits a while unless somebody was erased.
        """
        if self._mark.read()[0] == self._epoch:
            return False
        return (
            read_mark(self.folder).retired != self._retired or time.monotonic() > self._opened + _IDLE_SECONDS
        )

    def advance(self) -> None:
        """Move to the latest commit, which may be in another generation, or another store in this place."""
        if time.monotonic() > self._look_at and self._replaced():
            self._mark, self._epoch, self._seen = Mark(self.folder), -1, b""
        seen = self._mark.memory[:]
        epoch, commit = self._mark.read()
        if epoch == self._epoch:
            try:
                self.rocks.try_catch_up_with_primary()
                self.head = self.read_head()
            except Exception:  # rocksdict raises bare exceptions; a fresh instance settles any of them
                pass
            else:
                if self._mark.read()[0] == epoch and self.head.commit >= commit:
                    self._seen = seen
                    return
        self._epoch = -1
        self._open()

    def close(self) -> None:
        self.rocks = None
        if self._links:
            self._links.close()

    def _replaced(self) -> bool:
        """Only a stat shows this, so a "no" stands for a moment."""
        if self._mark.orphaned() and os.path.exists(self.folder.pointer_file):
            return True
        self._look_at = time.monotonic() + _LOOK_PERIOD
        return False

    def _records_in(self, links: Links, path: Path) -> Records:
        try:
            return Records(links.follow(), path)
        except Exception as error:
            if "Corruption" not in str(error):
                raise
        # An instance that follows the writer refuses even a garbled last record, which loses nothing.
        refuse_damage(self.folder, path)
        return Records(links.read(), path)

    def _open(self) -> None:
        """Open afresh, and again if the writer moved or deleted files meanwhile."""
        began = moved = time.monotonic()
        for attempt in count():
            retired, seen = read_mark(self.folder).retired, self._mark.memory[:]
            epoch, commit = self._mark.read()
            pointer = self.folder.pointer()
            path = self.folder.generations / pointer.generation
            whole = True
            try:
                links = Links(path)
                opened = self._records_in(links, path)
            except Exception as error:
                problem = error if isinstance(error, StoreError) else read_error(self.folder.path, error)
            else:
                whole = links.whole()
                if whole and self._mark.read()[0] == epoch and opened.head.commit >= commit:
                    if self._links:
                        disposal.drop_later(self._links)
                    self.rocks, self.head, self.path, self._links = opened.rocks, opened.head, path, links
                    self.pointer, self._epoch, self._seen = pointer, epoch, seen
                    self._retired, self._opened = retired, time.monotonic()
                    return
                lost = commit - opened.head.commit
                problem = damage_error(
                    self.folder.path, f"its last {lost:,} acknowledged writes cannot be read"
                )
            if self._mark.memory[:] != seen or not whole:
                moved = time.monotonic()
                problem = StoreError(f"cannot open the store at {self.folder.path}: it keeps changing")
            if attempt >= _LEAST_ATTEMPTS and time.monotonic() > min(began + _PATIENCE, moved + _CERTAINTY):
                raise problem
            time.sleep(0.002)


def status_of(view: View) -> dict[str, Any]:
    head, mark, posts = view.head, read_mark(view.folder), inbox.waiting_posts(view.folder)
    models = {
        name: msgspec.structs.asdict(model) | {"lists": head.models[name].lists if name in head.models else 0}
        for name, model in stored_config(view).active_models.items()
    }
    for name, model in models.items():
        if model["score"] == "blend":
            model["ranker"] = summary(decode_ranker(head.rankers.get(name)))
    gauges = dict(head.gauges)
    if "lag" in gauges and not mark.lag_is_known:
        gauges |= {"lag": None, "kafka_connected": 0}
    now = time.time()
    oldest = min([head.pending_since or now, *map(inbox.sent_at, posts[:1])])
    plain = ("rejected", "positions", "compactions", "compaction_seconds", "compacted_at")
    return {
        "events": head.events - head.overview.erased,
        "users": head.overview.users,
        **{name: getattr(head, name) for name in (*plain, "pending_since", "bytes_written")},
        "items": head.catalogue.get("products", head.items),
        "catalogue": {name: head.catalogue.get(name, 0) for name in ("ordered", "known")},
        "writer": mark.writer,
        "writer_up": mark.writer == "running",
        "waiting_posts": len(posts),
        "list_age_seconds": max(now - oldest, 0.0),
        "gauges": gauges,
        "models": models,
        "generation": view.pointer.generation,
        "format": view.pointer.format,
    }
