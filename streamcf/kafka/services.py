"""Requests to the HTTP services that stand beside Kafka: a schema registry and a token endpoint."""

import ssl
from base64 import b64encode
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.errors import KafkaFailure, Unreachable

_MAX_ANSWER_BYTES = 16 * 2**20


class NotFound(KafkaFailure):
    """The service answered 404."""


def ask[Answer](
    config: KafkaConfig,
    url: str,
    shape: type[Answer],
    login: tuple[str, str] | None,
    advice: str,
    form: dict[str, str] | None = None,
) -> Answer:
    """The JSON answer to a GET, or to the POST of a form. `advice` says what to check if it fails."""
    request = Request(url, urlencode(form).encode() if form else None)
    if login:
        encoded = b64encode(":".join(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {encoded}")
    try:
        context = ssl.create_default_context()
        if config.ca_file:
            context.load_verify_locations(config.ca_file)
        with urlopen(request, timeout=config.timeout_seconds, context=context) as answer:
            # Some token endpoints send numbers as text.
            return msgspec.json.decode(answer.read(_MAX_ANSWER_BYTES), type=shape, strict=False)
    except HTTPError as error:
        error.close()
        problem = f"{url} answered with status {error.code}; check {advice}"
        if error.code >= 500 or error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
            raise Unreachable(problem) from None
        raise (NotFound if error.code == HTTPStatus.NOT_FOUND else KafkaFailure)(problem) from None
    except (OSError, HTTPException) as error:
        raise Unreachable(f"{url} does not answer ({error}); check {advice}") from None
    except msgspec.DecodeError as error:
        raise KafkaFailure(f"{url} gave an answer of another kind ({error}); check {advice}") from None
