"""What a large store costs: `python -m benchmarks.scale memory`, or `... large [EVENTS]`.

`--cosine` measures a single binary cosine model in place of the built-in ones. Each step runs in a process
of its own, so that its memory is its own.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from scipy.sparse import csr_array

from benchmarks.speed.measure import COSINE, M, duration, hardware, scratch, timed
from streamcf import Engine, Recommender

BATCH = 500_000
START, YEAR = 1_704_067_200, 365 * 86_400
SAMPLE = 200  # lists to compare with brute force


def purchases(events: int, per_user: int, items: int) -> Iterator[pa.Table]:
    """A year's purchases. Users come at random, and mostly buy from an aisle of their own of 100 items."""
    for first in range(0, events, BATCH):
        random, places = np.random.default_rng(first), np.arange(first, min(first + BATCH, events))
        user = places if per_user == 1 else random.integers(events // per_user, size=len(places))
        visit = np.where(random.random(len(places)) < 0.7, user * 0.618034 % 1, random.random(len(places)))
        aisle = (visit**2 * (items // 100)).astype(np.int64)
        item = aisle * 100 + (random.random(len(places)) ** 2 * 100).astype(np.int64)
        kind = pa.DictionaryArray.from_arrays(np.zeros(len(places), np.int8), ["purchase"])
        yield pa.table({"type": kind, "user": user, "item": item, "time": START + YEAR * places // events})


def apart(step, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(step, *arguments).result()


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def build(store: Path, config: dict, *shape: int) -> dict[str, float]:
    with Engine(store, config) as engine:
        ingest = sum(timed(lambda batch=batch: engine.ingest(batch)) for batch in purchases(*shape))
        return {
            "ingest": ingest,
            "first compaction": timed(engine.compact),
            "peak GB, building": peak_gigabytes(),
        }


def restart(store: Path, *shape: int) -> dict[str, float]:
    """Until an event that came after the restart is in the lists; then some refreshes of 1,000 events."""
    more, began = next(purchases(*shape)), time.perf_counter()
    with Engine(store) as engine:
        engine.ingest(more[:1])
        engine.refresh()
        figures = {"restart": time.perf_counter() - began, "resident": psutil.Process().memory_info().rss}
        rounds = [
            timed(lambda first=first: (engine.ingest(more[first : first + 1_000]), engine.refresh()))
            for first in range(0, 5_000, 1_000)
        ]
    return figures | {"refresh": float(np.median(rounds)), "peak GB, restarted": peak_gigabytes()}


def query(store: Path, events: int, per_user: int, items: int) -> dict[str, float]:
    """Also compares lists with cosines from the whole matrix. The refreshes only repeated its entries."""
    with Recommender(store) as shop:
        shop.recommend(0)
        cold, warm = (timed(lambda: [shop.recommend(user) for user in range(1, 501)]) / 500 for _ in range(2))
        pairs = [
            (each["user"].to_numpy(), each["item"].to_numpy()) for each in purchases(events, per_user, items)
        ]
        user, item = (np.concatenate(column, dtype=np.int32) for column in zip(*pairs, strict=True))
        del pairs
        matrix = csr_array((np.ones(events, np.float32), (user, item)))
        matrix.data[:] = 1
        columns = matrix.T.tocsr()
        counts, differing = np.diff(columns.indptr).astype(float), 0
        for chosen in np.random.default_rng(0).choice(item, SAMPLE).tolist():
            row = columns[[chosen]] @ matrix
            weights = row.data / np.sqrt(counts[chosen] * counts[row.indices])
            others = {str(other): weight for other, weight in zip(row.indices, weights, strict=True)}
            del others[str(chosen)]
            best = sorted(others, key=lambda other: (-np.floor(others[other] * 1e6 + 0.500001), other))[:M]
            found = dict(shop.neighbors(chosen))
            differing += list(found) != best or not np.allclose([*found.values()], [*map(others.get, best)])
    return {"first recommend": cold, "warm recommend": warm, f"of {SAMPLE} lists, differing": differing}


def large(config: dict, events: int) -> None:
    runs = []
    for size in (events // 10, events):
        shape = size, 10, size // 100
        with scratch() as store:
            figures = apart(build, store, config, *shape) | apart(restart, store, *shape)
            figures["disk GB"] = sum(path.stat().st_size for path in store.rglob("*")) / 1e9
            runs.append(figures | apart(query, store, *shape))
    print(f"| Step | {events // 10:,} events | {events:,} events |\n|---|---|---|")
    for step in [step for step in runs[0] if step != "resident"]:
        spell = "{:.3g}".format if "GB" in step or "lists" in step else duration
        print(f"| {step} | {' | '.join(spell(run[step]) for run in runs)} |")


def memory(config: dict) -> None:
    """The growth between two stores over the same 5,000 items, whose lists are full in both."""
    config = config | {"compaction": {"memory_budget_mb": 16}}
    for what, per_user, sizes in (
        ("event", 10, (2_000_000, 6_000_000)),
        ("visitor", 1, (1_000_000, 4_000_000)),
    ):
        resident = []
        for events in sizes:
            with scratch() as store:
                apart(build, store, config, events, per_user, 5_000)
                resident.append(apart(restart, store, events, per_user, 5_000)["resident"])
        growth = (resident[1] - resident[0]) / (sizes[1] - sizes[0])
        print(f"{growth:.0f} bytes for each {what}, from {sizes[0]:,} to {sizes[1]:,} events", flush=True)


if __name__ == "__main__":
    task, *rest = [word for word in sys.argv[1:] if word != "--cosine"] or [""]
    models = {"models": COSINE["models"]} if "--cosine" in sys.argv else {}
    if task not in ("memory", "large"):
        sys.exit(__doc__)
    print(hardware(), flush=True)
    memory(models) if task == "memory" else large(models, int(float(rest[0])) if rest else 10**8)
