from itertools import permutations

import pytest

from streamcf import ConfigError, Engine, Recommender

from streams import START, bought

SUM = {"models": {"m": {"values": "binary", "similarity": "cosine", "score": "sum"}}}


def event(kind, time=0, user="u", **fields):
    return {"type": kind, "user": user, "item": "a", "time": START + time, **fields}


@pytest.mark.parametrize(
    ("events", "owns"),
    [
        ([event("purchase", 1), event("return", 0)], False),
        ([event("purchase", value=2), event("return", 1)], True),
        ([event("purchase", value=0.1), event("purchase", value=0.2), event("return", value=0.3)], False),
        ([event("rating", value=4), event("unrate")], False),
        ([event("rating", 1, value=1), event("unrate")], True),
        ([event("purchase", id="x"), event("purchase", id="x"), event("return")], False),
        ([event("purchase", id="x"), event("purchase", 1, id="x", value=0)], False),
        ([event("purchase", 1, id="x"), event("purchase", id="x", value=0)], True),
        ([event("purchase", id="x"), event("purchase", id="x", value=0)], False),
        ([event("purchase"), event("forget")], False),
        ([event("purchase", 1), event("forget")], True),
        ([event("purchase", user="g"), event("merge", user="g", into="u")], True),
        ([event("purchase", 1, "g"), event("merge", user="g", into="u")], False),
        (
            [event("purchase", user="g"), event("merge", 1, "g", into="v"), event("merge", 2, "g", into="u")],
            False,
        ),
        (
            [event("purchase", user="g"), event("merge", 1, "g", into="v"), event("merge", 2, "v", into="u")],
            True,
        ),
        ([event("purchase", user="g"), event("merge", 1, "g", into="u"), event("forget", 2)], False),
        ([event("purchase"), event("merge", 1, into="v"), event("merge", 1, "v", into="u")], True),
    ],
)
def test_what_a_user_owns_does_not_depend_on_arrival_order(tmp_path, events, owns):
    with Engine(tmp_path, SUM) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("other", "a"))
        engine.compact()
        for number, order in enumerate(permutations(events)):
            for each in order:
                engine.ingest(each | {key: f"{each[key]}{number}" for key in ("user", "into") if key in each})
                answer = shop.recommend(f"u{number}")
            assert (answer == []) == owns, order


def test_the_latest_rating_stands_and_at_equal_times_the_larger(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest([event("rating", 1, value=2), event("rating", 1, value=3), event("rating", value=5)])
    with Recommender(tmp_path) as shop:
        assert shop.predict("nobody", "a").score == 3


def test_each_catalogue_field_keeps_its_latest_value(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest([event("item", 2, price=3), event("item", 1, price=9, title="Mug")])
    with Recommender(tmp_path) as shop:
        assert shop.describe("a") == {"price": 3, "title": "Mug"}


def test_an_untimed_event_sent_again_keeps_the_time_it_was_first_seen(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("u", "a", id="x"))
        first = shop.history("u")
        assert engine.ingest(bought("u", "a", id="x"))[:2] == (0, 1)
        assert shop.history("u") == first


@pytest.mark.parametrize(
    ("scale", "ratings", "liked"),
    [(None, (2, 3), 1), (None, (4, 9), 1), ([0, 1], (0, 1), 1), ([0, 4], (2, 3), 2)],
)
def test_a_rating_below_the_middle_of_the_scale_is_no_activity(tmp_path, scale, ratings, liked):
    with Engine(tmp_path, SUM | {"events": {"rating_scale": scale}}) as engine:
        engine.ingest(
            bought("u", "anchor") + [event("rating", item=f"r{value}", value=value) for value in ratings]
        )
    with Recommender(tmp_path) as shop:
        assert len(shop.neighbors("anchor")) == liked


def test_rejections_are_counted_kept_and_bounded(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        for _ in range(3):
            receipt = engine.ingest([{"type": "rating", "user": "u", "item": "a"}] * 500 + bought("u", "a"))
        assert (receipt.applied, len(receipt.rejected)) == (1, 500)
        assert (shop.status()["rejected"], len(shop.rejected(5000))) == (1500, 1000)
        assert (shop.rejected(1)[0].cause, shop.rejected(1)[0].offset) == ("value is missing", 499)


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"model": {}}, "model"),
        ({"models": {"m": {"neighbours": 5}}}, "models.m: unknown key `neighbours`"),
        ({"models": {"m": {"neighbors": -1}}}, "models.m.neighbors"),
        ({"models": {"m": {"signal": "activity", "similarity": "pearson"}}}, "similarity"),
        ({"events": {"retention": "soon"}}, "retention"),
    ],
)
def test_a_bad_configuration_names_its_key_and_makes_no_store(tmp_path, config, key):
    with pytest.raises(ConfigError, match=key):
        Engine(tmp_path / "store", config)
    assert not (tmp_path / "store").exists()
