"""The blend's near, same-order and text lists against brute force, as shuffled streams are mended in."""

import math
import random
import re
from collections import Counter, defaultdict
from itertools import permutations
from unittest.mock import patch

import numpy as np
import pytest

from streamcf import Engine, Recommender
from streamcf.admin.verify import verify
from streamcf.model import basket_lists, content

import brute
from streams import MIX, START, assert_same, bought, check_along_the_way, random_events

CONFIG = {"events": {"rating_scale": [1, 5]}}


def rounded(term):
    return round(term * 2**20) / 2**20


def near_sums(events):
    sums = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for history in brute.histories(events).values():
        since = {item: brute.first_activity(about) for item, about in brute.by_item(history).items()}
        since = {item: time for item, time in since.items() if time is not None}
        times, trust = np.array(list(since.values())), brute.trust(history)
        for (a, first), (b, second) in permutations(since.items(), 2):
            early, late = sorted((first, second))
            if np.count_nonzero((early < times) & (times < late)) < 10:
                term = trust / (np.count_nonzero((early <= times) & (times <= late)) - 1)
                sums[a][b] += rounded(term), rounded(term * (1 + np.sign(second - first)) / 2)
    return sums


def order_sums(events):
    sums = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for history in brute.histories(events).values():
        orders, trust = defaultdict(set), brute.trust(history)
        for order, _, item in brute.order_lines(history):
            orders[order].add(item)
        for items in orders.values():
            for a, b in permutations(items, 2) if len(items) <= 200 else ():
                sums[a][b] += rounded(trust / math.sqrt(len(items) - 1)), rounded(trust)
    return sums


def stored(shop, kind):
    snapshot = shop._fresh()
    names, items = snapshot.items.names, np.arange(len(snapshot.items), dtype=np.uint32)
    cache = (snapshot.lists if kind == "text" else snapshot.baskets)(f"activity/{kind}")
    found = {name: {} for name in names}
    for source, other, weight in zip(*cache.entries(items), strict=True):
        found[names[source]][names[other]] = weight
    return found


def assert_basket_lists(shop, events):
    for kind, sums in (("near", near_sums(events)), ("orders", order_sums(events))):
        for item, found in stored(shop, kind).items():
            strongest = sorted((-each[0], other) for other, each in sums[item].items() if each[0] > 0)[:100]
            assert found.keys() == {other for _, other in strongest}, (kind, item)
            assert all((each == sums[item][other].astype(np.float32)).all() for other, each in found.items())


def with_orders(rng, events):
    """Few distinct times, so that baskets form, and an order for half of the lines."""
    for event in events:
        if event["type"] in ("purchase", "view", "cart") and (event["time"] - START) % 3600 == 0:
            event["time"] -= (event["time"] - START) % (20 * 3600)
        if event["type"] == "purchase" and rng.random() < 0.5:
            event["order"] = f"o{rng.randrange(3)}"
    return events


@pytest.mark.parametrize(("seed", "budget"), [(0, 100), (1, 0.3), (2, 0)])
def test_basket_lists_equal_brute_force_through_returns_merges_and_erasure(tmp_path, seed, budget):
    rng = random.Random(seed)
    events = with_orders(
        rng, random_events(rng, 450, users=14, items=40, mix=MIX | {"version": 0, "return": 0})
    )
    for number, purchase in enumerate(
        rng.sample([each for each in events if each["type"] == "purchase"], 25)
    ):
        events.append(purchase | {"type": "return", "id": f"r{number}", "value": 3})
    events = unambiguous(events)
    with patch.object(basket_lists, "CACHE_FROM", 2):
        config = CONFIG | {"compaction": {"memory_budget_mb": budget}}
        check_along_the_way(tmp_path, config, rng, events, assert_basket_lists)
    assert seed or verify(tmp_path).differences == []


def unambiguous(events):
    """Purchases of one item at one time stay in one order, and an order's lines have one time.

    Otherwise, which of them a return or a merge takes is settled by rules that the brute force leaves out.
    """
    named = {}
    for event in events:
        if event["type"] in ("purchase", "return"):
            order = named.setdefault((event["item"], event["time"]), event.pop("order", None))
            event |= {"order": f"{order}@{event['time']}"} if order else {}
    return events


def test_cached_rows_longer_than_their_slots_stay_exact(tmp_path):
    """A hub has over 500 partners. Those outside its cached row gain on those within, which lose users."""
    rng, events = random.Random(0), []
    weights = [1 / (rank + 30) for rank in range(900)]

    def visit(user, choices):
        items = ["hub", *dict.fromkeys(f"i{number}" for number in choices)]
        lines = bought(f"u{user}", *items, time=START + user, value=1)
        return [line | {"id": line["item"]} for line in lines]

    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        batches = [
            [line for user in range(280) for line in visit(user, rng.choices(range(900), weights, k=5))]
        ]
        for user in range(280, 340):
            forget = {"type": "forget", "user": f"u{user - 280}", "id": "f", "time": START + 10**6}
            batches.append([*visit(user, rng.sample(range(880, 900), 2) + rng.sample(range(900), 6)), forget])
        for step, batch in enumerate(batches):
            events += batch
            engine.ingest(batch)
            engine.refresh()
            if step % 12 == 0:
                assert len(near_sums(events)["hub"]) > 500
                assert_basket_lists(shop, events)


def test_a_huge_order_makes_no_same_order_pairs(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("wholesale", *range(201), order="a") + bought("u", 0, 1, order="b"))
        engine.compact()
        assert {item: list(found) for item, found in stored(shop, "orders").items() if found} == {
            "0": ["1"],
            "1": ["0"],
        }


def text_lists(titles, common_bits):
    words = {item: set(re.findall(r"\w\w+", title.lower())) for item, title in titles.items()}
    having = Counter(word for each in words.values() for word in each)
    rarity = {word: max(common_bits - math.floor(math.log2(count)), 0) for word, count in having.items()}
    norms = {item: math.hypot(*(rarity[word] for word in each)) or 1 for item, each in words.items()}
    return brute.lists(
        titles, lambda a, b: sum(rarity[word] ** 2 for word in words[a] & words[b]) / norms[a] / norms[b], 40
    )


def test_text_lists_equal_brute_force_after_every_edit(tmp_path):
    rng, titles = random.Random(0), {}
    words, weights = [f"Word{number}" for number in range(60)], [1 / (rank + 1) for rank in range(60)]
    with patch.object(content, "_COMMON_BITS", 5), Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        for step, count in enumerate([120, *rng.choices([1, 1, 3], k=30)]):
            edits = {
                f"i{rng.randrange(140)}": " ".join(rng.choices(words, weights, k=rng.randrange(6)))
                for _ in range(count)
            }
            titles |= edits
            engine.ingest(
                {"type": "item", "item": item, "title": text, "time": START + step}
                for item, text in edits.items()
            )
            engine.refresh()
            expected = text_lists(titles, 5)
            for item, found in stored(shop, "text").items():
                assert_same(brute.ranked(found), expected[item], item)
