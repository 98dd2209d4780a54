"""A softmax over each example's candidates: its loss, its NDCG, and the weights that minimise the loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from streamcf.kernels.arrays import Array
from streamcf.ranking.examples import TOP, Example

_DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
_BLOCK = 128  # examples
_ITERATIONS = 30


class _Block(NamedTuple):
    """Examples with about as many candidates each, padded to the same number."""

    context: Array
    signals: Array
    padding: Array  # 0, or minus infinity
    gain: Array  # what each candidate would add to the NDCG in the first place
    target: Array


class Examples:
    """Weights have a row for each context and a column for each signal. Only examples with a hit count."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.asked = len(examples)
        useful = sorted((each for each in examples if each.hits.any()), key=lambda each: len(each.hits))
        self.count = len(useful)
        self.trending_ndcg = sum(map(_trending_ndcg, examples)) / max(self.asked, 1)
        self._blocks = [_block_of(useful[first : first + _BLOCK]) for first in range(0, len(useful), _BLOCK)]
        total = sum(float(block.target.sum()) for block in self._blocks)
        for block in self._blocks:
            block.target[:] *= self.count / total

    def loss(self, weights: Array) -> tuple[float, Array]:
        """The cross-entropy, summed over the examples, and its gradient."""
        loss, gradient = 0.0, np.zeros(weights.shape)
        for block in self._blocks:
            logits = _logits(block, weights)
            chances, normaliser = _softmax(logits + block.padding)
            loss += float((block.target * (normaliser - logits)).sum(dtype=np.float64))
            errors = chances * block.target.sum(axis=1, keepdims=True) - block.target
            gradient += block.context.T @ (errors[:, None] @ block.signals)[:, 0]
        return loss, gradient

    def curvature(self, weights: Array) -> Array:
        """The loss's Hessian, over the flattened weights."""
        contexts, signals = weights.shape
        total = np.zeros((contexts**2, signals**2))
        for block in self._blocks:
            chances = _softmax(_logits(block, weights) + block.padding)[0]
            spread = block.signals - chances[:, None] @ block.signals
            spread *= np.sqrt(chances * block.target.sum(axis=1, keepdims=True))[..., None]
            pairs = (block.context[:, :, None] * block.context[:, None]).reshape(len(spread), -1)
            total += pairs.T @ (spread.transpose(0, 2, 1) @ spread).reshape(len(spread), -1)
        return (
            total.reshape(contexts, contexts, signals, signals)
            .transpose(0, 2, 1, 3)
            .reshape(weights.size, -1)
        )

    def ndcg(self, weights: Array) -> float:
        """The mean over all examples, with a hit or not."""
        total = 0.0
        for block in self._blocks:
            logits = _logits(block, weights) + block.padding
            top = np.argsort(-logits, axis=1, kind="stable")[:, :TOP]
            total += float((np.take_along_axis(block.gain, top, 1) @ _DISCOUNTS[: top.shape[1]]).sum())
        return total / max(self.asked, 1)

    def centred(self, weights: Array) -> Array:
        """The weights with a base, the first column, under which exp(logit) adds up to about 1."""
        excess = [_softmax(_logits(block, weights) + block.padding)[1][:, 0] for block in self._blocks]
        context = np.concatenate([block.context for block in self._blocks]).astype(np.float64)
        weights = weights.copy()
        ridge = np.diag([1e-6, *[0.05 * self.count] * (len(weights) - 1)])
        weights[:, 0] -= np.linalg.solve(context.T @ context + ridge, context.T @ np.concatenate(excess))
        return weights


def minimise(examples: Sequence[tuple[Examples, float]], prior: Array, stiffness: Array) -> Array:
    """The weights of least weighted loss, plus `stiffness` times half their squared distance from the prior.

    L-BFGS needs few steps once the coordinates are whitened by the Hessian at the prior.
    """
    hessian = np.diag(stiffness.ravel()) + sum(share * each.curvature(prior) for each, share in examples)
    whitener = linalg.solve_triangular(linalg.cholesky(hessian), np.eye(prior.size))

    def objective(point: Array) -> tuple[float, Array]:
        move = (whitener @ point).reshape(prior.shape)
        loss, gradient = float((stiffness * move**2).sum() / 2), stiffness * move
        for each, share in examples:
            part, slope = each.loss(prior + move)
            loss += share * part
            gradient += share * slope
        return loss, whitener.T @ gradient.ravel()

    options = {"maxiter": _ITERATIONS, "gtol": 0.05, "ftol": 1e-6}
    found = optimize.minimize(objective, np.zeros(prior.size), jac=True, method="L-BFGS-B", options=options)
    return prior + (whitener @ found.x).reshape(prior.shape)  # type: ignore[no-any-return]


def _trending_ndcg(example: Example) -> float:
    if len(example.trending) == 0:
        return 0.0
    places = np.flatnonzero(np.isin(example.trending, example.case.wanted))
    return float(_DISCOUNTS[places].sum() / _DISCOUNTS[: len(example.case.wanted)].sum())


def _block_of(examples: Sequence[Example]) -> _Block:
    shape = len(examples), max(len(each.hits) for each in examples)
    signals = np.zeros((*shape, examples[0].signals.shape[1]), np.float32)
    padding, gain = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.float32)
    for row, each in enumerate(examples):
        signals[row, : len(each.hits)] = each.signals
        padding[row, : len(each.hits)] = 0.0
        gain[row, : len(each.hits)] = each.hits / _DISCOUNTS[: len(each.case.wanted)].sum()
    # An example counts by the root of the gain within reach, so that those with many hits do not take over.
    target = gain / np.sqrt(gain.sum(axis=1, keepdims=True))
    return _Block(np.array([each.context for each in examples], np.float32), signals, padding, gain, target)


def _logits(block: _Block, weights: Array) -> Array:
    logits: Array = (block.signals @ (block.context @ weights.astype(np.float32))[..., None])[..., 0]
    return logits


def _softmax(logits: Array) -> tuple[Array, Array]:
    """The chances, and the logarithm of the normaliser."""
    top = logits.max(axis=1, keepdims=True)
    powers = np.exp(np.maximum(logits - top, -60.0))
    total = powers.sum(axis=1, keepdims=True)
    return powers / total, top + np.log(total)
