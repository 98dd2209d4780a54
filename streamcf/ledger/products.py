"""Which ids are one product, and what its variants and aliases together say about it.

All of it is a function of the catalogue's entries, so the order in which events arrived cannot matter.
"""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from streamcf.ledger.catalogue import (
    ATTRIBUTE,
    LINK_FIELDS,
    PROVISIONAL_GROUP,
    Entry,
    Statement,
    newer_statements,
    values_of,
)


class _Relation(IntEnum):
    ALIAS = 0  # another id of its target
    PRODUCT_ALIAS = 1  # another id of its target's product
    VARIANT = 2


class _Link(NamedTuple):
    """Of several links from one id, the greatest stands."""

    firmness: int
    time: int
    relation: _Relation
    target: str


_PROVISIONAL, _IMPLIED, _FIRM = range(3)


def linked_ids(entry: Entry) -> list[str]:
    """The ids that an entry names as its group or as its aliases."""
    groups = [entry[name].value for name in ("group", PROVISIONAL_GROUP) if name in entry]
    return groups + entry["aliases"].value if "aliases" in entry else groups


def is_offered(entry: Entry) -> bool:
    return all(entry[name].value for name in ("available", "published") if name in entry)


class Product:
    """An id that is no variant or alias of another, with all the ids that are its."""

    def __init__(self, item: str) -> None:
        self.item = item
        self.stands_for: dict[str, str] = {}  # by id, the variant that it names, or else the product
        self._entries: dict[str, Entry] = defaultdict(dict)  # of each of those, with its aliases' statements

    def add(self, item: str, named: str, entry: Entry) -> None:
        """Take in an id that names this product or one of its variants."""
        self.stands_for[item] = named
        merged = self._entries[named]
        own = entry if item == named else {name: entry[name] for name in entry.keys() - LINK_FIELDS}
        merged.update(newer_statements(merged, own))

    @property
    def is_described(self) -> bool:
        """Whether a catalogue speaks of it, and not only order lines."""
        return any(map(is_firm, self._entries.values()))

    @cached_property
    def offers(self) -> dict[str, Entry]:
        """What can be bought: each variant that a catalogue speaks of, or else the product itself."""
        variants = {item: self.entry_of(item) for item in self._variants if is_firm(self._entries[item])}
        return variants or {self.item: self._with_variants(self._entries[self.item], self._variants)}

    def entry_of(self, item: str) -> Entry:
        """All that holds for an id. A variant has its product's fields where it lacks its own."""
        named = self.stands_for[item]
        if named == self.item:
            return self._own_entry
        product = self._entries[self.item]
        entry = _over(self._entries[named], {name: product[name] for name in product.keys() - LINK_FIELDS})
        # A product that is withdrawn takes its variants along, but their stock may come back later.
        if "published" in product and not product["published"].value:
            entry["published"] = product["published"]
        if "available" in product and not product["available"].value:
            entry |= newer_statements(entry, {"available": product["available"]})
        return entry

    def describe(self, item: str) -> dict[str, Any]:
        """An id's fields as an `item` event would give them. `group` names its product, if it is not that."""
        entry = self.entry_of(item)
        fields = values_of(entry)
        fields.pop("group", None)
        if not is_offered(entry):
            fields["available"] = False
        return fields if item == self.item else fields | {"group": self.item}

    @cached_property
    def _variants(self) -> list[str]:
        return sorted(self._entries.keys() - {self.item})

    @cached_property
    def _own_entry(self) -> Entry:
        if self.item in self.offers:
            return self.offers[self.item]
        # A product shows the fields of the cheapest variant that can be bought, where it lacks its own.
        best_first = sorted(self.offers, key=lambda item: _appeal(self.offers[item]))
        entry = self._with_variants(self._entries[self.item], best_first)
        if any(name in offer for offer in self.offers.values() for name in ("available", "published")):
            entry["available"] = Statement(0, is_offered(self.offers[best_first[0]]))
        return entry

    def _with_variants(self, entry: Entry, variants: list[str]) -> Entry:
        """The entry, with each field that it lacks from the first of the variants that has it."""
        entry = dict(entry)
        for item in variants:
            fields = self._entries[item]
            shared = [name for name in fields.keys() - LINK_FIELDS if self._is_shared(name, fields[name])]
            entry = _over(entry, {name: fields[name] for name in shared})
        return entry

    def _is_shared(self, name: str, statement: Statement) -> bool:
        """A size is one variant's, but a brand that they all have is their product's too."""
        if not name.startswith(ATTRIBUTE):
            return name != "published"
        if name not in self._differing:
            values = [entry[name].value for entry in self._entries.values() if name in entry]
            self._differing[name] = any(value != statement.value for value in values)
        return not self._differing[name]

    @cached_property
    def _differing(self) -> dict[str, bool]:
        return {}


