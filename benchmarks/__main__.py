"""The speed table: `python -m benchmarks [CASE...]`. Each case runs in a process of its own."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.speed import building, files, querying, serving, streaming
from benchmarks.speed.measure import Row, hardware

CASES = {
    "build-retail": partial(building.against_peers, "Online Retail"),
    "build-journey": partial(building.against_peers, "Complete Journey"),
    "build-dense": partial(building.against_peers, "dense ratings"),
    "build-sparse": building.sparse_shops,
    "recommend-retail": partial(querying.in_python, "Online Retail"),
    "recommend-journey": partial(querying.in_python, "Complete Journey"),
    "command": querying.command,
    "import-retail": partial(files.importing, "Online Retail"),
    "import-journey": partial(files.importing, "Complete Journey"),
    "import-sparse": partial(files.importing, "sparse shop"),
    "backlog-journey": partial(streaming.backlog, "Complete Journey"),
    "backlog-sparse": partial(streaming.backlog, "sparse shop / 10"),
    "freshness": streaming.freshness,
    "http-journey": partial(serving.under_traffic, "Complete Journey"),
    "http-sparse": partial(serving.under_traffic, "sparse shop"),
    "workers": serving.list_memory,
}


def main(chosen: list[str]) -> None:
    if unknown := set(chosen) - set(CASES):
        sys.exit(f"no case {min(unknown)}; there are {', '.join(CASES)}")
    print(hardware(), "", Row.heading(), sep="\n", flush=True)
    for name in chosen or CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(*pool.submit(CASES[name]).result(), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
