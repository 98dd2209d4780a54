"""Records in a schema registry's framing, turned into the JSON that the rest of the package reads.

A framed value is a zero byte, the schema's id in four bytes, and the data. No JSON text begins that way.
"""

import os
from collections.abc import Callable
from io import BytesIO
from typing import Any
from urllib.parse import quote

import msgspec

from streamcf.config.kafka import KafkaConfig
from streamcf.events.batch import Rejection
from streamcf.events.draft import render
from streamcf.events.parse import Records
from streamcf.kafka.services import NotFound, ask

USERNAME = "STREAMCF_REGISTRY_USERNAME"
PASSWORD = "STREAMCF_REGISTRY_PASSWORD"

_HEADER_BYTES = 5
_encode = msgspec.json.Encoder(decimal_format="number").encode

Decoder = Callable[[bytes], bytes]  # from a record's data to JSON; raises `ValueError` with the cause


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class SchemaRegistry:
    """Fetches each schema once. Without a registry's address, only JSON Schema records can be read."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._decoders: dict[int, Decoder] = {}

    def unframe(self, part: Records) -> tuple[Records, list[Rejection]]:
        """The records that can be read, with JSON values, and a rejection for each of the others."""
        if min(part.payloads, default=b"{") >= b"\x01":  # the quickest way to see that none is framed
            return part, []
        unknown: dict[int, Decoder] = {}  # the registry may learn of these, so they are asked for again
        offsets, timestamps, payloads, rejected = [], [], [], []
        for offset, timestamp, payload in zip(part.offsets, part.timestamps, part.payloads, strict=True):
            try:
                if len(payload) >= _HEADER_BYTES and payload[0] == 0:
                    decode = self._decoder(int.from_bytes(payload[1:_HEADER_BYTES]), unknown)
                    payload = decode(payload[_HEADER_BYTES:])
            except ValueError as error:
                where = {"source": part.topic, "partition": part.partition, "stream": part.stream}
                rejected.append(Rejection(str(error), render(payload), offset=offset, **where))  # type: ignore[arg-type]
            else:
                offsets.append(offset)
                timestamps.append(timestamp)
                payloads.append(payload)
        return part._replace(offsets=offsets, timestamps=timestamps, payloads=payloads), rejected

    def _decoder(self, schema_id: int, unknown: dict[int, Decoder]) -> Decoder:
        if not self._config.schema_registry:
            return _json_without_registry
        if decoder := self._decoders.get(schema_id) or unknown.get(schema_id):
            return decoder
        try:
            decoder = self._decoders[schema_id] = self._load(schema_id)
        except NotFound:
            decoder = unknown[schema_id] = _refusing(
                f"the registry has no schema {schema_id}; check `schema_registry` under [kafka]"
            )
        return decoder

    def _load(self, schema_id: int) -> Decoder:
        found = self._get(f"schemas/ids/{schema_id}")
        if found.schema_type == "JSON":
            return bytes
        if found.schema_type != "AVRO":
            kind = found.schema_type.title()
            return _refusing(f"the record is {kind}, which is not supported; send JSON, JSON Schema or Avro")
        from fastavro.schema import SchemaParseException

        try:
            return _avro_decoder(self._parse_avro(found, {}), schema_id)
        except (SchemaParseException, ValueError, KeyError, TypeError) as error:
            return _refusing(f"the Avro schema {schema_id} is invalid: {error}")

    def _parse_avro(self, found: _Schema, named: dict[str, Any]) -> Any:
        """The schema, after adding the types that it refers to to `named`."""
        from fastavro import parse_schema

        for reference in found.references or ():
            if reference.name not in named:
                path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                self._parse_avro(self._get(path), named)
        return parse_schema(msgspec.json.decode(found.schema), named)

    def _get(self, path: str) -> _Schema:
        assert self._config.schema_registry
        url = f"{self._config.schema_registry.rstrip('/')}/{path}"
        login = (os.environ[USERNAME], os.environ.get(PASSWORD, "")) if os.environ.get(USERNAME) else None
        return ask(self._config, url, _Schema, login, f"`schema_registry`, {USERNAME} and {PASSWORD}")


def _json_without_registry(data: bytes) -> bytes:
    try:
        if data.lstrip()[:1] in (b"{", b"["):
            msgspec.json.decode(data, type=msgspec.Raw)
            return data
    except msgspec.DecodeError, RecursionError:
        pass
    raise ValueError(
        "the record is framed for a schema registry, and is not JSON. Avro needs `schema_registry` "
        "under [kafka]; Protobuf is not supported"
    )


def _avro_decoder(schema: Any, schema_id: int) -> Decoder:
    from fastavro import schemaless_reader

    def decode(data: bytes) -> bytes:
        stream = BytesIO(data)
        try:
            text = _encode(schemaless_reader(stream, schema))
        except Exception:  # damaged data fails in many ways, some of which quote it
            text = None
        if text is None or stream.read(1):
            raise ValueError(f"the record does not follow its Avro schema {schema_id}")
        return text

    return decode


def _refusing(cause: str) -> Decoder:
    def refuse(data: bytes) -> bytes:
        raise ValueError(cause)

    return refuse
