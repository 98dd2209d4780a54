"""What `item` events say about each item. For each field, only the statement that stands is kept."""

from typing import Any

import msgspec

ATTRIBUTE = "attributes."  # each attribute is a field of its own, under this prefix and its name
_NO_FIELD = ""  # stands for an event that only names its item
PROVISIONAL_GROUP = "provisional group"  # kept beside a firm `group`, since both name the item's product
LINK_FIELDS = frozenset(["group", PROVISIONAL_GROUP, "aliases"])


class Statement(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One field of one `item` event."""

    time: int
    value: Any
    key: int = 0  # the event's identity
    provisional: bool = False
    source: int = 0  # as in a stored row

    def supersedes(self, other: Statement) -> bool:
        """The firm one stands, then the later. Of equal times the smaller encoding does, so false wins."""
        if (self.provisional, self.time) != (other.provisional, other.time):
            return (not self.provisional, self.time) > (not other.provisional, other.time)
        return (msgspec.msgpack.encode(self.value), self.key) < (
            msgspec.msgpack.encode(other.value),
            other.key,
        )


type Entry = dict[str, Statement]  # by field


def statements_of(fields: dict[str, Any], time: int, key: int, source: int) -> Entry:
    """What one event states."""
    flat = fields | {ATTRIBUTE + name: value for name, value in fields.get("attributes", {}).items()}
    flat.pop("attributes", None)
    provisional = flat.pop("provisional", False)
    if provisional and "group" in flat:
        flat[PROVISIONAL_GROUP] = flat.pop("group")
    stated = flat or {_NO_FIELD: None}
    return {name: Statement(time, value, key, provisional, source) for name, value in stated.items()}


def newer_statements(entry: Entry, stated: Entry) -> Entry:
    """Those of the statements that replace what the entry holds."""
    return {name: each for name, each in stated.items() if name not in entry or each.supersedes(entry[name])}


def lost_to_imports(entry: Entry, stated: Entry, newer: Entry, undoable: list[bool]) -> Entry:
    """The statements, held or stated, that lose to another source's which is `undoable`."""
    lost = {}
    for name in entry.keys() & stated.keys():
        winner, loser = (stated[name], entry[name]) if name in newer else (entry[name], stated[name])
        if winner.source != loser.source and undoable[winner.source]:
            lost[name] = loser
    return lost


def event_count(entry: Entry) -> int:
    """How many events still have a say in the entry."""
    return len({statement.key for statement in entry.values()})


def values_of(entry: Entry) -> dict[str, Any]:
    """The fields as an `item` event would give them."""
    values: dict[str, Any] = {}
    for name, statement in entry.items():
        if name.startswith(ATTRIBUTE):
            values.setdefault("attributes", {})[name.removeprefix(ATTRIBUTE)] = statement.value
        elif name not in (_NO_FIELD, PROVISIONAL_GROUP):
            values[name] = statement.value
    return values
