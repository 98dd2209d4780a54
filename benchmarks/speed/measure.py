"""What the speed cases share: the data, the clock and the table."""

import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import tomli_w

from benchmarks import datasets
from streamcf.kernels.threads import usable_cores

THREADS = usable_cores()
M = 100
STREAMCF = [sys.executable, "-m", "streamcf"]

# The model that the peers compute too. On this scale every rating is a like.
COSINE = {
    "models": {"activity": {"values": "binary", "similarity": "cosine", "score": "sum", "neighbors": M}},
    "events": {"rating_scale": [-10, 10]},
}

SETS = {
    "Online Retail": datasets.online_retail,
    "Complete Journey": datasets.complete_journey,
    "dense ratings": partial(datasets.dense_ratings, seed=11),
    "sparse shop / 10": partial(datasets.sparse_shop, 0.1, seed=11),
    "sparse shop": partial(datasets.sparse_shop, 1.0, seed=11),
}


class Row(NamedTuple):
    work: str
    data: str
    ours: str
    theirs: str = ""
    ratio: float | None = None

    @staticmethod
    def heading() -> str:
        return "| Work | Data | streamcf | Against | Ratio |\n|---|---|---|---|---|"

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.3g}x"
        return f"| {' | '.join((self.work, self.data, self.ours, self.theirs, ratio))} |"


def faster(work: str, data: str, ours: float, peer: str, theirs: float) -> Row:
    return Row(work, data, duration(ours), f"{peer}, {duration(theirs)}", theirs / ours)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="streamcf-bench-") as folder:
        yield Path(folder)


def hardware() -> str:
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    ]
    processor = models[0].split(":")[1].strip() if models else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {THREADS} cores, {memory:.0f} GB, Python {platform.python_version()}"


def cosine_flags(folder: Path) -> list:
    """What makes a command use `COSINE`."""
    (folder / "cosine.toml").write_text(tomli_w.dumps(COSINE))
    return ["--config", folder / "cosine.toml"]
