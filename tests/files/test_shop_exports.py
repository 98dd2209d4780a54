"""Each folder of small exports, imported with no flags, against the right result that its README gives."""

import json

import pytest
from click.testing import CliRunner

import streamcf
from streamcf.cli import main


def recommended(shop, *cart, **rules):
    return [result.item for result in shop.recommend(items=cart, **rules)]


def events(shop):
    return sorted((user, each["type"], each["item"]) for user in shop.users() for each in shop.history(user))


def described(shop, field):
    return {item: shop.describe(item).get(field) for item in shop.items()}


def purchases(user, *items):
    return [(user, "purchase", item) for item in items]


APRON = {"title": "Apron", "categories": ["Kitchen"], "tags": ["cloth"], "text": "Linen", "group": "apron"}

# By folder: what to ask, and the right answer.
CASES = {
    "algolia-events": (events, [*purchases("t1", "MUG", "POT"), ("t1", "view", "POT")]),
    "amazon-reviews": (
        lambda shop: (len(events(shop)), described(shop, "title")),
        (3, {"0000000011": None, "B01": None}),
    ),
    "baskets-without-user": (events, purchases("guest:1", "501", "502") + purchases("guest:2", "501", "503")),
    "ga4-flat": (
        events,
        [*(("111.22", kind, "POT") for kind in ("cart", "purchase", "view")), ("u9", "view", "MUG")],
    ),
    "hm-article-id": (
        lambda shop: described(shop, "title"),
        {"0200001001": "Wool sock", "0200001002": "Wool sock", "0200002001": "Cap"},
    ),
    "magento-export": (lambda shop: recommended(shop, "POT"), ["TRAY"]),
    "merchant-feed": (lambda shop: described(shop, "available"), {"MUG": True, "POT": True, "TRAY": True}),
    "phantom-empty-item": (lambda shop: (shop.items(), shop.status()["items"]), (["MUG", "POT", "TRAY"], 3)),
    "prestashop-export": (
        lambda shop: (described(shop, "price"), recommended(shop, "POT")),
        ({"POT": 20, "MUG": 8, "TRAY": 9}, []),
    ),
    "restock-same-updated-at": (lambda shop: described(shop, "available"), {"POT": False, "MUG": True}),
    "shopify-apostrophe-sku": (
        lambda shop: (shop.items(), recommended(shop, "4001")),
        (["4001", "4002"], []),
    ),
    "shopify-blank-type-refused": (lambda shop: described(shop, "available"), {"POT": True, "MUG": False}),
    "shopify-consumer-vs-csv": (
        lambda shop: (
            shop.similar("901"),
            [item for item, _ in shop.neighbors("901")],
            shop.status()["catalogue"],
        ),
        ([], ["MUG"], {"ordered": 2, "known": 2}),
    ),
    "shopify-draft-served": (lambda shop: recommended(shop, "POT"), ["TRAY"]),
    "shopify-empty-sku-column-refused": (
        lambda shop: described(shop, "title"),
        {"boot": "Boot", "clog": "Clog"},
    ),
    "shopify-orders-no-email": (events, purchases("guest:#1", "MUG", "POT")),
    "shopify-shared-sku-refused": (lambda shop: described(shop, "available"), {"BOOT": False, "CLOG": True}),
    "shopify-some-skus": (
        lambda shop: described(shop, "available"),
        {"POT": True, "Mug": False, "Tray": True},
    ),
    "shopify-tip": (lambda shop: (shop.items(), recommended(shop, "POT")), (["POT"], [])),
    "shopify-variant-rows": (
        lambda shop: (
            shop.items(),
            [{name: shop.describe(f"APR-{size}")[name] for name in APRON} for size in "SML"],
        ),
        (["apron"], [APRON] * 3),
    ),
    "skipped-row-leaves-item": (lambda shop: (shop.items(), shop.status()["items"]), (["MUG", "POT"], 2)),
    "stock-one-odd-cell": (recommended, ["POT"]),
    "woo-backorder": (lambda shop: described(shop, "available"), {"POT": True, "MUG": True}),
    "woo-consumer-vs-csv": (
        lambda shop: (shop.similar("901"), [item for item, _ in shop.neighbors("901")]),
        ([], ["MUG"]),
    ),
    "woo-variations": (
        lambda shop: (
            [shop.describe("APR-S")[field] for field in ("categories", "price")],
            recommended(shop, categories="Kitchen"),
        ),
        ([["Kitchen > Linen"], 15], ["APR", "POT"]),
    ),
}


def run_import(store, *arguments):
    flags = ["import", *map(str, arguments), "--store", str(store)]
    return CliRunner().invoke(main, flags, catch_exceptions=False)


@pytest.mark.parametrize("folder", CASES)
def test_a_folder_of_exports_gives_its_right_result(shared_data, tmp_path, folder):
    for path in sorted((shared_data / "shop-exports" / folder).iterdir()):
        vendor = "shopify" if folder.startswith("shopify") else "woocommerce"
        result = run_import(tmp_path, path, *["--mapping", vendor] * (path.name == "orders.json"))
        assert result.exit_code == 0, result.output
    ask, right = CASES[folder]
    with streamcf.Recommender(tmp_path) as shop:
        assert ask(shop) == right


def test_an_xml_feed_is_refused_as_such(shared_data, tmp_path):
    result = run_import(tmp_path, shared_data / "shop-exports" / "merchant-xml" / "feed.xml")
    assert result.exit_code == 1 and "XML is not read" in result.stderr


def test_import_says_what_share_of_the_ordered_items_the_catalogue_knows(tmp_path):
    (tmp_path / "orders.csv").write_text("user,sku,title\nu,a,A\nu,b,B\nu,c,C\nu,d,D\n")
    (tmp_path / "products.csv").write_text("sku,name\na,A\nz,Z\n")
    printed = run_import(tmp_path / "store", tmp_path / "orders.csv", tmp_path / "products.csv").stdout
    assert "The catalogue knows 1 of 4 ordered items (25%)" in printed
    again = run_import(tmp_path / "store", tmp_path / "orders.csv", "--json").stdout
    assert json.loads(again)["catalogue"] == {"products": 5, "ordered": 4, "known": 1}
