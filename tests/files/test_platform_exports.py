"""The platforms' exports, as the `item` and other events that they give."""

import pytest
from reading import fields, read, written

from streamcf import InputError
from streamcf.files import EventFile


def products(folder, text, **options):
    """The events of a catalogue by item, where each has one and no line is skipped."""
    events, skipped = read(written(folder, text), **options)
    by_item = {event["item"]: event for event in events}
    assert (skipped, len(by_item)) == ([], len(events))
    return by_item


def column(by_item, field):
    return {item: event.get(field) for item, event in by_item.items()}


SHOPIFY_ROWS = """\
apron,Apron,Linen,Acme,Uncategorized,Cloth,"a, b",true,Size,S,Colour,Red,APR-S,shopify,0,deny,20,a.jpg,,active
apron,,,,,,,,,M,,Red,,shopify,4,deny,18,b.jpg,m.jpg,
apron,,,,,,,,,,,,,,,,,c.jpg,,
pot,Teapot,,,Home > Kitchen,Ware,,true,Title,Default Title,,,'0401,shopify,0,continue,30,,,active
card,Card,,,,,,TRUE,Title,Default Title,,,,,0,deny,5,,,active
mug,Mug,,,,,,true,Title,Default Title,,,MUG,shopify,-1,deny,8,,,active
jug,Jug,,,,,,true,Title,Default Title,,,JUG,shopify,9,deny,8,,,draft
"""
SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,"
    "Option2 Name,Option2 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,"
    "Variant Inventory Policy,Variant Price,Image Src,Variant Image,Status\n",
    "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,Option1 name,"
    "Option1 value,Option2 name,Option2 value,SKU,Inventory tracker,Inventory quantity,"
    "Continue selling when out of stock,Price,Product image URL,Variant image URL,Status\n",
]


@pytest.mark.parametrize("header", SHOPIFY_HEADERS, ids=["classic", "new"])
@pytest.mark.parametrize("step", [1, -1], ids=["as exported", "reversed"])
def test_shopify_rows_make_up_products_and_variants(tmp_path, header, step):
    found = products(tmp_path, header + "".join(SHOPIFY_ROWS.splitlines(keepends=True)[::step]))
    shown = ("group", "available", "price", "image", "aliases")
    assert {item: tuple(map(event.get, shown)) for item, event in found.items()} == {
        "APR-S": ("apron", False, 20, None, ["Apron - S / Red"]),
        "Apron - M / Red": ("apron", True, 18, "m.jpg", None),
        "apron": ("apron", True, None, "a.jpg", ["Apron"]),
        "0401": ("0401", True, 30, None, ["Teapot", "pot"]),
        "Card": ("Card", True, 5, None, ["card"]),
        "MUG": ("MUG", False, 8, None, ["Mug", "mug"]),
        "JUG": ("JUG", False, 8, None, ["Jug", "jug"]),
    }
    assert found["Apron - M / Red"]["attributes"] == {"size": "M", "colour": "Red"}
    assert [
        found["apron"][field] for field in ("title", "text", "categories", "tags", "url", "attributes")
    ] == [
        *("Apron", "Linen", ["Cloth"], ["a", "b"], "/products/apron"),
        {"brand": "Acme"},
    ]


def test_a_draft_that_copies_a_sku_does_not_hide_the_product_on_sale(tmp_path):
    text = "Handle,Title,Variant SKU,Variant Inventory Qty,Status\nmug,Mug,M,3,active\ncopy,Copy,M,0,draft\n"
    (mug,) = products(tmp_path, text).values()
    assert (mug["title"], mug["available"]) == ("Mug", True)


def test_a_name_that_two_products_share_is_an_alias_of_neither(tmp_path):
    found = products(tmp_path, "Handle,Title,Variant SKU\nmug,Mug,M1\nmug-2,Mug,M2\n")
    assert column(found, "aliases") == {"M1": ["mug"], "M2": ["mug-2"]}


@pytest.mark.parametrize(
    "text",
    [
        "Handle,Title,Option1 Value,SKU,COO,Location,Available (not editable)\n"
        "a,Apron,S,,,Shop,0\na,Apron,S,,,Depot,2\nm,Mug,Default Title,M,,Shop,0\n"
        "m,Mug,Default Title,M,,Depot,not stocked\n",
        "Handle,Title,Option1 Value,SKU,COO,Shop,Depot\n"
        "a,Apron,S,,,0,2\nm,Mug,Default Title,M,,0,not stocked\n",
    ],
    ids=["a row per location", "a column per location"],
)
def test_shopify_inventory_is_added_up_over_locations(tmp_path, text):
    assert column(products(tmp_path, text), "available") == {"Apron - S": True, "M": False}


