"""Events from dicts, JSON messages and Kafka records, and back to dicts."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf import limits
from streamcf.events import fields, identity, kinds, schema
from streamcf.events.batch import Batch, Ids, Rejection
from streamcf.events.draft import Draft, Faults, read_each, read_ids, read_kinds, render
from streamcf.kernels.arrays import Array

# Turns one decoded message into native events; raises ValueError with the cause if it cannot.
Mapper = Callable[[Any], Iterable[Mapping[str, Any]]]

_decode = msgspec.json.Decoder().decode
_TIMED = "timed"  # false on an event that we pass on, if its time is only the moment we first saw it
_EPOCH = datetime(1970, 1, 1)


class Records(NamedTuple):
    """Records of one Kafka partition, tombstones left out."""

    topic: str
    partition: int
    stream: str  # names this log for as long as its offsets mean the same records
    offsets: Sequence[int]
    timestamps: Sequence[int]  # milliseconds; negative if there is none
    payloads: Sequence[bytes]
    mapper: Mapper | None = None


def from_objects(events: Iterable[Any], source: str = "", lines: Sequence[int] | None = None) -> Batch:
    """A batch from dicts. `lines` says where each stood in `source`; by default, its position."""
    events = list(events)
    offset = np.arange(len(events)) if lines is None else np.array(lines, np.int64)
    return _draft(events).finish_lines(source, offset)


def from_messages(
    payloads: Sequence[bytes],
    source: str = "",
    lines: Sequence[int] | None = None,
    mapper: Mapper | None = None,
) -> Batch:
    """A batch from JSON texts that each hold an event or an array of them."""
    places = np.arange(len(payloads)) if lines is None else np.array(lines, np.int64)
    events, origins, faults = _unpack(payloads, mapper)
    batch = from_objects(events, source, places[origins].tolist())
    batch.rejected += [
        Rejection(cause, render(payloads[at]), source, offset=int(places[at])) for at, cause in faults.items()
    ]
    return batch


def from_records(parts: Sequence[Records]) -> Batch:
    """One batch from the records of one or more partitions."""
    events: list[Any] = []
    columns, unreadable = [np.zeros((3, 0), np.int64)], []
    for number, part in enumerate(parts):
        unpacked, origins, faults = _unpack(part.payloads, part.mapper)
        events += unpacked
        places = np.array([part.offsets, part.timestamps, [number] * len(part.offsets)], np.int64)
        columns.append(places[:, origins])
        unreadable += [
            Rejection(cause, render(part.payloads[at]), **_whereabouts(part, part.offsets[at]))
            for at, cause in faults.items()
        ]
    offset, timestamp, part_of = np.ascontiguousarray(np.concatenate(columns, axis=1))
    draft = _draft(events)
    stated = draft.time
    batch = draft.finish(offset, lambda row: _whereabouts(parts[part_of[row]], int(offset[row])), timestamp)
    valid = draft.valid_rows()
    batch.streams = Ids(part_of[valid], [part.stream for part in parts])
    batch.rejected += unreadable
    identity.name_records(batch, np.where(stated != kinds.NO_TIME, stated, timestamp * 1000)[valid])
    return batch


def _whereabouts(part: Records, offset: int) -> dict[str, Any]:
    return {"source": part.topic, "partition": part.partition, "offset": offset, "stream": part.stream}


def to_objects(batch: Batch) -> list[dict[str, Any]]:
    """Native events that carry their time and identity, so that any number of copies count once."""
    events = []
    columns = (batch.kind, batch.value, batch.time, batch.key)
    rows = zip(
        batch.user.tolist(), batch.item.tolist(), *(column.tolist() for column in columns), strict=True
    )
    for row, (user, item, kind, value, time, key) in enumerate(rows):
        event: dict[str, Any] = {"type": kinds.NAMES[kind]}
        if kind in schema.USER.on:
            event["user"] = user
        if kind in schema.ITEM_ID.on:
            event["item"] = item
        if kind in schema.VALUE.on:
            event["value"] = value
        event["time"] = format_time(time)
        event["id"] = identity.format_key(key)
        events.append(event | batch.details[row] if row in batch.details else event)
    for row in np.flatnonzero(~batch.timed & (batch.kind != kinds.ITEM)).tolist():
        events[row][_TIMED] = False
    for field in (field for field in schema.COLUMNS if field.name in batch.columns):
        for event, given in zip(events, batch.columns[field.name].tolist(), strict=True):
            if given != "" and given == given:  # NaN is no value
                event[field.name] = format_time(int(given)) if field.type is schema.TIME else given
    return events


def within_scale(batch: Batch, scale: tuple[float, float] | None) -> Batch:
    """The batch, with the ratings that lie off a declared scale moved to its rejections."""
    if scale is None:
        return batch
    off = (batch.kind == kinds.RATING) & ((batch.value < scale[0]) | (batch.value > scale[1]))
    if not off.any():
        return batch
    kept, refused = batch.take(np.flatnonzero(~off)), batch.take(np.flatnonzero(off))
    streams = refused.streams.tolist() if refused.streams else [""] * len(refused)
    kept.rejected, kept.cancelled = list(batch.rejected), batch.cancelled
    for event, offset, stream in zip(to_objects(refused), refused.offset.tolist(), streams, strict=True):
        cause = f"value must be from {scale[0]:g} to {scale[1]:g} (`rating_scale`), not {event['value']:g}"
        rejection = Rejection(cause, render(event), batch.source, offset=offset, stream=stream)
        if stream:
            rejection.source, _, partition = stream.partition("#")[0].rpartition("/")
            rejection.partition = int(partition)
        kept.rejected.append(rejection)
    return kept


def format_time(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat() + "Z"


def decode_message(payload: bytes) -> Any:
    """The JSON value of a message within the limits; `ValueError` with the cause otherwise."""
    if len(payload) > limits.MAX_MESSAGE_BYTES:
        raise ValueError(f"the message is larger than {limits.MAX_MESSAGE_BYTES:,} bytes")
    try:
        value = _decode(payload.removeprefix(b"\xef\xbb\xbf"))
        too_deep = payload.count(b"{") + payload.count(b"[") > limits.MAX_NESTING and _too_deep(value)
    except RecursionError:
        too_deep = True
    except ValueError as error:
        raise ValueError(f"the message is not JSON: {error}") from None
    if too_deep:
        raise ValueError(f"the message is nested deeper than {limits.MAX_NESTING} levels")
    return value


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        containers = [entry for entry in level if isinstance(entry, dict | list)]
        if not containers:
            return False
        level = [entry for each in containers for entry in (each.values() if type(each) is dict else each)]
    return True


def _unpack(payloads: Sequence[bytes], mapper: Mapper | None) -> tuple[list[Any], Array, Faults]:
    """The events in the messages, the message that each came from, and the unreadable messages."""
    if mapper is None and max(map(len, payloads), default=0) <= limits.MAX_MESSAGE_BYTES:
        try:
            events = list(map(_decode, payloads))
            # As many brackets as messages, and all of them objects: each is one flat event.
            joined = b"".join(payloads)
            if set(map(type, events)) == {dict} and joined.count(b"{") == len(events) and b"[" not in joined:
                return events, np.arange(len(events)), {}
        except ValueError, RecursionError:
            pass
    events, origins, faults = [], [], {}
    for position, payload in enumerate(payloads):
        try:
            value = decode_message(payload)
            found = value if isinstance(value, list) else [value]
            if mapper:
                found = [event for message in found for event in mapper(message)]
        except ValueError as error:
            faults[position] = str(error)
        else:
            events += found
            origins += [position] * len(found)
    return events, np.array(origins, np.int64), faults


def _draft(events: list[Any]) -> Draft:
    draft = Draft(events.__getitem__)
    if set(map(type, events)) - {dict}:
        draft.faults = {
            row: f"an event must be an object, not {type(event).__name__}"
            for row, event in enumerate(events)
            if not isinstance(event, Mapping)
        }
        events = [{} if row in draft.faults else event for row, event in enumerate(events)]

    def column(name: str) -> list[Any]:
        return [event.get(name) for event in events]

    draft.kind = draft.note(read_kinds(column("type")))
    draft.user, draft.item, draft.ids = (
        Ids.of(draft.note(read_ids(column(name), name))) for name in ("user", "item", "id")
    )
    draft.value = draft.note(read_values(column("value")))
    draft.time = draft.note(read_times(column("time")))
    given = set().union(*events)
    if _TIMED in given:
        draft.untimed = np.array([each is False for each in column(_TIMED)])
    for field in schema.COLUMNS:
        if field.name in given:
            draft.note_column(field, read_column(field, column(field.name)))
    return draft


def read_column(field: schema.Field, values: list[Any]) -> tuple[Ids | Array, Faults]:
    if field.type is schema.ID:
        names, faults = read_ids(values, field.name)
        return Ids.of(names), faults
    if field.type is schema.TIME:
        times, faults = read_times([None if value != value else value for value in values], field.name)
        return np.where(times == kinds.NO_TIME, np.nan, times), faults
    return read_values([None if value != value else value for value in values], field.name)


def read_values(values: list[Any], name: str = "value") -> tuple[Array, Faults]:
    numbers = _plain_numbers(values)
    if numbers is not None:
        return numbers, {}
    read, faults = read_each(values, fields.read_number, name, math.nan)
    return np.array(read, np.float64), faults


def read_times(values: list[Any], name: str = "time") -> tuple[Array, Faults]:
    numbers = _plain_numbers(values)
    if numbers is not None:
        return fields.unix_times(numbers), {}
    moments = fields.alike_times(values)
    if moments is not None:
        return moments, {}
    read, faults = read_each(values, fields.read_time, name, kinds.NO_TIME)
    return np.array(read, np.int64), faults


def _plain_numbers(values: list[Any]) -> Array | None:
    """The column at once if it holds only finite numbers and None, which becomes NaN."""
    types = set(map(type, values))
    if not types <= {int, float, type(None)}:
        return None
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        return None
    absent = values.count(None) if type(None) in types else 0
    return numbers if np.count_nonzero(~np.isfinite(numbers)) == absent else None
