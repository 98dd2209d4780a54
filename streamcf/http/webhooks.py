"""Shopify's and WooCommerce's own webhook requests: their signatures, and the events that they stand for."""

import base64
import hmac
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from streamcf.config.definitions import installed_mapping
from streamcf.errors import InputError
from streamcf.events.batch import Batch, Rejection
from streamcf.events.parse import Mapper, decode_message, from_objects
from streamcf.mappings.mapper import compile_mapping

Headers = Mapping[str, str]  # by name in lower case


@dataclass(frozen=True)
class Webhook:
    name: str  # of the path's last step, and of the consumer definition that reads the bodies
    secret_variable: str
    signature_header: str
    topic_header: str
    topics: str  # a pattern of those that are read; a checkout, for one, would look like an order
    time_header: str = ""
    ping: bytes | None = None  # a pattern of the unsigned body that tests a new webhook's address

    def is_signed(self, secret: str, headers: Headers, body: bytes) -> bool:
        """Whether the request is the vendor's, or a ping, which is unsigned but gives no events."""
        expected = base64.b64encode(hmac.digest(secret.encode(), body, "sha256"))
        offered = headers.get(self.signature_header)
        if offered is None:
            return self._is_ping(body)
        return hmac.compare_digest(expected, offered.encode())

    def batch(self, headers: Headers, body: bytes) -> Batch:
        """The events of a signed request. A rejection never keeps the body, which holds personal data."""
        topic = headers.get(self.topic_header)
        if self._is_ping(body) or (topic is not None and not re.fullmatch(self.topics, topic)):
            return from_objects([])
        try:
            message = decode_message(body)
        except ValueError as error:
            raise InputError(str(error)) from None
        if not isinstance(message, dict):
            raise InputError("the body must be a JSON object")
        source = f"{self.name} webhook"
        # WooCommerce gives no time, but it writes a body at the moment of sending it.
        message["webhook"] = {"topic": topic, "time": headers.get(self.time_header) or time.time()}
        try:
            return from_objects(self._mapper(message), source)
        except ValueError as error:
            batch = from_objects([])
            batch.rejected.append(Rejection(str(error), f"topic {topic}", source))
            return batch

    def _is_ping(self, body: bytes) -> bool:
        return bool(self.ping and re.fullmatch(self.ping, body))

    @cached_property
    def _mapper(self) -> Mapper:
        return compile_mapping(installed_mapping(self.name))


WEBHOOKS = {
    "shopify": Webhook(
        name="shopify",
        secret_variable="STREAMCF_SHOPIFY_SECRET",
        signature_header="x-shopify-hmac-sha256",
        topic_header="x-shopify-topic",
        time_header="x-shopify-triggered-at",
        topics=r"orders/(create|updated|paid|cancelled|fulfilled|partially_fulfilled|delete)|refunds/create"
        r"|products/(create|update|delete)|inventory_levels/update|customers/redact",
    ),
    "woocommerce": Webhook(
        name="woocommerce",
        secret_variable="STREAMCF_WOOCOMMERCE_SECRET",
        signature_header="x-wc-webhook-signature",
        topic_header="x-wc-webhook-topic",
        topics=r"(order|product)\.\w+|customer\.deleted",
        ping=rb"webhook_id=\d+",
    ),
}
