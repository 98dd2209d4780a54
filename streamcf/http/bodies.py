"""Reading posted bodies within limits of size, time and number."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streamcf.config.http import HttpConfig

MAX_HANDLED_POSTS = 64
MAX_LARGE_POSTS = 8
LARGE_BYTES = 64 * 2**10


class BodyReader:
    """Posts past a limit wait for their turn. A large one waits unread, in its sender's memory."""

    def __init__(self, config: HttpConfig) -> None:
        self._max_bytes = config.max_body_bytes
        self._seconds = config.client_seconds
        self._large_posts = asyncio.Semaphore(MAX_LARGE_POSTS)
        self._handled_posts = asyncio.Semaphore(MAX_HANDLED_POSTS)
        self._threads = CapacityLimiter(MAX_HANDLED_POSTS)  # so that posts waiting for Kafka hold up no query

    async def handle[T](self, request: Request, handler: Callable[[bytes], T]) -> T:
        """Read the body, and call `handler` with it in a thread."""
        deadline = asyncio.get_running_loop().time() + self._seconds
        async with AsyncExitStack() as turns:
            body = await self._read(request, turns, deadline)
            await _take_turn(self._handled_posts, turns, deadline)
            return await to_thread.run_sync(handler, body, limiter=self._threads)

    async def _read(self, request: Request, turns: AsyncExitStack, deadline: float) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        chunks = request.stream()
        try:
            while chunk := await _next_before(chunks, deadline):
                body += chunk
                self._check_size(len(body))
                if len(body) - len(chunk) <= LARGE_BYTES < len(body):
                    await _take_turn(self._large_posts, turns, deadline)
            return bytes(body)
        except TimeoutError:
            cause = f"the body did not arrive within {self._seconds:g} s; nothing was taken"
            raise HTTPException(408, cause, {"connection": "close"}) from None
        finally:
            body.clear()  # an exception's traceback would keep it until the garbage collector runs

    def _check_size(self, size: int) -> None:
        limit = self._max_bytes
        if size > limit:
            raise HTTPException(413, f"the body is larger than {limit:,} bytes; send fewer events at a time")


async def _next_before(chunks: AsyncIterator[bytes], deadline: float) -> bytes:
    async with asyncio.timeout_at(deadline):
        return await anext(chunks, b"")


async def _take_turn(semaphore: asyncio.Semaphore, turns: AsyncExitStack, deadline: float) -> None:
    try:
        async with asyncio.timeout_at(deadline):
            await turns.enter_async_context(semaphore)
    except TimeoutError:
        cause = "too many posts are under way; nothing was taken, so send it again"
        raise HTTPException(503, cause, {"retry-after": "1"}) from None
