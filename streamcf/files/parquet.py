"""Parquet files, a few row groups at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streamcf.files.source import HEAD_ROWS, File, Source, TableChunk

_OTHER_TEXTS = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


class ParquetSource(Source):
    format = "Parquet"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        with file.seekable() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            schema = parquet.schema_arrow
            self._rows, self._done = parquet.metadata.num_rows, 0
            first = next(parquet.iter_batches(HEAD_ROWS), None)
        table = (schema.empty_table() if first is None else pa.table(first)).flatten()
        self.names = table.column_names  # a struct's fields are such as "customer.id"
        self.head = TableChunk(dict(enumerate(map(_plain, table.columns))), np.arange(len(table)) + 1)

    @property
    def fraction(self) -> float:
        return float(self._done / max(self._rows, 1))

    def chunks(self, wanted: Sequence[int]) -> Iterator[TableChunk]:
        done = 0
        with self.file.seekable() as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            for batch in parquet.iter_batches(
                self.file.options.batch_rows, columns=[self.names[at] for at in wanted]
            ):
                table = pa.table(batch).flatten()
                columns = {at: _plain(table[self.names[at]]) for at in wanted}
                lines = np.arange(done, done + len(batch)) + 1
                self._done = done = done + len(batch)
                yield TableChunk(columns, lines)


def _plain(column: Any) -> Any:
    """Text in the one type that the other formats give, whichever its writer chose."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.string()) if column.type in _OTHER_TEXTS else column
