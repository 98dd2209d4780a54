"""The stored form of an event. The layout is part of the store's format."""

import numpy as np

from streamcf.kernels.arrays import Array

ROW = np.dtype(
    [
        ("user", "<u8"),  # the keyed hash of the user's id
        ("key", "<u8"),  # see `events.identity`
        ("time", "<i8"),
        ("value", "<f8"),  # for a merge, a guest note or an endorsement, the bits of the other user's hash
        ("offset", "<i8"),  # with `stream`, where in Kafka the event was read; else 0 or `UNTIMED`
        (
            "item",
            "<u4",
        ),  # the item's number; what settles a merge's ties; an endorsement's weight as a float32
        ("stream", "<u2"),  # 0 if the event did not come from Kafka
        ("kind", "u1"),
    ],
    align=True,
)

UNTIMED = -1  # the offset of an event whose time is only the moment it was seen

_OPAQUE = np.dtype((np.void, ROW.itemsize))  # NumPy copies these whole, not field by field


def linked_users(rows: Array, kind: int) -> Array:
    """The users that the merges, guest notes or endorsements among `rows` point to."""
    users: Array = rows["value"].view(np.uint64)[rows["kind"] == kind]
    return users


def pick(rows: Array, which: Array) -> Array:
    """The rows at some indices, or under a mask."""
    return rows.take(which.nonzero()[0] if which.dtype == bool else which)


def joined(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0, _OPAQUE), *(part.view(_OPAQUE) for part in parts)]).view(ROW)
