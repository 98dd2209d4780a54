"""For each item, the users who acted on it, stored as its list under a name that no model can have.

An entry holds the top 56 bits of a user's hash: 32 in the place of an item, and 24 as its value.
"""

import numpy as np

from streamcf.kernels.arrays import Array

NAME = "/users"
DROPPED_BITS = np.uint64(8)


def entries_of(hashes: Array) -> tuple[Array, Array]:
    low = hashes >> DROPPED_BITS & np.uint64(2**24 - 1)
    return (hashes >> np.uint64(32)).astype(np.uint32), low.astype(np.float64)[:, None]


def short_hashes(items: Array, values: Array) -> Array:
    """The hashes less their `DROPPED_BITS`."""
    hashes: Array = items.astype(np.uint64) << np.uint64(24) | values[:, 0].astype(np.uint64)
    return hashes
