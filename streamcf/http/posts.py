"""The paths that take events: the API's own, and the shop platforms' webhooks."""

import os
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamcf.config.http import HttpConfig
from streamcf.http.bodies import BodyReader
from streamcf.http.guard import EVENTS_PATH
from streamcf.http.intake import Intake
from streamcf.http.metrics import Metrics
from streamcf.http.replies import Acceptance, json_response
from streamcf.http.webhooks import WEBHOOKS, Webhook
from streamcf.query import Recommender

WEBHOOK_PATH = "/v1/webhooks/{name}"


def events_route(shop: Recommender, intake: Intake, config: HttpConfig, metrics: Metrics) -> Route:
    bodies = BodyReader(config)

    async def events(request: Request) -> Response:
        declared = request.headers.get("content-type", "application/json")
        if declared.partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send the events with `Content-Type: application/json`")
        answer = await bodies.handle(
            request, partial(intake.take, rating_scale=shop.config.events.rating_scale)
        )
        metrics.count_posted(answer)
        return json_response(answer, 422 if answer.rejected and not answer.accepted else 200)

    return Route(EVENTS_PATH, events, methods=["POST"])


def webhook_routes(intake: Intake, config: HttpConfig, metrics: Metrics) -> list[Route]:
    """A signature takes the place of the API key."""
    # Anyone can begin a webhook's body, so these must not use up the turns of those who have the key.
    bodies = BodyReader(config)

    async def receive(webhook: Webhook, secret: str, request: Request) -> Response:
        if not secret:
            raise HTTPException(
                404, f"this webhook is off; start the server with {webhook.secret_variable} set"
            )

        def take(body: bytes) -> Acceptance:
            if not webhook.is_signed(secret, request.headers, body):
                raise HTTPException(401, f"the signature does not match {webhook.secret_variable}")
            return intake.deliver(webhook.batch(request.headers, body))

        answer = await bodies.handle(request, take)
        metrics.count_posted(answer)
        return json_response(
            answer
        )  # 200 even with rejections: vendors turn off a webhook that keeps failing

    return [
        Route(
            WEBHOOK_PATH.format(name=name),
            partial(receive, webhook, os.environ.get(webhook.secret_variable, "")),
            methods=["POST"],
        )
        for name, webhook in WEBHOOKS.items()
    ]
