"""The `http` section. API keys are not part of it, because the store remembers the configuration."""

import re
from typing import Annotated

from msgspec import Meta

from streamcf import limits
from streamcf.config.section import Duration, Section, seconds

_HOST = re.compile(r"(https?://)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?/?", re.IGNORECASE | re.ASCII)


class HttpConfig(Section, frozen=True):
    max_n: Annotated[int, Meta(ge=1, le=limits.MAX_RESULTS)] = 1_000
    max_body_bytes: Annotated[int, Meta(ge=1, le=limits.MAX_MESSAGE_BYTES)] = limits.MAX_MESSAGE_BYTES
    max_connections: Annotated[int, Meta(ge=1)] = 1_000  # of each worker
    client_timeout: Duration = "30s"  # to send the headers, again for the body, and again to read the answer
    allowed_hosts: tuple[str, ...] = ()  # names besides loopback's under which a keyless server answers
    image_hosts: tuple[str, ...] = ()  # from which the console may load the catalogue's pictures

    def __post_init__(self) -> None:
        seconds(self.client_timeout, "client_timeout")
        for host in self.image_hosts:
            if not _HOST.fullmatch(host):
                raise ValueError(
                    f'`image_hosts` takes "cdn.shop.example" or "http://images:8000", not {host!r}'
                )

    @property
    def client_seconds(self) -> float:
        return seconds(self.client_timeout)

    @property
    def image_origins(self) -> list[str]:
        """`image_hosts` with their schemes. A bare name stands for HTTPS."""
        return [host if "://" in host else f"https://{host}" for host in self.image_hosts]
