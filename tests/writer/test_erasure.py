import random
import time

import pytest

from streamcf import Engine, Recommender
from streamcf.admin.rebuild import Rebuild
from streamcf.admin.verify import verify
from streamcf.events.identity import LineIds
from streamcf.events.parse import from_objects, to_objects

from streams import START, all_lists, bought, files_with, random_events

USER, GUEST = "Zq7xK9mWv3Lp", "Gt5yH2nRb8Jd"  # nothing that compression could shorten
THEIRS = [
    *bought(USER, "i1", "i2", "i3", time=START + 0.123457),
    *bought(GUEST, "i4", "i5", time=START),
    {"type": "merge", "user": GUEST, "into": USER, "time": START + 1},
    {"type": "rating", "user": USER, "item": "i1", "value": "superb"},
]
MOMENT = (START * 10**6 + 123457).to_bytes(8, "little")
OTHERS = random_events(random.Random(0), 200, mix={"purchase": 1, "rating": 1})
FORGET = {"type": "forget", "user": USER}


def test_a_forgotten_user_leaves_the_lists_at_once_and_the_disk_by_the_deadline(tmp_path):
    with Engine(tmp_path / "clean") as engine:
        engine.ingest(OTHERS)
    store = tmp_path / "store"
    with Engine(store) as engine:
        engine.ingest(OTHERS + THEIRS)
    assert all(files_with(store, trace) for trace in (USER, GUEST, MOMENT))
    config = {"events": {"erase_within": 3}, "compaction": {"period": 0.05}}
    with (
        Engine(store, config) as engine,
        Recommender(store) as shop,
        Recommender(tmp_path / "clean") as clean,
    ):
        engine.ingest([FORGET])
        deadline = time.monotonic() + 30
        engine.refresh()
        assert {key: found for key, found in all_lists(shop).items() if found} == {
            key: found for key, found in all_lists(clean).items() if found
        }
        assert shop.users() == clean.users()
        while any(files_with(store, trace) for trace in (USER, GUEST, MOMENT)):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert shop.status()["events"] == len(OTHERS) + 2


