import random
import statistics

import pytest
from reading import fields, read, written

from streamcf import InputError
from streamcf.files import EventFile, ReadOptions, delimited

SHOPIFY = """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at
#1,ann@example.com,paid,2025-01-15 17:41:00 -0500,1,Tin,T1,
#1,,,,2,Gift wrap,,
#2,,paid,2025-01-16 10:00:00 -0500,1,Tin,T1,
#2,,,,1,Mug,M1,
#3,bob@example.com,paid,2025-01-17 10:00:00 -0500,1,Tin,T1,2025-01-18 10:00:00 -0500
#3,bob@example.com,,2025-01-17 10:00:00 -0500,1,Mug,M1,
"""


def test_later_lines_of_an_order_take_its_fields(tmp_path):
    events, skipped = read(written(tmp_path, SHOPIFY), catalogue=False)
    assert [(event["user"], event.get("item") or event["into"], event["time"][:13]) for event in events] == [
        ("order:number:#1", "T1", "2025-01-15T22"),
        ("order:number:#1", "Gift wrap", "2025-01-15T22"),
        ("order:number:#2", "T1", "2025-01-16T15"),
        ("order:number:#2", "M1", "2025-01-16T15"),
        ("order:number:#1", "ann@example.com", "2025-01-15T22"),
        ("order:number:#2", "guest:#2", "2025-01-16T15"),
    ]
    assert skipped == [(line, "the order is cancelled or refunded") for line in (6, 7)]


def test_an_order_continues_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1024)
    text = "order_id,email,date,sku\n1,ann,2025-01-01,first\n" + "1,,,later\n" * 900
    assert set(fields(tmp_path, text, "user", "time", batch_rows=50)) == {("ann", "2025-01-01T00:00:00Z")}


def test_an_orders_lines_need_not_be_together(tmp_path):
    text = "order_id,email,date,sku\n1,,,a\n2,bob,2025-01-02,b\n1,ann,2025-01-01,c\n2,,,d\n"
    assert fields(tmp_path, text, "user") == ["ann", "bob", "ann", "bob"]


def test_guests_count_under_their_order_or_else_their_session(tmp_path):
    text = "customer_id,order_id,session_id,sku\n7,1,s,a\nNA,7,s,a\n,,s,a\n0,8,s,a\n"
    assert fields(tmp_path, text, "user", guest="0") == ["7", "guest:7", "guest:s", "guest:8"]


def test_other_spellings_of_event_types_are_understood(tmp_path):
    types = ["Purchase", "transaction", "add_to_cart", "Click", "Product Viewed", "refund", "wishlist"]
    text = "USER_ID,ITEM_ID,EVENT_TYPE,TIMESTAMP\n" + "".join(f"u,i,{each},1700000000\n" for each in types)
    events, [(line, cause)] = read(written(tmp_path, text))
    assert [event["type"] for event in events] == ["purchase", "purchase", "cart", "view", "view", "return"]
    assert line == 8
    assert "'wishlist'" in cause


def test_a_native_table_holds_every_type_of_event(tmp_path):
    text = (
        "type,user,item,value,into,title,id\nrating,u,a,4,,,\nmerge,g,,,u,,\nitem,,a,,,Tin,\nforget,x,,,,,\n"
    )
    assert fields(tmp_path, text, "type", "value", "into", "title") == [
        ("rating", 4, None, None),
        ("merge", None, "u", None),
        ("item", None, None, "Tin"),
        ("forget", None, None, None),
    ]


def test_id_names_an_event_only_among_the_native_columns(tmp_path):
    def keys(header):
        events, _ = read(written(tmp_path, f"{header}\npurchase,u,a,9\npurchase,u,b,9\n"), ids=True)
        return {event["id"] for event in events}

    assert (len(keys("type,user,item,id")), len(keys("event,email,sku,id"))) == (1, 2)


def test_identical_lines_each_count_and_an_overlapping_export_repeats_their_ids(tmp_path):
    def keys(lines):
        return [event["id"] for event in read(written(tmp_path, "user,item\n" + lines), ids=True)[0]]

    first, second = keys("u,a\nu,a\n"), keys("v,b\nu,a\nu,a\n")
    assert len(set(first)) == 2
    assert second[1:] == first


def test_a_type_column_of_product_types_is_passed_over(tmp_path):
    assert fields(tmp_path, "user,sku,Type,qty\nu,a,Kitchen,2\n", "type", "value") == [("purchase", 2)]


def test_a_catalogue_file_gives_item_events(tmp_path):
    text = (
        'ID,Name,Description,Category,Tags,Regular price,In stock?\n7,Tin,Red,"Pots, pans","a, b",$2.50,no\n'
    )
    events, skipped = read(written(tmp_path, text + "Total,,,,,2.5,\n"))
    del events[0]["time"]
    described = {"title": "Tin", "text": "Red", "categories": ["Pots, pans"], "tags": ["a", "b"]}
    assert events == [{"type": "item", "item": "7", **described, "price": 2.5, "available": False}]
    assert skipped == [(3, "the line holds totals")]


def test_an_items_price_is_the_median_of_its_paid_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1024)
    rng = random.Random(1)
    lines = [(rng.choice("abcdefg"), rng.randrange(12)) for _ in range(400)]
    text = "user,sku,price\n" + "".join(f"someone,{item},{price}\n" for item, price in lines)
    found = fields(tmp_path, text, "item", "price", batch_rows=50)[len(lines) :]
    assert dict(found) == {
        each: statistics.median_high(price for item, price in lines if item == each and price)
        for each in "abcdefg"
    }


