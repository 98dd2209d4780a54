"""What is held about a user can be seen whole, and erasure leaves none of it."""

import json
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from streamcf import Engine, Recommender
from streamcf.events.identity import LineIds
from streamcf.events.parse import from_objects, to_objects
from streamcf.events.requests import request_of
from streamcf.store import inbox

from broker import wait_for
from streams import START, bought, files_with, run

USER, GUEST = "Zq7xK9mWv3Lp", "Gt5yH2nRb8Jd"  # nothing that compression could shorten
BAD = {"type": "rating", "item": "a", "value": "superb"}


def dated_ahead():
    ahead = {"time": time.time() + 600}
    return {
        "trust": [{"type": "trust", "user": USER, "value": 2, "id": 1} | ahead],
        "endorse": [{"type": "endorse", "user": USER, "target": "other", "id": 1} | ahead],
        "guest": [
            *bought(GUEST, "b", id=1, **ahead),
            {"type": "merge", "user": GUEST, "into": USER, "id": 1},
        ],
    }


@pytest.mark.parametrize("way", ["command", "event"])
@pytest.mark.parametrize("what", ["trust", "endorse", "guest"])
def test_events_dated_ahead_are_erased_and_stay_so(tmp_path, what, way):
    events = [*bought(USER, "a", time=START), *dated_ahead()[what]]
    with Engine(tmp_path) as engine:
        engine.ingest(events)
        if way == "event":
            engine.ingest([{"type": "forget", "user": USER}])
    if way == "command":
        run("forget", USER, "--store", tmp_path)
    assert not files_with(tmp_path, USER) + files_with(tmp_path, GUEST)
    with Engine(tmp_path) as engine:
        assert engine.ingest(events).applied == 0
        assert engine.ingest(bought(USER, "after the erasure")).applied == 1


def test_a_file_without_times_stays_erased_when_it_is_produced_again(tmp_path):
    def produced():
        return to_objects(LineIds().assign(from_objects(bought(USER, "a", "b"))))

    with Engine(tmp_path) as engine:
        engine.ingest([*produced(), {"type": "forget", "user": USER}])
        engine.purge()
        assert engine.ingest(produced()).applied == 0


def test_under_a_fast_clock_what_follows_an_erasure_stands(tmp_path):
    ahead = time.time() + 600
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest([*bought(USER, "a", time=ahead), {"type": "forget", "user": USER, "time": ahead + 1}])
        engine.ingest(bought(USER, "b", time=ahead + 2))
        assert [event["item"] for event in shop.history(USER)] == ["b"]


@pytest.mark.parametrize("named", [USER, GUEST])
def test_no_payload_names_a_user_from_the_moment_of_their_forget(tmp_path, named):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest([*bought(GUEST, "a"), {"type": "merge", "user": GUEST, "into": USER}])
        engine.ingest([BAD | {"user": named}, BAD | {"user": "other"}])
        engine.ingest([{"type": "forget", "user": USER}])
        engine.ingest([BAD | {"user": named}])
        assert [bool(each.payload) for each in shop.rejected()] == [False, True, False]
        assert not files_with(tmp_path, f'"{named}"')


def deleted_but_open(store):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append(os.readlink(link))
    return [path for path in found if path.startswith(str(store)) and path.endswith(".sst (deleted)")]


def test_an_idle_reader_lets_go_of_erased_tables(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(bought(USER, "a"))
    with Recommender(tmp_path) as shop:
        assert shop.history(USER)
        run("forget", USER, "--store", tmp_path)
        wait_for(lambda: not deleted_but_open(tmp_path))


def test_everything_about_a_user_is_given_and_nothing_about_others(tmp_path):
    events = [
        *bought(GUEST, "a", time=START, order="7", price=2.5),
        {"type": "merge", "user": GUEST, "into": USER, "time": START + 1},
        {"type": "trust", "user": USER, "value": 2, "time": START + 2},
        {"type": "endorse", "user": USER, "target": "expert", "value": 3, "time": START + 3},
        {"type": "impression", "user": USER, "request": request_of("home", "ours"), "time": START + 4},
        *bought("expert", "b"),
        *bought(GUEST, "of the next person at this device", time=START + 5),
        *(BAD | {"user": user} for user in (USER, "other")),
    ]
    with Engine(tmp_path) as engine:
        engine.ingest(events)
    inbox.post(tmp_path, from_objects(bought(USER, "c") + bought("other", "d")))
    held = json.loads(run("user-data", USER, "--store", tmp_path))
    assert [event["type"] for event in held["events"]] == [event["type"] for event in events[:5]]
    for found, sent in zip(held["events"], events, strict=False):
        assert (
            found.items() >= {name: sent[name] for name in sent.keys() - {"time", "order", "request"}}.items()
        )
    assert [event["item"] for event in held["waiting"]] == ["c"]
    assert [USER in each["payload"] for each in held["rejected"]] == [True]


def test_the_log_tells_of_imports_rejections_and_erasures_without_ids(tmp_path, caplog):
    (tmp_path / "orders.csv").write_text(f"user,item\n{USER},a\n")
    with caplog.at_level(logging.INFO, "streamcf"), Engine(tmp_path / "store") as engine:
        run("import", tmp_path / "orders.csv", "--store", tmp_path / "store")
        engine.ingest([{"type": USER}])
        run("forget", USER, "--store", tmp_path / "store")
    assert all(word in caplog.text for word in ("Imported 1 new", "Rejected 1", "Erased 1 events"))
    assert USER not in caplog.text
