"""Who may ask: API keys, and the checks that keep foreign web pages out."""

from collections.abc import Collection
from functools import lru_cache

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamcf.http.keys import WRITE_VARIABLE, Keys, is_among, is_loopback
from streamcf.http.replies import failure

EVENTS_PATH = "/v1/events"

_PROXY_HEADERS = frozenset((b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"))
_is_loopback = lru_cache(maxsize=16)(is_loopback)


class Guard:
    """Guards every path but the `public` ones, which give out none of the shop's data."""

    def __init__(self, app: ASGIApp, keys: Keys, hosts: Collection[str], public: Collection[str]) -> None:
        self._app = app
        self._keys = keys
        self._hosts = {host.lower() for host in hosts}
        self._public = frozenset(public)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and scope["path"] not in self._public:
            refusal = self._refusal(dict(scope["headers"]), writes=scope["path"] == EVENTS_PATH)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: dict[bytes, bytes], writes: bool) -> Response | None:
        if _is_from_foreign_page(headers):
            return failure(403, "pages of other sites may not call this API; call it from your server")
        if self._keys.write if writes else self._keys.read:
            return self._key_refusal(headers, writes)
        if self._keys.read:
            return failure(403, f"this server takes no events; start it with {WRITE_VARIABLE} set")
        # After DNS rebinding, a foreign page's requests differ from the console's only in their Host.
        host = _host_name(headers.get(b"host", b"localhost"))
        if host in self._hosts:
            return None
        if not _is_loopback(host):
            return failure(403, "unknown Host; use localhost, set API keys, or add it to http.allowed_hosts")
        if not _PROXY_HEADERS.isdisjoint(headers):
            return failure(403, "a request that comes through a proxy needs a key; set API keys")
        return None

    def _key_refusal(self, headers: dict[bytes, bytes], writes: bool) -> Response | None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        needed = "write" if writes else "read"
        if is_among(offered, self._keys.write if writes else self._keys.read):
            return None
        if is_among(offered, self._keys.read + self._keys.write):
            return failure(403, f"this needs the {needed} key")
        refusal = failure(401, f"send the {needed} key as `Authorization: Bearer KEY`")
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal


def _host_name(header: bytes) -> str:
    host = header.decode("latin-1").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_from_foreign_page(headers: dict[bytes, bytes]) -> bool:
    if headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        return True
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")
