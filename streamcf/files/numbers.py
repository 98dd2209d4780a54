"""Numbers as people write them: 1,234.5 or 1.234,5, with a currency sign, negative in brackets."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamcf.events.draft import Faults
from streamcf.events.fields import quoted
from streamcf.files.cells import TextColumn, casts, is_number
from streamcf.kernels.arrays import Array

_TRIMMINGS = re.compile(r"[\s'\u2019$€£¥₹]|^[A-Z]{3}\b|\b[A-Z]{3}$")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+|(?=\.\d))(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+|(?=,\d))(,\d*)?([eE][-+]?\d+)?"),
}


class Ambiguous(Exception):
    """A value has two readings. This stops the whole file, where a `ValueError` skips only a line."""


class Numbers:
    def __init__(
        self, mark: str | None, commas_likely: bool, sample: list[str], scan: Callable[[], Iterator[str]]
    ) -> None:
        """`sample` holds the first numbers. `scan` gives the whole file's, to settle one such as 1.234."""
        self._mark, self._scan = mark, scan
        self._commas_likely = commas_likely or any(_marks(bare_number(text)) == [","] for text in sample)

    def read(self, column: Any, name: str) -> tuple[Array, Faults]:
        """Floats, NaN where there is none."""
        if is_number(column):
            return column.cast(pa.float64(), safe=False).to_numpy(), {}
        if column.type == pa.string() and (self._mark == "." or not (self._mark or self._commas_likely)):
            plain = casts(column, pa.float64())
            if plain is not None:
                return plain.to_numpy(), {}
        cells = TextColumn.of(column)
        numbers, faults = cells.read(self.read_one, name, math.nan)
        return np.array(numbers, np.float64)[cells.codes], faults

    def read_one(self, text: str) -> float:
        bare = bare_number(text)
        marks = [self._mark] if self._mark else _marks(bare)
        if len(marks) == 2 and _EITHER.fullmatch(bare):
            marks = [self._settle(text, bare)]
        if not marks or not _WITH_MARK[marks[0]].fullmatch(bare):
            raise ValueError(f"must be a number, not {quoted(text)}")
        return float(bare.replace("," if marks[0] == "." else ".", "").replace(",", "."))

    def _settle(self, text: str, bare: str) -> str:
        if len(self._marks_in_file) == 1:
            return next(iter(self._marks_in_file))
        if "." in bare and not self._commas_likely and not self._marks_in_file:
            return "."
        raise Ambiguous(
            f"{quoted(text)} may hold a decimal or a thousands mark, and no other number settles which; "
            "give the decimal mark with --decimal . or --decimal ,"
        )

    @cached_property
    def _marks_in_file(self) -> set[str]:
        return {marks[0] for marks in map(_marks, map(bare_number, self._scan())) if len(marks) == 1}


def _marks(bare: str) -> list[str]:
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(bare)]


def bare_number(text: str) -> str:
    """Without currency and spaces, and with a leading minus if it is negative."""
    bare = _TRIMMINGS.sub("", unicodedata.normalize("NFKC", text[:100]).replace("\u2212", "-"))
    if bare.startswith("(") and bare.endswith(")"):
        return "-" + bare[1:-1]
    return "-" + bare[:-1] if bare.endswith("-") else bare
