"""What became of a batch of events."""

from typing import NamedTuple

from streamcf.events.batch import Rejection


class Receipt(NamedTuple):
    applied: int
    duplicates: int  # also older versions, and the events of a forgotten user
    rejected: list[Rejection]
    expired: int = 0  # older than `retention` allows


class Totals(NamedTuple):
    applied: int = 0
    duplicates: int = 0
    rejected: int = 0
    expired: int = 0

    def plus(self, receipt: Receipt) -> Totals:
        counts = receipt.applied, receipt.duplicates, len(receipt.rejected), receipt.expired
        return Totals(*(total + count for total, count in zip(self, counts, strict=True)))
