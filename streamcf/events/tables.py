"""Events from a pandas, Polars or Arrow table whose columns are the event fields."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.errors import InputError
from streamcf.events import fields, kinds, schema
from streamcf.events.batch import Batch, Ids
from streamcf.events.draft import Draft, Faults, read_ids, read_kinds, spread
from streamcf.events.parse import from_objects, read_column, read_times, read_values
from streamcf.kernels.arrays import Array


def from_frame(frame: Any) -> Batch:
    """A batch from anything that Arrow can make a table of."""
    try:
        table = pa.table(frame)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        if not hasattr(frame, "notna") or not hasattr(frame, "columns") or not frame.columns.is_unique:
            raise InputError(f"cannot read the {type(frame).__name__} as a table: {error}") from None
        # A pandas column of mixed objects, such as ids that are numbers in some rows.
        return from_objects(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    if "type" not in table.column_names and len(table):
        raise InputError(f"the table has no 'type' column; its columns are {', '.join(table.column_names)}")
    return from_table(table)


def from_table(table: pa.Table, source: str = "", lines: Array | None = None) -> Batch:
    """A batch from an Arrow table. `lines` says where each row stood in `source`."""

    @cache
    def block(number: int) -> list[dict[str, Any]]:
        return _as_events(table.slice(number * 64, 64))

    def distinct(name: str, read: Callable[[list[Any]], tuple[Any, Faults]]) -> tuple[Array, Any]:
        """Read each distinct value of a column once."""
        codes, values = _encoded(table, name)
        results, faults = read(values)
        return codes, draft.note((results, spread(faults, codes)))

    def ids(name: str) -> Ids:
        return Ids(*distinct(name, lambda values: read_ids(values, name)))

    def expanded(name: str, read: Callable[[list[Any]], tuple[Array, Faults]]) -> Any:
        codes, results = distinct(name, read)
        return results[codes]

    draft = Draft(lambda row: block(row // 64)[row % 64])
    draft.kind = expanded("type", read_kinds)
    draft.user, draft.item, draft.ids = ids("user"), ids("item"), ids("id")
    values, times = _numbers(table, "value"), _times(table)
    draft.value = expanded("value", read_values) if values is None else values
    draft.time = expanded("time", read_times) if times is None else times
    for field in schema.COLUMNS:
        if field.name in table.column_names:
            draft.note_column(field, _optional_column(table, field))
    return draft.finish_lines(source, np.arange(len(table)) if lines is None else np.asarray(lines, np.int64))


def _optional_column(table: pa.Table, field: schema.Field) -> tuple[Ids | Array, Faults]:
    if field.type is schema.PRICE and (numbers := _numbers(table, field.name)) is not None:
        return numbers, {}
    codes, values = _encoded(table, field.name)
    read, faults = read_column(field, values)
    return Ids(codes, read.names) if isinstance(read, Ids) else read[codes], spread(faults, codes)


def _as_events(table: pa.Table) -> list[dict[str, Any]]:
    """Rows as dicts without NaN. A timestamp becomes text, since it may lie beyond Python's years."""
    if "time" in table.column_names and pa.types.is_timestamp(table["time"].type):
        spelled = table["time"].cast(pa.timestamp(table["time"].type.unit)).cast(pa.string())
        table = table.set_column(table.column_names.index("time"), "time", spelled)
    return [{name: value for name, value in row.items() if value == value} for row in table.to_pylist()]


def _encoded(table: pa.Table, name: str) -> tuple[Array, list[Any]]:
    if name not in table.column_names:
        return np.zeros(len(table), np.int32), [None]
    column = table[name].combine_chunks()
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return np.arange(len(table), dtype=np.int32), column.to_pylist()
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    values, codes = column.dictionary.to_pylist(), column.indices.cast(pa.int32())
    if codes.null_count:
        values, codes = [*values, None], codes.fill_null(len(values))
    return codes.to_numpy(), values


def _numbers(table: pa.Table, name: str) -> Array | None:
    """A numeric column with NaN for null; None if the column is absent or of another type."""
    if name in table.column_names:
        column = table[name]
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            numbers: Array = column.cast(pa.float64(), safe=False).to_numpy()
            return numbers
    return None


def _times(table: pa.Table) -> Array | None:
    if "time" in table.column_names and pa.types.is_timestamp(table["time"].type):
        micros = table["time"].cast(pa.timestamp("us", table["time"].type.tz), safe=False).cast(pa.int64())
        times: Array = micros.fill_null(kinds.NO_TIME).to_numpy()
        return times
    numbers = _numbers(table, "time")
    return None if numbers is None else fields.unix_times(numbers)
