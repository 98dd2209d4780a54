"""The OpenAPI description, made from the types that the paths really read and write."""

from importlib.metadata import version
from typing import Any

import msgspec

from streamcf import limits
from streamcf.events import kinds
from streamcf.http.guard import EVENTS_PATH
from streamcf.http.queries import QUERIES, path_of
from streamcf.http.replies import Acceptance, Failure, Health

_REFERENCE = "#/components/schemas/{name}"
_FAILURES = {
    "400": "A parameter or the body cannot be used",
    "401": "The API key is missing or wrong",
    "403": "The other key is needed, or a foreign page or Host asked",
    "503": "The store or Kafka cannot be reached; try again",
}
_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": limits.MAX_ID_LENGTH}
_LABELS = {"type": "array", "items": _ID, "maxItems": limits.MAX_LABELS}
_EVENT = {
    "type": "object",
    "required": ["type"],
    "properties": {
        "type": {"enum": list(kinds.NAMES)},
        "user": _ID,
        "item": _ID,
        "value": {"type": "number", "description": "The rating, the quantity or the trust."},
        "time": {"type": ["string", "number"], "description": "ISO 8601, or Unix seconds or milliseconds."},
        "id": _ID | {"description": "Events of one user with the same type and id count once."},
        "into": _ID | {"description": "For `merge`: the user that the guest becomes."},
        "target": _ID | {"description": "For `endorse`: the user who is trusted or cited."},
        "title": {"type": "string"},
        "categories": _LABELS,
        "tags": _LABELS,
        "text": {"type": "string"},
        "price": {"type": "number", "minimum": 0},
        "available": {"type": "boolean"},
    },
    "examples": [{"type": "purchase", "user": "u1", "item": "85123A", "value": 2, "id": "order-7/1"}],
}


def describe_api(max_n: int) -> dict[str, Any]:
    schemas: dict[str, Any] = {"Event": _EVENT}

    def reply(description: str, kind: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        schemas.update(components)
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    def operation(name: str, summary: str | None, responses: dict[str, Any], **more: Any) -> dict[str, Any]:
        failures = {code: reply(cause, Failure) for code, cause in _FAILURES.items()}
        return {"operationId": name, "summary": summary, "responses": responses | failures, **more}

    paths: dict[str, Any] = {}
    for query in QUERIES:
        answer = {"200": reply("The answer", query.__annotations__["return"])}
        parameters = _parameters(query.__annotations__["asked"], max_n)
        paths[path_of(query)] = {
            "get": operation(query.__name__, query.__doc__, answer, parameters=parameters)
        }
    event = {"$ref": _REFERENCE.format(name="Event")}
    body = {"application/json": {"schema": {"anyOf": [event, {"type": "array", "items": event}]}}}
    outcomes = {
        "200": reply("The accepted events are durable", Acceptance),
        "408": reply("The body did not arrive in time", Failure),
        "413": reply("The body is too large", Failure),
        "415": reply("The body is not declared as JSON", Failure),
        "422": reply("Every event was rejected", Acceptance),
    }
    paths[EVENTS_PATH] = {
        "post": operation(
            "events", "One event or an array.", outcomes, requestBody={"required": True, "content": body}
        )
    }
    text = {"description": "Prometheus text", "content": {"text/plain": {"schema": {"type": "string"}}}}
    paths["/metrics"] = {"get": operation("metrics", "Prometheus metrics.", {"200": text})}
    for name, summary in (("healthz", "Whether the server runs."), ("readyz", "Whether to send it traffic.")):
        paths[f"/{name}"] = {"get": operation(name, summary, {"200": reply("Yes", Health)}, security=[])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamcf", "version": version("streamcf")},
        "paths": paths,
        "security": [{"bearer": []}, {"header": []}, {}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _parameters(kind: type, max_n: int) -> list[dict[str, Any]]:
    whole = msgspec.json.schema(kind)["$defs"][kind.__name__]
    parameters = []
    for name, schema in whole["properties"].items():
        if "anyOf" in schema:  # a query has no null: the parameter is left out instead
            schema = next(choice for choice in schema["anyOf"] if choice["type"] != "null")
        if name == "n":
            schema = schema | {"maximum": max_n, "default": min(schema["default"], max_n)}
        meaning, required = schema.pop("description", ""), name in whole["required"]
        parameters.append(
            {"name": name, "in": "query", "required": required, "description": meaning, "schema": schema}
        )
    return parameters
