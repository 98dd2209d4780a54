"""Excel workbooks, streamed row by row."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import openpyxl

from streamcf.errors import InputError
from streamcf.files.header import find_header, header_score
from streamcf.files.source import HEAD_ROWS, File, Row, Source, TableChunk, as_text, chunk_of, in_groups

_ZERO_PADDED = re.compile(r"00+")

warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read


class WorkbookSource(Source):
    """The sheet with the likeliest header, and any others with the same header, which continue it."""

    format = "Excel workbook"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        options = file.options
        with self._workbook() as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            if options.sheet is not None and options.sheet not in sheets:
                raise InputError(f"--sheet {options.sheet!r} is not one of {', '.join(map(repr, sheets))}")
            sizes = {title: sheet.max_row or 0 for title, sheet in sheets.items()}
            heads = {
                title: list(islice(_rows(sheet), HEAD_ROWS))
                for title, sheet in sheets.items()
                if options.sheet in (None, title)
            }
        headers, skips = {}, {}
        for title, head in heads.items():
            rows = [list(map(as_text, cells)) for _, cells in head]
            start, has_header = find_header(rows, options)
            width = max(map(len, rows), default=0)
            headers[title] = [name.strip() for name in rows[start]] if has_header else [""] * width
            skips[title] = start + has_header
        best = max(heads, key=lambda title: header_score(headers[title], options))
        self.names = headers[best]
        same = [title for title in heads if headers[title] == self.names and any(self.names)]
        self._skips = {title: skips[title] for title in same or [best]}
        self.head = chunk_of(heads[best][skips[best] :], range(len(self.names)))
        self._rows, self._done = sum(sizes[title] for title in self._skips), 0
        if len(sheets) > 1:
            self.notes = [f"of {len(sheets)} sheets, reading {', '.join(map(repr, self._skips))} (--sheet)"]

    @property
    def fraction(self) -> float:
        return min(self._done / max(self._rows, 1), 1.0)

    def chunks(self, wanted: Sequence[int]) -> Iterator[TableChunk]:
        self._done = 0
        with self._workbook() as book:
            for title, skip in self._skips.items():
                for group in in_groups(islice(_rows(book[title]), skip, None), self.file.options):
                    self._done += len(group)
                    yield chunk_of(group, wanted)

    @contextmanager
    def _workbook(self) -> Iterator[Any]:
        try:
            with (
                self.file.seekable() as stream,
                closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
            ):
                yield book
        except (BadZipFile, ParseError, KeyError) as error:
            raise InputError(f"this is not a whole .xlsx workbook ({error})") from None


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a size that would cut rows off
    for line, cells in enumerate(sheet.iter_rows(), 1):
        yield line, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> Any:
    """The value, with the leading zeros that a format such as 00000 shows."""
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
