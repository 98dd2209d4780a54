"""The lines of an order: those that leave its fields blank, those of a guest, and those that sold nothing."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.files.cells import RowFaults, TextColumn, read_ids
from streamcf.files.vocabulary import NOT_PRODUCTS, NOT_SOLD, simplified
from streamcf.kernels.arrays import Array

CANCELLED = "the order is cancelled or refunded"
GUEST_PREFIX = "guest:"  # keeps an order's number apart from a customer's
ORDER_FIELDS = ("user", "time", "status", "cancelled", "order id")


class OrderFiller:
    """Gives an order's fields to all of its lines, where an export writes them on the first alone."""

    def __init__(self) -> None:
        self._open: dict[str, Any] = {}  # the last line, whose order the next chunk may continue

    def fill(self, columns: dict[str, Any]) -> dict[str, Any]:
        if not len(columns["order"]):
            return columns
        carried = 1 if self._open else 0
        lines = {
            role: pa.chunked_array([*(self._open[role].chunks if carried else []), *columns[role].chunks])
            for role in ("order", *ORDER_FIELDS)
            if role in columns
        }
        blanks = {role: _blank(column) for role, column in lines.items()}
        if any(blanks[role].any() for role in lines if role != "order"):
            first, rows = _first_lines(lines["order"], blanks), np.arange(len(lines["order"]))
            for role, blank in blanks.items():
                if (blank & ~blank[first]).any():
                    lines[role] = lines[role].take(np.where(blank, first, rows))
            if "order id" in lines:
                _fill_from_line_with_id(lines, blanks["order id"])
        self._open = {role: column.slice(len(column) - 1) for role, column in lines.items()}
        return columns | {role: column.slice(carried) for role, column in lines.items()}


def _first_lines(orders: Any, blanks: dict[str, Array]) -> Array:
    """For each line, the first line of its order."""
    rows = np.arange(len(orders))
    continues = np.zeros(len(rows), bool)
    continues[1:] = pc.equal(orders.slice(1), orders.slice(0, len(rows) - 1)).fill_null(False).to_numpy()
    continues &= ~blanks["order"]
    undated = blanks.get("time", np.zeros(len(rows), bool))
    continues |= blanks["order"] & undated & blanks.get("user", True)  # merged cells are blank too
    first: Array = np.maximum.accumulate(np.where(continues, 0, rows))
    # Sorting by another column may have parted an order's lines from the one that has its date.
    if undated[first].any():
        codes = TextColumn.of(orders).codes
        dated = np.flatnonzero(~undated & ~blanks["order"])
        found = np.full(codes.max() + 1, -1)
        found[codes[dated]] = dated
        first = np.where(undated[first] & (found[codes] >= 0), found[codes], first)
    return first


def _fill_from_line_with_id(lines: dict[str, Any], without_id: Array) -> None:
    """The line that has the order's id also has its status, wherever sorting has put the others."""
    codes = TextColumn.of(lines["order"]).codes
    rows = np.arange(len(codes))
    found = np.full(codes.max() + 1, -1)
    found[codes[~without_id]] = rows[~without_id]
    for role in lines.keys() & {"order id", "status", "cancelled"}:
        lines[role] = lines[role].take(
            np.where(_blank(lines[role]) & (found[codes] >= 0), found[codes], rows)
        )


def _blank(column: Any) -> Array:
    blank = (
        pc.equal(column, "").fill_null(True)
        if column.type == pa.string()
        else pc.is_null(column, nan_is_null=True)
    )
    rows: Array = blank.to_numpy()
    return rows


def with_guests(users: TextColumn, basket: Any) -> TextColumn:
    """The users, with a guest named after the order or session wherever a line has none."""
    rows = np.flatnonzero(users.blank())
    if not len(rows):
        return users
    baskets, _ = read_ids(basket.take(rows), "order", [])
    named = pc.binary_join_element_wise(GUEST_PREFIX, baskets.values, "")
    return users.else_from(
        TextColumn(baskets.codes, pc.if_else(pc.equal(baskets.values, ""), "", named)), rows
    )


def order_ids(columns: dict[str, Any]) -> TextColumn:
    """Each line's order: by its id where the export has that whole, else by its number."""
    if "order id" not in columns:
        return read_ids(columns["order"], "order", [])[0]
    ids, rounded = read_ids(columns["order id"], "order", [])
    unusable = np.union1d(np.flatnonzero(ids.blank()), np.array(list(rounded), np.int64))
    return ids.else_from(TextColumn.of(columns["order"].take(unusable)), unusable)


def refuse_unsold(columns: dict[str, Any], purchases: Array, tip: str | None, rows: RowFaults) -> None:
    """Skip the lines that sold no product. `purchases` leaves out negative lines, which are refunds."""
    if "status" in columns:
        rows.refuse(_is_among(columns["status"], NOT_SOLD) & purchases, CANCELLED)
    if "cancelled" in columns:
        rows.refuse(~TextColumn.of(columns["cancelled"]).blank(), CANCELLED)
    cause = "the line is a tip, postage or a fee"
    if "line type" in columns:
        rows.refuse(_is_among(columns["line type"], NOT_PRODUCTS), cause)
    if tip:
        named = _is_among(columns.get("else item", columns["item"]), {simplified(tip)})
        rows.refuse(
            named & (TextColumn.of(columns["item"]).blank() if "else item" in columns else True), cause
        )


def _is_among(column: Any, words: set[str]) -> Array:
    cells = TextColumn.of(column)
    found = [simplified(text.removeprefix("wc-")) in words for text in cells.values.to_pylist()]
    by_row: Array = np.array(found, bool)[cells.codes]
    return by_row
