"""What is selling now, as of the last compaction: the fallback for every list."""

from functools import cached_property

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.topk import NUDGE, PRECISION
from streamcf.model import demand, estimates
from streamcf.model.demand_estimate import DemandEstimate, estimate_demand
from streamcf.query.catalogue import CatalogueIndex
from streamcf.ranking.candidates import leaders_of

_HEAD = 512


class Trends:
    def __init__(self, table: Array, now: int, catalogue: CatalogueIndex) -> None:
        self.table, self._now, self._catalogue = table, now, catalogue
        self._leaders: Array | None = None
        self._means: dict[float, Array] = {}

    def relist(self) -> None:
        """Forget what rests on the catalogue, which has changed."""
        for name in ("everything", "head"):
            vars(self).pop(name, None)

    @cached_property
    def demand(self) -> DemandEstimate:
        return estimate_demand(self.table, self._now)

    def leaders(self, ranks: Array) -> Array:
        """The items most in demand, in order."""
        if self._leaders is None:
            self._leaders = leaders_of(self.demand.share, ranks)
        return self._leaders

    @cached_property
    def scores(self) -> Array:
        """From 0 to 1 by current demand."""
        return self.demand.share / (float(self.demand.share.max(initial=0.0)) or 1.0)

    @cached_property
    def everything(self) -> tuple[Array, Array]:
        """The items that any standing event or the catalogue speaks of, and their scores."""
        known = (self.table[:, demand.USERS] > 0) | (self.table[:, demand.RATERS] > 0)
        known[self._catalogue.listed] = True
        items = np.flatnonzero(known).astype(np.uint32)
        return items, self.scores[items]

    @cached_property
    def head(self) -> tuple[Array, Array]:
        """The few items whose scores are higher than all others'."""
        items, scores = self.everything
        if len(items) <= _HEAD:
            return items, scores
        top = scores > np.partition(scores, -_HEAD)[-_HEAD]
        levels = np.floor(scores * PRECISION + NUDGE)
        top &= levels > levels[~top].max()
        return items[top], scores[top]

    @cached_property
    def mean_rating(self) -> float:
        raters = self.table[:, demand.RATERS].sum()
        return float(self.table[:, demand.RATING_TOTAL].sum() / raters) if raters else 0.0

    def mean_ratings(self, items: Array) -> list[float]:
        """Of those items that have any."""
        return [
            row[demand.RATING_TOTAL] / row[demand.RATERS] for row in self.table[items] if row[demand.RATERS]
        ]

    def damped_means(self, prior: float) -> Array:
        if prior not in self._means:
            total, raters = self.table[:, demand.RATING_TOTAL], self.table[:, demand.RATERS]
            self._means[prior] = estimates.damped_means(total, raters, prior)
        return self._means[prior]
