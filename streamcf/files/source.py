"""What the readers of all table formats give, and the opening of a file."""

import codecs
import io
import math
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, time
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from streamcf.errors import InputError
from streamcf.events.batch import Rejection
from streamcf.files.options import ReadOptions
from streamcf.kernels.arrays import Array

HEAD_ROWS = 1_000
OBJECT_ROWS = 100_000  # the most rows of a chunk that is read cell by cell in Python

GIVE_ENCODING = "give its encoding with --encoding (Excel on Windows saves cp1252), or save it as UTF-8"

# The first of these that fits is used. With more to choose from, a few accents are read as other letters.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_CHAOS = 0.2  # nearly any bytes are cp1252, but those of another encoding read as gibberish
_ENCODING_BYTES = 2**22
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
        return io.TextIOWrapper(self.bytes(), self.codec, newline=newline)

    @property
    def codec(self) -> str:
        """The encoding's name for a decoder that passes over a byte order mark."""
        return "utf-8-sig" if self.encoding == "utf-8" else self.encoding

    @cached_property
    def encoding(self) -> str:
        """The one that was given, or that of the text's start."""
        name = self.options.encoding
        if name is None:
            with self.bytes() as stream:
                start = stream.read(_ENCODING_BYTES)
            if len(start) == _ENCODING_BYTES:  # cut between two characters, which take two bytes in UTF-16
                end = max(map(start.rfind, b"\n\r,"))
                start = start[: end + end % 2]
            fits = from_bytes(start, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
            found = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
            if found is None or (found.encoding == "cp1252" and found.chaos > _MOST_CHAOS):
                raise InputError(f"this is not UTF-8, UTF-16 or cp1252 text; {GIVE_ENCODING}")
            name = found.encoding
        return codecs.lookup(name).name.removesuffix("-sig")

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
class TableChunk:
    """Some rows: the wanted columns by position, each row's line, and the lines that made no row."""

    columns: dict[int, Any]
    lines: Array
    rejected: list[Rejection] = field(default_factory=list)


class Source(ABC):
    format: str
    names: list[str]  # "" where the file has no header
    head: TableChunk  # the first rows, with every column
    notes: Sequence[str] = ()
    hint = ""  # added to the error if the columns' roles cannot be found
    commas_likely = False  # whether the decimal mark is likely to be a comma

    def __init__(self, file: File) -> None:
        self.file = file
        self.keys: Mapping[int, str] = {}  # the roles of the columns in which a line break is never right

    @abstractmethod
    def chunks(self, wanted: Sequence[int]) -> Iterator[TableChunk]: ...

    @property
    def fraction(self) -> float:
        return self.file.fraction


Row = tuple[int, Sequence[Any]]  # a line and its cells


def chunk_of(rows: Sequence[Row], wanted: Iterable[int]) -> TableChunk:
    """Text columns from rows of cells of any type and length."""
    columns = {
        at: pa.chunked_array(
            [[as_text(cells[at]) if at < len(cells) else "" for _, cells in rows]], pa.string()
        )
        for at in wanted
    }
    return TableChunk(columns, np.array([line for line, _ in rows], np.int64))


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
