"""The verdicts and intervals of experiments, on seeded simulations."""

import numpy as np
import pytest
from scipy.stats import binomtest

from streamcf.config.placements import Arm
from streamcf.query.attribution import COUNTS
from streamcf.query.experiments import compare

RUNS = 400


def simulated(random, conversions, users=(4_000,) * 4, priced=True):
    """The results of arms whose users buy with these chances, for skewed amounts."""
    counts = np.zeros(len(conversions), COUNTS)
    for arm, conversion, exposed in zip(counts, conversions, users, strict=False):
        spent = random.lognormal(3.5, 0.9, random.binomial(exposed, conversion)) * priced
        arm["exposed"], arm["spent"], arm["spent_squared"] = exposed, spent.sum(), spent @ spent
        arm["buyers"] = arm["lines"] = len(spent)
    names = ["control", "ours", "third", "fourth"][: len(conversions)]
    return compare({name: Arm("recommend", {}, 1 / len(names)) for name in names}, counts)


@pytest.mark.parametrize(("arms", "priced"), [(2, True), (2, False), (4, True)])
def test_equal_arms_are_called_different_in_about_one_run_of_twenty(arms, priced):
    random = np.random.default_rng(0)
    runs = [simulated(random, [0.05] * arms, priced=priced) for _ in range(RUNS)]
    assert all(run["ours"].different is not None for run in runs)
    share = np.mean([any(arm.different for arm in run.values()) for run in runs])
    print(f"called different: {share:.2%}")
    assert 0.02 <= share <= 0.08


def test_a_planted_lift_lies_within_its_intervals_in_about_nineteen_runs_of_twenty():
    random = np.random.default_rng(1)
    runs = [simulated(random, [0.05, 0.055])["ours"] for _ in range(RUNS)]
    truths = {"conversion_lift": 0.1, "revenue_lift": 0.1, "conversion": 0.055}
    for name, truth in (truths | {"revenue_per_user": 0.055 * np.exp(3.5 + 0.9**2 / 2)}).items():
        share = np.mean([getattr(run, name).low <= truth <= getattr(run, name).high for run in runs])
        print(f"{name} covered: {share:.2%}")
        assert 0.92 <= share <= 0.98


def test_the_verdict_says_who_won_or_why_it_cannot():
    random = np.random.default_rng(2)
    better = simulated(random, [0.05, 0.1])["ours"]
    assert better.different and better.verdict.startswith("ours does better than control in revenue per user")
    interval = binomtest(better.buyers, 4_000).proportion_ci(method="wilson")
    assert (better.conversion.low, better.conversion.high) == pytest.approx(interval, abs=1e-6)
    assert "worse than control in conversion" in simulated(random, [0.1, 0.05], priced=False)["ours"].verdict
    for users, words in (((100, 100), "Too little"), ((0, 0), "Too little"), ((4_000, 3_500), "is uneven")):
        result = simulated(random, [0.05, 0.1], users)["ours"]
        assert result.different is None and words in result.verdict
