"""From a catalogue file to `item` events. All rows are read first, as parents may stand anywhere."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events import kinds
from streamcf.events.batch import Batch, Rejection
from streamcf.events.draft import Faults
from streamcf.events.parse import from_objects
from streamcf.files.cells import RowFaults, TextColumn, read_ids
from streamcf.files.columns import Layout
from streamcf.files.dates import Dates
from streamcf.files.numbers import Ambiguous
from streamcf.files.product_cells import plain_word, read_field
from streamcf.files.product_rows import ProductRow
from streamcf.files.products import item_events
from streamcf.files.profile import BLANK, ProductProfile, Words
from streamcf.files.source import Source, TableChunk, in_groups
from streamcf.files.table import TableReader, with_rejections
from streamcf.files.vocabulary import TOTALS
from streamcf.kernels.arrays import Array

_IDS = ("item", "else item", "group", "handle")
_SALE_DATES = ("sale from", "sale until", "sale period")


class ProductTable(TableReader):
    def __init__(self, source: Source, layout: Layout, profile: ProductProfile) -> None:
        super().__init__(source, layout)
        self._profile = profile
        self._sale_dates = self._dates_of(*_SALE_DATES)
        self._read(source.head)  # meets any ambiguity in the first rows

    def batches(self) -> Iterator[Batch]:
        products: list[ProductRow] = []
        for chunk in self._chunks():
            found, rejected = self._read(chunk)
            products += found
            yield with_rejections(from_objects([]), rejected)
        for events in in_groups(item_events(products, self._profile, self._places), self._options):
            yield from_objects(events, self._name, [event.pop("line") for event in events])

    def _read(self, chunk: TableChunk) -> tuple[list[ProductRow], list[Rejection]]:
        columns = self._columns(chunk)
        rows = RowFaults(len(chunk.lines))
        values: dict[str, list[Any]] = self._conditions(columns, rows)
        tested = {role for words in self._tests().values() for role in words}
        for role, column in columns.items():
            if role in _IDS or role.startswith("alias "):
                values[role] = _read_ids(column, role, rows)
            elif role in ("time", "edited"):
                times = rows.note(self._dates.read(column))
                values[role] = [
                    None if at == kinds.NO_TIME else np.datetime64(at, "us") for at in times.tolist()
                ]
            elif role not in tested and role not in _SALE_DATES:
                separator = self._profile.path_separator
                field = "stock" if role.startswith("stock") else role
                values[role] = rows.note(
                    read_field(field, column, self._names[role], self._numbers, separator)
                )
        values["on sale"] = self._on_sale(columns, rows).tolist()
        values["line"] = chunk.lines.tolist()
        # A row with an unreadable cell gives no event, but its variants still need its title.
        values["skipped"] = [True if row in rows.faults else None for row in range(rows.count)]
        others = self._non_products(columns, values, rows.count)
        products = [
            {role: value for role, value in zip(values, cells, strict=True) if value is not None}
            for row, cells in enumerate(zip(*values.values(), strict=True))
            if row not in others
        ]
        return products, self._rejections(chunk, rows.faults | others)

    def _tests(self) -> dict[str, Words]:
        return {
            name: getattr(self._profile, name) for name in ("unpublished", "hidden", "unlimited", "sold_out")
        }

    def _conditions(self, columns: dict[str, Any], rows: RowFaults) -> dict[str, list[bool | None]]:
        """Whether each of the profile's conditions holds; None where no cell speaks to it."""
        conditions = {}
        for name, test in self._tests().items():
            holds = rows.full(False)
            known = rows.full(False)
            for role in test.keys() & columns.keys():
                cells = TextColumn.of(columns[role])
                words = [plain_word(text) or BLANK for text in cells.values.to_pylist()]
                holds |= np.isin(words, test[role].split())[cells.codes]
                known |= ~cells.blank()
            if (known | holds).any():
                conditions[name] = np.where(known | holds, holds, np.array(None)).tolist()
        return conditions

    def _on_sale(self, columns: dict[str, Any], rows: RowFaults) -> Array:
        """Whether a sale price applies now. An ambiguous date stops the file only if its reading matters."""
        bounds = {role: columns[role] for role in _SALE_DATES if role in columns}
        if "sale period" in bounds:  # two ISO 8601 times, parted by a slash
            period = bounds.pop("sale period").cast(pa.string())
            bounds["sale from"] = pc.replace_substring_regex(period, "/.*", "")
            bounds["sale until"] = pc.replace_substring_regex(period, ".*/", "")
        try:
            return rows.note(_within(bounds, self._sale_dates, rows.count))
        except Ambiguous:
            day_first, month_first = (
                _within(bounds, Dates(order, [], lambda: iter(())), rows.count) for order in ("dmy", "mdy")
            )
            if (day_first[0] != month_first[0]).any():
                raise
            return rows.note(day_first)

    def _non_products(self, columns: dict[str, Any], values: dict[str, list[Any]], count: int) -> Faults:
        rows = RowFaults(count)
        named = rows.full(False)
        for role in values.keys() & {"item", "else item", "handle", "name"}:
            named |= np.fromiter(map(bool, values[role]), bool, rows.count)
        rows.refuse(~named, "item is missing")
        key = next(role for role in ("item", "handle") if role in columns)
        self._refuse_headers({key: TextColumn.of(columns[key])}, rows)
        untitled = TextColumn.of(columns["title"]).blank() if "title" in columns else True
        for role in columns.keys() & {"item", "else item", "handle"}:
            cells = TextColumn.of(columns[role])
            totals = cells.where(pc.is_in(pc.utf8_lower(cells.values), pa.array(TOTALS)))
            rows.refuse(totals & untitled, "the line holds totals")
        return rows.faults


def _read_ids(column: Any, role: str, rows: RowFaults) -> list[str | None]:
    """Shopify writes an apostrophe before a SKU of digits, so that spreadsheets keep it as text."""
    cells, faults = read_ids(column, role, ["0"] if role == "group" else [])
    ids = cells.spread(
        [
            text or None
            for text in pc.replace_substring_regex(cells.values, r"^'([\d=+@-])", r"\1").to_pylist()
        ]
    )
    if role.startswith("alias"):  # a product is still of use without one
        return [None if row in faults else each for row, each in enumerate(ids)]
    return rows.note((ids, faults))


def _within(bounds: dict[str, Any], dates: Dates, count: int) -> tuple[Array, Faults]:
    now = time.time_ns() // 1000
    rows = RowFaults(count)
    within = rows.full(True)
    for role, column in bounds.items():
        # Shops on MySQL write a date of zeros for none.
        times = rows.note(
            dates.read(pc.replace_substring_regex(column.cast(pa.string()), "^0000-00-00.*", ""))
        )
        if role == "sale from":
            within &= times <= now
        else:  # a last day without a time of day counts whole
            within &= (times == kinds.NO_TIME) | (now < np.where(times % kinds.DAY, times, times + kinds.DAY))
    return within, rows.faults
