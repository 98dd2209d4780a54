"""Every member against its formulas. A new one needs a row here, and its formula in `formulas`."""

import random

import numpy as np
import pytest
from formulas import Member

from streamcf import Engine, Recommender
from streamcf.admin.verify import verify

import brute
from streams import START, assert_same, deliveries, random_events

AVERAGE, DAY = "weighted-average", 86_400
JACCARD, BY_PRICE = "examples.plugins:jaccard", "examples.plugins:by_price"
WORDS = ["red", "blue", "wool", "silk", "mug", "lamp", "tree", "star", "glass", "winter", "garden", "tiny"]


def member(values, similarity, score, **keys):
    ranked = {} if ":" in score else {"k": 0 if score == "sum" else 3}
    return {"values": values, "similarity": similarity, "score": score, "neighbors": 5} | ranked | keys


MEMBERS = {
    "binary": member("binary", "cosine", "sum", neighbors=2),
    "k-largest": member("binary", "cosine", "sum", k=2, min_neighbors=2),
    "count": member("count", "cosine", AVERAGE),
    "log-count": member("log-count", "cosine", "sum", shrinkage=3, min_support=2),
    "unit-users": member("count", "cosine", "sum", normalize_users=True),
    "half-unit-users": member("binary", "cosine", "sum", normalize_users=0.5, user_weights="none"),
    "asymmetric": member("binary", "cosine", "sum", asymmetry=0.2),
    "damped-cosine": member("binary", "cosine", "sum", damping=0.4),
    "conditional": member("binary", "conditional", "sum"),
    "damped-conditional": member("count", "conditional", AVERAGE, damping=0.5, normalize_users=1),
    "lift": member("binary", "lift", "sum"),
    "supported-lift": member("binary", "lift", "sum", min_support=2, shrinkage=1.5),
    "half-life": member("binary", "cosine", "sum", half_life=2 * DAY),
    "half-life-counts": member("log-count", "cosine", AVERAGE, half_life=DAY, asymmetry=0.7, shrinkage=1),
    "pagerank": member("binary", "cosine", "sum", user_weights="pagerank", shrinkage=2),
    "tfidf": member("binary", "content", "sum"),
    "bm25": member("binary", "content", "sum", content_weighting="bm25"),
    "mixed": member("binary", "cosine", "sum", content_weight=0.3),
    "mixed-lift": member("binary", "lift", "sum", content_weight=0.8, content_weighting="bm25"),
    "mixed-half-life": member("binary", "cosine", "sum", content_weight=0.5, half_life=3 * DAY, damping=0.2),
    "plug-ins": member("binary", JACCARD, BY_PRICE, shrinkage=1),
    "raw": member("raw", "cosine", AVERAGE),
    "raw-half-life": member("raw", "cosine", AVERAGE, half_life=4 * DAY, normalize_users=0.5),
    "item-centered": member("item-centered", "cosine", AVERAGE, neighbors=0, clamp=False, min_neighbors=2),
    "user-centered": member("user-centered", "cosine", AVERAGE),
    "unit-user-centered": member("user-centered", "cosine", "sum", normalize_users=True),
    "pearson": member("item-centered", "pearson", AVERAGE),
    "shrunk-pearson": member("item-centered", "pearson", AVERAGE, shrinkage=5, min_support=3),
    "pagerank-pearson": member("item-centered", "pearson", AVERAGE, user_weights="pagerank"),
    "regression": member("item-centered", "cosine", "regression", clamp=False),
    "raw-regression": member("raw", "cosine", "regression"),
    "pearson-regression": member("item-centered", "pearson", "regression", neighbors=2),
    "rated-content": member("item-centered", "content", AVERAGE),
    "mixed-pearson": member("item-centered", "pearson", AVERAGE, content_weight=0.4),
    "ordrec": member("item-centered", "cosine", "ordrec", clamp=False),
    "mixed-ordrec": member("user-centered", "cosine", "ordrec", clamp=False, content_weight=0.2),
}


def described(rng, item, time):
    choices = {
        "title": " ".join(rng.choices(WORDS, k=rng.randrange(4))).title(),
        "categories": [f"aisle{rng.randrange(8)}"],
        "tags": rng.sample(WORDS, 1),
        "text": f"model{rng.randrange(30)}, {rng.choice(WORDS)}!",
        "price": rng.randrange(1, 90),
    }
    fields = dict(rng.sample(sorted(choices.items()), 3))
    return {"type": "item", "item": item, "id": f"{item}@{time}", "time": time, **fields}


