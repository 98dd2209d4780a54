"""What a store has that the event topics would not give a new one. All members must have the same."""

from streamcf.cluster.messages import digest
from streamcf.kafka.admin import Partition
from streamcf.kafka.positions import decode_positions, stream_name
from streamcf.writer.shards import ShardAccess


def origin_of(access: ShardAccess, held: dict[Partition, range]) -> str:
    """A digest of where the store began, or is about to begin, in each partition, and of its imports.

    It is settled when a store first joins a cluster, and goes into its backups.
    """
    progress = access.progress()
    if progress.membership.origin:
        return progress.membership.origin
    positions = decode_positions(progress.positions)
    starts = {}
    for partition, offsets in held.items():
        name = f"{partition[0]}/{partition[1]}"
        start = offsets.start
        if position := positions.get(partition):
            name = stream_name(partition, position)
            start = min(start, position.first.offset if position.first else position.next)
        if start or (position and position.recreated):
            starts[name] = start
    return digest((access.imported_events(), starts))
