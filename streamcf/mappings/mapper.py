"""Turning a shop's own messages into native events by the rules of a `[mappings.NAME]` section.

A mapper keeps no state. An order counts once, whichever of its versions arrives first, because of
the ids and versions that the mapper gives its events.
"""

import math
from collections.abc import Mapping
from typing import Any

from streamcf.config.mappings import (
    ID_FIELDS,
    LINE,
    POSITION,
    Conditions,
    EventRule,
    MappingConfig,
    Source,
    listed,
)
from streamcf.events import fields, kinds, schema
from streamcf.events.parse import Mapper, format_time
from streamcf.mappings.paths import (
    Getter,
    Test,
    compile_conditions,
    compile_gathering,
    compile_path,
    compile_source,
    compile_table,
)

Event = dict[str, Any]

NO_ITEM = "(withdrawn)"  # the item of a withdrawal whose message names none
_QUANTITIES = ("purchase", "cart", "view", "return")
_VERSIONED = ("purchase", "return", "merge")  # the types that have a `version` of their own


def is_native(message: Any) -> bool:
    typed = isinstance(message, dict) and message.get("type") in kinds.NAMES
    return typed and ("user" in message or "item" in message)


def compile_mapping(config: MappingConfig) -> Mapper:
    rules = [_Rule(rule, {str(each) for each in config.missing_ids}) for rule in config.events]

    def convert(message: Any) -> list[Event]:
        if not isinstance(message, dict):
            raise ValueError(f"a message must be an object, not {type(message).__name__}")
        native = is_native(message)
        # What `produce` and the HTTP API send has an id that starts with #, and is never the shop's own.
        sent_by_us = native and str(message.get("id")).startswith("#")
        applicable = [] if sent_by_us else [rule for rule in rules if rule.applies(message)]
        if applicable:
            return [event for rule in applicable for event in rule.events(message)]
        if native:
            return [message]
        for key in config.unwrap:
            if isinstance(message.get(key), dict | list):
                return [event for inner in listed(message[key]) for event in convert(inner)]
        if config.others == "reject":
            raise ValueError("no rule of the topic's mapping applies to the message")
        return []

    return convert


def _by_scope(conditions: Conditions) -> tuple[list[Test], list[Test]]:
    """The tests of the message, and those of each of its lines."""
    of_line = {path: wanted for path, wanted in conditions.items() if path.split(".")[0] == LINE}
    of_message = {path: wanted for path, wanted in conditions.items() if path not in of_line}
    return compile_conditions(of_message), compile_conditions(of_line)


def _compile_field(name: str, source: Source | dict[str, Source], missing_ids: set[str]) -> Getter:
    if isinstance(source, dict):
        return compile_table(source)
    if name == "aliases":
        return compile_gathering(source)
    return compile_source(source, missing_ids if name in ID_FIELDS else ())


