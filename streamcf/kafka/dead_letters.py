"""Rejected records, copied to a topic where a shop can mend them and send them again."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

from streamcf.config.kafka import KafkaConfig
from streamcf.errors import ConfigError
from streamcf.events.batch import Rejection
from streamcf.events.parse import Records
from streamcf.kafka.admin import Partition
from streamcf.kafka.feed import Chunk
from streamcf.kafka.topic_writer import Headers, TopicWriter

MAX_LETTER_BYTES = 900_000  # within Kafka's default limit, so that no letter can block the stream
MAX_CAUSES = 20


class DeadLetters:
    """Sends each record that holds a rejected event at least once, and again only after a crash.

    `sent_elsewhere` tells, by stream, below which offset another consumer has already sent the letters.
    """

    def __init__(self, sent_elsewhere: Callable[[], Mapping[str, int]] = dict) -> None:
        self._sent_elsewhere = sent_elsewhere
        self._sent: dict[str, int] = {}
        self._writer: TopicWriter | None = None

    def connect(self, config: KafkaConfig) -> None:
        self.close()
        if config.dead_letter_topic in config.topics:
            raise ConfigError(
                f"the dead-letter topic {config.dead_letter_topic!r} cannot be an event topic too"
            )
        if config.dead_letter_topic:
            self._writer = TopicWriter(config, config.dead_letter_topic)

    def send(self, chunk: Chunk, rejected: Sequence[Rejection]) -> None:
        """Return once the letters for a chunk's rejections are acknowledged."""
        if not (self._writer and rejected):
            return
        causes: dict[Partition, dict[int, list[str]]] = {}
        for each in rejected:
            assert each.partition is not None and each.offset is not None
            causes.setdefault((each.source, each.partition), {}).setdefault(each.offset, []).append(
                each.cause
            )
        elsewhere = self._sent_elsewhere()
        letters = []
        sent = {}
        for part in chunk.parts:
            partition = (part.topic, part.partition)
            owed_from = max(
                chunk.positions[partition].dead_lettered_until,
                self._sent.get(part.stream, 0),
                elsewhere.get(part.stream, 0),
            )
            for offset, why in sorted(causes.get(partition, {}).items()):
                if offset >= owed_from:
                    letters.append(_letter(part, offset, why))
                    sent[part.stream] = offset + 1
        self._writer.write(letters)
        self._sent |= sent

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()


def _letter(part: Records, offset: int, causes: list[str]) -> tuple[bytes, bytes, Headers]:
    at = bisect_left(part.offsets, offset)
    payload = part.payloads[at]
    facts = [("topic", part.topic), ("partition", part.partition), ("offset", offset)]
    facts += [("timestamp", part.timestamps[at])]
    facts += [("cause", cause) for cause in list(dict.fromkeys(causes))[:MAX_CAUSES]]
    if len(payload) > MAX_LETTER_BYTES:
        facts.append(("cut-from-bytes", len(payload)))
    headers = [(f"streamcf.{name}", str(value).encode()) for name, value in facts]
    return f"{part.stream}@{offset}".encode(), payload[:MAX_LETTER_BYTES], headers