def products_in(entries: Mapping[str, Entry]) -> list[Product]:
    """The products that some ids make up. Links to any other ids are passed over."""
    links = _links(entries)
    roots = _roots(links)
    # Without the variants' links, the way from an alias ends at the id that it stands for.
    named = _roots(
        {
            item: link._replace(target=roots[item]) if link.relation == _Relation.PRODUCT_ALIAS else link
            for item, link in links.items()
            if link.relation != _Relation.VARIANT
        }
    )
    products: dict[str, Product] = {}
    for item, entry in entries.items():
        root = roots.get(item, item)
        if root not in products:
            products[root] = Product(root)
        products[root].add(item, named.get(item, item), entry)
    return list(products.values())


def _links(entries: Mapping[str, Entry]) -> dict[str, _Link]:
    """For each id that is a variant or an alias, the link that says of what."""
    links: dict[str, _Link] = {}

    def propose(item: str, link: _Link) -> None:
        if item in entries and link.target in entries:
            links[item] = max(link, links.get(item, link))

    for item, entry in entries.items():
        for name, firmness in (("group", _FIRM), (PROVISIONAL_GROUP, _PROVISIONAL)):
            if name in entry:  # an empty group, like the item's own id, makes it a product of its own
                propose(item, _Link(firmness, entry[name].time, _Relation.VARIANT, entry[name].value or item))
        if aliases := entry.get("aliases"):
            link = _Link(_PROVISIONAL if aliases.provisional else _FIRM, aliases.time, _Relation.ALIAS, item)
            for alias in set(aliases.value) - {item}:
                propose(alias, link)
    # An export puts a SKU under one id, and the platform's webhooks under another. They are one product.
    for item, entry in entries.items():
        if PROVISIONAL_GROUP in entry and item in links and links[item].firmness == _FIRM:
            other = entry[PROVISIONAL_GROUP].value
            if other != links[item].target:
                propose(other, _Link(_IMPLIED, links[item].time, _Relation.PRODUCT_ALIAS, links[item].target))
    return {item: link for item, link in links.items() if link.target != item}


def _roots(links: dict[str, _Link]) -> dict[str, str]:
    """Where the links lead from each id. Of a ring of links, the weakest is deleted."""
    roots: dict[str, str] = {}
    for start in list(links):
        path: dict[str, None] = {}
        item = start
        while item in links and item not in roots:
            if item in path:
                walked = list(path)
                del links[min(walked[walked.index(item) :], key=links.__getitem__)]
                path = {}
                item = start
            else:
                path[item] = None
                item = links[item].target
        roots |= dict.fromkeys(path, roots.get(item, item))
    return roots


def _over(entry: Entry, below: Entry) -> Entry:
    """Each field from `entry`, unless it lacks the field, or has it provisionally and `below` firmly."""
    firmer = {
        name: statement
        for name, statement in below.items()
        if name not in entry or entry[name].provisional > statement.provisional
    }
    return entry | firmer


def is_firm(entry: Entry) -> bool:
    return not all(statement.provisional for statement in entry.values())


def _appeal(offer: Entry) -> tuple[bool, float]:
    return not is_offered(offer), offer["price"].value if "price" in offer else float("inf")
