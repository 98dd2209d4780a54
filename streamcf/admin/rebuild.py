"""Building the next generation beside the live one."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from streamcf.config import Config, ConfigSource, load_config
from streamcf.errors import StoreBusy, StoreError
from streamcf.events.batch import Batch
from streamcf.store import staging
from streamcf.store.folder import Folder
from streamcf.store.locks import Claim
from streamcf.store.view import remembered_sections
from streamcf.writer.engine import Engine
from streamcf.writer.generation import Generation
from streamcf.writer.inbox_handler import SWITCH
from streamcf.writer.receipt import Receipt
from streamcf.writer.requests import ask, ensure_upgraded
from streamcf.writer.switch import Switch


class Rebuild:
    """An empty generation to fill. Until `switch`, readers and the live writer know nothing of it."""

    def __init__(
        self, store: str | os.PathLike[str], config: ConfigSource = None, confirmed: bool = True
    ) -> None:
        """Unless `confirmed`, a switch that would discard events for good is refused."""
        self._confirmed = confirmed
        sections, self._folder = load_config(config), Folder(store)
        if not self._folder.exists():
            Engine(store).close()
        ensure_upgraded(self._folder)
        remembered, secret = remembered_sections(store), self._folder.pointer().secret
        self._claim, self._asked = Claim(self._folder), False
        try:
            self._next = Generation(self._claim.path, secret, remembered | sections, create=True)
        except BaseException:
            self._discard()
            raise

    @property
    def config(self) -> Config:
        return self._next.config

    @property
    def generation(self) -> str:
        return self._next.name

    @property
    def positions(self) -> dict[str, Any]:
        return self._next.positions

    def ingest_batch(
        self, batch: Batch, positions: Mapping[str, Any] | None = None, generation: str | None = None
    ) -> Receipt:
        return self._next.ingest(batch, positions)

    def stage(self, batch: Batch) -> None:
        """Have a batch stored at the switch, after the events that are carried over."""
        staging.stage(self._claim.path, batch)

    def switch(
        self,
        reread: Mapping[str, Sequence[int]],
        discard: bool = False,
        resumed: Mapping[str, int] | None = None,
        undo: Sequence[str] = (),
    ) -> None:
        """Go live. Stored events that were not read again are carried over; with `discard`, only erasures.

        `reread` gives, by stream, the first offset and the end of each run of offsets, in rising order;
        `resumed`, the offset from which records will be read once more after the switch; `undo`, the sources
        of the imports that are not carried over.
        """
        self._next.close()
        self._asked = True
        runs = {stream: list(bounds) for stream, bounds in reread.items()}
        switch = Switch(self.generation, runs, discard, dict(resumed or {}), self._confirmed, list(undo))
        cause = ask(self._folder, SWITCH, msgspec.json.encode(switch))
        if cause:
            self._asked = False
            raise StoreError(f"the switch failed, and the old model is still serving: {cause}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._next.close()
        self._discard()

    def _discard(self) -> None:
        if not self._asked:  # else the writer may be switching to it right now, and sweeps it if not
            shutil.rmtree(self._claim.path, ignore_errors=True)
        self._claim.release()


def reconfigure(store: str | os.PathLike[str], config: ConfigSource) -> None:
    """Apply a configuration. A live writer switches to a generation that has it and all of the events."""
    try:
        Engine(store, config).close()
    except StoreBusy:
        with Rebuild(store, config) as rebuild:
            rebuild.switch({})
