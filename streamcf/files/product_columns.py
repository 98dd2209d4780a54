"""Deciding what the columns of a catalogue mean, and whether its stock can be trusted."""

from collections.abc import Iterable

from streamcf.files.options import ReadOptions
from streamcf.files.platforms import ANY_PRODUCTS
from streamcf.files.product_cells import in_stock
from streamcf.files.profile import ProductProfile
from streamcf.files.roles import Header, without
from streamcf.files.vocabulary import ALIAS_COLUMNS

_DESCRIBING = ("title", "categories", "tags", "text", "price", "available", "stock")


def product_columns(
    header: Header, profile: ProductProfile, given: dict[str, int], options: ReadOptions
) -> tuple[dict[str, int], list[str]]:
    """The column of each role, and notes for the printed mapping."""
    given = {role: at for role, at in given.items() if role in ("item", "time")}
    if options.stock:
        given["stock"] = header.locate(options.stock, "stock")
    columns = header.match(profile.columns, given)
    if "title" in profile.columns:  # another program's file may share enough names to be recognised
        columns = header.match({role: ANY_PRODUCTS.columns[role] for role in _DESCRIBING}, columns)
    if profile is ANY_PRODUCTS:
        # In any other spelling, `Group` is as likely a kind of product as the product of a variant.
        columns |= {name: header.names.index(name) for name in ("group", "aliases") if name in header.names}
        columns = columns if "item" in given else _with_other_ids(header, columns)
        _check_is_catalogue(header, columns, stated=options.type is not None)
    if not columns.keys() & {"item", "handle"}:
        raise header.unknown(["item"])
    if profile.warehouses_after in header.simple and "stock" not in columns:
        first = header.simple.index(profile.warehouses_after) + 1
        columns |= {f"stock {at + 1}": at for at in range(first, len(header.names))}
    if options.stock == "":
        return without(columns, "tracker", "policy", *[role for role in columns if "stock" in role]), []
    if "stock" not in columns:
        return columns, []
    if not options.stock and (doubt := _stock_doubt(header, profile, columns)):
        name = header.names[columns["stock"]]
        note = f"{name!r} is not used, as {doubt}; with --stock {name!r}, 0 means sold out"
        return without(columns, "stock"), [note]
    return columns, ["an item whose stock is 0 or less is not recommended; --stock '' ignores the stock"]


def _with_other_ids(header: Header, columns: dict[str, int]) -> dict[str, int]:
    """Orders may use any of a catalogue's ids. One that repeats beside one that does not is a product's."""
    others = [
        header.simple.index(name)
        for name in ALIAS_COLUMNS.split()
        if name in header.simple and header.simple.index(name) not in columns.values()
    ]
    others = [at for at in others if header.values(at) and header.distinct_share(at) == 1]
    if "item" not in columns or not others:
        return columns
    if header.distinct_share(columns["item"]) < 1:
        # A bare `id` beside a repeated item is only the number of its row, or of an order line.
        finer = [at for at in others if header.simple[at] != "id"]
        if not finer or header.simple[columns["item"]] == "sku" or "group" in columns:
            return columns
        return columns | {"item": finer[0], "else item": columns["item"], "group": columns["item"]}
    return columns | {f"alias {number}": at for number, at in enumerate(others, 1)}


def _check_is_catalogue(header: Header, columns: dict[str, int], stated: bool) -> None:
    """Order lines whose customer column has an unknown name look like one too, but repeat their items."""
    if stated:
        return
    if "item" not in columns:
        raise header.unknown(["user", "item"])
    repeats = header.distinct_share(columns["item"]) < 0.8 and not columns.keys() & {"stock", "available"}
    if repeats or not columns.keys() & {*_DESCRIBING, "group", "aliases"}:
        raise header.unknown(["user"])


def _stock_doubt(header: Header, profile: ProductProfile, columns: dict[str, int]) -> str | None:
    if "available" in columns and header.values(columns["available"]):
        return f"{header.names[columns['available']]!r} tells what is available"
    # These say which items are counted, or list nothing but counts.
    if "tracker" in columns or (profile.name and "title" not in profile.columns):
        return None
    items = header.cells(columns["item"] if "item" in columns else columns["handle"])
    cells = [cell for item, cell in zip(items, header.cells(columns["stock"]), strict=True) if item and cell]
    if cells and 2 * len(_counts(cells)) <= len(cells):
        return "it holds more than counts"
    if not any(_counts(cells)) and not any(_counts(header.all_values(columns["stock"]))):
        return "nothing is in stock, as in a shop that does not track it"
    return None


def _counts(cells: Iterable[str]) -> list[bool]:
    """Whether each cell says that there is stock, leaving out those that cannot be read."""
    counts = []
    for cell in cells:
        try:
            counts.append(in_stock(cell))
        except ValueError:
            continue
    return counts
