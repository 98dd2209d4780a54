"""What a profile says about one kind of export. The profiles themselves are in `platforms`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

# Each maps a role to words between spaces: names as `simplified` spells them, or cells as `plain_word` does.
Words = Mapping[str, str]

BLANK = "-"  # among the words for cells, an empty cell


@dataclass(frozen=True, kw_only=True)
class ExportProfile:
    name: str
    # A header is this kind's if it has all of these names. Bars part a name from its alternatives.
    signature: str = ""
    # The names that each role's column may have, the likeliest first. A role "else X" fills X's empty cells.
    columns: Words = field(default_factory=dict)

    def recognises(self, names: Iterable[str]) -> bool:
        present = set(names)
        return all(present.intersection(name.split("|")) for name in self.signature.split())


@dataclass(frozen=True, kw_only=True)
class EventProfile(ExportProfile):
    """A file of orders or other events. Roles that it leaves out are found by their usual names."""

    guest: str | None = None  # the customer id that stands for any guest
    types: Words = field(default_factory=dict)  # the platform's own words for each event type
    tip: str | None = None  # the title of a line that has no SKU and is a tip
    webhooks: bool = False  # whether the platform's webhooks may tell of the same orders


@dataclass(frozen=True, kw_only=True)
class ProductProfile(ExportProfile):
    """A catalogue. A title, price and the like that it does not find go by their usual names."""

    # Each of these holds for a row if the cell of any of the roles is one of the words.
    unpublished: Words = field(default_factory=dict)
    hidden: Words = field(default_factory=dict)  # unpublished, unless it is sold as a variant of a product
    unlimited: Words = field(default_factory=dict)  # sold whatever its stock is
    sold_out: Words = field(default_factory=dict)  # not sold whatever its stock is
    # How rows make up products: by naming each other, or by a handle that a product's rows share.
    grouping: Literal["parent", "handle"] = "parent"
    complete: bool = False  # whether a row that names no parent is known to have none
    named_in_orders: bool = False  # whether order lines without a SKU give the product's name
    path_separator: str = ">"  # between a category and one below it
    warehouses_after: str | None = None  # the column after which each one holds a warehouse's stock
