import os
import shutil
import subprocess
import sys
import time

import pytest

from streamcf import Engine, Recommender
from streamcf.admin.backup import backup
from streamcf.store import database
from streamcf.store.changeset import Changeset
from streamcf.store.rocks import Links

from streams import START, bought

SUM = {"models": {"m": {"values": "binary", "similarity": "cosine", "score": "sum"}}}


def retitle(engine, version):
    engine.ingest([{"type": "item", "item": "a", "title": f"v{version}", "time": START + version}])


@pytest.mark.parametrize("disturbance", ["flush", "scrub", "restart", "unlogged write"])
def test_a_reader_that_caught_up_before_is_not_stale_after(tmp_path, monkeypatch, disturbance):
    engine = Engine(tmp_path)
    with Recommender(tmp_path) as shop:
        for version in range(0, 12, 3):
            retitle(engine, version)
            assert shop.describe("a")["title"] == f"v{version}"
            with monkeypatch.context() as patch:
                if disturbance == "unlogged write":
                    patch.setattr(database, "_LOG_LIMIT", 0)
                retitle(engine, version + 1)
            if disturbance == "restart":
                engine.close()
                engine = Engine(tmp_path)
            elif disturbance != "unlogged write":
                engine._writer.live.database.flush()
                getattr(engine._writer.live.database, disturbance)()
            engine.ingest(bought("u", "b"))  # a later commit, which a stale instance does see
            assert shop.describe("a")["title"] == f"v{version + 1}"
    engine.close()


@pytest.mark.parametrize("way", ["made again", "restored", "copied back"])
def test_a_reader_follows_the_store_that_replaces_a_deleted_one(tmp_path, way):
    store, saved = tmp_path / "store", tmp_path / "saved"

    def sell(user, *items):
        with Engine(store, SUM) as engine:
            engine.ingest(bought(user, *items))

    sell("u", "a", "b")
    (shutil.copytree if way == "copied back" else backup)(store, saved)
    sell("v", "a", "c")
    with Recommender(store) as shop:
        assert [item for item, _ in shop.neighbors("a")] == ["b", "c"]
        shutil.rmtree(store)
        time.sleep(0.02)
        assert len(shop.history("v")) == 2
        if way == "made again":
            sell("u", "a", "b")
        else:
            (shutil.copytree if way == "copied back" else backup)(saved, store)
        time.sleep(0.02)
        assert (shop.neighbors("a"), shop.history("v"), shop.items()) == ([("b", 1.0)], [], ["a", "b"])
        sell("w", "a", "d")
        assert [item for item, _ in shop.neighbors("a")] == ["b", "d"]


# After n rounds a and b have n users in common and n + 1 and n in all, so any mix of commits shows.
WRITER = """
import sys
from streamcf import Engine
from streamcf.store import database

database._LOG_LIMIT = 20_000
for restart in range(4):
    with Engine(sys.argv[1]) as engine:
        for round in range(60):
            engine.ingest([{"type": "purchase", "user": f"{restart}-{round}", "item": item} for item in "ab"])
            engine.compact()
"""


def test_a_reader_in_another_process_sees_only_whole_commits_in_order(tmp_path):
    with Engine(tmp_path, SUM) as engine:
        engine.ingest(bought("solo", "a") + bought("first", "a", "b"))
    rounds = []
    with Recommender(tmp_path) as shop, subprocess.Popen([sys.executable, "-c", WRITER, tmp_path]) as writer:
        while writer.poll() is None:
            squared = shop.neighbors("a")[0][1] ** 2
            rounds.append(squared / (1 - squared))
        assert shop.status()["users"] == 242
    assert writer.returncode == 0
    assert max(abs(count - round(count)) for count in rounds) < 1e-6
    assert [round(count) for count in rounds] == sorted(round(count) for count in rounds)
    assert len({round(count) for count in rounds}) > 3


def test_a_reader_opens_again_if_tables_are_merged_under_it(tmp_path, monkeypatch):
    follow = Links.follow

    def follow_after_a_merge(links):
        monkeypatch.setattr(Links, "follow", follow)
        engine._writer.live.database.scrub()
        return follow(links)

    with Engine(tmp_path, SUM) as engine:
        for user in ("ann", "bob"):
            engine.ingest(bought(user, "a", "b"))
            engine.compact()
            engine._writer.live.database.flush()
        engine.ingest(bought("cy", "a"))  # so that the newest head is in the log, which stays
        monkeypatch.setattr(Links, "follow", follow_after_a_merge)
        with Recommender(tmp_path) as shop:
            assert len(shop.history("ann")) == 2 and shop.neighbors("a")


def test_histories_arrive_with_each_batch_and_lists_with_each_compaction(tmp_path):
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("v", "a", "b") + bought("w", "c"))
        engine.compact()
        assert shop.recommend("u")[0].source == "trending"
        engine.ingest(bought("u", "a") + bought("w", "a"))
        assert [(result.item, result.source) for result in shop.recommend("u", n=1)] == [("b", "neighbors")]
        assert len(shop.neighbors("a")) == 1
        engine.compact()
        assert len(shop.neighbors("a")) == 2


def test_a_reader_that_slept_through_many_commits_catches_up(tmp_path):
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        assert shop.recommend("u") == []
        for number in range(300):
            engine.ingest(bought("u" if number < 299 else "v", f"i{number}"))
            if number % 3 == 2:
                engine.compact()
        assert [result.item for result in shop.recommend("u")] == ["i299"]
        assert len(shop.history("u")) == 299


def test_an_event_does_not_rewrite_a_long_history(tmp_path):
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("bot", *range(100_000)))
        engine.compact()
        written = shop.status()["bytes_written"]
        engine.ingest(bought("bot", 7))
        engine.compact()
        assert shop.status()["bytes_written"] - written < 1000
        assert shop.neighbors(7) == []


def test_a_query_loads_neither_kafka_nor_scipy_nor_a_table_library(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(bought("u", "a", "b"))
    script = (
        "import sys, streamcf; streamcf.Recommender(sys.argv[1]).recommend(items=['a']); print(*sys.modules)"
    )
    for _ in range(2):  # the first may have to compile
        loaded = subprocess.check_output(
            [sys.executable, "-c", script, os.fspath(tmp_path)], text=True
        ).split()
    assert not {"kafka", "scipy.linalg", "scipy.sparse", "pyarrow", "pandas", "sklearn"} & set(loaded)


def test_a_commit_in_several_tables_lands_whole_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("streamcf.store.changeset._MOST_HELD", 10)
    with Engine(tmp_path) as engine:
        live = engine._writer.live
        batch = Changeset(live.database.path)
        for key, value in ((b"z1", b"first"), (b"z2", b"doomed"), (b"z1", b"second"), (b"z3", b"the third")):
            batch.put(key, value * 3)
        batch.delete(b"z2")
        assert len(batch.tables) == 4 and live.database.get(b"z1") is None
        with live.transaction(batch):
            pass
        assert dict(live.database.scan(b"z")) == {b"z1": b"second" * 3, b"z3": b"the third" * 3}
