"""One odd event must not harm the others."""

import json
import random
import time
from itertools import permutations

import pytest

from streamcf import Engine, Recommender
from streamcf.events.parse import Records, from_records
from streamcf.events.requests import request_of

from streams import START, all_lists, bought

HOUR, DAY = 3600, 86_400
SUM = {"models": {"m": {"values": "binary", "score": "sum"}}}


def a_days_views(now):
    return [
        {"type": "view", "user": f"u{number % 50}", "item": f"i{number % 7}", "time": now - number * 150}
        for number in range(500)
    ]


def test_an_event_dated_ahead_expires_nothing(tmp_path):
    now = time.time()
    with Engine(tmp_path, {"events": {"retention": "1d"}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(a_days_views(now))
        engine.ingest([{"type": "view", "user": "fast", "item": "i1", "time": now + 23 * HOUR}])
        engine.compact()
        assert shop.status()["events"] == 501


def test_an_event_dated_ahead_counts_for_trends_as_of_its_arrival(tmp_path):
    now, answers = time.time(), []
    for name, lead in (("on time", 0), ("ahead", 23 * HOUR)):
        with Engine(tmp_path / name) as engine:
            engine.ingest(a_days_views(now))
            engine.ingest([each for user in range(30) for each in bought(user, "new", time=now + lead)])
        with Recommender(tmp_path / name) as shop:
            answers.append({result.item: result.score for result in shop.recommend()})
    assert answers[1] == pytest.approx(answers[0], rel=0.02)


def test_a_record_stamped_in_microseconds_counts_from_its_arrival_and_once(tmp_path):
    now = time.time()
    payload = json.dumps({"type": "purchase", "user": "odd", "item": "i1"}).encode()
    record = Records("t", 0, "t/0", [0], [int(now * 1e6)], [payload])
    with Engine(tmp_path, {"events": {"retention": "1d"}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(a_days_views(now))
        assert [engine.ingest_batch(from_records([record])).applied for _ in range(2)] == [1, 0]
        engine.compact()
        assert engine.ingest(bought("next", "i1")).applied == 1
        assert shop.status()["events"] == 502
        assert shop.history("odd")[0]["time"] >= shop.history("u0")[0]["time"]


def test_an_expired_event_is_no_duplicate_also_after_a_restart(tmp_path):
    with Engine(tmp_path, {"events": {"retention": "1d"}}) as engine:
        engine.ingest(bought("u", "a", time=START))
    with Engine(tmp_path) as engine:
        receipt = engine.ingest(bought("u", "b", time=START - 3 * DAY))
    assert (receipt.applied, receipt.duplicates, receipt.expired) == (0, 0, 1)


def ratings(scale, users=40):
    rng = random.Random(0)
    return [
        {"type": "rating", "user": user, "item": f"i{item}", "value": rng.choice(scale), "time": START + user}
        for user in range(users)
        for item in rng.sample(range(12), 6)
    ]


def answers_of(store, events, config=None):
    with Engine(store, config) as engine, Recommender(store) as shop:
        for batch in events:
            engine.ingest(batch)
            engine.compact()
        lists = {key: found for key, found in all_lists(shop).items() if found}
        predicted = [
            round(shop.predict(user, f"i{item}").score, 9) for user in (0, "new") for item in range(13)
        ]
        trending = [(result.item, round(result.score, 9)) for result in shop.recommend()]
        return lists, predicted, trending


def test_a_rating_off_the_declared_scale_is_rejected(tmp_path):
    with Engine(tmp_path, {"events": {"rating_scale": [1, 5]}}) as engine, Recommender(tmp_path) as shop:
        receipt = engine.ingest([ratings([value])[0] for value in (4, 4006381, 0)])
        assert (receipt.applied, receipt.duplicates, shop.status()["rejected"]) == (1, 0, 2)
        assert [(each.offset, "from 1 to 5" in each.cause) for each in receipt.rejected] == [
            (1, True),
            (2, True),
        ]


@pytest.mark.parametrize("scale", [[1, 2, 3, 4, 5], [0, 3, 7, 10], [0, 1], [-1, 1], [10, 55, 100]], ids=str)
@pytest.mark.parametrize("strays", [[4006381], [-999, 1e9, 450]], ids=str)
def test_a_few_stray_ratings_change_no_answer(tmp_path, scale, strays):
    odd = [{"type": "rating", "user": f"odd{value}", "item": "i3", "value": value} for value in strays]
    assert answers_of(tmp_path / "odd", [ratings(scale), odd]) == answers_of(
        tmp_path / "clean", [ratings(scale)]
    )


@pytest.mark.parametrize(("scale", "highest"), [([1, 2, 3, 4, 5] * 3 + [6], 6), ([200, 900], 900)], ids=str)
def test_the_ratings_of_an_unusual_scale_are_no_strays(tmp_path, scale, highest):
    with Engine(tmp_path, {"models": {"m": {"values": "raw"}}}) as engine:
        engine.ingest(
            [*ratings(scale, 100), {"type": "rating", "user": "u", "item": "best", "value": highest}]
        )
    with Recommender(tmp_path) as shop:
        assert shop.predict("new", "best").score == highest


@pytest.mark.parametrize("excluded", ["bot", "distrusted"])
def test_a_bot_and_a_user_of_no_trust_move_neither_scale_nor_means_nor_clock(tmp_path, excluded):
    config, later = {"events": {"max_user_items": 200, "retention": "30d"}}, START + 400 * DAY
    theirs = [
        {"type": "rating", "user": "x", "item": f"i{item}", "value": 10, "time": later}
        for item in range(201 if excluded == "bot" else 100)
    ]
    theirs += [{"type": "trust", "user": "x", "value": 0}] * (excluded == "distrusted")
    honest = ratings([1, 2, 3, 4, 5])
    assert answers_of(tmp_path / "a", [honest, theirs], config) == answers_of(
        tmp_path / "b", [honest], config
    )


@pytest.mark.parametrize("down", [0, -1])
def test_thumbs_need_no_setting(tmp_path, down):
    votes = {"a": 1, "b": 1, "c": down}
    with Engine(tmp_path) as engine:
        engine.ingest({"type": "rating", "user": "u", "item": item, "value": votes[item]} for item in votes)
    with Recommender(tmp_path) as shop:
        assert shop.neighbors("a") == [("b", pytest.approx(1))]


def line(kind, day, **fields):
    return {"type": kind, "item": "a", "time": START + day * DAY, **fields}


@pytest.mark.parametrize(
    ("events", "owns"),
    [
        ([line("purchase", 500), line("return", 0)], True),
        ([line("purchase", 1), line("return", 0)], False),
        ([line("purchase", 1.01), line("return", 0)], True),
        ([line("purchase", 0), line("return", 5, value=3), line("purchase", 9)], True),
        ([line("purchase", 0), line("purchase", 9), line("return", 5), line("return", 9)], False),
        ([line("purchase", 9, order="A"), line("return", 0, order="A")], False),
        ([line("purchase", 9, order="A"), line("return", 0, order="B")], True),
        ([line("purchase", 0, order="A"), line("return", 5, order="credit note")], False),
        (
            [
                line("purchase", 0, order="A"),
                line("purchase", 1, order="B"),
                line("return", 5, order="B", value=2),
            ],
            True,
        ),
        (
            [
                line("purchase", 0),
                line("purchase", 9, order="B"),
                line("return", 1),
                line("return", 2, order="B"),
            ],
            False,
        ),
        ([line("purchase", 5, id="x", version=1), line("purchase", 0, id="x", version=2, value=0)], False),
    ],
)
def test_a_return_takes_back_its_own_order_or_what_came_before_it(tmp_path, events, owns):
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("other", "a"))
        engine.compact()
        for number, order in enumerate(permutations(events)):
            for each in order:
                engine.ingest(each | {"user": f"u{number}"})
            assert (shop.recommend(f"u{number}") == []) == owns, order


def test_a_return_outliving_its_expired_purchase_takes_no_later_one(tmp_path):
    events = [line("purchase", 0), line("return", 10), line("purchase", 35), line("purchase", 35, item="b")]
    with Engine(tmp_path, SUM | {"events": {"retention": "30d"}}) as engine:
        engine.ingest(each | {"user": "u"} for each in events)
    with Recommender(tmp_path) as shop:
        assert (shop.status()["events"], shop.neighbors("b")) == (3, [("a", pytest.approx(1))])


def test_a_return_expires_with_its_order(tmp_path):
    events = [line("purchase", 0, order="A"), line("purchase", 10, order="B"), line("return", 11, order="A")]
    with Engine(tmp_path, SUM | {"events": {"retention": "30d"}}) as engine:
        engine.ingest(each | {"user": "u"} for each in [*events, line("purchase", 35, item="b")])
    with Recommender(tmp_path) as shop:
        assert shop.neighbors("b") == [("a", pytest.approx(1))]


def test_a_catalogue_update_dated_ahead_does_not_keep_a_sold_out_item_on_offer(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest([{"type": "item", "item": "a", "available": True, "time": time.time() + 23 * HOUR}])
        engine.ingest([{"type": "item", "item": "a", "available": False}])
        assert shop.describe("a") == {"available": False}


def test_three_strays_move_no_small_shops_scale(tmp_path):
    few, odd = (
        ratings([1, 2, 3, 4, 5], users=4),
        [{"type": "rating", "user": f"x{at}", "item": "i3", "value": 50} for at in range(3)],
    )
    assert answers_of(tmp_path / "odd", [few, odd]) == answers_of(tmp_path / "clean", [few])


def test_a_refund_follows_its_order_to_the_customer(tmp_path):
    events = [line("purchase", 0, order="A"), line("merge", 0, into="u"), line("return", 9, order="A")]
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        engine.ingest(each | {"user": "order:A"} for each in events)
        assert [each["type"] for each in shop.history("u")] == ["return", "purchase"]


def test_a_click_counts_as_a_view_and_an_impression_as_nothing(tmp_path):
    shown = [
        {"type": kind, "user": "u", "item": item, "request": request_of("home", "ours")}
        for kind, item in (("click", "b"), ("impression", "c"))
    ]
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        receipt = engine.ingest(
            [*bought("u", "a"), *bought("v", "b"), *shown, {"type": "click", "user": "u", "item": "d"}]
        )
        engine.compact()
        assert [each.cause for each in receipt.rejected] == ["request is missing"]
        assert shop.neighbors("a") == [("b", pytest.approx(0.25 / (1 + 0.25**2) ** 0.5))]
