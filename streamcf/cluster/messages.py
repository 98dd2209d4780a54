"""The records of the model topic: MessagePack arrays, which name items by their public ids.

A shard's owner writes all of its lists and then a `Watermark`; from then on, changed lists and watermarks.
The last committed record of each key stands.
"""

from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_hexdigest

from streamcf.config import Config
from streamcf.errors import StreamcfError

FORMAT = 2
_WATERMARK_KEY = b"watermark"


class Mismatch(StreamcfError):
    """The model topic holds lists that this member would not have computed."""


class ListRecord(Struct, array_like=True, tag="list"):
    """An empty list is sent as one, since a replica that is away for long would miss a tombstone."""

    model: str
    item: str
    others: list[str]
    values: bytes  # per entry, as little-endian doubles: the numerator; for regression, slope and intercept


class Watermark(Struct, array_like=True, tag="watermark"):
    """All of the shard's lists have been sent, and they come from at least these events."""

    covered: int  # the sum of the event partitions' offsets
    exact: bool  # whether they come from exactly these events
    settled: bool  # whether the figures on the slow schedule do too
    extras: dict[str, dict[str, Any]]  # the fitted figures that only builders can work out


Body = ListRecord | Watermark


class _Version(Struct, array_like=True):
    format: int


class _Envelope(Struct, array_like=True):
    format: int
    fingerprint: str
    origin: str
    body: Raw


_encode = msgspec.msgpack.Encoder().encode
_decode_version = msgspec.msgpack.Decoder(_Version).decode
_decode_envelope = msgspec.msgpack.Decoder(_Envelope).decode
_decode_body = msgspec.msgpack.Decoder(Body).decode


def digest(value: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(value, order="sorted"))


def fingerprint(config: Config, topics: tuple[str, ...], shards: int) -> str:
    """A digest of all the settings that the lists, and the partitions they go to, depend on."""
    events = config.events
    rules = events.weights, events.rating_scale, events.max_user_items, events.retention
    return digest((config.active_models, rules, config.mappings, sorted(topics), shards))


def list_named_by(key: bytes) -> tuple[str, str] | None:
    """The model and the item of a list's key; None for a watermark's."""
    model, _, item = key.decode().rpartition("\0")
    return (model, item) if model else None


class Codec(NamedTuple):
    """Writes and reads records for the members that agree on a configuration and on their first events."""

    topic: str
    fingerprint: str
    origin: str

    def encode(self, body: Body) -> tuple[bytes, bytes]:
        """A record's key and value. No id holds the NUL that divides a key."""
        key = f"{body.model}\0{body.item}".encode() if isinstance(body, ListRecord) else _WATERMARK_KEY
        return key, _encode((FORMAT, self.fingerprint, self.origin, body))

    def decode(self, value: bytes, partition: int, offset: int) -> Body:
        try:
            if (version := _decode_version(value).format) != FORMAT:
                problem = (
                    f"is in format {version}, and this release knows format {FORMAT}; "
                    "give the members of each release a `model_topic` of their own"
                )
            elif (envelope := _decode_envelope(value)).fingerprint != self.fingerprint:
                problem = (
                    f"was built under the configuration {envelope.fingerprint}, not this store's "
                    f"{self.fingerprint}. Give every member the same [models], [events], [mappings] and "
                    "event topics; to change those or the partition count, name a new `model_topic`"
                )
            elif envelope.origin != self.origin:
                problem = (
                    "was built from other events than this store would have: some were imported, or have "
                    "expired from the event topics. Start this member from a backup of another "
                    "(`streamcf backup`, then `streamcf restore` into a new store)"
                )
            else:
                body: Body = _decode_body(envelope.body)
                return body
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            problem = f"is no builder's record ({error}); name a `model_topic` that nothing else writes to"
        raise Mismatch(
            f"offset {offset} of partition {partition} of the model topic {self.topic!r} {problem}"
        )
