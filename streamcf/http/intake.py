"""Posted events: checked, then made durable in Kafka or in the store before the answer."""

import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException

from streamcf.config.cluster import ClusterConfig
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import InputError
from streamcf.events.batch import Batch, Rejection
from streamcf.events.draft import render
from streamcf.events.parse import decode_message, from_objects, within_scale
from streamcf.http.replies import Acceptance, RejectedEvent
from streamcf.store import inbox
from streamcf.store.folder import Folder

if TYPE_CHECKING:
    from streamcf.kafka.producer import EventProducer

SOURCE = "http"
MAX_EVENTS = 100_000
_WRITER_WAIT_SECONDS = 2.0


class Intake:
    """Sends events to the first topic of `kafka`; without one, to the store's writer. Thread-safe."""

    def __init__(
        self, store: Path, kafka: KafkaConfig | None = None, cluster: ClusterConfig | None = None
    ) -> None:
        self._store = store
        self._kafka = kafka
        self._cluster = cluster or ClusterConfig()
        self._producer: EventProducer | None = None
        self._lock = threading.Lock()
        self._unread: Path | None = None

    def take(self, body: bytes, rating_scale: tuple[float, float] | None = None) -> Acceptance:
        try:
            value = decode_message(body)
        except ValueError as error:
            self._keep_rejections([Rejection(str(error), render(body), SOURCE)])
            raise InputError(str(error)) from None
        events = value if isinstance(value, list) else [value]
        if len(events) > MAX_EVENTS:
            raise HTTPException(413, f"send at most {MAX_EVENTS:,} events at a time")
        return self.deliver(within_scale(from_objects(events, SOURCE), rating_scale))

    def deliver(self, batch: Batch) -> Acceptance:
        """Return once the events and the rejections are durable."""
        if len(batch) or batch.rejected:
            self._send(batch)
        rejected = sorted((each.offset or 0, each.cause) for each in batch.rejected)
        return Acceptance(len(batch), [RejectedEvent(*each) for each in rejected])

    def close(self) -> None:
        if self._producer:
            self._producer.close()

    def _send(self, batch: Batch) -> None:
        if self._kafka is None:
            self._cluster.refuse_direct_events()
            self._hand_over(batch)
            return
        if len(batch):
            (self._producer or self._connect(self._kafka)).send(batch)
        if batch.rejected:
            self._keep_rejections(batch.rejected)

    def _hand_over(self, batch: Batch) -> None:
        """Once the events are durable, wait for the writer, so that the sender's next query sees them."""
        message = inbox.send(Folder(self._store), inbox.EVENTS, batch.to_bytes())
        deadline, pause = time.monotonic() + _WRITER_WAIT_SECONDS, 0.002
        while message.exists() and not (self._unread and self._unread.exists()):
            if time.monotonic() > deadline:
                # No writer is at work. Later posts do not wait until one has read this message.
                self._unread = message
            time.sleep(pause)
            pause = min(1.5 * pause, 0.01)  # each look takes the GIL from the queries

    def _keep_rejections(self, rejected: list[Rejection]) -> None:
        inbox.post(self._store, replace(from_objects([]), rejected=rejected))

    def _connect(self, kafka: KafkaConfig) -> EventProducer:
        """Connect at the first post, so that queries are answered even if Kafka is away at the start."""
        from streamcf.kafka.producer import EventProducer

        # Connecting outside the lock lets posts fail together in an outage, not one after another.
        producer = EventProducer(kafka)
        with self._lock:
            self._producer = self._producer or producer
            kept = self._producer
        if kept is not producer:
            producer.close()
        return kept