class _Rule:
    def __init__(self, rule: EventRule, missing_ids: set[str]) -> None:
        self._rule = rule
        self._when, self._when_line = _by_scope(rule.when)
        self._unless, self._unless_line = _by_scope(rule.unless)
        self._cancelled = compile_conditions(rule.cancelled)
        self._pending = compile_conditions(rule.pending)
        self._must_be_named = bool(rule.version is not None or rule.cancelled or rule.spare_lines)
        self._each = compile_path(rule.each) if rule.each else None
        self._fields = {
            name: _compile_field(name, getattr(rule, name), missing_ids)
            for name in schema.NAMES
            if getattr(rule, name) is not None
        }

    def applies(self, message: Event) -> bool:
        if self._each and self._each(message) is None:
            return False
        return all(holds(message) for holds in self._when)

    def events(self, message: Event) -> list[Event]:
        if any(holds(message) for holds in self._unless):
            return []
        scope = dict(message)
        if not self._each:
            events = [] if self._rule.spare_lines else [self._event(scope)]
        else:
            events = []
            for line in listed(self._each(message)):
                scope[LINE], scope[POSITION] = line, len(events) + 1
                if self._wants_line(scope):
                    events.append(self._event(scope))
        if self._rule.spare_lines and not self._is_first_version(scope):
            events += self._withdrawals(scope, events)
        if self._rule.type == "merge":
            # Shops send the same id twice for a visitor who never was a guest, or none for one who still is.
            return [event for event in events if event["into"] not in (None, event["user"])]
        if self._rule.provisional:  # a guess about an item that the line does not name is no fault
            return [event for event in events if event["item"] is not None]
        named = all(event.get("id") is not None for event in events)
        return _totalled(events) if named and self._rule.type in _QUANTITIES else events

    def _wants_line(self, scope: Event) -> bool:
        wanted = all(holds(scope) for holds in self._when_line)
        return wanted and not any(holds(scope) for holds in self._unless_line)

    def _event(self, scope: Event) -> Event:
        event = {name: get(scope) for name, get in self._fields.items()}
        event["type"] = self._rule.type
        if self._must_be_named and event["id"] is None:
            raise ValueError(f"the message lacks a field of the id {self._rule.id!r}")
        pending = any(holds(scope) for holds in self._pending)
        if pending or any(holds(scope) for holds in self._cancelled):
            event["value"] = 0
        if event.get("version") is not None:
            _set_version(event, pending)
        elif _is_finer_than_milliseconds(event.get("time")):
            event["time"] = format_time(_moment(event["time"]))
        return event

    def _is_first_version(self, scope: Mapping[str, Any]) -> bool:
        return "version" in self._fields and self._fields["version"](scope) == self._fields["time"](scope)

    def _withdrawals(self, scope: Event, events: list[Event]) -> list[Event]:
        """Quantity 0 at the positions past the last line, where an earlier version may have had lines."""
        item = (events[-1]["item"] if events else None) or NO_ITEM
        positions = range(len(events) + 1, len(events) + 1 + self._rule.spare_lines)
        return [self._event(scope | {POSITION: at}) | {"item": item, "value": 0} for at in positions]


def _set_version(event: Event, pending: bool) -> None:
    """Make later versions of an event stand. A pending one loses to any other of the same moment."""
    version = _moment(event["version"])
    event["version"] = format_time(version - pending)
    if event.get("time") is None:
        return
    time = _moment(event["time"])
    if event["type"] not in _VERSIONED:
        # Of these the latest time stands, so each second up to the version moves it on by a microsecond.
        # An event that is changed a year later then stays within a minute of when it happened.
        time += max(version - time, 0) // kinds.SECOND - pending
    event["time"] = format_time(time)


def _is_finer_than_milliseconds(time: Any) -> bool:
    return type(time) is int and time > 1_000 * fields.MILLISECONDS_FROM


def _moment(time: Any) -> int:
    """Microseconds since 1970. Databases also count Unix time in microseconds or nanoseconds."""
    try:
        if _is_finer_than_milliseconds(time):
            moment = time // 1_000 if time > 1_000_000 * fields.MILLISECONDS_FROM else time
        else:
            moment = fields.read_time(time)
    except ValueError as error:
        raise ValueError(f"time {error}") from None
    if not fields.EARLIEST < moment < fields.LATEST - kinds.DAY:
        raise ValueError("time or version is outside the years 1 to 9999")
    return int(moment)


def _totalled(events: list[Event]) -> list[Event]:
    """One event for lines that share an id and an item, such as two sizes of a product."""
    totals: dict[str, Event] = {}
    for event in events:
        first = totals.setdefault(repr((event["id"], event["user"], event["item"])), event)
        if first is not event:
            first["value"] = _quantity(first) + _quantity(event)
    return list(totals.values())


def _quantity(event: Event) -> float:
    try:
        quantity = fields.read_number(event.get("value"))
    except ValueError as error:
        raise ValueError(f"value {error}") from None
    return 1.0 if math.isnan(quantity) else quantity
