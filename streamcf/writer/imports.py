"""The list of past imports."""

from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.imports import ImportRecord, import_time, put_import, read_imports
from streamcf.writer.receipt import Receipt


class Imports:
    """Not thread-safe: callers hold their generation's lock."""

    def __init__(self, database: Database) -> None:
        self.records = {record.source: record for record in read_imports(database)}

    def count(self, batch: Changeset, source: str, receipt: Receipt) -> None:
        """Add a batch's counts to its import's, if it is of one."""
        if import_time(source):
            record = self.records.setdefault(source, ImportRecord(len(self.records) + 1, source))
            record.applied += receipt.applied
            record.duplicates += receipt.duplicates
            record.expired += receipt.expired
            record.rejected += len(receipt.rejected)
            put_import(batch, record)

    def inherit(self, batch: Changeset, records: list[ImportRecord]) -> None:
        for record in records:
            self.records[record.source] = record
            put_import(batch, record)
