"""`where`, category paths, pins and fields."""

import random

import pytest

import streamcf
from streamcf import InputError
from streamcf.query.arguments import parse_pins
from streamcf.query.filters import parse_where


def made_up_offers():
    """Variants of 40 products, enough of them for a narrow filter to take its short way."""
    rng = random.Random(3)
    offers = [
        {
            "item": f"v{at}",
            "group": f"p{at // 3}",
            "available": rng.random() < 0.7,
            "price": rng.randrange(10),
            "categories": [rng.choice(["Home", "Home > Kitchen", "Home>Kitchen>Mugs", "Homeware"])],
            "tags": rng.sample("xyz", rng.randrange(3)),
            "attributes": {
                "brand": rng.choice("abc"),
                "markets": rng.sample(["DE", "FR", "UK"], rng.randrange(3)),
                "weight": rng.randrange(8) / 2,
                "organic": rng.random() < 0.5,
            },
        }
        for at in range(120)
    ]
    return [offer | {"type": "item"} for offer in offers]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    store = tmp_path_factory.mktemp("filters")
    with streamcf.Engine(store) as engine:
        bought = [(user, f"v{item}") for user in range(30) for item in range(user, 120, 11)]
        engine.ingest(made_up_offers() + [{"type": "purchase", "user": u, "item": i} for u, i in bought])
        engine.ingest([{"type": "item", "item": f"p{at}", "title": f"Product {at}"} for at in range(40)])
        engine.ingest([{"type": "item", "item": "gone", "available": False}])
        engine.compact()
    with streamcf.Recommender(store) as shop:
        yield shop


def items(results):
    return [result.item for result in results]


FILTERS = {
    "brand:a brand:b markets:DE": lambda v: v["brand"] in "ab" and "DE" in v["markets"],
    "brand:a markets:DE tags:x organic:true": lambda v: (
        v["brand"] == "a" and "DE" in v["markets"] and "x" in v["tags"] and v["organic"]
    ),
    "!brand:a !tags:x !tags:y": lambda v: v["brand"] != "a" and not {"x", "y"} & set(v["tags"]),
    "weight:1..2.5 !markets:UK": lambda v: 1 <= v["weight"] <= 2.5 and "UK" not in v["markets"],
    "weight:..0.5": lambda v: v["weight"] <= 0.5,
    "weight:2": lambda v: v["weight"] == 2,
    "categories:Home": lambda v: v["categories"] != ["Homeware"],
    "categories:Home>Kitchen": lambda v: "Kitchen" in v["categories"][0],
    "nothing:such": lambda v: False,
}


@pytest.mark.parametrize("max_price", [None, 4])
@pytest.mark.parametrize("texts", FILTERS)
def test_a_product_passes_if_one_available_variant_meets_all_the_rules(shop, texts, max_price):
    passing = {
        offer["group"]
        for offer in made_up_offers()
        if offer["available"]
        and offer["price"] <= (max_price or 99)
        and FILTERS[texts](offer | offer["attributes"])
    }
    assert passing or texts == "nothing:such"
    everything = items(shop.similar("v0", 99))
    found = shop.similar("v0", 99, where=parse_where(texts.split()), max_price=max_price)
    assert sorted(items(found)) == sorted(passing & set(everything)) == sorted(passing - {"p0"})


def test_python_values_match_as_their_texts_do(shop):
    typed = shop.recommend(where={"organic": True, "weight": [2, 0.5]})
    assert typed and typed == shop.recommend(where=parse_where(["organic:true", "weight:2", "weight:0.5"]))


def test_pinned_items_take_their_places_across_pages(shop):
    plain = items(shop.similar("v0", 99))
    pins = {1: plain[-1], 4: plain[0]}
    expected = [plain[-1], plain[1], plain[2], plain[0], plain[3], plain[4]]
    assert items(shop.similar("v0", 6, pins=pins)) == expected
    assert [item for at in (0, 3) for item in items(shop.similar("v0", 3, offset=at, pins=pins))] == expected


def test_a_pin_that_breaks_another_rule_is_passed_over(shop):
    plain = items(shop.similar("v0", 99))
    pins = {1: "v1", 2: "gone", 3: "unknown", 4: plain[-1]}
    assert items(shop.similar("v0", 5, pins=pins, exclude=plain[-1])) == plain[:5]


def test_results_carry_the_fields_that_were_asked_for(shop):
    for result in shop.recommend("1", fields=["title", "price", "url"]):
        offers = [each for each in made_up_offers() if each["group"] == result.item and each["available"]]
        assert result.fields == {
            "title": f"Product {result.item[1:]}",
            "price": min(each["price"] for each in offers),
        }


@pytest.mark.parametrize(
    "rule",
    [
        {"where": ["brand"]},
        {"where": {"brand": {"like": "a"}}},
        {"where": {"brand": [None]}},
        {"where": {"weight": {"min": "x"}}},
        {"where": {"price": 3}},
        {"pins": {0: "p1"}},
        {"pins": ["p1"]},
    ],
)
def test_a_senseless_rule_is_an_input_error(shop, rule):
    with pytest.raises(InputError):
        shop.recommend(**rule)


def test_rules_as_texts():
    assert parse_pins(["1:a:b"]) == {1: "a:b"}
    assert parse_where(["url:a..b", "w:1.."]) == {"url": {"in": ["a..b"]}, "w": {"min": 1}}
    for parse, text in ((parse_pins, "0:a"), (parse_pins, "a"), (parse_where, "brand")):
        with pytest.raises(InputError):
            parse([text])


def test_a_change_of_stock_reaches_answers_without_a_compaction(tmp_path):
    with streamcf.Engine(tmp_path) as engine, streamcf.Recommender(tmp_path) as shop:
        engine.ingest(
            [
                {"type": "item", "item": item, "tags": [item], "available": True}
                for item in "abcdefghijklmnopqrstuvwxyz"
            ]
        )
        engine.compact()
        compactions = shop.status()["compactions"]
        for available in (True, False, True):
            engine.ingest([{"type": "item", "item": "a", "available": available}])
            engine.refresh()
            assert items(shop.recommend(where={"tags": "a"})) == ["a"] * available
        assert shop.status()["compactions"] == compactions


def test_more_filters_than_are_kept_do_not_disturb_each_other(tmp_path):
    with streamcf.Engine(tmp_path) as engine:
        engine.ingest([{"type": "item", "item": at, "tags": [at]} for at in range(200)])
    with streamcf.Recommender(tmp_path) as shop:
        for at in range(200):
            assert items(shop.recommend(where={"tags": at}, pins={1: max(at - 64, 0)})) == [str(at)]
