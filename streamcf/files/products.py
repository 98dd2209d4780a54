"""From a catalogue's rows to products and their variants, as `item` events."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import Any

from streamcf import limits
from streamcf.files.product_rows import ProductRow, RowSettler, order_line_name
from streamcf.files.profile import ProductProfile

_DESCRIBING = {"title", "categories", "tags", "text", "url", "image"}
_EVENT_FIELDS = {*_DESCRIBING, "item", "group", "price", "available", "published", "time", "line"}
_OF_THE_PRODUCT = {
    *_DESCRIBING,
    "else categories",
    "attribute brand",
    "unpublished",
}  # and not of its variants


def item_events(
    rows: list[ProductRow], profile: ProductProfile, roles: Collection[str]
) -> Iterator[dict[str, Any]]:
    if profile.grouping == "handle":
        rows = _by_handle(rows)
    products = _combined(list(map(RowSettler(profile, roles).settle, rows)))
    _drop_ambiguous_aliases(products)
    parents = _link_variants(products)
    # A product follows its variants, since its own `available` covers what they said before it.
    for product in sorted(products, key=lambda each: each["item"] in parents):
        if profile.complete:
            product.setdefault("group", product["item"])
        if "skipped" not in product:
            yield from _events(product)


def _by_handle(rows: list[ProductRow]) -> list[ProductRow]:
    """Shopify's rows: the one with a title speaks for all of a handle, and some only add a picture."""
    handles = defaultdict(list)
    for row in rows:
        handles[row.get("handle") or row["item"]].append(row)
    return [row for handle, members in handles.items() for row in _rows_of_handle(handle, members)]


def _rows_of_handle(handle: str, rows: list[ProductRow]) -> list[ProductRow]:
    main = next((row for row in rows if "title" in row), rows[0])
    title = str(main.get("title", handle))
    product = {role: main[role] for role in main.keys() & _OF_THE_PRODUCT}
    if "handle" in main and "title" in main:
        product["url"] = f"/products/{handle}"
    option_names = {role: value for role, value in main.items() if role.endswith(" name")}
    variants = []
    for row in rows:
        if row is main or row.keys() & {"item", "option 1 value", "price"}:
            name = order_line_name(row, title)
            own = {role: row[role] for role in row.keys() - _OF_THE_PRODUCT}
            variants.append({"item": name, "aliases": [name]} | option_names | own)
    ids = {variant["item"] for variant in variants}
    if len(ids) == 1 and ("item" in main or title in ids):  # so the product needs no id of its own
        return [product | variant | {"aliases": [*variant["aliases"], title, handle]} for variant in variants]
    for variant in variants:
        variant["group"] = handle
        if "variant image" in variant:
            variant["image"] = variant["variant image"]
        if "unpublished" in product:  # the status is the product's, though this SKU may once have been it
            variant["unpublished"] = False
    product |= {"item": handle, "aliases": [title], "line": main["line"], "lists all variants": True}
    return [*variants, product]


def _combined(rows: list[ProductRow]) -> list[ProductRow]:
    """One product for the rows of an item, such as its sizes or warehouses, unless their times differ."""
    versions = defaultdict(list)
    for row in rows:
        versions[row["item"], row.get("time")].append(row)
    return [same[0] if len(same) == 1 else _combine(same) for same in versions.values()]


def _combine(rows: list[ProductRow]) -> ProductRow:
    """Per field the last row stands, but the item is in stock if any size or warehouse has it."""
    for lesser in ("translation", "skipped", "unpublished"):  # a draft may be a copy, SKU and all
        rows = [row for row in rows if not row.get(lesser)] or rows
    if all("edited" in row for row in rows):
        rows.sort(key=lambda row: row["edited"])
    product = {role: value for row in rows for role, value in row.items()}
    product["aliases"] = [alias for row in rows for alias in row["aliases"]]
    values: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in row["attributes"].items():
            values[name] += [
                each for each in (value if isinstance(value, list) else [value]) if each not in values[name]
            ]
    product["attributes"] = {
        name: each if len(each) > 1 else each[0] for name, each in values.items() if each
    }
    parts = "location" in product or any(len(each) > 1 for each in values.values())
    for role in ("in stock", "available") if parts else ("in stock",):
        if role in product:
            product[role] = any(row.get(role) for row in rows)
    return product


def _drop_ambiguous_aliases(products: list[ProductRow]) -> None:
    """An id that may mean two items, such as a name that they share, means neither."""
    items = {product["item"] for product in products}
    owners = defaultdict(set)
    for product in products:
        for alias in product["aliases"]:
            owners[alias].add(product["item"])
    for product in filter(itemgetter("aliases"), products):
        product["own ids"] = product["aliases"]
        product["aliases"] = [
            alias
            for alias in dict.fromkeys(product["aliases"])
            if alias not in items and len(owners[alias]) == 1 and len(alias) <= limits.MAX_ID_LENGTH
        ]


def _link_variants(products: list[ProductRow]) -> set[str]:
    """Give variants their parent's id as their group. Returns the parents' ids."""
    by_id = {product["item"]: product for product in products}
    # WooCommerce names a parent that has no SKU as "id:12".
    by_reference = {
        f"id:{alias}": product for product in products for alias in product.get("own ids", ())
    } | by_id
    for product in products:
        for variant in product.get("variants", ()):
            if variant in by_id:
                by_id[variant]["group"] = product["item"]
    variants = defaultdict(list)
    for product in products:
        if "group" in product:
            parent = by_reference.get(product["group"])
            product["group"] = parent["item"] if parent else product["group"].removeprefix("id:")
            if product["group"] != product["item"]:
                variants[product["group"]].append(product)
    for item in variants.keys() & by_id.keys():
        _defer_to_variants(by_id[item], variants[item])
    return set(variants)


def _defer_to_variants(parent: ProductRow, variants: list[ProductRow]) -> None:
    if not parent.get("price"):
        parent.pop("price", None)
    parent.pop("in stock", None)
    # Saying this for the product overrides variants that an earlier export had and this one lacks.
    if parent.get("lists all variants") and all("in stock" in variant for variant in variants):
        parent["available"] = any(variant["in stock"] for variant in variants)


def _events(product: ProductRow) -> Iterator[dict[str, Any]]:
    is_variant = product.get("group", product["item"]) != product["item"]
    reasons = [product.get("unpublished"), None if is_variant else product.get("hidden")]
    if reasons != [None, None]:
        product["published"] = not any(reasons)
    if "in stock" in product:
        product.setdefault("available", product["in stock"])
    if "available" in product and any(reasons):
        product["available"] = False
    event = {field: product[field] for field in product.keys() & _EVENT_FIELDS}
    event.update(type="item", aliases=product["aliases"] or None, attributes=product["attributes"] or None)
    if "edited" not in product or "time" in product:
        yield event
        return
    # Stock moves without an edit of the product, so it is dated at the import.
    stock = {"available": event.pop("available")} if "available" in event else None
    yield event | {"time": product["edited"]}
    if stock:
        yield {"type": "item", "item": product["item"], "line": product["line"]} | stock
