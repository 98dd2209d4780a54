"""Named placements, their arms, and what they earned."""

import json
import random
from collections import Counter, defaultdict
from itertools import count

import msgspec
import pyarrow as pa
import pytest
from click.testing import CliRunner
from xxhash import xxh3_64_intdigest

from streamcf import ConfigError, Engine, InputError, Recommender
from streamcf.cli import main
from streamcf.events.requests import request_of
from streamcf.store.folder import Folder

import brute
from streams import START, bought, check_along_the_way

DAY = 86_400
MODELS = {"models": {"plain": {"values": "binary"}}}
ARMS = {"ours": {"query": "recommend"}, "control": {"query": "bestsellers"}}
CONFIG = MODELS | {"placements": {"home": {"arms": ARMS}, "page": {"query": "similar"}}}
NAMED = [("home", "ours"), ("home", "control"), ("page", "default")]
HOME = request_of("home", "ours")


def figures(shop):
    return msgspec.to_builtins(shop.results())


def shop_events(rng):
    times = iter(rng.sample(range(START, START + 40 * DAY, 600), 900))
    requests = [request_of(*arm) for arm in [*NAMED, ("home", "removed")]]
    events = [
        {"type": "item", "item": f"i{n}-red", "group": f"i{n}", "id": n, "time": START} for n in range(3)
    ]
    mix = {
        "impression": 20,
        "click": 25,
        "purchase": 35,
        "return": 8,
        "merge": 1.5,
        "forget": 0.5,
        "trust": 0.4,
    }
    for number, kind in enumerate(rng.choices(list(mix), list(mix.values()), k=900)):
        user = rng.randrange(40)
        item = f"i{rng.randrange(3)}{rng.choice(['', '-red'])}"
        fields = {
            "impression": {"request": rng.choice(requests)},
            "click": {"request": rng.choice(requests), "item": item},
            "purchase": {"item": item, "value": rng.randint(1, 3), "order": rng.randrange(3)}
            | ({"price": rng.randrange(1, 2_000) / 100} if rng.random() < 0.9 else {}),
            "return": {"item": item, "value": 1},
            "merge": {"into": f"u{(user + rng.randrange(1, 40)) % 40}"},
            "trust": {"value": 0},
        }.get(kind, {})
        events.append({"type": kind, "user": f"u{user}", "id": f"e{number}", "time": next(times)} | fields)
    return events


def counted_by_hand(events):
    groups = {event["item"]: event["group"] for event in events if event["type"] == "item"}
    found = defaultdict(Counter)
    for history in brute.histories(events).values():
        if brute.trust(history) == 0:
            continue
        history = sorted(
            (each | {"item": groups.get(each.get("item"), each.get("item"))} for each in history),
            key=lambda each: each["time"],
        )
        shown, clicks = (
            [each for each in history if each["type"] == kind] for kind in ("impression", "click")
        )
        lines = [line for its in brute.by_item(history).values() for line in brute.kept_purchases(its)]
        for kind, name in ((shown, "impressions"), (clicks, "clicks")):
            for each in kind:
                found[each["request"]][name] += 1
        for request in {each["request"] for each in shown}:
            found[request]["users"] += 1
        orders = set()
        for line in lines:
            before = [
                each
                for each in clicks
                if each["item"] == line["item"] and 0 <= line["time"] - each["time"] <= 7 * DAY
            ]
            if before:
                found[before[-1]["request"]]["revenue"] += line["value"] * line.get("price", 0)
                orders.add((before[-1]["request"], line["order"]))
        for request, _ in orders:
            found[request]["orders"] += 1
        for placement in ("home", "page"):
            its = [request_of(*arm) for arm in NAMED if arm[0] == placement]
            for first in [each for each in shown if each["request"] in its][:1]:
                since = [line for line in lines if line["time"] >= first["time"]]
                spent = sum(line["value"] * line.get("price", 0) for line in since)
                found[first["request"]].update(exposed=1, buyers=bool(since), spent=spent)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_results_equal_a_count_by_hand_in_any_order_of_arrival(tmp_path, seed):
    def check(shop, events):
        wanted, found = counted_by_hand(events), figures(shop)
        for placement, arm in NAMED:
            ours, theirs = found[placement][arm], wanted[request_of(placement, arm)]
            for name in ("users", "impressions", "clicks", "orders", "revenue", "exposed", "buyers"):
                assert ours[name] == pytest.approx(theirs[name]), (placement, arm, name)
            assert ours["revenue_per_user"]["value"] == pytest.approx(theirs["spent"] / theirs["exposed"])
            assert theirs["orders"] > 3

    rng = random.Random(seed)
    check_along_the_way(tmp_path, CONFIG, rng, shop_events(rng), check)


def test_a_click_earns_for_seven_days_and_erasure_takes_it_away(tmp_path):
    with Engine(tmp_path, CONFIG) as engine, Recommender(tmp_path) as shop:
        assert figures(shop)["home"]["ours"]["users"] == 0
        for user, delay in (("before", -1), ("at once", 0), ("last", 7 * DAY), ("late", 7 * DAY + 1)):
            engine.ingest([{"type": "click", "user": user, "item": "a", "request": HOME, "time": START}])
            engine.ingest(bought(user, "a", "b", value=2, price=1.5, time=START + delay))
        assert figures(shop)["home"]["ours"].items() >= {"clicks": 4, "orders": 2, "revenue": 6}.items()
        engine.ingest([{"type": "forget", "user": "last"}])
        assert figures(shop)["home"]["ours"].items() >= {"clicks": 3, "orders": 1, "revenue": 3}.items()


