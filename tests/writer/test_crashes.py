import os
import random
import subprocess
import sys
import time

import pytest

from streamcf import Engine, Recommender, StoreBusy
from streamcf.admin.verify import verify

from streams import all_lists, random_events, small_disk

# Acknowledges each batch on standard output, while compacting, flushing, erasing and switching generations.
WRITER = """
import random, sys
from streamcf import Engine
from streamcf.admin.rebuild import Rebuild
from streamcf.events.parse import from_objects
from streamcf.store import database
from streams import random_events

database._LOG_LIMIT = 50_000
events = random_events(random.Random(5), 3000, mix={"purchase": 9, "rating": 9, "return": 2, "forget": 0.1})
with Engine(sys.argv[1], {"compaction": {"period": 0.01}, "events": {"erase_within": 0.2}}).start() as engine:
    for first in range(engine.positions.get("next", 0), len(events), 20):
        engine.ingest_batch(from_objects(events[first : first + 20]), {"next": first + 20})
        print(first + 20, flush=True)
        if first % 200 == 0:
            with Rebuild(sys.argv[1]) as rebuild:
                rebuild.switch({})
"""


def python(script, *arguments):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=env
    )


def test_kills_at_random_moments_lose_no_acknowledged_event_and_count_none_twice(tmp_path):
    rng, store = random.Random(0), tmp_path / "store"
    events = random_events(
        random.Random(5), 3000, mix={"purchase": 9, "rating": 9, "return": 2, "forget": 0.1}
    )
    with Engine(tmp_path / "calm") as engine:
        engine.ingest(events)
    Engine(store).close()
    with Recommender(store) as shop, Recommender(tmp_path / "calm") as calm:
        for _ in range(6):
            with python(WRITER, store) as writer:
                lines = [writer.stdout.readline() for _ in range(rng.randint(1, 14))]
                time.sleep(rng.random() * 0.05)
                writer.kill()
                acknowledged = int("".join([*lines, writer.stdout.read()]).split()[-1])
            assert shop.status()["positions"]["next"] >= acknowledged
        with python(WRITER, store) as writer:
            while writer.poll() is None:
                shop.recommend("u1")
        assert writer.returncode == 0
        assert shop.status()["events"] == calm.status()["events"]
        assert all_lists(shop) == all_lists(calm)
    assert verify(store).differences == []
    assert len([path for path in (store / "generations").iterdir() if path.is_dir()]) <= 2


def test_a_second_writer_is_told_who_holds_the_store(tmp_path):
    with Engine(tmp_path), pytest.raises(StoreBusy, match=f"process {os.getpid()}"):
        Engine(tmp_path)
    Engine(tmp_path).close()


FILLER = """
import sys, streamcf
acknowledged = 0
try:
    with streamcf.Engine(sys.argv[1]) as engine:
        while True:
            views = [{"type": "view", "user": n, "item": n % 9} for n in range(500)]
            acknowledged += engine.ingest(views).applied
except streamcf.StoreError as error:
    print(acknowledged, error)
"""


def test_a_full_disk_gives_a_clear_error_and_a_store_that_opens(tmp_path):
    with small_disk(tmp_path, "1m") as remount:
        with python(FILLER, tmp_path) as filler:
            acknowledged, message = filler.stdout.read().split(maxsplit=1)
        assert "is full" in message
        with Recommender(tmp_path) as shop:
            assert shop.status()["events"] == int(acknowledged) > 0
        remount("size=200m")
        Engine(tmp_path).close()
        with Recommender(tmp_path) as shop:
            assert (shop.status()["events"], shop.status()["users"]) == (int(acknowledged), 500)
