"""Handing work to the live writer through files. A message is durable once posted, and safe to repeat."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from streamcf.events.batch import Batch
from streamcf.store.folder import Folder, write_atomically

EVENTS = "events"  # a batch, unanswered
_DAMAGED = ".damaged"  # the ending of a message that was set aside
_FORGOTTEN_AFTER = 600  # seconds until an unread answer or a half-written message is litter


def post(store: str | os.PathLike[str], batch: Batch) -> None:
    """Queue events for the writer, or for the next one if none is running."""
    folder = Folder(store)
    folder.pointer()
    send(folder, EVENTS, batch.to_bytes())


def send(folder: Folder, subject: str, body: bytes) -> Path:
    folder.inbox.mkdir(exist_ok=True)
    message = folder.inbox / f"{time.time_ns():020}-{os.urandom(4).hex()}.{subject}"
    write_atomically(message, body)
    return message


def waiting(folder: Folder) -> list[Path]:
    """The messages to act on, oldest first."""
    messages = []
    for name in sorted(os.listdir(folder.inbox)):
        path = folder.inbox / name
        if path.suffix == _DAMAGED:
            continue
        if path.suffix not in (".partial", ".answer"):
            messages.append(path)
            continue
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _FORGOTTEN_AFTER:
                path.unlink()
    return messages


def waiting_posts(folder: Folder) -> list[Path]:
    """The batches that were acknowledged but that the writer has yet to take, oldest first."""
    return sorted(folder.inbox.glob(f"*.{EVENTS}"))


def read_posts(folder: Folder) -> dict[str, bytes]:
    bodies = {}
    for path in waiting_posts(folder):
        with suppress(FileNotFoundError):
            bodies[path.name] = path.read_bytes()
    return bodies


def sent_at(message: Path) -> float:
    stamp = message.name.partition("-")[0]
    return int(stamp) / 1e9 if stamp.isdecimal() else time.time()


def set_aside(message: Path) -> Path:
    aside = message.rename(message.with_name(message.name + _DAMAGED))
    aside.touch()
    return aside


def drop_damaged(folder: Folder, before: float) -> None:
    """Delete the messages that were set aside before some time, since they may hold personal data."""
    for path in folder.inbox.glob(f"*{_DAMAGED}"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < before:
                path.unlink()


def answer_to(message: Path) -> Path:
    return message.with_suffix(".answer")


def answer(message: Path, value: Any) -> None:
    write_atomically(answer_to(message), msgspec.json.encode(value))
    message.unlink(missing_ok=True)
