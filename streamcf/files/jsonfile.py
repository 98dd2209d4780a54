"""JSON and JSON Lines files: of native events, of a mapping's messages, or of flat records."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import ijson
import msgspec
import pyarrow as pa

from streamcf import limits
from streamcf.errors import InputError
from streamcf.events import kinds
from streamcf.events.batch import Batch, Rejection
from streamcf.events.draft import render
from streamcf.events.parse import decode_message, from_messages
from streamcf.files.source import HEAD_ROWS, File, Source, TableChunk, chunk_of, in_groups
from streamcf.files.vocabulary import COLUMNS, EVENT_TYPES, simplified

Message = tuple[int, bytes]  # a line, or a place in an array from 1, and its JSON text

_WRAPPERS = ("events", "data", "records", "rows", "results", "items", "products", "orders", "interactions")
_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_FIELD_ROLES = {
    "user": ("user", "order", "session"),
    "item": ("item",),
    "value": ("value", "quantity", "rating"),
    "time": ("time",),
}
_MAX_KEYS = 1_000
_encode = msgspec.json.Encoder(decimal_format="number").encode


class JsonFile:
    def __init__(self, file: File) -> None:
        self.file = file
        with file.text() as stream:
            start = stream.read(limits.MAX_MESSAGE_BYTES).lstrip()
        first, _, rest = start.partition("\n")
        broken_line = file.suffix != ".json" and first.startswith('{"')
        whole_line = not isinstance(_decoded(first.encode()), ValueError)
        self._by_line = (
            not start or broken_line or start[0] not in "[{" or (whole_line and bool(rest.strip()))
        )
        if file.suffix == ".json" and start[:1] not in "[{":
            raise InputError(f"JSON must start with [ or {{, not {first[:40]!r}")
        self.format = "JSON Lines" if self._by_line else "JSON"
        if not self._by_line:
            self._check_document()
            self._prefix = "item" if start[0] == "[" else self._wrapped_prefix()

    def _wrapped_prefix(self) -> str:
        """Where the records are in an object such as {"data": [...]}; "" if it is one itself."""
        # A shop's message may have such a key among its own, so under a mapping only the first key counts.
        tokens = 4 if self.file.options.mapper else 1_000
        for prefix, event, _ in islice(ijson.parse(self._utf8(), multiple_values=True), tokens):
            if event == "start_map" and prefix in [f"{key}.item" for key in _WRAPPERS]:
                return str(prefix)
        return ""

    def _utf8(self) -> Any:
        return pa.transcoding_input_stream(self.file.bytes(), self.file.codec, "utf-8")

    def messages(self) -> Iterator[Message]:
        if not self._by_line:
            yield from self._entries()
            return
        with self.file.text() as stream:
            line = 0
            while text := stream.readline(limits.MAX_MESSAGE_BYTES + 1):
                line += 1
                if not text.isspace():
                    yield line, text.encode()
                while text and not text.endswith("\n"):  # the rest of a line past the limit
                    text = stream.readline(limits.MAX_MESSAGE_BYTES)

    def _entries(self) -> Iterator[Message]:
        for place, entry in enumerate(ijson.items(self._utf8(), self._prefix, multiple_values=True), 1):
            yield place, _encode(entry)

    def _check_document(self) -> None:
        """Find broken syntax now, since nothing after it can be read."""
        depth = 0
        for token, _ in ijson.basic_parse(self._utf8(), multiple_values=True):
            depth += _DEPTH_CHANGES.get(token, 0)
            if depth > limits.MAX_NESTING:
                raise InputError(f"the JSON is nested deeper than {limits.MAX_NESTING} levels")

    def is_native(self) -> bool:
        """Whether the first records are events as they stand."""
        options = self.file.options
        if options.columns or options.type or options.date_order or options.guest:
            return False
        records = [record for _, record in islice(self.records([]), HEAD_ROWS)]
        typed = any(record.get("type") in kinds.NAMES for record in records)
        return not records or (typed and not any(map(_is_spelled_otherwise, records)))

    def batches(self) -> Iterator[Batch]:
        group: list[Message] = []
        size = 0
        for message in self.messages():
            group.append(message)
            size += len(message[1]) + 200
            if size > 2**25 or len(group) >= self.file.options.batch_rows:
                yield self._batch(group)
                group, size = [], 0
        yield self._batch(group)

    def _batch(self, group: list[Message]) -> Batch:
        lines, payloads = [line for line, _ in group], [payload for _, payload in group]
        return from_messages(payloads, self.file.name, lines, self.file.options.mapper)

    def records(self, rejected: list[Rejection]) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, payload in self.messages():
            value = _decoded(payload)
            for record in value if isinstance(value, list) else [value]:
                if isinstance(record, dict):
                    yield line, record
                else:
                    cause = str(value) if isinstance(value, ValueError) else "a record must be an object"
                    rejected.append(Rejection(cause, render(payload), self.file.name, offset=line))


def _is_spelled_otherwise(record: dict[str, Any]) -> bool:
    """Whether a native reading would miss a field or the type, which go by other names here."""
    kind = record.get("type")
    if kind not in kinds.NAMES:
        return simplified(str(kind)) in EVENT_TYPES
    keys = {simplified(key) for key in record}
    return any(
        field not in record and not keys.isdisjoint(COLUMNS[role].split())
        for field, roles in _FIELD_ROLES.items()
        for role in roles
    )


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """The record with {"customer": {"id": 1}} as {"customer.id": 1}."""
    if dict not in map(type, record.values()):
        return record
    flat = {key: value for key, value in record.items() if type(value) is not dict}
    for key in record:
        if key not in flat:
            flat |= {f"{key}.{inner}": value for inner, value in record[key].items()}
    return flat


def _decoded(payload: bytes) -> Any:
    try:
        return decode_message(payload)
    except ValueError as error:
        return error


class RecordSource(Source):
    """Flat JSON records as a table, with a column for each key that any of them has."""

    def __init__(self, json: JsonFile) -> None:
        super().__init__(json.file)
        self._json, self.format = json, json.format
        keys: dict[str, Any] = {}
        for _, record in json.records([]):
            if len(keys) < _MAX_KEYS:
                keys.update(_flat(record))
        self.names = list(keys)
        if any(isinstance(value, list) and dict in map(type, value) for value in keys.values()):
            self.hint = "; messages that hold lists of lines need --config FILE --mapping NAME"
        self.head = self._chunk(list(islice(json.records([]), HEAD_ROWS)), range(len(self.names)))

    def chunks(self, wanted: Sequence[int]) -> Iterator[TableChunk]:
        rejected: list[Rejection] = []
        for group in in_groups(self._json.records(rejected), self.file.options):
            yield self._chunk(group, wanted)
        last = self._chunk([], wanted)
        last.rejected = rejected
        yield last

    def _chunk(self, records: list[tuple[int, dict[str, Any]]], wanted: Sequence[int]) -> TableChunk:
        return chunk_of(
            [(line, list(map(_flat(record).get, self.names))) for line, record in records], wanted
        )
