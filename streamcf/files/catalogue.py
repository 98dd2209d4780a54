"""Catalogue fields from a file's cells, and the catalogue that order lines imply."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events.draft import Faults
from streamcf.events.fields import quoted
from streamcf.events.kinds import NO_TIME
from streamcf.files.cells import Cells
from streamcf.files.numbers import Numbers
from streamcf.files.vocabulary import FLAGS, simplified
from streamcf.kernels.arrays import Array


def read_field(role: str, column: Any, name: str, numbers: Numbers) -> tuple[Any, Faults]:
    """A catalogue field's column as `item` events have it, null where a cell is empty."""
    if role == "price":
        prices, faults = numbers.read(column, role)
        return pa.array(prices, mask=np.isnan(prices)), faults
    cells = Cells.of(column, [""])
    if role == "available":
        values, faults = cells.read(_flag, role, None)
        return pa.array(values, pa.bool_()).take(cells.codes), faults
    if role in ("categories", "tags"):
        several = simplified(name).endswith("s")
        values, faults = cells.read(lambda text: _labels(text, several), role, None)
        return pa.array(values, pa.list_(pa.string())).take(cells.codes), faults
    return pc.if_else(pc.equal(cells.values, ""), None, cells.values).take(cells.codes), {}


def _flag(text: str) -> bool:
    if simplified(text) not in FLAGS:
        raise ValueError(f"must be true or false, not {quoted(text)}")
    return FLAGS[simplified(text)]


def in_stock(text: str) -> bool:
    """Only a count's sign matters, so its decimal mark does not."""
    if re.fullmatch(r"[-+>]? ?\d[\d.,' ]*\+?", text):
        return text[0] != "-" and bool(re.search("[1-9]", text))
    if simplified(text) not in FLAGS:
        raise ValueError(f"must be a number, not {quoted(text)}")
    return FLAGS[simplified(text)]


def read_stock(columns: Mapping[str, Any]) -> tuple[Any, Faults]:
    """`available` as the stock column has it, null where a cell is empty."""
    cells = Cells.of(columns["stock"])
    values, faults = cells.read(in_stock, "stock", None)
    available = pa.array(values, pa.bool_()).take(cells.codes)
    if "tracker" in columns:
        available = pc.or_(available, Cells.of(columns["tracker"]).blank())
    if "policy" in columns:
        policy = Cells.of(columns["policy"])
        available = pc.or_(available, policy.where(pc.equal(pc.utf8_lower(policy.values), "continue")))
    return available, faults


def _labels(text: str, several: bool) -> list[str]:
    """A JSON array, or labels between bars. Commas part them too under a plural name such as `Tags`."""
    if text == "(no genres listed)":
        return []
    if text.startswith("["):
        with suppress(msgspec.DecodeError):
            return list(map(str, msgspec.json.decode(text, type=list[str | int])))
    return [label.strip() for label in re.split(r"\|" if "|" in text or not several else "[,;]", text)]


class LatestLines:
    """Keeps the latest of the lines that describe each item."""

    def __init__(self) -> None:
        self.table: Any = None

    def add(self, items: Cells, times: Array, lines: Array, rows: Array, columns: Mapping[str, Any]) -> None:
        """Consider `rows`, where `columns` holds the cells that describe their items."""
        rows = rows[_latest(items.codes[rows], times[rows], len(items.values))]
        # Without times the lines count as old, so that they never override a catalogue file.
        table = pa.table(
            {"item": items.values.take(items.codes[rows]), "line": lines[rows]}
            | {"time": np.where(times[rows] == NO_TIME, 0, times[rows])}
            | {role: column.take(rows) for role, column in columns.items()}
        )
        table = table if self.table is None else pa.concat_tables([self.table, table])
        encoded = pc.dictionary_encode(table["item"]).combine_chunks()
        latest = _latest(encoded.indices.to_numpy(), table["time"].to_numpy(), len(encoded.dictionary))
        self.table = table.take(latest)


def _latest(codes: Array, times: Array, count: int) -> Array:
    """For each code that occurs, the last of its rows with its latest time."""
    newest, last = np.full(count, NO_TIME), np.full(count, -1)
    np.maximum.at(newest, codes, times)
    rows = np.flatnonzero(times == newest[codes])
    np.maximum.at(last, codes[rows], rows)
    return np.sort(last[last >= 0])
