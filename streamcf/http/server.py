"""Serving in the background, from worker processes, so that queries share no GIL with a writer.

Uvicorn's own supervisor takes the main thread and its signals, and if killed leaves its workers running.
"""

import logging
import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from streamcf.config import Config
from streamcf.errors import ConfigError, StreamcfError
from streamcf.http.keys import Keys
from streamcf.http.worker import GRACE_SECONDS, WorkerSettings, work
from streamcf.kafka.settings import destination_of_posts

_log = logging.getLogger(__name__)


@contextmanager
def serving(
    store: str | os.PathLike[str],
    config: Config,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    workers: int = 1,
    brokers: str | None = None,
    topic: str | Sequence[str] | None = None,
) -> Iterator[Server]:
    """Serve an existing store. `brokers` and `topic` override the `[kafka]` section for posted events.

    The port is open on entry (0 picks a free one); connections wait there until a worker is warm.
    """
    if workers < 1:
        raise ConfigError(f"workers must be at least 1, not {workers}")
    kafka = destination_of_posts(config, brokers, topic)
    keys, listener = _listen(host, port)
    with listener, tempfile.TemporaryDirectory(prefix="streamcf-metrics-") as folder:
        settings = WorkerSettings(Path(store).absolute(), config.http, keys, kafka, listener, folder)
        with closing(Server(settings, workers)) as server:
            yield server


class Server:
    def __init__(self, settings: WorkerSettings, workers: int) -> None:
        host, self.port = settings.listener.getsockname()[:2]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        self.topic = settings.kafka.topics[0] if settings.kafka else None  # where posted events go
        self._settings = settings
        self._workers = [_Worker(settings) for _ in range(workers)]

    def check(self) -> None:
        """Replace workers that died while serving; raise if one could not start. Call it regularly."""
        for number, worker in enumerate(self._workers):
            if worker.has_died():
                _log.warning("an HTTP worker ended with code %s; starting another", worker.process.exitcode)
                self._workers[number] = _Worker(self._settings)

    def wait_until_ready(self) -> None:
        while not all(worker.ready for worker in self._workers):
            time.sleep(0.02)
            self.check()

    def close(self) -> None:
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.process.join(GRACE_SECONDS + 2)
            worker.process.kill()
            worker.process.join()


class _Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy the writer's threads and locks
        self._reports, theirs = context.Pipe(duplex=False)
        self.ready = False
        self.process = context.Process(
            target=work, args=(settings, theirs), name="streamcf-http", daemon=True
        )
        with theirs:
            self.process.start()

    def has_died(self) -> bool:
        alive = self.process.is_alive()
        if not self.ready and self._reports.poll():
            with suppress(EOFError):
                if cause := self._reports.recv():
                    raise StreamcfError(cause)
                self.ready = True
        if not alive and not self.ready:
            raise StreamcfError(f"an HTTP worker ended with code {self.process.exitcode} while starting")
        return not alive


def _listen(host: str, port: int) -> tuple[Keys, socket.socket]:
    if not 0 <= port <= 65_535:
        raise ConfigError(f"the port must be between 0 and 65535, not {port}")
    try:
        # The lowest family is IPv4, which is what most clients mean by "localhost".
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        keys = Keys.for_address(str(address[0]))
        return keys, socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ConfigError(
            f"cannot listen on {host}:{port}: {cause}; choose another --port or --host"
        ) from None
