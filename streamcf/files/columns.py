"""Deciding what each column means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from streamcf.errors import InputError
from streamcf.events import kinds, schema
from streamcf.files.options import ReadOptions
from streamcf.files.platforms import ANY_EVENTS, ANY_PRODUCTS, EVENT_PROFILES, PRODUCT_PROFILES
from streamcf.files.product_columns import product_columns
from streamcf.files.profile import EventProfile, ProductProfile
from streamcf.files.roles import Header, without
from streamcf.files.vocabulary import COLUMNS, EVENT_TYPES, simplified

ITEM_FIELDS = tuple(field.name for field in schema.CATALOGUE)

_CLOCK = re.compile(r"(?i)\d{1,2}:\d\d[\d:.]*\s*([ap]m)?")
_USUAL = {role: names.split() for role, names in COLUMNS.items()}


@dataclass
class Layout:
    """The column of each role, and the type of every line unless a column has that role."""

    profile: EventProfile | ProductProfile
    columns: dict[str, int]
    type: str | None = None
    notes: list[str] = field(default_factory=list)


def choose_layout(header: Header, options: ReadOptions) -> Layout:
    """Raises `InputError` with the flags to give where the names and values do not settle it."""
    given = {role: header.locate(name, role) for role, name in options.columns.items()}
    kind = EVENT_TYPES.get(simplified(options.type or ""))
    if options.type and options.type not in kinds.NAMES and (kind is None or options.type in header.names):
        given["type"] = header.locate(options.type, "type")
        kind = None
    profile = next((each for each in EVENT_PROFILES if each.recognises(header.simple)), ANY_EVENTS)
    columns = header.match({**COLUMNS, **profile.columns}, given)
    has_users = bool(columns.keys() & {"user", "order", "session"})
    if kind == "item" or not (kind or has_users or "type" in given):
        known = next((each for each in PRODUCT_PROFILES if each.recognises(header.simple)), None)
        if known:
            return _of_products(header, known, given, options)
    if "type" in columns and "type" not in given and (kind or not _holds_types(header, columns, profile)):
        columns.setdefault("line type", columns.pop("type"))
    if kind == "item" or not (kind or has_users or columns.keys() & {"type", "quantity", "value"}):
        return _of_products(header, ANY_PRODUCTS, given, options)
    columns = _with_clock(header, columns)
    if "item" not in columns and "title" in columns:  # a product's name serves as its id
        columns["item"] = columns["title"]
    missing = [] if has_users or _only_items(header, columns) else ["user"]
    missing += [] if "item" in columns or kind in ("forget", "trust", "merge", "endorse") else ["item"]
    if missing:
        raise header.unknown(missing)
    if "value" in given:
        columns = without(columns, "rating", "quantity")
    if "type" in columns:
        # Beside other names, `id` is as likely an order's as a line's.
        native = {"type", "user", "item"} <= set(header.simple)
        own_names = {role: role for role in (*ITEM_FIELDS, "request", *["id"] * native)}
        layout = Layout(profile, header.match(own_names, columns))
    else:
        unused = "" if kind == "merge" else "into", "" if kind == "endorse" else "target"
        layout = _of_one_type(header, profile, without(columns, "id", *unused), kind)
        if not options.catalogue:
            layout.columns = without(layout.columns, "title", "categories")
    if "time" not in columns:
        layout.notes.append("no time column (--time): the events are dated now, in the order of the lines")
    return layout


def _of_products(
    header: Header, profile: ProductProfile, given: dict[str, int], options: ReadOptions
) -> Layout:
    columns, notes = product_columns(header, profile, given, options)
    return Layout(profile, columns, "item", notes)


def _with_clock(header: Header, columns: dict[str, int]) -> dict[str, int]:
    """The day and the time of day may each have a column."""
    times = [at for at, name in enumerate(header.simple) if name in _USUAL["time"]]
    clocks = [at for at in times if header.values(at) and all(map(_CLOCK.fullmatch, header.values(at)))]
    if not clocks:
        return columns
    if columns.get("time") in clocks:
        columns = without(columns, "time")
    columns = header.match({"time": COLUMNS["time"]}, columns | {"clock": clocks[0]})
    return columns if "time" in columns else without(columns, "clock")


def _only_items(header: Header, columns: Mapping[str, int]) -> bool:
    types = header.values(columns["type"]) if "type" in columns else []
    return {EVENT_TYPES.get(simplified(each)) for each in types} == {"item"}


def _holds_types(header: Header, columns: Mapping[str, int], profile: EventProfile) -> bool:
    """A column called `Type` may as well hold product types; one called `event_type` does not."""
    values = header.values(columns["type"])
    name = header.names[columns["type"]]
    if "type" in profile.columns or any(simplified(value) in EVENT_TYPES for value in values):
        return True
    if simplified(name) == "type" and not values:  # nobody's events, so a catalogue's product types
        return bool(columns.keys() & {"user", "order", "session"})
    if not values:
        return True
    if simplified(name) == "type" and (columns.keys() & {"quantity", "rating"} or "user" not in columns):
        return False
    raise InputError(
        f"the column {name!r} holds no known event type (it starts with {values[0][:40]!r}); "
        "give one for every line, such as --type purchase or --type view"
    )


def _of_one_type(header: Header, profile: EventProfile, columns: dict[str, int], kind: str | None) -> Layout:
    rated = "rating" in columns
    counted = "quantity" in columns
    notes = []
    if kind is None:
        measure = header.simple[columns["value"]] if "value" in columns else ""
        rated |= measure in _USUAL["rating"]
        counted |= measure in _USUAL["quantity"]
        if (rated and counted) or (measure and not rated and not counted):
            raise InputError("the lines may be ratings or purchases; give --type rating or --type purchase")
        browsing = "session" in columns and not (counted or "order" in columns)
        kind = "rating" if rated else "view" if browsing else "purchase"
        if not (rated or counted or "order" in columns):
            notes.append(f"no column tells the type (--type): each line is taken as a {kind}")
    own = columns.get("rating" if kind == "rating" else "quantity", columns.get("value"))
    columns = without(columns, "rating", "quantity", "value")
    if own is not None:
        columns["value"] = own
    elif kind in ("rating", "trust"):
        raise header.unknown(["value"])
    return Layout(profile, columns, kind, notes)
