"""What a query may ask of the catalogue, and an index that finds the items that have it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from streamcf.errors import InputError
from streamcf.events.fields import quoted
from streamcf.ledger.labels import as_label, category_path


class Condition(NamedTuple):
    """An item meets it if it has, under the name, one of the values or a number between the bounds."""

    name: str
    values: frozenset[str] = frozenset()
    bounds: tuple[float, float] | None = None


class Filter(NamedTuple):
    required: tuple[Condition, ...] = ()
    refused: tuple[Condition, ...] = ()
    prices: tuple[float, float] | None = None


def conditions_of(where: Mapping[str, Any]) -> tuple[list[Condition], list[Condition]]:
    """The required and the refused conditions of a `where` argument."""
    if not isinstance(where, Mapping):
        raise InputError(f"where must map names to values, not {quoted(where)}")
    required, refused = [], []
    for name, wanted in where.items():
        if name == "price":
            raise InputError("where does not take the price; use min_price and max_price")
        parts = wanted if isinstance(wanted, Mapping) else {"in": wanted}
        if not isinstance(name, str) or not parts.keys() <= {"in", "not", "min", "max"}:
            raise InputError(f"where {quoted(name)} takes values, or a table of in, not, min and max")
        if "in" in parts:
            required.append(any_of(name, parts["in"]))
        if "not" in parts:
            refused.append(any_of(name, parts["not"]))
        if parts.keys() & {"min", "max"}:
            bounds = _bound(name, parts.get("min", -math.inf)), _bound(name, parts.get("max", math.inf))
            required.append(Condition(name, bounds=bounds))
    return required, refused


def any_of(name: str, values: Any) -> Condition:
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]
    )
    for value in listed:
        if not isinstance(value, str | Real):
            raise InputError(f"where {quoted(name)} takes texts, numbers and booleans, not {quoted(value)}")
    labels = map(as_label, listed)
    return Condition(name, frozenset(map(category_path, labels) if name == "categories" else labels))


def parse_where(texts: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A `where` argument from the command line's and HTTP's "brand:a", "!brand:b" and "weight:1..5"."""
    where: dict[str, dict[str, Any]] = defaultdict(dict)
    for text in texts:
        name, colon, value = text.partition(":")
        if not (name and colon):
            raise InputError(f"where must be NAME:VALUE, !NAME:VALUE or NAME:MIN..MAX, not {quoted(text)}")
        low, dots, high = value.partition("..")
        bounds = {key: _number(bound) for key, bound in (("min", low), ("max", high)) if bound}
        if name.startswith("!"):
            where[name[1:]].setdefault("not", []).append(value)
        elif dots and bounds and not any(map(math.isnan, bounds.values())):
            where[name].update(bounds)
        else:
            where[name].setdefault("in", []).append(value)
    return dict(where)


class ValueIndex:
    """The items that have each value of one name."""

    def __init__(self) -> None:
        self._items: dict[str, set[int]] = defaultdict(set)

    def replace(self, item: int, old: Iterable[str], new: Iterable[str]) -> None:
        for value in old:
            self._items[value].discard(item)
        for value in new:
            self._items[value].add(item)

    def meeting(self, condition: Condition) -> list[set[int]]:
        """The items that meet the condition, in sets that may overlap."""
        if condition.bounds is None:
            return [self._items[value] for value in condition.values if value in self._items]
        lowest, highest = condition.bounds
        return [items for value, items in self._items.items() if lowest <= _number(value) <= highest]


def _bound(name: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"where {quoted(name)} takes numbers as min and max, not {quoted(value)}")
    return float(value)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
