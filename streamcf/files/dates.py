"""Times as people write them. Days and clock times are read apart, as each has few distinct values."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events import fields
from streamcf.events.draft import Faults, spread
from streamcf.events.kinds import DAY, NO_TIME, SECOND
from streamcf.files.cells import TextColumn, casts, is_number
from streamcf.files.numbers import Ambiguous
from streamcf.kernels.arrays import Array

_PARTS = (
    r"(?is)^(?P<day>.*?)(?:(?:T|[ ,_]+(?:at )?)(?P<clock>\d{1,2}:\d\d(?::\d\d)?)"
    r"(?:[.,](?P<fraction>\d+))?(?P<rest>.*))?$"
)
_REST = re.compile(
    r"(?i)\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:([-+])(\d\d?):?([0-5]\d)?)?(?:\s+\(.*\))?"
)
_NUMERIC_DAY = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d?)\.?")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?")
_SERIALS = (20_000, 80_000)  # the spreadsheet days of the years 1954 to 2119
_SERIAL_OF_1970 = 25_569
_ORDERS = {"dmy": "day first", "mdy": "month first"}


class Dates:
    def __init__(self, order: str | None, sample: list[str], scan: Callable[[], Iterator[Any]]) -> None:
        """`sample` tells what bare numbers are; `scan` gives the file's whole column, in parts."""
        self._order, self._scan = order, scan
        numbers = [text for text in sample if _NUMBER.fullmatch(text)]
        self._serial = bool(numbers) and all(_SERIALS[0] < _number(text) < _SERIALS[1] for text in numbers)
        self._packed = bool(numbers) and all(map(_is_packed, numbers))
        self.note = "times are spreadsheet day numbers" if self._serial else ""

    def read(self, column: Any) -> tuple[Array, Faults]:
        """Microseconds since 1970, `NO_TIME` where there is none."""
        plain = self._plain(column)
        if plain is not None:
            return plain, {}
        cells = TextColumn.of(column)
        day, clock, fraction, rest = _split(cells)
        days, faults = day.read(self._day, "time", NO_TIME)
        clocks, clock_faults = clock.read(_clock, "time", 0)
        rests, rest_faults = rest.read(_rest, "time", (0, 0))
        start, elapsed = np.array(days, np.int64)[day.codes], np.array(clocks, np.int64)[clock.codes]
        half, zone = np.array(rests, np.int64).reshape(-1, 2)[rest.codes].T
        elapsed = np.where(half > 0, elapsed % (DAY // 2) + (half - 1) * (DAY // 2), elapsed)
        micros = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 6, "0"), 0, 6).cast(pa.int64()).to_numpy()
        times = np.where(start == NO_TIME, NO_TIME, start + elapsed + micros - zone)
        return times[cells.codes], spread(rest_faults | clock_faults | faults, cells.codes)

    def _plain(self, column: Any) -> Array | None:
        """The whole column at once, if it is typed, or all numbers, or all ISO 8601."""
        if column.type == pa.string():
            kinds = (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
            column = next((cast for cast in map(partial(casts, column), kinds) if cast is not None), column)
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            micros = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
            times: Array = micros.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
            return times
        if is_number(column) and not self._packed:
            return self._from_numbers(column.cast(pa.float64(), safe=False).to_numpy())
        return None

    def _from_numbers(self, numbers: Array) -> Array:
        if self._serial:
            days = (numbers > _SERIALS[0]) & (numbers < _SERIALS[1])
            numbers = np.where(days, np.rint((numbers - _SERIAL_OF_1970) * 86_400), numbers)
        if np.any(numbers > 1e14):  # micro- and nanoseconds, as warehouses export them
            numbers = numbers / np.where(numbers > 1e17, 1e6, np.where(numbers > 1e14, 1e3, 1))
        return fields.unix_times(numbers)

    def _day(self, text: str) -> int:
        try:
            if self._packed and _is_packed(text):
                return fields.read_time(f"{text[:8]}T{text[8:] or '00'}")
            if _NUMBER.fullmatch(text):
                return int(self._from_numbers(np.array([_number(text)]))[0])
            if _NUMERIC_DAY.fullmatch(text):
                return fields.read_time(self._numeric_day(text))
            return fields.read_time(text if re.match(r"\d{8}T", text) else _worded_day(text))
        except ValueError, OverflowError:
            raise ValueError(f"must be a date, not {fields.quoted(text)}") from None

    def _numeric_day(self, text: str) -> date:
        readings = _readings(text)
        if self._order in readings:
            return readings[self._order]
        if len(text.split(text.strip("0123456789")[0])[0]) == 4:
            return date(*map(int, re.findall(r"\d+", text)))
        readings.pop("ymd", None)
        if self._order or not readings:
            raise ValueError(text)
        if len(readings) == 2 and readings["dmy"] == readings["mdy"]:
            return readings["dmy"]
        if len(self._orders_in_file) != 1:
            raise Ambiguous(self._ambiguity(text))
        (order,) = self._orders_in_file
        self.note = f"dates are {_ORDERS[order]}, as {self._orders_in_file[order]!r} shows"
        return readings[order]

    @cached_property
    def _orders_in_file(self) -> dict[str, str]:
        """For each order of day and month, a date of the file that can be read in no other order."""
        days: dict[str, dict[str, date]] = {}
        for column in self._scan():
            texts = pc.extract_regex(TextColumn.of(column).values, r"^(?P<day>\d+[-/.] ?\d+[-/.] ?\d+)")
            for text in pc.unique(pc.struct_field(texts, 0)).drop_null().to_pylist():
                days[text] = _readings(text)
        _refuse_year_first(days)
        found: dict[str, str] = {}
        for text, readings in days.items():
            if len(orders := readings.keys() & _ORDERS.keys()) == 1:
                found.setdefault(orders.pop(), text)
        return found

    def _ambiguity(self, text: str) -> str:
        found = self._orders_in_file
        if found:
            cause = f"{found['dmy']!r} has the day first but {found['mdy']!r} the month"
        else:
            cause = f"{text!r} may have the day or the month first, and no other date settles which"
        return f"{cause}; give --date-order dmy or --date-order mdy"


def with_clock(days: Any, clocks: Any) -> Any:
    """One column of times from one of days and one of times of day."""
    day, clock = TextColumn.of(days), TextColumn.of(clocks)
    bare_days = pc.replace_substring_regex(day.values, r"[T ]00:00:00(\.0+)?$", "").take(day.codes)
    joined = pc.binary_join_element_wise(bare_days, clock.values.take(clock.codes), " ")
    return pa.chunked_array([pc.utf8_trim_whitespace(joined)])


def _split(cells: TextColumn) -> tuple[TextColumn, TextColumn, Any, TextColumn]:
    """For each distinct text: its day, its clock time, its fraction of a second, and what follows."""
    parts = pc.extract_regex(cells.values, _PARTS)
    day, clock, rest = (
        TextColumn.of(pa.chunked_array([parts.field(name)])) for name in ("day", "clock", "rest")
    )
    return day, clock, parts.field("fraction"), rest


def _readings(text: str) -> dict[str, date]:
    """The day that a date such as 03/04/26 is in each order that it allows."""
    parts = re.findall(r"\d+", text)
    readings = {}
    for order in ("dmy", "mdy", "ymd"):
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if len(year) in (2, 4) and len(day) <= 2:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
            with suppress(ValueError, OverflowError):
                readings[order] = date(century + int(year), int(month), int(day))
    return readings


def _refuse_year_first(days: dict[str, dict[str, date]]) -> None:
    """25-03-02 reads as day first too, but a file of them would then have more years than days."""
    either = {text: each["ymd"] for text, each in days.items() if "ymd" in each and len(each) > 1}
    if len({each.day for each in either.values()}) > 2 * len({each.year for each in either.values()}):
        raise Ambiguous(f"{next(iter(either))!r} may have the year first; give --date-order ymd, dmy or mdy")


def _worded_day(text: str) -> date:
    """A day with its month's English name, which must leave nothing to guess."""
    from dateutil import parser

    if len(text) > 60 or not re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text):
        raise ValueError(text)
    first, second = (
        parser.parse(text, default=datetime(year, 1, year - 2000), ignoretz=True) for year in (2001, 2002)
    )
    if first != second:
        raise ValueError(text)
    return first


def _clock(text: str) -> int:
    hours, minutes, seconds = map(int, [*text.split(":"), "0"][:3])
    if hours > 24 or minutes > 59 or seconds > 60:
        raise ValueError(f"must have a time of day, not {fields.quoted(text)}")
    return ((hours * 60 + minutes) * 60 + seconds) * SECOND


def _rest(text: str) -> tuple[int, int]:
    """The half of the day (1 for AM, 2 for PM, else 0) and the zone's offset."""
    match = _REST.fullmatch(text[:100])
    if not match:
        raise ValueError(f"must have a zone such as UTC or -05:00, not {fields.quoted(text)}")
    half, sign, hours, minutes = match.groups("")
    offset = (int(hours or 0) * 60 + int(minutes or 0)) * 60 * SECOND
    return " ap".index(half.lower() or " "), -offset if sign == "-" else offset


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _is_packed(text: str) -> bool:
    """Whether a number is a date such as 20260301 or 20260301100000."""
    return len(text) in (8, 14) and text.isdecimal() and fields.is_packed_day(text[:8])
