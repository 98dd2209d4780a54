"""A dead or hung writer, waiting posts and an unknown lag all look different from an idle shop."""

import json

import pytest

from streamcf import Engine, Recommender, StoreError
from streamcf.admin.rebuild import Rebuild
from streamcf.events.parse import from_objects
from streamcf.store import inbox

from broker import wait_for
from streams import bought, run


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("streamcf.store.mark._SILENCE", 0.5)
    monkeypatch.setattr("streamcf.writer.engine.HEARTBEAT_PERIOD", 0.02)


def test_a_writer_that_hangs_in_a_commit_is_not_up(tmp_path, impatient):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        wait_for(lambda: shop.status()["writer_up"])
        with engine._writer.live.locked():
            wait_for(lambda: shop.status()["writer"] == "unresponsive")
            printed = run("status", "--store", tmp_path)
        assert "dead or hung" in printed and "up to date" not in printed
        wait_for(lambda: shop.status()["writer_up"])
    printed = run("status", "--store", tmp_path)
    assert "not running" in printed and "up to date" in printed


def test_a_lag_that_nobody_reports_any_more_is_unknown(tmp_path, impatient):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        wait_for(
            lambda: shop.status()["gauges"].get("lag") == 0, lambda: engine.report(lag=0, kafka_connected=1)
        )
        wait_for(lambda: shop.status()["gauges"] == {"lag": None, "kafka_connected": 0})
        assert "up to date" not in run("status", "--store", tmp_path)


def test_posts_that_wait_for_a_writer_age_the_lists(tmp_path):
    Engine(tmp_path).close()
    inbox.post(tmp_path, from_objects([{"type": "item", "item": "a", "available": False}]))
    status = json.loads(run("status", "--json", "--store", tmp_path))
    assert (status["waiting_posts"], status["writer_up"], status["list_age_seconds"] > 0) == (1, False, True)
    assert "up to date" not in run("status", "--store", tmp_path)


def test_discarding_events_that_cannot_be_read_again_needs_consent(tmp_path):
    again = from_objects([*bought("u", "a", id=1), {"type": "item", "item": "a", "title": "Mug", "time": 1}])
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest_batch(again)
        engine.ingest([*bought("v", "a", "b"), {"type": "item", "item": "b", "title": "Pot"}])
        with (
            Rebuild(tmp_path, confirmed=False) as rebuild,
            pytest.raises(StoreError, match=r"drop 3 stored.*--yes"),
        ):
            rebuild.ingest_batch(again)
            rebuild.switch({}, discard=True)
        assert shop.status()["events"] == 5
        for confirmed in (True, False):  # the second has nothing left to drop
            with Rebuild(tmp_path, confirmed=confirmed) as rebuild:
                rebuild.ingest_batch(again)
                rebuild.switch({}, discard=True)
            assert shop.status()["events"] == 2