def test_woocommerce_variations_find_their_parent_and_sales_keep_to_their_dates(tmp_path):
    text = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Date sale price ends,In stock?,Sale price,Regular price,\
Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)
2,variation,,Apron - S,1,visible,2099-01-01 23:59:59,backorder,15,20,,,id:1,Size,S
1,variable,,Apron,1,visible,,1,,,"Home > Cloth, Pots\\, pans","a.jpg, b.jpg",,Size,"S, M"
3,variation,A-M,Apron - M,0,visible,2020-01-01 23:59:59,1,10,20,,,id:1,Size,M
4,simple,NEW,New,'-1,visible,,1,,5,,,,,
5,"simple, virtual",4,Secret,1,hidden,,1,,5,,,,,
"""
    found = products(tmp_path, text)
    shown = ("group", "available", "price", "aliases")
    assert {item: tuple(map(event.get, shown)) for item, event in found.items()} == {
        "2": ("1", True, 15, ["Apron - S"]),
        "A-M": ("1", False, 20, ["3", "Apron - M"]),
        "1": ("1", True, None, ["Apron"]),
        "NEW": ("NEW", False, 5, ["New"]),  # its ID is another product's SKU
        "4": ("4", False, 5, ["5", "Secret"]),
    }
    assert (found["1"]["categories"], found["1"]["image"]) == (["Home > Cloth", "Pots, pans"], "a.jpg")
    assert (found["2"]["attributes"], found["1"]["attributes"]) == ({"size": "S"}, {"size": ["S", "M"]})


MAGENTO = """\
sku,store_view_code,product_type,categories,name,product_online,visibility,price,special_price,\
special_price_to_date,additional_attributes,qty,is_in_stock,configurable_variations
T-S,,simple,,Tee S,1,Not Visible Individually,20,15,{until},"color=Red,fit=Slim|Tall",3,1,
T-M,,simple,,Tee M,1,Not Visible Individually,20,,,,0,0,
TEE,,configurable,"Shop/Tops,Shop/Sale",Tee,1,"Catalog, Search",,,,,0,1,"sku=T-S,size=S|sku=T-M,size=M"
TEE,de,configurable,,Hemd,2,,,,,,,,
PART,,simple,,Part,1,Not Visible Individually,2,,,,9,1,
"""


def test_magento_children_are_variants_and_store_views_change_nothing(tmp_path):
    found = products(tmp_path, MAGENTO.format(until="3/4/21"))
    shown = ("group", "available", "price", "title")
    assert {item: tuple(map(event.get, shown)) for item, event in found.items()} == {
        "T-S": ("TEE", True, 20, "Tee S"),
        "T-M": ("TEE", False, 20, "Tee M"),
        "TEE": (None, True, None, "Tee"),
        "PART": (None, False, 2, "Part"),
    }
    assert found["TEE"]["categories"] == ["Shop > Tops", "Shop > Sale"]
    assert found["T-S"]["attributes"] == {"color": "Red", "fit": ["Slim", "Tall"]}


def test_an_ambiguous_end_of_a_sale_is_asked_about_only_if_it_matters(tmp_path, monkeypatch):
    monkeypatch.setattr("streamcf.files.product_table.time.time_ns", lambda: 1_616_000_000 * 10**9)
    text = MAGENTO.format(until="3/4/21")  # it is now 17 March 2021
    with pytest.raises(InputError, match="--date-order"):
        products(tmp_path, text)
    assert products(tmp_path, text, date_order="dmy")["T-S"]["price"] == 15
    assert products(tmp_path, text, date_order="mdy")["T-S"]["price"] == 20


def test_magento_sources_are_added_up(tmp_path):
    text = "source_code,sku,status,quantity\nx,A,1,0\ny,A,1,2\nx,B,0,5\ny,B,1,0\n"
    assert column(products(tmp_path, text), "available") == {"A": True, "B": False}


def test_prestashop_discounts_backorders_and_references(tmp_path):
    text = """\
Product ID;Active (0/1);Name *;Price tax excluded;Discount amount;Discount percent;\
Discount to (yyyy-mm-dd);Reference #;Quantity;Unit price;Out of stock action
1;1;Pot;20,50;;10;0000-00-00;POT;5;99;2
2;1;Mug;8;2;;2020-01-01;MUG;0;;1
3;1;Jug;9;1;;;;0;;0
"""
    shown = ("item", "price", "available", "aliases")
    assert fields(tmp_path, text, *shown) == [
        ("1", 18.45, True, ["POT"]),
        ("2", 8, True, ["MUG"]),
        ("3", 8, False, None),
    ]


def test_a_merchant_feed_with_prefixed_names(tmp_path):
    text = """\
