"""Full builds, refreshes, and how both grow with the data."""

import gc
import resource
from importlib.util import find_spec
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd
import psutil

from benchmarks.speed import peers
from benchmarks.speed.measure import COSINE, SETS, Row, duration, faster, scratch, timed
from streamcf import Engine, Recommender
from streamcf.model.model import Model

BATCH, ROUNDS = 1_000, 9


class Build(NamedTuple):
    neighbours: float
    first: float
    refresh: float
    bytes_per_event: float
    trickle_share: float  # of the first compaction's bytes, written for one event
    peak_bytes: int  # of the process, the events' frame included
    held_bytes: int
    restart: float
    pair_work: float
    events: int
    rows: list[Row]


def against_peers(name: str) -> list[Row]:
    return _build(name).rows


def sparse_shops() -> list[Row]:
    small, large = _build("sparse shop / 10"), _build("sparse shop")
    growth = [
        Row(
            f"Ten times the data: {what}",
            "sparse shop",
            spell(each(large)),
            f"a tenth, {spell(each(small))}",
            each(large) / each(small),
        )
        for what, each, spell in (
            (
                "time per unit of pair work",
                lambda build: build.neighbours / build.pair_work,
                lambda value: f"{value * 1e9:.2g} ns",
            ),
            (
                "memory per event",
                lambda build: build.held_bytes / build.events,
                lambda value: f"{value:.0f} B",
            ),
            ("restart time per event", lambda build: build.restart / build.events, duration),
        )
    ]
    return small.rows + large.rows + growth


def _build(name: str) -> Build:
    events = SETS[name]()
    cuts = range(len(events) - BATCH * ROUNDS, len(events), BATCH)
    history, batches = events[: cuts[0]], [events[cut : cut + BATCH] for cut in cuts]
    _load_kernels(events)
    with scratch() as store:
        build = _ours(store, history, batches)
        data = peers.taken(events)
        with Recommender(store) as shop:
            peers.assert_same_lists(shop, data)
    peer, refit = peers.fastest_refit(data.matrix)
    refresh = "1,000 events ingested, compacted and on disk"
    rows = [
        faster(refresh, name, build.refresh, f"{peer} refit", refit),
        faster("Neighbours of a full build", name, build.neighbours, peer, refit),
        faster("First `compact()`, writes included", name, build.first, peer, refit),
        Row("Written per event, in batches of 1,000", name, f"{build.bytes_per_event:,.0f} B"),
        Row("Written for a single event", name, f"{build.trickle_share:.2%} of the model"),
    ]
    if name == "Online Retail" and find_spec("rtrec"):
        partial_fit = median(peers.rtrec_partial_fits(history, batches[:3]))
        rows.insert(1, faster(refresh, name, build.refresh, "rtrec partial fit", partial_fit))
    if name == "Complete Journey":
        rows.append(Row("Peak memory, the input included", name, f"{build.peak_bytes / 1e9:.2f} GB"))
    return build._replace(rows=rows)


def _load_kernels(events: pd.DataFrame) -> None:
    with scratch() as store, Engine(store, COSINE) as engine:
        for part in (events[:20_000], events[20_000:20_020], events[20_020:20_040]):
            engine.ingest(part)
            engine.compact()


def ingest_all(engine: Engine, history: pd.DataFrame) -> None:
    for first in range(0, len(history), 500_000):
        engine.ingest(history[first : first + 500_000])


def _first_build(engine: Engine) -> tuple[float, float]:
    """The seconds of the first compaction, and of its neighbour computation."""
    spent, refresh = [], Model.refresh

    def timed_refresh(*arguments):
        result = []
        spent.append(timed(lambda: result.append(refresh(*arguments))))
        return result[0]

    with patch.object(Model, "refresh", timed_refresh):
        return timed(engine.compact), spent[0]


def _ours(store, history: pd.DataFrame, batches: list[pd.DataFrame]) -> Build:
    process = psutil.Process()

    def written(events) -> tuple[float, int]:
        before = shop.status()["bytes_written"]
        seconds = timed(lambda: (engine.ingest(events), engine.compact()))
        return seconds, shop.status()["bytes_written"] - before

    gc.collect()
    before = process.memory_info().rss
    with Engine(store, COSINE) as engine, Recommender(store) as shop:
        ingest_all(engine, history)
        event_bytes = shop.status()["bytes_written"]
        builds = [_first_build(engine)]
        model_bytes = shop.status()["bytes_written"] - event_bytes
        rounds = [written(batch) for batch in batches[:-1]]
        singles = [written(batches[-1][row : row + 1])[1] for row in range(10)]
        written(batches[-1][10:])
        held, peak = (
            process.memory_info().rss - before,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        )
    restart = timed(lambda: Engine(store).close())
    while peers.may_try_again([seconds for seconds, _ in builds]):
        with scratch() as another, Engine(another, COSINE) as engine:
            ingest_all(engine, history)
            builds.append(_first_build(engine))
    first, neighbours = map(min, zip(*builds, strict=True))
    lengths = peers.taken(history).matrix.getnnz(axis=1).astype(float)
    return Build(
        neighbours,
        first,
        median(seconds for seconds, _ in rounds),
        sum(size for _, size in rounds) / (BATCH * len(rounds)),
        sum(singles) / len(singles) / model_bytes,
        peak,
        held,
        restart,
        lengths @ lengths,
        len(history),
        [],
    )
