"""What the readers of all table formats give, and the opening of a file."""

import codecs
import io
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa

from streamcf.events.batch import Rejection
from streamcf.files.options import ReadOptions
from streamcf.kernels.arrays import Array

HEAD_ROWS = 1_000
OBJECT_ROWS = 100_000  # in a batch whose cells are Python objects for a while

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class File:
    """A file that can be read any number of times, through its compression."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.name, self.options = path, str(path), options
        self._compression = _COMPRESSIONS.get(path.suffix.lower())
        self.suffix = (path.with_suffix("") if self._compression else path).suffix.lower()
        self.size = path.stat().st_size
        self._raw: Any = None

    @property
    def fraction(self) -> float:
        """How far the latest reading has come."""
        raw = self._raw
        return 1.0 if raw is None or raw.closed else float(raw.tell() / max(self.size, 1))

    def bytes(self) -> Any:
        self._raw = pa.OSFile(self.name)
        return pa.input_stream(self._raw, self._compression)

    def text(self, newline: str | None = None) -> IO[str]:
        encoding = "utf-8-sig" if self.is_utf8 else self.options.encoding
        return io.TextIOWrapper(self.bytes(), encoding, newline=newline)

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.options.encoding).name in ("utf-8", "utf-8-sig")

    @contextmanager
    def seekable(self) -> Iterator[IO[Any]]:
        if not self._compression:
            with open(self.path, "rb") as plain:
                yield plain
            return
        with tempfile.TemporaryFile() as copy, self.bytes() as stream:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


@dataclass
class Chunk:
    """Some rows: the wanted columns by position, each row's line, and the lines that made no row."""

    columns: dict[int, Any]
    lines: Array
    rejected: list[Rejection] = field(default_factory=list)


class Source(ABC):
    format: str
    names: list[str]  # "" where the file has no header
    head: Chunk  # the first rows, with every column
    notes: Sequence[str] = ()
    hint = ""  # ends the message if the columns cannot be told
    commas_likely = False  # whether 1.234 may well be a thousand and more

    def __init__(self, file: File) -> None:
        self.file = file
        self.keys: Mapping[int, str] = {}  # the roles of the columns in which a line break is never right

    @abstractmethod
    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]: ...

    @property
    def fraction(self) -> float:
        return self.file.fraction


Row = tuple[int, Sequence[Any]]  # a line and its cells


def chunk_of(rows: Sequence[Row], wanted: Iterable[int]) -> Chunk:
    """Text columns from rows of cells of any type and length."""
    columns = {
        at: pa.chunked_array(
            [[as_text(cells[at]) if at < len(cells) else "" for _, cells in rows]], pa.string()
        )
        for at in wanted
    }
    return Chunk(columns, np.array([line for line, _ in rows], np.int64))


def in_groups(rows: Iterable[Any], options: ReadOptions) -> Iterator[list[Any]]:
    rest = iter(rows)
    while group := list(islice(rest, min(options.batch_rows, OBJECT_ROWS))):
        yield group


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # so that the point cannot be a thousands mark
    if isinstance(cell, date | time):
        return cell.isoformat()
    return msgspec.json.encode(cell).decode() if isinstance(cell, list | dict) else str(cell)
