"""Catalogue fields from a file's cells. Each reader gives a value for every row, None for an empty cell."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamcf.events.draft import Faults
from streamcf.events.fields import quoted
from streamcf.files.cells import TextColumn
from streamcf.files.numbers import Numbers, bare_number
from streamcf.files.vocabulary import FLAGS, NULLS, simplified

Read = tuple[list[Any], Faults]

AMOUNTS = ("price", "sale price", "discount", "discount percent")
_NO_LABELS = ("(no genres listed)", "Uncategorized")


def read_field(role: str, column: Any, name: str, numbers: Numbers, path_separator: str = ">") -> Read:
    if role.removeprefix("else ") not in AMOUNTS:
        return read_texts(role, column, name, path_separator)
    amounts, faults = numbers.read(column, role)
    return np.where(np.isnan(amounts), None, amounts).tolist(), faults  # type: ignore[call-overload]


def read_texts(role: str, column: Any, name: str, path_separator: str = ">") -> Read:
    """`name` is the column's: commas part labels only under a plural one, such as `Tags`."""
    role = role.removeprefix("else ")
    labels = partial(_labels, several=simplified(name).endswith("s"))
    readers: dict[str, Callable[[str], Any]] = {
        **dict.fromkeys(("available", "published", "provisional", "stock"), in_stock),
        **dict.fromkeys(("tags", "aliases"), labels),
        "categories": lambda text: [_path(label, path_separator) for label in labels(text)],
        "images": lambda text: text.partition(",")[0].strip(),
        "variants": re.compile(r"(?:^|[|,])sku=([^,|]+)").findall,
        "attributes": _attributes,
    }
    # A product may be called "None", but no stock or id is.
    cells = TextColumn.of(column, NULLS if role in ("available", "stock") else [""])
    values, faults = cells.read(readers.get(role, str), role, None)
    return cells.spread(values), faults


def in_stock(text: str) -> bool:
    """A count, or a word such as "yes". Only a count's sign matters, so its decimal mark does not."""
    count = bare_number(text)
    if re.fullmatch(r"[-+>]?\d[\d.,]*\+?", count):
        return count[0] != "-" and bool(re.search("[1-9]", count))
    if simplified(text) not in FLAGS:
        raise ValueError(f"must be true, false or a count, not {quoted(text)}")
    return FLAGS[simplified(text)]


def plain_word(cell: str) -> str:
    """A cell as `simplified` spells it, but a whole number keeps its sign: "'-1.0" is "-1"."""
    number = re.fullmatch(r"(-?\d+)([.,]0+)?", bare_number(cell))
    return number[1] if number else simplified(cell)


def split_list(text: str, separators: str = ",;") -> list[str]:
    """A separator after a backslash is part of its entry, as WooCommerce writes it."""
    return [entry.replace("\\,", ",").strip() for entry in re.split(rf"(?<!\\)[{separators}]", text)]


def _labels(text: str, several: bool) -> list[str]:
    """A JSON array, or labels between bars, or between commas if there may be `several`."""
    if text in _NO_LABELS:
        return []
    if text.startswith("["):
        with suppress(msgspec.DecodeError):
            return list(map(str, msgspec.json.decode(text, type=list[str | int])))
    return split_list(text, "|" if "|" in text or not several else ",;")


def _path(category: str, separator: str) -> str:
    return category if separator == ">" else " > ".join(map(str.strip, category.split(separator)))


def _attributes(text: str) -> dict[str, Any]:
    """A JSON object, or Magento's "color=Red,size=S|M"."""
    if text.startswith("{"):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=dict[str, Any])
    pairs = re.findall(r"(?:^|,)(\w+)=(.*?)(?=,\w+=|$)", text, re.DOTALL)
    return {name: value.strip('"').split("|") if "|" in value else value.strip('"') for name, value in pairs}
