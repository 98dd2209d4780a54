"""Connecting with kafka-python: safe settings in, and our own errors out."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import ApiVersionsRequest

from streamcf import limits
from streamcf.config.kafka import KafkaConfig
from streamcf.kafka import security
from streamcf.kafka.broker_choice import WaryConnections
from streamcf.kafka.errors import KafkaFailure, PositionLost, Unreachable

_REFUSED_LOGINS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
_DIAGNOSIS_SECONDS = 2


def connect(kind: Any, config: KafkaConfig, **settings: Any) -> Any:
    """A connected client of the given class."""
    common = {
        "bootstrap_servers": list(config.brokers),
        "client_id": "streamcf",
        "reconnect_backoff_max_ms": 1000,
        **security.client_settings(config),
    }
    networks = []

    def network(**options: Any) -> Any:
        selector = NetworkSelector(**options)
        networks.append(KafkaNetClient(selector, WaryConnections(selector, **options)))
        # kafka-python 3.0 does not pass this setting on, so a consumer would bring a deleted topic back.
        may_create = settings.get("allow_auto_create_topics", False)
        networks[-1].cluster.config["allow_auto_create_topics"] = may_create
        return networks[-1]

    try:
        return kind(**common, **settings, bootstrap_timeout_ms=config.timeout_ms, kafka_client=network)
    except errors.KafkaError as error:
        for each in networks:
            each.close()
        cause = _why_unreachable(common) or error
    if isinstance(cause, _REFUSED_LOGINS):
        raise failure(cause, config)
    raise Unreachable(
        f"no Kafka broker answered at {config.address} within {config.timeout_seconds:g} s "
        f"({cause}); check the address, and that the broker speaks {config.security_protocol}"
    )


def _why_unreachable(settings: dict[str, Any]) -> BaseException | None:
    """A client that cannot connect raises a bare timeout, whereas a single request fails with the cause."""
    cause = _try_one_request(settings)
    if settings["sasl_mechanism"] and isinstance(cause, errors.KafkaConnectionError):
        # A broker hangs up after refusing a login, and the client may see only that.
        protocol = settings["security_protocol"].removeprefix("SASL_")
        anonymous = settings | {"security_protocol": protocol, "sasl_mechanism": None}
        if _can_connect(anonymous):
            cause = _try_one_request(settings)
            if isinstance(cause, errors.KafkaConnectionError):
                return errors.SaslAuthenticationFailedError("the broker hung up")  # type: ignore[no-any-return]
    return cause


def _can_connect(settings: dict[str, Any]) -> bool:
    """Connecting asks for the versions. Before a login, a broker hangs up on any further request."""
    deadline = time.monotonic() + _DIAGNOSIS_SECONDS
    with closing(KafkaNetClient(**settings)) as network:
        while time.monotonic() < deadline:
            if any(network.ready(broker.node_id) for broker in network.cluster.bootstrap_brokers()):
                return True
            network.poll(50)
    return False


def _try_one_request(settings: dict[str, Any]) -> BaseException | None:
    """Ask each listed broker for its versions. None if any of them answers."""
    with closing(KafkaNetClient(**settings)) as network:
        brokers = network.cluster.bootstrap_brokers()
        answers = [network.send(broker.node_id, ApiVersionsRequest(version=0)) for broker in brokers]
        for answer in answers:
            network.poll(_DIAGNOSIS_SECONDS * 1000 / len(answers), answer)
        if any(answer.succeeded() for answer in answers):
            return None
        causes: list[BaseException] = [answer.exception or errors.KafkaTimeoutError() for answer in answers]
    return max(causes, key=lambda cause: isinstance(cause, _REFUSED_LOGINS))


def producer_settings(config: KafkaConfig) -> dict[str, Any]:
    """What all of our producers have in common."""
    return {
        "acks": "all",
        "compression_type": None if config.compression == "none" else config.compression,
        "batch_size": 2**18,
        "linger_ms": 50,
        "max_request_size": 2 * limits.MAX_MESSAGE_BYTES,
        "metrics_enabled": False,
    }


def close_producer(producer: Any) -> None:
    """Close without waiting for Kafka. A producer refuses to close until its unsent records have expired."""

    def close() -> None:
        while True:
            with suppress(errors.KafkaError):
                return producer.close()  # type: ignore[no-any-return]

    thread = threading.Thread(target=close, name="streamcf-closing-producer", daemon=True)
    thread.start()
    thread.join(1)


def failure(error: BaseException, config: KafkaConfig) -> KafkaFailure:
    """Our own error for one of the client's."""
    kafka = f"Kafka at {config.address}"
    if isinstance(error, _REFUSED_LOGINS):
        return KafkaFailure(f"{kafka} refused the login ({error}); check {security.login_source(config)}")
    if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
        return PositionLost(f"{kafka} no longer holds the next records ({error})")
    if isinstance(error, errors.AuthorizationError):
        return KafkaFailure(
            f"{kafka} denied access ({error}); give this user the access rights that docs/kafka.md lists"
        )
    if isinstance(error, errors.MessageSizeTooLargeError):
        return KafkaFailure(f"{kafka} refused a message as too large; raise the topic's max.message.bytes")
    passing = errors.RetriableError | errors.UnknownBrokerIdError
    if isinstance(error, passing) and not isinstance(error, errors.CorruptRecordError):
        return Unreachable(
            f"{kafka} does not answer ({error}); check that the brokers are up "
            "and can be reached at the addresses they advertise"
        )
    return KafkaFailure(f"{kafka}: {error}")


@contextmanager
def translated(config: KafkaConfig) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise failure(error, config) from None
    except OSError as error:  # the client lets a socket's own errors through
        raise failure(errors.KafkaConnectionError(error), config) from None
