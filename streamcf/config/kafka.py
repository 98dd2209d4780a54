"""The `[kafka]` section. Stores remember it, so secrets are read from the environment instead."""

import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import field
from msgspec.structs import force_setattr

from streamcf.config.section import Duration, Section, seconds

_ADDRESS = re.compile(r"(?:\w+://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?(?:[/?][!-~]*)?", re.ASCII)

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


class KafkaConfig(Section, frozen=True):
    brokers: str | tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    dead_letter_topic: str | None = None
    group: str | None = None  # where offsets are shown to Kafka's lag tools; "" for nowhere
    schema_registry: str | None = None
    timeout: Duration = 5.0
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Mechanism | None = None
    oauth_token_url: str | None = None
    oauth_scope: str | None = None
    oauth_extensions: dict[str, str] = field(default_factory=dict)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "brokers", read_brokers(self.brokers))
        for topic in self.topics:
            check_topic(topic)
        if self.dead_letter_topic is not None:
            check_topic(self.dead_letter_topic)
        if not 0.1 <= self.timeout_seconds <= 300:
            raise ValueError(f"`timeout` must be between 0.1 and 300 seconds, not {self.timeout!r}")
        if self.schema_registry is not None:
            _check_url(self.schema_registry, "schema_registry")
        self._check_login()
        self._check_tls()

    def _check_login(self) -> None:
        if self.security_protocol.startswith("SASL") != (self.sasl_mechanism is not None):
            raise ValueError('`sasl_mechanism` and a `security_protocol` such as "SASL_SSL" go together')
        if self.sasl_mechanism == "AWS_MSK_IAM" and not self.uses_tls:
            raise ValueError('AWS_MSK_IAM needs `security_protocol` "SASL_SSL"')
        if (self.sasl_mechanism == "OAUTHBEARER") != (self.oauth_token_url is not None):
            raise ValueError('`oauth_token_url` and the `sasl_mechanism` "OAUTHBEARER" go together')
        if self.oauth_token_url is None:
            if self.oauth_scope or self.oauth_extensions:
                raise ValueError("`oauth_scope` and `oauth_extensions` need `oauth_token_url`")
            return
        _check_url(self.oauth_token_url, "oauth_token_url")
        url = urlsplit(self.oauth_token_url)
        if url.scheme != "https" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError(
                "`oauth_token_url` must begin with https://, since the client's secret goes there"
            )

    def _check_tls(self) -> None:
        if (self.ca_file or self.cert_file or self.key_file) and not self.uses_tls:
            raise ValueError(
                '`ca_file`, `cert_file` and `key_file` need `security_protocol` "SSL" or "SASL_SSL"'
            )
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")

    @property
    def timeout_seconds(self) -> float:
        return seconds(self.timeout, "timeout")

    @property
    def timeout_ms(self) -> int:
        return int(self.timeout_seconds * 1000)

    @property
    def patience_seconds(self) -> float:
        """How long a large transfer may take."""
        return max(30.0, self.timeout_seconds)

    @property
    def address(self) -> str:
        return ",".join(self.brokers)

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")


def read_brokers(brokers: str | tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """The addresses in a list, or in a text that separates them by commas."""
    text = brokers if isinstance(brokers, str) else ",".join(brokers)
    if "@" in text:  # what stands before it may be a password, so it is not quoted
        raise ValueError(
            "`brokers` holds only host:port; "
            "credentials go in STREAMCF_KAFKA_USERNAME and STREAMCF_KAFKA_PASSWORD"
        )
    addresses = tuple(text.replace(",", " ").split())
    for address in addresses:
        match = _ADDRESS.fullmatch(address)
        if not match or not 0 < int(match[1] or 9092) < 2**16:
            raise ValueError(f"`brokers` must be host:port addresses, not {address!r}")
    return addresses


def _check_url(url: str, key: str) -> None:
    if "@" in url:  # what stands before it may be a password, so it is not quoted
        raise ValueError(f"`{key}` must not hold credentials; they go in the environment")
    if not _URL.fullmatch(url):
        raise ValueError(f"`{key}` must be an http:// or https:// address, not {url!r}")


def check_topic(topic: str) -> None:
    if not _TOPIC.fullmatch(topic) or topic in (".", ".."):
        raise ValueError(f"a topic's name is up to 249 letters, digits, '.', '_' or '-', not {topic!r}")
