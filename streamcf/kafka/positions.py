"""Where a store stands in each partition, and whether the partition still is the log it was reading."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from streamcf.kafka.admin import Partition, Topic, partitions_of
from streamcf.kafka.batches import Fetched
from streamcf.kafka.client import Reader
from streamcf.kafka.errors import PositionLost, Unreachable

_PREFIX = "kafka:"


class RecordDigest(msgspec.Struct, frozen=True, array_like=True):
    """Enough of a record to recognise it later."""

    offset: int
    digest: str

    @classmethod
    def of(cls, records: Fetched, at: int) -> RecordDigest:
        content = msgspec.msgpack.encode((records.timestamps[at], records.payloads[at]))
        return cls(records.offsets[at], xxh3_64_hexdigest(content))


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    next: int  # everything below this offset is in the store
    recreated: int = 0  # how many logs of this name came before
    topic_id: str | None = None
    first: RecordDigest | None = None
    last: RecordDigest | None = None
    kept_below: int = 0  # the log was cut and rewritten somewhere below, so a replay replaces nothing there
    # Dead letters below this offset were sent before a replay went back.
    dead_lettered_until: int = msgspec.field(default=0, name="lettered")


def stream_name(partition: Partition, position: Position) -> str:
    """The name under which events remember this log. It is stored, so its spelling never changes."""
    name = f"{partition[0]}/{partition[1]}"
    return f"{name}#{position.recreated}" if position.recreated else name


def encode_positions(positions: Mapping[Partition, Position]) -> dict[str, Any]:
    return {
        f"{_PREFIX}{topic}/{number}": msgspec.to_builtins(position)
        for (topic, number), position in positions.items()
    }


def decode_positions(stored: Mapping[str, Any]) -> dict[Partition, Position]:
    positions = {}
    for key, value in stored.items():
        if key.startswith(_PREFIX):
            topic, number = key.removeprefix(_PREFIX).split("/")
            positions[topic, int(number)] = msgspec.convert(value, Position)
    return positions


def summed_offsets(stored: Mapping[str, Any]) -> int:
    """One figure for how far a store has read, to compare with another's."""
    return sum(position.next for position in decode_positions(stored).values())


@dataclass
class PartitionState:
    """A stored position beside the partition as it is now."""

    position: Position
    topic_id: str | None
    held: range | None  # the offsets that the partition holds; None if it is gone
    loss: Literal["expired", "truncated", "recreated", None] = None

    def describe(self, partition: Partition) -> str:
        """What is missing."""
        where, at = f"partition {partition[1]} of the topic {partition[0]!r}", self.position.next
        if self.held is None:
            return f"{where} is gone: the topic was deleted and created again"
        if self.loss == "expired":
            return f"offsets {at} to {self.held.start - 1} of {where} expired before they were read"
        if self.loss == "truncated":
            return f"{where} lost records: those that were read just before offset {at} are no longer there"
        return (
            f"the topic {partition[0]!r} was deleted and created again: whatever followed offset {at} "
            f"of its old partition {partition[1]} is gone"
        )


def check_positions(
    reader: Reader, topics: dict[str, Topic], stored: Mapping[str, Any]
) -> dict[Partition, PartitionState]:
    """Assign every partition of the topics to the reader, and compare each with its stored position."""
    held = reader.assign(partitions_of(topics))
    positions = {
        where: position for where, position in decode_positions(stored).items() if where[0] in topics
    }
    followed = {topic for topic, _ in positions}
    for partition, offsets in held.items():
        # A partition added to a followed topic is read from offset 0. A new topic starts at what is left.
        positions.setdefault(partition, Position(0 if partition[0] in followed else offsets.start))
    states = {
        partition: PartitionState(position, topics[partition[0]].id, held.get(partition))
        for partition, position in sorted(positions.items())
    }
    # A log that was replaced and has grown past the stored offset reads without any error.
    found = _records_at(reader, states, {where: each.position.last for where, each in states.items()})
    for partition, state in states.items():
        _find_loss(state, found.get(partition))
    cut = {where: each.position.first for where, each in states.items() if each.loss == "truncated"}
    found = _records_at(reader, states, cut)
    for partition, first in cut.items():
        if _is_another_log(states[partition], first, found.get(partition)):
            states[partition].loss = "recreated"
    return states


def refuse_losses(states: Mapping[Partition, PartitionState]) -> None:
    losses = [state.describe(partition) for partition, state in states.items() if state.loss]
    if losses:
        more = f" (and {len(losses) - 1} more of the partitions)" if len(losses) > 1 else ""
        raise PositionLost(
            f"{losses[0]}{more}. Nothing was skipped, and the store is intact. To go on, run "
            "`streamcf replay` with the same store, brokers and topics: it reads what the topics hold now "
            "and keeps every stored event that they lack. Missing events can be imported from a file."
        )


def _find_loss(state: PartitionState, found: RecordDigest | None) -> None:
    """Set the loss, given the record now found where the last one was read."""
    position, held = state.position, state.held
    if held is None:
        state.loss = "recreated" if position.next or position.topic_id else None
    elif position.topic_id and state.topic_id and position.topic_id != state.topic_id:
        state.loss = "recreated"
    elif position.next > held.stop or (found and found.offset < position.next and found != position.last):
        state.loss = "truncated"
    elif position.next < held.start:
        state.loss = "expired"


def _is_another_log(state: PartitionState, first: RecordDigest | None, found: RecordDigest | None) -> bool:
    """Whether a log whose end has changed is another log altogether, where no topic id can tell."""
    assert state.held is not None
    if first is None or first.offset < state.held.start or (state.position.topic_id and state.topic_id):
        return False
    return found is None or (found.offset == first.offset and found != first)


def _records_at(
    reader: Reader,
    states: Mapping[Partition, PartitionState],
    digests: Mapping[Partition, RecordDigest | None],
) -> dict[Partition, RecordDigest]:
    """The first record at or after each digest whose offset is still held."""
    ends: dict[Partition, int] = {}
    found: dict[Partition, RecordDigest] = {}
    for partition, digest in digests.items():
        held = states[partition].held
        if digest and held and digest.offset in held:
            ends[partition] = held.stop
            reader.seek(partition, digest.offset)
    deadline = time.monotonic() + reader.patience
    while ends:
        found |= {partition: RecordDigest.of(records, 0) for partition, records in reader.poll(0.1).items()}
        for partition in [
            where for where, end in ends.items() if where in found or reader.position(where) >= end
        ]:
            reader.pause(partition)
            del ends[partition]
            deadline = time.monotonic() + reader.patience
        if time.monotonic() > deadline:
            raise Unreachable(f"Kafka sent no records of {next(iter(ends))[0]!r} for {reader.patience:g} s")
    return found
