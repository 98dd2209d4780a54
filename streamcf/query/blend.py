"""`score = "blend"`: the profile's lists, recent items first, mixed with what is selling now.

    score_i = max((d_i v_i / (n_i + 20)^1.2 / Z + t d_i) fit_i, t d_i)

v_i is the vote of the profile's lists, d_i the item's share of current demand, n_i its users and t the
weight of the trend. Z makes the first terms add up to 1 over the items that are new to the profile. fit_i
favours what is new since the user's last visit, and what others take at this point of their history.
docs/ranking.md has the rest.
"""

from typing import NamedTuple

import numpy as np

from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.topk import Workspace
from streamcf.model.demand import HALF_LIVES
from streamcf.model.demand_estimate import DemandEstimate, fill_freshness
from streamcf.query.lists import COUNT, START, Cached, Entries, weigh
from streamcf.query.snapshot import Snapshot
from streamcf.query.summing import Sum, Tally, add_lists, collect
from streamcf.query.trends import Trends
from streamcf.query.users import Profile

_BACKGROUND = 0.9  # this much of a full list's least weight is what a popular item has with anything
_FEW_USERS = 20.0  # about so many make an item's weights trustworthy
_FAME = 1.2  # the power of an item's users that its demand replaces; above 1, the lesser known gain
_RECENT_ITEMS = 20.0  # an item with so many later ones counts half
_FADED = 1 / 8  # an item that counts less than this of the newest has no vote
_CLEAR_SHIFT = 0.1  # from this shift of demand on, the order of a history counts in full
_VISIT = 1_800 * SECOND
_GLANCE = 120 * SECOND
_LEAST_TREND = 0.3
_TREND_PER_SHIFT = 16.0
_LEADERS = 32
_FRESH = 1.5
_LATE, _LATE_PER_PLACE = -0.45, 0.3

# An item's row in `_Figures.lists`: a stamp, then what has been worked out since.
_STAMP, _FLOOR, _EVIDENCE = range(3)
# Its row in `_Figures.traits`: d_i / (n_i + 20)^1.2, or 0 until needed; d_i; lateness; 1 if in the profile.
_APPEAL, _SHARE, _LATENESS, _HELD = range(4)


class _Figures(NamedTuple):
    """The arrays are by item, and fill up as queries need them."""

    outlook: DemandEstimate
    lists: Array
    traits: Array
    fresh: Array  # a row for each half-life
    order_counts: float  # from 0 to 1: how far the times of events can be relied on
    leaders: Array  # a few items, the most in demand first
    unsold: float  # the share that stands in for an item's sales, so that its text alone can recommend it


class _Voters(NamedTuple):
    """The items that vote, and what their lists' weights are multiplied by, and first lessened by."""

    item: Array
    factor: Array
    floor: Array


