"""Small runs that between them call every kernel with every type. See `kernels.precompile`."""

import random
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from streamcf.config import parse_config
from streamcf.demo.shop import Event, Shop
from streamcf.events.identity import LineIds
from streamcf.events.parse import from_objects
from streamcf.http.queries import warm_up
from streamcf.kafka import batches
from streamcf.kernels.arrays import offsets
from streamcf.kernels.threads import Threads
from streamcf.model import demand
from streamcf.model.basket_lists import BasketLists
from streamcf.model.demand_estimate import DemandSummary, estimate_demand
from streamcf.model.model import Model
from streamcf.model.statistics import Statistics
from streamcf.model.values import Vectors
from streamcf.query import Recommender
from streamcf.ranking import candidates, inputs, signals, voting
from streamcf.writer import Engine

_START = 1_700_000_000
_MODELS = {
    "activity": {},
    "ratings": {"signal": "ratings", "score": "regression", "user_weights": "pagerank"},
    "levels": {"signal": "ratings", "score": "ordrec", "prior": 5},
    "sum": {"score": "sum", "half_life": "30d"},
}


def exact_sums() -> None:
    _build({"values": "binary"}, 1.0)


def rounded_sums() -> None:
    _build({"values": "binary"}, 0.3)


def ranking() -> None:
    estimate = estimate_demand(np.zeros((1, demand.COLUMNS)), DemandSummary())
    scratch, items = inputs.new_scratch(np.zeros(1, np.int32), 1, len(voting.CONTEXTS)), inputs.NO_ITEMS
    lists = inputs.NO_LISTS, inputs.NO_LISTS, inputs.NO_BASKET_LISTS, inputs.NO_BASKET_LISTS
    evidence, weights = (
        inputs.Evidence(*lists, inputs.NO_SALES, 0, estimate, items, 0.0),
        np.zeros((len(voting.CONTEXTS), len(signals.SIGNALS))),
    )
    voting.CHOOSE_VOTERS.call(inputs.NO_PROFILE, items, 0.0, estimate, scratch)
    voting.ADD_VOTES.call(evidence, inputs.NO_PURCHASES, 0.0, 0, scratch)
    candidates.CHOOSE_CANDIDATES.call(evidence, 0, 0, np.ones(1, bool), items, np.zeros(0), scratch)
    signals.FILL_SIGNALS.call(evidence, items, scratch, weights)
    signals.SCORE.call(evidence, items, weights, scratch, weights.copy(), np.zeros(0))


def events() -> None:
    """A model without data needs the kernels of storing and reading alone."""
    batches.unpack([batches.Packed(b"", 0, 0, 0, False, 0)])
    _run_shop({"ratings": {"signal": "ratings"}}, ratings=False)


def basket_lists() -> None:
    statistics, ranks = Statistics(1), np.arange(2, dtype=np.int32)
    statistics.cover(1, len(ranks))
    with closing(Threads(1)) as threads:
        list(BasketLists(statistics, threads, orders=False).refresh(ranks, np.ones(len(ranks), bool)))


def learned_weights() -> None:
    _run_shop({"learned": {"similarity": "learned"}}, ratings=False)


def shop() -> None:
    _run_shop(_MODELS, ratings=True)


def _build(settings: dict[str, Any], value: float) -> None:
    """A model's first lists, and then a change to a popular item and to a rare one."""
    (config,) = parse_config({"models": {"model": settings}}).models.values()
    baskets = [[0, *range(1 + user % 10, 200, 10)] for user in range(2_000)]
    with closing(Threads(1)) as threads:
        model, ranks = Model(config, threads), np.arange(300, dtype=np.int32)
        model.begin_bulk()
        for first, changed in ((0, baskets), (len(baskets), [[0, 299]]), (0, [[1]])):
            items = np.concatenate(changed).astype(np.uint32)
            bounds = offsets(np.array(list(map(len, changed))))
            vectors = Vectors(bounds, items, np.full(len(items), value), np.zeros(len(items), np.int64))
            model.replace(first + np.arange(len(changed)), vectors, np.ones(len(changed)), len(ranks), 0)
            model.refresh(ranks, np.ones(len(ranks), bool), slow=False)


def _run_shop(models: dict[str, Any], ratings: bool) -> None:
    generated = Shop()
    history = [each for each in generated.history(_START, visits=600) if ratings or each["type"] != "rating"]
    with TemporaryDirectory(prefix="streamcf-rehearsal-") as store:
        with Engine(store, {"models": models}) as engine:
            for batch in (history, history[-9:], *_changes(history)):
                engine.ingest(batch)
                engine.compact()
        with Engine(store) as engine, Recommender(store) as reader:
            engine.ingest_batch(LineIds().assign(from_objects([history[-1] | {"user": "late"}])))
            engine.compact()
            warm_up(reader)
            kind = "rating" if ratings else "purchase"
            user, item = next((each["user"], each["item"]) for each in history if each["type"] == kind)
            for model in [*models] * 30:  # a predictor indexes its lists once it has scanned enough of them
                reader.recommend(user, model=model, explain=True)
            if "activity" in models:
                reader.audience(item)
            reader.results()


def _changes(history: list[Event]) -> list[list[Event]]:
    bought = random.Random(0).sample([each for each in history if each["type"] == "purchase"], 12)
    users = [each["user"] for each in bought]
    chain = [{"type": "merge", "user": f"guest-{at}", "into": f"guest-{at + 1}"} for at in range(12)]
    return [
        [bought[0] | {"item": "new", "time": _START}, bought[1] | {"user": "new", "time": _START}],
        [bought[2] | {"type": "return", "time": _START}, bought[3] | {"user": "guest-0"}, *chain],
        *([bought[8] | {"id": "line", "value": value, "time": _START + value}] for value in (1, 2)),
        [{"type": "endorse", "user": users[4], "target": users[5]}],
        [{"type": "trust", "user": users[6], "value": 0.3}],
        [{"type": "forget", "user": users[7]}, {"type": "item", "item": "new", "title": "New mug"}],
    ]
