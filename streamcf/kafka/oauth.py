"""Tokens for SASL OAUTHBEARER, by OAuth 2.0's client credentials grant."""

import threading
from time import monotonic
from urllib.parse import quote_plus

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.services import ask

_RENEW_AFTER = 0.5  # of a token's life, so that a session never starts with one that is about to expire
_ADVICE = "`oauth_token_url`, `oauth_scope`, and the client's id and secret in the environment"

_providers: dict[bytes, ClientCredentials] = {}


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60  # seconds


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """The client calls `token` for each new connection, and whenever a broker asks it to log in again."""

    def __init__(self, config: KafkaConfig, client_id: str, secret: str) -> None:
        self._config = config
        self._login = quote_plus(client_id), quote_plus(secret)  # as RFC 6749, section 2.3.1, asks
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = float("-inf")

    def token(self) -> str:
        config = self._config
        assert config.oauth_token_url
        with self._lock:
            if (now := monotonic()) >= self._renew_at:
                form = {"grant_type": "client_credentials"}
                if config.oauth_scope:
                    form["scope"] = config.oauth_scope
                grant = ask(config, config.oauth_token_url, _Grant, self._login, _ADVICE, form)
                self._token = grant.access_token
                self._renew_at = now + _RENEW_AFTER * grant.expires_in
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._config.oauth_extensions


def token_provider(config: KafkaConfig, client_id: str, secret: str) -> ClientCredentials:
    """Clients with the same settings share a token, so reconnecting does not flood the endpoint."""
    key = msgspec.json.encode((config, client_id, secret))
    return _providers.setdefault(key, ClientCredentials(config, client_id, secret))
