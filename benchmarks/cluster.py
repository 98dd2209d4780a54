"""Builders and replicas as separate processes; each replica must end as a single process does.

    python -m benchmarks.cluster [FILE] [--seed 0]

Three builders and two replicas follow the first half of the file (by default Online Retail). While the second
half streams in, one builder is killed, one is paused past its session timeout and resumed, and one is added;
then each of the three Apache Kafka brokers is killed in turn.
The replicas are queried over HTTP all along, and compared with a single process after each half.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
import tomli_w

from benchmarks.trials import contents, differing, slices
from streamcf import Engine, Recommender
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import StoreError
from streamcf.kafka.positions import summed_offsets
from streamcf.kafka.producer import EventProducer
from streamcf.kernels.precompile import compile_kernels
from streamcf.store.view import View
from tests.local_kafka import LocalKafka, free_ports

SHARDS = 12
SESSION_SECONDS = 6  # the least that brokers allow by default
PATIENCE = 300  # seconds, for any one step


class Cluster:
    """`streamcf run` processes, each with a store named after it."""

    def __init__(self, folder: Path, brokers: LocalKafka) -> None:
        self.folder, self.config = folder, folder / "cluster.toml"
        self.brokers = brokers
        self.topic = brokers.create_topic(partitions=4)
        self.processes: dict[str, subprocess.Popen] = {}
        self.urls: dict[str, str] = {}
        sections = {
            "kafka": {"brokers": brokers.address, "topics": [self.topic], "timeout": 20},
            "cluster": {
                "model_topic": f"{self.topic}-model",
                "shares": SHARDS,
                "session_timeout": SESSION_SECONDS,
            },
        }
        self.config.write_text(tomli_w.dumps(sections))

    def start(self, name: str, role: str, *flags: str) -> subprocess.Popen:
        if role == "replica":
            port = free_ports(1)[0]
            flags, self.urls[name] = (*flags, "--port", str(port)), f"http://127.0.0.1:{port}"
        line = [sys.executable, "-m", "streamcf", "run", "--role", role, "--config", self.config, *flags]
        with open(self.folder / f"{name}.log", "a") as log:
            self.processes[name] = subprocess.Popen(
                [*line, "--store", self.folder / name], stdout=log, stderr=log
            )
        return self.processes[name]

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self) -> None:
        for process in self.processes.values():
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()

    def head(self, name: str):
        with closing(View(self.folder / name)) as view:
            return view.head

    def wait(self, what: str, condition, meanwhile=lambda: time.sleep(0.25)) -> float:
        """Gives the seconds that it took."""
        began = time.monotonic()
        while True:
            try:
                if condition():
                    return round(time.monotonic() - began, 1)
            except StoreError, httpx.TransportError:  # not there yet
                pass
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{name} ended:\n{(self.folder / f'{name}.log').read_text()[-3000:]}")
            if time.monotonic() - began > PATIENCE:
                logs = [
                    f"{name}:\n{(self.folder / f'{name}.log').read_text()[-1500:]}" for name in self.processes
                ]
                raise RuntimeError("\n".join([f"waited in vain for this: {what}", *logs]))
            meanwhile()

    def divided_among(self, builders: list[str]) -> bool:
        counts = [self.head(name).gauges.get("shares", 0) for name in builders]
        return sum(counts) == SHARDS and min(counts) >= SHARDS // len(builders)

    def ready(self) -> bool:
        return all(httpx.get(f"{url}/readyz", timeout=60).status_code == 200 for url in self.urls.values())

    def settled(self, offsets: int) -> bool:
        """Whether each replica has these many records, and the lists that come of them."""
        return all(
            summed_offsets(head.positions) == offsets
            and head.pending_since is None
            and [each.covered for each in head.membership.received.values() if each.exact]
            == [offsets] * SHARDS
            for head in map(self.head, self.urls)
        )

    def compare(self) -> dict:
        """Compare each replica with a single process that has read the same topic."""
        if self.start("single", "single", "--until-caught-up").wait(PATIENCE):
            raise RuntimeError((self.folder / "single.log").read_text())
        del self.processes["single"]
        offsets = summed_offsets(self.head("single").positions)
        self.wait("the replicas have settled", lambda: self.settled(offsets))
        counts, lists = contents(self.folder / "single")
        report = counts | {"lists": sum(map(bool, lists.values()))}
        for name in self.urls:
            own_counts, own = contents(self.folder / name)
            found, expected = self._recommendations_beside_single(name)
            report["recommendations"] = len(expected)
            report[name] = {
                "counts that differ": sum(own_counts[key] != count for key, count in counts.items()),
                "lists that differ": differing(own, lists),
                "recommendations that differ": differing(found, expected),
            }
        return report

    def _recommendations_beside_single(self, name: str) -> tuple[dict, dict]:
        """Fitted weights depend on when they were fitted, so the single process is given the replica's."""
        rankers = None
        while rankers != self.head(name).rankers:  # a builder may fit new ones meanwhile
            rankers = self.head(name).rankers
            found = recommendations(self.folder / name)
        engine = Engine(self.folder / "single")
        with engine._writer.live.transaction():
            engine._writer.live.database.head.rankers = rankers
        engine.close(settle=False)
        return found, recommendations(self.folder / "single")


