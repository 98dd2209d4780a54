"""The `evaluate` and `tune` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcf.cli.files import feed, open_files, reading_options
from streamcf.cli.options import print_json, printable, together
from streamcf.errors import InputError
from streamcf.extras import require_extra

if TYPE_CHECKING:
    from streamcf.evaluation import EventLog, Method
    from streamcf.evaluation.tune import Trial
    from streamcf.events.batch import Batch

_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_method_options = together(
    click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]..."),
    click.option(
        "--split",
        type=click.Choice(["time", "stream", "random"]),
        default="time",
        show_default=True,
        help="time: one model foresees the whole test period. stream: each basket is foreseen, then learned. "
        "random: for data whose times say little.",
    ),
    click.option("--stream", is_flag=True, help="Short for --split stream."),
    click.option(
        "--train",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.9,
        show_default=True,
        help="The share of the events that comes before the test period.",
    ),
    click.option("-n", type=click.IntRange(1, 1_000), default=10, show_default=True, help="Items per list."),
    click.option(
        "--cases",
        type=click.IntRange(0),
        help="Ask at most so many questions of a kind; 0 asks all.  [default: 20,000; streaming, 1,000]",
    ),
    click.option(
        "--seed", type=click.IntRange(0), default=0, show_default=True, help="For the random draws."
    ),
)


@click.command()
@_method_options
@click.option("--model", "models", multiple=True, metavar="NAME", help="Only this model; may be repeated.")
@click.option("--freshness", is_flag=True, help="Also measure quality against the age of the model.")
@click.option("--html", type=_OUTPUT, help="Write a report with plots; implies --freshness.")
@reading_options
def evaluate(
    files: Sequence[Path],
    store: Path,
    config: Path | None,
    as_json: bool,
    models: Sequence[str],
    freshness: bool,
    html: Path | None,
    **options: Any,
) -> None:
    """Measure how well the models foresee the latest events of the files or, without files, of the store."""
    from streamcf import evaluation
    from streamcf.evaluation.tables import as_text

    if html:
        require_extra("report", "--html")
        _check_output(html, [*files, *([config] if config else [])])
    method = _method(options, freshness or (html is not None and options["split"] != "random"))
    log, sections = _load(files, store, config, as_json, options)
    result = evaluation.evaluate(log, sections, method, models, progress=True)
    if as_json:
        print_json(result)
    else:
        click.echo(as_text(result))
    if html:
        from streamcf.evaluation.report import as_html

        _write(html, as_html(result, printable(", ".join(path.name for path in files or [store.resolve()]))))


@click.command()
@_method_options
@click.option("--budget", default="2m", show_default=True, metavar="TIME", help="Seconds, or 90s, 10m, 1h.")
@click.option(
    "--output", "-o", type=_OUTPUT, default="tuned.toml", show_default=True, help="The file to write."
)
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@reading_options
def tune(
    files: Sequence[Path],
    store: Path,
    config: Path | None,
    as_json: bool,
    budget: str,
    output: Path,
    force: bool,
    **options: Any,
) -> None:
    """Try a few settings on the period before the one that `evaluate` tests on, and write the best."""
    import tomli_w

    from streamcf import evaluation
    from streamcf.config.section import seconds

    try:
        allowed = seconds(budget if budget[-1:].isalpha() else budget + "s", "--budget")
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    _check_output(output, files)
    if output.exists() and not force:
        raise InputError(f"{output} exists; name another --output, or replace it with --force")
    method = _method(options, freshness=False)
    log, sections = _load(files, store, config, as_json, options)
    tuning = evaluation.tune(log, sections, allowed, method, None if as_json else _print_trial)
    _write(output, tomli_w.dumps(tuning.config))
    if as_json:
        print_json(tuning)
    else:
        cut_short = "" if tuning.finished else "The budget ran out before every setting was tried. "
        click.echo(printable(f"{cut_short}Check the result with `streamcf evaluate --config {output}`."))


def _method(options: dict[str, Any], freshness: bool) -> Method:
    """Takes its options out, leaving those for reading files."""
    from streamcf.evaluation import Method

    if options.pop("stream"):
        if options["split"] == "random":
            raise click.UsageError("--stream follows time, so it does not go with --split random")
        options["split"] = "stream"
    named = {name: options.pop(name) for name in ("split", "train", "n", "cases", "seed")}
    return Method(**named, freshness=freshness)


def _load(
    files: Sequence[Path], store: Path, config: Path | None, as_json: bool, reading: dict[str, Any]
) -> tuple[EventLog, dict[str, Any]]:
    """The events, and the configuration's sections: a store's own, under those of --config."""
    import msgspec

    from streamcf.config import load_config, parse_config
    from streamcf.evaluation import EventLog
    from streamcf.evaluation.stored import stored_events
    from streamcf.query import Recommender

    sections = load_config(config)
    if files:
        batches: list[Batch] = []
        for report in feed(open_files(files, parse_config(sections), reading), batches.append, as_json):
            if as_json and report.skipped:
                click.echo(
                    printable(f"{report.mapping.file}: skipped {report.skipped_count:,} lines"), err=True
                )
        return EventLog.in_time_order(batches), sections
    with Recommender(store) as shop:
        remembered = {name: section for name, section in msgspec.to_builtins(shop.config).items() if section}
        sections = load_config(remembered | sections)
        return EventLog.in_time_order(stored_events(shop)), sections


def _print_trial(trial: Trial) -> None:
    change = ", ".join(f"{key} = {value}" for key, value in trial.change.items()) or "as configured"
    verdict = "  kept" if trial.kept and trial.change else ""
    click.echo(f"{trial.model:<12} {change:<26} {trial.metric.upper()} {trial.value:.4f}{verdict}")


def _check_output(path: Path, inputs: Sequence[Path]) -> None:
    """Before the long work, not after it."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.resolve() in [each.resolve() for each in inputs]:
        raise InputError(f"{path} is an input; write to another file")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    click.echo(printable(f"Wrote {path}"), err=True)
