"""All users' recommendations, or all neighbour lists, as a CSV or Parquet file."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from streamcf.errors import InputError
from streamcf.query import Recommender, Result

Row = tuple[Any, ...]

_TEXT, _RANK, _NUMBER = pa.string(), pa.int32(), pa.float64()
RECOMMENDATIONS = pa.schema(
    {"user": _TEXT, "rank": _RANK, "item": _TEXT, "title": _TEXT, "score": _NUMBER, "source": _TEXT}
)
NEIGHBORS = pa.schema({"item": _TEXT, "rank": _RANK, "neighbor": _TEXT, "title": _TEXT, "weight": _NUMBER})
BY_ITEM = RECOMMENDATIONS.set(0, pa.field("given", _TEXT))
BESTSELLERS = RECOMMENDATIONS.remove(0)
AUDIENCE = pa.schema({"item": _TEXT, "rank": _RANK, "user": _TEXT, "score": _NUMBER})

_ROWS_AT_ONCE = 65_536
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r'])"  # and the quote itself, so that dropping one always undoes it


def answer_rows(
    shop: Recommender, subjects: Iterable[Any], query: Callable[[Any], list[Result]]
) -> Iterator[Row]:
    """The answer to a query for each user or item."""
    titles = _Titles(shop)
    for subject in subjects:
        for rank, result in enumerate(query(subject), 1):
            yield subject, rank, result.item, titles[result.item], result.score, result.source


def audience_rows(shop: Recommender, items: Iterable[str], **options: Any) -> Iterator[Row]:
    """`options` are those of `Recommender.audience`."""
    for item in items:
        for rank, customer in enumerate(shop.audience(item, **options), 1):
            yield item, rank, customer.user, customer.score


def neighbor_rows(shop: Recommender, items: Iterable[str], n: int | None, model: str | None) -> Iterator[Row]:
    """The stored lists, to which no rule or fallback applies."""
    titles = _Titles(shop)
    for item in items:
        for rank, (neighbor, weight) in enumerate(shop.neighbors(item, model=model)[:n], 1):
            yield item, rank, neighbor, titles[neighbor], weight


def write_rows(path: Path, schema: pa.Schema, rows: Iterator[Row]) -> int:
    """Write in the format that the file's name asks for, and count the rows. The file appears whole."""
    writers = {".csv": CSVWriter, ".parquet": ParquetWriter}
    suffix = path.suffix.lower()
    if suffix not in writers:
        raise InputError(f"{path}: the name must end in .csv or .parquet")
    partial, count = path.with_name(f".{path.name}.{os.getpid()}.partial"), 0
    try:
        with open(partial, "wb") as file, writers[suffix](file, schema) as writer:
            while chunk := list(islice(rows, _ROWS_AT_ONCE)):
                columns = list(map(pa.array, zip(*chunk, strict=True), schema.types, strict=True))
                if suffix == ".csv":
                    columns = list(map(_kept_as_text, columns))
                writer.write_table(pa.table(columns, schema=schema))
                count += len(chunk)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
    return count


def _kept_as_text(column: pa.Array) -> pa.Array:
    """A quote goes before each text that a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(column, _FORMULA_START, r"'\1") if column.type == _TEXT else column


class _Titles(dict[str, str | None]):
    def __init__(self, shop: Recommender) -> None:
        self._shop = shop

    def __missing__(self, item: str) -> str | None:
        return self.setdefault(item, self._shop.describe(item).get("title"))
