"""Reranking the top of a list so that its items differ from each other (maximal marginal relevance)."""

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.query.lists import Cached, ListCache
from streamcf.ranking.inputs import COUNT, START

POOL = 100  # always the same first results are reranked, so that pages stay disjoint


def diversified(lists: ListCache, items: list[int], scores: list[float], diversity: float) -> list[int]:
    """A new order of the places: next comes the best (1 - diversity) * score - diversity * likeness.

    Scores are scaled to 0-1 over the pool. Likeness is the largest weight to an item already placed.
    """
    pool, merit = np.array(items[:POOL], np.uint32), np.array(scores[:POOL], np.float64)
    cached, order = lists.require(pool), np.empty(len(pool), np.int64)
    likeness = np.zeros((len(pool) + 1, len(pool)))
    _RERANK.call(cached, pool, merit, float(diversity), lists.work.chosen, likeness, order)
    return [*order.tolist(), *range(len(pool), len(items))]


@njit_noalloc
def _fill_likeness(cached: Cached, pool: Array, places: Array, likeness: Array) -> float:
    """Gives the largest weight within the pool. `places` is by item, and may hold anything beforehand."""
    for place, item in enumerate(pool):
        places[item] = place
    largest = 0.0
    for place, item in enumerate(pool):
        start = cached.state[item, START]
        for entry in range(start, start + cached.state[item, COUNT]):
            other = min(places[cached.item[entry]], len(pool) - 1)
            if pool[other] == cached.item[entry]:
                weight = max(cached.weight[entry], likeness[place, other])
                likeness[place, other] = likeness[other, place] = weight
                largest = max(largest, weight)
    return largest


@njit_noalloc
def _rerank(
    cached: Cached, pool: Array, merit: Array, diversity: float, places: Array, likeness: Array, order: Array
) -> None:
    """`merit` comes as the scores. `likeness` is zeros, with a spare row."""
    largest, nearest = _fill_likeness(cached, pool, places, likeness) or 1.0, likeness[len(pool)]
    lowest = highest = merit[0]
    for score in merit:
        lowest, highest = min(lowest, score), max(highest, score)
    for place in range(len(pool)):
        merit[place] = (1 - diversity) * ((merit[place] - lowest) / (highest - lowest or 1.0))
    for turn in range(len(pool)):
        best, most = 0, -np.inf
        for place in range(len(pool)):
            worth = np.rint((merit[place] - diversity * nearest[place]) * 1e9)
            if worth > most:
                best, most = place, worth
        order[turn], merit[best] = best, -np.inf
        for place in range(len(pool)):
            nearest[place] = max(nearest[place], likeness[best, place] / largest)


_RERANK = Direct(_rerank)
