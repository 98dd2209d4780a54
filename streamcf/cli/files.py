"""The `import` and `produce` commands."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcf.cli.options import (
    config_option,
    json_option,
    over_remembered,
    print_json,
    printable,
    store_option,
    together,
)
from streamcf.errors import InputError

if TYPE_CHECKING:
    from streamcf.config import Config
    from streamcf.events.batch import Batch
    from streamcf.files import EventFile, FileMapping
    from streamcf.files.report import FileReport

_PRODUCED_ROWS = 200_000  # in a batch, each of which becomes a message
_PREVIEWED = 3  # events of each type
_files = click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
reading_options = together(
    click.option("--type", metavar="TYPE", help="The type of every line, such as rating, or its column."),
    click.option("--user", metavar="COLUMN", help="The user's column: its name, or its position from 1."),
    click.option("--item", metavar="COLUMN", help="The item's column."),
    click.option("--value", metavar="COLUMN", help="The column of the rating or quantity."),
    click.option("--time", metavar="COLUMN", help="The time's column."),
    click.option(
        "--order", metavar="COLUMN", help="The column of the order or session that a guest counts under."
    ),
    click.option("--stock", metavar="COLUMN", help="A catalogue's stock, where 0 is sold out; '' for none."),
    click.option("--guest", metavar="ID", help="A user id that stands for any guest, such as 0."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/26."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--separator", metavar="CHAR", help="What parts the fields."),
    click.option("--encoding", metavar="NAME", help="The text's encoding, unless UTF-8, UTF-16 or cp1252."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet."),
    click.option("--mapping", metavar="NAME", help="Read JSON through this mapping, such as shopify."),
    click.option(
        "--catalogue/--no-catalogue",
        default=True,
        help="Take titles and prices from order lines too (the default).",
    ),
    store_option,
    config_option,
    json_option,
)


@click.command("import")
@_files
@reading_options
@click.option("--dry-run", is_flag=True, help="Print what would be stored, and store nothing.")
@click.option("--replace", is_flag=True, help="Take back the last import of a file of the same name.")
def import_files(
    files: Sequence[Path],
    store: Path,
    config: Path | None,
    as_json: bool,
    dry_run: bool,
    replace: bool,
    **reading: Any,
) -> None:
    """Read files of events or catalogue data into the store, and compact it."""
    from streamcf.config import load_config

    sections = load_config(config)
    settings = over_remembered(store, sections)
    if reading["mapping"]:  # borrowed to read the files, so it must not change what the store consumes
        sections = {name: section for name, section in sections.items() if name not in ("kafka", "mappings")}
    opened = open_files(files, settings, reading)
    if dry_run:
        _preview(opened, as_json)
        return
    from streamcf.store import imports
    from streamcf.store.view import View

    began = imports.now()
    with _destination(store, sections, files, replace) as send:
        reports = feed(opened, send, as_json)
        click.echo("Building the lists...", err=True)
    with closing(View(store)) as view:
        counts, names = (
            view.head.catalogue,
            {file.mapping.file.encode(errors="replace").decode() for file in opened},
        )
        made = [
            each
            for each in imports.read_imports(view)
            if imports.import_time(each.source) >= began and each.file in names
        ]
    totals = {
        name: sum(getattr(each, name) for each in made) for name in ("applied", "duplicates", "expired")
    }
    outcome = f"{totals['applied']:,} new events in {store}; {totals['duplicates']:,} were there already"
    if counts.get("ordered"):
        outcome = f"{catalogue_share(counts)}\n{outcome}"
    if totals["expired"]:
        outcome += f"; {totals['expired']:,} are older than `retention` allows"
    _conclude(
        reports, totals | {"catalogue": counts, "imports": [each.id for each in made]}, outcome, as_json
    )


@contextmanager
def _destination(
    store: Path, sections: dict[str, Any], files: Sequence[Path], replace: bool
) -> Iterator[Callable[[Batch], object]]:
    if replace:
        from streamcf.admin.undo import replacing

        with replacing(store, sections, list(map(str, files))) as stage:
            yield stage
    else:
        from streamcf.writer import open_sink

        with open_sink(store, sections) as sink:
            yield sink.send


def catalogue_share(counts: dict[str, int]) -> str:
    """A low share means that orders and products go by different ids, or that no catalogue was given."""
    known, ordered = counts["known"], counts["ordered"]
    return f"The catalogue knows {known:,} of {ordered:,} ordered items ({100 * known // ordered}%)"


def _preview(files: Sequence[EventFile], as_json: bool) -> None:
    """Read the files to their end, and show the first events of each type."""
    import numpy as np

    from streamcf.events.parse import to_objects

    shown: dict[int, list[dict[str, Any]]] = {}

    def keep(batch: Batch) -> None:
        for kind in np.unique(batch.kind).tolist():
            events = shown.setdefault(kind, [])
            events += to_objects(batch.take(np.flatnonzero(batch.kind == kind)[: _PREVIEWED - len(events)]))

    reports = feed(files, keep, as_json)
    examples = [event for events in shown.values() for event in events]
    for event in examples:
        del event["id"]
        if not as_json:
            click.echo(printable(json.dumps(event, ensure_ascii=False)))
    count = sum(report.event_count for report in reports)
    outcome = f"{count:,} events would be imported, such as those above; nothing was stored"
    _conclude(reports, {"dry_run": True, "examples": examples}, outcome, as_json)


@click.command()
@click.option("--brokers", metavar="HOST:PORT,...", help="Default: `brokers` under [kafka].")
@click.option("--topic", help="Default: the first of `topics` under [kafka].")
@_files
@reading_options
def produce(
    files: Sequence[Path],
    brokers: str | None,
    topic: str | None,
    store: Path,
    config: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Send files of events or catalogue data to a Kafka topic."""
    from streamcf.config import load_config

    settings = over_remembered(store, load_config(config))
    topic = topic or next(iter(settings.kafka.topics), None)
    if not topic or not (brokers or settings.kafka.brokers):
        raise click.UsageError("give --brokers and --topic, or a --config whose [kafka] section has them")
    opened = open_files(files, settings, reading | {"batch_rows": _PRODUCED_ROWS})
    from streamcf.kafka.producer import EventProducer

    with EventProducer(settings.kafka, brokers, topic) as producer:
        reports = feed(opened, producer.send, as_json)
    sent = sum(report.event_count for report in reports)
    _conclude(reports, {"topic": topic}, f"{sent:,} events sent to {topic}", as_json)


