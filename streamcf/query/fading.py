"""Under a half-life, a stale item fades by its recent share of its activity."""

import numpy as np

from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array
from streamcf.query.snapshot import Snapshot
from streamcf.store.layout import MEAN


def recent_shares(snapshot: Snapshot, model: str, items: Array) -> Array:
    """Each item's mean, over its users, of 2^(-age / half-life); 1 if it has none."""
    lists, half_life = snapshot.lists(model), snapshot.models[model].half_life_seconds
    landmark = lists.state.extras.get("landmark", 0)
    since = (snapshot.view.head.overview.now - landmark) / (half_life * SECOND)
    shares: Array = np.minimum(lists.table[items, MEAN] * np.exp2(-np.clip(since, 0, 1000)), 1.0)
    return shares


def faded(scores: Array, shares: Array) -> Array:
    """A negative score sinks too."""
    return np.where(scores >= 0, scores * shares, scores * (2 - shares))
