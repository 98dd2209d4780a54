"""The HTML report of an evaluation. It is tested here because the browser's fixtures are."""

import pytest

from streamcf.evaluation.baselines import PREDICTORS, RANKERS
from streamcf.evaluation.evaluate import AgedQuality, Evaluation, Method, RankingQuality, RatingQuality
from streamcf.evaluation.metrics import Estimate
from streamcf.evaluation.report import as_html
from streamcf.evaluation.verdict import verdicts, warnings


def around(value, margin):
    return Estimate(value, None, None) if margin is None else Estimate(value, value - margin, value + margin)


def evaluation(ours, bestsellers, trending, margin=0.01, cases=1_000, split="time"):
    scores = {"activity": ours, RANKERS[0]: bestsellers, RANKERS[1]: trending}
    ranking = {
        name: RankingQuality(*[around(score, margin)] * 5, around(score - trending, margin))
        for name, score in scores.items()
    }
    errors = {"ratings": 0.9, PREDICTORS[0]: 1.1, PREDICTORS[1]: 0.8}
    return Evaluation(
        Method(split=split),
        train_events=9_000,
        test_events=1_000,
        test_from="2026-03-01T00:00:00Z",
        ranking_cases=cases,
        rating_cases=1_000,
        ranking=ranking,
        ratings={name: RatingQuality(*[around(error, 0.01)] * 2) for name, error in errors.items()},
        freshness=[
            AgedQuality(age, {name: each.ndcg for name, each in ranking.items()})
            for age in (0, 600, 3_600, 86_400, 604_800)
        ],
    )


@pytest.mark.parametrize(
    ("figures", "answer"),
    [
        ((0.3, 0.1, 0.2), "beat bestsellers and trending."),
        ((0.3, 0.0, 0.0), "beat bestsellers and trending."),
        ((0.1, 0.2, 0.3), "lost to bestsellers and trending."),
        ((0.2, 0.1, 0.3), "beat bestsellers, but lost to trending."),
        ((0.205, 0.1, 0.2), "beat bestsellers, but could not be told apart from trending."),
        ((0.3, 0.1, 0.2, None), "could not be told apart from bestsellers and trending."),
    ],
)
def test_a_win_or_loss_is_only_called_beyond_chance(figures, answer):
    ranking, rating = verdicts(evaluation(*figures))
    assert ranking.headline == f"The recommender “activity” {answer}"
    assert rating.headline.endswith("beat the global mean, but lost to the item mean.")


def test_thin_evidence_and_a_random_split_are_warned_of():
    assert warnings(evaluation(0.3, 0.1, 0.2)) == []
    for thin in ({"cases": 40}, {"margin": 0.1}, {"margin": None}):
        assert ["evidence is thin" in each for each in warnings(evaluation(0.3, 0.1, 0.2, **thin))] == [True]
    assert "from the future" in warnings(evaluation(0.3, 0.1, 0.2, split="random"))[0]


def test_on_a_phone_the_answer_comes_first_and_everything_can_be_read(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.set_content(as_html(evaluation(0.3, 0.1, 0.2), "orders-" * 12 + ".csv"))
    answer = page.locator(".verdict").first
    assert "1.50 times that of trending" in answer.inner_text()
    assert answer.bounding_box()["y"] + answer.bounding_box()["height"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("tr", has_text="the recommender").count() == 2
    measures = set(page.locator("table").first.locator("thead th").all_text_contents()[1:])
    assert measures <= set(page.locator("dt").all_text_contents())
    heights = page.locator("svg text").evaluate_all(
        "all => all.map((each) => each.getBoundingClientRect().height)"
    )
    assert min(heights) >= 11
