"""Batches that wait in a new generation's folder, to be stored after all that it inherits."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from streamcf.events.batch import Batch
from streamcf.store.folder import write_atomically

_FOLDER = "staged"


def stage(generation: Path, batch: Batch) -> None:
    folder = generation / _FOLDER
    folder.mkdir(exist_ok=True)
    write_atomically(folder / f"{len(list(folder.iterdir())):09}", batch.to_bytes())


def read_staged(generation: Path) -> Iterator[Batch]:
    return (Batch.from_bytes(path.read_bytes()) for path in sorted((generation / _FOLDER).glob("*")))


def drop_staged(generation: Path) -> None:
    shutil.rmtree(generation / _FOLDER, ignore_errors=True)
