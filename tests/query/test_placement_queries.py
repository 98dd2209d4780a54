"""Bought together, the cart, buy again, re-ranking, recently viewed, bestsellers and the audience."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from streamcf import Engine, Recommender
from streamcf.errors import InputError
from streamcf.model.order_rates import rate_of
from streamcf.store import item_users

import brute
from streams import MIX, START, bought, check_along_the_way, random_events, run

DAY = 86_400


def items_of(results):
    return [result.item for result in results]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Tea things sell together. Their buyers also take doormats, in other orders. Ann cycles."""
    events = []
    for user in range(12):
        events += bought(
            f"t{user}", "teacup", "saucer", *["teapot"] * (user < 6), order=f"a{user}", time=START
        )
        events += bought(f"t{user}", "doormat", order=f"b{user}", time=START)
        events += bought(f"c{user}", "bell", "clips", "pump", "lamp", time=START + user * DAY)
        events += bought(f"order:{user}", "teacup", "saucer", time=START + 11 * DAY)
    for week in range(5):
        events += bought("ann", "oil", *["bell", "pump"] * (week == 0), time=START + (week - 3) * 7 * DAY)
    events += [
        *bought("ann", "lamp", time=START),
        {"type": "return", "user": "ann", "item": "lamp", "time": START + 60},
    ]
    for minute, item in enumerate(["teapot", "gone", "saucer", "teapot", "doormat"]):
        events.append({"type": "view", "user": "bob", "item": item, "time": START + minute * 60})
    events.append({"type": "item", "item": "gone", "available": False})
    folder = tmp_path_factory.mktemp("placements")
    with Engine(folder) as engine:
        engine.ingest(events)
    return folder


@pytest.fixture(scope="module")
def shop(store):
    with Recommender(store) as shop:
        yield shop


QUERIES = {
    "together": lambda shop, **keys: shop.bought_together("teacup", **keys),
    "cart": lambda shop, **keys: shop.recommend("ann", ["teacup"], **keys),
    "next order": lambda shop, **keys: shop.recommend("ann", buy_again=True, **keys),
    "buy again": lambda shop, **keys: shop.buy_again("ann", **keys),
}


def test_bought_together_is_what_shares_an_order_not_a_customer(shop):
    results = shop.bought_together("teacup")
    assert [result.item for result in results if result.source == "neighbors"] == ["saucer", "teapot"]
    assert "teacup" not in items_of(results)


def test_a_cart_outweighs_the_history(shop):
    assert items_of(shop.recommend("ann"))[0] in ("clips", "lamp")
    assert items_of(shop.recommend("ann", ["teacup"]))[0] == "saucer"


def test_buy_again_has_only_what_was_bought_and_kept_with_the_habit_first(shop):
    found = items_of(shop.buy_again("ann"))
    assert (found[0], sorted(found)) == ("oil", ["bell", "oil", "pump"])
    assert "oil" in items_of(shop.recommend("ann", buy_again=True))
    assert shop.buy_again("bob") == shop.buy_again("nobody") == []


@pytest.mark.parametrize("name", QUERIES)
def test_rules_pages_reasons_and_fallbacks_work_for_each_question(shop, name):
    query = QUERIES[name]
    whole = query(shop, n=20, explain=True)
    assert [
        each for offset in range(0, 20, 2) for each in query(shop, n=2, offset=offset, explain=True)
    ] == whole
    assert items_of(query(shop, n=20, exclude=whole[0].item)) == items_of(whole[1:])
    assert query(shop, boosts={whole[1].item: 1e4})[0].item == whole[1].item
    assert "gone" not in items_of(whole)
    matches = [each for each in whole if each.source == "neighbors"]
    assert all(each.score < matches[-1].score for each in whole[len(matches) :])
    for each in matches:
        assert sum(reason.contribution for reason in each.because) == pytest.approx(each.score)


