"""The weights that answer a question: a row for each context and a column for each signal."""

from functools import cache
from importlib.resources import files

import msgspec
import numpy as np
from xxhash import xxh32_intdigest

from streamcf.kernels.arrays import Array
from streamcf.ranking.record import Ranker
from streamcf.ranking.signals import SIGNALS
from streamcf.ranking.voting import CONTEXTS

LAYOUT = xxh32_intdigest(",".join(SIGNALS + CONTEXTS).encode())


@cache
def prior_weights(question: str) -> Array:
    """The weights that a new shop starts from. `python -m benchmarks.prior` fits them."""
    by_signal = msgspec.json.decode((files(__package__) / "prior.json").read_bytes())[question]
    return np.array([by_signal.get(signal, [0.0] * len(CONTEXTS)) for signal in SIGNALS]).T.copy()


def fitted_weights(ranker: Ranker | None, question: str) -> Array | None:
    fitted = ranker.questions.get(question) if ranker and ranker.layout == LAYOUT else None
    if not (fitted and fitted.weights):
        return None
    return np.frombuffer(fitted.weights, "<f4").reshape(len(CONTEXTS), len(SIGNALS)).astype(np.float64)


def packed(weights: Array) -> bytes:
    return weights.astype("<f4").tobytes()