class Blend(Sum):
    def __init__(self, snapshot: Snapshot, name: str) -> None:
        super().__init__(snapshot, name)
        # Of the profile last scored: t, and a score that no item outside its lists exceeds.
        self.trend_weight = self.rival = 0.0
        self._trends: Trends | None = None
        self._voters = _Voters(np.zeros(0, np.uint32), np.zeros(0), np.zeros(0))

    def score(self, profile: Profile) -> tuple[Array, Array]:
        """The items in the profile's lists, and their scores."""
        if self.counts_all:
            tally = self.merger.tally(self.snapshot.lists(self.name))
            found = self._run(_BLEND, profile, tally)
            return tally.item[:found], tally.score[:found]
        items, votes = super().score(profile)
        _MIX.call(items, votes, profile, self._figures, self.trend_weight)
        return items, votes

    def reasons(self, profile: Profile, items: list[int]) -> list[tuple[Array, Array]]:
        """Each score, shared among the profile's items in proportion to their votes."""
        scores = dict(zip(*(column.tolist() for column in self.score(profile)), strict=True))
        votes = super().reasons(profile, items)
        return [
            (by, cast * (scores[item] / cast.sum())) if item in scores else (by[:0], cast[:0])
            for item, (by, cast) in zip(items, votes, strict=True)
        ]

    def _entries(self, profile: Profile) -> Entries:
        count, voters = self._run(_CHOOSE_VOTERS, profile), self._voters
        voter, item, weight = self.snapshot.lists(self.name).entries(voters.item[:count])
        votes = voters.factor[voter] * (weight - voters.floor[voter])
        return Entries(profile.item.searchsorted(voters.item[voter]), item, votes)

    def _run(self, kernel: Direct, profile: Profile, *more: Tally) -> int:
        lists, trends = self.snapshot.lists(self.name), self.snapshot.trends
        if trends is not self._trends:
            self._trends, self._figures = trends, self._figures_of(trends)
        if len(self._voters.item) < len(profile.item):
            self._voters = _Voters(*(np.empty(2 * len(profile.item), each.dtype) for each in self._voters))
        while True:
            count, self.trend_weight, self.rival = kernel.call(
                lists.cached, lists.work, profile, self._figures, self._voters, *more
            )
            if self.trend_weight >= 0:
                return count  # type: ignore[no-any-return]
            lists.require(self._voters.item[:count])

    def _figures_of(self, trends: Trends) -> _Figures:
        outlook, size = trends.outlook, len(trends.table)
        from_text = self.model.similarity == "content" or self.model.content_weight > 0
        unsold = (_FEW_USERS if from_text else 1e-6) / max(float(outlook.users.sum()), 1.0)
        tables = np.zeros((size, 3)), np.zeros((size, 4)), np.empty((len(HALF_LIVES), size))
        leaders = outlook.share.argpartition(-_LEADERS)[-_LEADERS:]
        leaders = leaders[(-outlook.share[leaders]).argsort()]
        return _Figures(outlook, *tables, min(outlook.shift / _CLEAR_SHIFT, 1.0), leaders, unsold)


@njit_noalloc
def _study(cached: Cached, item: int, users: float, known: Array) -> None:
    """Note a list's background weight, and how far its best neighbour can be relied on."""
    start, count = cached.state[item, START], cached.state[item, COUNT]
    least, most = np.inf, 0.0
    for weight in cached.weight[start : start + count]:
        least, most = min(least, weight), max(most, weight)
    known[item, _STAMP] = cached.stamp
    known[item, _FLOOR] = _BACKGROUND * least if count == cached.wanted else 0.0
    known[item, _EVIDENCE] = min(most, 1.0) * users / (users + _FEW_USERS)


@njit_noalloc
def _recency(profile: Profile, power: float, voters: _Voters) -> int:
    """Weigh items by how many came later, and by the minutes since, as far back as the last visit goes."""
    times, order = profile.time, profile.by_time
    end, since, count, newest = len(order), 0, 0, 0.0
    while end > 0:
        begin, time = end - 1, times[order[end - 1]]
        while begin > 0 and times[order[begin - 1]] == time:
            begin -= 1
        later = count + (end - begin - 1) / 2  # items of one basket share their places
        factor = (1 + later / _RECENT_ITEMS) ** -power
        newest = max(newest, factor)
        if factor < _FADED * newest * (1 - 1e-9):
            break
        since = times[order[-1]] - time if times[order[-1]] - time <= _VISIT else since
        factor /= np.sqrt(1 + since / _GLANCE)
        for place in order[begin:end]:
            voters.item[count], voters.factor[count] = profile.item[place], factor * profile.value[place]
            count += 1
        end = begin
    return count


