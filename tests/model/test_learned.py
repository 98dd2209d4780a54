import math
import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from streamcf import Engine, Recommender
from streamcf.config import parse_config
from streamcf.errors import ConfigError
from streamcf.kernels.threads import Threads
from streamcf.model.learned import learner, ridge
from streamcf.model.model import Model
from streamcf.model.values import Vectors

import brute
from streams import START, all_lists, assert_same, bought, check_along_the_way, random_events

SUM = {"values": "binary", "similarity": "learned", "score": "sum"}
AVERAGE = {"similarity": "learned", "score": "weighted-average"}
MODELS = {
    "default": SUM | {"neighbors": 4},
    "all": SUM | {"values": "log-count", "neighbors": 0, "regularization": 0.5},
    "damped": SUM | {"neighbors": 9, "regularization": 3, "damping": 0.5, "shrinkage": 2},
    "centered": AVERAGE | {"values": "item-centered", "neighbors": 6},
    "raw": AVERAGE | {"values": "raw", "neighbors": 3, "regularization": 10},
}


def solved(events, model):
    """Each item's weights for its regressors, by least squares on the users' own values."""
    shop, centered = brute.Shop(events, model["values"]), model["values"] == "item-centered"
    users = list(shop.x)
    trust = np.array([shop.p[user] for user in users])

    def column(item):
        shift = shop.mean(item) if centered else 0
        return np.sqrt(trust) * [shop.x[user].get(item, shift) - shift for user in users]

    def support(*items):
        return sum(shop.p[user] for user in shop.columns[items[0]] if items[-1] in shop.x[user])

    def cosine(a, b):
        return shop.cosine(a, b, centered) * support(a, b) / (support(a, b) + model.get("shrinkage", 0) or 1)

    columns, weights = {item: column(item) for item in shop.columns}, {}
    for item, neighbors in brute.lists(list(columns), cosine, model["neighbors"]).items():
        if regressors := [other for other, _ in neighbors]:
            inputs = np.column_stack([columns[other] for other in regressors])
            penalty = model.get("regularization") or 200 * np.sum(inputs**2) / sum(map(support, regressors))
            stacked = np.vstack([inputs, math.sqrt(penalty) * np.eye(len(regressors))])
            solution = np.linalg.lstsq(stacked, np.append(columns[item], np.zeros(len(regressors))))[0]
            for other, weight in zip(regressors, solution, strict=True):
                holder, entry = (other, item) if model["score"] == "sum" else (item, other)
                weights[holder, entry] = weight / support(entry) ** model.get("damping", 0)
    return weights


def assert_exact(shop, events, models):
    for name, model in models.items():
        weights = solved(events, model)
        expected = brute.lists(shop.items(), lambda *pair, w=weights: w.get(pair, 0), model["neighbors"])
        assert any(expected.values())
        for item in shop.items():
            assert_same(shop.neighbors(item, name), expected[item], f"{name}: {item}")


def baskets(*contents):
    return [event for at, items in enumerate(contents) for event in bought(f"u{at}", *items, time=START)]


@pytest.fixture
def fitted(monkeypatch):
    """How many items each round has fitted."""
    counts = []

    def counting(source, model, fits, due, threads):
        counts.append(len(due))
        ridge.fit(source, model, fits, due, threads)

    monkeypatch.setattr(learner, "fit", counting)
    return counts


@pytest.mark.parametrize(("seed", "budget"), [(0, 0), (1, 0.01), (2, 1000), (3, 1000)])
def test_weights_equal_least_squares_whatever_the_order_and_schedule(tmp_path, seed, budget):
    rng = random.Random(seed)
    events = random_events(rng, 600, users=[25, 200][seed % 2], items=50)
    config = {
        "models": MODELS,
        "compaction": {"memory_budget_mb": budget},
        "events": {"rating_scale": [1, 5]},
    }
    check_along_the_way(tmp_path, config, rng, events, lambda shop, seen: assert_exact(shop, seen, MODELS))


