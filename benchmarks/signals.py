"""What each group of the ranker's signals adds, within the first 90% of the public sets.

    python -m benchmarks.signals

For each set the weights are fitted from zero with and without a group, and judged on the fit's own held-out
period. The figure is the geometric mean over the sets of the NDCG@10 without the group, over that with it.
"""

from collections.abc import Iterable

import numpy as np

from benchmarks import datasets, prior
from streamcf.ranking.examples import Example
from streamcf.ranking.fit import STIFFNESS
from streamcf.ranking.record import NEW_ITEMS
from streamcf.ranking.signals import SIGNALS
from streamcf.ranking.softmax import Examples, minimise

GROUPS = {
    "similar": ("similar",),
    "near and next": ("near", "next"),
    "reverse and shared": ("reverse", "shared"),
    "all four from near lists": ("near", "next", "reverse", "shared"),
    "text": ("text",),
    "demand": ("demand",),
    "audience": ("audience",),
}
_HELD_AT_ZERO = 1e9  # a stiffness


def ratios(examples: list[Example]) -> dict[str, float]:
    asked = [each for each in examples if each.case.question == NEW_ITEMS]
    training, held_out = (
        Examples([each for each in asked if each.held_out == side]) for side in (False, True)
    )

    def ndcg(dropped: np.ndarray) -> float:
        stiffness = np.where(dropped, _HELD_AT_ZERO, STIFFNESS)
        return held_out.ndcg(minimise([(training, 1.0)], np.zeros(STIFFNESS.shape), stiffness))

    dropped = {name: np.array([each.startswith(group) for each in SIGNALS]) for name, group in GROUPS.items()}
    dropped["contexts"] = np.arange(len(STIFFNESS))[:, None] > 0
    whole = ndcg(np.array(False))
    return {name: ndcg(mask) / whole for name, mask in dropped.items()}


def report(shops: Iterable[list[Example]]) -> None:
    found = list(map(ratios, shops))
    for name in found[0]:
        values = np.array([each[name] for each in found])
        print(f"without {name:<28}{np.exp(np.log(values).mean()):.3f}, at worst {values.min():.3f}")


if __name__ == "__main__":
    report(prior.shops(name)[0] for name in datasets.PUBLIC)
