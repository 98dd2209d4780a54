"""What a rebuilt generation inherits from the live one: everything that the replay did not read again."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

import msgspec
import numpy as np
from msgspec.structs import replace

from streamcf.errors import StoreError
from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.kernels.ragged import group
from streamcf.ledger.catalogue import Entry
from streamcf.ledger.rows import pick
from streamcf.store.changeset import Changeset
from streamcf.store.staging import read_staged
from streamcf.writer.erasure import purge
from streamcf.writer.generation import Generation

# Without the merges, a forgotten user's guests would come back.
_OF_ERASURES = kinds.table_of(kinds.FORGET, kinds.MERGE, kinds.GUEST, kinds.TRACE)
_IRREVERSIBLE = kinds.table_of(kinds.FORGET, kinds.TRACE)  # undoing an import does not undo its erasures


class Switch(msgspec.Struct):
    generation: str
    reread: dict[str, list[int]]  # by stream, the first offset and the end of each run, in rising order
    discard: bool  # carry over erasures only
    resumed: dict[str, int]  # by stream, the offset from which the new generation's consumer reads on
    confirmed: bool = False  # `discard` may drop events that cannot be read again
    undo: list[str] = msgspec.field(default_factory=list)  # the sources of imports to leave out


def carry_over(old: Generation, new: Generation, switch: Switch) -> None:
    """Complete `new` and make it ready to serve. Nothing else may use either generation meanwhile."""
    if switch.discard and not switch.confirmed and (lost := _events_lost(old, new, switch)):
        raise StoreError(
            f"--discard would drop {lost:,} stored events that this replay did not read again, such as "
            "imported, posted or expired ones; add --yes to drop them, or leave out --discard to keep them"
        )
    with new.transaction() as batch:
        sources = new.sources.numbers(batch, old.sources.names)
        if not (switch.discard or switch.undo):  # else only the items that are still named
            new.items.intern(old.items.names)
    undone = np.isin(old.sources.names, switch.undo)
    for rows, unread, of_erasures in _stored_rows(old, switch):
        kept = of_erasures if switch.discard else unread | of_erasures
        rows = pick(rows, kept & ~(undone[rows["source"]] & ~_IRREVERSIBLE[rows["kind"]]))
        about_item = kinds.IS_INTERACTION[rows["kind"]]
        rows["source"] = sources[rows["source"]]
        with new.transaction() as batch:
            rows["item"][about_item] = _renumbered(old, new, rows["item"][about_item])
            new.log.add(batch, rows)
    if not switch.discard:
        for entries in chain([list(old.catalogue.entries.items())], old.log.superseded.statements()):
            _carry_catalogue(old, new, entries, np.where(undone, -1, sources.astype(int)).tolist())
    with new.transaction() as batch:
        _carry_rest(old, new, switch, batch)
    for events in read_staged(new.database.path):
        new.ingest(events)
    new.compact(slow=True, force=True)
    if len(new.log.erasures.users):
        purge(new)


def _stored_rows(old: Generation, switch: Switch) -> Iterator[tuple[Array, Array, Array]]:
    """All rows, the superseded too, with masks of those not read again, and of those that erasures need."""
    names, erased = old.sources.names, len(old.log.erasures.users) > 0
    runs = {at: np.array(switch.reread[name]) for at, name in enumerate(names) if name in switch.reread}
    for rows in old.log.rows_by_page():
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


def _renumbered(old: Generation, new: Generation, items: Array) -> Array:
    named, places = np.unique(items, return_inverse=True)
    numbers: Array = new.items.intern([old.items.names[item] for item in named.tolist()])[places]
    return numbers


def _carry_catalogue(
    old: Generation, new: Generation, entries: list[tuple[int, Entry]], sources: list[int]
) -> None:
    """`sources` has the new number of each old one, or -1 to leave it out."""
    items, kept = [], []
    for item, entry in entries:
        stated = {name: replace(each, source=sources[each.source]) for name, each in entry.items()}
        if stated := {name: each for name, each in stated.items() if each.source >= 0}:
            items.append(item)
            kept.append(stated)
    with new.transaction() as batch:
        numbers = _renumbered(old, new, np.array(items, np.int64)).tolist()
        new.catalogue.update(batch, list(zip(numbers, kept, strict=True)))


def _carry_rejections(old: Generation, new: Generation, switch: Switch, batch: Changeset) -> None:
    before = old.database.head
    kept = [each for each in old.rejections.kept.values() if each.stream not in switch.undo]
    undone = sum(old.imports.records[source].rejected for source in switch.undo)
    passed = [each for each in kept if (each.offset or 0) < switch.resumed.get(each.stream, math.inf)]
    unread = [
        each for each in passed if bisect_right(switch.reread.get(each.stream, []), each.offset or 0) % 2 == 0
    ]
    from_kafka = new.database.head.rejected_from_kafka + sum(each.partition is not None for each in unread)
    if passed and new.config.mappings == old.config.mappings:
        # Those that have left the list have no offsets to go by, but the same rules reject them still.
        from_kafka = max(from_kafka, before.rejected_from_kafka - (len(kept) - len(passed)))
    new.rejections.inherit(batch, unread, from_kafka, before.rejected - before.rejected_from_kafka - undone)


def _carry_rest(old: Generation, new: Generation, switch: Switch, batch: Changeset) -> None:
    before, head = old.database.head, new.database.head
    new.user_names.inherit(batch, old.database.user_names())
    if len(new.log.erasures.users):  # read again, they may name users who were forgotten since
        new.rejections.blank(lambda _: True)
    if not switch.discard:
        _carry_rejections(old, new, switch, batch)
        new.log.note_positions(before.positions | head.positions)
        head.membership.origin = before.membership.origin
    if not switch.undo:  # else they are fitted again, without the import
        head.rankers = before.rankers | head.rankers
    new.imports.inherit(
        batch,
        [
            replace(each, undone=each.undone or switch.discard or each.source in switch.undo)
            for each in old.imports.records.values()
        ],
    )
    head.commit = max(head.commit, before.commit)  # readers never see it fall
    head.gauges = before.gauges | head.gauges  # a replica is not ready until it has its lists again
