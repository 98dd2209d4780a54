"""Copying the store's offsets to a consumer group, for Kafka's own lag tools. They are never read back."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from streamcf.config.kafka import KafkaConfig
from streamcf.errors import StreamcfError
from streamcf.kafka.connection import connect, translated
from streamcf.kafka.consumer import Destination
from streamcf.kafka.errors import Unreachable
from streamcf.kafka.positions import decode_positions
from streamcf.kafka.settings import Flags

_log = logging.getLogger(__name__)

DEFAULT_GROUP = "streamcf"
COMMIT_SECONDS = 5.0
_LAST_COMMIT_SECONDS = 2.0  # how long a stop waits for Kafka


@contextmanager
def committing_offsets(store: Destination, flags: Flags) -> Iterator[None]:
    """Commit every few seconds and at the end. A failure never holds up the events."""
    kafka = flags.over(store.config)
    # The members of a cluster would overwrite each other's offsets, so each needs a name of its own.
    default = DEFAULT_GROUP if store.config.cluster.role == "single" else ""
    group = default if kafka.group is None else kafka.group
    if not group:
        yield
        return
    stopping = threading.Event()
    thread = threading.Thread(
        target=_keep_committing, args=(store, flags, group, stopping), name="streamcf-offsets", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_LAST_COMMIT_SECONDS)


def _keep_committing(store: Destination, flags: Flags, group: str, stopping: threading.Event) -> None:
    warned = False
    while not stopping.is_set():
        try:
            kafka = flags.over(store.config)
            consumer = connect(KafkaConsumer, kafka, group_id=group, enable_auto_commit=False)
            with closing(consumer):
                last = False
                while not last:
                    last = stopping.wait(COMMIT_SECONDS)
                    _commit(consumer, flags.over(store.config), store)
                    warned = False
        except Unreachable:
            pass  # the event consumer reports outages
        except StreamcfError as error:
            if not warned:
                _log.warning(
                    "Kafka's lag tools will not see this store, because the group %r took no offsets: %s. "
                    'Name another `group` under [kafka], or "" for none',
                    group,
                    error,
                )
            warned = True
        stopping.wait(COMMIT_SECONDS)


def _commit(consumer: KafkaConsumer, kafka: KafkaConfig, store: Destination) -> None:
    offsets = {
        TopicPartition(*partition): OffsetAndMetadata(position.next, "", -1)
        for partition, position in decode_positions(store.positions).items()
        if partition[0] in kafka.topics and position.next
    }
    with translated(kafka):
        consumer.commit(offsets, kafka.timeout_ms)
