"""Fitting OrdRec's link on ratings that the model which scored them has never seen."""

from typing import TYPE_CHECKING

import numpy as np

from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array
from streamcf.kernels.ragged import Ragged
from streamcf.kernels.topk import workspace
from streamcf.model import estimates
from streamcf.model.ordinal import Link, fit_link, levels_of
from streamcf.model.values import Vectors, restricted

if TYPE_CHECKING:
    from streamcf.model.model import Model

_HELD_SHARE, _MOST_HELD = 0.1, 10_000


class Calibration:
    def __init__(self) -> None:
        self.ratings = Ragged(np.uint32, np.float64, np.int64)  # by user, as `Vectors`

    def fit(self, trial: Model, weights: Array, ranks: Array, landmark: int) -> Link:
        """Build the empty `trial` model from all but a sample of the ratings, and predict the sample."""
        users = np.flatnonzero(self.ratings.length)
        bounds, columns = self.ratings.gather(users)
        ratings = Vectors(bounds, *columns)
        held = _sample(ratings, ranks.argsort().argsort())
        seen, unseen = (Vectors(*restricted(bounds, mask, *columns)) for mask in (~held, held))
        trial.begin_bulk()
        trial.replace(users, seen, weights[users], len(ranks), landmark)
        trial.refresh(ranks, np.bincount(unseen.item, minlength=len(ranks)) > 0, slow=True)
        scores = _predictions(trial, seen, unseen, ranks)
        say, scored = np.repeat(np.minimum(weights[users], 1.0), np.diff(unseen.bounds)), ~np.isnan(scores)
        return fit_link(levels_of(ratings.value), scores[scored], unseen.value[scored], say[scored])


def _sample(ratings: Vectors, ranks: Array) -> Array:
    """Choose the held-out ratings by a hash of the user's ratings, so that every rebuild chooses the same.

    A seeded generator would not do, as its draws would follow the numbering of users and items.
    """
    rated = np.bincount(ranks[ratings.item], minlength=len(ranks)) > 0
    hashes = mix(np.cumsum(rated)[ranks[ratings.item]], ratings.value + 0.0)
    draws = mix(hashes, np.repeat(np.add.reduceat(hashes, ratings.bounds[:-1]), np.diff(ratings.bounds)))
    held: Array = draws < 2.0**64 * min(_HELD_SHARE, _MOST_HELD / max(len(draws), 1))
    return held


def _predictions(trial: Model, seen: Vectors, unseen: Vectors, ranks: Array) -> Array:
    size, config = len(ranks), trial.config
    bounds, (item, values) = trial.lists.gather(np.arange(size))
    weight = values[:, 0] * np.repeat(trial.row_factor[:size], np.diff(bounds)) * trial.column_factor[item]
    lists = estimates.Neighbors(bounds, np.diff(bounds), item, weight * trial.scale, values)
    means = trial.means
    if config.prior and len(seen.item):
        totals, raters = np.bincount(seen.item, seen.value, size), np.bincount(seen.item, minlength=size)
        means = estimates.damped_means(totals, raters, config.prior)
    scores, scratch, work = np.empty(len(unseen.item)), estimates.new_scratch(size), workspace(size)
    for user in np.flatnonzero(np.diff(unseen.bounds)).tolist():
        rated, wanted = (slice(*each.bounds[user : user + 2]) for each in (seen, unseen))
        recipe = estimates.recipe(config, means, seen.item[rated], seen.value[rated])
        estimates.predict(lists, recipe, unseen.item[wanted], scores[wanted], scratch, ranks, work)
    return scores
