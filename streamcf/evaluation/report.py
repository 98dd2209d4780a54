"""An evaluation as one HTML file, with its plots inline and no script."""

import io
from collections.abc import Mapping
from html import escape
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamcf.evaluation.evaluate import Evaluation
from streamcf.evaluation.metrics import Estimate
from streamcf.evaluation.tables import Table, format_age, summary, tables
from streamcf.evaluation.verdict import is_baseline, verdicts, warnings
from streamcf.kernels.arrays import Array

_PLOT_INCHES = 4.2  # narrow enough that the lettering stays readable on a phone
_BASELINE_COLOURS = ("#b5bac1", "#6b7280", "#374151", "#8d949e")
_MEANINGS = {
    "NDCG": "How near the top of the list the customer's next choices stood. 1 is perfect, and 0 is no hit.",
    "over trending": "The NDCG less that of trending. It is a clear win if it exceeds its ±.",
    "recall": "The share of the customer's next choices that the list held.",
    "hit rate": "The share of lists that held at least one of them.",
    "coverage": "The share of the catalogue that appeared in some list.",
    "novelty (bits)": "How little known the listed products are. One more bit is half as many buyers.",
    "RMSE": "The typical error of a predicted rating, with large errors counting more. Less is better.",
    "MAE": "The mean error of a predicted rating. Less is better.",
    "age": "How long the model had gone without new events when the customer came.",
    "(bestsellers)": "A baseline: the products with the most buyers.",
    "(trending)": "A baseline: the products with the most recent buyers.",
    "(own most bought)": "A baseline: the products in the most of the customer's own orders.",
    "(own recent)": "A baseline: the same, with an order's weight halved every 120 days.",
    "(same-order counts)": "A baseline: the products in the most orders with the given one.",
    "(same-order cosine)": "A baseline: the same, divided by the root of each product's orders.",
    "(trending orders)": "A baseline: the products in the most recent orders.",
    "(global mean)": "A baseline: the mean of all ratings.",
    "(item mean)": "A baseline: the mean of the product's ratings.",
}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>streamcf evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 1.5rem auto; padding: 0 1rem;
  color: #17212b; background: #fff; overflow-wrap: break-word; }