def recommendations(store: Path) -> dict:
    with Recommender(store) as shop:
        return {
            user: [((each.item, each.source), each.score) for each in shop.recommend(user)]
            for user in shop.users()
        }


@contextmanager
def querying(urls: list[str], users: list[str], items: list[str], seed: int):
    """Ask the replicas until the block ends; counts the outcomes."""
    outcomes, draw, done = Counter(answered=0, failed=0), random.Random(seed), threading.Event()

    def ask() -> None:
        with httpx.Client(timeout=60) as client:
            while not done.wait(0.05):
                path, given = draw.choice(
                    [
                        ("/v1/recommend", {"user": draw.choice(users)}),
                        ("/v1/similar", {"item": draw.choice(items)}),
                        ("/readyz", {}),
                    ]
                )
                try:
                    answered = client.get(draw.choice(urls) + path, params=given).status_code == 200
                except httpx.HTTPError:
                    answered = False
                outcomes["answered" if answered else "failed"] += 1

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        thread.join()


def disturb(cluster: Cluster, send, parts: list, seed: int, broker_kills: int) -> dict:
    """Each fault meets events on their way. Gives the seconds until the shards were published again."""
    killed, paused, spared = random.Random(seed).sample(["builder-1", "builder-2", "builder-3"], 3)
    brokers, everyone = cluster.brokers, [paused, spared, "builder-4"]

    victims = brokers.brokers[:broker_kills]

    def kill_broker(number: int) -> None:
        brokers.stop(True, number)
        send(waiting.pop(0))  # acknowledged once its partitions have new leaders
        brokers.start()
        brokers.wait_until_in_sync()

    faults = [
        ("builder killed", lambda: cluster.kill(killed), [paused, spared]),
        ("builder paused", lambda: cluster.processes[paused].send_signal(signal.SIGSTOP), [spared]),
        ("builder resumed", lambda: cluster.processes[paused].send_signal(signal.SIGCONT), [paused, spared]),
        ("builder added", lambda: cluster.start("builder-4", "builder"), everyone),
        *((f"broker {number} killed", partial(kill_broker, number), everyone) for number in victims),
    ]

    def trickle() -> None:
        time.sleep(1)
        if waiting:
            send(waiting.pop(0))

    waits = {}
    for at, (what, fault, builders) in enumerate(faults):
        waiting = parts[at * len(parts) // len(faults) : (at + 1) * len(parts) // len(faults)]
        send(waiting.pop(0))
        time.sleep(random.Random(seed + at).uniform(0, 1.5))  # into the compaction or the publishing
        began = time.monotonic()
        fault()
        cluster.wait(what, partial(cluster.divided_among, builders), trickle)
        waits[what] = round(time.monotonic() - began, 1)
        for part in waiting:
            send(part)
    return waits


def try_cluster(brokers: LocalKafka, path: Path, seed: int, folder: Path, broker_kills: int = 3) -> dict:
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(folder, brokers)))
        producer = stack.enter_context(EventProducer(KafkaConfig(timeout=20), brokers.address, cluster.topic))
        parts, builders = slices(path, 64), ["builder-1", "builder-2", "builder-3"]
        compile_kernels()
        for name in (*builders, "replica-1", "replica-2"):
            cluster.start(name, name.partition("-")[0])
        producer.send(parts[0])
        cluster.wait("the replicas are ready", lambda: cluster.divided_among(builders) and cluster.ready())
        with Recommender(folder / "replica-1") as shop:
            users, items = shop.users(), shop.items()
        with querying(list(cluster.urls.values()), users, items, seed) as queries:
            for part in parts[1 : len(parts) // 2]:
                producer.send(part)
            calm = cluster.compare()
            waits = disturb(cluster, producer.send, parts[len(parts) // 2 :], seed, broker_kills)
            disturbed = cluster.compare()
    differences = [
        count for each in (calm, disturbed) for name in cluster.urls for count in each[name].values()
    ]
    return {
        "undisturbed": calm,
        "seconds until the shards were published again": waits,
        "disturbed": disturbed,
        "queries": dict(queries),
        "passed": not any(differences)
        and disturbed["events"] == sum(map(len, parts))
        and queries["answered"] > 0 == queries["failed"],
    }


def main() -> int:
    from benchmarks.datasets import DATA

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=DATA / "online-retail" / "online_retail.csv.gz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it for inspection")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="streamcf-cluster-") as scratch:
        folder = options.keep or Path(scratch)
        with LocalKafka(folder / "brokers", brokers=3) as brokers:
            report = try_cluster(brokers, options.file, options.seed, folder)
    print(json.dumps(report, indent=2))
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
