"""What is selling now, as of the last compaction: the fallback for every list."""

from functools import cached_property

import msgspec
import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.topk import NUDGE, PRECISION
from streamcf.model import demand, estimates
from streamcf.model.demand_estimate import (
    MOST_LEADERS,
    DemandSummary,
    estimate_demand,
    leaders_among,
    shares_of,
)
from streamcf.query.catalogue import CatalogueIndex
from streamcf.store import layout
from streamcf.store.records import Records

_decode_summary = msgspec.msgpack.Decoder(DemandSummary).decode


class Trends:
    def __init__(self, records: Records, table: Array, ranks: Array, catalogue: CatalogueIndex) -> None:
        summary, leaders = records.get_many([layout.TRENDS, layout.LEADERS])
        self.table, self._catalogue = table, catalogue
        self.demand = estimate_demand(table, _decode_summary(summary) if summary else DemandSummary())
        self.leaders = leaders_among(self.demand, np.frombuffer(leaders or b"", "<u4").copy(), ranks)
        self._top_share = float(shares_of(self.demand, self.leaders).max(initial=0.0)) or 1.0
        self._means: dict[float, Array] = {}

    def relist(self) -> None:
        """Forget what rests on the catalogue, which has changed."""
        vars(self).pop("everything", None)

    def scores(self, items: Array) -> Array:
        """From 0 to 1 by current demand."""
        return shares_of(self.demand, items) / self._top_share

    @cached_property
    def everything(self) -> tuple[Array, Array]:
        """The items that any standing event or the catalogue speaks of, and their scores."""
        known = (self.table[:, demand.USERS] > 0) | (self.table[:, demand.RATERS] > 0)
        known[self._catalogue.listed] = True
        items = np.flatnonzero(known).astype(np.uint32)
        return items, self.scores(items)

    @cached_property
    def head(self) -> tuple[Array, Array]:
        """The few items whose scores are higher than all others'."""
        items = self.leaders
        scores = self.scores(items)
        levels = np.floor(scores * PRECISION + NUDGE)
        top = levels > (levels[-1] if len(items) == MOST_LEADERS else 0)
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
