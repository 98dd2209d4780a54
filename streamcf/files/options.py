"""What a caller may say about a file, and what the reader reports back."""

from dataclasses import dataclass, field
from typing import Literal

from streamcf.events.parse import Mapper


@dataclass(frozen=True)
class ReadOptions:
    """Each is found from the file unless given. A column is a name, or a position from 1."""

    type: str | None = None  # an event type for every line, or the column that holds it
    user: str | None = None
    item: str | None = None
    value: str | None = None
    time: str | None = None
    order: str | None = None
    stock: str | None = None  # a catalogue's column of stock counts; "" for none
    guest: str | None = None  # a customer id that stands for none, such as "0"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    catalogue: bool = True  # whether order lines also give their items' titles and prices
    rating_scale: tuple[float, float] | None = None  # a rating that lies off it is skipped
    mapper: Mapper | None = None  # for JSON in a shop's own shape
    batch_rows: int = 2_000_000

    @property
    def columns(self) -> dict[str, str]:
        """The columns that were named, by role."""
        named = {role: getattr(self, role) for role in ("user", "item", "value", "time", "order")}
        return {role: name for role, name in named.items() if name is not None}


@dataclass
class FileMapping:
    """How a file is read."""

    file: str
    format: str
    type: str | None = None  # the type of every line, unless a column gives it
    columns: dict[str, str] = field(default_factory=dict)  # by role
    notes: list[str] = field(default_factory=list)
    profile: str | None = None  # the kind of export that its header shows it to be
    encoding: str | None = None  # of a text file
