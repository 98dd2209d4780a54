"""`score = "module:function"`: a user's own scorer, in plain Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamcf.config.plugins import load_plugin
from streamcf.errors import ConfigError
from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array
from streamcf.query import browse
from streamcf.query.arguments import item_numbers
from streamcf.query.choice import NO_ITEMS
from streamcf.query.snapshot import Snapshot
from streamcf.ranking.inputs import Profile


class Evidence:
    """What a scorer is given. It is valid during the call only."""

    profile: dict[str, float]  # the items of the user and the cart, each with the model's value
    ages: dict[str, float]  # for each of them, the seconds from its latest event to the store's "now"

    def __init__(self, snapshot: Snapshot, model: str, profile: Profile) -> None:
        self._snapshot, self._model = snapshot, model
        items = [snapshot.items.names[item] for item in profile.item.tolist()]
        ages = np.maximum(float(snapshot.view.head.overview.now) - profile.time, 0.0) / SECOND
        self.profile = dict(zip(items, profile.value.tolist(), strict=True))
        self.ages = dict(zip(items, ages.tolist(), strict=True))

    def neighbors(self, item: str) -> list[tuple[str, float]]:
        """An item's list, strongest first."""
        return browse.neighbors(self._snapshot, self._model, item_numbers(self._snapshot, item, "item"))

    def describe(self, item: str) -> dict[str, Any]:
        """An item's catalogue fields."""
        number = self._snapshot.items.numbers.get(item)
        return {} if number is None else self._snapshot.catalogue.describe(number, self._snapshot.items)


class Custom:
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name, self.model = snapshot, name, snapshot.models[name]
        self._function = load_plugin(self.model.score, "score")

    def score(self, profile: Profile) -> tuple[Array, Array]:
        """What the function returns, less unknown items and scores that are not finite."""
        scored = self._function(Evidence(self.snapshot, self.name, profile))
        if not isinstance(scored, Mapping):
            raise ConfigError(
                f"`score` names {self.model.score!r}, which must return a dict of item ids and scores, "
                f"not {type(scored).__name__}"
            )
        items = np.array([self.snapshot.items.numbers.get(item, -1) for item in scored], np.int64)
        scores = np.fromiter(scored.values(), np.float64, len(items))
        usable = (items >= 0) & np.isfinite(scores)
        return items[usable].astype(np.uint32), scores[usable]

    def reasons(self, profile: Profile, items: list[int]) -> list[tuple[Array, Array]]:
        """A plug-in does not say how it came by a score."""
        return [(NO_ITEMS, np.zeros(0))] * len(items)