def open_files(paths: Sequence[Path], settings: Config, reading: dict[str, Any]) -> list[EventFile]:
    """Every file, so that one that cannot be used stops the command before anything is written."""
    from streamcf.config.definitions import installed_mapping
    from streamcf.files import EventFile, ReadOptions
    from streamcf.mappings.mapper import compile_mapping

    name = reading.pop("mapping")
    mapping = None if name is None else settings.mappings.get(name) or installed_mapping(name)
    if reading["separator"] in ("\\t", "tab"):
        reading["separator"] = "\t"
    reading["rating_scale"] = settings.events.rating_scale
    options = ReadOptions(**reading, mapper=compile_mapping(mapping) if mapping else None)
    files = [EventFile(path, options) for path in paths]
    files[0].read_ahead()  # while the kernels or Kafka's client load
    return files


def feed(files: Sequence[EventFile], send: Callable[[Batch], object], as_json: bool) -> list[FileReport]:
    from tqdm import tqdm

    from streamcf.files.report import FileReport

    reports = []
    for file in files:
        report = FileReport(file.mapping)
        if not as_json:
            _print_mapping(file.mapping)
        shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1.0, bar_format=shape, leave=False, delay=0.5, mininterval=0.5) as progress:
            for batch in file.batches():
                report.add(batch)
                send(batch)
                progress.set_postfix_str(f"{report.event_count:,} events", refresh=False)
                progress.update(max(file.fraction - progress.n, 0))
        if not as_json:
            _print_counts(report)
        reports.append(report)
    return reports


def _print_mapping(mapping: FileMapping) -> None:
    shape = ", ".join(filter(None, [mapping.profile, mapping.format, mapping.encoding]))
    click.echo(printable(f"{mapping.file}: {shape}"))
    width = max(map(len, ["type", *mapping.columns]))
    if mapping.type:
        returns = " (return, if the quantity is negative)" if "value" in mapping.columns else ""
        click.echo(f"  {'type':<{width}}  {mapping.type}{returns if mapping.type == 'purchase' else ''}")
    for role, column in mapping.columns.items():
        click.echo(printable(f"  {role:<{width}}  <- {column}"))
    for note in mapping.notes:
        click.echo(printable(f"  {note}"))


def _print_counts(report: FileReport) -> None:
    types = ", ".join(f"{count:,} {name}" for name, count in report.events.items())
    click.echo(f"  read {types or 'no'} events; skipped {report.skipped_count:,} lines")
    for skipped in sorted(report.skipped.values(), key=lambda each: -each.count):
        click.echo(printable(f"  {skipped.count:>9,}  {skipped.cause} (first at line {skipped.first_line})"))


def _conclude(reports: Sequence[FileReport], totals: dict[str, Any], outcome: str, as_json: bool) -> None:
    if as_json:
        files = [
            asdict(report.mapping) | {"events": report.events, "skipped": list(report.skipped.values())}
            for report in reports
        ]
        events, skipped = (
            sum(getattr(each, count) for each in reports) for count in ("event_count", "skipped_count")
        )
        print_json({"events": events, "skipped": skipped, **totals, "files": files})
    else:
        click.echo("\n".join(map(printable, outcome.split("\n"))))
    for report in reports:
        if report.skipped and not report.events:
            first = next(iter(report.skipped.values()))
            raise InputError(
                printable(
                    f"{report.mapping.file}: every line was skipped; line {first.first_line}: {first.cause}"
                )
            )