@njit_noalloc
def _choose_voters(
    cached: Cached, work: Workspace, profile: Profile, figures: _Figures, voters: _Voters
) -> tuple[int, float, float]:
    """Gives their number; the trend's weight, or -1 if a list has to be fetched first; the best trend."""
    count, known = _recency(profile, figures.order_counts, voters), figures.lists
    if weigh(cached, voters.item[:count], work):
        return count, -1.0, 0.0
    evidence = total = 0.0
    for voter, item in enumerate(voters.item[:count]):
        if known[item, _STAMP] != cached.stamp:
            _study(cached, item, figures.outlook.users[item], known)
        voters.floor[voter] = known[item, _FLOOR]
        evidence += voters.factor[voter] * known[item, _EVIDENCE]
        total += voters.factor[voter]
    doubt = (1 - evidence / total) ** 4 if total > 0 else 1.0
    weight = _LEAST_TREND + _TREND_PER_SHIFT * figures.outlook.shift * doubt
    # However hard one item sells, its trend alone is worth no more than the doubt.
    top_share = figures.outlook.share[figures.leaders[0]]
    weight = weight if weight * top_share <= doubt else doubt / top_share
    return count, weight, weight * top_share


@njit_noalloc
def _work_out_traits(figures: _Figures, item: int) -> None:
    outlook, traits = figures.outlook, figures.traits[item]
    traits[_APPEAL] = (outlook.share[item] + figures.unsold) * (outlook.users[item] + _FEW_USERS) ** -_FAME
    traits[_SHARE], traits[_LATENESS] = outlook.share[item], outlook.lateness[item]
    fill_freshness(outlook.freshness, item, figures.fresh[:, item])


@njit_noalloc
def _half_life_of(absence: float) -> int:
    """The step of the half-life nearest to half of this time."""
    step = 0
    while step + 1 < len(HALF_LIVES) and absence < HALF_LIVES[step]:
        step += 1
    return step


@njit_noalloc
def _mix(items: Array, votes: Array, profile: Profile, figures: _Figures, trend_weight: float) -> None:
    """Turn the votes into scores."""
    if len(items) == 0:
        return
    outlook, traits = figures.outlook, figures.traits
    for item in profile.item:
        traits[item, _HELD] = 1.0
    new = every = 0.0
    for place, item in enumerate(items):
        if traits[item, _APPEAL] == 0:
            _work_out_traits(figures, item)
        votes[place] *= traits[item, _APPEAL]
        new += votes[place] * (1 - traits[item, _HELD])
        every += votes[place]
    for item in profile.item:
        traits[item, _HELD] = 0.0
    scale = 1 / new if new > 0 else 1 / every if every > 0 else 0.0
    fresh = figures.fresh[_half_life_of(outlook.freshness.now - profile.time[profile.by_time[-1]])]
    per_fresh = _FRESH * figures.order_counts
    per_late = _LATE + _LATE_PER_PLACE * (np.log(1 + len(profile.item)) - outlook.usual_place)
    for place, item in enumerate(items):
        trend, lean_to = (
            trend_weight * traits[item, _SHARE],
            per_fresh * fresh[item] + per_late * traits[item, _LATENESS],
        )
        fit = lean_to + np.sqrt(1 + lean_to * lean_to)  # like an exponential near 0, and far cheaper
        votes[place] = max((votes[place] * scale + trend) * fit, trend)


@njit_noalloc
def _blend(
    cached: Cached, work: Workspace, profile: Profile, figures: _Figures, voters: _Voters, tally: Tally
) -> tuple[int, float, float]:
    """As `_choose_voters`, or else the number of items scored, and the best trend of any other."""
    count, trend_weight, rival = _choose_voters(cached, work, profile, figures, voters)
    if trend_weight >= 0:
        count = add_lists(cached, voters.item[:count], voters.factor, voters.floor, tally)
        for item in figures.leaders:
            rival = trend_weight * figures.outlook.share[item]
            if item >= len(tally.totals) or tally.totals[item] == 0:
                break
        collect(tally, count)
        _mix(tally.item[:count], tally.score[:count], profile, figures, trend_weight)
    return count, trend_weight, rival


_CHOOSE_VOTERS, _MIX, _BLEND = Direct(_choose_voters), Direct(_mix), Direct(_blend)
