"""An evaluation: which cases a method makes of a log, and what the answers to them measure."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from streamcf.config import Config, ConfigSource, load_config, parse_config
from streamcf.config.models import blends
from streamcf.errors import InputError
from streamcf.evaluation import cases as questions
from streamcf.evaluation import metrics
from streamcf.evaluation.baselines import PREDICTORS, RANKERS
from streamcf.evaluation.cases import Case
from streamcf.evaluation.log import EventLog
from streamcf.evaluation.metrics import Estimate
from streamcf.evaluation.orders import RULES, OrderExam
from streamcf.evaluation.replay import Answers, Replay
from streamcf.events import kinds
from streamcf.events.parse import format_time
from streamcf.kernels.arrays import Array
from streamcf.ledger.rating_scale import RatingTally, declared_scale

_CASES = 20_000
_STREAMED_CASES = 1_000  # each needs a compaction of its own
_ORDER_CASES = 2_000
_USE_RANDOM = "if the times say little, use --split random"


class Method(msgspec.Struct, frozen=True):
    split: Literal["time", "stream", "random"] = "time"
    train: float = 0.9  # the share of the interactions that is learned before the first question
    n: int = 10
    cases: int | None = None  # at most so many are drawn; 0 takes all
    freshness: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.train < 1:
            raise InputError(f"the training share must be between 0 and 1, not {self.train}")
        if self.freshness and self.split == "random":
            raise InputError("a random split has no time, so the age of the model cannot be measured")

    def limit(self, streaming: bool) -> int:
        return (_STREAMED_CASES if streaming else _CASES) if self.cases is None else self.cases


BY_TIME = Method()


class RankingQuality(msgspec.Struct):
    ndcg: Estimate
    recall: Estimate
    hit_rate: Estimate
    coverage: Estimate
    novelty: Estimate
    ndcg_over_trending: Estimate  # the difference, case by case


class RatingQuality(msgspec.Struct):
    rmse: Estimate
    mae: Estimate


class AgedQuality(msgspec.Struct):
    age_seconds: int
    ndcg: dict[str, Estimate]


class OrderQuality(msgspec.Struct):
    cases: int
    ndcg: dict[str, Estimate]  # by model, and by simple rule


class Evaluation(msgspec.Struct):
    method: Method
    train_events: int
    test_events: int
    test_from: str | None
    ranking_cases: int
    rating_cases: int
    ranking: dict[str, RankingQuality]
    ratings: dict[str, RatingQuality]
    freshness: list[AgedQuality]
    orders: dict[str, OrderQuality] = {}  # by question


class Exam:
    """The questions that a method draws from a log. They do not depend on the models."""

    def __init__(self, log: EventLog, method: Method, settings: Config) -> None:
        self.method = method
        self.log = log = log.shuffled(method.seed) if method.split == "random" else log
        self.start = questions.cut(log, method.train, by_time=method.split != "random")
        if self.start <= log.interactions[0]:
            raise InputError(f"no events are left to learn from before the test period; {_USE_RANDOM}")
        ratings = log.events.value[: self.start][log.events.kind[: self.start] == kinds.RATING]
        scale = settings.events.rating_scale
        tally = RatingTally()
        tally.add(ratings)
        self.liked = log.liked((declared_scale(*scale) if scale else tally.scale()).dislike_below)
        streaming = method.split == "stream"
        self.cases = self.draw(streaming)
        limit = method.limit(streaming)
        self.ratings = questions.rating_cases(log, self.start, streaming, limit, method.seed)
        if len(ratings) == 0:
            self.ratings = questions.RatingCases(*(column[:0] for column in self.ratings))

    def draw(self, streaming: bool) -> list[Case]:
        make = questions.stream_cases if streaming else questions.period_cases
        cases = make(self.log, self.liked, self.start)
        drawn = questions.sample(len(cases), self.method.limit(streaming), self.method.seed)
        return [cases[index] for index in drawn]

    def accuracies(self, cases: Sequence[Case], answers: Sequence[Array]) -> Array:
        """NDCG, recall and hit: three rows with a column for each case."""
        pairs = zip(answers, cases, strict=True)
        return np.array([metrics.accuracy(answer, case.wanted, self.method.n) for answer, case in pairs]).T

    def errors(self, predicted: Array) -> Array:
        errors: Array = predicted - self.log.events.value[self.ratings.rows]
        return errors

    def examinees(self, settings: Config, named: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """The models to rank with and to predict with. A rating model ranks if named, or if no other can."""
        models = settings.active_models
        for name in named:
            if name not in models:
                raise InputError(f"there is no model {name!r}; the models are {', '.join(models)}")
        rated = bool((self.log.events.kind[: self.start] == kinds.RATING).any())
        usable = [
            name for name in dict.fromkeys(named or models) if rated or models[name].signal != "ratings"
        ]
        raters = [name for name in usable if models[name].signal == "ratings" and models[name].predicts]
        if not usable:
            raise InputError("the models need ratings, and the training period has none")
        rankers = usable if named else [name for name in usable if name not in raters] or usable
        rankers, raters = rankers if self.cases else [], raters if len(self.ratings.rows) else []
        if not rankers and not raters:
            raise InputError(
                "no user of the training period takes a new item in the test period; "
                f"for sessions or one-time buyers use --split stream, and {_USE_RANDOM}"
            )
        return rankers, raters


def evaluate(
    log: EventLog,
    config: ConfigSource = None,
    method: Method = BY_TIME,
    models: Sequence[str] = (),
    progress: bool = False,
) -> Evaluation:
    """How well the configuration's models, or those named, foresee the end of the log."""
    sections = load_config(config)
    settings = parse_config(sections)
    exam = Exam(log, method, settings)
    rankers, raters = exam.examinees(settings, models)
    log, replay = exam.log, Replay(exam.log, exam.liked)
    answers = replay.rank(exam.cases, [*rankers, *RANKERS], method.n) if rankers else {}
    predictions = replay.predict(exam.ratings, [*raters, *PREDICTORS]) if raters else {}
    baskets = exam.draw(streaming=True) if method.freshness and rankers else []
    by_age = {
        age: replay.rank(cases, [*rankers, *RANKERS], method.n)
        for age, cases in (questions.aged(log, baskets, exam.start) if baskets else {}).items()
    }
    blended = [name for name in rankers if name in blends(settings.active_models)]
    orders = None
    if blended and method.split == "time":
        orders = OrderExam(
            log, exam.start, _ORDER_CASES if method.cases is None else method.cases, method.seed
        )
    completions = replay.complete(orders.cases, exam.start, blended, method.n) if orders else {}
    replay.run(trial_config(settings, [*rankers, *raters]), progress)

    trained = int(np.searchsorted(log.interactions, exam.start))
    raters_of = log.user[exam.ratings.rows]
    return Evaluation(
        method,
        train_events=trained,
        test_events=len(log.interactions) - trained,
        test_from=None if method.split == "random" else format_time(int(log.events.time[exam.start])),
        ranking_cases=len(exam.cases) if answers else 0,
        rating_cases=len(raters_of) if predictions else 0,
        ranking={name: _ranking_quality(exam, each, answers[RANKERS[1]]) for name, each in answers.items()},
        ratings={name: rating_quality(exam.errors(each), raters_of) for name, each in predictions.items()},
        freshness=[_aged_quality(exam, baskets, age, each) for age, each in by_age.items()],
        orders=order_quality(orders, completions, method.n) if orders else {},
    )


