"""What a rebuilt generation inherits from the live one: everything that the replay did not read again."""

import math
from bisect import bisect_right

import msgspec
import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import hash_names
from streamcf.kernels.arrays import Array, split_by_cost
from streamcf.kernels.ragged import group
from streamcf.ledger.ledger import Incoming
from streamcf.ledger.rows import pick
from streamcf.store.changeset import Changeset
from streamcf.writer.generation import Generation

# Without the merges, a forgotten user's guests would come back.
ERASURE_KINDS = (kinds.FORGET, kinds.MERGE, kinds.GUEST, kinds.TRACE)


class Switch(msgspec.Struct):
    generation: str
    reread: dict[str, list[int]]  # by stream, the first offset and the end of each run, in rising order
    discard: bool  # carry over erasures only
    resumed: dict[str, int]  # by stream, the offset from which the new generation's consumer reads on


def carry_over(old: Generation, new: Generation, switch: Switch) -> None:
    """Complete `new` and make it ready to serve. Nothing else may use either generation meanwhile."""
    with new.guarded():
        items = np.zeros(0, np.uint32)
        if not switch.discard:
            items = new.recorder.ledger.items.intern(old.recorder.ledger.items.names)
        _carry_rows(old, new, switch, items)
        _carry_rest(old, new, switch, items)
    new.compact(slow=True, force=True)
    if new.database.head.erasure_since is not None:
        new.purge()


def _carry_rows(old: Generation, new: Generation, switch: Switch, items: Array) -> None:
    ledger = old.recorder.ledger
    runs = {
        at: np.array(switch.reread[name]) for at, name in enumerate(ledger.streams) if name in switch.reread
    }
    streams = new.recorder.ledger.stream_numbers(ledger.streams)
    for users in split_by_cost(ledger.lengths, 10**6):
        rows = ledger.rows_at(np.arange(users.start, users.stop))[1]
        unread = np.zeros(len(rows), bool) if switch.discard else _outside(rows, runs)
        erasures = np.isin(rows["kind"], ERASURE_KINDS if len(ledger.forgotten) else ())
        rows = pick(rows, unread | erasures)
        about_item = kinds.names_item(rows["kind"])
        rows["item"][about_item] = items[rows["item"][about_item]]
        rows["stream"] = streams[rows["stream"]]
        batch = Changeset()
        new.recorder.commit(batch, new.recorder.add_rows(batch, Incoming(rows, np.ones(len(rows), bool)))[1])


def _outside(rows: Array, runs: dict[int, Array]) -> Array:
    """A mask of the rows whose offset is in none of their stream's runs."""
    outside = np.ones(len(rows), bool)
    streams, bounds, order = group(rows["stream"])
    for at, stream in enumerate(streams.tolist()):
        if stream in runs:
            mine = order[bounds[at] : bounds[at + 1]]
            outside[mine] = np.searchsorted(runs[stream], rows["offset"][mine], "right") % 2 == 0
    return outside


def _carry_rejections(old: Generation, new: Generation, switch: Switch, batch: Changeset) -> None:
    before, head = old.database.head, new.database.head
    kept = old.recorder.rejections.kept.values()
    passed = [each for each in kept if (each.offset or 0) < switch.resumed.get(each.stream, math.inf)]
    unread = [
        each for each in passed if bisect_right(switch.reread.get(each.stream, []), each.offset or 0) % 2 == 0
    ]
    new.recorder.rejections.inherit(batch, unread)
    from_kafka = head.rejected_from_kafka + sum(each.partition is not None for each in unread)
    if passed and new.config.mappings == old.config.mappings:
        # Those that have left the list have no offsets to go by, but the same rules reject them still.
        from_kafka = max(from_kafka, before.rejected_from_kafka - (len(kept) - len(passed)))
    head.rejected += from_kafka - head.rejected_from_kafka + before.rejected - before.rejected_from_kafka
    head.rejected_from_kafka = from_kafka


def _carry_rest(old: Generation, new: Generation, switch: Switch, items: Array) -> None:
    batch, recorder, before, head = Changeset(), new.recorder, old.database.head, new.database.head
    ledger = recorder.ledger
    names = list(dict.fromkeys(new.database.user_names() + old.database.user_names()))
    known = ledger.users.find(hash_names(names, ledger.secret)) >= 0
    recorder.replace_names(batch, [name for name, kept in zip(names, known.tolist(), strict=True) if kept])
    if len(ledger.forgotten):  # read again, they may name users who were forgotten since
        head.scrub_due |= recorder.rejections.blank(batch, lambda _: True)
        head.request_purge()
    if not switch.discard:
        recorder.describe(
            batch, [(int(items[item]), entry) for item, entry in old.recorder.catalogue.entries.items()]
        )
        _carry_rejections(old, new, switch, batch)
        head.positions = before.positions | head.positions
        head.membership.origin = before.membership.origin
    head.commit = max(head.commit, before.commit)  # readers never see it fall
    head.gauges = before.gauges | head.gauges  # a replica is not ready until it has its lists again
    recorder.commit(batch, np.zeros(0, np.uint64))
