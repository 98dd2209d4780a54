"""Which scorer a model's `score` names."""

from collections.abc import Callable
from typing import Protocol

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array
from streamcf.query.blend import Blend
from streamcf.query.custom import Custom
from streamcf.query.predicting import OrdRec, Predictor
from streamcf.query.snapshot import Snapshot
from streamcf.query.summing import Sum
from streamcf.ranking.inputs import Profile


class Scorer(Protocol):
    snapshot: Snapshot
    name: str
    model: ModelConfig

    def score(self, profile: Profile) -> tuple[Array, Array]:
        """The candidates (uint32) and their scores."""

    def reasons(self, profile: Profile, items: list[int]) -> list[tuple[Array, Array]]:
        """For each scored item, the profile's items that contributed, and how much."""


_SCORERS: dict[str, Callable[[Snapshot, str], Scorer]] = {
    "sum": Sum,
    "weighted-average": Predictor,
    "regression": Predictor,
    "ordrec": OrdRec,
}


def scorer_of(snapshot: Snapshot, name: str) -> Scorer | Blend:
    if snapshot.models[name].score == "blend":
        return Blend(snapshot, name)
    return _SCORERS.get(snapshot.models[name].score, Custom)(snapshot, name)
