"""What an evaluation shows, in sentences for a reader who knows no measure by name."""

import math
from typing import NamedTuple

from streamcf.evaluation.baselines import PREDICTORS, RANKERS
from streamcf.evaluation.evaluate import Evaluation
from streamcf.evaluation.metrics import Estimate

FEW_CASES = 200
WIDE_MARGIN = 0.25  # as a share of the figure

_BETTER = 1
_UNCLEAR = 0
_WORSE = -1


class Verdict(NamedTuple):
    headline: str
    details: list[str]


def is_baseline(name: str) -> bool:
    return name in (*RANKERS, *PREDICTORS)


def verdicts(evaluation: Evaluation) -> list[Verdict]:
    """One for each model that ranks, then one for each that predicts ratings."""
    return [
        *(_ranking_verdict(evaluation, name) for name in evaluation.ranking if not is_baseline(name)),
        *(_rating_verdict(evaluation, name) for name in evaluation.ratings if not is_baseline(name)),
    ]


def warnings(evaluation: Evaluation) -> list[str]:
    found = []
    for cases, noun, estimates in (
        (
            evaluation.ranking_cases,
            case_noun(evaluation),
            [each.ndcg for each in evaluation.ranking.values()],
        ),
        (evaluation.rating_cases, "rating", [each.rmse for each in evaluation.ratings.values()]),
    ):
        if estimates and (cases < FEW_CASES or _margin(estimates[0]) >= WIDE_MARGIN * estimates[0].value):
            found.append(
                f"The evidence is thin: it rests on {cases:,} {noun}{'s' * (cases != 1)}, and another period "
                "could give quite different figures. Evaluate more history, or lower --train."
            )
    if evaluation.method.split == "random":
        found.append(
            "The split was random, so the models learned from the future. Expect less in a live shop."
        )
    return found


def case_noun(evaluation: Evaluation) -> str:
    return "basket" if evaluation.method.split == "stream" else "returning customer"


def _ranking_verdict(evaluation: Evaluation, model: str) -> Verdict:
    ours = evaluation.ranking[model]
    baselines = {name: each for name, each in evaluation.ranking.items() if is_baseline(name)}
    outcomes = {name: _compare(ours.ndcg, each.ndcg) for name, each in baselines.items()}
    # The difference from trending was measured case by case, which is the sharper test.
    outcomes[RANKERS[1]] = _compare(ours.ndcg_over_trending, Estimate(0.0, 0.0, 0.0))
    hit_rates = _listed([f"{each.hit_rate.value:.1%} for {_bare(name)}" for name, each in baselines.items()])
    details = [
        f"Its top {evaluation.method.n} held something that the customer went on to choose for "
        f"{ours.hit_rate.value:.1%} of {case_noun(evaluation)}s, against {hit_rates}."
    ]
    for name, each in baselines.items():
        if each.ndcg.value:
            score = f"{ours.ndcg.value / each.ndcg.value:.2f} times that of {_bare(name)}"
        else:
            score = f"{ours.ndcg.value:.4f}, where {_bare(name)} scored nothing"
        details.append(f"Its ranking score (NDCG) was {score}. {_certainty(outcomes[name])}")
    return Verdict(f"The recommender “{model}” {_outcome_phrase(outcomes)}.", details)


def _rating_verdict(evaluation: Evaluation, model: str) -> Verdict:
    ours = evaluation.ratings[model].rmse
    baselines = {name: each.rmse for name, each in evaluation.ratings.items() if is_baseline(name)}
    outcomes = {name: _compare(error, ours) for name, error in baselines.items()}
    errors = _listed([f"{error.value:.2f} for {_bare(name)}" for name, error in baselines.items()])
    return Verdict(
        f"At predicting ratings, “{model}” {_outcome_phrase(outcomes)}.",
        [f"Its typical error (RMSE) was {ours.value:.2f} points, against {errors}."],
    )


def _compare(first: Estimate, second: Estimate) -> int:
    """Takes the two as independent. They come from the same users, so this errs towards "unclear"."""
    difference = first.value - second.value
    if abs(difference) <= math.hypot(_margin(first), _margin(second)):
        return _UNCLEAR
    return _BETTER if difference > 0 else _WORSE


def _margin(estimate: Estimate) -> float:
    if estimate.low is None or estimate.high is None:
        return math.inf
    return max(estimate.high - estimate.value, estimate.value - estimate.low)


def _certainty(outcome: int) -> str:
    return "That could be chance." if outcome == _UNCLEAR else "That is more than chance would explain."


def _outcome_phrase(outcomes: dict[str, int]) -> str:
    phrases = []
    for outcome, verb in ((_BETTER, "beat"), (_WORSE, "lost to"), (_UNCLEAR, "could not be told apart from")):
        if names := [_bare(name) for name, each in outcomes.items() if each == outcome]:
            phrases.append(f"{verb} {_listed(names)}")
    return ", but ".join(phrases) if len(phrases) == 2 and _BETTER in outcomes.values() else _listed(phrases)


def _bare(baseline: str) -> str:
    return f"{'the ' * (baseline in PREDICTORS)}{baseline.strip('()')}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
