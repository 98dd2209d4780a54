"""Sending events to a store whether or not another process is writing it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import msgspec

from streamcf.config import Config, ConfigSource, load_config, parse_config
from streamcf.config.models import describe_routing
from streamcf.errors import StoreBusy
from streamcf.events.batch import Batch
from streamcf.events.parse import within_scale
from streamcf.store import imports
from streamcf.store.folder import Folder
from streamcf.store.view import remembered_sections
from streamcf.writer.engine import Engine
from streamcf.writer.inbox_handler import COMPACT, IMPORT
from streamcf.writer.receipt import Receipt
from streamcf.writer.requests import ask


class Sink(NamedTuple):
    send: Callable[[Batch], Receipt]  # durable on return


@contextmanager
def open_sink(store: str | os.PathLike[str], config: ConfigSource = None) -> Iterator[Sink]:
    """When the block ends, the lists include all that was sent."""
    folder, sections = Folder(store), load_config(config)
    began = imports.now()

    def hand_over(batch: Batch) -> Receipt:
        batch = labelled(batch, began, live)
        applied, expired = ask(folder, IMPORT, batch.to_bytes())
        return Receipt(applied, len(batch) - applied - expired, batch.rejected, expired)

    def ingest(batch: Batch) -> Receipt:
        return engine.ingest_batch(labelled(batch, began, engine.config))

    try:
        engine = Engine(store, sections)
    except StoreBusy as busy:
        live, wanted = parse_config(remembered_sections(store)), parse_config(sections)
        if any(getattr(live, name) != getattr(wanted, name) for name in sections):
            raise StoreBusy(f"the configuration cannot change, as {busy}") from None
    else:
        if "models" in sections:
            print(describe_routing(engine.config.active_models), file=sys.stderr)
        with engine:
            yield Sink(ingest)
        return
    yield Sink(hand_over)
    ask(folder, COMPACT)


def labelled(batch: Batch, began: int, settings: Config) -> Batch:
    """A file's batch with the source that tells its import from all others. Other batches have none."""
    settings.cluster.refuse_direct_events()
    batch = within_scale(batch, settings.events.rating_scale)
    if not batch.source:
        return batch
    source = imports.import_source(began, batch.source.encode(errors="replace").decode())
    rejected = [msgspec.structs.replace(each, stream=source) for each in batch.rejected]
    return replace(batch, source=source, rejected=rejected)
