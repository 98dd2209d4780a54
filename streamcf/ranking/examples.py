"""Training examples: cases from a shop's past, with signals from nothing later than each case's cut."""

from collections.abc import Callable, Iterator
from contextlib import closing
from copy import copy
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.kernels.arrays import Array
from streamcf.kernels.threads import Threads, usable_cores
from streamcf.ledger.orders import orders_of
from streamcf.ledger.rows import effective_times
from streamcf.model.baskets import marked_items
from streamcf.model.demand import USERS
from streamcf.model.values import plain_values
from streamcf.ranking.candidates import ANY, CHOOSE_CANDIDATES
from streamcf.ranking.cases import Case, Cut, Outcomes
from streamcf.ranking.inputs import (
    NO_BASKET_LISTS,
    NO_ITEMS,
    NO_PURCHASES,
    NO_SALES,
    Evidence,
    Profile,
    Purchases,
    Scratch,
    new_scratch,
    profile_of,
    with_cart,
)
from streamcf.ranking.record import NEW_ITEMS
from streamcf.ranking.replay import Replay, Sample
from streamcf.ranking.signals import FILL_SIGNALS, SIGNALS
from streamcf.ranking.voting import ADD_VOTES, CHOOSE_VOTERS, CONTEXTS, MAINSTREAM, MOST_VOTERS

# The shares of the interactions that are known at each cut. What follows the last cut is held out.
_CUTS = (0.70, 0.75, 0.80, 0.84, 0.88, 0.91, 0.94, 0.97)
_CUTS_OF_A_LARGE_SAMPLE = (0.80, 0.86, 0.92, 0.97)
_LARGE_SAMPLE = 500_000  # interactions
_MOST_THREADS = 2  # each holds a whole model of the sample
_STEPS = 4  # after each cut
_HORIZON = 0.1  # of the interactions
TOP = 10  # the places that the NDCG counts
_NO_BOOSTS = np.zeros(0)


class Example(NamedTuple):
    case: Case
    held_out: bool
    context: Array
    signals: Array  # if any is a hit, a row for each candidate
    hits: Array  # a mask of the candidates that were wanted
    trending: Array = NO_ITEMS  # if it is held out, the items most in demand that the question allows


class _Asker(NamedTuple):
    case: Case
    profile: Profile
    purchases: Purchases
    excluded: Array


def examples_of(
    sample: Sample, config: ModelConfig, threads: int, stopped: Callable[[], bool] = lambda: False
) -> Iterator[Example]:
    """Where the times cannot divide the events, users' items are hidden in a random order instead.

    They end early once it is `stopped`.
    """
    bounds, rows, _ = sample.histories
    if len(rows) == 0:
        return
    cells = sample.fold(sample.histories)
    clock, since = effective_times(rows), cells.active_since
    timed = _tell_time(np.sort(clock))
    if not timed:
        clock, since = _random_moments(bounds, rows["item"]), _random_moments(cells.bounds, cells.item)
    replay = Replay(sample, clock, config)
    cuts = _cuts_of(replay.moments)
    outcomes = Outcomes(cells, since, orders_of(sample.histories), max(len(cuts), 1))
    jobs = []
    for cut in cuts:
        cases = outcomes.returning_cases(cut)
        if timed:
            cases += [*outcomes.basket_cases(cut), *outcomes.order_cases(cut)]
        jobs.append(_examples_after(cut, cut is cuts[-1], cases, copy(replay), sample, config))

    def run(job: Iterator[Example]) -> list[Example]:
        return [] if stopped() else list(takewhile(lambda _: not stopped(), job))

    with closing(Threads(min(threads or usable_cores(), _MOST_THREADS))) as pool:
        for examples in pool.map(run, jobs):
            yield from examples


def _examples_after(
    cut: Cut, held_out: bool, cases: list[Case], replay: Replay, sample: Sample, config: ModelConfig
) -> Iterator[Example]:
    askers = list(_askers(sorted(cases, key=lambda case: case.moment), replay, sample, config))
    if not askers:
        return
    scratch = new_scratch(replay.ranks, sample.items, len(CONTEXTS))
    evidence, steps = replay.rebuild(cut.steps[0], *_voters(askers, sample.items)), cut.steps[1:]
    sold = evidence.demand.table[:, USERS] > 0
    for asker in askers:
        if passed := [step for step in steps if step <= asker.case.moment]:
            evidence, steps = replay.advance(passed[-1]), steps[len(passed) :]
            sold = evidence.demand.table[:, USERS] > 0
        known = (
            evidence._replace(orders=NO_BASKET_LISTS, sales=NO_SALES)
            if asker.case.question == NEW_ITEMS
            else evidence
        )
        candidates = _candidates(asker, known, float(replay.now_at(asker.case.moment)), sold, scratch)
        context = scratch.context.copy()
        context[MAINSTREAM] -= np.log(sample.share) / 2  # as it would be with all of the shop's users
        hits = (candidates[:, None] == asker.case.wanted).any(axis=1)
        signals = _signals(candidates if hits.any() else candidates[:0], known, scratch)
        example = Example(asker.case, held_out, context, signals, hits)
        if held_out:
            leaders = evidence.leaders[: TOP + len(asker.excluded)]
            example = example._replace(trending=leaders[~np.isin(leaders, asker.excluded)][:TOP])
        yield example


