"""Replicas get the blend's lists from all builders, and its weights from the builder of the first shard."""

import random
import uuid

import pytest
from members import Stage, create_model_topic

from streamcf import Recommender
from streamcf.events.requests import request_of

from streams import START, bought


def test_a_replica_has_the_fitted_weights_and_answers_every_question_as_one_process_does(tmp_path, broker):
    rng = random.Random(0)
    with Stage(tmp_path, broker, create_model_topic(broker, f"model-{uuid.uuid4().hex}")) as stage:
        for order in range(800):
            user = rng.randrange(150)
            items = [f"i{user % 6}-{number}" for number in rng.sample(range(20), 3)]
            stage.events += bought(
                f"u{user}",
                *items,
                order=order,
                price=order / 7,
                time=START + order * 1_000 + rng.randrange(900),
            )
            shown = {"user": f"u{user}", "item": items[0], "request": request_of("home", "ab"[user % 2])}
            stage.events += [
                shown | {"type": kind, "time": START + order * 1_000} for kind in ("impression", "click")
            ]
        stage.events += [
            {"type": "item", "item": f"i{n}-0", "title": "blue mug", "time": START} for n in range(6)
        ]
        stage.events.append({"type": "forget", "user": "u3", "time": START + 10**7})
        first = stage.builder("first").work([0])
        second = stage.builder("second").work([1, 2])
        fitted = first.engine.shards().progress().fitted["/rankers"]
        assert fitted and not second.engine.shards().progress().fitted["/rankers"]
        with Recommender(stage.replica("replica")) as replica, Recommender(stage.single()) as single:
            assert replica.status()["models"]["activity"]["ranker"]["cart"]["fitted_at"]
            assert replica._view.head.rankers == fitted
            assert replica.results() == single.results() and single.results()["home"]["b"].revenue > 0
            for ask in (
                lambda shop: shop.recommend("u7"),
                lambda shop: shop.recommend("u7", ["i1-0"], buy_again=True),
                lambda shop: shop.bought_together("i2-5", 19),
                lambda shop: shop.buy_again("u8"),
                lambda shop: shop.bestsellers(2),
            ):
                found, wanted = ({each.item: each.score for each in ask(shop)} for shop in (replica, single))
                assert found == pytest.approx(wanted, rel=1e-3) and len(found) > 2
            assert (
                {each.user for each in replica.audience("i1-0", 50)}
                == {each.user for each in single.audience("i1-0", 50)}
                != set()
            )
