"""Through Kafka: reading a backlog, and freshness."""

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.measure import SETS, STREAMCF, Row, cosine_flags, duration, scratch, timed
from streamcf import Engine, Recommender
from tests.local_kafka import LocalKafka

RATE = 5_000  # events a second

QUIX_COUNT = """
import sys
from quixstreams import Application

def count(event, state):
    state.set("count", state.get("count", 0) + 1)

app = Application(sys.argv[1], consumer_group="count", auto_offset_reset="earliest", state_dir=sys.argv[4],
                  use_changelog_topics=False, loglevel="ERROR")
app.dataframe(app.topic(sys.argv[2])).update(count, stateful=True)
app.run(count=int(sys.argv[3]), collect=False)
"""


def messages(events: pd.DataFrame) -> list[tuple[bytes, bytes]]:
    """Native events, keyed by item so that a count per item needs no repartitioning."""
    spelled = events.astype({"user": str, "item": str})
    lines = spelled.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()
    return list(zip(map(str.encode, spelled["item"]), lines, strict=True))


def producer(address: str):
    from kafka import KafkaProducer

    return KafkaProducer(bootstrap_servers=address, compression_type="lz4", batch_size=2**18, linger_ms=5)


def backlog(name: str) -> list[Row]:
    with scratch() as folder, LocalKafka(folder / "broker") as broker:
        topic, sender, records = (
            broker.create_topic(partitions=4),
            producer(broker.address),
            messages(SETS[name]()),
        )
        for key, value in records:
            sender.send(topic, value, key)
        sender.close()

        def rate(*command) -> float:
            seconds = timed(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))
            return len(records) / seconds

        theirs = rate(sys.executable, "-c", QUIX_COUNT, broker.address, topic, len(records), folder / "quix")
        table, against = [], f"a Quix Streams count, {theirs:,.0f}/s"
        for models, flags in (("binary cosine", cosine_flags(folder)), ("the default models", [])):
            source = ["--brokers", broker.address, "--topic", topic, "--store", folder / models]
            began = time.time()
            ours = rate(*STREAMCF, "run", "--until-caught-up", *source, *flags)
            with Recommender(folder / models) as shop:
                assert shop.status()["events"] == len(records)
                listed = len(records) / (shop.status()["compacted_at"] - began)
            table.append(
                Row(f"`run --until-caught-up`, {models}", name, f"{ours:,.0f}/s", against, ours / theirs)
            )
    work = "The same until the lists are ready, before the fit"
    return [*table, Row(work, name, f"{listed:,.0f}/s", against, listed / theirs)]


@contextmanager
def started(*command) -> Iterator[None]:
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def _trickle(address: str, topic: str, records: list[tuple[bytes, bytes]], stop) -> None:
    sender, began = producer(address), time.monotonic()
    for first in range(0, len(records), 50):
        if stop.wait(began + first / RATE - time.monotonic()):
            break
        for key, value in records[first : first + 50]:
            sender.send(topic, value, key)
    sender.close()


@contextmanager
def busy_shop(name: str, seconds: int) -> Iterator[tuple[Path, LocalKafka, str]]:
    """`run` over a set's history, while the rest of the set arrives at `RATE`."""
    events, context = SETS[name](), multiprocessing.get_context("spawn")
    cut, stop = len(events) - (seconds + 5) * RATE, context.Event()
    with scratch() as folder, LocalKafka(folder / "broker") as broker:
        store, topic = folder / "store", broker.create_topic(partitions=4)
        with Engine(store) as engine:
            engine.ingest(events[:cut])
        with started(*STREAMCF, "run", "--store", store, "--brokers", broker.address, "--topic", topic):
            with Recommender(store) as shop:
                while shop.status()["compactions"] < 2:
                    time.sleep(0.1)
            sender = context.Process(
                target=_trickle, args=(broker.address, topic, messages(events[cut:]), stop)
            )
            sender.start()
            time.sleep(4)
            try:
                yield store, broker, topic
            finally:
                stop.set()
                sender.join()


def freshness(seconds: int = 25) -> list[Row]:
    table = []
    for name in ("Online Retail", "Complete Journey"):
        with busy_shop(name, seconds) as (store, broker, topic), Recommender(store) as shop:
            delays = _probe(shop, producer(broker.address), topic, seconds)
        for what, found in zip(("the user's answer", "the lists"), delays, strict=True):
            worst = float(np.quantile(found, 0.99))
            work = f"From a produced event to {what}, p99 at 5,000 events/s"
            table.append(Row(work, name, duration(worst), "the period, 1 s", worst))
    return table


def _probe(shop: Recommender, sender, topic: str, seconds: int) -> tuple[list[float], list[float]]:
    """Every 50 ms a new user buys the top trending item and a new one; both changes are waited for."""
    popular = shop.recommend(n=1)[0].item
    allowed = {"n": 1, "boosts": {popular: 1e6}}  # it comes first for as long as the user does not own it
    waiting, delays, began, sent = ([], []), ([], []), time.monotonic(), 0
    checks = (
        lambda probe: shop.recommend(probe, **allowed)[0].item != popular,
        lambda probe: shop.neighbors(probe),
    )
    while (now := time.monotonic()) < began + seconds or any(waiting):
        assert now < began + seconds + 60, "the probes never showed"
        if began + sent * 0.05 <= now < began + seconds:
            probe, sent = f"probe-{sent}", sent + 1
            events = [
                {"type": "purchase", "user": probe, "item": item, "time": 1} for item in (popular, probe)
            ]
            sender.send(topic, json.dumps(events).encode(), b"probe")
            for queue in waiting:
                queue.append((probe, now))
        for queue, found, changed in zip(waiting, delays, checks, strict=True):
            while queue and changed(queue[0][0]):
                found.append(time.monotonic() - queue.pop(0)[1])
        time.sleep(0.01)
    sender.close()
    return delays
