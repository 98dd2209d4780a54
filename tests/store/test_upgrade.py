"""A store of format 1 opens whole. `format1/make.py` says what the sample holds."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from streamcf import Engine, Recommender, StoreBusy
from streamcf.admin.rebuild import Rebuild
from streamcf.admin.verify import verify
from streamcf.events.identity import LineIds
from streamcf.events.parse import from_objects
from streamcf.store.folder import Folder
from streamcf.store.locks import WriterLock

from streams import START, assert_same, files_with, run


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1") / "stores.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def assert_whole(store, old):
    expected = json.loads((old / "answers.json").read_text())
    Engine(store).close()
    with Recommender(store) as shop:
        assert shop.status().items() >= (expected["status"] | {"format": 2}).items()
        assert {user: shop.history(user) for user in shop.users()} == expected["histories"]
        assert {item: shop.describe(item) for item in shop.items()} == expected["items"]
        assert [[each.cause, each.payload] for each in shop.rejected()] == expected["rejected"]
        for model, lists in expected["lists"].items():
            for item, entries in lists.items():
                assert_same(shop.neighbors(item, model), entries)
        assert "i2" not in [result.item for result in shop.recommend(n=99)]
        assert [result.item for result in shop.recommend(categories=["tea"], max_price=5)] == ["i1"]
    assert not files_with(store, "hidden-Gt5yH2")
    assert len(list(store.glob("generations/*/"))) == 1


@pytest.mark.parametrize("name", ["store", "backup"])
def test_a_writer_upgrades_a_store_and_a_backup(old, name):
    assert_whole(old / name, old)
    assert verify(old / name).differences == []


def test_a_reader_upgrades_a_store_too(old):
    with Recommender(old / "store") as shop:
        assert shop.neighbors("i1")
    assert_whole(old / "store", old)


def test_a_reader_says_so_if_the_earlier_release_still_writes(old, monkeypatch):
    monkeypatch.setattr("streamcf.writer.requests._UPGRADE_START_SECONDS", 0)
    lock = WriterLock(Folder(old / "store"))
    with pytest.raises(StoreBusy, match="must upgrade the store"):
        Recommender(old / "store")
    lock.close()


def test_restoring_leaves_the_old_backup_as_it_was(old):
    before = {path: path.read_bytes() for path in (old / "backup").rglob("*") if path.is_file()}
    run("restore", old / "backup", "--store", old / "restored")
    with Recommender(old / "restored") as shop:
        assert shop.neighbors("i1")
    assert_whole(old / "restored", old)
    assert {path: path.read_bytes() for path in (old / "backup").rglob("*") if path.is_file()} == before


def test_identities_erasures_merges_and_offsets_keep_their_effect(old):
    version = {"type": "purchase", "user": "u1", "item": "i3", "id": "order", "value": 2, "time": START + 201}
    erased = LineIds().assign(from_objects([{"type": "purchase", "user": "erased-Zq7xK9", "item": "i1"}]))
    with Engine(old / "store") as engine, Recommender(old / "store") as shop:
        assert engine.ingest([version]).applied == engine.ingest_batch(erased).applied == 0
        assert [each["target"] for each in shop.user_data("u4")["events"] if "target" in each] == ["u5"]
        held = len(shop.history("u3"))
        engine.ingest([{"type": "view", "user": "guest", "item": "late", "time": START}])
        assert len(shop.history("u3")) == held + 1
        engine.purge()
        events = shop.status()["events"]
        with Rebuild(old / "store") as rebuild:
            rebuild.switch({"events/0": (0, 61)})
        assert shop.status()["events"] == events - 60


# Kills itself just before or just after the pointer moves, or after so many commits of the upgrade.
KILLED = """
import itertools, os, signal, sys
from streamcf import Engine
from streamcf.store.database import Database
from streamcf.store.folder import Folder

def dying(method, when, calls=itertools.count(1)):
    def call(*arguments):
        if when != "before":
            method(*arguments)
        if not when.isdecimal() or next(calls) == int(when):
            os.kill(os.getpid(), signal.SIGKILL)
    return call

if sys.argv[2].isdecimal():
    Database.commit = dying(Database.commit, sys.argv[2])
else:
    Folder.point_to = dying(Folder.point_to, sys.argv[2])
Engine(sys.argv[1])
"""


@pytest.mark.parametrize("moments", [["1", "4", "5", "6", "before"], ["after"]], ids=" ".join)
def test_an_upgrade_survives_kills(old, moments):
    for moment in moments:
        assert subprocess.run([sys.executable, "-c", KILLED, old / "store", moment]).returncode == -9
        assert Folder(old / "store").pointer().format == (2 if moment == "after" else 1)
    assert_whole(old / "store", old)
