"""The periodic compactor."""

import threading
import time

from streamcf.config.section import seconds
from streamcf.writer.writer import Writer

_BACKLOG = 100_000  # events that the lists lack


def keep_compacting(writer: Writer, stopping: threading.Event) -> None:
    writer.compact(slow=True, force=not writer.live.updater.warm and writer.live.database.head.events > 0)
    slow_at = began = time.monotonic()
    took = 0.0
    while True:
        schedule = writer.live.config.compaction
        period = seconds(schedule.period)
        stopping.wait(began + period - time.monotonic())
        # While a backlog pours in, each list is outdated as soon as written: leave the cores to it.
        while time.monotonic() < began + 8 * max(took, period) and _flooded(writer, stopping):
            pass
        if stopping.is_set():
            return
        began = time.monotonic()
        slow = began - slow_at > seconds(schedule.slow_period)
        writer.compact(slow)
        took = time.monotonic() - began
        if slow:
            slow_at = began
            writer.sweep()


def _flooded(writer: Writer, stopping: threading.Event) -> bool:
    """Whether a backlog is still arriving, which it waits a moment to see."""
    unseen = writer.live.log.unseen_events
    if unseen < _BACKLOG or stopping.wait(1.0):
        return False
    return writer.live.log.unseen_events - unseen > _BACKLOG / 2
