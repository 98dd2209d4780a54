"""Copying a generation's records into a new one."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.membership import Membership
from streamcf.store.payloads import Payloads
from streamcf.store.records import Records


def copy_all(source: Records, target: Path) -> None:
    """A copy of one commit, of the present format."""
    with closing(Database(target, None, create=True)) as database:
        database.head = replace(source.head, list_files={})
        _copy(source, database, [b""])
        _finish(source, database)


def copy_events(source: Records, version: int, target: Path, after_commit: int = 0) -> None:
    """Copy all but what is derived from the events, in the present format. The next writer derives it."""
    head = source.head
    journals = layout.EVENT_JOURNALS if version > 1 else (layout.ITEM_NAMES, layout.USER_NAMES)
    with closing(Database(target, None, create=True)) as database:
        database.head = replace(
            head,
            commit=max(head.commit, after_commit),
            journals={name: replace(span) for name, span in head.journals.items() if name in journals},
            built_for=b"",
            overview=layout.Overview(),
            models={},
            list_files={},
            membership=Membership(head.membership.origin),
            erasure=replace(head.erasure),
        )
        _copy(source, database, map(layout.journal_prefix, journals))
        if version > 1:
            _copy(source, database, layout.EVENT_RECORDS)
        else:
            from streamcf.store.format1 import convert_events

            convert_events(source, database)
        _finish(source, database)


def _copy(source: Records, target: Database, prefixes: Iterable[bytes]) -> None:
    for prefix in prefixes:
        for keys, values in source.scan_pieces(prefix):
            batch = Changeset()
            for key, value in zip(keys, values, strict=True):
                if not key.startswith((layout.CHANGES, layout.HEAD, layout.REJECTIONS)):
                    batch.put(key, value)
            target.commit(batch)


def _finish(source: Records, target: Database) -> None:
    batch, payloads = Changeset(), Payloads(target.path)
    for serial, rejection in source.rejections().items():
        payloads.put(batch, serial, rejection)
    target.commit(batch)
