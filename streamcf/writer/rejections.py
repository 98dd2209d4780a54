"""The latest rejected events, kept for inspection."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from streamcf.events.batch import Rejection
from streamcf.limits import MAX_REJECTIONS_KEPT
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database

_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)|(?<=not )-?\d\S*""")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_CELL_ENDS = re.compile(r"""[,;|\t\r\n"]|::""")
_WORD = re.compile(r"[\w.@+-]+")


def blanked(rejection: Rejection) -> Rejection:
    """Without the payload, and without the values that the cause quotes from it."""
    return replace(rejection, payload="", cause=_QUOTED.sub("…", rejection.cause))


def possible_ids(payload: str) -> list[str]:
    """What may be an id in a payload, which need not be JSON: its strings, cells and words."""
    found = {*map(str.strip, _CELL_ENDS.split(payload)), *_WORD.findall(payload)}
    for spelled in _STRING.findall(payload):
        with suppress(ValueError):
            found.add(json.loads(spelled).encode().decode())
    return list(found)


class Rejections:
    def __init__(self, database: Database) -> None:
        self._head = database.head
        self.kept = database.rejections()

    def add(self, batch: Changeset, rejections: list[Rejection], doomed: Callable[[Rejection], bool]) -> None:
        """Count and keep new ones; the payloads of the `doomed` never reach the disk."""
        self._head.rejected += len(rejections)
        self._head.rejected_from_kafka += sum(each.partition is not None for each in rejections)
        latest = rejections[-MAX_REJECTIONS_KEPT:]
        self._keep(batch, [blanked(each) if doomed(each) else each for each in latest])

    def inherit(self, batch: Changeset, others: list[Rejection]) -> None:
        """Keep another generation's as well, all in the order in which they were stored."""
        own = list(self.kept.values())
        for serial in list(self.kept):
            self._drop(batch, serial)
        self._keep(batch, sorted(others + own, key=lambda each: each.time))

    def _keep(self, batch: Changeset, rejections: list[Rejection]) -> None:
        for rejection in rejections:
            self._head.rejection_serial += 1
            self._put(
                batch, self._head.rejection_serial, replace(rejection, time=rejection.time or time.time())
            )
        for serial in list(self.kept)[:-MAX_REJECTIONS_KEPT]:
            self._drop(batch, serial)
            # Its payload lingers in old files, so it needs a scrub as any other would.
            self._head.request_purge()
            self._head.scrub_due = True

    def blank(self, batch: Changeset, doomed: Callable[[Rejection], bool]) -> bool:
        """Drop the payloads of some; gives whether there were any."""
        serials = [serial for serial, each in self.kept.items() if each.payload and doomed(each)]
        for serial in serials:
            self._put(batch, serial, blanked(self.kept[serial]))
        return bool(serials)

    def oldest_payload(self) -> float | None:
        return min((each.time for each in self.kept.values() if each.payload), default=None)

    def _drop(self, batch: Changeset, serial: int) -> None:
        del self.kept[serial]
        batch.delete(layout.numbered(layout.REJECTIONS, serial))

    def _put(self, batch: Changeset, serial: int, rejection: Rejection) -> None:
        self.kept[serial] = rejection
        batch.put(layout.numbered(layout.REJECTIONS, serial), msgspec.msgpack.encode(rejection))
