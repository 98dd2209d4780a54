"""The ASGI application."""

from time import perf_counter

from anyio import CapacityLimiter, to_thread
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from streamcf.config.http import HttpConfig
from streamcf.errors import InputError, StreamcfError
from streamcf.http.guard import Guard
from streamcf.http.intake import Intake
from streamcf.http.keys import Keys
from streamcf.http.metrics import Metrics
from streamcf.http.openapi import describe_api
from streamcf.http.pages import page_routes
from streamcf.http.parameters import ParameterParser
from streamcf.http.posts import events_route, webhook_routes
from streamcf.http.queries import QUICK_QUERIES, SLOW_QUERIES, Query, path_of
from streamcf.http.replies import Health, failure, json_response
from streamcf.query import Recommender


def create_app(
    shop: Recommender, slow_shop: Recommender, intake: Intake, config: HttpConfig, keys: Keys
) -> ASGIApp:
    """A `Recommender` answers one query at a time, so slow queries have their own: `slow_shop`."""
    metrics = Metrics(shop)
    description = describe_api(config.max_n)
    slow_thread = CapacityLimiter(1)

    async def alive(request: Request) -> Response:
        return json_response(Health("ok"))

    async def ready(request: Request) -> Response:
        try:
            caught_up = shop.status()["gauges"].get("ready", 1)
        except StreamcfError:  # its message names files, and this path needs no key
            return failure(503, "the store cannot be read")
        return json_response(Health("ready")) if caught_up else failure(503, "still catching up")

    def scrape(request: Request) -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE_LATEST)

    async def failed(request: Request, error: Exception) -> Response:
        response = _failure_of(error)
        metrics.failures.labels(response.status_code).inc()
        return response

    def route(query: Query, shop: Recommender, thread: CapacityLimiter | None = None) -> Route:
        return Route(path_of(query), _QueryEndpoint(query, shop, config, metrics, thread), methods=["GET"])

    guarded = [
        *(route(query, shop) for query in QUICK_QUERIES),
        *(route(query, slow_shop, slow_thread) for query in SLOW_QUERIES),
        events_route(shop, intake, config, metrics),
        Route("/metrics", scrape),
    ]
    public = [
        Route("/healthz", alive),
        Route("/readyz", ready),
        *webhook_routes(intake, config, metrics),
        Route("/openapi.json", lambda request: json_response(description)),
        *page_routes(config),
    ]
    handlers = dict.fromkeys((StreamcfError, HTTPException, ClientDisconnect, Exception), failed)
    app = Starlette(routes=guarded + public, exception_handlers=handlers)
    app.router.redirect_slashes = False
    return Guard(app, keys, config.allowed_hosts, [route.path for route in public])


class _QueryEndpoint:
    """Answers one kind of query, in `thread` if that is given and otherwise on the event loop."""

    def __init__(
        self,
        query: Query,
        shop: Recommender,
        config: HttpConfig,
        metrics: Metrics,
        thread: CapacityLimiter | None,
    ) -> None:
        self._query = query
        self._shop = shop
        self._thread = thread
        self._parser = ParameterParser(query.__annotations__["asked"], config.max_n)
        self._seconds = metrics.query_seconds.labels(query.__name__)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        asked = self._parser.parse(scope["query_string"], scope["path_params"])
        if self._thread:
            answer = await to_thread.run_sync(self._query, self._shop, asked, limiter=self._thread)
        else:
            answer = self._query(self._shop, asked)
        response = json_response(answer)
        self._seconds.observe(perf_counter() - started)
        await response(scope, receive, send)


def _failure_of(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = failure(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InputError | ClientDisconnect):
        return failure(400, str(error))
    if isinstance(error, StreamcfError):
        return failure(503, str(error))
    return failure(500, "internal error; the server's log has the cause")
