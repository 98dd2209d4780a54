"""A builder's stored lists, and which of them the model topic has yet to get."""

from collections.abc import Iterator
from typing import NamedTuple

from streamcf.cluster.messages import Mark, Neighbors
from streamcf.kafka.client import Partition
from streamcf.kafka.positions import decode_positions, summed_offsets
from streamcf.kernels.arrays import Array
from streamcf.writer.shards import ShardAccess, ShardProgress


class Unsent(NamedTuple):
    """The lists that differed from the model topic's at one moment."""

    items: dict[str, Array]  # by model
    mark: Mark  # what holds once they are sent
    compactions: int


class Outbox:
    def __init__(self, access: ShardAccess, shares: int) -> None:
        self._access, self._shares = access, shares

    @property
    def stored_lists(self) -> int:
        return self._access.progress().lists

    def own(self, owned: list[int]) -> None:
        self._access.assign_shards(self._shares, owned)

    def covers(self, ends: dict[Partition, int]) -> bool:
        """Whether the shares last asked for are built, from the events up to these offsets at least."""
        progress = self._access.progress()
        reached = {
            partition: position.next for partition, position in decode_positions(progress.covered).items()
        }
        return progress.built and all(reached.get(partition, 0) >= end for partition, end in ends.items())

    def state(self) -> tuple[int, Mark]:
        """Changes whenever there may be something to send."""
        progress = self._access.progress()
        return progress.compactions, _mark(progress)

    def unsent(self, shares: list[int], afresh: bool = False) -> Unsent:
        """What is due of some shares; `afresh` if the topic has nothing of them."""
        items, progress = self._access.changed_lists(self._shares, shares, afresh)
        return Unsent(items, _mark(progress), progress.compactions)

    def take(self, model: str, items: Array) -> Iterator[list[tuple[int, Neighbors]]]:
        """These items' lists as they are now, each with its share, some at a time. They count as sent."""
        for some in self._access.take_lists(model, items, self._shares):
            yield [(share, Neighbors(model, *each)) for share, each in some]


def _mark(progress: ShardProgress) -> Mark:
    return Mark(summed_offsets(progress.covered), True, progress.settled, progress.fitted)
