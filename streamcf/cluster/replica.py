"""A replica's part: reading the model topic, and telling when it has all of it."""

import logging

from streamcf.cluster.installer import Installer
from streamcf.cluster.messages import Codec
from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.client import Reader
from streamcf.kafka.errors import PositionLost
from streamcf.kafka.feed import Feed
from streamcf.kafka.positions import summed_offsets
from streamcf.store.membership import Received
from streamcf.writer.shards import ShardAccess

_log = logging.getLogger(__name__)


class Replica:
    """One connection. `kafka` names the model topic alone."""

    def __init__(
        self, access: ShardAccess, reader: Reader, kafka: KafkaConfig, codec: Codec, shard_count: int
    ) -> None:
        self._access = access
        self._shard_count = shard_count
        self._at_end: set[int] = set()
        stored = access.progress().membership
        afresh = stored.source != list(codec)
        try:
            self._feed = Feed(reader, kafka, {} if afresh else stored.positions, {})
        except PositionLost:
            _log.warning("The model topic %s is not the one read before; reading it anew", codec.topic)
            self._feed = Feed(reader, kafka, {}, {})
            afresh = True
        self._installer = Installer(access, codec, shard_count, afresh)

    @property
    def lacks_lists(self) -> bool:
        """Whether the stored lists are not the topic's, and are about to be dropped."""
        return self._installer.afresh

    @property
    def at_end(self) -> bool:
        """Whether each partition has been read to where it ended just then.

        An end fixed beforehand would not do: log compaction drops a record once its key has a later one.
        """
        return len(self._at_end) == self._shard_count

    @property
    def caught_up(self) -> bool:
        whole = sum(each.whole for each in self._installer.membership.received.values())
        return self.at_end and whole == self._shard_count

    @property
    def gauges(self) -> dict[str, int]:
        reached = summed_offsets(self._access.progress().positions)
        received = self._installer.membership.received
        oldest = min(received.get(shard, Received()).covered for shard in range(self._shard_count))
        return {"lists_lag": max(0, reached - oldest)}

    def step(self) -> None:
        chunk = self._feed.read()
        if chunk.positions:
            self._installer.install(chunk)
        self._at_end.update(number for _, number in self._feed.at_end())
