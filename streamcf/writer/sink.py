"""Sending events to a store whether or not another process is writing it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamcf.config import ConfigSource, load_config, parse_config
from streamcf.errors import StoreBusy
from streamcf.events.batch import Batch
from streamcf.store.folder import Folder
from streamcf.store.view import remembered_sections
from streamcf.writer.engine import Engine
from streamcf.writer.event_writer import Receipt
from streamcf.writer.inbox_handler import COMPACT, IMPORT
from streamcf.writer.requests import ask


class Sink(NamedTuple):
    send: Callable[[Batch], Receipt]  # durable on return


@contextmanager
def open_sink(store: str | os.PathLike[str], config: ConfigSource = None) -> Iterator[Sink]:
    """When the block ends, the lists include all that was sent."""
    folder, sections = Folder(store), load_config(config)

    def hand_over(batch: Batch) -> Receipt:
        live.cluster.refuse_direct_events()
        applied = ask(folder, IMPORT, batch.to_bytes())
        return Receipt(applied, len(batch) - applied, batch.rejected)

    def ingest(batch: Batch) -> Receipt:
        engine.config.cluster.refuse_direct_events()
        return engine.ingest_batch(batch)

    try:
        engine = Engine(store, sections)
    except StoreBusy as busy:
        live, wanted = parse_config(remembered_sections(store)), parse_config(sections)
        if any(getattr(live, name) != getattr(wanted, name) for name in sections):
            raise StoreBusy(f"the configuration cannot change, as {busy}") from None
    else:
        with engine:
            yield Sink(ingest)
        return
    yield Sink(hand_over)
    ask(folder, COMPACT)
