"""The rules that apply around any ranking: the filters before it, and pins and fields after it."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from streamcf.errors import InputError
from streamcf.kernels.arrays import Array
from streamcf.query.answers import Page
from streamcf.query.arguments import Options, id_list, item_numbers, one_id, rules_of
from streamcf.query.choice import Rules
from streamcf.query.results import Result
from streamcf.query.snapshot import Snapshot

Ranking = Callable[[Rules, Page], list[Result]]


def answer(snapshot: Snapshot, options: Options, excluded: Array, page: Page, rank: Ranking) -> list[Result]:
    rules = rules_of(snapshot, options, excluded)
    pins = options.get("pins")
    results = _with_pins(snapshot, pins, rules, page, rank) if pins else rank(rules, page)
    if names := id_list(options.get("fields"), "a field"):
        for result in results:
            result.fields = _chosen_fields(describe(snapshot, result.item), names)
    return results


def describe(snapshot: Snapshot, item: str) -> dict[str, Any]:
    number = snapshot.items.numbers.get(item)
    return {} if number is None else snapshot.catalogue.describe(number, snapshot.items)


def product_ids(snapshot: Snapshot) -> list[str]:
    """Every id that is no variant or alias of another."""
    linked = set(np.flatnonzero(snapshot.catalogue.products).tolist())
    return sorted(name for number, name in enumerate(snapshot.items.names) if number not in linked)


def _chosen_fields(described: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """An attribute may be named like a field. What an item lacks is left out."""
    known = described.get("attributes", {}) | described
    return {name: known[name] for name in names if name in known}


def _with_pins(
    snapshot: Snapshot, pins: Mapping[int, Any], rules: Rules, page: Page, rank: Ranking
) -> list[Result]:
    pinned = _pinned(snapshot, pins, rules)
    rules = rules._replace(excluded=np.append(rules.excluded, np.array(list(pinned), np.uint32)))
    results = rank(rules, page._replace(offset=0))
    for item, place in pinned.items():
        if place <= page.end:
            results.insert(
                place - 1, Result(snapshot.items.names[item], 0.0, "pinned", [] if page.explain else None)
            )
    return results[page.offset : page.end]


def _pinned(snapshot: Snapshot, pins: Mapping[int, Any], rules: Rules) -> dict[int, int]:
    """The first place of each pinned product that passes the rules, in the order of the places."""
    if not isinstance(pins, Mapping) or not all(isinstance(place, Integral) and place > 0 for place in pins):
        raise InputError("pins must map places, counted from 1, to items")
    pinned: dict[int, int] = {}
    for place in sorted(pins):
        for item in item_numbers(snapshot, one_id(pins[place], "a pinned item"), "a pinned item").tolist():
            if rules.allowed[item] and item not in rules.excluded:
                pinned.setdefault(item, int(place))
    return pinned
