"""Settings that suit a process of our own, and that a library must not make."""

import atexit
import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def relax_collector() -> None:
    """Collect garbage less often. Modules and batches make a great many objects, but few cycles."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM leave the block in an orderly way."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def stop_signals() -> Iterator[Callable[[], bool]]:
    """Tells whether SIGTERM or Ctrl-C has asked for a stop. A second one ends the process, which is safe."""
    heard = []

    def hear(number: int, _: Any) -> None:
        heard.append(number)
        signal.signal(number, signal.SIG_DFL)

    previous = {number: signal.signal(number, hear) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield lambda: bool(heard)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
