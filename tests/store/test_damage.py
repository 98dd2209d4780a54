"""Damage is never passed over, and readers change nothing."""

import json
import os
import shutil
import stat
import subprocess
import sys

import pytest

from streamcf import Engine, Recommender, StoreError
from streamcf.events.parse import from_objects
from streamcf.store import inbox

from streams import all_lists, bought, run, small_disk

KILLED = """
import os, sys, streamcf
engine = streamcf.Engine(sys.argv[1])
for batch in range(10):
    engine.ingest({"type": "purchase", "user": f"u{batch}", "item": item} for item in range(100))
engine.ingest([{"type": "forget", "user": "u0"}])
os._exit(0)
"""


@pytest.fixture(scope="module")
def killed_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("killed") / "store"
    subprocess.run([sys.executable, "-c", KILLED, store], check=True)
    return store


@pytest.fixture
def store(killed_store, tmp_path):
    """Its 1,001 acknowledged events are in the write-ahead log alone."""
    return shutil.copytree(killed_store, tmp_path / "store")


def largest(store, pattern):
    return max(store.glob(f"generations/*/{pattern}"), key=lambda path: path.stat().st_size)


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 4
    path.write_bytes(data)


def contents(store):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in store.glob("generations/*/*.*")}


@pytest.mark.parametrize("harm", ["early bit", "last record", "cut short", "deleted", "early bit, no mark"])
def test_a_damaged_log_is_refused_by_everyone_and_left_as_it_is(store, tmp_path, harm):
    log = largest(store, "*.log")
    if harm == "cut short":
        os.truncate(log, log.stat().st_size // 2)
    elif harm == "deleted":
        log.unlink()
    else:
        flip(log, 0.999 if harm == "last record" else 0.3)
    if "no mark" in harm:
        (store / "mark").write_bytes(b"")
    before = contents(store)
    with pytest.raises(StoreError, match=r"is damaged.*backup.*replay.*repair"):
        Engine(store)
    assert "is damaged" in run("verify", "--store", store, code=1)
    if harm == "early bit":
        assert "is damaged" in run("backup", tmp_path / "backup", "--store", store, code=1)
        assert "is damaged" in run("similar", "1", "--store", store, code=1)
    assert contents(store) == before


@pytest.mark.parametrize(
    "tail", [b"\x12\x34", b"\x12\x34\x56\x78\xff\x00\x01half", b"\x12\x34\x56\x78\x01\x00\x01x", bytes(99)]
)
def test_a_torn_tail_loses_nothing(store, tail):
    with largest(store, "*.log").open("ab") as log:
        log.write(tail)
    with Recommender(store) as shop:
        assert shop.status()["events"] == 1001
        Engine(store).close()
        assert len(shop.users()) == 9


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_damage_within_a_record_of_many_blocks_is_repaired(tmp_path, share):
    with Engine(tmp_path / "live") as engine:
        for batch in range(3):
            engine.ingest(bought(f"u{batch}", *range(2_000)))
        store = shutil.copytree(tmp_path / "live", tmp_path / "store")
    flip(largest(store, "*.log"), share)
    lost = json.loads(run("repair", "--yes", "--json", "--store", store))["lost"]["events"]
    with Recommender(store) as shop:
        assert shop.status()["events"] == 6_000 - lost < 6_000


def test_a_repair_says_what_is_lost_and_an_open_reader_follows_it(store):
    with Recommender(store) as shop:
        assert len(shop.history("u9")) == 100
        flip(largest(store, "*.log"), 0.35)
        assert "701 events, 1 of them `forget`" in run("repair", "--store", store, code=1)
        repaired = json.loads(run("repair", "--yes", "--json", "--store", store))
        assert repaired == {"repaired": True, "lost": {"writes": 8, "events": 701, "erasures": 1}}
        assert (shop.users(), shop.history("u9")) == (["u0", "u1", "u2"], [])
        with Engine(store) as engine:
            engine.ingest(bought("u9", "new"))
        assert [event["item"] for event in shop.history("u9")] == ["new"]
    assert "0 differences" in run("verify", "--store", store)


@pytest.mark.parametrize("share", [0.1, 0.6, 0.9999])
def test_a_damaged_table_is_an_error_with_the_way_out(store, share):
    Engine(store).close()
    flip(largest(store, "*.sst"), share)
    assert "Restore a backup" in run("verify", "--store", store, code=1)


@pytest.mark.parametrize("harm", ["flipped", "empty", "text"])
def test_a_damaged_post_is_set_aside_and_reported(tmp_path, harm):
    Engine(tmp_path).close()
    for user in ("first", "second"):
        inbox.post(tmp_path, from_objects(bought(user, "a")))
    message = min((tmp_path / "inbox").iterdir())
    flip(message, 0.5) if harm == "flipped" else message.write_bytes(b"hello" * (harm == "text"))
    for _ in range(2):
        Engine(tmp_path).close()
    with Recommender(tmp_path) as shop:
        assert shop.users() == ["second"]
        assert [message.name in each.cause for each in shop.rejected()] == [True]
    assert [path.suffix for path in (tmp_path / "inbox").iterdir()] == [".damaged"]
    run("forget", "first", "--store", tmp_path)
    assert not any((tmp_path / "inbox").iterdir())


@pytest.mark.parametrize("harm", ["empty", "missing"])
def test_a_reader_does_without_the_mark_until_a_writer_makes_it_anew(tmp_path, harm):
    with Engine(tmp_path) as engine:
        engine.ingest(bought("u", "a"))
    (tmp_path / "mark").write_bytes(b"") if harm == "empty" else (tmp_path / "mark").unlink()
    with Recommender(tmp_path) as shop:
        assert shop.users() == ["u"]
        with Engine(tmp_path) as engine:
            engine.ingest(bought("v", "a"))
        assert shop.users() == ["u", "v"]


def test_readers_change_no_file(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(bought("u", "a", "b"))
    before = contents(tmp_path), set(tmp_path.rglob("*"))
    run("similar", "a", "--store", tmp_path)
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == before


def test_a_backup_on_a_read_only_disk_is_restored_and_answers(tmp_path):
    with Engine(tmp_path / "store") as engine:
        engine.ingest(bought("u", "a", "b"))
    with small_disk(tmp_path / "disk") as remount:
        run("backup", tmp_path / "disk" / "backup", "--store", tmp_path / "store")
        remount("ro")
        run("restore", tmp_path / "disk" / "backup", "--store", tmp_path / "restored")
        with Recommender(tmp_path / "disk" / "backup") as backup, Recommender(tmp_path / "restored") as shop:
            assert all_lists(shop) == all_lists(backup)
            assert shop.neighbors("a")[0][0] == "b"


def test_readers_open_a_store_on_a_full_disk(tmp_path):
    with small_disk(tmp_path):
        with Engine(tmp_path / "store") as engine:
            engine.ingest(bought("u", "a", "b"))
        with Recommender(tmp_path / "store"), open(tmp_path / "filler", "wb", buffering=0) as filler:
            for path in tmp_path.glob("store/generations/*/rocksdict-config.json"):
                path.write_bytes(b"")  # as an earlier reader may have left it
            with pytest.raises(OSError, match="No space"):
                while True:
                    filler.write(bytes(2**16))
            assert "b" in run("similar", "a", "--store", tmp_path / "store")


def test_stores_and_backups_are_closed_to_other_accounts(tmp_path):
    (tmp_path / "existing").mkdir(0o755)
    for name in ("new", "existing"):
        Engine(tmp_path / name).close()
    run("backup", tmp_path / "backup", "--store", tmp_path / "new")
    run("restore", tmp_path / "backup", "--store", tmp_path / "restored")
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o700}
    (tmp_path / "new").chmod(0o755)
    Engine(tmp_path / "new").close()
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o750


def test_kernels_run_where_no_cache_can_be_written():
    """This locator serves only zipped code, so Numba finds no folder, as in a read-only install."""
    script = "from streamcf.kernels.numbering import *; print(Numbering().find(np.ones(1, 'u8')))"
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "[-1]\n"
