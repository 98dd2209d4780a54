"""Asking the store's writer for something, and becoming the writer if there is none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from streamcf.errors import ConfigError, StoreBusy, StoreError
from streamcf.store import inbox
from streamcf.store.folder import Folder
from streamcf.store.layout import FORMAT
from streamcf.store.locks import WriterFailed
from streamcf.writer.engine import Engine
from streamcf.writer.writer import Writer

_UPGRADE_START_SECONDS = 5.0  # a writer that has begun no upgrade by then is of the earlier release


@contextmanager
def asking(folder: Folder, subject: str, body: bytes = b"") -> Iterator[Any]:
    """The answer. A writer that holds still for the sender does so until the block ends."""
    message = inbox.send(folder, subject, body)
    answer, tried = inbox.answer_to(message), 0.0
    try:
        # A message goes only after its answer has come, so the two are looked for in that order.
        while (waiting := message.exists()) and not answer.exists():
            if time.monotonic() - tried > 1:
                _stand_in(folder)
                tried = time.monotonic()
            time.sleep(0.005)
        if not (waiting or answer.exists()):
            raise StoreError(
                f"the writer gave no answer: the store at {folder.path} was deleted or moved, "
                "or the message to it was damaged"
            )
        yield msgspec.json.decode(answer.read_bytes())
    finally:
        message.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)


def ask(folder: Folder, subject: str, body: bytes = b"") -> Any:
    with asking(folder, subject, body) as answer:
        return answer


def _stand_in(folder: Folder) -> None:
    """Read the inbox, as an engine does on opening, unless a writer is there to do so."""
    try:
        Engine(folder.path).close()
    except StoreBusy as busy:
        if isinstance(busy, WriterFailed):
            raise


def ensure_upgraded(folder: Folder) -> None:
    """For a reader of a store of an earlier format: upgrade it, or wait while another process does."""
    began = time.monotonic()
    while folder.pointer().format < FORMAT:
        try:
            Writer(folder, {}).close()
        except StoreBusy as busy:
            upgrading = any(
                path.name != folder.pointer().generation for path in folder.generations.glob("*/")
            )
            if not upgrading and time.monotonic() - began > _UPGRADE_START_SECONDS:
                raise StoreBusy(f"this release must upgrade the store, but {busy}") from None
            time.sleep(0.2)
        except (StoreError, ConfigError) as error:
            raise type(error)(
                f"the store has an earlier format and could not be upgraded: {error}. "
                "Start its writer first, or read a copy that `streamcf restore` has made"
            ) from error
