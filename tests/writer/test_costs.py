"""Cost follows the work. These count rows, reads and bytes, and time nothing."""

import threading
import time
from unittest.mock import patch

import pytest

from streamcf import Engine, Recommender
from streamcf.admin.verify import verify
from streamcf.events.parse import format_time
from streamcf.model.content import Content
from streamcf.store.database import Database
from streamcf.store.records import Records

from streams import START, bought, files_with


def test_a_nightly_feed_leaves_only_what_stands(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest({"type": "item", "item": item, "title": "Mug", "time": START} for item in range(50))
        for night in range(1, 21):
            feed = [
                {"type": "item", "item": item, "price": night, "time": START + night} for item in range(50)
            ]
            assert engine.ingest(feed).applied == 50
        assert (shop.status()["events"], shop.describe(7)) == (100, {"title": "Mug", "price": 20})


def test_a_malformed_event_expires_without_a_rewrite_of_the_store(tmp_path):
    with (
        patch.object(Database, "scrub") as scrub,
        Engine(tmp_path, {"events": {"erase_within": 0.05}}) as engine,
    ):
        engine.ingest([*bought("u", "a"), *[{"type": "Zq7xK9mWv3Lp"}] * 1_001])
        engine.ingest([{"type": "Zq7xK9mWv3Lp"}])
        time.sleep(0.05)
        engine.refresh()
        assert not files_with(tmp_path, "Zq7xK9mWv3Lp")
    assert not scrub.called


def test_lists_do_not_wait_while_an_erasure_rewrites_the_tables(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        found = []

        def meanwhile(_):
            engine.ingest(bought("v", "a", "b"))
            compacting = threading.Thread(target=engine.refresh)
            compacting.start()
            compacting.join(20)
            found.extend(item for item, _ in shop.neighbors("a"))

        engine.ingest([*bought("u", "a"), {"type": "forget", "user": "u"}])
        with patch.object(Database, "scrub", meanwhile):
            engine.purge()
        assert found == ["b"]


def test_a_forget_forces_no_slow_pass(tmp_path):
    with Engine(tmp_path, {"models": {"m": {"content_weight": 0.5}}}) as engine:
        engine.ingest({"type": "item", "item": item, "title": f"mug {item}{item}"} for item in "abc")
        engine.ingest(each for user in range(50) for each in bought(user, *"abc"))
        engine.compact()
        with patch.object(Content, "_fit", autospec=True) as refit:
            engine.ingest([{"type": "item", "item": "a", "title": "pot"}, {"type": "forget", "user": 1}])
            engine.refresh()
            engine.purge()
        assert not refit.called


@pytest.mark.parametrize("step", [1, 0], ids=["rising times", "one time"])
def test_a_long_chain_of_merges_is_followed_to_its_end_in_a_few_reads(tmp_path, step):
    chain = [
        {"type": "merge", "user": link, "into": link + 1, "time": START + link * step}
        for link in range(8_000)
    ]
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(chain)
        engine.compact()
        with patch.object(Records, "get_many", autospec=True, side_effect=Records.get_many) as read:
            engine.ingest(bought(0, "a", "b", time=START))
            assert len(shop.history(8_000)) == 2
        assert read.call_count < 40
        engine.compact()
        assert shop.users() == ["8000"]
        engine.ingest([{"type": "forget", "user": 4_000}])
        assert shop.history(8_000) == []
    assert verify(tmp_path).differences == []


def test_a_page_of_a_long_history_formats_only_its_own_events(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(
            {"type": "view", "user": "u", "item": second % 3, "time": START + second // 2}
            for second in range(5_000)
        )
        whole = shop.history("u")
        with patch("streamcf.query.user_data.format_time", side_effect=format_time) as formatted:
            assert shop.history("u", 3, offset=2) == whole[2:5]
        assert formatted.call_count == 3
