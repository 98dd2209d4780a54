"""What the API answers with."""

from typing import Any

import msgspec
from starlette.responses import Response

from streamcf.events.batch import Rejection
from streamcf.query import Result, Rule
from streamcf.query.results import Customer

_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, _HEADERS, "application/json")


class Failure(msgspec.Struct):
    error: str


def failure(status: int, message: str) -> Response:
    return json_response(Failure(message), status)


class ResultList(msgspec.Struct):
    items: list[Result]


class PlacementList(msgspec.Struct):
    placements: dict[str, dict[str, str]]


class UserList(msgspec.Struct):
    users: list[Customer]


class RuleList(msgspec.Struct):
    rules: list[Rule]


class ItemList(msgspec.Struct):
    """Each item's id under `item`, with the catalogue fields it has."""

    items: list[dict[str, Any]]


class EventList(msgspec.Struct):
    history: list[dict[str, Any]]


class RejectionList(msgspec.Struct):
    rejected: list[Rejection]


class RejectedEvent(msgspec.Struct):
    """An event that was not taken. `position` counts from 0 in the posted array."""

    position: int
    cause: str


class Acceptance(msgspec.Struct):
    accepted: int
    rejected: list[RejectedEvent]


class Health(msgspec.Struct):
    status: str
