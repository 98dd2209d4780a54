"""The weights that answer a question: a row for each context and a column for each signal."""

import re
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np
from xxhash import xxh32_intdigest

from streamcf.kernels.arrays import Array
from streamcf.ranking.record import CART, NEW_ITEMS, NEXT_ORDER, QUESTIONS, TOGETHER, Ranker
from streamcf.ranking.signals import SIGNALS
from streamcf.ranking.voting import ALWAYS, CONTEXTS

LAYOUT = xxh32_intdigest(",".join(SIGNALS + CONTEXTS).encode())
OWN_ITEMS, NEW_TO_CART = "buy again", "cart without repeats"

# Bestsellers are in many orders, so the likeliest company for a cart can look unrelated to it, above all
# once the user's own items are left out. These queries give extra weight to text that is like the cart's.
_LIKE_THE_CART = {TOGETHER: (TOGETHER, 0.35), NEW_TO_CART: (CART, 0.7)}

# In a shop with too few orders for a fit, an item's ups and downs are chance, and would outvote the cart.
_STEADY = [not re.fullmatch(r"(demand|sales)/\d+[dhm]", name) for name in SIGNALS]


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


def serving_weights(ranker: Ranker | None) -> dict[str, Array]:
    """By kind of query. A fitted shop with too few orders for a question answers it as it does new items."""
    weights = {}
    for question in QUESTIONS:
        fitted = fitted_weights(ranker, question)
        if fitted is None and ranker and question not in ranker.questions:
            fitted = fitted_weights(ranker, NEW_ITEMS)
        weights[question] = prior_weights(question) if fitted is None else fitted
        if fitted is None and question == CART and not (ranker and question in ranker.questions):
            weights[question] = weights[question] * _STEADY
    weights[OWN_ITEMS] = weights[NEXT_ORDER]
    if fitted_weights(ranker, NEXT_ORDER) is None:  # other shops' lists and demand say little about a habit
        of_habits = [name.startswith(("base", "repeat/")) for name in SIGNALS]
        weights[OWN_ITEMS] = prior_weights(NEXT_ORDER) * of_habits
    for kind, (question, extra) in _LIKE_THE_CART.items():
        weights[kind] = weights[question].copy()
        weights[kind][ALWAYS, SIGNALS.index("text/last of best")] += extra
    return weights


def packed(weights: Array) -> bytes:
    return weights.astype("<f4").tobytes()
