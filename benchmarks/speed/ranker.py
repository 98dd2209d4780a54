"""The default model: its first build, its fit, a refresh, and each of its queries."""

import resource
import sys
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.speed import peers
from benchmarks.speed.building import BATCH, ROUNDS, ingest_all
from benchmarks.speed.measure import SETS, duration, scratch, timed
from benchmarks.speed.querying import per_call
from streamcf import Engine, Recommender


def _writing(store, events: pd.DataFrame) -> dict[str, float]:
    """`refresh` never fits, so that the first `compact` after it is the fit alone."""
    cuts = range(len(events) - BATCH * ROUNDS, len(events), BATCH)
    with Engine(store) as engine:
        ingest_all(engine, events[: cuts[0]])
        seconds = {"first build": timed(engine.refresh)}
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        seconds["fit"] = timed(engine.compact)
        rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        print(f"The fit raised the peak memory by {rise / 1e3:.0f} MB")
        batches = [events[cut : cut + BATCH] for cut in cuts]
        refreshes = [timed(lambda batch=batch: (engine.ingest(batch), engine.compact())) for batch in batches]
    return seconds | {"1,000 events ingested and compacted": median(refreshes[1:])}


def _querying(store, data: peers.Taken, sample: list[int]) -> dict[str, float]:
    random, users = np.random.default_rng(0), data.users[sample].tolist()
    items = data.items[random.choice(data.matrix.indices, len(users))].tolist()
    page = data.items[random.choice(len(data.items), 200, replace=False)].tolist()
    with Recommender(store) as shop:
        return {
            "recommend": per_call(shop.recommend, users),
            "recommend, buy_again": per_call(lambda user: shop.recommend(user, buy_again=True), users),
            "recommend, cart": per_call(
                lambda pair: shop.recommend(*pair), list(zip(users, items, strict=True))
            ),
            "bought_together": per_call(shop.bought_together, items),
            "buy_again": per_call(shop.buy_again, users),
            "rank, 200 items": per_call(lambda user: shop.rank(page, user), users),
            "recently_viewed": per_call(shop.recently_viewed, users),
            "bestsellers, 7 days": per_call(shop.bestsellers, [7] * 100),
            "audience": per_call(shop.audience, items[:3], passes=2),
        }


def main(name: str = "Complete Journey", against: str = "peers") -> None:
    events = SETS[name]()
    with scratch() as store:
        _writing(store, events[:20_000])  # loads the kernels
    with scratch() as store:
        seconds = _writing(store, events)
        data = peers.taken(events)
        sample = (
            np.random.default_rng(0)
            .choice(np.flatnonzero(data.matrix.getnnz(axis=1)), 300, replace=False)
            .tolist()
        )
        seconds |= _querying(store, data, sample)
    if against == "peers":
        for peer, prepare in (("similaripy", peers.similaripy_fit), ("implicit", peers.implicit_fit)):
            fit = prepare(data.matrix)
            seconds[f"{peer}: refit"] = min(timed(fit), timed(fit))
        model, histories = peers.implicit_model(data.matrix), data.matrix.astype(np.float64)
        seconds["implicit: recommend"] = per_call(
            lambda user: model.recommend(user, histories[user], N=10), sample
        )
    for work, each in seconds.items():
        print(f"{work:<40}{duration(each)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
