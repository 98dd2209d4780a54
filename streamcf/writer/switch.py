"""What a rebuilt generation inherits from the live one: everything that the replay did not read again."""

import math
from bisect import bisect_right
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from streamcf.errors import StoreError
from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.ragged import group
from streamcf.ledger.rows import pick
from streamcf.store.changeset import Changeset
from streamcf.writer.erasure import purge
from streamcf.writer.generation import Generation

# Without the merges, a forgotten user's guests would come back.
_OF_ERASURES = kinds.table_of(kinds.FORGET, kinds.MERGE, kinds.GUEST, kinds.TRACE)


class Switch(msgspec.Struct):
    generation: str
    reread: dict[str, list[int]]  # by stream, the first offset and the end of each run, in rising order
    discard: bool  # carry over erasures only
    resumed: dict[str, int]  # by stream, the offset from which the new generation's consumer reads on
    confirmed: bool = False  # `discard` may drop events that cannot be read again


def carry_over(old: Generation, new: Generation, switch: Switch) -> None:
    """Complete `new` and make it ready to serve. Nothing else may use either generation meanwhile."""
    if switch.discard and not switch.confirmed and (lost := _events_lost(old, new, switch)):
        raise StoreError(
            f"--discard would drop {lost:,} stored events that this replay did not read again, such as "
            "imported, posted or expired ones; add --yes to drop them, or leave out --discard to keep them"
        )
    with new.transaction() as batch:
        items = new.items.intern([] if switch.discard else old.items.names)
        sources = new.sources.numbers(batch, old.sources.names)
    for rows, unread, of_erasures in _stored_rows(old, switch):
        rows = pick(rows, of_erasures if switch.discard else unread | of_erasures)
        about_item = kinds.IS_INTERACTION[rows["kind"]]
        rows["item"][about_item] = items[rows["item"][about_item]]
        rows["source"] = sources[rows["source"]]
        with new.transaction() as batch:
            new.log.add(batch, rows)
    with new.transaction() as batch:
        _carry_rest(old, new, switch, batch)
        if not switch.discard:
            _carry_catalogue(old, new, batch, items, sources)
    new.compact(slow=True, force=True)
    if len(new.log.erasures.users):
        purge(new)


def _stored_rows(old: Generation, switch: Switch) -> Iterator[tuple[Array, Array, Array]]:
    """All rows, with masks of those that the replay did not read, and of those that erasures rest on."""
    names, erased = old.sources.names, len(old.log.erasures.users) > 0
    runs = {at: np.array(switch.reread[name]) for at, name in enumerate(names) if name in switch.reread}
    for rows in old.log.reader().rows(np.sort(old.log.users.keys)):
        unread = np.ones(len(rows), bool)
        sources, bounds, order = group(rows["source"])
        for at, source in enumerate(sources.tolist()):
            if source in runs:
                mine = order[bounds[at] : bounds[at + 1]]
                unread[mine] = np.searchsorted(runs[source], rows["offset"][mine], "right") % 2 == 0
        yield rows, unread, _OF_ERASURES[rows["kind"]] & erased


def _events_lost(old: Generation, new: Generation, switch: Switch) -> int:
    lost = 0
    for rows, unread, of_erasures in _stored_rows(old, switch):
        gone = unread & ~of_erasures & kinds.IS_EVENT[rows["kind"]] & ~new.log.may_hold(rows)
        lost += int(np.count_nonzero(gone))
    for item, entry in old.catalogue.entries.items():
        again = new.catalogue.entries.get(new.items.numbers.get(old.items.names[item], -1), {})
        lost += len(
            {each.key for name, each in entry.items() if name not in again or each.supersedes(again[name])}
        )
    return lost


def _carry_catalogue(
    old: Generation, new: Generation, batch: Changeset, items: Array, sources: Array
) -> None:
    updates = [
        (
            int(items[item]),
            {name: replace(each, source=int(sources[each.source])) for name, each in entry.items()},
        )
        for item, entry in old.catalogue.entries.items()
    ]
    new.catalogue.update(batch, updates)


def _carry_rejections(old: Generation, new: Generation, switch: Switch, batch: Changeset) -> None:
    before, kept = old.database.head, old.rejections.kept.values()
    passed = [each for each in kept if (each.offset or 0) < switch.resumed.get(each.stream, math.inf)]
    unread = [
        each for each in passed if bisect_right(switch.reread.get(each.stream, []), each.offset or 0) % 2 == 0
    ]
    from_kafka = new.database.head.rejected_from_kafka + sum(each.partition is not None for each in unread)
    if passed and new.config.mappings == old.config.mappings:
        # Those that have left the list have no offsets to go by, but the same rules reject them still.
        from_kafka = max(from_kafka, before.rejected_from_kafka - (len(kept) - len(passed)))
    new.rejections.inherit(batch, unread, from_kafka, before.rejected - before.rejected_from_kafka)


def _carry_rest(old: Generation, new: Generation, switch: Switch, batch: Changeset) -> None:
    before, head = old.database.head, new.database.head
    names = list(dict.fromkeys(new.database.user_names() + old.database.user_names()))
    new.user_names.replace(batch, names, without=np.zeros(0, np.uint64))
    if len(new.log.erasures.users):  # read again, they may name users who were forgotten since
        new.rejections.blank(lambda _: True)
    if not switch.discard:
        _carry_rejections(old, new, switch, batch)
        new.log.note_positions(before.positions | head.positions)
        head.membership.origin = before.membership.origin
    head.rankers = before.rankers | head.rankers
    head.commit = max(head.commit, before.commit)  # readers never see it fall
    head.gauges = before.gauges | head.gauges  # a replica is not ready until it has its lists again