@pytest.mark.parametrize("table", [False, True])
def test_a_made_up_request_is_rejected_with_its_cause(tmp_path, table):
    texts = [HOME, "r1", HOME.replace("ours", "control"), HOME[:-1], f"{HOME} "]
    events = [{"type": "impression", "user": "u", "request": text} for text in texts]
    with Engine(tmp_path, CONFIG) as engine:
        receipt = engine.ingest(pa.Table.from_pylist(events) if table else events)
    assert receipt.applied == 1 and [each.offset for each in receipt.rejected] == [1, 2, 3, 4]
    assert all("not given by a placement" in each.cause for each in receipt.rejected)


def test_users_are_divided_by_the_shares_alike_in_every_store_and_apart_in_each_placement(tmp_path):
    uneven = {"arms": {"ours": {"share": 0.8}, "control": {}, "old": {"share": 0}}, "query": "bestsellers"}
    drawn = []
    for name in ("one", "another"):
        Engine(tmp_path / name, MODELS | {"placements": {"a": uneven, "b": uneven}}).close()
        with Recommender(tmp_path / name) as shop:
            written = shop.status()["bytes_written"]
            drawn.append([(shop.place("a", user).arm, shop.place("b", user).arm) for user in range(2_000)])
            assert shop.status()["bytes_written"] == written
    assert drawn[0] == drawn[1]
    shares = {pair: count / 2_000 for pair, count in Counter(drawn[0]).items()}
    assert shares == pytest.approx(
        {
            ("ours", "ours"): 0.64,
            ("ours", "control"): 0.16,
            ("control", "ours"): 0.16,
            ("control", "control"): 0.04,
        },
        abs=0.03,
    )


def test_a_placement_answers_as_its_query_does_with_its_rules(tmp_path):
    (tmp_path / "shop.toml").write_text("""
        [placements]
        together = { query = "bought_together", n = 2, fields = ["title"], pins = { 1 = "d" } }
        like = { query = "similar", exclude = ["b"] }
        again = { query = "buy_again" }
        seen = { query = "recently_viewed" }
        page = { query = "rank" }
        cart = { n = 3, explain = true, arms.only = { query = "recommend", n = 1 } }
        top = { explain = true, arms.only = { query = "bestsellers", days = 7 } }
    """)
    store = tmp_path / "store"
    with Engine(store, tmp_path / "shop.toml") as engine:
        engine.ingest([*bought("u", "a", "b", "c"), *bought("v", "a", "c"), *bought("w", "a", "d")])
        engine.ingest(
            [{"type": "view", "user": "v", "item": "b"}, {"type": "item", "item": "d", "title": "D"}]
        )
    with Recommender(store) as shop:
        for name, wanted in {
            "together": shop.bought_together("a", 2, fields=["title"], pins={1: "d"}),
            "like": shop.similar("a", exclude=["b"]),
            "again": shop.buy_again("v", exclude=["a"]),
            "seen": shop.recently_viewed("v"),
            "page": shop.rank(["a"], "v"),
            "cart": shop.recommend("v", ["a"], 1, explain=True),
            "top": shop.bestsellers(7, exclude=["a"]),
        }.items():
            assert shop.place(name, "v", ["a"]).items == wanted != [], name
        assert shop.place("again").items == []
        for name, cause in (
            ("like", "exactly one item"),
            ("together", "needs an item"),
            ("x", "has together"),
        ):
            with pytest.raises(InputError, match=cause):
                shop.place(name)
        answer = msgspec.to_builtins(shop.place("like", "v", "a"))

    def command(*words):
        return CliRunner().invoke(main, [*words, "--store", str(store)]).stdout

    assert json.loads(command("place", "like", "--user", "v", "--item", "a", "--json")) == answer
    with Engine(store) as engine:
        engine.ingest([{"type": "impression", "user": "v", "request": answer["request"]}])
    assert json.loads(command("results", "--json"))["like"]["default"]["impressions"] == 1
    assert "1 users, 1 impressions, 0 clicks" in command("results")


@pytest.mark.parametrize(
    ("placement", "cause"),
    [
        ({}, "`query` is missing"),
        ({"query": "audience"}, "placements.x.query"),
        ({"query": "similar", "days": 3}, "`days` has no meaning"),
        ({"query": "similar", "model": "other"}, "no model 'other'"),
        ({"query": "buy_again"}, "needs a model with"),
        ({"query": "similar", "pins": {"first": "a"}}, "places from 1"),
        ({"query": "similar", "arms": {"a:b": {}}}, "a name under"),
        ({"query": "similar", "arms": {"a": {"share": 1}, "b": {}}}, "give every arm"),
        ({"query": "similar", "arms": {"a": {"share": 0}}}, "above 0"),
    ],
)
def test_a_senseless_placement_is_refused(tmp_path, placement, cause):
    with pytest.raises(ConfigError, match=cause):
        Engine(tmp_path, MODELS | {"placements": {"x": placement}})


@pytest.mark.filterwarnings("error")
def test_a_merge_whose_hash_reads_as_an_invalid_number_warns_of_nothing(tmp_path):
    with Engine(tmp_path, CONFIG) as engine:
        secret = Folder(tmp_path).pointer().secret
        customer = next(n for n in count() if xxh3_64_intdigest(b"%d" % n, secret) >> 51 == 0xFFE)
        engine.ingest(
            [
                {"type": "impression", "user": "guest", "request": HOME, "time": START},
                {"type": "merge", "user": "guest", "into": customer, "time": START + 1},
                {"type": "purchase", "user": customer, "item": "mug", "price": 4, "time": START + 2},
            ]
        )
    with Recommender(tmp_path) as shop:
        assert figures(shop)["home"]["ours"]["users"] == 1
