"""Reading one field of one event. Each reader raises `ValueError` with the cause."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import repeat
from numbers import Integral, Real
from operator import floordiv, itemgetter
from typing import Any

import numpy as np

from streamcf import limits
from streamcf.events.kinds import NO_TIME, SECOND
from streamcf.kernels.arrays import Array

MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138, as milliseconds 1973
EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND  # the years 1 and 9999

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def quoted(value: Any) -> str:
    """A short rendering for a cause. Containers may hold anything, so they are only named."""
    if isinstance(value, Mapping | list):
        return f"a {type(value).__name__}"
    return repr(value[:40] if isinstance(value, str) else value)[:60]


def read_id(value: Any) -> str:
    """An id as a string; "" if there is none. The number 42 is "42"."""
    if isinstance(value, str):
        if len(value) > limits.MAX_ID_LENGTH:
            raise ValueError(f"is longer than {limits.MAX_ID_LENGTH} characters")
        if "\0" in value:
            raise ValueError("holds a NUL character")
        return value if type(value) is str and value.isascii() else _encodable(value)
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise ValueError("must be a string or a whole number")
    if isinstance(value, Integral):
        return read_id(str(value))
    number = float(value)
    if math.isnan(number):
        return ""
    if not number.is_integer() or abs(number) > 2**53:
        raise ValueError("must be a string or a whole number")
    return str(int(number))


def read_number(value: Any) -> float:
    """A finite number; NaN if there is none."""
    if value is None:
        return math.nan
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"must be a finite number, not {quoted(value)}")
    return number


def unix_times(numbers: Array) -> Array:
    """Microseconds from Unix seconds or milliseconds; `NO_TIME` from NaN."""
    micros = np.clip(numbers, -1e15, 1e15) * np.where(np.abs(numbers) < MILLISECONDS_FROM, 1e6, 1e3)
    return np.where(np.isnan(micros), NO_TIME, np.rint(micros)).astype(np.int64)


def read_time(value: Any) -> int:
    """Microseconds since 1970; `NO_TIME` if there is none."""
    try:
        if isinstance(value, str) and (value[4:5] == "-" or "T" in value or is_packed_day(value)):
            value = datetime.fromisoformat(value.upper())
        elif isinstance(value, np.datetime64):
            return int(value.astype("datetime64[us]").astype(np.int64))
        if isinstance(value, datetime):
            return int((value - (_EPOCH if value.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND)
        if isinstance(value, date):
            return (value - _EPOCH.date()) // _MICROSECOND
        return int(unix_times(np.array(read_number(value))))
    except ValueError:
        raise ValueError(f"must be ISO 8601, or Unix seconds or milliseconds, not {quoted(value)}") from None


def is_packed_day(text: str) -> bool:
    """Whether digits are a date such as 20260301. As Unix seconds they would be a day in 1970."""
    return len(text) == 8 and bool(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", text))


def alike_times(values: list[Any]) -> Array | None:
    """A whole column at once if it holds only ISO texts or only datetimes, all zoned or none; else None."""
    types = set(map(type, values))
    try:
        if types == {str} and set(map(itemgetter(4), values)) == {"-"}:
            values = list(map(datetime.fromisoformat, values))
        elif not types or not all(issubclass(each, datetime) for each in types):
            return None
        elapsed = map(datetime.__sub__, values, repeat(_EPOCH if values[0].tzinfo else _NAIVE_EPOCH))
        times = np.fromiter(map(floordiv, elapsed, repeat(_MICROSECOND)), np.int64, len(values))
    except ValueError, TypeError, IndexError:
        return None
    return times if times.min() > EARLIEST else None  # pandas' NaT poses as the year 1


def _encodable(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("is not valid Unicode") from None
    return str(text)


def read_text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"must be a string, not {quoted(value)}")
    if len(str(value)) > limits.MAX_TEXT_LENGTH:
        raise ValueError(f"is longer than {limits.MAX_TEXT_LENGTH} characters")
    return _encodable(str(value))


def read_labels(value: Any) -> list[str]:
    labels = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(labels) > limits.MAX_LABELS:
        raise ValueError(f"has more than {limits.MAX_LABELS} entries")
    return [label for label in dict.fromkeys(map(read_id, labels)) if label]


def read_price(value: Any) -> float:
    price = read_number(value)
    if price < 0:
        raise ValueError(f"must not be negative, not {quoted(value)}")
    return price


def read_flag(value: Any) -> bool:
    if not isinstance(value, np.bool_ | Real) or value not in (0, 1):
        raise ValueError(f"must be true or false, not {quoted(value)}")
    return bool(value)


def read_attributes(value: Any) -> dict[str, Any]:
    """Names with their values. A null leaves its name as it was."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be an object of names and values, not {quoted(value)}")
    if len(value) > limits.MAX_LABELS:
        raise ValueError(f"has more than {limits.MAX_LABELS} entries")
    return {read_id(name): _read_attribute(each) for name, each in value.items() if each is not None}


def _read_attribute(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real | Decimal):
        number = read_number(value)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return read_labels(value) if isinstance(value, list | tuple | np.ndarray) else read_text(value)