def test_an_items_title_comes_from_its_latest_paid_line(tmp_path):
    text = (
        "user,sku,description,price,date\nu,a,New,2,2025-02-01\nu,a,Old,1,2025-01-01\nu,a,lost,0,2025-03-01\n"
    )
    assert fields(tmp_path, text, "title", "price")[3:] == [("New", 2)]


def test_movielens_style_files_need_no_header(tmp_path):
    assert fields(tmp_path, "1::0104257::7::1365029107\n", "type", "item", "value") == [
        ("rating", "0104257", 7)
    ]
    films = '01::"Up": Two (1913)::Crime|Drama\n02::Down (1999)::\n'
    assert fields(tmp_path, films, "title", "categories") == [
        ('"Up": Two (1913)', ["Crime", "Drama"]),
        ("Down (1999)", None),
    ]


@pytest.mark.parametrize(
    ("text", "message", "flags"),
    [
        (
            "1\t2\t3\t881250949\n",
            "--user 1 --item 2",
            {"type": "rating", "user": "1", "item": "2", "value": "3"},
        ),
        (
            "Kunde,Ware,Menge\n1,2,3\n",
            "--user and --item",
            {"user": "kunde", "item": "Ware", "value": "3", "type": "buy"},
        ),
        ("user,item,value\n1,2,3\n", "--type rating or --type purchase", {"type": "purchase"}),
        ("user,item,rating,qty\n1,2,5,3\n", "--type rating or --type purchase", {"type": "purchase"}),
        ("user,item,event,qty\n1,2,hover,3\n", "no known event type", {"type": "view"}),
    ],
)
def test_what_cannot_be_told_is_an_error_that_names_the_flags(tmp_path, text, message, flags):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, text))
    assert fields(tmp_path, text, "user", "item", "value", **flags) == [("1", "2", 3)]


def test_order_lines_with_an_unknown_customer_column_are_not_taken_for_a_catalogue(tmp_path):
    with pytest.raises(InputError, match="--user"):
        read(written(tmp_path, "Kunde,sku,description\n1,a,Tin\n2,a,Tin\n"))


def test_a_flag_that_names_no_column_lists_the_columns(tmp_path):
    with pytest.raises(InputError, match=r"--time 'when' is no column.*'user', 'item'"):
        read(written(tmp_path, "user,item\n1,2\n"), time="when")


def test_a_user_0_with_most_of_the_orders_is_asked_about(tmp_path):
    text = "customer_id,order_id,sku\n7,1,a\n" + "".join(f"0,{order},a\n" for order in range(2, 6))
    with pytest.raises(InputError, match="--guest 0"):
        fields(tmp_path, text, "user")
    assert set(fields(tmp_path, text, "user", guest="")) == {"7", "0"}


SHOPIFY_STOCK = """Variant SKU,Title,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy
a,A,shopify,3,deny
b,B,shopify,0,deny
c,C,,0,deny
d,D,shopify,-2,continue
e,E,,,
"""
BOTH = "ID,Name,In stock?,Stock\n1,A,1,0\n2,B,0,4\n3,C,,0\n"


@pytest.mark.parametrize(
    ("text", "stock", "available", "note"),
    [
        (
            'sku,name,Stock\na,A,"1,200"\nb,B,0\nc,C,-1\nd,D,\n',
            None,
            [True, False, False, None],
            "--stock ''",
        ),
        ("sku,Quantity in stock\na,In stock\nb,0.0\n", None, [True, False], "--stock ''"),
        (SHOPIFY_STOCK, None, [True, False, True, True, None], "--stock ''"),
        (BOTH, None, [True, False, None], "'In stock?' tells"),
        (BOTH, "Stock", [True, False, False], "--stock ''"),
        ("sku,name,inventory\na,A,0\nb,B,\n", None, [None, None], "with --stock 'inventory'"),
        ("sku,name,left\na,A,0\nb,B,\n", "left", [False, None], "--stock ''"),
        ("sku,name,stock\na,A,2\nb,B,glossy\n", None, [None, None], "more than counts"),
        ("sku,name,stock\na,A,2\na,A,0\n", None, [True], "--stock ''"),
        ("sku,name,stock\na,A,2\na,A,-5\nb,B,0\nb,B,0\n", None, [True, False], "--stock ''"),
        ("sku,name,stock\na,A,2\nb,B,0\n", "", [None, None], ""),
    ],
)
def test_stock_tells_what_is_available_unless_in_doubt(tmp_path, text, stock, available, note):
    assert fields(tmp_path, text, "type", "available", type="item", stock=stock) == [
        ("item", each) for each in available
    ]
    notes = EventFile(tmp_path / "file.csv", ReadOptions(type="item", stock=stock)).mapping.notes
    assert [note in each for each in notes] == [True] * bool(note)


def test_a_stock_list_is_a_catalogue(tmp_path):
    assert fields(tmp_path, "sku,stock\na,2\nb,0\n", "available") == [True, False]
    assert fields(tmp_path, "sku,stock\na,0\nb,0\n", "available", stock="stock") == [False, False]
