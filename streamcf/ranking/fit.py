"""Fitting each question's weights to a shop, and deciding whether they go live."""

import time
from collections.abc import Iterable

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.ranking.examples import Example
from streamcf.ranking.record import QUESTIONS, Fitted, Ranker
from streamcf.ranking.signals import SIGNALS
from streamcf.ranking.softmax import Examples, minimise
from streamcf.ranking.voting import CONTEXTS
from streamcf.ranking.weights import fitted_weights, packed, prior_weights

# How hard the prior holds each weight, in examples' worth of evidence. Fewer examples move the weights less.
STIFFNESS = np.full((len(CONTEXTS), len(SIGNALS)), 50.0)
STIFFNESS[0] = 20.0
_LEAST_EXAMPLES, _LEAST_HELD_OUT = 40, 8  # with a wanted item among their candidates


def fit(examples: Iterable[Example], before: Ranker | None) -> dict[str, Fitted]:
    """A question with too few examples keeps what it had."""
    groups: dict[tuple[str, bool], list[Example]] = {}
    for example in examples:
        groups.setdefault((example.case.question, example.held_out), []).append(example)
    questions = dict(before.questions) if before else {}
    for question in QUESTIONS:
        training, held_out = (Examples(groups.pop((question, each), [])) for each in (False, True))
        if training.count >= _LEAST_EXAMPLES and held_out.count >= _LEAST_HELD_OUT:
            questions[question] = _fit_question(question, training, held_out, before)
    return questions


def _fit_question(question: str, training: Examples, held_out: Examples, before: Ranker | None) -> Fitted:
    """The new weights go live if their loss on the held-out period is no higher than the live ones'."""

    def measured(weights: Array, stored: bytes, fitted_at: float | None) -> Fitted:
        return Fitted(stored, fitted_at, held_out.asked, held_out.ndcg(weights), held_out.trending_ndcg)

    prior, fitted = prior_weights(question), fitted_weights(before, question)
    live = prior if fitted is None else fitted
    new = training.centred(minimise([(training, 1.0)], prior, STIFFNESS))
    if held_out.loss(new)[0] <= held_out.loss(live)[0]:
        return measured(new, packed(new), time.time())
    if before and fitted is not None:
        return measured(fitted, packed(fitted), before.questions[question].fitted_at)
    return measured(prior, b"", None)
