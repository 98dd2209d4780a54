"""Who may write: the store's one writer, and the owners of generations that are not live yet."""

import os
import shutil
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from streamcf.errors import StoreBusy
from streamcf.store.folder import Folder, new_generation_name, write_error

_FAILED = "\nfailed: "  # in the holder's note, before the cause


class WriterFailed(StoreBusy):
    """The writer still holds the store, but no longer takes what is handed to it."""


class WriterLock:
    """Makes this the writer. The system frees the lock when the process ends, however it ends."""

    def __init__(self, folder: Folder) -> None:
        note = folder.path / "writer.txt"
        try:
            folder.create()
            self._lock = FileLock(folder.path / "writer.lock", thread_local=False)
            self._lock.acquire(timeout=0.1)
            self._note = note.open("wb", buffering=0)
        except Timeout:
            raise _refusal(folder, note.read_text(errors="replace") if note.exists() else "") from None
        except OSError as error:
            raise write_error(folder.path, error) from error
        program, since = Path(sys.argv[0]).name, time.strftime("%Y-%m-%d %H:%M:%S")
        self._tell(f"process {os.getpid()}, {program}, on {socket.gethostname()}, since {since}")

    def announce_failure(self, error: BaseException) -> None:
        """For those who wait on this writer. It fits the note's first block, so a full disk has room."""
        self._tell(_FAILED + (str(error) or type(error).__name__)[:500])

    def close(self) -> None:
        with self._note, suppress(OSError):
            self._note.truncate(0)
        self._lock.release()

    def _tell(self, text: str) -> None:
        with suppress(OSError):  # a full disk is reported by the write that matters
            self._note.write(text.encode(errors="replace"))


def _refusal(folder: Folder, note: str) -> StoreBusy:
    holder, failed, cause = note.partition(_FAILED)
    held = f"the store at {folder.path} is held by another writer ({holder or 'just starting'})"
    if failed:
        return WriterFailed(f"{held}, which has failed ({cause}); close or stop it, and try again")
    return StoreBusy(f"{held}; stop it, or hand it events with `streamcf import`, Kafka or HTTP")


class Claim:
    """A new folder among the generations. Unless it becomes live, it goes when its owner does."""

    def __init__(self, folder: Folder) -> None:
        self.name = new_generation_name()
        self.path = folder.generations / self.name
        self._folder = folder
        try:
            self._lock = _lock_of(self.path)
            self._lock.acquire()
            self.path.mkdir()
        except OSError as error:
            raise write_error(folder.path, error) from error

    def release(self) -> None:
        self._lock.release()


def sweep(folder: Folder, live: str) -> None:
    """The writer deletes the generations that are neither live nor claimed: they may hold erased users."""
    for name in {path.name.removesuffix(".lock") for path in folder.generations.iterdir()} - {live}:
        path = folder.generations / name
        with suppress(Timeout), _lock_of(path).acquire(blocking=False) as lock:
            shutil.rmtree(path, ignore_errors=True)
            Path(lock.lock_file).unlink(missing_ok=True)


def _lock_of(generation: Path) -> FileLock:
    return FileLock(generation.with_name(generation.name + ".lock"), thread_local=False)
