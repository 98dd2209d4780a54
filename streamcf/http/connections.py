"""Limits on what a client's connection may hold, and for how long.

Uvicorn only closes a connection that is idle after an answer. It sets no limit on the size of headers, nor
on a client that stops sending or reading half way.
"""

import asyncio
from functools import partial
from time import monotonic
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streamcf.config.http import HttpConfig

MAX_HEADER_BYTES = 96 * 2**10  # the request line included
MAX_PIPELINED = 256  # requests of one connection that wait for their answers

_MARGIN_SECONDS = 0.5  # so that a post which runs out of time still gets its 408
_HEADERS_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
)


def uvicorn_config(app: ASGIApp, config: HttpConfig, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=cast(
            type[asyncio.Protocol], partial(LimitedConnection, config.client_seconds, config.max_connections)
        ),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,  # URLs hold user ids
        proxy_headers=False,
        server_header=False,
        **options,
    )


class LimitedConnection(HttpToolsProtocol):
    """A connection that is closed once the server has waited `timeout` seconds for its client."""

    def __init__(self, timeout: float, max_connections: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout = timeout
        self._max_connections = max_connections
        self._waiting_since = monotonic()
        self._unanswered = 0  # requests that have arrived whole
        self._header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_deadline()
        if len(self.connections) > self._max_connections:
            # Refusing the newcomer instead would let idle clients lock everybody else out.
            connections = cast(set[LimitedConnection], self.connections)
            idlest = max(connections, key=LimitedConnection._seconds_waited)
            connections.discard(idlest)
            idlest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)  # the parser's callbacks reset this when they get past the headers
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.transport.write(_HEADERS_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        self._waiting_since = monotonic()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unanswered += 1
        if self._unanswered > MAX_PIPELINED:
            self.transport.abort()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        self._waiting_since = monotonic()
        super().on_response_complete()

    def _seconds_waited(self) -> float:
        """How long the server has waited for this client. Its own work on an answer does not count."""
        if self._unanswered > 0 and not self.transport.get_write_buffer_size():
            return -1.0
        return monotonic() - self._waiting_since

    def _check_deadline(self) -> None:
        left = self._timeout + _MARGIN_SECONDS - max(0.0, self._seconds_waited())
        if left > 0:
            self._timer = self.loop.call_later(left, self._check_deadline)
        else:
            self.transport.abort()  # `close` would wait for the client to read what is buffered
