"""Prometheus metrics: the store's figures, read at each scrape, and the requests of all workers."""

import math
import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from streamcf.http.replies import Acceptance
from streamcf.query import Recommender

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0)
_COUNTERS = {
    "rejected": "Events rejected",
    "compactions": "Compactions finished",
    "bytes_written": "Bytes written to the store",
}
_GAUGES = {
    "events": "Events applied, duplicates not counted; erasure lowers it",
    "users": "Users in the store",
    "items": "Items in the store",
    "writer_up": "1 while a writer works on this store, and 0 if it is stopped or hung",
    "waiting_posts": "Posts that the writer has not applied yet",
    "list_age_seconds": "How long the oldest event or post that is not yet in the lists has waited",
    "compaction_seconds": "Duration of the last compaction",
    "compacted_at": "Unix time of the last compaction",
}
_WRITER_GAUGES = {
    "lag": "Kafka records not yet read; NaN while that is unknown",
    "kafka_connected": "1 while the writer reaches Kafka",
}


class Metrics:
    def __init__(self, shop: Recommender) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_StoreFigures(shop))
        own: CollectorRegistry | None = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # each worker counts into a file there
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            own = None
        self.query_seconds = Histogram(
            "streamcf_query_seconds", "Time to answer a query", ["query"], buckets=_BUCKETS, registry=own
        )
        self._posted = Counter("streamcf_posted_events", "Events posted over HTTP", ["outcome"], registry=own)
        self.failures = Counter(
            "streamcf_failed_requests", "Requests that got an error", ["status"], registry=own
        )
        for status in (500, 503):  # Prometheus sees no increase in a counter that first appears at 1
            self.failures.labels(status)

    def count_posted(self, answer: Acceptance) -> None:
        self._posted.labels("accepted").inc(answer.accepted)
        self._posted.labels("rejected").inc(len(answer.rejected))

    def render(self) -> bytes:
        return generate_latest(self._registry)


class _StoreFigures(Collector):
    def __init__(self, shop: Recommender) -> None:
        self._shop = shop

    def collect(self) -> Iterator[Metric]:
        status = self._shop.status()
        if not status["compactions"]:
            status |= {"compaction_seconds": None, "compacted_at": None}
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"streamcf_{name}", meaning, status[name])
        for name, meaning in _GAUGES.items():
            yield _gauge(name, meaning, status[name])
        for name, value in status["gauges"].items():
            if name not in _GAUGES:
                yield _gauge(name, _WRITER_GAUGES.get(name, "Reported by the writer"), value)


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    """An unknown figure is NaN, since 0 would look healthy."""
    return GaugeMetricFamily(f"streamcf_{name}", meaning, math.nan if value is None else float(value))
