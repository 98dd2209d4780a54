"""An evaluation in words and tables, for the terminal and the HTML report alike."""

from collections.abc import Mapping
from typing import NamedTuple

from streamcf.evaluation.evaluate import Evaluation
from streamcf.evaluation.metrics import Estimate
from streamcf.ranking.record import CART, NEXT_ORDER, TOGETHER

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))
_ORDER_TITLES = {
    NEXT_ORDER: "The next order, repeats included",
    CART: "The rest of an order, from the customer and one item",
    TOGETHER: "The rest of an order, from one item",
}


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


def summary(evaluation: Evaluation) -> str:
    since = f" from {evaluation.test_from}" if evaluation.test_from else " drawn at random"
    how = ", each answered before it was learned" if evaluation.method.split == "stream" else ""
    return (
        f"Learned {evaluation.train_events:,} events and tested on {evaluation.test_events:,}{since}{how}. "
        "± reaches the far end of the 95% confidence interval."
    )


def tables(evaluation: Evaluation) -> list[Table]:
    n, unit = evaluation.method.n, "baskets" if evaluation.method.split == "stream" else "users"
    ranking = {
        name: {
            f"NDCG@{n}": each.ndcg,
            "over trending": each.ndcg_over_trending,
            "recall": each.recall,
            "hit rate": each.hit_rate,
            "coverage": each.coverage,
            "novelty (bits)": each.novelty,
        }
        for name, each in evaluation.ranking.items()
    }
    ratings = {name: {"RMSE": each.rmse, "MAE": each.mae} for name, each in evaluation.ratings.items()}
    ages = {format_age(each.age_seconds): each.ndcg for each in evaluation.freshness}
    orders = (
        (
            f"{_ORDER_TITLES[question]} ({each.cases:,} orders)",
            "ranker",
            {name: {f"NDCG@{n}": ndcg} for name, ndcg in each.ndcg.items()},
        )
        for question, each in evaluation.orders.items()
    )
    sections = (
        (f"Top {n} for returning users' new items ({evaluation.ranking_cases:,} {unit})", "ranker", ranking),
        *orders,
        (f"Predictions of {evaluation.rating_cases:,} ratings", "predictor", ratings),
        (f"NDCG@{n} on the next basket, by the age of the model", "age", ages),
    )
    return [Table(title, _rows(corner, figures)) for title, corner, figures in sections if figures]


def as_text(evaluation: Evaluation) -> str:
    lines = [summary(evaluation)]
    for title, rows in tables(evaluation):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", title, *("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)]
    return "\n".join(lines)


def format_age(seconds: int) -> str:
    for unit, length in _UNITS:
        if seconds >= length:
            return f"{seconds // length} {unit}{'s' * (seconds >= 2 * length)}"
    return "live"


def _rows(corner: str, figures: Mapping[str, Mapping[str, Estimate]]) -> list[list[str]]:
    header = [corner, *next(iter(figures.values()))]
    return [header, *([name, *map(_format_estimate, row.values())] for name, row in figures.items())]


def _format_estimate(estimate: Estimate) -> str:
    value, low, high = estimate.value, estimate.low, estimate.high
    if low is None or high is None:
        return f"{value:.4f}"
    return f"{value:.4f} ±{max(high - value, value - low):.4f}"
