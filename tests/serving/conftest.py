import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import streamcf
from streamcf.config.http import HttpConfig
from streamcf.http.app import create_app
from streamcf.http.connections import uvicorn_config
from streamcf.http.intake import Intake
from streamcf.http.keys import READ_VARIABLE, WRITE_VARIABLE, Keys

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PLAIN_MODELS = {
    "models": {
        "activity": {"signal": "activity", "values": "binary", "similarity": "cosine", "score": "sum"},
        "ratings": {
            "signal": "ratings",
            "values": "raw",
            "similarity": "cosine",
            "score": "weighted-average",
        },
    }
}


def ladder():
    """Buyer b owns "hub" and the rungs r0..rb, so hub's neighbours are r0, r1, ... r11 in that order.

    Rung k costs 10 k and is "even" or "odd". "fan" owns only hub; "loner" has a price and no neighbours.
    """
    events = [
        {"type": "item", "item": f"r{k}", "title": f"Rung {k}", "price": 10 * k, "categories": [parity]}
        for k, parity in enumerate(["even", "odd"] * 6)
    ]
    events.append({"type": "item", "item": "loner", "price": 500, "categories": ["other"]})
    owned = {f"b{b}": ["hub", *(f"r{k}" for k in range(b + 1))] for b in range(12)}
    for user, items in (owned | {"fan": ["hub"], "hermit": ["loner"]}).items():
        events += [{"type": "purchase", "user": user, "item": item} for item in items]
    return [event | {"time": "2026-03-01T10:00:00Z"} for event in events]


@contextmanager
def served_in_thread(app, config):
    server = uvicorn.Server(uvicorn_config(app, config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(autouse=True)
def no_keys_from_outside(monkeypatch):
    monkeypatch.delenv(READ_VARIABLE, raising=False)
    monkeypatch.delenv(WRITE_VARIABLE, raising=False)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve_app(stack):
    return lambda app, config=None: stack.enter_context(served_in_thread(app, config or HttpConfig()))


@pytest.fixture
def open_store(tmp_path, stack):
    """A compacted store (by default the ladder) with its writer and a reader."""

    def open_store(events=None, config=PLAIN_MODELS, **sections):
        path = tmp_path / "store"
        engine = stack.enter_context(streamcf.Engine(path, config | sections))
        assert engine.ingest(ladder() if events is None else events).rejected == []
        engine.compact()
        return SimpleNamespace(
            path=path, engine=engine, reader=stack.enter_context(streamcf.Recommender(path))
        )

    return open_store


@pytest.fixture
def open_site(open_store, serve_app, stack):
    """The same, served over loopback."""

    def open_site(*arguments, keys=None, **options):
        site = open_store(*arguments, **options)
        config = site.engine.config.http
        site.intake = Intake(site.path)
        site.slow_reader = stack.enter_context(streamcf.Recommender(site.path))
        app = create_app(site.reader, site.slow_reader, site.intake, config, keys or Keys())
        site.url = serve_app(app, config)
        site.http = stack.enter_context(
            httpx.Client(base_url=site.url, trust_env=False, verify=False, timeout=120)
        )
        return site

    return open_site


@pytest.fixture
def eventually():
    def eventually(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (outcome := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.02)
        return outcome

    return eventually


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("no chromium is on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_page(timezone_id="UTC") as page:
        yield page
