"""What the fault trial and the cluster trial share: cutting a file into slices, and comparing stores."""

from pathlib import Path

import numpy as np

from streamcf import Recommender
from streamcf.files import read_events


def slices(path: Path, count: int) -> list:
    batches = list(read_events(path))
    total = sum(map(len, batches))
    counts = np.diff(np.round(np.cumsum([0, *map(len, batches)]) * count / total)).astype(int)
    return [
        batch.take(rows)
        for batch, parts in zip(batches, counts, strict=True)
        for rows in np.array_split(np.arange(len(batch)), max(1, parts))
    ]


def contents(store: Path) -> tuple[dict, dict]:
    """A store's counts, and every list of every model."""
    with Recommender(store) as shop:
        status = shop.status()
        lists = {
            (model, item): shop.neighbors(item, model) for model in status["models"] for item in shop.items()
        }
    return {name: status[name] for name in ("events", "rejected", "users", "items")}, lists


def same_list(one, other) -> bool:
    return [item for item, _ in one] == [item for item, _ in other] and np.allclose(
        [weight for _, weight in one], [weight for _, weight in other], rtol=0, atol=1e-6
    )


def differing(one: dict, other: dict) -> int:
    return sum(not same_list(one.get(key, []), other.get(key, [])) for key in one | other)
