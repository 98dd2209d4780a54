"""Reading partitions through kafka-python, as plain values."""

import logging
import time
from contextlib import ExitStack, closing, suppress

from kafka import KafkaConsumer, TopicPartition

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.admin import Admin, Partition
from streamcf.kafka.batches import Fetched, as_columns, keep_batches_whole
from streamcf.kafka.connection import connect, translated
from streamcf.kafka.errors import Unreachable

_log = logging.getLogger(__name__)

_POLL_BYTES = 2 * 2**20
_POLL_BATCHES = 2_000
_STALL_SECONDS = 2.0


class Reader:
    """Reads the committed records of chosen partitions. It joins no group and resets no offset."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self.patience = config.patience_seconds
        self.ends: dict[Partition, int] = {}  # of the committed records, when the leaders were last asked
        self._batches_per_poll = 1
        self._checked_at = time.monotonic()
        self._checked_positions: dict[Partition, int] = {}
        self._bytes_since_check = 0
        with ExitStack() as opened:
            self.admin = opened.enter_context(closing(Admin(config)))
            self._consumer = opened.enter_context(
                connect(
                    KafkaConsumer,
                    config,
                    auto_offset_reset="none",
                    enable_auto_commit=False,
                    isolation_level="read_committed",
                    request_timeout_ms=int(config.patience_seconds * 1000),
                    fetch_max_wait_ms=min(100, config.timeout_ms // 2),
                    max_partition_fetch_bytes=4 * 2**20,
                    receive_message_max_bytes=2**31 - 1,
                    metadata_max_age_ms=5000,  # fetches from a broker that hangs do not show its successor
                    metrics_enabled=False,
                )
            )
            keep_batches_whole(self._consumer)
            self.close = opened.pop_all().close

    def assign(self, partitions: list[Partition]) -> dict[Partition, range]:
        """Take these partitions, paused, and tell the offsets that each holds."""
        held = self.admin.held(partitions)
        self.ends = {partition: offsets.stop for partition, offsets in held.items()}
        self._consumer.assign([TopicPartition(*partition) for partition in partitions])
        for partition, offsets in held.items():
            self.seek(partition, offsets.start)
            self.pause(partition)
        return held

    def update_ends(self) -> None:
        """Ask every leader where its partitions end. This fails if one of them cannot be read."""
        self.ends = self.admin.ends(list(self.ends))

    def seek(self, partition: Partition, offset: int) -> None:
        """Read the partition, from this offset on."""
        self._consumer.seek(TopicPartition(*partition), offset)
        self._consumer.resume(TopicPartition(*partition))

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def poll(self, seconds: float) -> dict[Partition, Fetched]:
        """Some megabytes of records at most, waiting up to `seconds` for the first."""
        polled = self._poll(seconds)
        if time.monotonic() - self._checked_at > _STALL_SECONDS:
            self._pass_removed_tails()
        return polled

    def position(self, partition: Partition) -> int:
        """The next offset to read. It also passes the markers and aborted records of transactions."""
        with translated(self._config):
            return int(self._consumer.position(TopicPartition(*partition), timeout_ms=0))

    def high_watermark(self, partition: Partition) -> int:
        """Where the partition ended at the last fetch, open transactions included; 0 before the first."""
        return int(self._consumer.highwater(TopicPartition(*partition)) or 0)

    def _poll(self, seconds: float) -> dict[Partition, Fetched]:
        with translated(self._config):
            polled = self._consumer.poll(seconds * 1000, self._batches_per_poll)
        sizes = [max(1, batch.serialized_value_size) for batches in polled.values() for batch in batches]
        if sizes:
            self._batches_per_poll = min(_POLL_BATCHES, 1 + _POLL_BYTES * len(sizes) // sum(sizes))
            self._bytes_since_check += sum(sizes)
        fetched = {partition: as_columns(partition, batches) for partition, batches in polled.items()}
        return {partition: records for partition, records in fetched.items() if records.offsets}

    def _pass_removed_tails(self) -> None:
        """If log compaction has removed a partition's last batches, no fetch ever reaches its end."""
        paused = self._consumer.paused()
        positions = {each: self.position(each) for each in self.ends if each not in paused}
        if self._bytes_since_check < 2 * _POLL_BYTES:  # on a backlog, a partition may be waiting its turn
            for partition, position in positions.items():
                if self._checked_positions.get(partition) == position < self.ends[partition]:
                    with suppress(Unreachable):
                        self._pass_if_empty(partition, position)
        self._checked_at = time.monotonic()
        self._checked_positions = positions
        self._bytes_since_check = 0

    def _pass_if_empty(self, partition: Partition, position: int) -> None:
        """Move to the partition's end, but only on proof that no record lies between.

        A fetch of this partition alone is the proof, since a leader answers it with at least one batch if it
        has any on disk. The end must come from that same leader.
        """
        leader = self.admin.leader(partition)
        if not self.admin.is_on_disk(partition, position):
            return
        with closing(Reader(self._config)) as probe:
            end = probe.assign([partition])[partition].stop
            probe.seek(partition, position)
            deadline = time.monotonic() + self._config.timeout_seconds
            while not probe.high_watermark(partition) and time.monotonic() < deadline:
                probe._poll(0.1)
            empty = probe.high_watermark(partition) >= end > position == probe.position(partition)
        if empty and self.admin.leader(partition) == leader:
            _log.info("Offsets %d to %d of %s/%d hold no records any more", position, end - 1, *partition)
            self.seek(partition, end)
