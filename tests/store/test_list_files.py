"""The copy of the lists that readers map. Whatever happens to it, they get the lists that RocksDB has."""

import random

import numpy as np
import pytest

from streamcf import Engine, Recommender
from streamcf.admin.backup import backup
from streamcf.store import layout, list_files
from streamcf.store.records import Table

from streams import START, assert_cosine_lists, bought, random_events

COSINE = {"models": {"m": {"values": "binary", "score": "sum", "neighbors": 5}}}


def files_of(store):
    return list(store.glob("generations/*/lists/*"))


def is_mapped(shop):
    return shop._fresh().lists("m").stored.pool.mapped


def assert_exact(shop, events):
    assert_cosine_lists(shop, events, "m", "binary", 5)


def purchases(rng, count):
    return [
        event
        for _ in range(count)
        for event in bought(
            f"u{rng.randrange(60)}", f"i{rng.randrange(40)}", time=START, id=str(rng.random())
        )
    ]


def flip_bits(path):
    data = np.fromfile(path, np.uint8)
    data[::97] ^= 0x41
    data.tofile(path)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:101]),
    "never synced": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "all ones": lambda path: path.write_bytes(b"\xff" * path.stat().st_size),
    "flipped bits": flip_bits,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_changes_no_list_and_the_next_writer_replaces_it(tmp_path, damage):
    rng = random.Random(0)
    events, later = purchases(rng, 300), purchases(rng, 3)
    with Engine(tmp_path, COSINE) as engine:
        engine.ingest(events)
    (path,) = files_of(tmp_path)
    DAMAGE[damage](path)
    with Recommender(tmp_path) as shop:
        assert_exact(shop, events)
        assert not is_mapped(shop)
        with Engine(tmp_path) as engine:
            engine.ingest(later)
        assert_exact(shop, events + later)
        assert is_mapped(shop)
    assert len(files_of(tmp_path)) == 1 and not path.exists()


def test_a_backup_answers_without_the_files(tmp_path):
    events = random_events(random.Random(1))
    with Engine(tmp_path / "store") as engine:
        engine.ingest(events)
    backup(tmp_path / "store", tmp_path / "copy")
    assert files_of(tmp_path / "store") and not files_of(tmp_path / "copy")
    with Recommender(tmp_path / "store") as shop, Recommender(tmp_path / "copy") as copy:
        for user in shop.users():
            assert copy.recommend(user, buy_again=True) == shop.recommend(user, buy_again=True)


@pytest.mark.parametrize("in_background", [False, True])
def test_lists_stay_exact_and_the_file_small_as_it_is_renewed(tmp_path, monkeypatch, in_background):
    monkeypatch.setattr(list_files, "_SLACK", 0)
    monkeypatch.setattr("streamcf.query.lists._ROOM", 40)  # so that weighed lists keep making way too
    if in_background:
        monkeypatch.setattr("streamcf.kernels.threads._WORTH_A_THREAD", 1)
    rng, names = random.Random(2), set()
    events = purchases(rng, 300)
    config = COSINE | {"compaction": {"threads": 2}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        for _ in range(25):
            events += (batch := purchases(rng, 4))
            engine.ingest(batch)
            engine.refresh()
            assert_exact(shop, events)
            assert is_mapped(shop)
            names.add(shop._view.head.list_files["m"].name)
    assert len(names) > 2 and len(files_of(tmp_path)) <= 2


def test_no_list_that_an_erased_user_went_into_stays_in_a_file(tmp_path):
    with Engine(tmp_path, COSINE) as engine:
        engine.ingest(bought("other", "a", "b", time=START) + bought("gone", "c", "d", "e", time=START))
        engine.compact()
        (before,) = files_of(tmp_path)
        engine.ingest([{"type": "forget", "user": "gone"}])
        engine.purge()
        (after,) = files_of(tmp_path)
        # Two lists, each of a header, an item and a value.
        assert after != before and np.count_nonzero(np.fromfile(after, np.uint32)) <= 6


def test_a_reader_that_keeps_up_with_a_table_never_reads_it_whole_again(tmp_path):
    rng, snapshots = random.Random(3), set()
    with Engine(tmp_path, COSINE) as engine, Recommender(tmp_path) as shop:
        engine.ingest(purchases(rng, 300))
        engine.refresh()
        followed = shop._fresh().lists("m").stored.table
        for number in range(150):
            engine.ingest(bought(f"new{number}", f"i{rng.randrange(40)}", time=START))
            engine.refresh()
            if number % 5 == 0:
                view, whole = shop._fresh().view, Table(followed.name, layout.MODEL_COLUMNS)
                followed.follow(view)
                whole.follow(view)
                assert followed.changed is not None and np.array_equal(
                    followed.values[:40], whole.values[:40]
                )
                snapshots.add(view.head.journals[followed.name].first)
    assert len(snapshots) > 2


def test_a_file_that_is_deleted_under_a_writer_changes_no_list(tmp_path):
    rng = random.Random(4)
    events = purchases(rng, 300) + bought("apart", "x", time=START, id="line")
    events += bought("apart", "y", time=START, id="other line")
    with Engine(tmp_path, COSINE) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.refresh()
        assert_exact(shop, events)
        files_of(tmp_path)[0].unlink()
        for _ in range(8):
            events += (batch := purchases(rng, 4))
            engine.ingest(batch)
            engine.refresh()
            assert_exact(shop, events)