def endorsements(rng, users, count):
    pairs = [rng.sample(range(users + 3), 2) for _ in range(count * 2 // 3)]
    return [
        {"type": "endorse", "user": f"u{a}", "target": f"u{b}", "id": f"g{number}"}
        | {"value": rng.choice([0, 0.5, 1, 1, 3]), "time": START + rng.randrange(200) * 3600 + number}
        for number, (a, b) in enumerate(rng.choices(pairs, k=count))
    ]


def from_neighbors(results):
    return [(each.item, each.score) for each in results if each.source == "neighbors"]


def assert_lists(shop, name, truth):
    for item in shop.items():
        expected = truth.lists.get(item, [])
        assert_same(shop.neighbors(item, name), expected, f"{name}: {item}")
        similar = from_neighbors(shop.similar(item, 60, model=name))
        assert_same(similar, brute.ranked(truth.faded(dict(expected))), f"{name}: like {item}")


def assert_scores(shop, name, truth, user):
    profile = truth.profiles.get(user, {})
    scores = truth.scores(profile)
    new = {item: score for item, score in truth.faded(scores).items() if item not in truth.shop.owned[user]}
    found = from_neighbors(shop.recommend(user, n=60, model=name))
    assert_same(found, brute.ranked(new), f"{name}: for {user}")
    if truth.config["score"] in (AVERAGE, "regression"):
        estimates = {item: truth.estimate(profile, item) for item in truth.lists}
        scores = {item: truth.clamped(value) for item, value in estimates.items() if value is not None}
    predicted = from_neighbors(shop.predict(user, item, model=name) for item in shop.items())
    assert dict(predicted) == pytest.approx(scores, abs=1e-6), f"{name}: {user}"


def assert_ordinal(shop, name, truth, users):
    """The log odds of every "at most this level" fall along one slope in the weighted average."""
    estimates, odds = [], []
    for user in users:
        profile = truth.profiles.get(user, {})
        listed = {each.item: each for each in shop.recommend(user, n=60, model=name) if each.probabilities}
        assert listed.keys() == truth.scores(profile).keys() - truth.shop.owned[user]
        for item, result in listed.items():
            levels, chances = map(np.array, zip(*result.probabilities.items(), strict=True))
            assert (chances.sum(), chances @ levels) == pytest.approx((1, result.score))
            assert shop.predict(user, item, model=name).probabilities == pytest.approx(result.probabilities)
            estimates.append(truth.estimate(profile, item))
            odds.append(np.log(chances.cumsum()[:-1] / chances[::-1].cumsum()[-2::-1]))
    assert set(levels) == {value for row in truth.shop.x.values() for value in row.values()}
    slopes, thresholds = np.polyfit(estimates, odds, 1)
    assert slopes[0] < 0 and (np.diff(thresholds) > 0).all()
    assert np.array(odds) == pytest.approx(thresholds + slopes[0] * np.array(estimates)[:, None], abs=1e-6)


@pytest.mark.parametrize(
    ("seed", "users", "budget", "patching"),
    [(0, 30, 1000, False), (1, 60, 0, False), (2, 45, 0.05, True)],
    indirect=["patching"],
)
def test_every_member_equals_its_formula_as_a_shuffled_stream_is_mended_in(
    tmp_path, seed, users, budget, patching
):
    rng = random.Random(seed)
    events = random_events(rng, 520, users, items=36) + endorsements(rng, users, 45)
    seen = [described(rng, f"i{rng.randrange(40)}", START + number) for number in range(50)]
    config = {"models": MEMBERS, "compaction": {"memory_budget_mb": budget}}
    with (
        Engine(tmp_path, config | {"events": {"rating_scale": [1, 5]}}) as engine,
        Recommender(tmp_path) as shop,
    ):
        engine.ingest(seen)
        for batch in deliveries(rng, events):
            engine.ingest(batch)
            seen += batch
            engine.refresh()
            for name in MEMBERS:  # so that the reader has to follow too
                shop.recommend(batch[0]["user"], model=name)
        engine.compact()
        for name, model in MEMBERS.items():
            truth, some = Member(seen, model), rng.sample(shop.users(), 8)
            assert sum(map(len, truth.lists.values())) > 4, name
            assert_lists(shop, name, truth)
            if model["score"] == "ordrec":
                assert_ordinal(shop, name, truth, some)
            else:
                for user in some:
                    assert_scores(shop, name, truth, user)
    assert seed or verify(tmp_path).differences == []


@pytest.mark.parametrize("budget", [0, 1000])
def test_edits_reach_every_list_under_the_standing_idf_until_a_slow_compaction(tmp_path, budget):
    rng = random.Random(budget)
    models = {name: MEMBERS[name] for name in ("tfidf", "bm25", "mixed", "mixed-pearson", "rated-content")}
    seen = random_events(rng, 400, 30, items=36) + [described(rng, f"i{n}", START) for n in range(50)]
    fitted_on, config = list(seen), {"models": models, "compaction": {"memory_budget_mb": budget}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(seen)
        engine.compact()
        for step in range(1, 25):
            edit = described(rng, f"i{rng.randrange(60)}", START + step)
            blank = {"title": "", "text": "", "tags": [], "categories": []}
            seen.append(edit | rng.choice([{}, {"text": "unheard of"}, blank]))
            engine.ingest(seen[-1:])
            engine.refresh()
        for name, model in models.items():
            assert_lists(shop, name, Member(seen, model, idf_from=fitted_on))
        engine.compact()
        for name, model in models.items():
            assert_lists(shop, name, Member(seen, model))


def test_a_weighty_user_who_leaves_leaves_no_residue_in_a_correlation(tmp_path):
    models = {name: MEMBERS[name] | {"neighbors": 0} for name in ("pearson", "raw-regression")}
    rng, items = random.Random(5), [f"i{number}" for number in range(40)]
    events = random_events(rng, 300, 40, items=40, mix={"rating": 1})

    def weighty(user, trust, rated):
        stated = [{"type": "rating", "item": item, "value": rng.choice([1.3, 4.7])} for item in rated]
        stated.append({"type": "trust", "value": trust})
        return [each | {"user": user, "id": each.get("item"), "time": START} for each in stated]

    events += [each for user in range(40) for each in weighty(f"u{user}", rng.uniform(0.2, 2), [])]
    events += [each for item in items for each in weighty(f"fan of {item}", 50.1, [item])]
    with Engine(tmp_path, {"models": models}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        for hub in range(8):
            for batch in (weighty(hub, 1_234_567.8, items[hub::8]), [{"type": "forget", "user": hub}]):
                engine.compact()
                engine.ingest(batch)
        engine.compact()
        for name, model in models.items():
            truth = Member(events, model)
            assert_lists(shop, name, truth)
            for user in shop.users()[-10:]:
                assert_scores(shop, name, truth, user)
