"""Variants, aliases and provisional data: which ids are one product, and what it shows."""

import random
from itertools import permutations

import pytest

import streamcf
from streamcf.ledger.catalogue import newer_statements, statements_of
from streamcf.ledger.products import products_in

PLAIN = {"models": {"activity": {"values": "binary", "similarity": "cosine", "score": "sum"}}}


def resolved(*events):
    """Each id's description after (item, fields) pairs, which are dated in their order."""
    entries = {}
    for time, (item, fields) in enumerate(events):
        for name in (item, fields.get("group"), *fields.get("aliases", ())):
            entries.setdefault(name or item, {})
        entries[item] |= newer_statements(entries[item], statements_of(fields, time, time, 0))
    return {item: product.describe(item) for product in products_in(entries) for item in product.stands_for}


def groups(*events):
    return {item: fields.get("group", item) for item, fields in resolved(*events).items()}


def test_an_exports_ids_and_a_webhooks_meet_in_any_order():
    events = [
        ("S", {"group": "apron", "aliases": ["Apron - S"]}),
        ("S", {"group": "901", "provisional": True}),
        ("XL", {"group": "901", "provisional": True}),
    ]
    for order in permutations(events):
        assert groups(*order) == dict.fromkeys(["S", "XL", "901", "Apron - S", "apron"], "apron")
    assert groups(*events[1:]) == dict.fromkeys(["S", "XL", "901"], "901")


def test_between_an_ids_own_group_and_a_claim_on_it_the_later_stands():
    own, claim = ("Mug", {"group": "Mug"}), ("MUG", {"aliases": ["Mug"]})
    assert (groups(own, claim)["Mug"], groups(claim, own)["Mug"]) == ("MUG", "Mug")


def test_a_ring_of_links_loses_its_oldest():
    assert set(
        groups(("a", {"group": "b"}), ("b", {"group": "c"}), ("c", {"aliases": ["x"], "group": "a"})).values()
    ) == {"a"}


def test_what_is_said_of_an_alias_is_said_of_its_item():
    listed, deleted = ("POT", {"aliases": ["901"], "available": True}), ("901", {"available": False})
    assert resolved(listed, deleted)["POT"]["available"] is False
    assert resolved(deleted, listed)["POT"]["available"] is True


@pytest.mark.parametrize(
    ("later", "available"),
    [
        ([], True),
        ([("M", {"available": False})], False),
        ([("M", {"available": False}), ("L", {"group": "p"})], True),
        ([("M", {"available": False}), ("L", {"group": "p", "provisional": True})], False),
        ([("p", {"available": False})], False),
        ([("p", {"available": False}), ("S", {"available": True})], True),
        ([("p", {"published": False}), ("S", {"available": True, "published": True})], False),
        ([("M", {"published": False}), ("p", {"available": True})], False),
    ],
)
def test_a_product_is_available_if_a_variant_is_and_it_is_not_withdrawn(later, available):
    sizes = [("S", {"group": "p", "available": False}), ("M", {"group": "p", "available": True})]
    assert resolved(*sizes, *later)["p"]["available"] is available


def test_a_product_and_its_variants_fill_each_others_gaps():
    found = resolved(
        ("p", {"title": "Apron"}),
        ("S", {"group": "p", "price": 5, "available": False, "attributes": {"size": "S", "by": "Acme"}}),
        ("M", {"group": "p", "price": 7, "attributes": {"size": "M", "by": "Acme"}}),
        ("L", {"group": "p", "price": 9}),
        ("M", {"title": "Apron - M", "price": 70, "provisional": True}),
    )
    assert found["p"] == {"title": "Apron", "price": 7, "available": True, "attributes": {"by": "Acme"}}
    assert found["M"] == {
        "title": "Apron",
        "price": 7,
        "group": "p",
        "attributes": {"size": "M", "by": "Acme"},
    }


def test_a_long_chain_of_groups_has_one_product():
    assert set(groups(*((str(at), {"group": str(at + 1)}) for at in range(3_000))).values()) == {"3000"}


def random_item_event(rng, ids, time):
    choices = {
        "group": rng.choice([*ids, ""]),
        "aliases": rng.sample(ids, rng.randrange(3)),
        "provisional": True,
        "available": rng.random() < 0.6,
        "published": rng.random() < 0.8,
        "price": rng.randrange(5),
        "tags": rng.sample("xyz", rng.randrange(3)),
    }
    fields = {
        name: value for name, value in choices.items() if rng.random() < (0.1 if name == "aliases" else 0.3)
    }
    return {"type": "item", "item": rng.choice(ids), "time": 1_700_000_000 + time} | fields


def view_of(shop, ids):
    rules = [{}, {"where": {"tags": "x"}}, {"where": {"tags": {"not": "y"}}}, {"min_price": 2}]
    return (
        [shop.describe(item) for item in ids],
        [[each.item for each in shop.recommend(n=99, **rule)] for rule in rules],
        [shop.neighbors(item) for item in ids],
        shop.status()["catalogue"],
    )


@pytest.mark.parametrize("seed", range(4))
def test_regrouping_event_by_event_gives_what_a_rebuild_does(tmp_path, seed):
    rng = random.Random(seed)
    ids = [f"i{at}" for at in range(24)]
    bought = [(user, item) for user in range(12) for item in rng.sample(ids, 4)] + [
        (at, item) for at, item in enumerate(ids)
    ]
    events = [
        {"type": "purchase", "user": user, "item": item, "time": 1_700_000_000} for user, item in bought
    ]
    changes = [random_item_event(rng, ids, rng.randrange(30)) for _ in range(70)]
    with streamcf.Engine(tmp_path / "live", PLAIN) as engine, streamcf.Recommender(tmp_path / "live") as live:
        engine.ingest(events)
        for change in changes:
            engine.ingest([change])
            engine.compact()
            view_of(live, ids)  # so that the reader has to keep its answers up to date
        with streamcf.Engine(tmp_path / "fresh", PLAIN) as fresh:
            fresh.ingest(changes[::-1] + events)
            fresh.compact()
        with streamcf.Recommender(tmp_path / "fresh") as rebuilt:
            assert view_of(live, ids) == view_of(rebuilt, ids)
            products = rebuilt.items()
            product_of = {item: rebuilt.describe(item).get("group", item) for item in ids}
        # The lists are those of a shop whose orders named the products.
        with streamcf.Engine(tmp_path / "plain", PLAIN) as plain:
            plain.ingest([event | {"item": product_of[event["item"]]} for event in events])
            plain.compact()
        with streamcf.Recommender(tmp_path / "plain") as direct:
            assert 1 < len(products) < len(ids) and direct.items() == products
            assert [live.neighbors(item) for item in ids] == [
                direct.neighbors(product_of[item]) for item in ids
            ]


def test_links_survive_a_restart_of_the_writer(tmp_path):
    for event in (
        {"item": "POT", "aliases": ["901"], "title": "Teapot"},
        {"item": "901", "available": False},
    ):
        with streamcf.Engine(tmp_path) as engine:
            engine.ingest([{"type": "item"} | event])
    with streamcf.Recommender(tmp_path) as shop:
        assert (shop.items(), shop.recommend()) == (["POT"], [])
