"""The part of the catalogue that readers search and filter by."""

from typing import Any, NamedTuple

import msgspec

from streamcf.ledger.catalogue import ATTRIBUTE, Entry

_NOTHING = msgspec.Raw(msgspec.msgpack.encode({}))


class Labels(NamedTuple):
    title: str = ""
    categories: tuple[str, ...] = ()
    others: msgspec.Raw = _NOTHING  # the attributes and `tags` by name, left encoded until a filter asks

    def values(self, name: str) -> list[str]:
        """The texts by which a filter on this name finds the item."""
        if name == "categories":
            return [path for category in self.categories for path in _paths_to(category)]
        value = msgspec.msgpack.decode(self.others).get(name, [])
        return value if isinstance(value, list) else [as_label(value)]


def labels_of(entry: Entry) -> Labels:
    others = {name[len(ATTRIBUTE) :]: entry[name].value for name in entry if name.startswith(ATTRIBUTE)}
    if "tags" in entry:
        others["tags"] = entry["tags"].value
    return Labels(
        entry["title"].value if "title" in entry else "",
        entry["categories"].value if "categories" in entry else (),
        msgspec.Raw(msgspec.msgpack.encode(others)) if others else _NOTHING,
    )


def as_label(value: Any) -> str:
    """A value as a query string spells it, so that 5, 5.0 and "5" are the same."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def category_path(category: str) -> str:
    return " > ".join(step.strip() for step in category.split(">"))


def _paths_to(category: str) -> list[str]:
    """A category and those above it."""
    steps = category_path(category).split(" > ")
    return [" > ".join(steps[:depth]) for depth in range(1, len(steps) + 1)]
