import random

import pytest

from streamcf import Engine, Recommender
from streamcf.query.predicting import ReverseIndex


def ratings(rng, users, items, each):
    return [
        {"type": "rating", "user": f"u{user}", "item": f"i{item}", "value": rng.randint(1, 5)}
        for user in users
        for item in rng.sample(items, each)
    ]


@pytest.mark.parametrize(
    "model", [{"values": "item-centered", "prior": 2}, {"values": "user-centered"}, {"score": "regression"}]
)
def test_scores_from_the_transposed_lists_equal_single_predictions(tmp_path, monkeypatch, model):
    rng, used, rated = random.Random(1), [], ReverseIndex.rated

    def noting(self, cached, items, candidates):
        found = rated(self, cached, items, candidates)
        if found:
            used.append(self.covered[candidates].all())
        return found

    def check(users):
        for user in users:
            scores = {each.item: each.score for each in shop.recommend(f"u{user}", n=300)}
            for item in {
                other for own in shop.history(f"u{user}") for other, _ in shop.neighbors(own["item"])
            }:
                predicted = shop.predict(f"u{user}", item)
                if predicted.source == "neighbors" and item not in owned(user):
                    assert scores[item] == pytest.approx(predicted.score, abs=1e-12)

    def owned(user):
        return {event["item"] for event in events if event["user"] == f"u{user}"}

    monkeypatch.setattr(ReverseIndex, "rated", noting)
    events = ratings(rng, range(60), range(120), 30) + ratings(rng, range(60, 64), range(120), 2)
    events += ratings(rng, [64], range(120), 8)
    config = {"models": {"m": model | {"neighbors": 25, "k": 2}}}
    with Engine(tmp_path, config) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events)
        for first in (100, 200):
            engine.compact()
            for _ in range(200):
                shop.recommend("u60")
            check(range(60, 65))
            assert set(used) == {True, False}  # also with lists that were fetched after the copy was made
            used.clear()
            engine.ingest(ratings(rng, range(first, first + 20), range(140), 30))


@pytest.mark.parametrize("diversity", [0.3, 1])
def test_diversity_follows_its_formula_over_the_pool(tmp_path, diversity):
    with Engine(tmp_path, {"models": {"m": {"similarity": "conditional", "neighbors": 30}}}) as engine:
        events = ratings(random.Random(2), range(80), range(150), 20)
        engine.ingest([event | {"type": "purchase"} for event in events])
    with Recommender(tmp_path) as shop:
        plain = shop.recommend("u0", n=110)
        assert plain[100].source == "neighbors"
        pool = {each.item: each.score for each in plain[:100]}
        weights = {(a, b): weight for a in pool for b, weight in shop.neighbors(a) if b in pool}
        low, high, top, placed = min(pool.values()), max(pool.values()), max(weights.values()), []

        def worth(a):
            likeness = max((weights.get(pair, 0) for b in placed for pair in ((a, b), (b, a))), default=0)
            return round((1 - diversity) * (pool[a] - low) / (high - low) - diversity * likeness / top, 9)

        while len(placed) < len(pool):
            placed.append(max((item for item in pool if item not in placed), key=worth))
        found = shop.recommend("u0", n=110, diversity=diversity)
    assert [each.item for each in found] == placed + [each.item for each in plain[100:]]
