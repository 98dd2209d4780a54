"""Asking the store's writer for something, and becoming the writer if there is none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from streamcf.errors import StoreBusy, StoreError
from streamcf.store import inbox
from streamcf.store.folder import Folder
from streamcf.store.locks import WriterFailed
from streamcf.writer.engine import Engine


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
            raise StoreError(f"the store at {folder.path} was deleted or moved before its writer answered")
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
