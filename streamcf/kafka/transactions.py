"""Writing to a group's topic in transactions, which Kafka accepts only from the group's current members."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.admin import Admin
from streamcf.kafka.compacted import MAX_RECORD_BYTES
from streamcf.kafka.connection import close_producer, connect, failure, producer_settings
from streamcf.kafka.errors import KafkaFailure, Unreachable
from streamcf.kafka.group import Assignment

Record = tuple[int, bytes, bytes]  # a partition, a key and a value

_FILL_SECONDS = 1.0  # a transaction takes records for this long at most
_FILL_BYTES = 16 * 2**20
_REFUSALS = (
    errors.AuthorizationError,
    errors.InvalidRecordError,
    errors.InvalidTransactionTimeoutError,
    errors.PolicyViolationError,
)


class Evicted(Unreachable):
    """The group has given this member's partitions to others, so its transaction does not count."""


class FencedWriter:
    """After any error it must be closed. The next one with the same `name` aborts what it left open.

    If none comes, Kafka aborts that after `timeout_seconds`; readers cannot get past it until then.
    """

    def __init__(self, config: KafkaConfig, topic: str, name: str, timeout_seconds: float) -> None:
        self._config = config
        self._topic = topic
        self._timeout_seconds = timeout_seconds
        self._ends: dict[int, int] = {}  # past the last committed record of each partition
        timeout_ms = int(timeout_seconds * 1000)
        self._producer = connect(
            KafkaProducer,
            config,
            **producer_settings(config) | {"max_request_size": MAX_RECORD_BYTES},
            transactional_id=f"{topic}-{name}",
            transaction_timeout_ms=timeout_ms,
            max_block_ms=timeout_ms,
            request_timeout_ms=timeout_ms // 2,
            delivery_timeout_ms=timeout_ms,
            retry_backoff_ms=20,  # each step of a transaction may wait this long for the one before
        )
        try:
            self._producer.init_transactions()
        except errors.KafkaError as error:
            self.close()
            if isinstance(error, _REFUSALS):
                raise failure(error, config) from None
            raise Unreachable(
                f"Kafka at {config.address} does not start transactions ({error}); it needs as many "
                "brokers as its transaction.state.log.replication.factor, which is 3 by default"
            ) from None

    def close(self) -> None:
        close_producer(self._producer)

    def write(self, records: Iterable[Record], assignment: Assignment) -> None:
        """Commit the records in order, in as many short transactions as they need."""
        waiting = iter(records)
        while first := next(waiting, None):
            self._transact(chain([first], waiting), assignment)

    def is_intact(self, admin: Admin) -> bool:
        """Whether the partitions still reach as far as what was written, as far as their leaders tell."""
        with suppress(Unreachable):
            ends = admin.ends([(self._topic, partition) for partition in self._ends], "read_uncommitted")
            return all(end >= self._ends[partition] for (_, partition), end in ends.items())
        return True

    def _transact(self, records: Iterator[Record], assignment: Assignment) -> None:
        """The order that fences: first the records are in the log, and only then is the group asked.

        The group accepts the offsets only while the assignment holds. So every record that counts lies
        before all that the next owner writes, wherever this process may stall.
        """
        receipts = []
        largest = (0, b"")
        size = 0
        deadline = time.monotonic() + _FILL_SECONDS
        try:
            self._producer.begin_transaction()
            for partition, key, value in records:
                largest = max(largest, (len(value), key))
                receipts.append(self._producer.send(self._topic, value, key, partition=partition))
                size += len(value)
                if size > _FILL_BYTES or time.monotonic() > deadline:
                    break
            with suppress(errors.UnknownError):  # raised when it splits a large batch; the receipts tell
                self._producer.flush(self._timeout_seconds)
            written = (receipt.get(self._timeout_seconds) for receipt in receipts)
            ends = {record.partition: record.offset + 1 for record in written}
            self._wait_for(lambda: self._commit(ends, assignment))
        except errors.KafkaError as error:
            # One failure stops the producer, so what it raises need not be the cause.
            raise self._failure([error, *(receipt.exception for receipt in receipts)], largest) from None
        self._ends |= ends

    def _commit(self, ends: dict[int, int], assignment: Assignment) -> None:
        offsets = {
            TopicPartition(self._topic, at): OffsetAndMetadata(end, "", -1) for at, end in ends.items()
        }
        self._producer.send_offsets_to_transaction(offsets, assignment.credentials)
        self._producer.commit_transaction()

    def _wait_for(self, call: Callable[[], None]) -> None:
        """kafka-python's calls that end a transaction have no timeout, so they get a thread of their own."""
        outcome: Future[None] = Future()

        def run() -> None:
            try:
                call()
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="streamcf-commit", daemon=True).start()
        try:
            outcome.result(self._timeout_seconds)
        except TimeoutError:
            raise errors.KafkaTimeoutError("the commit was not answered") from None

    def _failure(self, causes: list[Any], largest: tuple[int, bytes]) -> KafkaFailure:
        for cause in causes:
            if isinstance(cause, errors.MessageSizeTooLargeError):
                return KafkaFailure(
                    f"the record {largest[1].decode()!r}, of {largest[0]:,} bytes, is too large for the "
                    f"topic {self._topic!r}; lower `neighbors`, or raise the topic's max.message.bytes, "
                    f"up to {MAX_RECORD_BYTES}"
                )
            if isinstance(cause, _REFUSALS):
                return failure(cause, self._config)
            if isinstance(cause, errors.CommitFailedError):
                return Evicted(f"The group {self._topic!r} has given this builder's shards to others")
        return Unreachable(f"Kafka did not commit the records for {self._topic!r} ({causes[0]!r})")