g:id,g:item_group_id,g:title,g:availability,g:price,g:sale_price,g:sale_price_effective_date,g:link,g:brand
S,TEE,Tee,preorder,20.00 EUR,15.00 EUR,2020-02-24T13:00-0800/2099-02-28T15:30-0800,https://x.test/t,Acme
M,TEE,Tee,out of stock,20.00 EUR,15.00 EUR,2098-02-24T13:00-0800/2099-02-28T15:30-0800,https://x.test/t,
"""
    assert fields(tmp_path, text, "item", "group", "available", "price", "url", "attributes") == [
        ("S", "TEE", True, 15, "https://x.test/t", {"brand": "Acme"}),
        ("M", "TEE", False, 20, "https://x.test/t", None),
    ]
    assert EventFile(tmp_path / "file.csv").mapping.profile == "merchant feed"


def test_any_catalogue_is_known_by_each_of_its_ids(tmp_path):
    assert fields(tmp_path, "id,sku,name\n1,A,Pot\n2,B,Mug\n", "item", "aliases") == [
        ("A", ["1"]),
        ("B", ["2"]),
    ]
    variants = "product_id,sku,name\n1,A-S,Apron\n1,A-M,Apron\n"
    assert fields(tmp_path, variants, "item", "group") == [("A-S", "1"), ("A-M", "1")]


@pytest.mark.parametrize(
    ("cell", "available"),
    [("-1", False), ("0.0", False), ("(2)", False), ("0.5", True), ("1.0", True), ("12", True)],
)
def test_a_count_under_available_is_read_by_its_sign(tmp_path, cell, available):
    assert fields(tmp_path, f"sku,available\na,{cell}\n", "available") == [available]


def test_one_odd_cell_loses_its_own_row_and_not_the_stock_column(tmp_path):
    events, skipped = read(written(tmp_path, "sku,stock\n,-\na,5\nb,0\nc,?\n"))
    assert [event["available"] for event in events] == [True, False]
    assert [line for line, _ in skipped] == [2, 5]


def test_order_lines_carry_shopifys_order_id_and_leave_out_tips(tmp_path):
    text = """\
Name,Email,Created at,Lineitem name,Lineitem price,Lineitem sku,Id
#1,a@x.test,2026-03-14,Pot,20,POT,5550000001
#1,,,Tip,2,,
#1,,,Tip,3,CUE-TIP,
#2,,2026-03-15,Pot,n/a,POT,5.55E+12
"""
    events, skipped = read(written(tmp_path, text), catalogue=False)
    assert [tuple(map(event.get, ("user", "item", "order", "price", "into"))) for event in events] == [
        ("order:5550000001", "POT", "5550000001", 20, None),
        ("order:5550000001", "CUE-TIP", "5550000001", 3, None),
        ("order:number:#2", "POT", "#2", None, None),
        ("order:5550000001", None, None, None, "a@x.test"),
        ("order:number:#2", None, None, None, "guest:#2"),
    ]
    assert skipped == [(3, "the line is a tip, postage or a fee")]


def test_postage_and_fees_are_skipped_by_their_kind_or_else_never_offered(tmp_path):
    events, skipped = read(written(tmp_path, "user,sku,type,qty\nu,a,line_item,1\nu,dhl,shipping,1\n"))
    assert (len(events), len(skipped)) == (1, 1)
    titles = ["POSTAGE", "Payment fee", "Shipping box", "Toffee", "Postage stamp"]
    text = "user,sku,description\n" + "".join(f"u,{at},{title}\n" for at, title in enumerate(titles))
    assert fields(tmp_path, text, "available")[5:] == [False, False, None, None, None]
    assert fields(tmp_path, "user,sku\nu,SHIPPING\nu,a\n", "item", "available")[2:] == [("SHIPPING", False)]


def test_algolia_prefers_the_logged_in_user_and_the_finer_type(tmp_path):
    text = "userToken,authenticatedUserToken,objectID,eventType,eventSubtype\n"
    text += "t,,a,click,\nt,u,a,conversion,addToCart\n"
    assert fields(tmp_path, text, "user", "type") == [("t", "view"), ("u", "cart")]


def test_a_line_keeps_the_identity_that_earlier_releases_gave_it(tmp_path):
    text = "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Id\n"
    events, _ = read(written(tmp_path, text + "#1,a@x.test,2026-03-14,2,Pot,20,POT,55\n"), ids=True)
    assert events[0]["id"] == "#21dd84904fd9919e"


def test_an_orders_id_and_status_reach_lines_that_sorting_has_parted(tmp_path):
    text = "Name,Financial Status,Created at,Lineitem name,Id\n#1,,2026-03-14,A,\n#2,,2026-03-14,A,\n\n"
    events, skipped = read(written(tmp_path, text + "#1,paid,2026-03-14,B,51\n#2,refunded,2026-03-14,B,52\n"))
    assert [event["order"] for event in events if event["type"] == "purchase"] == ["51", "51"]
    assert [line for line, _ in skipped] == [3, 6]


def test_variants_keep_their_names_when_the_row_with_the_title_is_skipped(tmp_path):
    text = "Handle,Title,Option1 Value,Variant Price\napron,Apron,S,#REF!\napron,,M,5\n"
    events, [(line, _)] = read(written(tmp_path, text))
    assert ([event["item"] for event in events], line) == (["Apron - M", "apron"], 2)


def test_a_file_that_only_resembles_a_platforms_keeps_its_usual_columns(tmp_path):
    text = "sku,title,category,is_in_stock\na,Pot,Kitchen,0\n"
    assert fields(tmp_path, text, "title", "categories", "available") == [("Pot", ["Kitchen"], False)]


def test_a_catalogue_may_use_the_names_of_an_events_fields(tmp_path):
    text = 'item,group,aliases,attributes\nS,p,x|y,"{""weight"": 2}"\nM,p,,\n'
    found = fields(tmp_path, text, "group", "aliases", "attributes")
    assert found == [("p", ["x", "y"], {"weight": 2}), ("p", None, None)]
