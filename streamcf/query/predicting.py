"""The scorers that estimate a user's value for an item from that item's own list."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.topk import Workspace
from streamcf.model import estimates
from streamcf.model.ordinal import Link
from streamcf.query.lists import STAMP, Cached, ListCache, weigh
from streamcf.query.snapshot import Snapshot
from streamcf.query.summing import Merger
from streamcf.ranking.inputs import COUNT, START, Profile
from streamcf.store.layout import MEAN

_AT_A_TIME = 8192  # candidates, so that their lists fit the cache
_TRANSPOSING = 8  # an entry costs about as much as scanning so many


class ReverseIndex:
    """The cached lists by the items in them, so that a query reads only the entries that its user has rated.

    It is a copy, good until the lists change. It is made once scanning whole lists has cost as much.
    """

    def __init__(self, size: int) -> None:
        self.covered, self._scanned = np.zeros(size, bool), 0
        self._index: estimates.Neighbors | None = None

    def rated(self, cached: Cached, rated: Array, candidates: Array) -> estimates.Neighbors | None:
        """The covered lists with only the rated items, unless scanning the candidates' lists is quicker."""
        index, size = self._index, len(self.covered)
        if index is None:
            return None
        if _TRANSPOSING * index.length[rated].sum() + size > 2 * cached.state[:, COUNT][candidates].sum():
            return None
        return estimates.transposed(index, rated, size)

    def note_scan(self, cached: Cached, items: Array, regression: bool) -> None:
        state = cached.state[: len(self.covered)]
        self._scanned += state[items[~self.covered[items]], COUNT].sum()
        weighed = state[:, STAMP] == cached.stamp
        if self._scanned > _TRANSPOSING * (state[:, COUNT] @ weighed):
            values = cached.values if regression else np.empty((0, 0))
            spans = state[:, START].copy(), state[:, COUNT].copy()
            lists = estimates.Neighbors(*spans, cached.item, cached.weight, values)
            self._index = estimates.transposed(lists, np.flatnonzero(weighed).astype(np.uint32), len(state))
            self.covered, self._scanned = weighed, 0


