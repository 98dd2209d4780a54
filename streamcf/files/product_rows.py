"""One row of a catalogue: from its columns' values to one id, price, stock and set of attributes."""

from collections.abc import Collection
from typing import Any

from streamcf import limits
from streamcf.files.product_cells import split_list
from streamcf.files.profile import ProductProfile

ProductRow = dict[str, Any]  # a row's values by role, without the empty ones

_NO_OPTION = "Default Title"  # Shopify's one variant of a product that has none


def order_line_name(row: ProductRow, title: str) -> str:
    """A variant's name as Shopify's orders spell it: "Apron - S / Red"."""
    options = [row[role] for role in ("option 1 value", "option 2 value", "option 3 value") if role in row]
    return title if options in ([], [_NO_OPTION]) else f"{title} - {' / '.join(options)}"


class RowSettler:
    """`roles` are those of the file's columns."""

    def __init__(self, profile: ProductProfile, roles: Collection[str]) -> None:
        def starting(word: str) -> list[str]:
            return [role for role in roles if role.partition(" ")[0] == word]

        self._fallbacks = starting("else")
        self._stocks = starting("stock")
        self._attributes = starting("attribute")
        self._options = [role.removesuffix(" name") for role in starting("option") if role.endswith(" name")]
        self._aliases = starting("alias") + [role for role in self._fallbacks if role == "else item"]
        if profile.named_in_orders and profile.grouping == "parent":
            self._aliases.append("title")

    def settle(self, row: ProductRow) -> ProductRow:
        aliases = row["aliases"] = list(row.get("aliases", ()))
        for role in self._aliases:
            if role in row and row[role] != row.get("group"):
                aliases.append(row[role])
        for role in self._fallbacks:
            field = role.removeprefix("else ")
            if role in row and not row.get(field):
                row[field] = row[role]
        if "item" not in row:
            row["item"] = order_line_name(row, row["name"])
        if "images" in row:
            row["image"] = row["images"]
        if row.get("on sale"):
            _apply_sale(row)
        counts = [row[role] for role in self._stocks if role in row]
        # Shopify leaves out the counts of a shop with several locations, but some items need none.
        if counts or (row.get("unlimited") and "handle" in row):
            row["in stock"] = bool(row.get("unlimited") or any(counts)) and not row.get("sold_out")
        row["attributes"] = self._attributes_of(row)
        return row

    def _attributes_of(self, row: ProductRow) -> dict[str, Any]:
        attributes = dict(row.get("attributes", ()))
        for role in self._attributes:
            if role in row:
                attributes[role.removeprefix("attribute ")] = row[role]
        for option in self._options:
            name = row.get(f"{option} name", "").lower()
            if name and f"{option} values" in row:
                values = split_list(row[f"{option} values"], ",")
                attributes[name] = values if len(values) > 1 else values[0]
            elif name and row.get(f"{option} value", _NO_OPTION) != _NO_OPTION:
                attributes[name] = row[f"{option} value"]
        # A text too long for a label is prose, by which nobody filters.
        for name in [name for name, value in attributes.items() if _is_prose(value)]:
            del attributes[name]
        return attributes


def _is_prose(value: Any) -> bool:
    texts = value if isinstance(value, list) else [value]
    return any(isinstance(text, str) and len(text) > limits.MAX_ID_LENGTH for text in texts)


def _apply_sale(row: ProductRow) -> None:
    if row.get("sale price"):
        row["price"] = row["sale price"]
    elif "price" in row and (row.get("discount") or row.get("discount percent")):
        discount = row.get("discount") or row["price"] * row["discount percent"] / 100
        row["price"] = round(max(row["price"] - discount, 0), 4)
