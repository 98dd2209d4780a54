"""From a table's rows to events, a chunk of whole columns at a time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.errors import InputError
from streamcf.events import kinds
from streamcf.events.batch import Batch, Rejection
from streamcf.events.draft import Faults, render
from streamcf.events.fields import CATALOGUE_FIELDS, quoted
from streamcf.events.tables import from_table
from streamcf.files.catalogue import LatestLines, read_field, read_stock
from streamcf.files.cells import Cells, Rows, read_ids
from streamcf.files.columns import choose_layout
from streamcf.files.dates import Dates, with_clock
from streamcf.files.numbers import Numbers
from streamcf.files.options import FileMapping
from streamcf.files.orders import OrderFiller, with_guests
from streamcf.files.source import Chunk, Source
from streamcf.files.vocabulary import EVENT_TYPES, NOT_SOLD, TOTALS, simplified
from streamcf.kernels.arrays import Array

_MEASURES = ("value", "quantity", "rating")
_KEYS = ("user", "item", "order", "session", "type", "time", "clock", "id", "into", "target", *_MEASURES)


class TableEvents:
    def __init__(self, source: Source) -> None:
        self._source, self._name = source, source.file.name
        self._options = options = source.file.options
        try:
            layout = choose_layout(source.names, self._sample, options)
        except InputError as error:
            raise InputError(f"{error}{source.hint}") from None
        self._type, self._places = layout.type, layout.columns
        self._guessed, self._notes = layout.guessed, layout.notes
        if not options.catalogue and self._type not in (None, "item"):
            self._places = {role: at for role, at in self._places.items() if role not in CATALOGUE_FIELDS}
        source.keys = {at: role for role, at in self._places.items() if role in _KEYS}
        self._names = {role: source.names[at] or f"column {at + 1}" for role, at in self._places.items()}
        numbers, times = self._samples(*_MEASURES, "price"), self._samples("time")
        self._numbers = Numbers(options.decimal, source.commas_likely, numbers, self._scan_numbers)
        self._dates = Dates(options.date_order, times, lambda: self._scan("time"))
        # Dated today, one line of an old export would make all the others look stale.
        native = (self._names.get("type"), self._names.get("time")) == ("type", "time")
        self._needs_time = bool(times) and not native
        self._titled = bool(self._samples("title"))
        self._guests = [] if options.guest is None else [options.guest]
        if simplified(self._names.get("user", "")) == "customeruser":  # WooCommerce's
            self._guests.append("0")
        elif options.guest is None and "order" in self._places:
            self._refuse_guest_zero()
        self._convert(source.head, OrderFiller(), LatestLines())  # meets any ambiguity in the first rows

    @property
    def mapping(self) -> FileMapping:
        notes = [*self._source.notes, *self._notes, *filter(None, [self._dates.note])]
        if self._guessed:
            notes.append(f"no column tells the type (--type): each line is taken as a {self._type}")
        if "time" not in self._places and self._type != "item":
            notes.append("no time column (--time): the events are dated now, in the order of the lines")
        return FileMapping(self._name, self._source.format, self._type, self._names, notes)

    def batches(self) -> Iterator[Batch]:
        filler, described = OrderFiller(), LatestLines()
        for chunk in self._source.chunks(sorted(set(self._places.values()))):
            yield self._convert(chunk, filler, described)
        if described.table is not None:
            yield self._catalogue(described.table)

    def _sample(self, at: int) -> list[str]:
        return list(filter(None, Cells.of(self._source.head.columns[at]).array().to_pylist()))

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
                f"{self._name}: the user 0 has far more orders than any other; give --guest 0 if it stands "
                "for any guest, or --guest '' if it is one customer"
            )

    def _samples(self, *roles: str) -> list[str]:
        return [text for role in roles if role in self._places for text in self._sample(self._places[role])]

    def _scan(self, *roles: str) -> Iterator[Any]:
        for chunk in self._source.chunks(
            sorted({self._places[role] for role in roles if role in self._places})
        ):
            yield from chunk.columns.values()

    def _scan_numbers(self) -> Iterator[str]:
        for column in self._scan(*_MEASURES, "price"):
            yield from Cells.of(column).values.to_pylist()

    def _convert(self, chunk: Chunk, filler: OrderFiller, described: LatestLines) -> Batch:
        columns = {role: chunk.columns[at] for role, at in self._places.items()}
        if "clock" in columns:
            columns["time"] = with_clock(columns["time"], columns["clock"])
        if "order" in columns:
            columns = filler.fill(columns)
        rows = Rows(len(chunk.lines))
        kind = self._kinds(columns, rows)
        ids = self._ids(columns, rows)
        value = self._values(columns, kind, rows)
        time = rows.note(self._dates.read(columns["time"])) if "time" in columns else rows.full(kinds.NO_TIME)
        _refuse_unsold(columns, kind, value, rows)
        self._refuse_incomplete(columns, ids, kind, time, rows)
        events = {name: cells.array() for name, cells in ids.items()} | {
            "type": pa.DictionaryArray.from_arrays(kind.view(np.int8), pa.array(kinds.NAMES), safe=False),
            "value": value,
            "time": pa.array(time, pa.timestamp("us"), mask=time == kinds.NO_TIME),
        }
        fields = {role: column for role, column in columns.items() if role in CATALOGUE_FIELDS}
        if fields and (kind == kinds.ITEM).any():
            for role, column in fields.items():
                events[role], faults = read_field(role, column, self._names[role], self._numbers)
                rows.note((None, {row: cause for row, cause in faults.items() if kind[row] == kinds.ITEM}))
        if "stock" in columns:
            stocked = rows.note(read_stock(columns))
            events["available"] = pc.coalesce(events.get("available", stocked), stocked)
        fields = {role: column for role, column in fields.items() if role in ("title", "categories", "price")}
        if fields and self._options.catalogue and "item" in ids:
            sold = self._describing_rows(fields, kind, value, rows)
            described.add(ids["item"], time, chunk.lines, sold, fields)
        table, lines = pa.table(events), chunk.lines
        if rows.faults:
            table, lines = table.filter(rows.valid()), lines[rows.valid()]
        batch = from_table(table, self._name, lines)
        batch.rejected += chunk.rejected + self._rejections(chunk, rows.faults)
        batch.rejected.sort(key=lambda rejection: rejection.offset or 0)
        return batch

    def _kinds(self, columns: dict[str, Any], rows: Rows) -> Array:
        if self._type:
            return np.full(rows.count, kinds.NUMBERS[self._type], np.uint8)
        cells = Cells.of(columns["type"])
        numbers = rows.note(cells.read(_read_kind, "type", kinds.VIEW))
        rows.refuse(cells.blank(), "type is missing")
        kind: Array = np.array(numbers, np.uint8)[cells.codes]
        return kind

    def _ids(self, columns: dict[str, Any], rows: Rows) -> dict[str, Cells]:
        ids: dict[str, Cells] = {
            role: rows.note(read_ids(columns[role], role, self._guests if role == "user" else []))
            for role in ("user", "item", "into", "target", "id")
            if role in columns
        }
        if "else item" in columns:
            blank = np.flatnonzero(ids["item"].blank())
            ids["item"] = ids["item"].else_from(Cells.of(columns["else item"].take(blank)), blank)
        for role in ("order", "session"):
            if role in columns:
                nobody = Cells(np.zeros(rows.count, np.int32), pa.array([""]))
                ids["user"] = with_guests(ids.get("user", nobody), columns[role])
        return ids

    def _values(self, columns: dict[str, Any], kind: Array, rows: Rows) -> Array:
        value = rows.full(np.nan)
        for role in _MEASURES:
            if role in columns:
                numbers, faults = self._numbers.read(columns[role], "value")
                used = rows.full(True) if role == "value" else (kind == kinds.RATING) == (role == "rating")
                rows.note((None, {row: cause for row, cause in faults.items() if used[row]}))
                value = np.where(used & ~np.isnan(numbers), numbers, value)
        return np.where(kind == kinds.RETURN, np.abs(value), value)

    def _refuse_incomplete(
        self, columns: dict[str, Any], ids: dict[str, Cells], kind: Array, time: Array, rows: Rows
    ) -> None:
        if "item" in ids:
            rows.refuse(kinds.names_item(kind) & ids["item"].blank(), "item is missing")
            heading = ids["item"].where(pc.equal(ids["item"].values, self._names["item"]))
            if heading.any() and "user" in self._names:
                heading &= ids["user"].where(pc.equal(ids["user"].values, self._names["user"]))
            rows.refuse(heading, "the line repeats the header")
        if self._needs_time:
            rows.refuse((time == kinds.NO_TIME) & (kind <= kinds.LAST_INTERACTION), "time is missing")
        if self._type == "item":
            totals = ids["item"].where(pc.is_in(pc.utf8_lower(ids["item"].values), pa.array(TOTALS)))
            untitled = Cells.of(columns["title"]).blank() if "title" in columns else True
            rows.refuse(totals & untitled, "the line holds totals")

    def _describing_rows(self, fields: dict[str, Any], kind: Array, value: Array, rows: Rows) -> Array:
        """Returns and free lines are left out: their descriptions are often remarks such as "damaged"."""
        usable = (kind < kinds.RETURN) & ~(value <= 0) & rows.valid()
        if self._titled and fields["title"].type == pa.string():
            usable &= pc.greater(pc.binary_length(fields["title"]), 0).fill_null(False).to_numpy()
        if "price" in fields:
            usable &= ~(self._numbers.read(fields["price"], "price")[0] <= 0)
        return np.flatnonzero(usable)

    def _catalogue(self, latest: Any) -> Batch:
        events = {
            role: read_field(role, latest[role], self._names[role], self._numbers)[0]
            for role in CATALOGUE_FIELDS
            if role in latest.column_names
        }
        events |= {
            "type": pa.repeat("item", len(latest)),
            "item": latest["item"],
            "time": latest["time"].cast(pa.timestamp("us")),
        }
        batch = from_table(pa.table(events), self._name, latest["line"].to_numpy())
        # The lines themselves were counted or rejected already.
        return batch.take(np.flatnonzero([bool(batch.details[row]) for row in range(len(batch))]))

    def _rejections(self, chunk: Chunk, faults: Faults) -> list[Rejection]:
        """Rows of nothing but blanks are no fault."""
        if not faults:
            return []
        rows = sorted(faults)
        cells = pa.table(
            {
                self._names[role]: Cells.of(chunk.columns[at].take(rows), []).array()
                for role, at in self._places.items()
            }
        )
        return [
            Rejection(faults[row], render(record), self._name, offset=int(chunk.lines[row]))
            for row, record in zip(rows, cells.to_pylist(), strict=True)
            if any(record.values())
        ]


def _refuse_unsold(columns: dict[str, Any], kind: Array, value: Array, rows: Rows) -> None:
    cause = "the order is cancelled or refunded"
    if "status" in columns:
        cells = Cells.of(columns["status"])
        unsold = [simplified(text.removeprefix("wc-")) in NOT_SOLD for text in cells.values.to_pylist()]
        # A line with a negative quantity is the refund itself.
        rows.refuse(np.array(unsold, bool)[cells.codes] & (kind == kinds.PURCHASE) & ~(value < 0), cause)
    if "cancelled" in columns:
        rows.refuse(~Cells.of(columns["cancelled"]).blank(), cause)


def _read_kind(text: str) -> int:
    if simplified(text) not in EVENT_TYPES:
        raise ValueError(f"{quoted(text)} is not one that the model uses")
    return kinds.NUMBERS[EVENT_TYPES[simplified(text)]]
