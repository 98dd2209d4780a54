"""Checking a query's arguments, and turning them into item numbers and rules."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypedDict

import numpy as np

from streamcf.errors import InputError
from streamcf.events.fields import read_id
from streamcf.kernels.arrays import Array
from streamcf.limits import MAX_RESULTS
from streamcf.query.choice import NO_BOOSTS, NO_ITEMS, Rules
from streamcf.query.snapshot import Snapshot

Id = str | int
Ids = Id | Iterable[Id] | None

_UNFILTERED = (None, None, None)


class Options(TypedDict, total=False):
    """What `recommend` and `similar` both take."""

    categories: Ids  # only items in any of these
    exclude: Ids
    min_price: float | None
    max_price: float | None
    boosts: Mapping[Any, float] | None  # item -> a factor of its score
    category_boosts: Mapping[str, float] | None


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
    """The distinct numbers, ascending, of those items that the store knows."""
    names = id_list(values, name)
    if not names:
        return NO_ITEMS
    return np.array(sorted(set(map(snapshot.items.numbers.get, names)) - {None}), np.uint32)  # type: ignore[type-var]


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
    lowest, highest = (
        None if price is None else number(price, name, -math.inf, math.inf)
        for name, price in (("min_price", options.get("min_price")), ("max_price", options.get("max_price")))
    )
    allowed = snapshot.catalogue.allowed(
        (frozenset(id_list(options.get("categories"), "a category")) or None, lowest, highest)
    )
    unwanted = item_numbers(snapshot, options.get("exclude"), "an excluded item")
    return Rules(
        allowed, np.append(excluded, unwanted) if len(unwanted) else excluded, _boosts(snapshot, options)
    )


def _boosts(snapshot: Snapshot, options: Options) -> Array:
    by_item, by_category = options.get("boosts") or {}, options.get("category_boosts") or {}
    if not by_item and not by_category:
        return NO_BOOSTS
    boosts = np.ones(len(snapshot.items))
    for item, factor in by_item.items():
        boosts[item_numbers(snapshot, item, "a boosted item")] *= number(factor, "a boost", 1e-6, 1e6)
    for category, factor in by_category.items():
        members = snapshot.catalogue.in_categories(frozenset([category]))[: len(boosts)]
        boosts[members] = np.clip(boosts[members] * number(factor, "a boost", 1e-6, 1e6), 1e-12, 1e12)
    return boosts
