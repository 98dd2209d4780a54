"""Recommending, from Python and from the command line."""

import subprocess
import sys
from importlib.util import find_spec
from statistics import median

import numpy as np

from benchmarks.speed import peers
from benchmarks.speed.measure import COSINE, SETS, STREAMCF, Row, duration, faster, scratch, timed
from streamcf import Engine, Recommender

FLOOR = """
import numba, numpy, rocksdict

@numba.njit(cache=True)
def total(values):
    return values.sum()

total(numpy.ones(3))
"""


def per_call(call, arguments: list, passes: int = 5) -> float:
    """The best of a few passes, the first of which warms the caches."""
    return min(timed(lambda: list(map(call, arguments))) for _ in range(passes)) / len(arguments)


def in_python(name: str) -> list[Row]:
    events = SETS[name]()
    data = peers.taken(events)
    sample = (
        np.random.default_rng(0)
        .choice(np.flatnonzero(data.matrix.getnnz(axis=1)), 500, replace=False)
        .tolist()
    )
    model, histories = peers.implicit_model(data.matrix), data.matrix.astype(np.float64)
    implicit = per_call(lambda user: model.recommend(user, histories[user], N=10), sample)
    rows = {user: histories[user] for user in sample}
    bare = per_call(lambda user: model.recommend(user, rows[user], N=10), sample)
    rivals = {"implicit": implicit, "implicit, handed the history": bare}
    if find_spec("lenskit"):
        rivals["LensKit"] = _lenskit_per_call(data, sample[:100])
    table = []
    for label, config in (("`sum`", COSINE), ("the default `blend`", None)):
        with scratch() as store:
            with Engine(store, config) as engine:
                engine.ingest(events)
            with Recommender(store) as shop:
                ours = per_call(shop.recommend, data.users[sample].tolist())
                if config:
                    peers.assert_same_lists(shop, data)
        work = f"`recommend` in Python, {label}"
        table += [faster(work, name, ours, *rival) for rival in rivals.items()]
    return table


def _lenskit_per_call(data: peers.Taken, sample: list[int]) -> float:
    from lenskit import recommend, topn_pipeline

    dataset, scorer = peers.lenskit_parts(data.matrix)
    pipeline = topn_pipeline(scorer())
    pipeline.train(dataset)
    return per_call(lambda user: recommend(pipeline, user, 10), sample, passes=2)


def command() -> list[Row]:
    table = []
    for name in ("Online Retail", "Complete Journey"):
        with scratch() as folder:
            events = SETS[name]()
            with Engine(folder / "store") as engine:
                engine.ingest(events)
            (folder / "floor.py").write_text(FLOOR)
            commands = (
                [*STREAMCF, "recommend", "--store", folder / "store", "--user", events.user.iloc[-1]],
                [sys.executable, folder / "floor.py"],
            )
            runs = [
                [
                    timed(lambda each=each: subprocess.run(each, check=True, capture_output=True))
                    for each in commands
                ]
                for _ in range(10)
            ]
        ours, floor = map(median, zip(*runs[1:], strict=True))
        against = f"rocksdict and one cached kernel, {duration(floor)}"
        table.append(Row("A warm `streamcf recommend`", name, duration(ours), against, ours / floor))
    return table
