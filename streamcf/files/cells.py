"""Columns of any type as their distinct texts, so that each value is read once."""

from collections.abc import Callable
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events.draft import Faults, read_each, spread
from streamcf.files.source import as_text
from streamcf.files.vocabulary import NULLS
from streamcf.kernels.arrays import Array


class TextColumn(NamedTuple):
    """Row r is `values[codes[r]]`: trimmed text in composed Unicode, "" where there is none."""

    codes: Array
    values: Any

    @classmethod
    def of(cls, column: Any, nulls: list[str] = NULLS) -> TextColumn:
        if pa.types.is_nested(column.type):
            column = pa.chunked_array([list(map(as_text, column.to_pylist()))], pa.string())
        elif pa.types.is_null(column.type):
            column = column.cast(pa.string())
        encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        values = encoded.dictionary
        if pa.types.is_floating(values.type):
            values = pa.array(
                [format(each, ".16g") if each is not None else "" for each in values.to_pylist()]
            )
        values = values.cast(pa.string()).fill_null("")
        if not pc.all(pc.ascii_is_decimal(values)).as_py():
            values = pc.utf8_trim(values, " \t\r\n\0\xa0\u3000\u200b\ufeff")
            if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
                values = pa.array([normalize("NFC", text) for text in values.to_pylist()], pa.string())
        values = pc.if_else(pc.is_in(values, pa.array(nulls, pa.string())), "", values)
        return cls(encoded.indices.to_numpy(), values)

    def where(self, matches: Any) -> Array:
        """A mask of the rows, from a mask of the distinct values."""
        rows: Array = matches.to_numpy(zero_copy_only=False)[self.codes]
        return rows

    def blank(self) -> Array:
        return self.where(pc.equal(self.values, ""))

    def take(self, rows: Array) -> TextColumn:
        return TextColumn(self.codes[rows], self.values)

    def else_from(self, other: TextColumn, rows: Array) -> TextColumn:
        """These cells with `rows` replaced by `other`, which has a cell for each of them."""
        codes = self.codes.copy()
        codes[rows] = other.codes + len(self.values)
        return TextColumn(codes, pa.concat_arrays([self.values, other.values]))

    def or_else(self, column: Any) -> TextColumn:
        """These cells, with those of another column in place of the empty ones."""
        blank = np.flatnonzero(self.blank())
        return self.else_from(TextColumn.of(column.take(blank)), blank)

    def spread[T](self, values: list[T]) -> list[T]:
        """By row, from a value for each distinct text."""
        return list(map(values.__getitem__, self.codes.tolist()))

    def array(self) -> Any:
        return pa.DictionaryArray.from_arrays(self.codes, self.values, safe=False)

    def read(self, read: Callable[[str], Any], name: str, blank: Any) -> tuple[list[Any], Faults]:
        """Each distinct value read, and the cause for each row that holds one that cannot be."""
        values, faults = read_each(
            self.values.to_pylist(), lambda text: read(text) if text else blank, name, blank
        )
        return values, spread(faults, self.codes)


class RowFaults:
    """The first fault of each row of a chunk."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.faults: Faults = {}

    def note[T](self, read: tuple[T, Faults]) -> T:
        self.faults = read[1] | self.faults
        return read[0]

    def refuse(self, rows: Array, cause: str) -> None:
        self.note((None, dict.fromkeys(np.flatnonzero(rows).tolist(), cause)))

    def full(self, value: Any) -> Array:
        return np.full(self.count, value)

    def valid(self) -> Array:
        valid = self.full(True)
        valid[list(self.faults)] = False
        return valid


def read_ids(column: Any, name: str, also_null: list[str]) -> tuple[TextColumn, Faults]:
    """Ids as the shop knows them, although pandas saves 17850 as 17850.0 and Excel 13 digits as 4.0E+12."""
    cells = TextColumn.of(column, NULLS + also_null)
    values = cells.values
    if pc.all(pc.ascii_is_decimal(values), min_count=0).as_py():
        return cells, {}
    if not pc.any(pc.match_substring_regex(values, r"^\d+[.,]")).as_py():
        return cells, {}
    if not pc.any(pc.match_substring_regex(values, r"^\d+[.,]\d*[1-9]\d*$")).as_py():
        values = pc.replace_substring_regex(values, r"^(\d+)[.,]0{1,2}$", r"\1")
        values = pc.if_else(pc.is_in(values, pa.array(also_null, pa.string())), "", values)
    rounded = pc.indices_nonzero(pc.match_substring_regex(values, r"^\d[.,]\d+[Ee]\+\d\d$")).to_pylist()
    cause = f"{name} has lost digits to a spreadsheet's 1.2E+12 notation; export the column as text"
    return TextColumn(cells.codes, values), spread(dict.fromkeys(rounded, cause), cells.codes)


def casts(column: Any, kind: Any) -> Any:
    """The column as that type with its blanks as null, or None if any cell is not of that type."""
    try:
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = pc.if_else(pc.equal(column, ""), None, column)
        column.slice(0, 100).cast(kind)  # a short try first, since a cast that fails is slow
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def is_number(column: Any) -> bool:
    kind = column.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
