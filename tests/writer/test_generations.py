import json
import random
import threading

import pytest

from streamcf import Engine, Recommender, StoreBusy
from streamcf.admin.rebuild import Rebuild
from streamcf.errors import Superseded
from streamcf.events.parse import Records, from_objects, from_records
from streamcf.store import inbox
from streamcf.writer import open_sink

from streams import START, all_lists, assert_cosine_lists, bought, random_events, run


def log(events, first=0):
    payloads = [json.dumps(event).encode() for event in events]
    offsets = range(first, first + len(events))
    return from_records([Records("t", 0, "t/0", offsets, [(START + 10**7) * 1000] * len(events), payloads)])


def test_a_rebuild_replaces_what_it_read_again_and_carries_over_the_rest(tmp_path):
    with Engine(tmp_path).start() as engine, Recommender(tmp_path) as shop:
        engine.ingest([*bought("imported", "a"), {"type": "item", "item": "a", "title": "Mug"}])
        engine.ingest_batch(log(bought("expired", "b") + bought("misread", "c")), {"t/0": 2, "other": 9})
        before = engine.generation
        with Rebuild(tmp_path) as rebuild:
            rebuild.ingest_batch(log(bought("reread", "c"), first=1), {"t/0": 2})
            engine.ingest(bought("meanwhile", "d"))
            rebuild.switch({"t/0": (1, 2)})
        assert shop.users() == ["expired", "imported", "meanwhile", "reread"]
        assert (shop.describe("a"), engine.positions) == ({"title": "Mug"}, {"t/0": 2, "other": 9})
        with pytest.raises(Superseded):
            engine.ingest_batch(log([]), generation=before)
        with Rebuild(tmp_path) as rebuild:
            rebuild.ingest_batch(log(bought("reread", "c"), first=1))
            rebuild.switch({"t/0": (1, 2)}, discard=True)
        assert shop.users() == ["reread"]


def test_an_abandoned_rebuild_leaves_the_old_model_and_no_files(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(bought("u", "a", "b"))
    with Rebuild(tmp_path, {"models": {"other": {}}}) as rebuild:
        rebuild.ingest_batch(from_objects(bought("v", "c")))
    with Recommender(tmp_path) as shop:
        assert shop.neighbors("a", "activity")[0][0] == "b"
    assert sum(path.is_dir() for path in (tmp_path / "generations").iterdir()) == 1


def test_queries_never_fail_or_waver_across_switches(tmp_path):
    answers, stop = [], threading.Event()
    with Engine(tmp_path).start() as engine, Recommender(tmp_path) as shop:
        engine.ingest(random_events(random.Random(1), mix={"purchase": 1}))
        engine.compact()
        expected, lists = [result.item for result in shop.recommend("u1")], all_lists(shop)

        def browse():
            while not stop.wait(0.001):
                try:
                    answers.append([result.item for result in shop.recommend("u1")])
                except Exception as error:
                    answers.append(error)

        reader = threading.Thread(target=browse)
        reader.start()
        for _ in range(5):
            with Rebuild(tmp_path) as rebuild:
                rebuild.switch({})
        stop.set()
        reader.join()
        assert answers and all(answer == expected for answer in answers)
        assert all_lists(shop) == lists


def test_a_changed_configuration_rebuilds_from_the_stored_events(tmp_path):
    events = random_events(random.Random(4), mix={"purchase": 3, "view": 3, "rating": 1})
    with Engine(tmp_path) as engine:
        engine.ingest(events)
    with Recommender(tmp_path) as shop:
        for values, neighbors in (("count", 2), ("binary", 5)):
            model = {"values": values, "similarity": "cosine", "score": "sum", "neighbors": neighbors}
            with Engine(tmp_path, {"models": {"activity": model}}):
                assert_cosine_lists(shop, events, "activity", values, neighbors)
        Engine(tmp_path, {"compaction": {"period": 5}}).close()
        assert {name: model.neighbors for name, model in shop.config.active_models.items()} == {"activity": 5}


def test_an_import_beside_a_live_writer_goes_through_it(tmp_path):
    with Engine(tmp_path), Recommender(tmp_path) as shop:
        with open_sink(tmp_path) as sink:
            batch = from_objects([*bought("u", "a", "b"), {}])
            assert [sink.send(batch)[:2] for _ in range(2)] == [(2, 0), (0, 2)]
        assert shop.neighbors("a")[0][0] == "b"
        with (
            pytest.raises(StoreBusy, match="configuration cannot change"),
            open_sink(tmp_path, {"models": {"m": {}}}),
        ):
            pass


def test_events_posted_while_no_writer_runs_reach_the_next_one(tmp_path):
    Engine(tmp_path).close()
    inbox.post(tmp_path, from_objects(bought("u", "a")))
    with Engine(tmp_path), Recommender(tmp_path) as shop:
        assert shop.status()["events"] == 1


@pytest.mark.parametrize("expired", [2, 1200])
def test_a_replay_keeps_the_rejections_that_it_did_not_read_again(tmp_path, expired):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest_batch(log([{}] * (expired + 2)))
        engine.ingest([{}])
        for _ in range(2):
            with Rebuild(tmp_path) as rebuild:
                rebuild.ingest_batch(log([{}] * 2, first=expired))
                rebuild.switch({"t/0": (expired, expired + 2)})
            assert shop.status()["rejected"] == expired + 3
            places = [(each.source, each.offset) for each in shop.rejected(4)]
            assert places == [("t", expired + 1), ("t", expired), ("", 0), ("t", expired - 1)]


def test_merges_hold_when_guests_and_their_targets_are_carried_over_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("streamcf.writer.log_reader._MOST_ROWS", 1)
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        for number in range(8):
            engine.ingest(bought(f"guest{number}", f"i{number}", time=START))
            engine.ingest([{"type": "merge", "user": f"guest{number}", "into": "u", "time": START + 1}])
        with Rebuild(tmp_path) as rebuild:
            rebuild.switch({})
        assert (shop.users(), len(shop.history("u")), len(shop.neighbors("i0"))) == (["u"], 8, 7)


@pytest.mark.parametrize("live", [True, False])
def test_configure_changes_the_models_and_keeps_every_event(tmp_path, live):
    events, store = random_events(random.Random(4)), tmp_path / "store"
    (tmp_path / "shop.toml").write_text('[models.activity]\nvalues = "count"\nscore = "sum"\nneighbors = 2')
    engine = Engine(store).start()
    engine.ingest(events[:-20])
    if not live:
        engine.close()
    run("configure", tmp_path / "shop.toml", "--store", store)
    with engine if live else Engine(store) as writer:
        writer.ingest(events[-20:])
    with Recommender(store) as shop:
        assert_cosine_lists(shop, events, "activity", "count", 2)