def test_a_sparse_catalogue_stays_exact_as_items_come_and_go(tmp_path):
    rng, models = random.Random(5), {"m": MODELS["default"] | {"neighbors": 2}}
    events = random_events(rng, 350, users=110, items=200, mix={"purchase": 1})
    with Engine(tmp_path, {"models": models}) as engine, Recommender(tmp_path) as shop:
        seen = events[:290]
        engine.ingest(seen)
        for step, purchase in enumerate(events[290:]):
            seen += [purchase, rng.choice(events) | {"type": "return"}]
            engine.ingest(seen[-2:])
            engine.refresh()
            if step % 4 == 3:
                engine.compact()
                assert_exact(shop, seen, models)


def test_batches_and_threads_do_not_change_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(ridge, "_BATCH_SUMS", 500)
    monkeypatch.setattr("streamcf.kernels.threads._WORTH_A_THREAD", 1)
    events = random_events(random.Random(9), 600, users=30, items=40)
    config = {"models": MODELS, "compaction": {"threads": 3}, "events": {"rating_scale": [1, 5]}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        assert_exact(shop, events, MODELS)


def test_a_profile_item_gives_its_weight_in_the_reconstruction_of_the_candidate(tmp_path):
    with Engine(tmp_path, {"models": {"m": SUM | {"regularization": 1}}}) as engine:
        engine.ingest(baskets(["phone", "case"], ["phone"], ["phone"]))
    with Recommender(tmp_path) as shop:
        assert_same(
            [(r.item, r.score) for r in shop.recommend(items=["case"], n=1)], [("phone", 1 / (1 + 1))]
        )
        assert_same(
            [(r.item, r.score) for r in shop.recommend(items=["phone"], n=1)], [("case", 1 / (3 + 1))]
        )


def test_the_default_penalty_does_not_depend_on_the_unit_of_the_values(tmp_path):
    events, found = random_events(random.Random(2), 300, mix={"purchase": 1}), []
    for unit in (1, 1000):
        with Engine(tmp_path / str(unit), {"models": {"m": SUM | {"values": "count"}}}) as engine:
            engine.ingest([event | {"value": event["value"] * unit} for event in events])
        with Recommender(tmp_path / str(unit)) as shop:
            found.append(all_lists(shop))
    assert found[0] == found[1]
    assert any(found[0].values())


def test_twins_share_their_weight_under_a_vanishing_penalty(tmp_path):
    with Engine(tmp_path, {"models": {"m": SUM | {"regularization": 1e-30}}}) as engine:
        engine.ingest(baskets("abc", "abc", "abc"))
    with Recommender(tmp_path) as shop:
        assert_same(shop.neighbors("a"), [("b", 0.5), ("c", 0.5)])


def test_only_problems_that_changed_are_refitted_and_only_on_the_slow_schedule(tmp_path, fitted):
    with Engine(tmp_path, {"models": {"m": SUM}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(baskets("ab", "bc", "cd", "wxyz"))
        engine.compact()
        before = all_lists(shop)
        fitted.clear()
        engine.ingest(bought("new", "a"))
        engine.refresh()
        assert (all_lists(shop), sum(fitted)) == (before, 0)
        engine.compact()
        assert all_lists(shop) != before
        assert fitted == [2]  # a itself, and b, which has it as a regressor


@pytest.mark.parametrize("model", [SUM, AVERAGE | {"values": "count"}])
def test_a_new_item_has_neighbours_before_the_next_slow_refresh(tmp_path, model):
    events = baskets("ab", "bc", "abc")
    with Engine(tmp_path, {"models": {"m": model}}) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        engine.compact()
        for user, expected in (("u0", {"a", "b"}), ("u1", {"a", "b", "c"})):
            events += bought(user, "new", time=START)
            engine.ingest(events[-1:])
            engine.refresh()
            assert set(dict(shop.neighbors("new"))) == expected
        assert ("new" in dict(shop.neighbors("a"))) == (model is SUM)
        engine.compact()
        assert_exact(shop, [e | {"id": at} for at, e in enumerate(events)], {"m": model | {"neighbors": 100}})


def test_a_forgotten_user_leaves_every_list_at_the_next_compaction(tmp_path):
    others = random_events(random.Random(4), 400, users=30, items=30, mix={"purchase": 1, "rating": 1})
    theirs = bought("gone", "i1", "i2", "i3", "secret", time=START)
    config = {"models": MODELS, "events": {"rating_scale": [1, 5]}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(others + theirs)
        engine.compact()
        assert shop.neighbors("secret", "default")
        # What they returned is in no statistic any more, but still in the weights.
        for batch in ([theirs[0] | {"type": "return"}], [{"type": "forget", "user": "gone"}]):
            engine.ingest(batch)
            engine.refresh()
        assert_exact(shop, others, MODELS)


@pytest.mark.parametrize("name", ["damped", "centered"])
def test_text_is_mixed_into_the_fitted_weights(tmp_path, name):
    rng = random.Random(6)
    events, words = random_events(rng, 400, users=30, items=30), ["red", "blue", "mug", "jar", "tin", "box"]
    titles = {f"i{number}": " ".join(rng.sample(words, 2)) for number in range(35)}
    config = {"models": {"m": MODELS[name] | {"content_weight": 0.01}}, "events": {"rating_scale": [1, 5]}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        for step, edits in enumerate([titles.copy(), {"i3": "tin tin lid"}, {"fresh": "red lid"}]):
            titles |= edits
            engine.ingest(
                [{"type": "item", "item": i, "title": t, "time": START + step} for i, t in edits.items()]
            )
            engine.refresh()
            assert all(shop.neighbors(item) for item in edits)
            engine.compact()
            vectors, place = TfidfVectorizer().fit_transform(titles.values()), list(titles).index
            text, weights = (vectors @ vectors.T).toarray(), solved(events, MODELS[name])
            mixed = {
                (a, b): 0.99 * weights.get((a, b), 0) + 0.01 * text[place(a), place(b)]
                for a in titles
                for b in titles
            }
            expected = brute.lists(titles, lambda *pair, w=mixed: w[pair], MODELS[name]["neighbors"])
            for item in titles:
                assert_same(shop.neighbors(item), expected[item], item)


@pytest.mark.parametrize("name", ["default", "raw"])
def test_a_builder_makes_the_lists_of_its_changing_share_and_no_others(name):
    rng, threads = np.random.default_rng(0), Threads(1)
    config = parse_config({"models": {"m": MODELS[name]}}).models["m"]
    whole, part = Model(config, threads), Model(config, threads)

    def entries(model, holder):
        items, weights = model.lists.gather(np.array([holder]))[1]
        return dict(zip(items.tolist(), weights.ravel().tolist(), strict=True))

    for step, shares in enumerate([[0], [0], [1, 2], [], [0, 2], [2]]):
        users, owned = np.array([step]) if step else np.arange(60), np.isin(np.arange(40) % 3, shares)
        items = np.concatenate([np.sort(rng.choice(40, 4, replace=False)) for _ in users]).astype(np.uint32)
        values = rng.integers(1, 6, len(items)).astype(float)
        vectors = Vectors(4 * np.arange(len(users) + 1), items, values, np.zeros(len(items), np.int64))
        for model, share in ((whole, np.ones(40, bool)), (part, owned)):
            model.replace(users, vectors, np.ones(len(users)), 40, 0)
            model.refresh(np.arange(40, dtype=np.int32), share, slow=True)
        assert entries(whole, 0)
        for holder in range(40):
            assert entries(part, holder) == pytest.approx(entries(whole, holder) if owned[holder] else {})


@pytest.mark.parametrize("score", ["blend", "ordrec"])
def test_other_scores_answer_from_the_lists_of_their_direction(tmp_path, score):
    model = MODELS["default" if score == "blend" else "centered"]
    events = random_events(random.Random(8), 500, users=25, items=25, mix={"rating": 1})
    with Engine(
        tmp_path, {"models": {"m": model | {"score": score}}, "events": {"rating_scale": [1, 5]}}
    ) as engine:
        engine.ingest(events)
    with Recommender(tmp_path) as shop:
        assert_exact(shop, events, {"m": model})
        assert "neighbors" in {result.source for result in shop.recommend("u1")}


def test_no_penalty_is_refused():
    with pytest.raises(ConfigError, match="regularization"):
        parse_config({"models": {"m": SUM | {"regularization": 0}}})
