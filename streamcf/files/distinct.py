"""Dictionary encoding of long text columns, faster than Arrow's when many values are distinct."""

from typing import Any

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import kernel
from streamcf.kernels.numbering import Numbering


def encode_texts(column: Any) -> tuple[Array, Any]:
    """Each row's code, and the distinct texts. Like the ledger, this tells texts apart by a 64-bit hash."""
    texts = column.combine_chunks()
    _, bounds, data = texts.buffers()
    bounds = np.frombuffer(bounds, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    numbering = Numbering()
    codes = numbering.number(_hashes(bounds, np.frombuffer(data, np.uint8)))
    return codes, texts.take(_first_rows(codes, numbering.size))


@kernel
def _hashes(bounds: Array, data: Array) -> Array:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(bounds[row + 1] - bounds[row]) * np.uint64(0x9E3779B97F4A7C15)
        for start in range(bounds[row], bounds[row + 1], 8):
            for at in range(start, min(start + 8, bounds[row + 1])):
                state ^= np.uint64(data[at]) << np.uint64(8 * (at - start))
            state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        hashes[row] = state
    return hashes


@kernel
def _first_rows(codes: Array, count: int) -> Array:
    """Codes are given in order of first sight."""
    rows, found = np.empty(count, np.int64), 0
    for row in range(len(codes)):
        if codes[row] == found:
            rows[found] = row
            found += 1
    return rows
