"""Putting the model topic's records into a replica's store."""

from collections import defaultdict

from msgspec.structs import replace

from streamcf.cluster.messages import Codec, Watermark
from streamcf.kafka.feed import Chunk
from streamcf.kafka.positions import encode_positions
from streamcf.store.membership import Holding, Membership, Received
from streamcf.writer.shards import NamedList, ShardAccess


class Installer:
    def __init__(self, access: ShardAccess, codec: Codec, shard_count: int, afresh: bool) -> None:
        self.afresh = afresh  # the stored lists are not this topic's, and go with the first chunk
        self.membership = Membership() if afresh else access.progress().membership
        self._access = access
        self._codec = codec
        self._shard_count = shard_count

    def install(self, chunk: Chunk) -> None:
        """The lists, each shard's watermark and the positions go into one commit."""
        received = dict(self.membership.received)
        extras = self.membership.extras
        latest: dict[str, dict[str, NamedList]] = defaultdict(dict)
        for part in chunk.parts:
            shard = received.get(part.partition, Received())
            for offset, value in zip(part.offsets, part.payloads, strict=True):
                body = self._codec.decode(value, part.partition, offset)
                if isinstance(body, Watermark):
                    shard = Received(True, body.covered, body.exact, body.settled)
                    extras = body.extras if part.partition == 0 else extras
                else:
                    latest[body.model][body.item] = NamedList(body.item, body.others, body.values)
                    if shard.exact:
                        shard = replace(shard, exact=False, settled=False)
            received[part.partition] = shard
        membership = Membership(
            holding=Holding(self._shard_count),
            source=list(self._codec),
            positions=self.membership.positions | encode_positions(chunk.positions),
            received=received,
            extras=extras,
        )
        lists = {model: list(by_item.values()) for model, by_item in latest.items()}
        self._access.install_lists(lists, membership, self.afresh)
        self.membership = membership
        self.afresh = False
