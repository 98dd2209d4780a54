"""Compiling every kernel once after an install, so that none holds up a compaction or a query later.

Numba compiles a kernel for the types that it is called with, one kernel at a time in each process. So
several processes each rehearse a part of the product, and leave the machine code in Numba's cache.
"""

import logging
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

from streamcf.kernels.jit import kernel
from streamcf.kernels.threads import usable_cores

# The functions of `streamcf.rehearsal`. Those of one stage have few kernels in common, and the longest
# come first.
STAGES = (("exact_sums", "ranking", "events", "rounded_sums", "basket_lists"), ("learned_weights", "shop"))
_PACKAGE = Path(__file__).parents[1]

_log = logging.getLogger(__name__)


@kernel
def _probe() -> None:
    """Its cache is where those of the other kernels are."""


@cache
def compile_kernels() -> bool:
    """Returns at once if that was done for this code and processor.

    If it cannot be done, it returns False, and each kernel is compiled when it is first needed.
    """
    folder = _probe.stats.cache_path  # type: ignore[attr-defined]
    if folder is None:
        return False
    done = Path(folder, f"compiled-{_fingerprint()}.nbi")  # named like a part of the cache, to go with it
    try:
        if not done.exists():
            with FileLock(Path(folder, "compiling.lock")):
                if not done.exists():
                    _rehearse()
                    done.touch()
    except OSError as error:
        _log.warning("Could not compile the kernels ahead of time: %s", error)
        return False
    return True


def _fingerprint() -> str:
    """Of all that Numba's cache depends on."""
    sources = [(stat.st_mtime, stat.st_size) for stat in map(os.stat, sorted(_PACKAGE.glob("*/**/*.py")))]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return xxh3_64_hexdigest(repr((sources, processor, sys.version, numba.__version__)).encode())


def _rehearse() -> None:
    from tqdm import tqdm

    title, layout = "Compiling kernels, once after an install", "{desc}: {bar} {n}/{total} {elapsed}"
    pool = ThreadPoolExecutor(usable_cores())
    try:
        with tqdm(desc=title, total=sum(map(len, STAGES)), bar_format=layout) as progress:
            for stage in STAGES:
                for ended in as_completed([pool.submit(_run, part) for part in stage]):
                    ended.result()
                    progress.update()
    finally:
        pool.shutdown(cancel_futures=True)


def _run(part: str) -> None:
    paths = list(map(str, sys.path))
    script = f"import sys; sys.path[:] = {paths!r}; from streamcf import rehearsal; rehearsal.{part}()"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if ended.returncode:
        raise ChildProcessError(ended.stderr.strip().rpartition("\n")[2] or f"exit code {ended.returncode}")