def test_rank_gives_all_the_items_with_unknown_ones_last(shop):
    given = ["zzz", "doormat", "gone", "oil", "aaa", "clips", "oil"]
    assert items_of(shop.rank(given, "ann")) == ["oil", "clips", "doormat", "zzz", "aaa"]
    assert items_of(shop.rank(["oil", "new", "saucer"])) == ["saucer", "oil", "new"]
    assert items_of(shop.rank(["oil", "clips"], "ann", pins={1: "clips", 2: "teacup"})) == ["clips", "oil"]
    with pytest.raises(InputError, match="at most 10,000"):
        shop.rank(range(10_001))


def test_a_model_that_is_no_blend_ranks_but_refuses_the_questions_about_orders(tmp_path):
    with Engine(tmp_path, {"models": {"m": {"score": "sum"}}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("a", "x", "y") + bought("b", "x") + [*bought("c", "z"), *bought("d", "z")])
        engine.compact()
        results = shop.rank(["z", "y"], "b")
        assert (items_of(results), results[0].score > results[1].score) == (["y", "z"], True)
        with pytest.raises(InputError, match="blend"):
            shop.bought_together("x")


def test_recently_viewed_is_newest_first_and_each_once(shop):
    assert items_of(shop.recently_viewed("bob")) == ["doormat", "teapot", "saucer"]
    assert items_of(shop.recently_viewed("bob", 1, offset=1, exclude="doormat")) == ["saucer"]
    assert shop.recently_viewed("ann") == []


@pytest.mark.parametrize("seed", range(2))
def test_bestsellers_equal_a_count_of_the_orders_through_returns_merges_and_erasure(
    tmp_path, monkeypatch, seed
):
    monkeypatch.setattr("streamcf.query.bestsellers._HEAD", 10)

    def check(shop, events):
        histories = [each for each in brute.histories(events).values() if brute.trust(each)]
        lines = [line for history in histories for line in brute.order_lines(history)]
        now = shop._fresh().view.head.overview.now / 1e6
        for days in (None, 0.05, 1, 3.51, 30):
            counts = Counter(item for _, time, item in lines if days is None or time > now - days * DAY)
            assert [(each.item, each.score) for each in shop.bestsellers(days, 100)] == brute.ranked(
                counts
            ), days
            assert [(each.item, each.score) for each in shop.bestsellers(days, 3)] == brute.ranked(counts)[:3]
        snapshot, rates = shop._fresh(), Counter()
        for _, time, item in lines:
            rates[item] += 2 ** ((time // 1 - now) / (4 * DAY))
        for item, number in snapshot.items.numbers.items():
            assert rate_of(snapshot.sales.table[number], now * 1e6, 2) == pytest.approx(rates[item], abs=1e-6)

    rng = random.Random(seed)
    events = random_events(rng, 500, users=20, items=25, mix=MIX | {"version": 0})
    events.sort(key=lambda event: event["time"])
    check_along_the_way(tmp_path, None, rng, events[:400], check)
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        for end in range(410, len(events), 10):  # the period moves on under one reader
            engine.ingest(events[400:end])
            engine.refresh()
            check(shop, events[:end])


def test_a_period_loses_the_orders_of_the_erased_user_who_had_set_the_clock(tmp_path):
    events = [event for user in range(200) for event in bought(f"u{user}", "a", time=START)]
    events += bought("v", "b", time=START + 3 * 3600)
    events.append({"type": "view", "user": "v", "item": "b", "time": START + 9 * 3600})
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.refresh()
        assert items_of(shop.bestsellers(7)) == ["a", "b"]
        for event in ({"type": "forget", "user": "v"}, *bought("w", "a", time=START + 10 * 3600)):
            engine.ingest([event])
            engine.refresh()
        assert items_of(shop.bestsellers(7)) == ["a"]


def test_the_audience_is_related_users_who_lack_the_item_and_are_no_guests(shop):
    customers = shop.audience("teapot", 100)
    assert {each.user for each in customers} == {f"t{user}" for user in range(6, 12)}
    assert shop.audience("teapot", 2, offset=3) == customers[3:5]
    assert len(shop.audience("teapot", 100, guests=True)) == len(customers) + 12
    assert shop.audience("never heard of") == []


def test_a_forgotten_user_leaves_the_audience_and_its_index(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("a", "x", "y", time=START) + bought("b", "x", time=START))
        engine.compact()
        assert [each.user for each in shop.audience("y")] == ["b"]
        trace = item_users.entries_of(np.array([shop._hash("b")], np.uint64))[0].tobytes()
        assert trace in b"".join(value for _, value in shop._view.scan(b"l/users"))
        engine.ingest({"type": "forget", "user": "b"})
        engine.refresh()
        assert shop.audience("y") == []
        assert trace not in b"".join(value for _, value in shop._view.scan(b"l/users"))


@pytest.mark.parametrize(
    ("command", "first"),
    [
        ("bought-together teacup", "saucer"),
        ("buy-again ann", "oil"),
        ("recently-viewed --user bob", "doormat"),
        ("rank doormat oil --user ann", "oil"),
        ("bestsellers --days 2 --exclude saucer", "teacup"),
        ("audience teapot", "t10"),
    ],
)
def test_each_query_is_a_command(store, command, first):
    assert first in json.loads(run(*command.split(), "--store", store, "--json"))[0].values()
    assert first in run(*command.split(), "--store", store)


@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        ("bought-together --item teacup", '"teacup",1,"saucer"'),
        ("buy-again", '"ann",1,"oil"'),
        ("recently-viewed", '"bob",1,"doormat"'),
        ("rank --item doormat --item oil --user ann", '"ann",1,"oil"'),
        ("bestsellers --days 2", '1,"saucer",,12'),
        ("audience --item teapot", '"teapot",1,"t10"'),
        ("recommendations --guests", '"order:3",1,'),
    ],
)
def test_each_query_can_be_exported_and_guests_only_when_asked(store, tmp_path, arguments, row):
    what, *options = arguments.split()
    run("export", what, tmp_path / "out.csv", *options, "--store", store)
    written = (tmp_path / "out.csv").read_text()
    assert f"\n{row}" in written
    assert ("order:" in written) == ("--guests" in options)


def test_purchases_without_time_or_order_are_one_order_if_they_are_sent_together(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest([*bought("u", "teapot"), *bought("v", "spade"), *bought("u", "mug")])
        engine.ingest(bought("u", "hose"))
        engine.compact()
        assert [each.item for each in shop.bought_together("teapot") if each.source == "neighbors"] == ["mug"]


def test_a_boost_brings_in_an_item_that_no_list_holds(tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(bought("regular", *(f"i{n}" for n in range(80))) + bought("u", "i0"))
        engine.ingest([{"type": "item", "item": "unsold", "price": 1}])
    with Recommender(tmp_path) as shop:
        assert "unsold" not in [each.item for each in shop.recommend("u", n=70)]
        assert shop.recommend("u", boosts={"unsold": 1e6})[0].item == "unsold"


def test_a_busy_hour_keeps_its_count_through_sales_returns_and_a_restart(tmp_path):
    rng, config = random.Random(0), {"models": {"m": {"values": "binary"}}}
    standing, users = {}, iter(range(10**6))
    for _ in range(2):
        with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
            for size in (3_000, 1, 40, 40, 0, 700, 1_500, 1):
                returned = rng.sample(sorted(standing), min(len(standing), 30))
                sold = {next(users): f"i{rng.randrange(5)}" for _ in range(size)}
                engine.ingest(
                    [
                        {"type": "return", "user": user, "item": standing.pop(user), "time": START}
                        for user in returned
                    ]
                    + [
                        line
                        for user, item in sold.items()
                        for line in bought(user, item, time=START + user % 3)
                    ]
                )
                standing |= sold
                engine.compact()
                assert {each.item: each.score for each in shop.bestsellers(1)} == Counter(standing.values())
