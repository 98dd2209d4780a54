"""Ten million events over fixed users and items, with retention on: do memory and disk stay level?"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from streamcf import Engine, Recommender
from streamcf.admin.verify import verify

USERS, ITEMS, BATCH = 50_000, 10_000, 50_000
START = 1_600_000_000  # one event a second from here on
KINDS = {"view": 0.4, "purchase": 0.3, "rating": 0.2, "return": 0.05, "unrate": 0.05}


def batch(random: np.random.Generator, first: int) -> pa.Table:
    return pa.table(
        {
            "type": random.choice(list(KINDS), BATCH, p=list(KINDS.values())),
            "user": (USERS * random.random(BATCH) ** 1.5).astype(int),
            "item": (ITEMS * random.random(BATCH) ** 3).astype(int),
            "value": random.integers(1, 6, BATCH),
            "time": START + first + np.arange(BATCH),
        }
    )


def disk_bytes(store: Path) -> int:
    while True:
        try:
            return sum(path.stat().st_size for path in store.rglob("*"))
        except FileNotFoundError:  # RocksDB merged it away meanwhile
            continue


def main(events: int = 10_000_000) -> int:
    random, samples = np.random.default_rng(0), []
    print("| Events sent | Standing | Memory, mean and most | Disk, mean and most |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        with Engine(folder, {"events": {"retention": 500_000}}) as engine, Recommender(folder) as shop:
            for first in range(0, events, BATCH):
                engine.ingest(batch(random, first))
                engine.refresh()
                samples.append((psutil.Process().memory_info().rss, disk_bytes(Path(folder))))
                if (first + BATCH) % (events // 5) == 0:
                    sizes = [f"{each.mean():.0f}, {each.max():.0f} MB" for each in np.array(samples).T / 1e6]
                    print(
                        f"| {first + BATCH:,} | {shop.status()['events']:,} | {' | '.join(sizes)} |",
                        flush=True,
                    )
                    samples = []
        lists, differences = verify(folder)
    print(f"\nverify: {lists:,} lists, {len(differences)} differences")
    return len(differences) > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
