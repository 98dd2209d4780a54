"""The catalogue that order lines imply. It is provisional: a real catalogue's fields stand over it."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events import kinds
from streamcf.events.batch import Batch
from streamcf.events.parse import from_objects
from streamcf.files.cells import TextColumn
from streamcf.files.product_cells import read_texts
from streamcf.files.vocabulary import CHARGE
from streamcf.kernels.arrays import Array

_DESCRIBING = ("title", "categories")


class ImpliedCatalogue:
    """An item's title and categories are those of its latest line, and its price is its lines' median."""

    def __init__(self) -> None:
        self._latest: Any = None  # a table with a row per item
        self._prices: Any = None  # a table of how many lines have each item and price

    def add(
        self,
        items: TextColumn,
        kind: Array,
        times: Array,
        prices: Array,
        lines: Array,
        columns: Mapping[str, Any],
        rows: Array,
    ) -> None:
        """Consider `rows` of a chunk."""
        priced = rows[np.isfinite(prices[rows])]
        if len(priced):
            self._count_prices(items.take(priced), prices[priced])
        elif not columns.keys() & _DESCRIBING:  # so only an id can show anything
            charges = pc.match_substring_regex(items.values, CHARGE)
            rows = rows[items.take(rows).where(charges)]
        rows = rows[_latest(items.codes[rows], times[rows], len(items.values))]
        table = pa.table(
            {
                "item": items.values.take(items.codes[rows]),
                "line": lines[rows],
                "time": np.where(times[rows] == kinds.NO_TIME, 0, times[rows]),
                "bought": kind[rows] == kinds.PURCHASE,
            }
            | {role: columns[role].take(rows) for role in _DESCRIBING if role in columns}
        )
        table = table if self._latest is None else pa.concat_tables([self._latest, table])
        encoded = pc.dictionary_encode(table["item"]).combine_chunks()
        latest = _latest(encoded.indices.to_numpy(), table["time"].to_numpy(), len(encoded.dictionary))
        self._latest = table.take(latest)

    def batch(self, source: str, names: Mapping[str, str]) -> Batch:
        """An `item` event for each item that the lines say anything about."""
        if self._latest is None:
            return from_objects([])
        items = self._latest["item"].to_pylist()
        times = self._latest["time"].to_numpy().astype("datetime64[us]")
        described = {
            role: read_texts(role, self._latest[role], names[role])[0]
            for role in _DESCRIBING
            if role in self._latest.column_names
        }
        described["price"] = list(map(self._median_prices().get, items))
        is_charge = re.compile(CHARGE).match
        events, lines = [], []
        for row, (bought, line) in enumerate(
            zip(*self._latest.select(["bought", "line"]).to_pydict().values(), strict=True)
        ):
            fields = {role: values[row] for role, values in described.items() if values[row] is not None}
            if bought and is_charge(fields.get("title", items[row])):
                fields["available"] = False
            if fields:
                events.append(
                    {"type": "item", "item": items[row], "time": times[row], "provisional": True} | fields
                )
                lines.append(line)
        batch = from_objects(events, source, lines)
        batch.rejected = []  # the lines themselves were counted or rejected already
        return batch

    def _count_prices(self, items: TextColumn, prices: Array) -> None:
        counted = pa.table({"code": items.codes, "price": prices}).group_by(["code", "price"])
        found = counted.aggregate([([], "count_all")])
        table = pa.table(
            {"item": items.values.take(found["code"]), "price": found["price"], "lines": found["count_all"]}
        )
        table = table if self._prices is None else pa.concat_tables([self._prices, table])
        summed = table.group_by(["item", "price"]).aggregate([("lines", "sum")])
        self._prices = summed.rename_columns({"lines_sum": "lines"}).select(["item", "price", "lines"])

    def _median_prices(self) -> dict[str, float]:
        """Of two prices in the middle, the higher."""
        if self._prices is None:
            return {}
        encoded = pc.dictionary_encode(self._prices["item"]).combine_chunks()
        codes = encoded.indices.to_numpy()
        prices = self._prices["price"].to_numpy()
        lines = self._prices["lines"].to_numpy()
        order = np.lexsort((prices, codes))
        totals = np.bincount(codes, lines)
        middles = np.searchsorted(np.cumsum(lines[order]), np.cumsum(totals) - totals / 2, side="right")
        return dict(zip(encoded.dictionary.to_pylist(), prices[order[middles]].tolist(), strict=True))


def _latest(codes: Array, times: Array, count: int) -> Array:
    """For each code that occurs, the last of its rows with its latest time."""
    newest = np.full(count, kinds.NO_TIME)
    last = np.full(count, -1)
    np.maximum.at(newest, codes, times)
    rows = np.flatnonzero(times == newest[codes])
    np.maximum.at(last, codes[rows], rows)
    return np.sort(last[last >= 0])
