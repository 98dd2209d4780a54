"""What a store has that the event topics would not give a new one. All members must have the same."""

import numpy as np

from streamcf.cluster.messages import digest
from streamcf.events import kinds
from streamcf.kafka.client import Partition
from streamcf.kafka.positions import decode_positions, stream_name
from streamcf.kernels.arrays import split_by_cost
from streamcf.writer.generation import Generation

_SLICE = 400_000  # rows


def origin_of(live: Generation, held: dict[Partition, range]) -> str:
    """A digest of where the store began, or is about to begin, in each partition, and of its imports.

    It is settled when a store first joins a cluster, and goes into its backups.
    """
    ledger, head = live.recorder.ledger, live.database.head
    with live.lock:
        if head.membership.origin:
            return head.membership.origin
        positions, imported = decode_positions(head.positions), 0
        for users in split_by_cost(ledger.lengths, _SLICE):
            rows = ledger.rows_at(np.arange(users.start, users.stop))[1]
            imported += int(np.count_nonzero((rows["stream"] == 0) & (rows["kind"] <= kinds.LAST_EVENT)))
    starts = {}
    for partition, offsets in held.items():
        name, start = f"{partition[0]}/{partition[1]}", offsets.start
        if position := positions.get(partition):
            name = stream_name(partition, position)
            start = min(start, position.first.offset if position.first else position.next)
        if start or (position and position.recreated):
            starts[name] = start
    return digest((imported, starts))
