"""What the readers of event tables and product tables share: columns by role, and skipped rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamcf.events.batch import Batch, Rejection
from streamcf.events.draft import Faults, render
from streamcf.files.cells import RowFaults, TextColumn
from streamcf.files.columns import Layout
from streamcf.files.dates import Dates
from streamcf.files.numbers import Numbers
from streamcf.files.options import FileMapping
from streamcf.files.roles import Header
from streamcf.files.source import Source, TableChunk

MEASURES = ("value", "quantity", "rating")
_NUMBERS = (*MEASURES, "price", "sale price", "discount")
_ONE_LINE = ("user", "item", "order", "session", "type", "time", "clock", "id", "into", "target", *MEASURES)


class TableReader(ABC):
    def __init__(self, source: Source, layout: Layout) -> None:
        self._source = source
        self._name = source.file.name
        self._options = source.file.options
        self._layout = layout
        self._places = layout.columns
        self._names = {role: source.names[at] or f"column {at + 1}" for role, at in self._places.items()}
        source.keys = {at: role for role, at in self._places.items() if role in _ONE_LINE}
        self._numbers = Numbers(
            self._options.decimal, source.commas_likely, self._samples(*_NUMBERS), self._scan_numbers
        )
        self._dates = self._dates_of("time", "edited")

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...

    @property
    def mapping(self) -> FileMapping:
        notes = [*self._source.notes, *self._layout.notes, *filter(None, [self._dates.note])]
        profile = self._layout.profile.name or None
        return FileMapping(self._name, self._source.format, self._layout.type, self._names, notes, profile)

    def _chunks(self) -> Iterator[TableChunk]:
        return self._source.chunks(sorted(set(self._places.values())))

    def _columns(self, chunk: TableChunk) -> dict[str, Any]:
        return {role: chunk.columns[at] for role, at in self._places.items()}

    def _samples(self, *roles: str) -> list[str]:
        places = [self._places[role] for role in roles if role in self._places]
        return [text for at in places for text in Header(self._source).values(at)]

    def _scan(self, *roles: str) -> Iterator[Any]:
        """These columns of the whole file, in parts."""
        places = {self._places[role] for role in roles if role in self._places}
        for chunk in self._source.chunks(sorted(places)):
            yield from chunk.columns.values()

    def _scan_numbers(self) -> Iterator[str]:
        for column in self._scan(*_NUMBERS):
            yield from TextColumn.of(column).values.to_pylist()

    def _dates_of(self, *roles: str) -> Dates:
        return Dates(self._options.date_order, self._samples(*roles), lambda: self._scan(*roles))

    def _refuse_headers(self, ids: dict[str, TextColumn], rows: RowFaults) -> None:
        """Files that were joined have a header in their middle."""
        heading = rows.full(True)
        for role in ids.keys() & self._names.keys() & {"item", "user", "handle"}:
            heading &= ids[role].where(pc.equal(ids[role].values, self._names[role]))
        rows.refuse(heading, "the line repeats the header")

    def _rejections(self, chunk: TableChunk, faults: Faults) -> list[Rejection]:
        """The chunk's own, and one for each fault. Rows of nothing but blanks are no fault."""
        if not faults:
            return chunk.rejected
        rows = sorted(faults)
        cells = pa.table(
            {
                self._names[role]: TextColumn.of(chunk.columns[at].take(rows), []).array()
                for role, at in self._places.items()
            }
        )
        return chunk.rejected + [
            Rejection(faults[row], render(record), self._name, offset=int(chunk.lines[row]))
            for row, record in zip(rows, cells.to_pylist(), strict=True)
            if any(record.values())
        ]


def with_rejections(batch: Batch, rejected: list[Rejection]) -> Batch:
    batch.rejected = sorted(batch.rejected + rejected, key=lambda rejection: rejection.offset or 0)
    return batch
