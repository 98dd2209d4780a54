"""One named model: its statistics, its lists, and the per-item figures that readers apply to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamcf.config.models import BASKET_LISTS, ORDER_LISTS, TEXT_MODEL, ModelConfig
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import LEAST_WEIGHT, PRECISION, Order
from streamcf.model import similarity
from streamcf.model.basket_lists import BasketLists
from streamcf.model.baskets import Sequences
from streamcf.model.calibration import Calibration
from streamcf.model.compactor import Compactor
from streamcf.model.content import Content, RareWords
from streamcf.model.learned.learner import Learner
from streamcf.model.statistics import Statistics
from streamcf.model.sums import WEIGHT, WEIGHTED_TOTAL
from streamcf.model.values import Vectors, decay, statistic_values
from streamcf.model.weights import PairInputs

_BASKET_SHARE = 0.15  # of a model's memory for kept rows, for each kind of basket list


class Model:
    def __init__(self, config: ModelConfig, threads: Threads, content: Content | None = None) -> None:
        self.config, self._threads = config, threads
        self.formula = similarity.formula_of(config)
        self.statistics = Statistics(self.formula.width, narrow=not self.formula.content_weight)
        self.content = content or (Content(config.content_weighting) if config.reads_text else None)
        self.row_factor, self.column_factor = np.zeros(0), np.zeros(0)
        self.means = np.zeros(0)  # of each item's values; under a half-life, of its users' decay factors
        self.scale = 1.0  # a factor of every weight
        self.extras: dict[str, Any] = {}  # catalogue-wide figures for the scorer
        # Lift is ranked before it is scaled by the number of users, which every new user changes.
        self._scaled = config.similarity == "lift" and not self.content
        self.precision, self.least = (1e12, 1e-13) if self._scaled else (PRECISION, LEAST_WEIGHT)
        self._figures = np.zeros((0, 6))
        self._landmark = 0
        self._recency = Statistics(1) if config.half_life_seconds else None
        self._of_users = [self.statistics, self._recency] if self._recency else [self.statistics]
        self._calibration = Calibration() if config.score == "ordrec" else None
        self._entries_when_slow = 0
        # What the lists' pair sums run over: terms if text is all that counts, else users.
        self._pairs = (
            self.content.statistics if self.content and not config.content_weight else self.statistics
        )
        self._learner = Learner(config, self.statistics, threads) if config.similarity == "learned" else None
        self.basket_lists: dict[str, BasketLists] = {}
        self._compactor = Compactor(
            config.neighbors, 3 if self.formula.regression else 1, self._pairs, threads
        )

    @property
    def lists(self) -> Ragged:
        return (self._learner or self._compactor).lists

    @property
    def has_data(self) -> bool:
        return bool(self.statistics.entries or (self.content and self.content.texts))

    def keep_basket_lists(self) -> None:
        self.basket_lists = {
            kind: BasketLists(self.statistics, self._threads, kind == ORDER_LISTS) for kind in BASKET_LISTS
        }

    def allow(self, budget_bytes: float) -> None:
        """Share out the memory for kept rows. It changes speed, never results."""
        for lists in self.basket_lists.values():
            lists.allow(_BASKET_SHARE * budget_bytes)
        self.statistics.allow((1 - _BASKET_SHARE * len(self.basket_lists)) * budget_bytes)

    def describe(self, texts: Mapping[int, str]) -> None:
        if self.content:
            self.content.describe(texts)

    def begin_bulk(self, entries: int = 0, users: int = 0) -> None:
        for statistics in self._of_users:
            statistics.cover(users, 0)
            statistics.begin_bulk(entries)
        for lists in self.basket_lists.values():
            lists.start_afresh(entries)

    def replace(
        self,
        users: Array,
        plain: Vectors,
        weights: Array,
        items: int,
        landmark: int,
        sequences: Mapping[str, Sequences] = {},
    ) -> None:
        """Give these users new `plain_values` and weights, and new `sequences` if it keeps basket lists."""
        count, self._landmark = int(users.max(initial=-1)) + 1, landmark
        self.statistics.cover(count, items)
        for kind, lists in self.basket_lists.items():
            lists.replace(users, sequences[kind], weights)
        # Most users are in no model of ratings. Memory that is never written for them is never taken.
        concerned = np.flatnonzero(np.diff(plain.bounds) + self.statistics.matrix.length[users])
        if len(concerned) == 0:
            return
        users, weights = users[concerned], weights[concerned]
        plain = plain._replace(bounds=np.append(plain.bounds[concerned], plain.bounds[-1]))
        self.statistics.replace(users, statistic_values(plain, self.config, landmark), weights)
        if self._recency:
            self._recency.cover(count, items)
            self._recency.replace(
                users, plain._replace(value=decay(plain.time, self.config, landmark)), weights
            )
        if self._calibration:
            self._calibration.ratings.cover(count)
            self._calibration.ratings.assign(users, *plain)

    def reweigh(self, weights: Array) -> None:
        """Give the first users these weights."""
        if not np.array_equal(self.statistics.matrix.weight[: len(weights)], weights):
            for lists in self.basket_lists.values():
                lists.start_afresh()
        for statistics in self._of_users:
            statistics.reweigh(weights)

    def erase(self, items: Array) -> None:
        """Have the next refresh make exact all that an erased user's events on these items went into."""
        if self._learner and len(items):
            self._learner.urgent = np.union1d(self._learner.urgent, items)

    def refresh(self, ranks: Array, owned: Array, slow: bool) -> tuple[Array, Array]:
        """Make the `owned` lists exact; gives the items whose figures, and whose lists, may have changed.

        What rests on catalogue-wide figures is brought up to date only if `slow`, or if the data has doubled.
        """
        items, first = len(ranks), len(self._figures) == 0
        if self._calibration or self.content or self._learner:
            slow = slow or self.statistics.entries > 2 * self._entries_when_slow
            self._entries_when_slow = self.statistics.entries if slow else self._entries_when_slow
        changed = dirty = used = self._settle_users(items, slow)
        edited = np.zeros(0, np.int64)
        if self.content:
            edited = np.arange(items) if first else edited
            edited = np.union1d(edited, self.content.settle(items, slow))
            changed = np.union1d(changed, edited)
            dirty = changed if self._pairs is self.statistics else edited
        self._work_out_figures(changed, items)
        order = Order(ranks, self.precision, self.least)
        if self._learner:
            rewritten = self._learner.refresh(self._inputs(items), order, used, edited, owned, slow)
        else:
            rewritten = self._compactor.refresh(self._inputs(items), order, dirty, owned, not self.content)
        if self._calibration and slow and owned.any():  # a replica gets the link from the builders
            trial = Model(replace(self.config, score="weighted-average"), self._threads, self.content)
            link = self._calibration.fit(trial, self.statistics.matrix.weight, ranks, self._landmark)
            self.extras = self.extras | {"link": link}
        return changed, rewritten

    def _settle_users(self, items: int, slow: bool) -> Array:
        for statistics in self._of_users:
            statistics.cover(0, items)
        dirty = self.statistics.settle()
        if self._recency:
            dirty = np.union1d(dirty, self._recency.settle())
            self.extras = self.extras | {"landmark": self._landmark}
        if self.config.similarity in ("conditional", "lift") and (slow or not self.content):
            population = self.statistics.population()
            if self._scaled:
                self.scale = population
            elif self.config.similarity == "lift" and population != self.extras.get("population"):
                dirty = np.arange(items)  # with content mixed in, every entry depends on the population
            self.extras = self.extras | {"population": population}
        return dirty

    def _work_out_figures(self, changed: Array, items: int) -> None:
        self._figures, self.means = grown(self._figures, items), grown(self.means, items)
        self.row_factor, self.column_factor = grown(self.row_factor, items), grown(self.column_factor, items)
        figures = similarity.item_figures(self.config, self.statistics.sums[changed])
        means, factors = figures[:, similarity.MEAN], figures[:, similarity.ROW_FACTOR :]
        if self.content:  # its lists hold whole weights, and may name items that have no users and so no mean
            if self.config.similarity == "lift":
                figures[:, similarity.ROW_FACTOR] *= self.extras.get("population", 0.0)
            means, factors = np.where(figures[:, similarity.USERS] > 0, means, np.nan), np.ones_like(factors)
        if self._learner:
            factors = np.ones_like(factors)
        if self._recency:
            weight, decayed = self._recency.sums[changed][:, [WEIGHT, WEIGHTED_TOTAL]].T
            means = np.where(weight > 0, decayed / np.where(weight > 0, weight, 1.0), np.inf)
        self._figures[changed], self.means[changed] = figures, means
        self.row_factor[changed], self.column_factor[changed] = factors.T

    def _inputs(self, items: int) -> PairInputs:
        pairs = text = self._pairs
        work = pairs.work
        if self.content and self.config.content_weight:
            text = self.content.statistics
            work = work[:items] + text.work[:items]
        factors = self.row_factor, self.column_factor
        return PairInputs(self.formula, pairs.matrix, text.matrix, pairs.kept, work, self._figures, *factors)


def text_model(threads: Threads) -> Model:
    """The text lists of a blend. It is given no users."""
    return Model(TEXT_MODEL, threads, RareWords())
