"""The fields of an event. Parsing, tables, mappings, the stored row and OpenAPI all go by this list."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamcf import limits
from streamcf.events import fields, kinds
from streamcf.events.kinds import CLICK, ENDORSE, IMPRESSION, ITEM, MERGE, PURCHASE, RATING, RETURN, TRUST


class FieldType(NamedTuple):
    read: Callable[[Any], Any]  # raises `ValueError` with the cause
    json: dict[str, Any]  # its JSON Schema
    stored_as: str = ""  # its NumPy type in a stored row; an id is stored as a hash


_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": limits.MAX_ID_LENGTH}
_LABELS = {"type": "array", "items": _ID, "maxItems": limits.MAX_LABELS}
_ATTRIBUTE = {"anyOf": [{"type": ["string", "number", "boolean", "null"]}, _LABELS]}

ID = FieldType(fields.read_id, _ID, "<u4")
PRICE = FieldType(fields.read_price, {"type": "number", "minimum": 0}, "<f8")
NUMBER = FieldType(fields.read_number, {"type": "number"})
TIME = FieldType(fields.read_time, {"type": ["string", "number"]}, "<f8")
TEXT = FieldType(fields.read_text, {"type": "string", "maxLength": limits.MAX_TEXT_LENGTH})
LABELS = FieldType(fields.read_labels, _LABELS)
FLAG = FieldType(fields.read_flag, {"type": "boolean"})
ATTRIBUTES = FieldType(
    fields.read_attributes,
    {"type": "object", "additionalProperties": _ATTRIBUTE, "maxProperties": limits.MAX_LABELS},
)


class Field(NamedTuple):
    name: str
    type: FieldType
    on: tuple[int, ...]  # the kinds of event that have it; on others it is ignored
    meaning: str
    required_on: tuple[int, ...] = ()
    column: str = ""  # of the stored row. Fields of different kinds of event may share one


_BY_A_USER = tuple(kind for kind in kinds.EVENTS if kind != ITEM)
_ABOUT_AN_ITEM = (*kinds.INTERACTIONS, ITEM)
_OF_AN_ORDER = (PURCHASE, RETURN, MERGE)
QUANTITIES = (PURCHASE, kinds.CART, kinds.VIEW, RETURN, CLICK, ENDORSE)  # their value is 1 by default

USER = Field("user", ID, _BY_A_USER, "Who did it.", _BY_A_USER)
ITEM_ID = Field("item", ID, _ABOUT_AN_ITEM, "The product, or a variant of it.", _ABOUT_AN_ITEM)
VALUE = Field(
    "value", NUMBER, (RATING, TRUST, *QUANTITIES), "The rating, the quantity or the trust.", (RATING, TRUST)
)

# Every batch has these as columns.
COMMON = (
    USER,
    ITEM_ID,
    VALUE,
    Field("time", TIME, kinds.EVENTS, "ISO 8601, or Unix seconds or milliseconds."),
    Field("id", ID, kinds.EVENTS, "Events of one user with the same type and id count once."),
)

# A batch has each of these as a column if any of its events gives it.
COLUMNS = (
    Field("order", ID, _OF_AN_ORDER, "The order that it belongs to.", column="reference"),
    Field("price", PRICE, (PURCHASE, RETURN), "The unit price paid.", column="price"),
    Field("version", TIME, _OF_AN_ORDER, "When it last changed, if not at `time`.", column="version"),
    Field("request", ID, (IMPRESSION, CLICK), "From a placement's answer.", (IMPRESSION, CLICK), "reference"),
)

# These name a second user.
LINKS = (
    Field("into", ID, (MERGE,), "The user that the guest becomes.", (MERGE,)),
    Field("target", ID, (ENDORSE,), "The user who is trusted or cited.", (ENDORSE,)),
)

CATALOGUE = (
    Field("title", TEXT, (ITEM,), "The product's name."),
    Field("categories", LABELS, (ITEM,), "Its categories."),
    Field("tags", LABELS, (ITEM,), "Its tags."),
    Field("text", TEXT, (ITEM,), "Its description."),
    Field("price", PRICE, (ITEM,), "Its price."),
    Field("available", FLAG, (ITEM,), "Whether it may be recommended."),
    Field("published", FLAG, (ITEM,), "Whether the shop shows it; if not, it is never recommended."),
    Field("group", ID, (ITEM,), "The product that it is a variant of."),
    Field("aliases", LABELS, (ITEM,), "Other ids under which events may name it."),
    Field("url", TEXT, (ITEM,), "Its page in the storefront."),
    Field("image", TEXT, (ITEM,), "The address of its picture."),
    Field("attributes", ATTRIBUTES, (ITEM,), "Names, each with a text, number, boolean or list of texts."),
    Field("provisional", FLAG, (ITEM,), "Its fields stand only until an event without this gives them."),
)

FIELDS = (*COMMON, *COLUMNS, *LINKS, *CATALOGUE)
NAMES = tuple(dict.fromkeys(field.name for field in FIELDS))

# A batch keeps these as a dict for each event that has any.
DETAILS = {
    kind: found
    for kind in kinds.EVENTS
    if (found := tuple(field for field in (*LINKS, *CATALOGUE) if kind in field.on))
}


def required_names(kind: int) -> list[str]:
    return [field.name for field in FIELDS if kind in field.required_on]


def read_details(kind: int, event: Mapping[str, Any]) -> dict[str, Any]:
    """The details that an event gives. A null, or a table's NaN, gives nothing."""
    details = {}
    for field in DETAILS[kind]:
        value = event.get(field.name)
        if value is not None and not (isinstance(value, float) and value != value):
            try:
                details[field.name] = field.type.read(value)
            except ValueError as error:
                raise ValueError(f"{field.name} {error}") from None
        if field.required_on:
            if not details.get(field.name):
                raise ValueError(f"{field.name} is missing")
            if details[field.name] == fields.read_id(event.get("user")):
                raise ValueError(f"{field.name} is the user itself")
    return details


def json_schema() -> dict[str, Any]:
    """An event, as JSON Schema."""
    properties: dict[str, Any] = {"type": {"enum": list(kinds.NAMES)}}
    for name in NAMES:
        namesakes = [field for field in FIELDS if field.name == name]
        properties[name] = namesakes[0].type.json | {"description": " ".join(map(_described, namesakes))}
    example = {"type": "purchase", "user": "u1", "item": "85123A", "value": 2, "id": "order-7/1"}
    return {"type": "object", "required": ["type"], "properties": properties, "examples": [example]}


def _described(field: Field) -> str:
    if field in COMMON:
        return field.meaning
    return f"On {' and '.join(f'`{kinds.NAMES[kind]}`' for kind in field.on)}: {field.meaning}"
