"""Putting the model topic's records into a replica's store."""

from collections import defaultdict

from streamcf.cluster.messages import Codec, Mark, Neighbors
from streamcf.kafka.feed import Chunk
from streamcf.kafka.positions import encode_positions
from streamcf.store.membership import Holding, Membership, Received
from streamcf.writer.shards import NamedList, ShardAccess


class Installer:
    def __init__(self, access: ShardAccess, codec: Codec, shares: int, afresh: bool) -> None:
        self.afresh = afresh  # the stored lists are not this topic's, and go with the first chunk
        self._access, self._codec, self._shares = access, codec, shares
        self.membership = Membership() if afresh else access.progress().membership
        self._extras = self.membership.extras

    def install(self, chunk: Chunk) -> None:
        """The lists, each share's term and the positions go into one commit."""
        received = dict(self.membership.received)
        latest = {model: list(by_item.values()) for model, by_item in self._sift(chunk, received).items()}
        membership = Membership(
            holding=Holding(self._shares),
            source=list(self._codec),
            positions=self.membership.positions | encode_positions(chunk.positions),
            received=received,
            extras=self._extras,
        )
        self._access.install_lists(latest, membership, self.afresh)
        self.membership, self.afresh = membership, False

    def _sift(self, chunk: Chunk, received: dict[int, Received]) -> dict[str, dict[str, NamedList]]:
        """Each model's newest lists in the chunk, former owners' aside. Brings `received` up to date."""
        latest: dict[str, dict[str, NamedList]] = defaultdict(dict)
        for part in chunk.parts:
            share = received.get(part.partition, Received())
            for offset, value in zip(part.offsets, part.payloads, strict=True):
                term, body = self._codec.decode(value, part.partition, offset)
                if term < share.term:
                    continue
                if isinstance(body, Mark):
                    share = Received(term, True, body.covered, body.exact, body.settled)
                    self._extras = body.extras if part.partition == 0 else self._extras
                elif term > share.term or share.exact:
                    share = Received(term, share.whole and term == share.term, share.covered)
                if isinstance(body, Neighbors):
                    latest[body.model][body.item] = NamedList(body.item, body.others, body.values)
            received[part.partition] = share
        return latest
