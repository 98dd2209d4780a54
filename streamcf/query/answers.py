"""From scores to answers: rules, fallbacks, pages and explanations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array
from streamcf.query.arguments import item_numbers, number
from streamcf.query.blend import Blend, Question
from streamcf.query.choice import Rules
from streamcf.query.diversity import POOL, diversified
from streamcf.query.fading import faded, recent_shares
from streamcf.query.predicting import OrdRec, Predictor
from streamcf.query.results import Reason, Result
from streamcf.query.scorers import Scorer
from streamcf.query.snapshot import Snapshot
from streamcf.ranking.candidates import BOUGHT
from streamcf.ranking.inputs import Profile, with_cart
from streamcf.ranking.record import NEW_ITEMS

Explainer = Callable[[list[int], list[float]], list[tuple[Array, Array]]]

_SOURCES = "trending", "neighbors"  # by whether the profile speaks for the item


class _Choice(NamedTuple):
    """Items in order, from the top of the first page."""

    items: list[int]
    scores: list[float]


class Page(NamedTuple):
    offset: int
    end: int
    explain: bool
    diversity: float | None


def cart_profile(snapshot: Snapshot, model: ModelConfig, profile: Profile, cart: Array) -> Profile:
    """The profile with a cart's items, as if bought (or given the top rating) just now."""
    overview = snapshot.view.head.overview
    bought = math.log(2) if model.values == "log-count" else 1.0
    return with_cart(
        profile,
        cart,
        overview.highest_rating if model.signal == "ratings" else bought,
        overview.now,
        snapshot.items.ranks,
    )


def blended(blend: Blend, question: Question, rules: Rules, page: Page) -> list[Result]:
    """The candidates by score, and after them the other items with votes, by those."""
    snapshot = blend.snapshot
    count, choice = _count(snapshot, blend.name, page), _Choice([], [])
    if len(question.profile.item) and count:
        blend.ask(question)
        items = blend.candidates(rules)
        choice = _Choice(*snapshot.chooser.best(items, blend.scores(items), rules, count))
        if len(choice.items) < count:
            more, keys = snapshot.chooser.best(*blend.runners_up(), rules, count - len(choice.items))
            choice = _Choice(choice.items + more, choice.scores + below(keys, choice.scores))
    results = _results(snapshot, blend.name, choice, page, blend.reasons, blend.has_votes)
    return results if question.among == BOUGHT else results + _filling(snapshot, choice, rules, page)


def recommend(snapshot: Snapshot, scorer: Scorer, profile: Profile, rules: Rules, page: Page) -> list[Result]:
    def reasons(chosen: list[int], _: list[float]) -> list[tuple[Array, Array]]:
        found = scorer.reasons(profile, chosen)
        if scorer.model.half_life is None:
            return found
        shares = recent_shares(snapshot, scorer.name, np.array(chosen, np.uint32))
        return [(by, parts * share) for (by, parts), share in zip(found, shares, strict=True)]

    results = _best(snapshot, scorer.name, *scorer.score(profile), rules, page, reasons)
    if isinstance(scorer, OrdRec):
        scored = [result for result in results if result.source == "neighbors"]
        numbers = np.array([snapshot.items.numbers[result.item] for result in scored], np.uint32)
        for result, levels in zip(
            scored, scorer.probabilities(scorer.estimate(profile, numbers)), strict=True
        ):
            result.probabilities = levels
    return results


def similar(snapshot: Snapshot, model: str, given: Array, rules: Rules, page: Page) -> list[Result]:
    _, items, scores = snapshot.lists(model).entries(given)

    def reasons(_: list[int], weights: list[float]) -> list[tuple[Array, Array]]:
        return [(given, np.array([weight])) for weight in weights]

    return _best(snapshot, model, items, scores, rules, page, reasons)


def reordered(
    scorer: Scorer | Blend, question: Question, given: list[str], items: Array, rules: Rules, page: Page
) -> list[Result]:
    """The given items that the rules allow, by score; then the unknown ones, as they were given."""
    snapshot = scorer.snapshot
    profile = question.profile
    if isinstance(scorer, Blend) and len(profile.item):
        scorer.ask(question)
        choice = _Choice(*snapshot.chooser.best(items, scorer.scores(items), rules, page.end))
        results = _results(snapshot, scorer.name, choice, page, scorer.reasons, scorer.has_votes)
    else:
        results = [] if isinstance(scorer, Blend) else _scored_among(scorer, profile, items, rules, page)
        taken = item_numbers(snapshot, [result.item for result in results], "an item")
        rest = np.setdiff1d(items, taken)
        rest_items, shares = snapshot.chooser.best(rest, snapshot.trends.scores(rest), rules, page.end)
        for item, score in zip(rest_items, below(shares, [each.score for each in results]), strict=True):
            results.append(
                Result(snapshot.items.names[item], score, "trending", [] if page.explain else None)
            )
    least = min([0.0, *(result.score for result in results)])
    unknown = (item for item in dict.fromkeys(given) if item not in snapshot.items.numbers)
    return results + [Result(item, least, "unknown", [] if page.explain else None) for item in unknown]


def _scored_among(scorer: Scorer, profile: Profile, items: Array, rules: Rules, page: Page) -> list[Result]:
    allowed = np.zeros_like(rules.allowed)
    allowed[items] = rules.allowed[items]
    results = recommend(scorer.snapshot, scorer, profile, rules._replace(allowed=allowed), page)
    return [result for result in results if result.source == "neighbors"]


