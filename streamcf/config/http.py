"""The `http` section. API keys are not part of it, because the store remembers the configuration."""

from typing import Annotated

from msgspec import Meta

from streamcf import limits
from streamcf.config.section import Section


class HttpConfig(Section, frozen=True):
    max_n: Annotated[int, Meta(ge=1, le=limits.MAX_RESULTS)] = 1_000
    max_body_bytes: Annotated[int, Meta(ge=1, le=limits.MAX_MESSAGE_BYTES)] = limits.MAX_MESSAGE_BYTES
    max_connections: Annotated[int, Meta(ge=1)] = 1_000  # of each worker
    # The seconds that a client has to send its headers, to send its body, and to read the answer.
    client_timeout: Annotated[float, Meta(gt=0, le=3_600)] = 30.0
    allowed_hosts: tuple[str, ...] = ()  # names besides loopback's under which a keyless server answers
