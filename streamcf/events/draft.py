"""The rules that make an event valid, applied to whole columns whatever their source."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from streamcf import limits
from streamcf.events import fields, identity, kinds, schema
from streamcf.events.batch import Batch, Ids, Rejection
from streamcf.events.requests import is_request
from streamcf.kernels.arrays import Array

Faults = dict[int, str]

_DETAILED = kinds.table_of(*schema.DETAILS)
_MAX_LEAD = limits.MAX_CLOCK_LEAD_SECONDS * kinds.SECOND


class _Clock:
    """Hands out distinct, rising times that end at the present."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next = 0

    def stamps(self, count: int) -> Array:
        with self._lock:
            first = max(self._next, time.time_ns() // 1000 - count)
            self._next = first + count
        return np.arange(first, first + count)


_CLOCK = _Clock()


def read_each[T](values: list[Any], read: Callable[[Any], T], name: str, blank: T) -> tuple[list[T], Faults]:
    """Every value read, with `blank` and a cause in place of those that cannot be."""
    try:
        return list(map(read, values)), {}
    except ValueError:
        results, faults = [], {}
        for position, value in enumerate(values):
            try:
                results.append(read(value))
            except ValueError as error:
                results.append(blank)
                faults[position] = f"{name} {error}"
        return results, faults


def spread(faults: Faults, codes: Array) -> Faults:
    """Faults by row from faults by distinct value, where row r has the value `codes[r]`."""
    rows = np.flatnonzero(np.isin(codes, list(faults))).tolist() if faults else []
    return {row: faults[codes[row]] for row in rows}


def read_ids(values: list[Any], name: str) -> tuple[list[str], Faults]:
    types = set(map(type, values))
    if types == {int} and max(map(abs, values)) < 2**128:
        return list(map(str, values)), {}
    if types <= {str, type(None)}:
        names = values if types == {str} else [value or "" for value in values]
        joined = "".join(names)
        if (
            joined.isascii()
            and "\0" not in joined
            and max(map(len, names), default=0) <= limits.MAX_ID_LENGTH
        ):
            return names, {}
    return read_each(values, fields.read_id, name, "")


def read_kinds(values: list[Any]) -> tuple[Array, Faults]:
    try:
        return np.fromiter(map(kinds.NUMBERS.__getitem__, values), np.uint8, len(values)), {}
    except KeyError, TypeError:
        numbers, faults = read_each(values, _read_kind, "type", kinds.UNKNOWN)
        return np.array(numbers, np.uint8), faults


def _read_kind(value: Any) -> int:
    try:
        return kinds.NUMBERS[value]
    except KeyError, TypeError:
        found = "it is missing" if value is None else f"not {fields.quoted(value)}"
        raise ValueError(f"must be one of {', '.join(kinds.NAMES)}; {found}") from None


def render(payload: Any) -> str:
    """A rejected payload as bounded text."""
    if isinstance(payload, bytes):
        return payload[: limits.MAX_REJECTED_PAYLOAD].decode(errors="replace")
    try:
        return render(msgspec.json.encode(payload, enc_hook=str))
    except TypeError, ValueError, RecursionError, OverflowError:
        return ""


class Draft:
    """Columns on their way to a `Batch`. A missing value is NaN, a missing time `NO_TIME`."""

    kind: Array
    user: Ids
    item: Ids
    ids: Ids
    value: Array
    time: Array
    untimed: Array | None = None  # a mask of the events whose `time` is not their own

    def __init__(self, event_at: Callable[[int], Mapping[str, Any]]) -> None:
        self.event_at = event_at
        self.faults: Faults = {}
        self.columns: dict[str, Ids | Array] = {}

    def note[T](self, read: tuple[T, Faults]) -> T:
        """Keep the faults of a column, the first cause of each row standing, and give the column."""
        self.faults = read[1] | self.faults
        return read[0]

    def note_column(self, field: schema.Field, read: tuple[Ids | Array, Faults]) -> None:
        """Keep one of `schema.COLUMNS`. On events that do not have the field, it is ignored."""
        column, faults = read
        applies = kinds.table_of(*field.on)[self.kind]
        self.note((None, {row: cause for row, cause in faults.items() if applies[row]}))
        if isinstance(column, Ids):
            self.columns[field.name] = Ids(
                np.where(applies, column.codes, len(column.names)), [*column.names, ""]
            )
        else:
            self.columns[field.name] = column = np.where(applies, column, np.nan)
            self._refuse(column < 0, f"{field.name} must not be negative")
            if field.type is schema.TIME:
                self._refuse(column > fields.LATEST, f"{field.name} is after the year 9999; check the unit")
            self._refuse(np.isinf(column), f"{field.name} must be a finite number")

    def finish(
        self, offset: Array, locate: Callable[[int], dict[str, Any]], sent: Array | None = None
    ) -> Batch:
        """The valid events. `sent` holds Kafka's timestamps; `locate` gives a rejection's whereabouts."""
        timed, lead = self._settle_times(sent)
        self._check_ids()
        self._settle_values()
        details = self._read_details()
        named = self.ids.present()
        key = identity.fresh_keys(len(named))
        if named.any():
            key = np.where(named, identity.keys_of_ids(self.ids.names)[self.ids.codes], key)
        batch = Batch(
            self.kind, self.user, self.item, self.value, self.time, timed, key, named, offset, details
        )
        batch.columns = self.columns
        batch.lead = lead if lead.any() else None
        if self.faults:
            batch = batch.take(self.valid_rows())
            batch.rejected = [
                Rejection(cause, render(self.event_at(row)), **locate(row))
                for row, cause in sorted(self.faults.items())
            ]
        return batch

    def finish_lines(self, source: str, lines: Array) -> Batch:
        """`finish` for events that stand at these lines, or positions, of a file or a call."""
        batch = self.finish(lines, lambda row: {"source": source, "offset": int(lines[row])})
        batch.source = source
        return batch

    def valid_rows(self) -> Array:
        return np.delete(np.arange(len(self.kind)), list(self.faults))

    def _refuse(self, rows: Array, cause: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.faults.setdefault(row, cause)

    def _settle_times(self, sent: Array | None) -> tuple[Array, Array]:
        """Give every event a time. Returns which had one, and how far each is ahead of its arrival."""
        timed = self.time != kinds.NO_TIME
        seen = received = _CLOCK.stamps(len(timed))
        if sent is not None:
            # A timestamp far in the future comes from a broken clock or the wrong unit, and counts as none.
            stamped = (sent >= 0) & (sent <= (seen + _MAX_LEAD) // 1000)
            seen = np.where(stamped, sent * 1000, seen)
            received = np.minimum(received, seen + 999)  # Kafka's timestamps are cut to the millisecond
            timed = timed | stamped
        self.time = np.where(self.time != kinds.NO_TIME, self.time, seen)
        ahead = self.time > seen + _MAX_LEAD
        self._refuse(ahead, "time is more than a day in the future; check the sender's clock and unit")
        self._refuse(self.time < fields.EARLIEST, "time is before the year 1")
        if self.untimed is not None:
            timed = timed & ~self.untimed
        return timed, np.maximum(self.time, received) - received

    def _check_ids(self) -> None:
        given = {"user": self.user, "item": self.item} | self.columns
        for field in (schema.USER, schema.ITEM_ID, *schema.COLUMNS):
            if field.required_on and (needed := kinds.table_of(*field.required_on)[self.kind]).any():
                ids = given.get(field.name)
                self._refuse(
                    needed & ~ids.present() if isinstance(ids, Ids) else needed, f"{field.name} is missing"
                )
        if isinstance(sent := self.columns.get("request"), Ids):
            made_up = {name for name in set(sent.names) if name and not is_request(name)}
            if made_up:
                self._refuse(
                    np.array([name in made_up for name in sent.names])[sent.codes],
                    "request was not given by a placement; send back the `request` of its answer unchanged",
                )

    def _settle_values(self) -> None:
        kind, value = self.kind, self.value
        quantity = kinds.table_of(*schema.QUANTITIES)[kind]
        stated = kinds.table_of(*schema.VALUE.required_on)[kind]
        missing = np.isnan(value)
        self._refuse(stated & missing, "value is missing")
        value = np.where(quantity & missing, 1.0, np.where(quantity | stated, value, 0.0))
        self._refuse(np.abs(value) > limits.MAX_VALUE, f"value is beyond {limits.MAX_VALUE:,.0f}")
        returned = (kind == kinds.PURCHASE) & (value < 0)
        self._refuse((value < 0) & ~returned & (kind != kinds.RATING), "value must not be negative")
        self.kind = np.where(returned, np.uint8(kinds.RETURN), kind)
        self.value = np.where(returned, -value, value)

    def _read_details(self) -> dict[int, dict[str, Any]]:
        details = {}
        for row in np.flatnonzero(_DETAILED[self.kind]).tolist():
            try:
                details[row] = schema.read_details(int(self.kind[row]), self.event_at(row))
            except ValueError as error:
                self.faults.setdefault(row, str(error))
        return details
