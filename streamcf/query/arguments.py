"""Checking a query's arguments, and turning them into item numbers and rules."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypedDict

import numpy as np

from streamcf.errors import InputError
from streamcf.events.fields import quoted, read_id
from streamcf.kernels.arrays import Array
from streamcf.limits import MAX_RESULTS
from streamcf.query.choice import NO_BOOSTS, NO_ITEMS, Rules
from streamcf.query.filters import Filter, any_of, conditions_of
from streamcf.query.snapshot import Snapshot

Id = str | int
Ids = Id | Iterable[Id] | None

_UNFILTERED = Filter()


class Options(TypedDict, total=False):
    """The rules that queries share."""

    categories: Ids  # only items in any of these, or below them
    where: Mapping[str, Any] | None  # by attribute, `tags` or `categories`: the values wanted
    exclude: Ids
    min_price: float | None
    max_price: float | None
    boosts: Mapping[Any, float] | None  # item -> a factor of its score
    category_boosts: Mapping[str, float] | None
    pins: Mapping[int, Id] | None  # a place from 1 -> the item that takes it
    fields: Ids  # the catalogue fields that each result carries


def one_id(value: Any, name: str) -> str:
    try:
        return read_id(value)
    except ValueError as error:
        raise InputError(f"{name} {error}") from None


def id_list(values: Ids, name: str) -> list[str]:
    if values is None:
        return []
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [one_id(value, name) for value in (values if many else [values])]  # type: ignore[union-attr]


def item_numbers(snapshot: Snapshot, values: Ids, name: str) -> Array:
    """The distinct numbers, ascending, of the products that the items stand for, if they are known."""
    return numbers_of(snapshot, id_list(values, name))


def numbers_of(snapshot: Snapshot, ids: list[str]) -> Array:
    """`item_numbers` for ids that are already checked."""
    if not ids:
        return NO_ITEMS
    known = {number for number in map(snapshot.items.numbers.get, ids) if number is not None}
    if len(snapshot.catalogue.products):
        known = set(map(snapshot.catalogue.product_of, known))
    return np.array(sorted(known), np.uint32)


def page_end(n: int, offset: int) -> int:
    if not (type(n) is type(offset) is int or (isinstance(n, Integral) and isinstance(offset, Integral))):
        raise InputError(f"n and offset must be whole numbers, not {n!r} and {offset!r}")
    if n < 0 or offset < 0 or n + offset > MAX_RESULTS:
        raise InputError(f"n and offset must not be negative, nor add up to more than {MAX_RESULTS:,}")
    return int(n + offset)


def number(value: Any, name: str, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or not lowest <= float(value) <= highest:
        raise InputError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return float(value)


def rules_of(snapshot: Snapshot, options: Options, excluded: Array) -> Rules:
    if not options:
        return Rules(snapshot.catalogue.allowed(_UNFILTERED), excluded, NO_BOOSTS)
    if not options.keys() <= Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(options.keys() - Options.__optional_keys__)!r}")
    allowed = snapshot.catalogue.allowed(_filter_of(options))
    unwanted = item_numbers(snapshot, options.get("exclude"), "an excluded item")
    return Rules(
        allowed, np.append(excluded, unwanted) if len(unwanted) else excluded, _boosts(snapshot, options)
    )


def _filter_of(options: Options) -> Filter:
    required, refused = conditions_of(options.get("where") or {})
    if categories := id_list(options.get("categories"), "a category"):
        required.append(any_of("categories", categories))
    lowest = options.get("min_price")
    highest = options.get("max_price")
    prices = None
    if lowest is not None or highest is not None:
        prices = (
            -math.inf if lowest is None else number(lowest, "min_price", -math.inf, math.inf),
            math.inf if highest is None else number(highest, "max_price", -math.inf, math.inf),
        )
    return Filter(tuple(required), tuple(refused), prices)


def parse_pins(texts: Iterable[str]) -> dict[int, str]:
    """A `pins` argument from the command line's and HTTP's "1:sku"."""
    pins = {}
    for text in texts:
        if not (pin := re.fullmatch(r"([1-9][0-9]{0,8}):(.+)", text, re.DOTALL)):
            raise InputError(f"a pin must be PLACE:ITEM with a place from 1, not {quoted(text)}")
        pins[int(pin[1])] = pin[2]
    return pins


def _boosts(snapshot: Snapshot, options: Options) -> Array:
    by_item, by_category = options.get("boosts") or {}, options.get("category_boosts") or {}
    if not by_item and not by_category:
        return NO_BOOSTS
    boosts = np.ones(len(snapshot.items))
    for item, factor in by_item.items():
        boosts[item_numbers(snapshot, item, "a boosted item")] *= number(factor, "a boost", 1e-6, 1e6)
    for category, factor in by_category.items():
        members = snapshot.catalogue.meeting(any_of("categories", one_id(category, "a category")))
        boosts[members] = np.clip(boosts[members] * number(factor, "a boost", 1e-6, 1e6), 1e-12, 1e12)
    return boosts
