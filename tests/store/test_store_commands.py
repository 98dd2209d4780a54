import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from streamcf import Engine, Recommender, StoreError
from streamcf.events.parse import from_objects
from streamcf.store import inbox, layout

from streams import all_lists, bought, files_with, random_events, run


@pytest.fixture
def store(tmp_path):
    with Engine(tmp_path / "store") as engine:
        engine.ingest([*random_events(random.Random(0)), {"type": "nonsense\x1b[2J"}])
    return tmp_path / "store"


def test_a_backup_of_a_live_store_restores_to_the_same_model(store, tmp_path):
    with Engine(store) as engine:
        engine.ingest(bought("late", "i1", "i2"))
        run("backup", tmp_path / "live", "--store", store)
    inbox.post(store, from_objects(bought("queued", "i1", "i3")))
    run("backup", tmp_path / "backup", "--store", store)
    Engine(store).close()
    with Recommender(tmp_path / "live") as copy:
        assert len(copy.history("late")) == 2
    run("restore", tmp_path / "backup", "--store", tmp_path / "restored")
    run("compact", "--store", tmp_path / "restored")
    with Recommender(store) as original, Recommender(tmp_path / "restored") as restored:
        assert {"late", "queued"} < set(restored.users())
        assert all_lists(restored) == all_lists(original)
    assert "not empty" in run("restore", tmp_path / "backup", "--store", store, code=1)


def test_a_newer_format_is_refused_by_readers_and_writers(store):
    (store / "streamcf.json").write_text('{"format": 3}')
    for opener in (Engine, Recommender):
        with pytest.raises(StoreError, match=r"has format 3.*upgrade"):
            opener(store)


def test_a_store_that_lost_its_pointer_is_not_wiped_by_the_next_writer(store, tmp_path):
    (store / "streamcf.json").rename(tmp_path / "pointer")
    with pytest.raises(StoreError, match=r"streamcf\.json is missing"):
        Engine(store)
    (tmp_path / "pointer").rename(store / "streamcf.json")
    with Recommender(store) as shop:
        assert shop.history("u1")


def test_a_missing_store_is_named_and_not_made(tmp_path):
    for command in (["status"], ["similar", "a"], ["verify"], ["forget", "u"], ["compact"]):
        assert "there is no store at" in run(*command, "--store", tmp_path / "typo", code=1)
    assert not (tmp_path / "typo").exists()


def test_verify_passes_beside_a_writer_with_pending_events_and_fails_on_a_damaged_list(store):
    with Engine(store, {"compaction": {"period": "1h"}}).start() as engine:
        engine.ingest(bought("late", "i1", "i2"))
        assert json.loads(run("verify", "--store", store, "--json"))["ok"]
        rocks, prefix = engine._writer.live.database.rocks, layout.list_prefix("activity")
        rocks[layout.numbered(prefix, 0)] = rocks[layout.numbered(prefix, 1)]
    assert "1 differences" in run("verify", "--store", store, code=1)


def test_verify_counts_the_events_itself(store):
    with Engine(store) as engine, engine._writer.live.transaction():
        engine._writer.live.database.head.events += 1
    assert "1 differences" in run("verify", "--store", store, code=1)


def test_forget_beside_a_live_writer_is_off_the_disk_when_it_returns(store):
    with Engine(store).start() as engine:
        engine.ingest(bought("Zq7xK9mWv3Lp", "i1") + bought("Zq7xK9mWv3Lp", "i2", time=time.time() + 3600))
        printed = run("forget", "Zq7xK9mWv3Lp", "typo", "--store", store)
        assert "no ratings or activity of 'typo'" in printed and "Zq7" not in printed
        assert not files_with(store, "Zq7xK9mWv3Lp")


def test_the_query_commands_print_what_python_answers(store):
    with Recommender(store) as shop:
        for arguments, expected in (
            (["recommend", "--user", "u1", "--item", "i2", "-n", 3], shop.recommend("u1", ["i2"], 3)),
            (
                ["recommend", "--item", "i2", "i3", "i4", "--user", "u1"],
                shop.recommend("u1", ["i2", "i3", "i4"]),
            ),
            (["similar", "i1", "--exclude", "i2"], shop.similar("i1", exclude=["i2"])),
        ):
            printed = json.loads(run(*arguments, "--store", store, "--json"))
            assert printed == [
                {"item": each.item, "score": each.score, "source": each.source} for each in expected
            ]
            assert expected[0].item in run(*arguments, "--store", store, "--explain")
        assert (
            json.loads(run("predict", "u1", "i1", "--store", store, "--json"))["score"]
            == shop.predict("u1", "i1").score
        )
        assert json.loads(run("status", "--store", store, "--json"))["events"] == shop.status()["events"]
    assert "up to date" in run("status", "--store", store)
    listing = run("rejected", "--store", store)
    assert "type must be one of" in listing and "\x1b" not in listing


def test_the_latest_import_of_a_catalogue_without_times_stands(store, tmp_path):
    for state in ("true", "false", "true"):
        (tmp_path / "products.csv").write_text(f"sku,name,available\ni1,Mug,{state}\n")
        run("import", tmp_path / "products.csv", "--store", store)
        with Recommender(store) as shop:
            assert shop.describe("i1")["available"] == (state == "true")


@pytest.mark.parametrize(
    "failing", ["streamcf.writer.inbox_handler.InboxHandler._act", "streamcf.writer.engine.keep_compacting"]
)
def test_a_command_beside_a_failed_writer_stops_with_the_cause(store, tmp_path, monkeypatch, failing):
    def fail(*_):
        raise StoreError("the disk is on fire")

    monkeypatch.setattr(failing, fail)
    (tmp_path / "orders.csv").write_text("user,item\nlate,i1\n")
    command = [sys.executable, "-m", "streamcf", "import", tmp_path / "orders.csv", "--store", store]
    with closing(Engine(store).start()) as engine:
        refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
        engine.close(settle=False)
    assert refused.returncode == 1 and "has failed (the disk is on fire)" in refused.stderr
    monkeypatch.undo()
    assert "1 new events" in run(*command[3:])


def test_the_writer_of_a_deleted_store_takes_no_events_and_spares_its_successor(store):
    old = Engine(store)
    shutil.rmtree(store)
    with Engine(store) as new:
        new.ingest(bought("new", "a"))
    with pytest.raises(StoreError, match="deleted"):
        old.ingest(bought("lost", "a"))
    with pytest.raises(StoreError, match="deleted"):
        old.close()
    with Recommender(store) as shop:
        assert shop.users() == ["new"]
