"""A builder's stored lists, and which of them the model topic has yet to get."""

from collections.abc import Iterator
from typing import NamedTuple

from streamcf.cluster.messages import ListRecord, Watermark
from streamcf.kafka.admin import Partition
from streamcf.kafka.positions import decode_positions, summed_offsets
from streamcf.kernels.arrays import Array
from streamcf.writer.shards import ShardAccess, ShardProgress


class Unsent(NamedTuple):
    """The lists of some shards that differed from the model topic's at one moment."""

    shards: list[int]
    items: dict[str, Array]  # by model
    watermark: Watermark  # what holds once they are sent
    compactions: int

    @property
    def lists(self) -> int:
        return sum(map(len, self.items.values()))


class Outbox:
    def __init__(self, access: ShardAccess, shard_count: int) -> None:
        self._access = access
        self._shard_count = shard_count

    @property
    def stored_lists(self) -> int:
        return self._access.progress().lists

    def own(self, shards: list[int]) -> None:
        self._access.assign_shards(self._shard_count, shards)

    def covers(self, ends: dict[Partition, int]) -> bool:
        """Whether the shards last asked for are built, from the events up to these offsets at least."""
        progress = self._access.progress()
        reached = {where: position.next for where, position in decode_positions(progress.covered).items()}
        return progress.built and all(reached.get(partition, 0) >= end for partition, end in ends.items())

    def state(self) -> tuple[int, Watermark]:
        """Changes whenever there may be something to send."""
        progress = self._access.progress()
        return progress.compactions, _watermark(progress)

    def unsent(self, shards: list[int], afresh: bool = False) -> Unsent:
        """The changed lists of some shards; with `afresh`, all of their lists."""
        items, progress = self._access.changed_lists(self._shard_count, shards, afresh)
        return Unsent(shards, items, _watermark(progress), progress.compactions)

    def take(self, model: str, items: Array) -> Iterator[tuple[int, ListRecord]]:
        """These items' lists as they are now, each with its shard. They count as sent."""
        for some in self._access.take_lists(model, items, self._shard_count):
            for shard, each in some:
                yield shard, ListRecord(model, *each)


def _watermark(progress: ShardProgress) -> Watermark:
    return Watermark(summed_offsets(progress.covered), True, progress.settled, progress.fitted)