def test_late_events_and_a_replay_do_not_bring_a_forgotten_user_back(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest([*OTHERS, *THEIRS, FORGET])
    assert not files_with(tmp_path, USER)
    with Engine(tmp_path) as engine:
        engine.ingest(THEIRS[:5])
    for discard in (False, True):
        assert not any(files_with(tmp_path, trace) for trace in (USER, GUEST, MOMENT))
        with Rebuild(tmp_path) as rebuild:
            rebuild.ingest_batch(from_objects(OTHERS + THEIRS))
            rebuild.switch({}, discard)
        with Recommender(tmp_path) as shop:
            assert shop.history(USER) == shop.history(GUEST) == []
    assert not any(files_with(tmp_path, trace) for trace in (USER, GUEST, MOMENT))
    assert verify(tmp_path).differences == []


def test_an_erasure_cut_short_is_finished_by_the_next_writer(tmp_path):
    engine = Engine(tmp_path)
    engine.ingest([*THEIRS, FORGET])
    engine.close(settle=False)
    assert files_with(tmp_path, USER)
    Engine(tmp_path).close()
    assert not files_with(tmp_path, USER)


def test_a_forgotten_user_may_come_back_as_a_new_one(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest([*THEIRS, FORGET, *bought(USER, "i9")])
    with Recommender(tmp_path) as shop:
        assert ([event["item"] for event in shop.history(USER)], shop.users()) == (["i9"], [USER])


def test_a_rejected_payload_expires_but_its_cause_stays(tmp_path):
    with Engine(tmp_path, {"events": {"erase_within": 0.2}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(THEIRS[-1:])
        assert USER in shop.rejected()[0].payload
        time.sleep(0.2)
        engine.refresh()
        assert "finite number" in shop.rejected()[0].cause
        assert not files_with(tmp_path, USER)


def test_retention_keeps_the_same_events_in_any_order_and_spares_the_catalogue(tmp_path):
    events = random_events(random.Random(2), mix={"purchase": 5, "rating": 5})
    events += [{"type": "item", "item": "old", "title": "Kept", "time": 0}]
    results = []
    for name, order in (("forward", 1), ("backward", -1)):
        ordered = sorted(events, key=lambda event: order * event["time"])
        with Engine(tmp_path / name, {"events": {"retention": "96h"}}) as engine:
            for first in range(0, len(ordered), 50):
                engine.ingest(ordered[first : first + 50])
                engine.compact()
        with Recommender(tmp_path / name) as shop:
            results.append((shop.status()["events"], all_lists(shop), shop.describe("old")))
        assert verify(tmp_path / name).differences == []
    newest = max(event["time"] for event in events)
    within = [sum(event["time"] >= newest - hours * 3600 for event in events) for hours in (96, 102)]
    assert results[0] == results[1]
    assert within[0] <= results[0][0] - 1 <= within[1]
    assert results[0][2] == {"title": "Kept"}


def lines(events):
    return LineIds().assign(from_objects(events))


def test_events_without_times_stay_erased_when_they_are_sent_again(tmp_path):
    file = [*bought(USER, "a", "a"), *bought(GUEST, "b"), *bought("other", "a")]
    file += [*bought(USER, "c", id="order"), {"type": "trust", "user": USER, "value": 2}]
    with Engine(tmp_path) as engine:
        engine.ingest_batch(lines(file))
        engine.ingest([{"type": "merge", "user": GUEST, "into": USER}, FORGET])
    produced = to_objects(lines(file[:4]))
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        assert engine.ingest_batch(lines(file)).applied == engine.ingest(produced).applied == 0
        for discard in (False, True):
            with Rebuild(tmp_path) as rebuild:
                rebuild.ingest_batch(from_objects(produced))
                rebuild.switch({}, discard)
            assert (shop.users(), shop.status()["events"]) == (["other"], 3)
            assert not files_with(tmp_path, USER) and not files_with(tmp_path, GUEST)
        assert engine.ingest_batch(lines(file + bought(USER, "new"))).applied == 1
        assert [event["item"] for event in shop.history(USER)] == ["new"]
    assert verify(tmp_path).differences == []


def test_a_cause_that_quotes_a_forgotten_user_is_erased_too(tmp_path):
    shifted = [{"type": USER, "user": "view"}, {"type": "view", "user": "a", "item": "1", "time": USER}]
    with Engine(tmp_path) as engine:
        engine.ingest([*shifted, FORGET])
    with Recommender(tmp_path) as shop:
        assert shop.rejected()[0].cause == "time must be ISO 8601, or Unix seconds or milliseconds, not …"
    assert not files_with(tmp_path, USER)


@pytest.mark.parametrize("user", [USER, 'Zq7x "K9", mWv3Lp', 9182736450918])
def test_a_payload_rejected_after_an_erasure_does_not_bring_the_id_back(tmp_path, user):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest([*bought("other", "a"), {"type": "forget", "user": user}])
        engine.purge()
        engine.ingest([{"type": "rating", "user": each, "item": "a"} for each in (user, "other")])
        assert [bool(each.payload) for each in shop.rejected()] == [True, False]


def test_an_erasure_takes_what_a_killed_replay_left(tmp_path):
    with Engine(tmp_path) as engine:
        (tmp_path / "generations" / "abandoned").mkdir()
        (tmp_path / "generations" / "abandoned" / "000004.log").write_text(USER)
        engine.ingest([*THEIRS, FORGET])
        engine.purge()
        assert not files_with(tmp_path, USER)


def test_a_scrub_moves_no_commit_to_a_table_behind_the_backs_of_readers(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(OTHERS)
        database = engine._writer.live.database
        database.scrub()
        assert database.rocks.property_int_value("rocksdb.num-entries-active-mem-table") > 0


def test_a_second_erasure_reaches_the_tables_that_the_first_one_wrote(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest([*OTHERS, *THEIRS[:5]])
        for user in (GUEST, USER):
            assert files_with(tmp_path, user)
            engine.ingest([{"type": "forget", "user": user}])
            engine.purge()
            assert not files_with(tmp_path, user)
        assert not files_with(tmp_path, MOMENT)
