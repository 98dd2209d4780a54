"""The HTTP server: recommendations at rest and while events are posted, and its workers' memory."""

import http.client
import multiprocessing
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

import pandas as pd
import psutil

from benchmarks.speed.building import ingest_all
from benchmarks.speed.measure import SETS, STREAMCF, Row, duration, scratch
from streamcf import Engine, Recommender
from tests.local_kafka import free_ports

RATE, POST = 2_000, 100  # events a second, and in one request
POSTERS = 4  # connections, so that one slow answer does not hold back the traffic
ROUNDS, SECONDS = 3, 8
ROUND_EVENTS = (2 * SECONDS + 4) * RATE
MOST_USERS = 20_000

SCRIPT = """
users = {%s}
request = function() return wrk.format("GET", "%s?user=" .. users[math.random(#users)]) end
done = function(summary, latency)
  print("figures", summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99))
end
"""


class Load(NamedTuple):
    rate: float
    median: float
    p99: float


def under_traffic(name: str) -> list[Row]:
    if not shutil.which("wrk"):
        return [Row("HTTP recommendations", name, "not measured: it needs `wrk`")]
    events = SETS[name]()
    cut = len(events) - ROUNDS * ROUND_EVENTS
    with scratch() as folder:
        with Engine(folder / "store") as engine:
            ingest_all(engine, events[:cut])
        return measure_traffic(name, folder / "store", users_of(events[:cut]), events[cut:])


def users_of(events: pd.DataFrame) -> list[str]:
    return events.user.drop_duplicates().sample(frac=1, random_state=0)[:MOST_USERS].astype(str).tolist()


def measure_traffic(name: str, store: Path, users: list[str], later: pd.DataFrame) -> list[Row]:
    """Rest and traffic take turns, since the machine's speed drifts. Each figure is the rounds' median."""
    rounds, compacting = [], []
    with Recommender(store) as shop:
        compactions = shop.status()["compactions"]
        with server("run", "--store", store) as (port, _):
            while shop.status()["compactions"] == compactions:  # the writer derives its statistics first
                time.sleep(0.1)
            ask = partial(load, store.parent, port, users=users, seconds=SECONDS)
            for first in range(0, len(later), ROUND_EVENTS):
                while shop.status()["pending_since"]:
                    time.sleep(0.1)
                ask("/v1/recommend")
                idle = ask("/v1/recommend")
                with posting(port, later[first : first + ROUND_EVENTS]):
                    rounds.append((idle, ask("/v1/recommend"), ask("/healthz", seconds=SECONDS // 2)))
                    compacting.append(shop.status()["compaction_seconds"])
    idle, busy, health = (Load(*map(median, zip(*kind, strict=True))) for kind in zip(*rounds, strict=True))
    work, rate = f"`recommend` over HTTP at {RATE:,} events/s", f"{busy.rate:,.0f}/s"
    return [
        Row(work, name, rate, f"at rest, {idle.rate:,.0f}/s", busy.rate / idle.rate),
        Row(work, name, rate, f"`/healthz`, {health.rate:,.0f}/s", busy.rate / health.rate),
        Row(
            "Its 99th percentile",
            name,
            duration(busy.p99),
            f"the median at rest, {duration(idle.median)}",
            busy.p99 / idle.median,
        ),
        Row("A compaction meanwhile", name, duration(median(compacting))),
    ]


def list_memory() -> list[Row]:
    events = SETS["Complete Journey"]()
    with scratch() as folder:
        with Engine(folder / "store") as engine:
            ingest_all(engine, events)
        return measure_memory(folder / "store", users_of(events))


def measure_memory(store: Path, users: list[str]) -> list[Row]:
    """What serving adds to the workers' proportional set size, beyond holding every user's history.

    Each worker has a port of its own, so that each is sure to be asked about every user.
    """
    grown = []
    for workers in (1, 4):
        with ExitStack() as stack:
            servers = [stack.enter_context(server("serve", "--store", store)) for _ in range(workers)]
            sizes = []
            for path in ("/v1/recently-viewed", "/v1/recommend"):
                for port, _ in servers:
                    _ask_for_each(port, path, users)
                sizes.append(sum(_memory(process) for _, process in servers))
            grown.append(sizes[1] - sizes[0])
    one, four = (f"{each / 1e6:.0f} MB" for each in grown)
    work = "Memory that four workers take to answer every user"
    return [Row(work, "Complete Journey", four, f"one worker, {one}", grown[1] / grown[0])]


def get(connection: http.client.HTTPConnection, path: str, parameters: dict) -> None:
    connection.request("GET", f"{path}?{urlencode(parameters, doseq=True)}")
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200 and body, body


def _ask_for_each(port: int, path: str, users: list[str]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for user in users:
        get(connection, path, {"user": user})


def _memory(process: psutil.Process) -> int:
    return sum(each.memory_full_info().pss for each in process.children())


@contextmanager
def server(*arguments) -> Iterator[tuple[int, psutil.Process]]:
    port = free_ports(1)[0]
    command = list(map(str, [*STREAMCF, *arguments, "--port", port]))
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, "the server has ended"
                time.sleep(0.1)
            yield port, process
        finally:
            process.terminate()


def _is_ready(port: int) -> bool:
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def load(folder: Path, port: int, path: str, users: list[str], seconds: int) -> Load:
    (folder / "users.lua").write_text(SCRIPT % (", ".join(map(repr, users)), path))
    options = ["-t1", "-c4", f"-d{seconds}s", "-s", folder / "users.lua"]
    report = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{port}"], text=True)
    assert "Non-2xx" not in report, report
    rate, median, p99 = map(float, re.search(r"figures(.*)", report)[1].split())
    return Load(rate, median / 1e6, p99 / 1e6)


@contextmanager
def posting(port: int, events: pd.DataFrame) -> Iterator[None]:
    spelled = events.astype({"user": str, "item": str})
    bodies = [
        spelled[first : first + POST].to_json(orient="records", date_format="iso")
        for first in range(0, len(events), POST)
    ]
    context = multiprocessing.get_context("fork")
    stop = context.Event()
    poster = context.Process(target=_post, args=(port, bodies, stop))
    poster.start()
    time.sleep(3)
    try:
        yield
    finally:
        stop.set()
        poster.join()
    assert poster.exitcode == 0, "the events were not all posted on time"


def _post(port: int, bodies: list[str], stop) -> None:
    with ThreadPoolExecutor(POSTERS) as pool:
        list(pool.map(partial(_post_share, port, bodies, stop), range(POSTERS)))


def _post_share(port: int, bodies: list[str], stop, share: int) -> None:
    connection, began = http.client.HTTPConnection("127.0.0.1", port), time.monotonic()
    for number, body in list(enumerate(bodies))[share::POSTERS]:
        early = began + number * POST / RATE - time.monotonic()
        assert early > -2, "posting has fallen behind"
        if stop.wait(early):
            return
        connection.request("POST", "/v1/events", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.status == 200 and response.read()
    raise AssertionError("the events ran out")
