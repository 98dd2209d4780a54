import math
import random
from collections import defaultdict

import pytest

from streamcf import Engine, Recommender

import brute
from streams import START, assert_same, bought, deliveries, random_events

DAY = 86_400
BLEND = {"values": "binary", "similarity": "cosine", "score": "blend", "neighbors": 6}
SCALE = {"rating_scale": [1, 5]}


def demand(events):
    """Each item's share and users, the shift, and the fit to a history, straight from the events."""
    cells, now = [], -math.inf
    places = defaultdict(list)
    for history in filter(brute.trust, brute.histories(events).values()):
        first_cell = len(cells)
        for item in {event["item"] for event in history if "item" in event}:
            mine = [event for event in history if event.get("item") == item]
            rated, activity, _ = brute.cell(mine)
            now = max(now, rated[0] if rated else now, *(time for _, _, time in activity))
            if activity:
                kinds = ["cart", "view"] + ["purchase"] * (brute.net_purchases(mine) > 0)
                times = [event["time"] for event in mine if event["type"] in kinds and event["value"] > 0]
                times += [rated[0]] if rated and rated[1] >= 3 else []
                strength = max(weight for weight, _, _ in activity) * min(brute.trust(history), 1)
                cells.append((item, strength, min(times), max(times)))
        for item, strength, first, _ in cells[first_cell:]:
            places[item].append(
                (strength, math.log(1 + sum(cell[2] <= first for cell in cells[first_cell:])))
            )
    unit = sum(cell[1] ** 2 for cell in cells) / sum(cell[1] for cell in cells)

    def counts(half_life):
        found = defaultdict(float)
        for item, strength, first, last in cells:
            recent = 0.9 * 2 ** ((first - now) / half_life) + 0.1 * 2 ** ((last - now) / half_life)
            found[item] += strength / unit * recent
        return found

    users = counts(math.inf)
    share = usual = {item: count / sum(users.values()) for item, count in users.items()}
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
    shift = sum((share[item] - usual[item]) ** 2 for item in share) / sum(x * x for x in usual.values())
    place = sum(x * log for each in places.values() for x, log in each) / sum(cell[1] for cell in cells)
    late = {
        item: sum(x / unit * (log - place) for x, log in places[item]) / (users[item] + 5) for item in share
    }

    def fit(times):
        half = (now - max(times)) / 2 + 1e-9
        recent = counts(
            min((1024 * DAY / 4**step for step in range(8)), key=lambda each: abs(math.log(each / half)))
        )
        taste = 0.3 * (math.log(1 + len(times)) - place) - 0.45
        lean = {
            item: 1.5 * min(10 * shift, 1) * recent[item] / (users[item] + 2) + taste * late[item]
            for item in share
        }
        mean = sum(lean[item] * share[item] ** 2 for item in share) / sum(x * x for x in share.values())
        return {item: math.exp(math.asinh(lean[item] - mean)) for item in share}

    return share, users, shift, fit


def blended(truth, lists, outlook, user, model):
    """Every item's score, and the items that the profile's lists speak for."""
    share, users, shift, fit_to = outlook
    when, votes, weights = truth.when[user], defaultdict(list), {}
    gaps = {item: max(when.values()) - time for item, time in when.items()}
    visit = max(gap for gap in gaps.values() if gap <= 1800)
    later = {
        item: sum(other > time for other in when.values()) + (list(when.values()).count(time) - 1) / 2
        for item, time in when.items()
    }
    recency = {item: (1 + count / 20) ** -min(10 * shift, 1) for item, count in later.items()}
    for item in (item for item in when if 8 * recency[item] >= max(recency.values())):
        weights[item] = truth.x[user][item] * recency[item] * (1 + min(gaps[item], visit) / 120) ** -0.5
        floor = 0.9 * lists[item][-1][1] if 0 < len(lists[item]) == model["neighbors"] else 0
        for other, weight in lists[item]:
            votes[other].append(weights[item] * (weight - floor))
    evidence = sum(
        weight * lists[item][0][1] * users[item] / (users[item] + 20)
        for item, weight in weights.items()
        if lists[item]
    )
    doubt = (1 - evidence / sum(weights.values())) ** 4
    trend = min(0.3 + 16 * shift * doubt, doubt / max(share.values()))
    personal = {
        item: sum(sorted(cast)[-model.get("k", 0) :]) * share[item] / (users[item] + 20) ** 1.2
        for item, cast in votes.items()
        if len(cast) >= model.get("min_neighbors", 1)
    }
    total = sum(value for item, value in personal.items() if item not in when) or sum(personal.values())
    scores, fit = {item: trend * share[item] for item in share}, fit_to(when.values())
    for item, value in personal.items():
        scores[item] = max((value / total + scores[item]) * fit[item], scores[item])
    return scores, set(personal)


