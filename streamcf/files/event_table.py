"""From a table of orders or other events to batches, a chunk of whole columns at a time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.errors import InputError
from streamcf.events import kinds
from streamcf.events.batch import Batch
from streamcf.events.exported_orders import filed_by_order
from streamcf.events.fields import quoted
from streamcf.events.identity import LineIds
from streamcf.events.tables import from_table
from streamcf.files.cells import RowFaults, TextColumn, read_ids
from streamcf.files.columns import ITEM_FIELDS, Layout
from streamcf.files.dates import with_clock
from streamcf.files.implied import ImpliedCatalogue
from streamcf.files.orders import CANCELLED, OrderFiller, order_ids, refuse_unsold, with_guests
from streamcf.files.product_cells import read_field
from streamcf.files.profile import EventProfile
from streamcf.files.source import Source, TableChunk
from streamcf.files.table import MEASURES, TableReader, with_rejections
from streamcf.files.vocabulary import EVENT_TYPES, simplified
from streamcf.kernels.arrays import Array


class EventTable(TableReader):
    def __init__(self, source: Source, layout: Layout, profile: EventProfile) -> None:
        super().__init__(source, layout)
        self._tip = profile.tip
        self._by_order = profile.webhooks and {"order", "time"} <= self._places.keys()
        self._types = EVENT_TYPES | {
            word: kind for kind, words in profile.types.items() for word in words.split()
        }
        # Dated today, one line of an old export would make all the others look stale.
        native = (self._names.get("type"), self._names.get("time")) == ("type", "time")
        self._needs_time = bool(self._samples("time")) and not native
        self._titled = bool(self._samples("title"))
        self._guests = [guest for guest in (self._options.guest, profile.guest) if guest is not None]
        if not self._guests and {"user", "order"} <= self._places.keys():
            self._refuse_guest_zero()
        self._convert(source.head, OrderFiller(), ImpliedCatalogue())  # meets any ambiguity in the first rows

    def batches(self) -> Iterator[Batch]:
        filler = OrderFiller()
        implied = ImpliedCatalogue()
        line_ids = LineIds()
        known_ids: set[str] = set()
        for chunk in self._chunks():
            batch = self._convert(chunk, filler, implied)
            if self._by_order:
                known_ids.update(self._order_ids(chunk))
                batch = filed_by_order(line_ids.assign(batch), known_ids)
            yield batch
        yield implied.batch(self._name, self._names)

    def _order_ids(self, chunk: TableChunk) -> list[str]:
        """The platform's own ids of the orders, as opposed to the numbers that customers see."""
        role = "order" if simplified(self._names["order"]) == "orderid" else "order id"
        if role not in self._places:
            return []
        ids: list[str] = read_ids(self._columns(chunk)[role], "order", [])[0].values.to_pylist()
        return ids

    def _refuse_guest_zero(self) -> None:
        """Many shops write 0 for every guest, which would make them all one customer."""
        head = self._source.head.columns
        users, orders = (head[self._places[role]].to_pylist() for role in ("user", "order"))
        placed = Counter(
            str(user).strip() for user, _ in set(zip(users, orders, strict=True)) if user not in (None, "")
        )
        zero = placed.pop("0", 0)
        if zero > 3 * max(placed.values(), default=1):
            raise InputError(
                "the user 0 has far more orders than any other; give --guest 0 if it stands "
                "for any guest, or --guest '' if it is one customer"
            )

    def _convert(self, chunk: TableChunk, filler: OrderFiller, implied: ImpliedCatalogue) -> Batch:
        columns = self._columns(chunk)
        if "clock" in columns:
            columns["time"] = with_clock(columns["time"], columns["clock"])
        if "order" in columns:
            columns = filler.fill(columns)
        rows = RowFaults(len(chunk.lines))
        kind = self._kinds(columns, rows)
        ids = self._ids(columns, rows)
        value = self._values(columns, kind, rows)
        time = rows.note(self._dates.read(columns["time"])) if "time" in columns else rows.full(kinds.NO_TIME)
        refuse_unsold(columns, (kind == kinds.PURCHASE) & ~(value < 0), self._tip, rows)
        self._refuse_incomplete(ids, kind, time, rows)
        events: dict[str, Any] = {name: cells.array() for name, cells in ids.items()} | {
            "type": pa.DictionaryArray.from_arrays(kind.view(np.int8), pa.array(kinds.NAMES), safe=False),
            "value": value,
            "time": pa.array(time, pa.timestamp("us"), mask=time == kinds.NO_TIME),
        }
        if "order" in columns:
            events["order"] = order_ids(columns).array()
        if (kind == kinds.ITEM).any():
            events |= self._item_fields(columns, kind == kinds.ITEM, rows)
        price = rows.full(np.nan)
        if "price" in columns:  # a line with an odd price was still bought
            price = self._numbers.read(columns["price"], "price")[0]
            unknown = ~np.isfinite(price) | ((price < 0) & (kind != kinds.ITEM))
            events["price"] = pa.array(price, mask=unknown)
        if self._options.catalogue and "item" in ids:
            # Returns and free lines are left out: their descriptions are often remarks such as "damaged".
            paid = (kind < kinds.RETURN) & ~(value <= 0) & ~(price <= 0) & rows.valid()
            if self._titled and columns["title"].type == pa.string():
                paid &= pc.greater(pc.binary_length(columns["title"]), 0).fill_null(False).to_numpy()
            implied.add(ids["item"], kind, time, price, chunk.lines, columns, np.flatnonzero(paid))
        table = pa.table(events)
        lines = chunk.lines
        if rows.faults:
            table, lines = table.filter(rows.valid()), lines[rows.valid()]
        batch = from_table(table, self._name, lines)
        batch.item = batch.item.take(np.arange(len(batch)))  # the store would keep a skipped line's item
        if "order" in events and (
            cancelled := [row for row, cause in rows.faults.items() if cause == CANCELLED]
        ):
            users, orders = (events[name].take(cancelled).to_pylist() for name in ("user", "order"))
            batch.cancelled = list(filter(all, dict.fromkeys(zip(users, orders, strict=True))))
        return with_rejections(batch, self._rejections(chunk, rows.faults))

    def _kinds(self, columns: dict[str, Any], rows: RowFaults) -> Array:
        if self._layout.type:
            return np.full(rows.count, kinds.NUMBERS[self._layout.type], np.uint8)
        cells = TextColumn.of(columns["type"])
        if "else type" in columns:
            cells = cells.or_else(columns["else type"])
        numbers = rows.note(cells.read(self._read_kind, "type", kinds.VIEW))
        rows.refuse(cells.blank(), "type is missing")
        kind: Array = np.array(numbers, np.uint8)[cells.codes]
        return kind

    def _read_kind(self, text: str) -> int:
        if simplified(text) not in self._types:
            raise ValueError(f"{quoted(text)} is not one that the model uses")
        return kinds.NUMBERS[self._types[simplified(text)]]

    def _ids(self, columns: dict[str, Any], rows: RowFaults) -> dict[str, TextColumn]:
        ids: dict[str, TextColumn] = {}
        for role in ("user", "item", "into", "target", "id", "request"):
            if role in columns:
                ids[role] = rows.note(read_ids(columns[role], role, self._guests if role == "user" else []))
            if f"else {role}" in columns:
                ids[role] = ids[role].or_else(columns[f"else {role}"])
        for role in ("order", "session"):
            if role in columns:
                nobody = TextColumn(np.zeros(rows.count, np.int32), pa.array([""]))
                ids["user"] = with_guests(ids.get("user", nobody), columns[role])
        return ids

    def _values(self, columns: dict[str, Any], kind: Array, rows: RowFaults) -> Array:
        value = rows.full(np.nan)
        for role in MEASURES:
            if role in columns:
                numbers, faults = self._numbers.read(columns[role], "value")
                used = rows.full(True) if role == "value" else (kind == kinds.RATING) == (role == "rating")
                rows.note((None, {row: cause for row, cause in faults.items() if used[row]}))
                value = np.where(used & ~np.isnan(numbers), numbers, value)
        return np.where(kind == kinds.RETURN, np.abs(value), value)

    def _refuse_incomplete(
        self, ids: dict[str, TextColumn], kind: Array, time: Array, rows: RowFaults
    ) -> None:
        if "item" in ids:
            rows.refuse(kinds.names_item(kind) & ids["item"].blank(), "item is missing")
            self._refuse_headers(ids, rows)
        if self._needs_time:
            rows.refuse((time == kinds.NO_TIME) & kinds.IS_INTERACTION[kind], "time is missing")

    def _item_fields(self, columns: dict[str, Any], items: Array, rows: RowFaults) -> dict[str, Any]:
        """The catalogue's columns, for the `item` events among a native table's rows."""
        fields = {}
        for role in columns.keys() & ITEM_FIELDS:
            values, faults = read_field(role, columns[role], self._names[role], self._numbers)
            rows.note((None, {row: cause for row, cause in faults.items() if items[row]}))
            fields[role] = pa.array(values)
        return fields
