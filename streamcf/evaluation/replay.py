"""Feeding a log to a real engine, and asking each question when just its share of the log is known."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tqdm import tqdm

from streamcf.evaluation.baselines import PREDICTORS, RANKERS, Baselines
from streamcf.evaluation.cases import Case, RatingCases
from streamcf.evaluation.log import EventLog
from streamcf.evaluation.orders import OrderCase
from streamcf.kernels.arrays import Array
from streamcf.query import Recommender, Result
from streamcf.ranking.record import TOGETHER
from streamcf.writer import Engine

_BATCH_ROWS = 2_000_000


class Answers:
    """One ranker's items for each case, and their mean surprise in bits."""

    def __init__(self, cases: int) -> None:
        self.items: list[Array] = [np.zeros(0, np.int64)] * cases
        self.novelty = np.zeros(cases)


class Replay:
    """Questions are booked first, and `run` fills in their answers. The engine never holds a later row."""

    def __init__(self, log: EventLog, liked: Array) -> None:
        self._log = log
        self._baselines = Baselines(log, liked)
        self._codes = {name: code for code, name in enumerate(log.events.item.names)}
        self._booked: defaultdict[int, list[Callable[[Recommender], None]]] = defaultdict(list)

    def rank(self, cases: Sequence[Case], rankers: Sequence[str], n: int) -> dict[str, Answers]:
        answers = {ranker: Answers(len(cases)) for ranker in rankers}
        users, items = self._log.events.user.names, self._log.events.item.names

        def ask(index: int, shop: Recommender) -> None:
            case = cases[index]
            seen = self._log.seen(case.user, case.moment)
            exclude = [items[item] for item in seen.tolist()]
            for ranker, answer in answers.items():
                if ranker in RANKERS:
                    top = self._baselines.recommend(ranker, seen, n)
                else:
                    results = shop.recommend(users[case.user], n=n, model=ranker, exclude=exclude)
                    top = self._coded(results)
                answer.items[index] = top
                answer.novelty[index] = self._baselines.surprise(top).sum() / max(len(top), 1)

        for index, case in enumerate(cases):
            self._booked[case.known].append(partial(ask, index))
        return answers

    def complete(
        self, cases: Mapping[str, list[OrderCase]], known: int, models: Sequence[str], n: int
    ) -> dict[str, dict[str, list[Array]]]:
        """By question about orders and by model, the answer to each case."""
        answers: dict[str, dict[str, list[Array]]] = {
            question: {name: [] for name in models} for question in cases
        }
        users, items = self._log.events.user.names, self._log.events.item.names

        def ask(question: str, case: OrderCase, shop: Recommender) -> None:
            cart = None if case.given is None else items[case.given]
            for model, lists in answers[question].items():
                if question == TOGETHER:
                    results = shop.bought_together(cart, n, model=model)
                else:
                    results = shop.recommend(users[case.user], cart, n, model=model, buy_again=True)
                lists.append(self._coded(results))

        self._booked[known] += [
            partial(ask, question, case) for question in cases for case in cases[question]
        ]
        return answers

    def _coded(self, results: list[Result]) -> Array:
        """An id that only a link in the catalogue names has no code, and is left out."""
        return np.array([self._codes[each.item] for each in results if each.item in self._codes], np.int64)

    def predict(self, cases: RatingCases, predictors: Sequence[str]) -> dict[str, Array]:
        predictions = {predictor: np.zeros(len(cases.rows)) for predictor in predictors}
        users, items = self._log.events.user.names, self._log.events.item.names

        def ask(index: int, shop: Recommender) -> None:
            user, item = self._log.user[cases.rows[index]], self._log.item[cases.rows[index]]
            for predictor, predicted in predictions.items():
                if predictor in PREDICTORS:
                    predicted[index] = self._baselines.predict(predictor, item)
                else:
                    predicted[index] = shop.predict(users[user], items[item], model=predictor).score

        for index, known in enumerate(cases.known.tolist()):
            self._booked[known].append(partial(ask, index))
        return predictions

    def run(self, config: Mapping[str, Any], progress: bool = False) -> None:
        questions = sum(map(len, self._booked.values()))
        pause = 0.2 if sys.stderr.isatty() else 10.0
        with (
            TemporaryDirectory(prefix="streamcf-evaluate-") as store,
            Engine(store, config) as engine,
            Recommender(store) as shop,
            tqdm(
                total=questions, unit=" questions", leave=False, mininterval=pause, disable=not progress
            ) as bar,
        ):
            learned = 0
            for known, asks in sorted(self._booked.items()):
                for begin in range(learned, known, _BATCH_ROWS):
                    engine.ingest_batch(
                        self._log.events.take(np.arange(begin, min(begin + _BATCH_ROWS, known)))
                    )
                engine.compact()
                self._baselines.learn(known)
                learned = known
                for ask in asks:
                    ask(shop)
                    bar.update()
