import math
import random
from collections import defaultdict

import pytest

from streamcf import Engine, Recommender
from streamcf.config import Config
from streamcf.ranking.voting import MOST_VOTERS
from streamcf.writer import open_sink

import brute
from streams import START, assert_same, bought, deliveries, random_events

DAY = 86_400
BLEND = {"values": "binary", "similarity": "cosine", "score": "blend", "neighbors": 6}
SCALE = {"rating_scale": [1, 5]}


def demand(events):
    """Each item's share of current demand, straight from the events."""
    cells, now = [], -math.inf
    for history in filter(brute.trust, brute.histories(events).values()):
        mine, standing, customer = [], 0, False
        for item in {event["item"] for event in history if "item" in event}:
            about = [event for event in history if event.get("item") == item]
            rated, activity, owned = brute.cell(about)
            now = max(now, rated[0] if rated else now, *(time for _, _, time in activity))
            standing, customer = standing + bool(activity or owned), customer or owned
            if activity:
                strength = max(weight for weight, _, _ in activity) * min(brute.trust(history), 1)
                mine.append(
                    (item, strength, brute.first_activity(about), max(time for _, _, time in activity))
                )
        factor = 1 if customer else min(standing / 4, 1) ** 2
        cells += [(item, factor * strength, first, last) for item, strength, first, last in mine]
    unit = sum(cell[1] ** 2 for cell in cells) / sum(cell[1] for cell in cells)

    def counts(half_life):
        found = defaultdict(float)
        for item, strength, first, last in cells:
            recent = 0.9 * 2 ** ((first - now) / half_life) + 0.1 * 2 ** ((last - now) / half_life)
            found[item] += strength / unit * recent
        return found

    users = counts(math.inf)
    share = {item: count / sum(users.values()) for item, count in users.items()}
    for step in range(8):
        half_life = 1024 * DAY / 4**step
        recent = counts(half_life)
        total = sum(recent.values())
        chance = math.sqrt(total * (sum(counts(half_life / 4).values()) if step < 7 else total / 4))
        distance = sum((recent[item] - total * share[item]) ** 2 for item in share)
        if distance > chance:
            typical = total * sum(value**2 for value in share.values())
            move = min(typical / (typical + 8), 1 - chance / distance)
            share = {item: (1 - move) * share[item] + move * recent[item] / total for item in share}
    return share


def fashionable(rng):
    """A random stream, then a rush on a few items in visits of some minutes."""
    events = random_events(rng, 900)
    for number in range(150):
        user = rng.randrange(50)
        time = START + (195 + user % 9) * 3600 + rng.randrange(2400)
        event = {"user": f"u{user}", "item": f"i{rng.randrange(6)}", "value": 1, "time": time}
        events.append(event | {"type": rng.choice(["purchase", "view"]), "id": f"rush{number}"})
    return events


@pytest.mark.parametrize("seed", range(2))
def test_answers_depend_on_the_events_alone_and_trending_equals_its_formula(tmp_path, seed):
    rng, config = random.Random(seed), {"models": {"m": BLEND}, "events": SCALE}
    events = fashionable(rng)
    with Engine(tmp_path / "at once", config) as engine:
        engine.ingest(events)
    with (
        Engine(tmp_path / "mended", config) as engine,
        Recommender(tmp_path / "mended") as shop,
        Recommender(tmp_path / "at once") as rebuilt,
    ):
        for step, batch in enumerate(deliveries(rng, events)):
            engine.ingest(batch)
            if step % 8 == 0:
                engine.compact()
                shop.recommend(f"u{step % 50}", buy_again=step % 16 == 0)
        engine.compact()
        share = demand(events)
        trending = brute.ranked({item: each / max(share.values()) for item, each in share.items()}, 15)
        assert_same([(result.item, result.score) for result in shop.recommend(n=15)], trending)
        for user in shop.users():
            for query in ({}, {"buy_again": True}, {"items": ["i3", "i7"]}):
                ours, theirs = (each.recommend(user, n=20, **query) for each in (shop, rebuilt))
                assert_same(
                    *([(result.item, result.score) for result in each] for each in (ours, theirs)), user
                )


def test_only_the_latest_items_of_a_long_history_vote(tmp_path):
    events = [
        each for item in range(300) for each in bought(f"pair{item}", f"i{item}", f"with{item}", time=START)
    ]
    events += [each for item in range(300) for each in bought("u", f"i{item}", time=START + item * 3600)]
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        results = shop.recommend("u", n=800)
    assert len(results) == 300
    voted = {each.item for each in results if each.source == "neighbors"}
    assert voted == {f"with{number}" for number in range(300 - MOST_VOTERS, 300)}
    assert [each.score for each in results] == pytest.approx(
        sorted((each.score for each in results), reverse=True), abs=1e-6
    )


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    store = tmp_path_factory.mktemp("busy")
    with Engine(store, {"models": {"m": BLEND | {"neighbors": 2}}, "events": SCALE}) as engine:
        engine.ingest(fashionable(random.Random(5)))
        engine.compact()
    with Recommender(store) as shop:
        yield shop


@pytest.mark.parametrize("rules", [{}, {"boosts": {"i30": 50, "i2": 0.1}}, {"diversity": 0.5}])
def test_pages_add_up_to_the_whole_list(busy, rules):
    for user in busy.users()[:12]:
        pages = [
            result
            for offset in range(0, 63, 3)
            for result in busy.recommend(user, n=3, offset=offset, **rules)
        ]
        assert pages == busy.recommend(user, n=63, **rules)
        assert len({result.item for result in pages}) == len(pages) > 20


