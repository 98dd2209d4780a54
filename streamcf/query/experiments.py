"""Comparing the arms of a placement: intervals, and a verdict in words."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import chdtrc, ndtri

from streamcf.config.placements import Arm
from streamcf.kernels.arrays import Array
from streamcf.query.attribution import count_arms
from streamcf.query.snapshot import Snapshot

CONTROL = "control"
LEAST_BUYERS = 30  # in each arm; with fewer, the normal approximation is not to be trusted
_ALPHA = 0.05
_UNEVEN = 0.001  # a split that chance gives less often than this is a fault
_Z = float(ndtri(1 - _ALPHA / 2))


class Estimate(Struct):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class ArmResult(Struct, kw_only=True):
    """`orders` and `revenue` are those of clicked items. From `exposed` on, all purchases count."""

    users: int
    impressions: int
    clicks: int
    orders: int
    revenue: float
    share: float
    baseline: bool = False  # whether the other arms are compared with this one
    exposed: int
    buyers: int
    unpriced_lines: int
    conversion: Estimate | None
    revenue_per_user: Estimate | None
    conversion_lift: Estimate | None = None  # over the baseline arm: 0.1 is 10% more
    revenue_lift: Estimate | None = None
    different: bool | None = None  # None where the evidence allows no verdict
    verdict: str = ""


class _Mean(NamedTuple):
    value: float
    error: float  # the standard error


def results(snapshot: Snapshot) -> dict[str, dict[str, ArmResult]]:
    arms = [(name, arm) for name, placement in snapshot.placements.items() for arm in placement]
    if not arms:
        return {}
    counts, owners = count_arms(snapshot, arms), np.array([name for name, _ in arms])
    return {name: compare(its, counts[owners == name]) for name, its in snapshot.placements.items()}


def compare(arms: Mapping[str, Arm], counts: Array) -> dict[str, ArmResult]:
    """One placement's results, from the `COUNTS` of its arms."""
    counted = dict(zip(arms, counts, strict=True))
    found = {name: _described(arms[name], counted[name]) for name in arms}
    if len(arms) == 1:
        return found
    baseline = CONTROL if CONTROL in arms else next(iter(arms))
    uneven = _uneven_split(found)
    # One measure decides, and the error rate is divided among the comparisons. Every further chance
    # to see a difference would have equal arms called different more often.
    priced = counts["spent"].sum() > 0 and counts["unpriced_lines"].sum() <= 0.05 * counts["lines"].sum()
    needed = float(ndtri(1 - _ALPHA / 2 / (len(arms) - 1)))
    found[baseline].baseline = True
    for name in arms.keys() - {baseline}:
        result, pair = found[name], (counted[name], counted[baseline])
        if min(each["buyers"] for each in pair) < LEAST_BUYERS:
            result.verdict = uneven or (
                f"Too little evidence: {name} has {result.buyers:,} buyers and {baseline} "
                f"{found[baseline].buyers:,}, and each needs {LEAST_BUYERS}."
            )
            continue
        by_conversion = _log_ratio(*map(_conversion, pair))
        by_revenue = _log_ratio(*map(_revenue, pair))
        result.conversion_lift, result.revenue_lift = _lift(by_conversion), _lift(by_revenue)
        ratio, measure = (by_revenue, "revenue per user") if priced else (by_conversion, "conversion")
        if uneven or ratio is None:
            result.verdict = uneven or "No verdict: the purchases of one arm have no prices."
            continue
        result.different = abs(ratio.value) > needed * ratio.error
        result.verdict = _verdict(name, baseline, measure, ratio, result.different)
    return found


def _described(arm: Arm, counts: Any) -> ArmResult:
    whole = ("users", "impressions", "clicks", "orders", "exposed", "buyers", "unpriced_lines")
    return ArmResult(
        **{name: int(counts[name]) for name in whole},  # type: ignore[arg-type]
        revenue=round(float(counts["revenue"]), 6),
        share=arm.share,
        conversion=_wilson(int(counts["buyers"]), int(counts["exposed"])) if counts["exposed"] else None,
        revenue_per_user=_normal(_revenue(counts)) if counts["exposed"] > 1 and counts["spent"] else None,
    )


def _estimate(*figures: float) -> Estimate:
    """Rounded, since stores add their users up in different orders."""
    return Estimate(*(round(figure, 6) for figure in figures))


def _normal(mean: _Mean) -> Estimate:
    return _estimate(mean.value, max(mean.value - _Z * mean.error, 0), mean.value + _Z * mean.error)


def _wilson(buyers: int, users: int) -> Estimate:
    centre = (buyers + _Z**2 / 2) / (users + _Z**2)
    reach = _Z * math.sqrt(buyers * (users - buyers) / users + _Z**2 / 4) / (users + _Z**2)
    return _estimate(buyers / users, max(centre - reach, 0), centre + reach)


def _mean(total: float, squares: float, users: int) -> _Mean:
    variance = max(squares - total**2 / users, 0) / (users - 1)
    return _Mean(float(total / users), math.sqrt(variance / users))


def _conversion(counts: Any) -> _Mean:
    return _mean(counts["buyers"], counts["buyers"], counts["exposed"])


def _revenue(counts: Any) -> _Mean:
    return _mean(counts["spent"], counts["spent_squared"], counts["exposed"])


def _log_ratio(ours: _Mean, theirs: _Mean) -> _Mean | None:
    """Its error is by the delta method."""
    if not ours.value or not theirs.value:
        return None
    error = math.hypot(ours.error / ours.value, theirs.error / theirs.value)
    return _Mean(round(math.log(ours.value / theirs.value), 12), error)


def _lift(ratio: _Mean | None) -> Estimate | None:
    return ratio and _estimate(*(math.expm1(ratio.value + side * _Z * ratio.error) for side in (0, -1, 1)))


def _uneven_split(found: Mapping[str, ArmResult]) -> str:
    """A warning, if a chi-square test finds that the users are not divided as the shares say."""
    served = [result for result in found.values() if result.share]
    seen, shares = np.array([(result.exposed, result.share) for result in served]).T
    expected = shares * seen.sum()
    if len(served) < 2 or expected.min() < 5:
        return ""
    if chdtrc(len(served) - 1, ((seen - expected) ** 2 / expected).sum()) >= _UNEVEN:
        return ""
    split = ", ".join(
        f"{name} {each.exposed:,} for a share of {each.share:.0%}" for name, each in found.items()
    )
    return (
        f"No verdict: the split is uneven ({split}). Either the shares were changed, "
        "or some arm's impressions are not being sent."
    )


def _verdict(name: str, baseline: str, measure: str, ratio: _Mean, different: bool) -> str:
    lift = _lift(ratio)
    assert lift is not None
    figures = f"{lift.value:+.1%} (95% interval {lift.low:+.1%} to {lift.high:+.1%})"
    if not different:
        return f"No clear difference between {name} and {baseline} in {measure}: {figures}."
    return f"{name} does {'better' if lift.value > 0 else 'worse'} than {baseline} in {measure}: {figures}."