h1 { font-size: 1rem; color: #5a6876; }
h2 { font-size: 1.15rem; margin-top: 2.5rem; }
.verdict, .warning { margin: 1rem 0; padding: .8rem 1rem;
  border-left: 4px solid #0f766e; background: #f3f5f7; }
.verdict h2 { font-size: 1.3rem; line-height: 1.3; margin: 0; }
.verdict p { margin: .5rem 0 0; }
.warning { border-color: #a14a06; background: #fdf3e3; }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .5rem; border-bottom: 1px solid #d8dbe0; }
th small { display: block; font-weight: 400; color: #5a6876; }
.ours { background: #e7f1f1; }
.beside { display: flex; flex-wrap: wrap; align-items: start; gap: 0 2rem; margin-top: 1rem; }
svg { width: 28rem; max-width: 100%; height: auto; }
dl { flex: 1 18rem; margin: 0; font-size: 14px; }
dt { float: left; margin-right: .5em; font-weight: 600; }
dd { margin: 0 0 .4rem; color: #5a6876; }
@media (max-width: 46rem) {
  thead { display: none; }
  tr { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); border-bottom: 1px solid #d8dbe0; }
  th, td { border: 0; }
  th { grid-column: 1 / -1; }
  td::before { content: attr(data-label); display: block; font-size: 12px; color: #5a6876; }
}
</style>"""


def as_html(evaluation: Evaluation, source: str) -> str:
    parts = [_HEAD, f"<h1>Evaluation of {escape(source)}</h1>"]
    for headline, details in verdicts(evaluation):
        paragraphs = "".join(f"<p>{escape(detail)}</p>" for detail in details)
        parts.append(f'<section class="verdict"><h2>{escape(headline)}</h2>{paragraphs}</section>')
    parts += (f'<p class="warning">{escape(warning)}</p>' for warning in warnings(evaluation))
    parts.append(
        f"<p>{escape(summary(evaluation))} This replays the past: it shows what the models foresee, "
        "not what showing their lists would sell.</p>"
    )
    models = {name for name in (*evaluation.ranking, *evaluation.ratings) if not is_baseline(name)}
    for table, plot in zip(tables(evaluation), _plots(evaluation), strict=True):
        parts += [_table(table, models), f'<div class="beside">{_svg(plot)}{_glossary(table)}</div>']
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table, models: set[str]) -> str:
    """On a phone each row becomes a block, whose cells show their `data-label`."""
    header, *rows = table.rows
    lines = [
        f"<h2>{escape(table.title)}</h2>",
        f"<table><thead><tr>{''.join(f'<th>{escape(title)}</th>' for title in header)}</tr></thead>",
    ]
    for name, *figures in rows:
        is_ours = name in models and header[0] != "age"
        start = '<tr class="ours">' if is_ours else "<tr>"
        role = "<small>the recommender</small>" if is_ours else ""
        cells = "".join(
            f'<td data-label="{escape(title)}">{escape(figure)}</td>'
            for title, figure in zip(header[1:], figures, strict=True)
        )
        lines.append(f"{start}<th>{escape(name)}{role}</th>{cells}</tr>")
    return "\n".join([*lines, "</table>"])


def _glossary(table: Table) -> str:
    terms = [*table.rows[0], *(row[0] for row in table.rows[1:])]
    meanings = {term: _MEANINGS.get(term.partition("@")[0]) for term in terms}
    entries = (f"<dt>{escape(term)}</dt><dd>{escape(text)}</dd>" for term, text in meanings.items() if text)
    return f"<dl>{''.join(entries)}</dl>"


def _plots(evaluation: Evaluation) -> list[Figure]:
    """One for each table, in the same order."""
    plots = []
    if evaluation.ranking:
        ndcg = {name: each.ndcg for name, each in evaluation.ranking.items()}
        plots.append(_bars(ndcg, f"NDCG@{evaluation.method.n} (more is better)"))
    if evaluation.ratings:
        plots.append(
            _bars({name: each.rmse for name, each in evaluation.ratings.items()}, "RMSE (less is better)")
        )
    if evaluation.freshness:
        plots.append(_age_plot(evaluation))
    return plots


def _bars(estimates: Mapping[str, Estimate], title: str) -> Figure:
    figure = Figure((_PLOT_INCHES, 0.8 + 0.4 * len(estimates)), layout="constrained")
    axes = figure.subplots()
    value, low, high = _columns(list(estimates.values()))
    names = list(estimates)
    axes.barh(names, value, xerr=[value - low, high - value], color=_colours(names), capsize=3)
    axes.invert_yaxis()
    _finish(axes, title)
    return figure


def _age_plot(evaluation: Evaluation) -> Figure:
    figure = Figure((_PLOT_INCHES, 3.8), layout="constrained")
    axes = figure.subplots()
    ages = [format_age(each.age_seconds) for each in evaluation.freshness]
    names = list(evaluation.freshness[0].ndcg)
    lines = []
    for name, colour in zip(names, _colours(names), strict=True):
        value, low, high = _columns([each.ndcg[name] for each in evaluation.freshness])
        lines += axes.plot(ages, value, marker="o", color=colour)
        axes.fill_between(ages, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="Age of the model when the customer came", ylim=(0, None))
    axes.tick_params("x", labelrotation=40)
    figure.legend(lines, names, frameon=False, loc="outside lower center", ncols=2)
    _finish(axes, f"NDCG@{evaluation.method.n} as the model ages")
    return figure


def _colours(names: list[str]) -> list[str]:
    """Models are in colour, and baselines are grey."""
    greys = cycle(_BASELINE_COLOURS)
    return [next(greys) if is_baseline(name) else f"C{place}" for place, name in enumerate(names)]


def _columns(estimates: list[Estimate]) -> Array:
    """The values, lows and highs. An unknown bound is NaN, which is not drawn."""
    return np.array([(each.value, each.low, each.high) for each in estimates], float).T


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