def test_reasons_are_profile_items_that_add_up_to_the_score(busy):
    sources = set()
    for user in busy.users():
        history = {event["item"] for event in busy.history(user)}
        for result in busy.recommend(user, n=60, explain=True):
            sources.add(result.source)
            assert {reason.item for reason in result.because} <= history
            explained = result.score if result.source == "neighbors" else 0
            assert sum(reason.contribution for reason in result.because) == pytest.approx(explained)
    assert sources == {"neighbors", "trending"}


def recommended(store, events, **query):
    with Engine(store) as engine, Recommender(store) as shop:
        engine.ingest(events)
        engine.compact()
        return [result.item for result in shop.recommend(**query)], shop.similar("tea")


def test_demand_lifts_a_recommendation_but_not_a_similar_item(tmp_path):
    events = []
    for user in range(60):
        events += bought(f"a{user}", "tea", time=START) + bought(f"a{user}", "scarf", time=START)
    for user in range(40):
        events += bought(f"b{user}", "tea", time=START) + bought(f"b{user}", "fan", time=START + 150 * DAY)
    items, similar = recommended(tmp_path, events, items=["tea"])
    assert items == ["fan", "scarf"]
    assert [(result.item, result.score) for result in similar] == [
        ("scarf", pytest.approx(0.6**0.5)),
        ("fan", pytest.approx(0.4**0.5)),
    ]


def test_the_last_click_of_a_visit_counts_most(tmp_path):
    events = [each for user in range(9) for each in bought(f"a{user}", "tea", "cup", time=START)]
    events += [each for user in range(9) for each in bought(f"b{user}", "pen", "ink", time=START)]
    for user, path in (("x", ["tea", "pen"]), ("y", ["pen", "tea"])):
        events += bought(user, path[0], time=START) + bought(user, path[1], time=START + 600)
    assert recommended(tmp_path, events, user="x")[0] == ["ink", "cup"]
    assert recommended(tmp_path, [], user="y")[0] == ["cup", "ink"]


def test_a_close_neighbour_comes_before_a_rush_on_something_else(tmp_path):
    events = [each for user in range(30) for each in bought(f"a{user}", "tea", "cup", "pot", time=START)]
    events += [each for user in range(90) for each in bought(f"b{user}", "pen", time=START + 30 * DAY)]
    assert recommended(tmp_path, events, items=["tea"])[0] == ["cup", "pot", "pen"]


@pytest.mark.parametrize("views", [1, 2])
def test_a_hundred_passing_visitors_cannot_put_an_item_into_the_top_ten(tmp_path, views):
    rng = random.Random(0)
    items = rng.choices(range(3_000), [1 / (rank + 60) for rank in range(3_000)], k=6_600)
    events = [
        bought(f"u{line // 10}", item, time=START + line // 10 * 262)[0] for line, item in enumerate(items)
    ]
    visit = {"type": "view", "time": events[-1]["time"]}
    events += [visit | {"user": f"v{user}", "item": f"junk{n}"} for user in range(100) for n in range(views)]
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        for user in (None, "u1", "u659"):
            assert not any("junk" in result.item for result in shop.recommend(user))


def test_a_product_that_never_sold_is_recommended_beside_its_sibling(tmp_path):
    rng = random.Random(0)
    events = [each for user in range(150) for each in bought(user, *rng.sample(range(400), 2), time=START)]
    titles = {item: f"thing{item} shelf{item % 40}" for item in range(400)}
    titles |= {events[0]["item"]: "Regency teacup, green", "new": "Regency teacup, pink"}
    events += [{"type": "item", "item": item, "title": title} for item, title in titles.items()]
    assert "new" in recommended(tmp_path, events, items=events[0]["item"])[0]


def test_an_activity_section_without_keys_is_the_built_in_model(tmp_path):
    models = {"activity": {}, "rules": {"similarity": "lift"}}
    with Engine(tmp_path, {"models": models}) as engine:
        assert engine.config.models["activity"] == Config().active_models["activity"]


def test_applying_a_configuration_says_which_model_answers_what(tmp_path, capsys):
    with open_sink(tmp_path, {"models": {"rules": {"similarity": "lift"}}}):
        said = capsys.readouterr().err
    assert "recommend, similar and rank are answered by rules (lift, sum)" in said
    assert "[models.activity]" in said


def test_random_times_leave_demand_near_the_all_time_shares(tmp_path):
    rng = random.Random(0)
    items = rng.choices(range(300), [1 / (rank + 5) for rank in range(300)], k=20_000)
    events = [bought(user, item, time=START + rng.randrange(300 * DAY))[0] for user, item in enumerate(items)]
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        for result in shop.recommend(n=20):
            assert result.score == pytest.approx(items.count(int(result.item)) / items.count(0), rel=0.15)


@pytest.mark.parametrize(("trust", "returned"), [(1e-9, True), (1e-40, False), (1e-200, False)])
def test_a_shop_with_only_barely_trusted_users_is_still_answered(tmp_path, trust, returned):
    trusted = bought("a", "tea", "cup", time=START) if returned else []
    faint = [*bought("b", "tea", "cup", time=START), {"type": "trust", "user": "b", "value": trust}]
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        for events in (trusted + faint, [event | {"type": "return"} for event in trusted]):
            engine.ingest(events)
            engine.compact()
        assert all(math.isfinite(result.score) for result in shop.recommend(items=["tea"]))
