"""What a builder costs alone and as one of four, and what a replica costs, on a generated stream.

    python -m benchmarks.sizing [--events 10000000] [--builders 4]

Each member runs by itself, in a process of its own, on one thread; times are that process's CPU seconds.
A builder is measured in two ways. It takes the whole stream from an empty store, in fifty compactions.
And it starts from a store with all but the last events and builds its shards; the rest then arrives in steps,
each followed by a compaction, and every changed list is encoded as its record. Kafka's client is left out.
"""

import argparse
import json
import multiprocessing
import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.datasets import sparse_shop
from streamcf import Engine
from streamcf.cluster.installer import Installer
from streamcf.cluster.messages import Codec
from streamcf.cluster.outbox import Outbox
from streamcf.config.cluster import ClusterConfig
from streamcf.events.batch import Batch
from streamcf.events.parse import Records
from streamcf.events.tables import from_frame
from streamcf.kafka.feed import Chunk

SHARDS = ClusterConfig().shares
CODEC = Codec("model", "0" * 16, "0" * 16)
STEPS, STEP_EVENTS, PARTS = 10, 5_000, 50


class Meter(Counter):
    @contextmanager
    def cpu(self, name: str):
        began = time.process_time()
        yield
        self[f"{name} s"] += time.process_time() - began


def settings(role: str) -> dict:
    return {"cluster": {"role": role}, "compaction": {"threads": 1}}


def megabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def prepare(folder: Path, events: int) -> dict:
    """A store of all but the last steps' events, and those in a file."""
    frame, meter = sparse_shop(events / 2e7), Meter()
    early = len(frame) - min(STEPS * STEP_EVENTS, len(frame) // 10)
    frame.to_pickle(folder / "stream")
    frame[early:].to_pickle(folder / "steps")
    engine = Engine(folder / "seed", settings("builder"))
    for first in range(0, early, 150_000):
        with meter.cpu("ingest"):
            engine.ingest_batch(from_frame(frame[first : min(first + 150_000, early)]))
    engine.close(settle=False)
    counts = {"events": len(frame), "users": frame.user.nunique(), "items": frame.item.nunique()}
    return counts | meter | {"disk MB": megabytes_in(folder / "seed")}


def opened(folder: Path, role: str, meter: Meter) -> Engine:
    shutil.rmtree(folder / "store", ignore_errors=True)
    shutil.copytree(folder / "seed", folder / "store")
    meter["idle MB"] = psutil.Process().memory_info().rss / 1e6
    with meter.cpu("open"):
        return Engine(folder / "store", settings(role))


def list_megabytes(engine: Engine) -> float:
    rows = engine._writer.live.updater.models["activity"].lists
    arrays = [*rows.pools, *(each for each in vars(rows).values() if isinstance(each, np.ndarray))]
    return sum(each.nbytes for each in arrays) / 1e6


def closed(engine: Engine, folder: Path, meter: Meter) -> dict:
    meter["list MB"] = list_megabytes(engine)
    meter["list entries"] = int(engine._writer.live.updater.models["activity"].lists.length.sum())
    meter["resident MB"] = psutil.Process().memory_info().rss / 1e6
    engine.close(settle=False)
    return meter | Meter({"disk MB": megabytes_in(folder / "store")})


def batches(path: Path, count: int) -> Iterator[Batch]:
    frame = pd.read_pickle(path)
    return (from_frame(frame.iloc[rows]) for rows in np.array_split(np.arange(len(frame)), count))


def streaming_builder(folder: Path, owned: list[int]) -> dict:
    meter = Meter()
    with tempfile.TemporaryDirectory(dir=folder) as store, Engine(store, settings("builder")) as engine:
        Outbox(engine.shards(), SHARDS).own(owned)
        for batch in batches(folder / "stream", PARTS):
            engine.ingest_batch(batch)
            with meter.cpu("stream compaction"):
                engine.refresh()
        return meter | Meter({"stream list MB": list_megabytes(engine)})


def builder(folder: Path, owned: list[int]) -> dict:
    meter = Meter()
    engine = opened(folder, "builder", meter)
    outbox = Outbox(engine.shards(), SHARDS)
    outbox.own(owned)

    def compact_and_encode(phase: str) -> None:
        with meter.cpu(f"{phase} compaction"):
            engine.refresh()
        with meter.cpu(f"{phase} encoding"):
            changed = outbox.take("activity", outbox.unsent(owned).items["activity"])
            records = [CODEC.encode(body)[1] for _, body in changed]
        meter[f"{phase} lists"] += len(records)
        meter[f"{phase} record MB"] += sum(map(len, records)) / 1e6
        if phase == "first" and len(owned) == SHARDS:
            (folder / "records").write_bytes(pickle.dumps(records))

    compact_and_encode("first")
    for batch in batches(folder / "steps", STEPS):
        with meter.cpu("steps ingest"):
            engine.ingest_batch(batch)
        compact_and_encode("steps")
    return closed(engine, folder, meter)


def replica(folder: Path) -> dict:
    """It installs the single builder's first lists."""
    meter = Meter()
    engine = opened(folder, "replica", meter)
    with meter.cpu("first compaction"):
        engine.refresh()
    installer, waiting = (
        Installer(engine.shards(), CODEC, SHARDS, True),
        pickle.loads((folder / "records").read_bytes()),
    )
    while waiting:
        values = waiting[-20_000:]
        del waiting[-20_000:]
        with meter.cpu("installing"):
            installer.install(Chunk([Records(CODEC.topic, 0, "", range(len(values)), [], values, None)]))
    for batch in batches(folder / "steps", STEPS):
        with meter.cpu("steps ingest"):
            engine.ingest_batch(batch)
        with meter.cpu("steps compaction"):
            engine.refresh()
    return closed(engine, folder, meter)


def warmed(scratch: Path, job, *arguments) -> dict:
    """Run a job on a tiny stream first, so that loading or compiling kernels is not counted."""
    job(scratch / "tiny", *arguments)
    figures = job(scratch / "full", *arguments)
    print(
        job.__name__, *arguments, {name: round(value, 2) for name, value in figures.items()}, file=sys.stderr
    )
    return figures


def alone(job, *arguments) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return {name: round(value, 2) for name, value in pool.submit(job, *arguments).result().items()}


def measure(scratch: Path, events: int, builders: int) -> dict:
    for name, size in (("tiny", 40_000), ("full", events)):
        (scratch / name).mkdir()
        report = {"stream": alone(prepare, scratch / name, size)}

    def both_ways(owned: range) -> dict:
        return alone(warmed, scratch, streaming_builder, [*owned]) | alone(warmed, scratch, builder, [*owned])

    single = report["single builder"] = both_ways(range(SHARDS))
    for at in range(builders):
        report[f"builder {at + 1} of {builders}"] = both_ways(range(at, SHARDS, builders))
    report["replica"] = alone(warmed, scratch, replica)
    phases = [f"{phase} {work} s" for work in ("compaction", "encoding") for phase in ("first", "steps")]
    sums = {name: [name] for name in ("stream compaction s", "stream list MB", *phases, "list MB")} | {
        "compaction": phases[:2],
        "compaction and encoding": phases,
    }
    report["largest builder over the single one"] = {
        name: round(
            max(sum(map(each.get, parts)) for key, each in report.items() if key.startswith("builder"))
            / sum(map(single.get, parts)),
            3,
        )
        for name, parts in sums.items()
    }
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--builders", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="streamcf-sizing-") as scratch:
        print(json.dumps(measure(Path(scratch), options.events, options.builders), indent=2))


if __name__ == "__main__":
    main()
