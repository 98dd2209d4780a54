"""Keeps the learned lists. The cosine lists beneath them are mended at every compaction, the fits slowly.

An item's problem is made of pair sums among itself and its regressors, and a pair's sums change only with
one of its items. So a fit is out of date only if the item, or a past or present regressor, has changed.
"""

import numpy as np
from msgspec.structs import replace

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array, grown
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import Order, workspace
from streamcf.model import similarity
from streamcf.model.compactor import Compactor
from streamcf.model.learned import lists as kernels
from streamcf.model.learned.lists import Recipe, Rows, rows_of
from streamcf.model.learned.ridge import fit
from streamcf.model.rows import new_scratch
from streamcf.model.statistics import Statistics
from streamcf.model.weights import PairInputs

MOST_REGRESSORS = 500  # a fit takes time in proportion to their number cubed


class Learner:
    """It stands in a model where the compactor would. Its lists hold whole weights, and no spare entries."""

    def __init__(self, config: ModelConfig, statistics: Statistics, threads: Threads) -> None:
        self.lists = Ragged(np.uint32, (np.float64, (1,)))
        self._config, self._statistics, self._threads = config, statistics, threads
        self._size = min(config.neighbors or MOST_REGRESSORS, MOST_REGRESSORS)
        self._cosine = replace(config, damping=0.0, content_weight=0.0)
        self._compactor = Compactor(self._size, 1, statistics, threads)
        self._factors = np.zeros(0), np.zeros(0)  # the cosine's, by row and by column
        self._fits = Ragged(np.uint32, np.float64)  # each item's regressors and their weights
        self._changed = np.zeros(0, bool)  # since the last slow refresh
        self._fitted = np.zeros(0, bool)  # had regressors at the last slow refresh
        self.urgent: Array = np.zeros(0, np.int64)  # the items whose changes must not wait for a slow refresh
        self._owned: Array = np.zeros(0, bool)

    def refresh(
        self, inputs: PairInputs, order: Order, dirty: Array, edited: Array, owned: Array, slow: bool
    ) -> Array:
        """If `slow`, make the `owned` lists exact; else fit only new items. Gives the lists that it remade.

        The sums of the `dirty` items have changed, and the text vectors of the `edited`.
        """
        items = len(owned)
        self._cover(items)
        self._inputs, self._order, self._text_work = self._cosine_source(inputs, dirty), order, inputs.work
        needed, moved = self._needed(owned), self._take_over(owned)
        self._compactor.refresh(self._inputs, order, dirty, needed)
        self._changed[dirty] = True
        due = self._outdated(self._changed[:items]) if slow else dirty[~self._fitted[dirty]]
        if len(self.urgent) and not slow:
            due = np.union1d(due, self._outdated(np.bincount(self.urgent, minlength=items) > 0))
        self.urgent = self.urgent[:0]
        affected = self._refit(due[needed[due]], items)
        affected[edited] = affected[moved] = True
        if slow:
            self._changed[:], self._fitted[:items] = False, self._fits.length[:items] > 0
        source_items = np.flatnonzero(affected & owned)
        # Until other items are fitted on a new one, its own regressors stand in for them.
        own = (self._changed[source_items] & ~self._fitted[source_items]) | self._config.predicts
        if own.any():
            self._make_lists(rows_of(self._fits), source_items[own])
        if not own.all():
            self._make_lists(
                kernels.transposed(rows_of(self._fits), source_items[~own], items), source_items[~own]
            )
        return np.union1d(source_items, moved)

    def _cover(self, items: int) -> None:
        self._fits.cover(items)
        self.lists.cover(items)
        self._changed, self._fitted = grown(self._changed, items), grown(self._fitted, items)
        self._factors = grown(self._factors[0], items), grown(self._factors[1], items)

    def _needed(self, owned: Array) -> Array:
        """A mask of the items to fit. Under `sum`, any item's fit may feed an owned list."""
        return owned if self._config.predicts else np.full(len(owned), owned.any())

    def _take_over(self, owned: Array) -> Array:
        """Follow a change of shares; gives the items gained or lost."""
        before, self._owned, known = self._owned, owned, len(self._owned)
        moved = np.flatnonzero(before != owned[:known])
        if len(moved):
            self.lists.release(moved)
        unfitted = np.flatnonzero(self._needed(before) != self._needed(owned)[:known])
        if len(unfitted):
            self._fits.release(unfitted)
            self._changed[unfitted] = True
        return moved

    def _cosine_source(self, inputs: PairInputs, dirty: Array) -> PairInputs:
        """The model's source without text or damping, which have no say in the choice of regressors."""
        row, column = self._factors
        figures = similarity.item_figures(self._cosine, self._statistics.sums[dirty])
        row[dirty], column[dirty] = figures[:, similarity.ROW_FACTOR], figures[:, similarity.COLUMN_FACTOR]
        formula = similarity.formula_of(self._cosine)
        return inputs._replace(
            formula=formula, work=self._statistics.work, row_factor=row, column_factor=column
        )

    def _outdated(self, changed: Array) -> Array:
        """The items whose fits rest on any of those under a mask."""
        outdated = changed.copy()
        for rows in (self._fits, self._compactor.lists):
            kernels.mark_source_items(rows_of(rows), changed, outdated)
        return np.flatnonzero(outdated)

    def _refit(self, due: Array, items: int) -> Array:
        """Gives a mask of the lists that rest on these items' old or new fits."""
        fits, cosines, affected = self._fits, self._compactor.lists, np.zeros(items, bool)
        if len(due) == 0:
            return affected
        kernels.mark_entries(rows_of(fits), due, affected)
        fits.length[due] = 0
        fits.reserve(due, np.minimum(cosines.length[due], self._size))
        longest = int(cosines.length[due].max())
        scratch, work = new_scratch(longest, 1), workspace(longest)
        kernels.choose_regressors(
            self._inputs, rows_of(cosines), self._size, self._order, due, rows_of(fits), scratch, work
        )
        fit(self._inputs, self._config, fits, due, self._threads)
        kernels.mark_entries(rows_of(fits), due, affected)
        if self._config.predicts:
            affected[:] = False
        affected[due] = True
        return affected

    def _make_lists(self, fitted: Rows, source_items: Array) -> None:
        items, config, lists = len(self._order.ranks), self._config, self.lists
        users = self._inputs.figures[:items, similarity.WEIGHT]
        damping = np.where(users > 0, users, 1.0) ** -config.damping
        size = min(config.neighbors or items, items)
        recipe = Recipe(damping, float(config.content_weight), self._inputs.content, size, self._order)
        most = fitted.length[source_items] + (self._text_work[source_items] if config.content_weight else 0)
        lists.length[source_items] = 0
        lists.reserve(source_items, np.minimum(most, size))

        def make(share: Array) -> None:
            kernels.make_lists(fitted, recipe, share, rows_of(lists), new_scratch(items, 1), workspace(items))

        self._threads.share(make, source_items, 10 * most.sum())