def fashionable(rng):
    """A random stream, then a rush on a few items in visits of some minutes."""
    events = random_events(rng, 900)
    for number in range(150):
        user = rng.randrange(50)
        time = START + (195 + user % 9) * 3600 + rng.randrange(2400)
        event = {"user": f"u{user}", "item": f"i{rng.randrange(6)}", "value": 1, "time": time}
        events.append(event | {"type": rng.choice(["purchase", "view"]), "id": f"rush{number}"})
    return events


@pytest.mark.parametrize("options", [{}, {"neighbors": 0}, {"k": 2, "min_neighbors": 2}])
@pytest.mark.parametrize("seed", range(2))
def test_scores_equal_the_formula_however_the_events_arrived(tmp_path, seed, options):
    rng, model = random.Random(seed), BLEND | options
    events = fashionable(rng)
    truth, outlook = brute.Shop(events, "binary"), demand(events)
    lists = brute.lists(list(truth.columns), truth.cosine, model["neighbors"])
    assert outlook[2] > 0.01
    with Engine(tmp_path, {"models": {"m": model}, "events": SCALE}) as engine, Recommender(tmp_path) as shop:
        for step, batch in enumerate(deliveries(rng, events)):
            engine.ingest(batch)
            if step % 8 == 0:
                engine.compact()
                shop.recommend(f"u{step % 50}")
        engine.compact()
        top = max(outlook[0].values())
        trending = brute.ranked({item: share / top for item, share in outlook[0].items()}, 15)
        assert_same([(result.item, result.score) for result in shop.recommend(n=15)], trending)
        for user in list(truth.x):
            scores, spoken_for = blended(truth, lists, outlook, user, model)
            if spoken_for:
                wanted = {item: score for item, score in scores.items() if item not in truth.owned[user]}
                results = shop.recommend(user, n=20)
                assert_same(
                    [(result.item, result.score) for result in results], brute.ranked(wanted, 20), user
                )
                assert [result.source == "neighbors" for result in results] == [
                    result.item in spoken_for for result in results
                ]


def test_only_the_recent_items_of_a_long_history_vote(tmp_path):
    events = [
        each for item in range(700) for each in bought(f"pair{item}", f"i{item}", f"with{item}", time=START)
    ]
    events += [each for user in range(300) for each in bought(user, "craze", time=START + 300 * DAY)]
    events += [each for item in range(700) for each in bought("u", f"i{item}", time=START + item * 3600)]
    events = [
        event | {"id": str(number), "value": 1, "user": str(event["user"])}
        for number, event in enumerate(events)
    ]
    truth, model = brute.Shop(events, "binary"), BLEND | {"neighbors": 0}
    lists = brute.lists(list(truth.columns), truth.cosine, 0)
    scores = blended(truth, lists, demand(events), "u", model)[0]
    with Engine(tmp_path, {"models": {"m": model}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        results = shop.recommend("u", n=800)
    assert {each.item for each in results if each.source == "neighbors"} == {
        f"with{n}" for n in range(559, 700)
    }
    assert [each.score for each in results] == pytest.approx(
        [scores[each.item] for each in results], abs=1e-9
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
        for result in busy.recommend(user, explain=True):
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
