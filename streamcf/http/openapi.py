"""The OpenAPI description, made from the types that the paths really read and write."""

from importlib.metadata import version
from typing import Any

import msgspec

from streamcf.events.schema import json_schema
from streamcf.http.guard import EVENTS_PATH
from streamcf.http.parameters import IN_PATH
from streamcf.http.posts import WEBHOOK_PATH
from streamcf.http.queries import QUERIES, path_of
from streamcf.http.replies import Acceptance, Failure, Health
from streamcf.http.webhooks import WEBHOOKS

_REFERENCE = "#/components/schemas/{name}"
_ABOUT = "Calls that you try here are real: posted events are stored. See also the [console](./)."
_FAILURES = {
    "400": "A parameter or the body cannot be used",
    "401": "The API key is missing or wrong",
    "403": "The other key is needed, or a foreign page or Host asked",
    "503": "The store or Kafka cannot be reached; try again",
}
_SUBJECTS = (IN_PATH, "user", "item", "q")  # these parameters are listed first
_TAGS = {
    **dict.fromkeys(("events", "rejected", *WEBHOOKS), "Events"),
    **dict.fromkeys(("status", "metrics", "healthz", "readyz"), "Health"),
}


def describe_api(max_n: int) -> dict[str, Any]:
    schemas: dict[str, Any] = {"Event": json_schema()}

    def reply(description: str, kind: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        schemas.update(components)
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    def operation(name: str, summary: str | None, responses: dict[str, Any], **more: Any) -> dict[str, Any]:
        failures = {code: reply(cause, Failure) for code, cause in _FAILURES.items()}
        return {
            "operationId": name,
            "tags": [_TAGS.get(name, "Queries")],
            "summary": summary,
            "responses": dict(sorted((failures | responses).items())),
            **more,
        }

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
    for name, webhook in WEBHOOKS.items():
        vendor_outcomes = {code: outcomes[code] for code in ("200", "408", "413")} | {
            "401": reply("The signature is wrong", Failure),
            "404": reply(f"{webhook.secret_variable} is not set", Failure),
        }
        summary = f"The vendor's own request, signed in `{webhook.signature_header}`."
        paths[WEBHOOK_PATH.format(name=name)] = {
            "post": operation(name, summary, vendor_outcomes, security=[])
        }
    text = {"description": "Prometheus text", "content": {"text/plain": {"schema": {"type": "string"}}}}
    paths["/metrics"] = {"get": operation("metrics", "Prometheus metrics.", {"200": text})}
    for name, summary in (("healthz", "Whether the server runs."), ("readyz", "Whether to send it traffic.")):
        paths[f"/{name}"] = {"get": operation(name, summary, {"200": reply("Yes", Health)}, security=[])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamcf", "version": version("streamcf"), "description": _ABOUT},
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
        meaning = schema.pop("description", "")
        required, place = name in whole["required"], "path" if name == IN_PATH else "query"
        parameters.append(
            {"name": name, "in": place, "required": required, "description": meaning, "schema": schema}
        )
    return sorted(parameters, key=lambda each: each["name"] not in _SUBJECTS)
