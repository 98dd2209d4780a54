"""Array types, and growth that keeps appending linear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def grown(array: Array, size: int, fill: Any = 0) -> Array:
    """`array` if it has `size` rows, else a copy with room to spare, its new rows set to `fill`."""
    if len(array) >= size:
        return array
    larger = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill != 0:
        larger[len(array) :] = fill
    return larger


def distinct(values: Array) -> Array:
    """`np.unique`, which for hashes is eight times slower unless it is asked for counts, and so sorts."""
    return np.unique(values, return_counts=True)[0]


def offsets(lengths: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def split_by_cost(costs: Array, limit: float) -> list[slice]:
    """Consecutive slices that each cost about `limit`."""
    if len(costs) == 0:
        return []
    total = np.cumsum(costs)
    cuts = np.searchsorted(total, np.arange(limit, total[-1], limit)) + 1
    ends = sorted({*cuts.tolist(), len(costs)})
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
