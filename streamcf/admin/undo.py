"""Taking imports back. The writer switches to a generation without them, so a kill leaves no half of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamcf.admin.rebuild import Rebuild
from streamcf.config import ConfigSource
from streamcf.errors import InputError
from streamcf.events import kinds
from streamcf.events.batch import Batch
from streamcf.store import imports
from streamcf.store.imports import ImportRecord
from streamcf.store.view import View
from streamcf.writer.sink import labelled

Store = str | os.PathLike[str]


def past_imports(store: Store) -> list[ImportRecord]:
    with closing(View(store)) as view:
        return imports.read_imports(view)


def undo(store: Store, import_id: int) -> ImportRecord:
    record = next((each for each in past_imports(store) if each.id == import_id), None)
    if record is None:
        raise InputError(f"there is no import {import_id}; `streamcf imports` lists them")
    with Rebuild(store) as rebuild:
        _take_back(rebuild, [record])
    return record


@contextmanager
def replacing(store: Store, config: ConfigSource, files: list[str]) -> Iterator[Callable[[Batch], None]]:
    """Gives a function that takes the files' batches. When the block ends, they replace the last imports of
    files with the same names, in one step."""
    with Rebuild(store, config) as rebuild:
        latest = {Path(each.file).name: each for each in past_imports(store) if not each.undone}
        earlier = [latest[name] for name in {Path(file).name for file in files} & latest.keys()]
        _require_undoable(earlier)
        began = imports.now()
        yield lambda batch: rebuild.stage(labelled(batch, began, rebuild.config))
        _take_back(rebuild, earlier)


def _take_back(rebuild: Rebuild, records: list[ImportRecord]) -> None:
    rebuild.config.cluster.refuse_direct_events()
    _require_undoable(records)
    rebuild.switch({}, undo=[record.source for record in records])


def _require_undoable(records: list[ImportRecord]) -> None:
    for record in records:
        if not record.undoable:
            why = (
                "was undone already"
                if record.undone
                else f"is over {imports.UNDO_PERIOD // kinds.DAY} days old"
            )
            raise InputError(f"import {record.id}, of {record.file}, {why}, so it cannot be taken back")