def trial_config(settings: Config, models: Sequence[str]) -> dict[str, object]:
    """What bears on the results: no topics, keys or cluster roles reach the temporary store."""
    chosen = {name: settings.active_models[name] for name in models}
    sections = {"models": chosen, "events": settings.events, "compaction": settings.compaction}
    return dict(msgspec.to_builtins(sections))


def users_of(cases: Sequence[Case]) -> Array:
    return np.array([case.user for case in cases])


def rating_quality(errors: Array, users: Array) -> RatingQuality:
    return RatingQuality(metrics.root_mean(errors**2, users), metrics.mean(np.abs(errors), users))


def order_quality(
    exam: OrderExam, answers: dict[str, dict[str, list[Array]]], n: int
) -> dict[str, OrderQuality]:
    """`answers` are the models', by question and model."""
    found = {}
    for question, cases in exam.cases.items():
        if cases:
            of_rules = {rule: [exam.answer(rule, case, n) for case in cases] for rule in RULES[question]}
            users, ndcg = np.array([case.user for case in cases]), {}
            for name, lists in (answers[question] | of_rules).items():
                values = [
                    metrics.accuracy(top, case.wanted, n)[0] for top, case in zip(lists, cases, strict=True)
                ]
                ndcg[name] = metrics.mean(np.array(values), users, most=1.0)
            found[question] = OrderQuality(len(cases), ndcg)
    return found


def _ranking_quality(exam: Exam, answers: Answers, trending: Answers) -> RankingQuality:
    log, users = exam.log, users_of(exam.cases)
    accuracies = exam.accuracies(exam.cases, answers.items)
    ndcg, recall, hit_rate = (metrics.mean(row, users, most=1.0) for row in accuracies)
    known = slice(max(case.known for case in exam.cases))
    about_item = kinds.names_item(log.events.kind[known])
    return RankingQuality(
        ndcg,
        recall,
        hit_rate,
        metrics.coverage(answers.items, users, len(np.unique(log.item[known][about_item]))),
        metrics.mean(answers.novelty, users),
        metrics.mean(accuracies[0] - exam.accuracies(exam.cases, trending.items)[0], users, least=-1.0),
    )


def _aged_quality(exam: Exam, cases: Sequence[Case], age: int, answers: dict[str, Answers]) -> AgedQuality:
    ndcg = {name: exam.accuracies(cases, each.items)[0] for name, each in answers.items()}
    return AgedQuality(
        age, {name: metrics.mean(each, users_of(cases), most=1.0) for name, each in ndcg.items()}
    )
