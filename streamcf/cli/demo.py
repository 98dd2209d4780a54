"""`streamcf demo`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamcf.cli.options import config_option, json_option, print_json
from streamcf.cli.process import until_stopped
from streamcf.config import load_config
from streamcf.errors import InputError
from streamcf.http.server import serving

if TYPE_CHECKING:
    from streamcf.demo.tour import Step


@click.command()
@click.option(
    "--store",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the generated shop in this new folder.  [default: a temporary one]",
)
@click.option("--port", type=click.IntRange(0, 65_535), help="Then serve the console, with live traffic.")
@click.option("--brokers", metavar="HOST:PORT", help="Send the events through a temporary Kafka topic.")
@config_option
@json_option
def demo(
    store: Path | None, port: int | None, brokers: str | None, config: Path | None, as_json: bool
) -> None:
    """Show the whole pipeline on a generated shop."""
    from streamcf.demo.delivery import directly, through_kafka
    from streamcf.demo.experiment import PLACEMENTS
    from streamcf.demo.shop import Shop
    from streamcf.demo.tour import SHOPPER, tour, traffic
    from streamcf.query import Recommender
    from streamcf.writer import Engine

    if store and store.exists() and any(store.iterdir()):
        raise InputError(
            f"{store} is not empty, and generated orders must not mix with real ones; name a new folder"
        )
    with until_stopped(), ExitStack() as stack:
        store = store or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcf-demo-")))
        sections = load_config(config)
        if port is not None and "models" not in sections:  # the experiment needs the built-in ranking
            sections["placements"] = sections.get("placements", {}) | PLACEMENTS
        engine = stack.enter_context(Engine(store, sections))
        server = None if port is None else stack.enter_context(serving(store, engine.config, port=port))
        click.echo("Generating a shop.", err=True)
        deliver = stack.enter_context(through_kafka(engine, brokers)) if brokers else directly(engine)
        shop, reader = Shop(), stack.enter_context(Recommender(store))
        steps = []
        for step in tour(shop, engine, deliver, reader):
            steps.append(step)
            if not as_json:
                _show(len(steps), step, bool(brokers))
        console = (
            server and f"{server.url}/#user={SHOPPER}&item=two-person-tent&cart=bread-flour&cart=stand-mixer"
        )
        if server:
            server.wait_until_ready()
        if as_json:
            print_json({"steps": steps, "console": console})
        elif server:
            click.echo(f"\nThe console, with live traffic and an experiment until Ctrl-C:\n  {console}")
        else:
            click.echo("\nTo watch it live in a browser: streamcf demo --port 8080")
        if server:
            engine.start()
            for _ in traffic(shop, deliver, reader):
                engine.check()
                server.check()


def _show(number: int, step: Step, through_kafka: bool) -> None:
    click.secho(f"\n{number}. {step.happened}.", bold=True)
    events = f"{step.events:,} event{'s' * (step.events != 1)}"
    stored = "sent through Kafka, stored" if through_kafka else "stored"
    click.echo(
        f"   {events} {stored} and every list updated in {step.seconds * 1000:,.0f} ms. {step.showing}:"
    )
    for line in step.items:
        why = f"because of {', '.join(line.because)}" if line.because else line.source
        click.echo(f"     {line.title:<18} {line.score:8.3f}  {click.style(why, dim=True)}")
