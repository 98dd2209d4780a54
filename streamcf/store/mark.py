"""The mark: a small file through which the writer tells readers of its commits, and that it is alive."""

import mmap
import os
import struct
import time
from contextlib import suppress
from typing import NamedTuple

from streamcf.store.folder import Folder

_VERSION = struct.Struct("<QQ")  # the epoch and the commit, which readers map into memory
_ACKNOWLEDGED = struct.Struct("<QQ")  # how many events, and how many erasures, were ever stored
_TIME = struct.Struct("<d")
_HEARTBEAT_AT = _VERSION.size + _ACKNOWLEDGED.size
_LAG_REPORT_AT = _HEARTBEAT_AT + _TIME.size
_RETIRED_AT = _LAG_REPORT_AT + _TIME.size
_SIZE = _RETIRED_AT + _TIME.size

HEARTBEAT_PERIOD = 0.5
_SILENCE = 6.0  # seconds without a sign, after which a writer or its consumer counts as gone


class MarkState(NamedTuple):
    epoch: int
    commit: int
    events: int
    erasures: int
    heartbeat: float  # 0 once a writer has closed the store in good order
    lag_reported: float
    retired: float  # when files that may hold erased users were last deleted

    @property
    def writer(self) -> str:
        """Whether it is "running", was "stopped" in good order, or is "unresponsive": dead or hung."""
        if not self.heartbeat:
            return "stopped"
        return "running" if abs(time.time() - self.heartbeat) < _SILENCE else "unresponsive"

    @property
    def lag_is_known(self) -> bool:
        return self.writer == "running" and abs(time.time() - self.lag_reported) < _SILENCE


def read_mark(folder: Folder) -> MarkState:
    """What is missing of it reads as zeros."""
    data = b""
    with suppress(FileNotFoundError):
        data = folder.mark_file.read_bytes()
    return MarkState(*struct.unpack_from("<QQQQddd", data.ljust(_SIZE, b"\0")))


class Mark:
    """Two counters in shared memory, so that a reader's check for news is a memory read.

    `commit` is the last durable commit. `epoch` changes before and after the writer moves data from its
    log to tables, restarts or switches generation: after any of those, RocksDB's catch-up can leave a
    secondary instance stale or torn, and only a fresh one is right.
    """

    def __init__(self, folder: Folder) -> None:
        """For a reader. Without a usable file it reads as zeros, until a writer makes one."""
        self._path, self._file = folder.mark_file, None
        self.memory = mmap.mmap(-1, _VERSION.size)
        with suppress(FileNotFoundError, ValueError), open(self._path, "rb") as file:
            self.memory = mmap.mmap(file.fileno(), _VERSION.size, access=mmap.ACCESS_READ)
            self._file = os.fstat(file.fileno())

    def orphaned(self) -> bool:
        """Whether its store was deleted, moved or replaced. While mapped, no file can reuse its inode."""
        try:
            found = self._path.stat()
        except OSError:
            return self._file is not None
        return (
            found.st_size >= _VERSION.size if self._file is None else not os.path.samestat(self._file, found)
        )

    def read(self) -> tuple[int, int]:
        """The epoch and the commit."""
        return _VERSION.unpack(self.memory[: _VERSION.size])


class WriterMark(Mark):
    def __init__(self, folder: Folder) -> None:
        self._path = folder.mark_file
        with open(self._path, "a+b") as file:
            file.write(bytes(max(_SIZE - file.tell(), 0)))
            file.flush()
            self.memory = mmap.mmap(file.fileno(), _SIZE)
            self._file = os.fstat(file.fileno())

    def publish(self, commit: int, events: int, erasures: int) -> None:
        self._put(_VERSION.size, _ACKNOWLEDGED.pack(events, erasures))
        self._put(8, commit.to_bytes(8, "little"))

    def next_epoch(self) -> None:
        self._put(0, (self.read()[0] + 1).to_bytes(8, "little"))

    def retire_files(self) -> None:
        """Have even idle readers open afresh at once, and so let go of the files that were deleted."""
        self.next_epoch()
        self._put(_RETIRED_AT, _TIME.pack(time.time()))

    def beat(self) -> None:
        self._put(_HEARTBEAT_AT, _TIME.pack(time.time()))

    def note_lag_report(self) -> None:
        self._put(_LAG_REPORT_AT, _TIME.pack(time.time()))

    def sign_off(self, failed: bool) -> None:
        self._put(_HEARTBEAT_AT, _TIME.pack(float(failed)))

    def _put(self, at: int, data: bytes) -> None:
        """In one copy. `pack_into` would clear the bytes first, which a reader could see."""
        self.memory[at : at + len(data)] = data
