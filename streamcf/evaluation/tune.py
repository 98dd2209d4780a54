"""A search of a few settings, one at a time, on a period that comes before the one `evaluate` reports."""

import time
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamcf.config import Config, ConfigSource, load_config, parse_config
from streamcf.config.models import ModelConfig
from streamcf.errors import InputError
from streamcf.evaluation import metrics
from streamcf.evaluation.cases import cut
from streamcf.evaluation.evaluate import BY_TIME, Exam, Method, trial_config, users_of
from streamcf.evaluation.log import EventLog
from streamcf.evaluation.replay import Replay
from streamcf.kernels.arrays import Array

# Likeliest gains first. A change that a model cannot take is passed over.
_RANKING_CHANGES: tuple[dict[str, Any], ...] = (
    {"score": "blend"},
    {"normalize_users": 1.0},
    {"score": "sum"},
    {"asymmetry": 0.65},
    {"asymmetry": 0.35},
    {"neighbors": 40},
    {"neighbors": 250},
    {"shrinkage": 10.0},
    {"values": "log-count"},
    {"similarity": "learned"},
    {"normalize_users": 0.5},
    {"damping": 0.2},
)
_RATING_CHANGES: tuple[dict[str, Any], ...] = (
    {"prior": 3.0},
    {"shrinkage": 100.0},
    {"shrinkage": 5.0},
    {"prior": 8.0},
    {"k": 15},
    {"k": 60},
    {"neighbors": 150},
    {"similarity": "pearson"},
    {"similarity": "learned"},
)


class Trial(msgspec.Struct):
    model: str
    change: dict[str, Any]  # against the best before it; empty for the starting point
    metric: str
    value: float
    kept: bool
    seconds: float


class Tuning(msgspec.Struct):
    config: dict[str, Any]
    trials: list[Trial]
    finished: bool  # False if the budget ran out first


class _Best(NamedTuple):
    model: ModelConfig
    merits: Array  # by case; larger is better
    seconds: float


def tune(
    log: EventLog,
    config: ConfigSource = None,
    budget: float = 120.0,
    method: Method = BY_TIME,
    on_trial: Callable[[Trial], object] | None = None,
) -> Tuning:
    """The configuration, with each change that beat the best before it by more than chance would.

    What `evaluate` tests on under the same `method` is left unseen; as many events before it validate.
    No trial starts that would outlast `budget` seconds, going by the slowest one of its model, but the first.
    """
    deadline = time.monotonic() + budget
    if method.train <= 0.5:
        raise InputError(f"tuning needs a training share above 0.5, not {method.train}")
    sections = load_config(config)
    settings = parse_config(sections)
    log = log.shuffled(method.seed) if method.split == "random" else log
    unseen = cut(log, method.train, by_time=method.split != "random")
    if unseen > log.interactions[0]:  # else the exam says what is wrong
        log = log.head(unseen)
    exam = Exam(log, msgspec.structs.replace(method, train=2 - 1 / method.train), settings)
    rankers, raters = exam.examinees(settings)
    best: dict[str, _Best] = {}
    trials: list[Trial] = []
    finished = True
    for name, change in _plan([name for name in rankers if name not in raters], raters):
        before = best.get(name)
        model = _changed(before.model, change) if before else settings.active_models[name]
        if model is None:
            continue
        began = time.monotonic()
        if trials and began + (before.seconds if before else 0) > deadline:
            finished = False
            continue
        merits, users = _merits(exam, settings, model, name in raters)
        seconds = time.monotonic() - began
        kept = before is None or _beyond_chance(merits - before.merits, users)
        standing = _Best(model, merits, 0) if kept or before is None else before
        best[name] = standing._replace(seconds=max(seconds, before.seconds if before else 0))
        metric, value = ("rmse", np.sqrt(-merits.mean())) if name in raters else ("ndcg", merits.mean())
        trials.append(Trial(name, change, metric, float(value), kept, seconds))
        if on_trial:
            on_trial(trials[-1])
    models = settings.active_models | {name: each.model for name, each in best.items()}
    return Tuning(sections | {"models": msgspec.to_builtins(models)}, trials, finished)


def _plan(rankers: list[str], raters: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The models take turns, so that a short budget reaches each."""
    for changes in zip_longest(({}, *_RANKING_CHANGES), ({}, *_RATING_CHANGES)):
        for names, change in zip((rankers, raters), changes, strict=True):
            yield from ((name, change) for name in names if change is not None)


def _changed(model: ModelConfig, change: dict[str, Any]) -> ModelConfig | None:
    try:
        changed = ModelConfig(**msgspec.structs.asdict(model) | change)
    except ValueError:
        return None
    return None if changed == model else changed


def _merits(exam: Exam, settings: Config, model: ModelConfig, rates: bool) -> tuple[Array, Array]:
    """Each case's NDCG, or its squared error negated, and its user."""
    replay = Replay(exam.log, exam.liked)
    config = trial_config(msgspec.structs.replace(settings, models={"trial": model}), ["trial"])
    if rates:
        predicted = replay.predict(exam.ratings, ["trial"])["trial"]
        replay.run(config)
        return -(exam.errors(predicted) ** 2), exam.log.user[exam.ratings.rows]
    answers = replay.rank(exam.cases, ["trial"], exam.method.n)["trial"]
    replay.run(config)
    return exam.accuracies(exam.cases, answers.items)[0], users_of(exam.cases)


def _beyond_chance(gains: Array, users: Array) -> bool:
    low = metrics.mean(gains, users, least=-np.inf).low
    return low is not None and low > 0
