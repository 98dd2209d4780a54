"""The event types. The numbers are stored and go into events' keys, so they never change."""

from functools import cache

import numpy as np

from streamcf.kernels.arrays import Array

NAMES = (
    "rating",
    "unrate",
    "purchase",
    "cart",
    "view",
    "return",
    "forget",
    "merge",
    "trust",
    "item",
    "endorse",
    "impression",
    "click",
)
NUMBERS = {name: number for number, name in enumerate(NAMES)}
RATING, UNRATE, PURCHASE, CART, VIEW, RETURN, FORGET, MERGE, TRUST, ITEM, ENDORSE, IMPRESSION, CLICK = range(
    len(NAMES)
)

# Three kinds of stored row are not events.
GUEST = 100  # filed under a merge's target, it names the user who was merged in
TRACE = 101  # keeps a copy of an erased event from coming back as a new one
CANCELLATION = 102  # an import found the order cancelled
UNKNOWN = 255

EVENTS = tuple(range(len(NAMES)))
INTERACTIONS = (RATING, UNRATE, PURCHASE, CART, VIEW, RETURN, CLICK)  # these join a user and an item
EXPIRING = (*INTERACTIONS, IMPRESSION, CANCELLATION)  # retention drops these
PERSONAL = (*EXPIRING, TRUST, ENDORSE)  # these follow merges, and `forget` erases them

SECOND = 1_000_000  # times are microseconds since 1970, UTC
DAY = 86_400 * SECOND
NO_TIME = -(2**63)


@cache
def table_of(*wanted: int) -> Array:
    """A look-up table that turns an array of kinds into a mask: `table[kinds]`."""
    table = np.zeros(256, bool)
    table[list(wanted)] = True
    return table


IS_EVENT = table_of(*EVENTS)
IS_INTERACTION = table_of(*INTERACTIONS)
IS_EXPIRING = table_of(*EXPIRING)
IS_PERSONAL = table_of(*PERSONAL)


def names_item(kinds: Array) -> Array:
    """A mask of the events that have an item."""
    mask: Array = table_of(*INTERACTIONS, ITEM)[kinds]
    return mask
