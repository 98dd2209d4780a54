"""Putting the model topic's records into a replica's store."""

from itertools import chain

import numpy as np

from streamcf.cluster.messages import Codec, Mark, Neighbors
from streamcf.errors import Superseded
from streamcf.kafka.feed import Chunk
from streamcf.kafka.positions import encode_positions
from streamcf.kernels.arrays import offsets
from streamcf.store import layout, lists
from streamcf.store.changeset import Changeset
from streamcf.writer.generation import Generation


class Installer:
    def __init__(self, live: Generation, codec: Codec, shares: int, afresh: bool) -> None:
        self.afresh = afresh  # the stored lists are not this topic's, and go with the first chunk
        self._live, self._codec, self._shares = live, codec, shares
        self._membership = live.database.head.membership
        self._extras = {} if afresh else self._membership.extras

    def install(self, chunk: Chunk) -> None:
        """The lists, each share's term and the positions go into one commit."""
        received = {} if self.afresh else dict(self._membership.received)
        latest = self._sift(chunk, received)
        live, batch = self._live, Changeset()
        with live.compacting:
            if live.failed:
                raise Superseded(f"generation {live.name} is closed")
            with live.guarded():
                for model, by_item in latest.items():
                    self._stage(batch, model, list(by_item.values()))
                with live.lock:
                    membership, earlier = self._membership, {} if self.afresh else self._membership.positions
                    membership.positions = earlier | encode_positions(chunk.positions)
                    membership.source, membership.received = list(self._codec), received
                    membership.holding = live.builder.ownership.wanted = layout.Holding(self._shares)
                    membership.extras = self._extras
                    for publisher in live.builder.publishers.values():
                        publisher.publish_received(batch)
                    live.recorder.commit(batch, np.zeros(0, np.uint64))
        self.afresh = False

    def _sift(self, chunk: Chunk, received: dict[int, layout.Received]) -> dict[str, dict[str, Neighbors]]:
        """Each model's newest lists in the chunk, former owners' aside. Brings `received` up to date."""
        latest: dict[str, dict[str, Neighbors]] = {name: {} for name in self._live.config.active_models}
        for part in chunk.parts:
            share = received.get(part.partition, layout.Received())
            for offset, value in zip(part.offsets, part.payloads, strict=True):
                term, body = self._codec.decode(value, part.partition, offset)
                if term < share.term:
                    continue
                if isinstance(body, Mark):
                    share = layout.Received(term, True, body.covered, body.exact, body.settled)
                    self._extras = body.extras if part.partition == 0 else self._extras
                elif term > share.term or share.exact:
                    share = layout.Received(term, share.whole and term == share.term, share.covered)
                if isinstance(body, Neighbors):
                    latest[body.model][body.item] = body
            received[part.partition] = share
        return latest

    def _stage(self, batch: Changeset, model: str, arrived: list[Neighbors]) -> None:
        """An item that the events have yet to bring gets its number now, and weighs 0 until they do."""
        live, items = self._live, self._live.recorder.ledger.items
        with live.lock:
            arrived = [each for each in arrived if each.others or each.item in items.numbers]
            source_items = items.intern([each.item for each in arrived])
            others = items.intern(list(chain.from_iterable(each.others for each in arrived)))
            count = len(items)
        bounds = offsets(np.array([len(each.others) for each in arrived], np.int64))
        values = np.frombuffer(b"".join(each.values for each in arrived), "<f8").astype(float)
        rows = lists.as_rows(
            bounds, others, values.reshape(-1, lists.columns_of(live.config.active_models[model]))
        )
        live.builder.publishers[model].receive(batch, source_items, rows, count, self.afresh)
