"""CSV, TSV and `::` files, read in columns by Arrow."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamcf import limits
from streamcf.errors import InputError
from streamcf.events.batch import Rejection
from streamcf.files.header import HEADER_WITHIN, find_header, header_score
from streamcf.files.quotes import BREAK, StrayQuotes
from streamcf.files.source import HEAD_ROWS, File, Row, Source, TableChunk, chunk_of, in_groups

_SEPARATORS = {"::": "'::'", "\t": "tabs", ",": "commas", ";": "semicolons", "|": "'|'", " ": "spaces"}
_BLOCK_BYTES = limits.MAX_MESSAGE_BYTES  # no row may be longer than a block
_CHUNK_BYTES = 2**28
_UNIT = "\x1f"  # stands in for "::", as parsers take one character

_Stray = tuple[int, str, str]  # a row's place in its chunk, its fault and its text


class DelimitedSource(Source):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._parsed = 1.0  # the share of the bytes read that are parsed, since Arrow reads far ahead
        csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
        with file.text(newline="") as stream:
            text = stream.read(_BLOCK_BYTES // 4)
            text += stream.readline(_BLOCK_BYTES)
        if "\0" in text[:8]:
            raise InputError(
                "this is not text; if it is UTF-16 without a byte order mark, give --encoding utf-16-le"
            )
        self._separator = file.options.separator or max(_SEPARATORS, key=lambda each: self._fit(text, each))
        self.format = f"text separated by {_SEPARATORS.get(self._separator, repr(self._separator))}"
        self.commas_likely = self._separator == ";"
        rows = list(islice(_split(io.StringIO(text, newline=""), self._separator), HEAD_ROWS))
        start, has_header = find_header(rows, file.options)
        self._skip = start + has_header
        self._lines_skipped = _lines_of(rows[: self._skip])
        data = list(enumerate(rows, 1))[self._skip :]
        header = [name.strip() for name in rows[start]] if has_header else []
        self._width = _table_width(header, [cells for _, cells in data])
        self.names = (header + [""] * self._width)[: self._width]
        if not has_header and self._separator == "::":
            self.names = _movielens_names(rows[start]) or self.names
        self.head = chunk_of([row for row in data if len(row[1]) == self._width], range(self._width))
        # Arrow sees no opening quote after a space, so a file with padded fields is read by the csv module.
        self._padded = has_header and f"{self._separator} " in text.splitlines()[self._lines_skipped - 1]

    @property
    def fraction(self) -> float:
        return self.file.fraction * self._parsed

    def _fit(self, text: str, separator: str) -> tuple[bool, bool, float]:
        """A separator's score: for a known header, then for rows of one width. Spaces come last."""
        rows = [row for row in islice(_split(io.StringIO(text, newline=""), separator), HEADER_WITHIN) if row]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return False, False, 0.001 if separator == "," else 0.0
        named = max(header_score(row, self.file.options) for row in rows) >= 2 and separator != " "
        share = max(widths.values()) / len(rows)
        return named, separator != " " and share > 0.5, share

    def chunks(self, wanted: Sequence[int]) -> Iterator[TableChunk]:
        head = list(zip(*(column.to_pylist() for column in self.head.columns.values()), strict=True))
        quotes = StrayQuotes(head, self._width, self._separator, self._padded, self.keys)
        return (self._row_chunks if self._padded else self._column_chunks)(wanted, quotes)

    def _row_chunks(self, wanted: Sequence[int], quotes: StrayQuotes) -> Iterator[TableChunk]:
        with self.file.text(newline="") as stream:
            rows = islice(enumerate(_split(stream, self._separator), 1), self._skip, None)
            group: list[Row]
            for group in in_groups(rows, self.file.options):
                whole = [row for row in group if len(row[1]) == self._width]
                chunk = chunk_of(whole, wanted)
                ragged = [(line, self._separator.join(cells), len(cells)) for line, cells in group]
                chunk.rejected = self._rejections([row for row in ragged if row[2] != self._width])
                yield self._without(chunk, self._strays(quotes, enumerate(cells for _, cells in whole)))

    def _column_chunks(self, wanted: Sequence[int], quotes: StrayQuotes) -> Iterator[TableChunk]:
        ragged: list[tuple[int, str, int]] = []  # the parser adds to it, possibly ahead of its batches
        batches: list[Any] = []
        strays: list[_Stray] = []
        line = self._skip + 1
        for batch in self._batches(wanted, ragged):
            if batch is not None:
                strays += self._strays(quotes, quotes.suspects(batch), sum(map(len, batches)))
                batches.append(batch.select(list(wanted)))
            count, size = sum(map(len, batches)), sum(each.nbytes for each in batches)
            if batch is None or count >= self.file.options.batch_rows or size >= _CHUNK_BYTES:
                lines = np.arange(line, line + count + len(ragged))
                if ragged:
                    lines = lines[~np.isin(lines, [row[0] for row in ragged])]
                lines = lines[:count]
                line = int(lines[-1]) + 1 if count else line
                passed = sum(1 for row in ragged if row[0] < line or batch is None)
                columns = {
                    at: pa.chunked_array([each[str(at)] for each in batches], pa.string()) for at in wanted
                }
                yield self._without(TableChunk(columns, lines, self._rejections(ragged[:passed])), strays)
                del ragged[:passed]
                batches, strays = [], []

    def _strays(self, quotes: StrayQuotes, rows: Iterable[Row], first: int = 0) -> list[_Stray]:
        return [
            (first + row, cause, self._separator.join(cells)[: limits.MAX_REJECTED_PAYLOAD])
            for row, cells in rows
            if (cause := quotes.fault(cells))
        ]

    def _without(self, chunk: TableChunk, strays: Sequence[_Stray]) -> TableChunk:
        if not strays:
            return chunk
        kept = np.delete(np.arange(len(chunk.lines)), [row for row, _, _ in strays])
        for row, cause, text in strays:
            chunk.rejected.append(Rejection(cause, text, self.file.name, offset=int(chunk.lines[row])))
        columns = {at: column.take(kept) for at, column in chunk.columns.items()}
        return TableChunk(columns, chunk.lines[kept], chunk.rejected)

    def _batches(self, wanted: Sequence[int], ragged: list[tuple[int, str, int]]) -> Iterator[Any]:
        """Arrow's batches, then None. Empty lines are kept as rows, so that rows can be numbered."""
        if not len(self.head.lines) and self.file.size < _BLOCK_BYTES // 4 and not self._has_rows():
            return
        before = 0

        def set_aside(row: Any) -> str:
            ragged.append((before + row.number, row.text.replace(_UNIT, "::"), row.actual_columns))
            return "skip"

        doubled = self._separator == "::"
        read = pyarrow.csv.ReadOptions(
            use_threads=False,  # with threads, a ragged row has no number
            block_size=_BLOCK_BYTES,
            column_names=[str(at) for at in range(self._width)],
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=_UNIT if doubled else self._separator,
            quote_char=False if doubled else '"',
            newlines_in_values=not doubled,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        # Any column may hide a stray quote, but only the wanted ones must be valid text.
        types = {str(at): pa.string() if at in wanted else pa.binary() for at in range(self._width)}
        convert = pyarrow.csv.ConvertOptions(column_types=types)
        if doubled:
            before = self._skip
            for block in self._blocks():
                yield from pyarrow.csv.read_csv(pa.BufferReader(block), read, parse, convert).to_batches()
                before += block.count(b"\n")
        else:
            before = self._skip - self._lines_skipped
            read.skip_rows = self._lines_skipped
            read.encoding = self.file.encoding
            stream = self.file.bytes()
            for number, batch in enumerate(pyarrow.csv.open_csv(stream, read, parse, convert), 1):
                if stream.seekable():  # a compressed one does not tell its place
                    self._parsed = min(number * _BLOCK_BYTES / max(stream.tell(), 1), 1.0)
                yield batch
        yield None

    def _has_rows(self) -> bool:
        with self.file.text(newline="") as stream:
            return any(islice(_split(stream, self._separator), self._skip, None))

    def _blocks(self) -> Iterator[bytes]:
        with self.file.text() as stream:
            for _ in range(self._lines_skipped):
                stream.readline()
            while block := stream.read(_BLOCK_BYTES):
                yield (block + stream.readline(_BLOCK_BYTES)).replace("::", _UNIT).encode()

    def _rejections(self, ragged: Sequence[tuple[int, str, int]]) -> list[Rejection]:
        rejected = []
        for line, text, count in ragged:
            if text.replace(self._separator, "").strip():
                cause = f"a line must have {self._width} fields, not {count}"
                if (spanned := text.count("\n")) and '"' in text:
                    cause += f"; a quote in it is not closed, which takes in the next {spanned:,} lines"
                rejected.append(
                    Rejection(cause, text[: limits.MAX_REJECTED_PAYLOAD], self.file.name, offset=line)
                )
        return rejected


def _split(lines: Any, separator: str) -> Iterator[list[str]]:
    if separator == "::":
        return (line.rstrip("\r\n").split("::") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _lines_of(rows: Sequence[Sequence[str]]) -> int:
    return sum(1 + len(BREAK.findall("".join(row))) for row in rows)


def _table_width(header: list[str], rows: list[list[str]]) -> int:
    """The header's width, or the rows' usual width if the two differ only by empty fields at the end."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    if not widths:
        return len(header)
    usual = widths.most_common(1)[0][0]
    surplus = header[usual:] + [cell for row in rows if len(row) == usual for cell in row[len(header) :]]
    return len(header) if header and any(map(str.strip, surplus)) else usual


def _movielens_names(row: list[str]) -> list[str] | None:
    """The columns of the ratings.dat and movies.dat that MovieLens made usual for `::` files."""
    numeric = [bool(re.fullmatch(r"\s*\d+(\.\d+)?\s*", cell)) for cell in row]
    if len(row) == 4 and all(numeric[2:]) and float(row[2]) <= 10 and float(row[3]) > 1e8:
        return ["user", "item", "rating", "timestamp"]
    if len(row) == 3 and not numeric[2] and re.search(r"\(\d{4}\)\s*$", row[1]):
        return ["item", "title", "genres"]
    return None
