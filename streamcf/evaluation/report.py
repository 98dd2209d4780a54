"""An evaluation as one HTML file, with its plots inline and no script."""

import io
from collections.abc import Mapping
from html import escape

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamcf.evaluation.baselines import PREDICTORS, RANKERS
from streamcf.evaluation.evaluate import Evaluation
from streamcf.evaluation.metrics import Estimate
from streamcf.evaluation.tables import Table, spell_age, summary, tables
from streamcf.kernels.arrays import Array

_GREYS = dict(zip((*RANKERS, *PREDICTORS), ("#b5bac1", "#6b7280") * 2, strict=True))
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>streamcf evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; margin-bottom: 1rem; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #d8dbe0; }
h2 { font-size: 1.15rem; margin-top: 2.5rem; }
svg { max-width: 100%; height: auto; }
</style>"""


def as_html(evaluation: Evaluation, source: str) -> str:
    plots = [
        plot(evaluation)
        for plot, figures in (
            (_ranking_plot, evaluation.ranking),
            (_rating_plot, evaluation.ratings),
            (_age_plot, evaluation.freshness),
        )
        if figures
    ]
    sections = (_table(table) + _svg(plot) for table, plot in zip(tables(evaluation), plots, strict=True))
    heading = f"<h1>Evaluation of {escape(source)}</h1>\n<p>{escape(summary(evaluation))}</p>"
    return "\n".join([_HEAD, heading, *sections, "</html>\n"])


def _table(table: Table) -> str:
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * len(table.rows)], table.rows, strict=False)
    )
    return f"<h2>{escape(table.title)}</h2>\n<table><tr>" + "</tr>\n<tr>".join(rows) + "</tr></table>\n"


def _ranking_plot(evaluation: Evaluation) -> Figure:
    titles = {"ndcg": f"NDCG@{evaluation.method.n}", "hit_rate": "Hit rate", "coverage": "Coverage"}
    return _bars(evaluation.ranking, titles)


def _rating_plot(evaluation: Evaluation) -> Figure:
    return _bars(evaluation.ratings, {"rmse": "RMSE (less is better)", "mae": "MAE (less is better)"})


def _bars(qualities: Mapping[str, object], titles: Mapping[str, str]) -> Figure:
    figure = Figure((10, 0.9 + 0.4 * len(qualities)), layout="constrained")
    colours = [_GREYS.get(name, f"C{place}") for place, name in enumerate(qualities)]
    for axes, (measure, title) in zip(
        figure.subplots(1, len(titles), sharey=True), titles.items(), strict=True
    ):
        value, low, high = _columns([getattr(quality, measure) for quality in qualities.values()])
        axes.barh(list(qualities), value, xerr=[value - low, high - value], color=colours, capsize=3)
        _finish(axes, title)
    figure.axes[0].invert_yaxis()
    return figure


def _age_plot(evaluation: Evaluation) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    axes = figure.subplots()
    ages = [spell_age(each.age_seconds) for each in evaluation.freshness]
    names = list(evaluation.freshness[0].ndcg)
    lines = []
    for place, name in enumerate(names):
        value, low, high = _columns([each.ndcg[name] for each in evaluation.freshness])
        lines += axes.plot(ages, value, marker="o", color=_GREYS.get(name, f"C{place}"))
        axes.fill_between(ages, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
    axes.set(
        xlabel="Age of the model when the user came", ylabel=f"NDCG@{evaluation.method.n}", ylim=(0, None)
    )
    axes.legend(lines, names, frameon=False)
    _finish(axes, "What freshness buys")
    return figure


def _columns(estimates: list[Estimate]) -> Array:
    """Values, lows and highs; NaN, which is not drawn, for an unknown bound."""
    return np.array([(each.value, each.low, each.high) for each in estimates], float).T


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