def _tell_time(times: Array) -> bool:
    """False if the latest events have the same few times, or times that only count the lines of a file."""
    gaps = np.diff(times[int(len(times) * _CUTS[0]) :])
    return bool(np.count_nonzero(gaps) >= 3 and (gaps != np.median(gaps[gaps > 0])).mean() > 0.2)


def _random_moments(bounds: Array, item: Array) -> Array:
    """One for each user and item."""
    user = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return (mix(user, item.astype(np.int64)) >> np.uint64(2)).astype(np.int64)


def _cuts_of(moments: Array) -> list[Cut]:
    shares = _CUTS_OF_A_LARGE_SAMPLE if len(moments) > _LARGE_SAMPLE else _CUTS

    def at(share: float) -> int:
        return int(moments[int(share * len(moments))]) if share < 1 else int(moments[-1]) + 1

    cuts = []
    for begin, end in pairwise([*shares, 1.0]):
        steps = sorted({at(share) for share in np.linspace(begin, end, _STEPS + 1)})
        if len(steps) > 1 and steps[0] > moments[0]:
            cuts.append(Cut(steps, max(at(begin + _HORIZON), steps[-1])))
    return [cut._replace(horizon=min(cut.horizon, cuts[-1].steps[0])) for cut in cuts[:-1]] + cuts[-1:]


def _askers(cases: list[Case], replay: Replay, sample: Sample, config: ModelConfig) -> Iterator[_Asker]:
    """What a query would have known of each case's user."""
    visits = sorted({(case.user, case.moment) for case in cases if case.user >= 0})
    place = {visit: index for index, visit in enumerate(visits)}
    histories = replay.before(*np.array([*visits, (0, kinds.NO_TIME)]).T)  # the last has no events
    cells = sample.fold(histories)
    vectors, orders = plain_values(cells, config), orders_of(histories)
    lines = marked_items(orders)
    for case in cases:
        index = place.get((case.user, case.moment), len(visits))
        active, known, bought = (slice(*each.bounds[index : index + 2]) for each in (vectors, cells, orders))
        profile = profile_of(vectors.item[active], vectors.value[active], vectors.time[active], replay.ranks)
        if len(case.cart):
            profile = with_cart(profile, case.cart, 1.0, case.moment, replay.ranks)
        if len(profile.item) == 0:
            continue
        if case.question == NEW_ITEMS:
            yield _Asker(case, profile, NO_PURCHASES, cells.item[known])
        else:
            yield _Asker(case, profile, Purchases(lines[bought], orders.time[bought]), case.cart)


def _voters(askers: list[_Asker], items: int) -> tuple[Array, Array]:
    """Masks of the items that vote in any case, and in any that reads order lists."""
    voters, in_orders = np.zeros((2, items), bool)
    for case, profile, _, _ in askers:
        latest = profile.item[profile.time >= profile.time[profile.by_time[-MOST_VOTERS:][0]]]
        voters[latest] = True
        in_orders[latest] |= case.question != NEW_ITEMS
    return voters, in_orders


def _candidates(asker: _Asker, evidence: Evidence, now: float, sold: Array, scratch: Scratch) -> Array:
    """An item that nobody had yet may not have existed, and is left out."""
    case, profile, purchases, excluded = asker
    voters = CHOOSE_VOTERS.call(profile, case.cart, now, evidence.demand, scratch)
    ADD_VOTES.call(evidence, purchases, now, voters, scratch)
    count = CHOOSE_CANDIDATES.call(evidence, len(profile.item), ANY, sold, excluded, _NO_BOOSTS, scratch)
    return scratch.candidates[:count]


def _signals(candidates: Array, evidence: Evidence, scratch: Scratch) -> Array:
    signals = np.empty((len(candidates), len(SIGNALS)))
    FILL_SIGNALS.call(evidence, candidates, scratch, signals)
    return signals.astype(np.float32)
