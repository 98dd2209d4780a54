"""The stored form of an event. The layout is part of the store's format."""

import numpy as np

from streamcf.events import schema
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array

_COLUMNS = {
    "user": "<u8",  # the keyed hash of the user's id
    "key": "<u8",  # see `events.identity`
    "time": "<i8",
    "lead": "<i8",  # how far `time` was ahead of the moment the event was received
    "value": "<f8",  # for a merge, a guest note or an endorsement, the bits of the other user's hash
    "offset": "<i8",  # the Kafka offset, the file's line, or the position in a call
    "item": "<u4",  # the item's number; what settles a merge's ties; an endorsement's weight as a float32
    "source": "<u4",  # the number of the Kafka log, the import or the way in that `offset` counts in
    "kind": "u1",
    "timed": "?",  # False where `time` is only the moment the event was seen
    "removed": "?",  # this last version of an event says that the event is gone
} | {field.column: field.type.stored_as for field in schema.COLUMNS}

ROW = np.dtype(sorted(_COLUMNS.items(), key=lambda column: -np.dtype(column[1]).itemsize), align=True)

_OPAQUE = np.dtype((np.void, ROW.itemsize))  # NumPy copies these whole, not field by field


def blank_rows(count: int) -> Array:
    """Rows whose optional fields are absent, which is NaN for a number and 0 for the hash of an id."""
    blank = np.zeros(1, ROW)
    for field in schema.COLUMNS:
        blank[field.column] = 0 if field.type is schema.ID else np.nan
    return blank.view(_OPAQUE).repeat(count).view(ROW)


def identities(rows: Array) -> Array:
    """A hash that the versions of one event share."""
    return mix(rows["user"] + rows["kind"], rows["key"])


def effective_times(rows: Array) -> Array:
    """The times that trends and retention go by, of which none is later than its event's arrival."""
    times: Array = rows["time"] - rows["lead"]
    return times


def linked_users(rows: Array, kind: int) -> Array:
    """The users that the merges, guest notes or endorsements among `rows` point to."""
    users: Array = rows["value"].view(np.uint64)[rows["kind"] == kind]
    return users


def pick(rows: Array, which: Array) -> Array:
    """The rows at some indices, or under a mask."""
    return rows.take(which.nonzero()[0] if which.dtype == bool else which)


def joined(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)]).view(ROW)
