"""Compiling every kernel once after an install, so that none holds up a compaction or a query later.

Numba compiles a kernel for the types that it is called with, one kernel at a time in each process. So
several processes each rehearse a part of the product, and leave the machine code in Numba's cache.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from pathlib import Path

import numba
from filelock import FileLock
from llvmlite import binding
from xxhash import xxh3_64_hexdigest

from streamcf.errors import StreamcfError
from streamcf.kernels.jit import kernel
from streamcf.kernels.threads import usable_cores

# The functions of `streamcf.rehearsal`. Those of one stage have few kernels in common, and the longest
# come first.
STAGES = (("exact_sums", "ranking", "events", "rounded_sums", "basket_lists"), ("learned_weights", "shop"))
_PACKAGE = Path(__file__).parents[1]


@kernel
def _probe() -> None:
    """Its cache is where those of the other kernels are."""


@cache
def compile_kernels() -> bool:
    """Returns at once if that was done for this code and processor, and False if no cache can be written."""
    folder = _probe.stats.cache_path  # type: ignore[attr-defined]
    if folder is None:
        return False
    done = Path(folder, f"compiled-{_fingerprint()}.nbi")  # named like a part of the cache, to go with it
    if not done.exists():
        with FileLock(Path(folder, "compiling.lock")):
            if not done.exists():
                _rehearse()
                done.touch()
    return True


def _fingerprint() -> str:
    """Of all that Numba's cache depends on."""
    sources = [(stat.st_mtime, stat.st_size) for stat in map(os.stat, sorted(_PACKAGE.glob("*/**/*.py")))]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return xxh3_64_hexdigest(repr((sources, processor, sys.version, numba.__version__)).encode())


def _rehearse() -> None:
    from tqdm import tqdm

    title = "Compiling kernels, once after an install"
    with (
        tqdm(
            desc=title, total=sum(map(len, STAGES)), bar_format="{desc}: {bar} {n}/{total} {elapsed}"
        ) as progress,
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        for stage in STAGES:
            for ended in as_completed([pool.submit(_run, part) for part in stage]):
                ended.result()
                progress.update()


def _run(part: str) -> None:
    script = f"import sys; sys.path[:] = {sys.path!r}; from streamcf import rehearsal; rehearsal.{part}()"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if ended.returncode:
        raise StreamcfError(f"cannot compile the kernels: {ended.stderr.strip() or ended.returncode}")
