"""Opening a file of any format, and reading it ahead of whoever takes its batches."""

import codecs
import csv
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import ijson
import pyarrow as pa

from streamcf import limits
from streamcf.errors import InputError
from streamcf.events.batch import Batch
from streamcf.events.identity import LineIds
from streamcf.events.parse import within_scale
from streamcf.files.columns import choose_layout
from streamcf.files.delimited import DelimitedSource
from streamcf.files.event_table import EventTable
from streamcf.files.jsonfile import JsonFile, RecordSource
from streamcf.files.numbers import Ambiguous
from streamcf.files.options import FileMapping, ReadOptions
from streamcf.files.product_table import ProductTable
from streamcf.files.profile import ProductProfile
from streamcf.files.roles import Header
from streamcf.files.source import GIVE_ENCODING, File, Source
from streamcf.files.table import TableReader

_DEFAULTS = ReadOptions()


class EventFile:
    """A file whose layout is settled. Opening one that cannot be used raises `InputError`."""

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> None:
        self._name = os.fspath(path)
        self._scale = options.rating_scale
        _check(options)
        with self._explained():
            if os.path.exists(path) and not os.path.isfile(path):
                raise InputError("this is a folder or a pipe; give a file")
            file = File(Path(path), options)
            self.size = file.size
            opened = _open(file)
            self._read: Callable[[], Iterator[Batch]]
            self._progress: File | Source
            if isinstance(opened, JsonFile):
                shape = "messages for the mapping" if options.mapper else "native events"
                self.mapping = FileMapping(file.name, f"{opened.format}, {shape}")
                self._read, self._progress = opened.batches, file
            else:
                table = _table_of(opened)
                self.mapping, self._read, self._progress = table.mapping, table.batches, opened
            if isinstance(opened, JsonFile | RecordSource | DelimitedSource):
                self.mapping.encoding = file.encoding
        self.fraction = 0.0  # of the file, up to the batch last given
        self._ahead: Iterator[Batch] | None = None

    def read_ahead(self) -> None:
        """Begin on the first batch, for a caller that has other things to do before `batches`."""
        self._ahead = self.batches()

    def batches(self) -> Iterator[Batch]:
        """The events, with the skipped lines as each batch's `rejected`. One batch is read ahead."""
        begun, self._ahead = self._ahead, None
        if begun:
            return begun
        read, reader = self._named_batches(), ThreadPoolExecutor(1, "streamcf-read")

        def given(coming: Future[tuple[Batch, float] | None]) -> Iterator[Batch]:
            with reader:
                while (found := coming.result()) is not None:
                    coming = reader.submit(next, read, None)
                    batch, self.fraction = found
                    yield batch
            self.fraction = 1.0

        return given(reader.submit(next, read, None))

    def _named_batches(self) -> Iterator[tuple[Batch, float]]:
        ids = LineIds()
        with self._explained():
            for batch in self._read():
                if len(batch) or batch.rejected:
                    batch.source = self.mapping.file
                    yield within_scale(ids.assign(batch), self._scale), self._progress.fraction

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (InputError, Ambiguous) as error:
            raise InputError(f"{self._name}: {error}") from None
        except UnicodeError as error:
            encoding = getattr(error, "encoding", "the given")
            raise InputError(f"{self._name}: this is not {encoding} text; {GIVE_ENCODING}") from None
        except (OSError, pa.ArrowException, ijson.JSONError, csv.Error, RecursionError) as error:
            raise InputError(f"{self._name}: {_cause(error)}") from None


def read_events(
    path: str | os.PathLike[str],
    options: ReadOptions = _DEFAULTS,
    on_mapping: Callable[[FileMapping], object] | None = None,
) -> Iterator[Batch]:
    """A file's events in batches, with the lines that were skipped as each batch's `rejected`."""
    file = EventFile(path, options)
    if on_mapping:
        on_mapping(file.mapping)
    return file.batches()


def _check(options: ReadOptions) -> None:
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {options.encoding!r} is unknown; try cp1252 or utf-16") from None
    separator = options.separator
    if separator not in (None, "::") and not re.fullmatch(r"[\t !#-~]", separator or ""):
        raise InputError(f"--separator must be one ASCII character or '::', not {separator!r}")


def _open(file: File) -> Source | JsonFile:
    with file.bytes() as stream:
        start = stream.read(1024)
    if len(start) < 1024 and not start.removeprefix(codecs.BOM_UTF8).strip():
        raise InputError("the file is empty")
    if start.startswith(b"PAR1"):
        from streamcf.files.parquet import ParquetSource

        return ParquetSource(file)
    if start.startswith(b"PK\x03\x04") and file.suffix != ".zip":
        from streamcf.files.workbook import WorkbookSource

        return WorkbookSource(file)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError("unpack a .zip, save an .xls as .xlsx, and give a gzipped file the ending .gz")
    text = start.decode(file.codec, errors="ignore").lstrip()
    if file.suffix == ".xml" or re.match(r"<(\?xml|rss|feed)\b", text):
        raise InputError("XML is not read; export the feed as tab-separated text, CSV or JSON")
    if file.suffix in (".json", ".jsonl", ".ndjson") or re.match(r"\{|\[\s*\{", text):
        json = JsonFile(file)
        return json if file.options.mapper or json.is_native() else RecordSource(json)
    if file.options.mapper:
        raise InputError("--mapping applies to JSON and JSON Lines files")
    return DelimitedSource(file)


def _table_of(source: Source) -> TableReader:
    try:
        layout = choose_layout(Header(source), source.file.options)
    except InputError as error:
        raise InputError(f"{error}{source.hint}") from None
    if isinstance(layout.profile, ProductProfile):
        return ProductTable(source, layout, layout.profile)
    return EventTable(source, layout, layout.profile)


def _cause(error: Exception) -> str:
    text = str(error)
    if "invalid UTF8" in text:
        return f"this is not UTF-8 text; {GIVE_ENCODING}"
    if "straddl" in text or "field limit" in text:
        return f"a line is longer than {limits.MAX_MESSAGE_BYTES:,} bytes, or a quote is never closed"
    if isinstance(error, ijson.JSONError):
        return "this is not JSON: " + " ".join(text.replace("(right here) ------^", "").split())
    return f"cannot be read: {getattr(error, 'strerror', None) or text}"