def predict(snapshot: Snapshot, scorer: Scorer | Blend, profile: Profile, item: str, explain: bool) -> Result:
    known = item_numbers(snapshot, item, "item")
    if isinstance(scorer, Blend):
        if len(known) == 0:
            return Result(item, 0.0, "trending", [] if explain else None)
        scorer.ask(Question(NEW_ITEMS, profile))
        choice = _Choice(known.tolist(), scorer.scores(known).tolist())
        result = _results(
            snapshot, scorer.name, choice, Page(0, 1, explain, 0), scorer.reasons, scorer.has_votes
        )[0]
        result.item = item
        return result
    if isinstance(scorer, Predictor):
        scores = scorer.estimate(profile, known)
    else:
        items, scores = scorer.score(profile)
        scores = scores[np.isin(items, known)]
    result = Result(item, 0.0, "neighbors", [] if explain else None)
    if len(scores) and not np.isnan(scores[0]):
        if explain:
            result.because = _as_reasons(snapshot, *scorer.reasons(profile, known.tolist())[0])
    elif isinstance(scorer, Predictor):
        result.source, scores = "mean", np.array([scorer.baseline(profile, known)])
    else:
        result.source, scores = "trending", snapshot.trends.scores(known).sum(keepdims=True)
    if isinstance(scorer, OrdRec):
        result.probabilities = scorer.probabilities(scores)[0]
    result.score = float((scorer.finished(scores) if isinstance(scorer, Predictor) else scores)[0])
    return result


def _diversity(snapshot: Snapshot, model: str, page: Page) -> float:
    asked = page.diversity
    return snapshot.models[model].diversity if asked is None else number(asked, "diversity", 0, 1)


def _count(snapshot: Snapshot, model: str, page: Page) -> int:
    return max(page.end, POOL) if _diversity(snapshot, model, page) else page.end


def _best(
    snapshot: Snapshot,
    model: str,
    items: Array,
    scores: Array,
    rules: Rules,
    page: Page,
    explainer: Explainer,
) -> list[Result]:
    if snapshot.models[model].half_life is not None:
        scores = faded(scores, recent_shares(snapshot, model, items))
    choice = _Choice(*snapshot.chooser.best(items, scores, rules, _count(snapshot, model, page)))
    return _results(snapshot, model, choice, page, explainer) + _filling(snapshot, choice, rules, page)


def _results(
    snapshot: Snapshot,
    model: str,
    choice: _Choice,
    page: Page,
    explainer: Explainer,
    has_votes: Callable[[list[int]], list[bool]] = lambda items: [True] * len(items),
) -> list[Result]:
    """The page's part of the choice."""
    items, scores = choice
    if items and (diversity := _diversity(snapshot, model, page)):
        order = diversified(snapshot.lists(model), items, scores, diversity)
        items, scores = [items[at] for at in order], [scores[at] for at in order]
    items, scores = items[page.offset : page.end], scores[page.offset : page.end]
    if not items:
        return []
    names, sources = map(snapshot.items.names.__getitem__, items), map(_SOURCES.__getitem__, has_votes(items))
    results = list(map(Result, names, scores, sources, strict=True))
    if page.explain:
        for result, reasons in zip(results, explainer(items, scores), strict=True):
            result.because = _as_reasons(snapshot, *reasons)
    return results


def _filling(snapshot: Snapshot, choice: _Choice, rules: Rules, page: Page) -> list[Result]:
    """The trending items that fill the rest of the page."""
    missing = page.end - len(choice.items)
    if missing <= 0:
        return []
    items, shares = _trending(snapshot, rules, choice.items, missing)
    filling = list(zip(items, below(shares, choice.scores), strict=True))
    return [
        Result(snapshot.items.names[item], score, "trending", [] if page.explain else None)
        for item, score in filling[max(page.offset - len(choice.items), 0) :]
    ]


def below(scores: list[float], others: list[float]) -> list[float]:
    """Falling scores that are not negative, lowered if need be so that none reaches any of the others."""
    if not scores or not others or scores[0] < others[-1]:
        return scores
    if others[-1] > 0:
        return [score * (others[-1] / 2 / scores[0]) for score in scores]
    return [score - scores[0] + others[-1] - 1 for score in scores]


def _trending(
    snapshot: Snapshot, rules: Rules, chosen: list[int], count: int
) -> tuple[list[int], list[float]]:
    if chosen:
        rules = rules._replace(excluded=np.append(rules.excluded, np.array(chosen, np.uint32)))
    if (few := snapshot.catalogue.few_allowed(rules.allowed)) is not None:
        return snapshot.chooser.best(few, snapshot.trends.scores(few), rules, count)
    if len(rules.boosts) == 0:
        found = snapshot.chooser.best(*snapshot.trends.head, rules, count)
        if len(found[0]) == count:
            return found
    return snapshot.chooser.best(*snapshot.trends.everything, rules, count)


def _as_reasons(snapshot: Snapshot, items: Array, contributions: Array) -> list[Reason]:
    names = map(snapshot.items.names.__getitem__, items.tolist())
    reasons = map(Reason, names, contributions.tolist(), strict=True)
    return sorted(reasons, key=lambda reason: (-round(abs(reason.contribution), 9), reason.item))