class Predictor:
    """`weighted-average` and `regression`."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name, self.model = snapshot, name, snapshot.models[name]
        self._merger = Merger()
        self._scratch = estimates.new_scratch(0)
        self._basis = (0, 0)  # of what `_lists` derives

    def score(self, profile: Profile) -> tuple[Array, Array]:
        """The union of the profile's lists, each scored from its own list."""
        lists, recipe = self._lists(), self._recipe(profile)
        candidates = self._merger.merge(lists, profile.item)[0]
        scores, left = np.empty(len(candidates)), np.ones(len(candidates), bool)
        if rated := self._reverse_index.rated(lists.cached, recipe.item, candidates):
            ranks = lists.cached.order.ranks
            estimates.predict(rated, recipe, candidates, scores, self._scratch, ranks, lists.work)
            left = ~self._reverse_index.covered[candidates]
        if left.any():
            scores[left] = self.estimate(profile, candidates[left])
            self._reverse_index.note_scan(lists.cached, candidates[left], recipe.regression)
        scored = ~np.isnan(scores)
        return candidates[scored], self.finished(scores[scored])

    def estimate(self, profile: Profile, items: Array) -> Array:
        """A raw estimate for each item; NaN with too few rated neighbours."""
        scores, recipe = np.empty(len(items)), self._recipe(profile)
        for first in range(0, len(items), _AT_A_TIME):
            self._run(recipe, items[first : first + _AT_A_TIME], scores[first:])
        return scores

    def baseline(self, profile: Profile, known: Array) -> float:
        """The estimate without neighbours for the item in `known`, or if it is empty for an unknown one.

        That is the item's mean, else the user's (first, if values are centred on it), else everyone's.
        """
        model, trends = self.model, self.snapshot.trends
        if model.prior:
            recipe = self._recipe(profile)
            return float(np.append(recipe.means[known], trends.mean_rating)[0] + recipe.base)
        if model.signal == "ratings":
            means = trends.mean_ratings(known)
        else:
            means = [mean for mean in self.snapshot.lists(self.name).table[known, MEAN] if mean > 0]
            means = means if model.sums_plain_values else []
        if len(profile.value):
            means.insert(0 if model.values == "user-centered" else len(means), profile.value.mean())
        return float(means[0]) if means else trends.mean_rating if model.signal == "ratings" else 0.0

    def finished(self, estimates: Array) -> Array:
        """The scores that raw estimates give."""
        if self.model.clamp and self.model.signal == "ratings":
            overview = self.snapshot.view.head.overview
            return np.minimum(np.maximum(estimates, overview.lowest_rating), overview.highest_rating)
        return estimates

    def reasons(self, profile: Profile, items: list[int]) -> list[tuple[Array, Array]]:
        """For each item, the rated neighbours, and how far each moved the estimate from its baseline."""
        found, recipe = [], self._recipe(profile)
        for item in items:
            count = self._run(recipe, np.array([item], np.uint32), np.empty(1))
            chosen = self.snapshot.lists(self.name).work.chosen[:count]
            rated, weight, value = (column[chosen] for column in self._scratch[1:])
            found.append((rated, weight * value / (weight.sum() + recipe.slack)))
        return found

    def _recipe(self, profile: Profile) -> estimates.Recipe:
        self._lists()
        means = self.snapshot.trends.damped_means(self.model.prior) if self.model.prior else self._means
        return estimates.recipe(self.model, means, profile.item, profile.value)

    def _run(self, recipe: estimates.Recipe, items: Array, scores: Array) -> int:
        lists = self.snapshot.lists(self.name)
        while (count := _SCAN.call(lists.cached, recipe, items, scores, self._scratch, lists.work)) < 0:
            lists.require(items)
        return int(count)

    def _lists(self) -> ListCache:
        """The model's lists, with what is derived from them here brought up to date."""
        lists = self.snapshot.lists(self.name)
        basis = lists.cached.stamp, len(lists.cached.order.ranks)
        if basis != self._basis:
            self._basis, self._reverse_index, self._means = (
                basis,
                ReverseIndex(basis[1]),
                lists.table[:, MEAN].copy(),
            )
            if len(self._scratch.rated) < len(lists.table):
                self._scratch = estimates.new_scratch(len(lists.table))
        return lists


@njit_noalloc
def _scan(
    cached: Cached,
    recipe: estimates.Recipe,
    items: Array,
    scores: Array,
    scratch: estimates.EstimateScratch,
    work: Workspace,
) -> int:
    """`estimates.predict` from whole lists, or -1 if one has to be fetched first."""
    if weigh(cached, items, work):
        return -1
    state = cached.state
    lists = estimates.Neighbors(state[:, START], state[:, COUNT], cached.item, cached.weight, cached.values)
    return estimates.predict(lists, recipe, items, scores, scratch, cached.order.ranks, work)


_SCAN = Direct(_scan)


class OrdRec(Predictor):
    """A weighted average gives each rating level a probability, and the score is the expected rating."""

    def finished(self, estimates: Array) -> Array:
        link = self._link()
        if not link.levels:
            return estimates
        # Each step up the scale counts by its chance. As a tanh, the sigmoid is several times quicker.
        levels = np.array(link.levels)
        leaning = np.tanh((link.slope * estimates - np.array(link.thresholds)[:, None]) / 2)
        expected: Array = (levels[0] + levels[-1] + (levels[1:] - levels[:-1]) @ leaning) / 2
        return expected

    def probabilities(self, estimates: Array) -> list[dict[float, float]]:
        link = self._link()
        return [dict(zip(link.levels, row, strict=False)) for row in link.probabilities(estimates).tolist()]

    def _link(self) -> Link:
        """It has no levels until there are ratings."""
        return Link(*self.snapshot.lists(self.name).state.extras.get("link", ([], [], 1.0)))
