"""What became of a file's lines: events by type, and the skipped ones by cause."""

import re
from dataclasses import dataclass, field

import numpy as np

from streamcf.events import kinds
from streamcf.events.batch import Batch
from streamcf.files.options import FileMapping

_MAX_CAUSES = 30
_OTHERS = "other causes"


@dataclass
class Skipped:
    """The lines skipped for one kind of cause. `cause` is the first line's."""

    cause: str
    first_line: int | None
    count: int = 0


@dataclass
class FileReport:
    mapping: FileMapping
    events: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)

    def add(self, batch: Batch) -> None:
        for name, count in zip(kinds.NAMES, np.bincount(batch.kind).tolist(), strict=False):
            if count:
                self.events[name] = self.events.get(name, 0) + count
        for rejection in batch.rejected:
            kind = re.split(r", not |; not | \(byte ", rejection.cause)[0]  # without the value
            if kind not in self.skipped and len(self.skipped) >= _MAX_CAUSES:
                kind = _OTHERS
            if kind not in self.skipped:
                self.skipped[kind] = Skipped(kind if kind == _OTHERS else rejection.cause, rejection.offset)
            self.skipped[kind].count += 1

    @property
    def event_count(self) -> int:
        return sum(self.events.values())

    @property
    def skipped_count(self) -> int:
        return sum(each.count for each in self.skipped.values())
