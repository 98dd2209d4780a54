"""One serving process."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from socket import socket
from typing import NamedTuple

from streamcf.config.http import HttpConfig
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import StreamcfError
from streamcf.http.keys import Keys

GRACE_SECONDS = 5  # how long a stopping worker waits for requests in flight
# A query waits this long for the GIL, several times over, while a search or a post runs in a thread.
# With Python's 5 ms it takes twenty times as long then.
_SWITCH_SECONDS = 0.0002
_ALLOCATIONS_PER_COLLECTION = 20_000


class WorkerSettings(NamedTuple):
    store: Path
    http: HttpConfig
    keys: Keys
    kafka: KafkaConfig | None
    listener: socket
    metrics_folder: str


def work(settings: WorkerSettings, parent: Connection) -> None:
    """Serve until told to stop. The parent is sent "" once traffic is taken, or the reason why not."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once it has stopped
    threading.Thread(target=_end_with_parent, args=(settings,), daemon=True).start()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = settings.metrics_folder  # read when the library is imported
    try:
        _serve(settings, parent)
    except StreamcfError as error:
        parent.send(str(error))
        sys.exit(1)


def _serve(settings: WorkerSettings, parent: Connection) -> None:
    import uvicorn

    from streamcf.http.app import create_app
    from streamcf.http.connections import uvicorn_config
    from streamcf.http.intake import Intake
    from streamcf.http.queries import warm_up
    from streamcf.query import Recommender

    with (
        Recommender(settings.store) as shop,
        Recommender(settings.store) as slow_shop,
        closing(Intake(settings.store, settings.kafka, shop.config.cluster)) as intake,
    ):
        if shop.config.cluster.role != "builder":  # a builder answers no queries
            warm_up(shop)
        app = create_app(shop, slow_shop, intake, settings.http, settings.keys)
        options = uvicorn_config(app, settings.http, timeout_graceful_shutdown=GRACE_SECONDS)
        # A full collection walks every item's id and every cached user, which stalls a large store's queries.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        sys.setswitchinterval(_SWITCH_SECONDS)
        parent.send("")
        uvicorn.Server(options).run([settings.listener])


def _end_with_parent(settings: WorkerSettings) -> None:
    """A killed parent can neither stop its workers nor tidy up, so they do both."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(settings.metrics_folder, ignore_errors=True)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
