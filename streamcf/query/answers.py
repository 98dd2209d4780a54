"""From scores to answers: rules, fallbacks, pages and explanations."""

import math
from collections.abc import Callable
from heapq import merge
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.topk import PRECISION, place
from streamcf.query.arguments import item_numbers, number
from streamcf.query.blend import Blend
from streamcf.query.choice import Rules
from streamcf.query.diversity import POOL, diversified
from streamcf.query.fading import faded, recent_shares
from streamcf.query.predicting import OrdRec, Predictor
from streamcf.query.results import Reason, Result
from streamcf.query.scorers import Scorer
from streamcf.query.snapshot import Snapshot
from streamcf.query.users import Profile, profile_of

Explainer = Callable[[list[int], list[float]], list[tuple[Array, Array]]]

_FROM_NEIGHBORS = repeat("neighbors")
_NO_TRENDING: set[int] = set()


class Page(NamedTuple):
    offset: int
    end: int
    explain: bool
    diversity: float | None


def with_cart(snapshot: Snapshot, scorer: Scorer, profile: Profile, cart: Array) -> Profile:
    """The profile with a cart's items, as if bought (or given the top rating) just now."""
    overview = snapshot.view.head.overview
    bought = math.log(2) if scorer.model.values == "log-count" else 1.0
    value = overview.highest_rating if scorer.model.signal == "ratings" else bought
    items = np.union1d(profile.item, cart)
    values, times = np.full(len(items), value), np.empty(len(items), np.int64)
    held = np.searchsorted(items, profile.item)
    values[held], times[held] = profile.value, profile.time
    times[np.searchsorted(items, cart)] = profile.time.max(initial=overview.now)
    return profile_of(items, values, times)


def recommend(snapshot: Snapshot, scorer: Scorer, profile: Profile, rules: Rules, page: Page) -> list[Result]:
    items, scores = scorer.score(profile)
    blend = scorer if isinstance(scorer, Blend) and len(items) and scorer.trend_weight else None

    def reasons(chosen: list[int], _: list[float]) -> list[tuple[Array, Array]]:
        found = scorer.reasons(profile, chosen)
        if scorer.model.half_life is None or blend:
            return found
        shares = recent_shares(snapshot, scorer.name, np.array(chosen, np.uint32))
        return [(by, parts * share) for (by, parts), share in zip(found, shares, strict=True)]

    results = _results(snapshot, scorer.name, items, scores, rules, page, reasons, blend)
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

    return _results(snapshot, model, items, scores, rules, page, reasons)


def predict(snapshot: Snapshot, scorer: Scorer, profile: Profile, item: str, explain: bool) -> Result:
    known = item_numbers(snapshot, item, "item")
    if isinstance(scorer, Predictor):
        scores = scorer.estimate(profile, known)
    else:
        items, scores = scorer.score(profile)
        scores = scores[np.isin(items, known)]
    result = Result(item, 0.0, "neighbors", [] if explain else None)
    if len(scores) and not np.isnan(scores[0]):
        if explain:
            result.because = _spelled(snapshot, *scorer.reasons(profile, known.tolist())[0])
    elif isinstance(scorer, Predictor):
        result.source, scores = "mean", np.array([scorer.baseline(profile, known)])
    else:
        result.source, scores = "trending", snapshot.trends.scores[known].sum(keepdims=True)
    if isinstance(scorer, OrdRec):
        result.probabilities = scorer.probabilities(scores)[0]
    result.score = float((scorer.finished(scores) if isinstance(scorer, Predictor) else scores)[0])
    return result


def _results(
    snapshot: Snapshot,
    model: str,
    items: Array,
    scores: Array,
    rules: Rules,
    page: Page,
    explainer: Explainer,
    blend: Blend | None = None,
) -> list[Result]:
    """Under a `blend`, other items compete by their trend; else they only fill."""
    config = snapshot.models[model]
    diversity = config.diversity if page.diversity is None else number(page.diversity, "diversity", 0, 1)
    if config.half_life is not None and not blend:  # a blend follows demand already
        scores = faded(scores, recent_shares(snapshot, model, items))
    count, trending = max(page.end, POOL) if diversity else page.end, _NO_TRENDING
    chosen, values = snapshot.chooser.best(items, scores, rules, count)
    if blend and count:
        chosen, values, trending = _with_trending(snapshot, rules, chosen, values, count, blend)
    if diversity and chosen:
        order = diversified(snapshot.lists(model), chosen, values, diversity)[: page.end]
        chosen, values = [chosen[at] for at in order], [values[at] for at in order]
    name_of, first = snapshot.items.names.__getitem__, page.offset
    results = list(map(Result, map(name_of, chosen[first:]), values[first:], _FROM_NEIGHBORS))
    for result, item in zip(results, chosen[first:], strict=True) if trending else ():
        result.source = "trending" if item in trending else result.source
    if page.explain:
        for result, reasons in zip(results, explainer(chosen[first:], values[first:]), strict=True):
            result.because = _spelled(snapshot, *reasons)
    if len(chosen) < page.end:
        filling, shares = _trending(snapshot, rules, chosen, page.end - len(chosen))
        for item, share in list(zip(filling, shares, strict=True))[max(first - len(chosen), 0) :]:
            results.append(Result(name_of(item), share, "trending", [] if page.explain else None))
    return results


def _with_trending(
    snapshot: Snapshot, rules: Rules, chosen: list[int], values: list[float], count: int, blend: Blend
) -> tuple[list[int], list[float], set[int]]:
    """The first `count` of the chosen and the trending items together, and the trending ones.

    A scored item that was not chosen cannot come back here: its trend alone is no more than its score.
    """
    full = len(chosen) == count and len(rules.boosts) == 0
    bar = values[-1] - 2 / PRECISION if full else 0.0  # what is below cannot even tie
    if full and bar >= blend.rival:
        return chosen, values, _NO_TRENDING
    top = blend.trend_weight * snapshot.trends.top_share
    rivals = snapshot.trends.above(bar / top) if full else None
    found = snapshot.chooser.best(*rivals, rules, count) if rivals else _trending(snapshot, rules, [], count)
    taken = set(chosen)
    others = {item: top * score for item, score in zip(*found, strict=True) if item not in taken}
    if not others:
        return chosen, values, set()
    names = snapshot.items.names
    both = merge(
        zip(chosen, values, strict=True), others.items(), key=lambda each: place(each[1], names[each[0]])
    )
    merged = dict(islice(both, count))
    return list(merged), list(merged.values()), set(others)


def _trending(
    snapshot: Snapshot, rules: Rules, chosen: list[int], count: int
) -> tuple[list[int], list[float]]:
    if chosen:
        rules = rules._replace(excluded=np.append(rules.excluded, np.array(chosen, np.uint32)))
    if len(rules.boosts) == 0:
        found = snapshot.chooser.best(*snapshot.trends.head, rules, count)
        if len(found[0]) == count:
            return found
    return snapshot.chooser.best(*snapshot.trends.everything, rules, count)


def _spelled(snapshot: Snapshot, items: Array, contributions: Array) -> list[Reason]:
    reasons = map(Reason, map(snapshot.items.names.__getitem__, items.tolist()), contributions.tolist())
    return sorted(reasons, key=lambda reason: (-round(abs(reason.contribution), 9), reason.item))
