"""An open store: its latest snapshot, the scorers over it, and the lock that queries take."""

import os
import threading
import time
import weakref
from contextlib import suppress
from typing import Self

from xxhash import xxh3_64_intdigest

from streamcf.config import Config
from streamcf.config.models import default_blend
from streamcf.errors import InputError, StoreError
from streamcf.kernels.arrays import Array
from streamcf.query.arguments import (
    Id,
    item_numbers,
    one_id,
)
from streamcf.query.blend import Blend
from streamcf.query.scorers import Scorer, scorer_of
from streamcf.query.snapshot import Snapshot
from streamcf.query.users import UserProfile
from streamcf.store.folder import Folder
from streamcf.store.layout import FORMAT
from streamcf.store.view import View

_IDLE_PERIOD = 1.0  # seconds between an idle reader's looks for files that it should let go of


class Reader:
    def __init__(self, store: str | os.PathLike[str]) -> None:
        self._lock = threading.Lock()
        if Folder(store).pointer().format < FORMAT:
            from streamcf.writer.requests import ensure_upgraded

            ensure_upgraded(Folder(store))
        self._view = View(store)
        self._snapshot: Snapshot | None = None
        self._scorers: dict[tuple[str | None, bool], Scorer | Blend] = {}
        self._closed = False
        threading.Thread(target=_release_old_files, args=(weakref.ref(self),), daemon=True).start()

    @property
    def config(self) -> Config:
        with self._lock:
            return self._fresh().config

    def close(self) -> None:
        with self._lock:
            self._closed, self._snapshot, self._scorers = True, None, {}
            self._view.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fresh(self) -> Snapshot:
        snapshot, view = self._snapshot, self._view
        if snapshot is not None and not view.outdated():
            return snapshot
        if self._closed:
            raise StoreError("the recommender is closed")
        self._snapshot = None  # stays so if following fails half way
        view.advance()
        if snapshot is not None and snapshot.basis == view.basis:
            snapshot.follow()
        else:
            snapshot, self._scorers = Snapshot(view), {}
        self._snapshot = snapshot
        return snapshot

    def _let_go(self) -> bool:
        """Move on from files that the writer may have deleted. Returns whether the reader is still open."""
        with self._lock, suppress(StoreError):  # the next query reports it
            if not self._closed and self._view.holds_old_files():
                self._fresh()
            if self._snapshot and self._snapshot.release_old_files():
                self._scorers = {}
        return not self._closed

    def _scorer(self, snapshot: Snapshot, model: str | None, predicting: bool = False) -> Scorer | Blend:
        scorer = self._scorers.get((model, predicting))
        if scorer is None:
            scorer = self._scorers[model, predicting] = scorer_of(
                snapshot, snapshot.model_name(model, predicting)
            )
        return scorer

    def _blend(self, snapshot: Snapshot, model: str | None) -> Blend:
        name = model or default_blend(snapshot.models)
        scorer = self._scorer(snapshot, name)
        if not isinstance(scorer, Blend):
            raise InputError(
                f'this query needs a model with `score = "blend"`, and {scorer.name!r} is not one'
            )
        return scorer

    def _hash(self, user: Id | None) -> int:
        return xxh3_64_intdigest(one_id(user, "user").encode(), self._view.pointer.secret)

    def _user_profile(self, snapshot: Snapshot, user: Id | None) -> UserProfile:
        return snapshot.profiles.get(self._hash(user))

    @staticmethod
    def _item(snapshot: Snapshot, item: Id) -> Array:
        return item_numbers(snapshot, one_id(item, "item"), "item")


def _release_old_files(reference: weakref.ref[Reader]) -> None:
    """A deleted table keeps its content, erased users included, for as long as any process holds it open."""
    while True:
        time.sleep(_IDLE_PERIOD)
        shop = reference()
        if shop is None or not shop._let_go():
            return
        del shop
