"""Each user's weight in a model: their trust, their trust times their PageRank, or 1."""

from collections.abc import Iterable

import numpy as np

from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.endorsements import Edges, standing_edges
from streamcf.model.model import Model
from streamcf.model.pagerank import pagerank
from streamcf.writer.folding import Population
from streamcf.writer.log_reader import LogChanges


class UserWeights:
    def __init__(self, models: Iterable[Model]) -> None:
        self._ranked = [model for model in models if model.config.user_weights == "pagerank"]
        self._trust, self._importance = np.zeros(0), np.zeros(0)  # by user, if any model is ranked
        self._unendorsed = 1.0  # the importance of a new user
        self._edges: set[tuple[int, int]] = set()

    def cover(self, users: int) -> None:
        if self._ranked:
            self._trust = grown(self._trust, users)
            self._importance = grown(self._importance, users, self._unendorsed)

    def note(self, users: Array, trust: Array) -> None:
        if self._ranked:
            self._trust[users] = trust

    def of(self, model: Model, users: Array, trust: Array) -> Array:
        if model.config.user_weights == "pagerank":
            weights: Array = trust * self._importance[users]
            return weights
        return np.ones(len(users)) if model.config.user_weights == "none" else trust

    def rank(self, changes: LogChanges, population: Population, slow: bool) -> None:
        """Work out PageRank, with a mean of 1 over the users who count, if `slow` or an edge was erased."""
        count = len(changes.users)
        if not self._ranked or not (slow or changes.erasing):
            return
        counted = population.present[:count] & ~population.excluded[:count]
        edges = standing_edges(changes.endorsers, changes.after.rows_of, changes.after.merges.downstream)
        heard = ~np.isin(edges.source, changes.users[population.excluded[:count]])
        edges = Edges(*(column[heard] for column in edges))
        pairs = set(zip(edges.source.tolist(), edges.target.tolist(), strict=True))
        if not counted.any() or (not slow and pairs >= self._edges):
            return
        users, ranks = pagerank(*edges)
        _, numbers, places = np.intersect1d(changes.users, users, assume_unique=True, return_indices=True)
        importance = np.ones(count)
        importance[numbers] = ranks[places]
        self._edges, self._unendorsed = pairs, 1 / importance[counted].mean()
        self._importance = importance * self._unendorsed
        for model in self._ranked:
            model.reweigh(self.of(model, np.arange(count), self._trust[:count]))
