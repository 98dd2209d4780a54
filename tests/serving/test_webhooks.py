"""Two made-up shops, each from its CSV exports to its signed webhooks."""

import base64
import hashlib
import hmac
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from streamcf.cli import main

SECRET = "a shared secret"
HEADERS = {
    "shopify": ("X-Shopify-Topic", "X-Shopify-Hmac-Sha256"),
    "woocommerce": ("X-WC-Webhook-Topic", "X-WC-Webhook-Signature"),
}


@pytest.fixture
def open_shop(open_site, monkeypatch, tmp_path):
    """A served store with these exports imported, and a `send` for the vendor's webhooks."""

    def open_shop(vendor, *exports):
        monkeypatch.setenv(f"STREAMCF_{vendor.upper()}_SECRET", SECRET)
        site = open_site([])
        site.engine.start()
        for number, text in enumerate(exports):
            (path := tmp_path / f"{number}.csv").write_text(text)
            assert CliRunner().invoke(main, ["import", str(path), "--store", str(site.path)]).exit_code == 0

        def send(topic, message, secret=SECRET, **headers):
            body = json.dumps(message).encode()
            signature = base64.b64encode(hmac.new(secret.encode(), body, hashlib.sha256).digest()).decode()
            headers |= dict(zip(HEADERS[vendor], (topic, signature), strict=True))
            response = site.http.post(f"/v1/webhooks/{vendor}", content=body, headers=headers)
            if secret == SECRET:
                assert (response.status_code, response.json()["rejected"]) == (200, [])
                site.engine.compact()
            return response

        site.send = send
        return site

    return open_shop


def now():
    return datetime.now(UTC).isoformat()


def similar(site, item):
    """The neighbours that are on offer."""
    found = site.http.get("/v1/similar", params={"item": item}).json()["items"]
    return {each["item"] for each in found if each["source"] == "neighbors"}


def stored_bytes(site):
    return b"".join(path.read_bytes() for path in site.path.rglob("*") if path.is_file())


SHOPIFY_PRODUCTS = """\
Handle,Title,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Status
teapot,Teapot,Title,Default Title,POT,shopify,5,active
mug,Mug,Title,Default Title,,shopify,5,active
apron,Apron,Size,S,APR-S,shopify,5,active
apron,,,M,,shopify,5,
"""
SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Id
#1,ann@example.com,paid,2026-03-14 10:00:00 +0000,1,Teapot,POT,1
#1,ann@example.com,,2026-03-14 10:00:00 +0000,1,Mug,,
#2,bob@example.com,paid,2026-03-15 10:00:00 +0000,1,Apron - S,APR-S,2
"""


def shopify_product(number, title, *variants, **rest):
    listed = [
        {"id": number * 10 + at, "inventory_item_id": number * 100 + at, "title": name, "sku": sku}
        | {"inventory_quantity": stock, "inventory_policy": "deny", "price": "9.50"}
        for at, (name, sku, stock) in enumerate(variants)
    ]
    return {"id": number, "title": title, "status": "active", "updated_at": now(), "variants": listed} | rest


def test_a_shopify_shop_from_exports_to_webhooks(open_shop):
    site = open_shop("shopify", SHOPIFY_PRODUCTS, SHOPIFY_ORDERS)
    assert similar(site, "POT") == {"Mug"}

    lines = [
        {"id": 1, "product_id": 901, "sku": "POT", "name": "Teapot", "quantity": 1},
        {"id": 2, "product_id": 903, "sku": "", "name": "Apron - M", "quantity": 1},
    ]
    order = {"id": 3, "customer": {"id": 7}, "created_at": now(), "updated_at": now(), "line_items": lines}
    assert site.send("orders/create", order, secret="another").status_code == 401
    site.send("checkouts/create", order)
    assert similar(site, "POT") == {"Mug"}
    site.send("orders/create", order)
    assert similar(site, "POT") == similar(site, "901") == {"Mug", "apron"}

    site.send("products/update", shopify_product(903, "Apron", ("S", "APR-S", 0), ("M", None, 1)))
    assert similar(site, "POT") == {"Mug", "apron"}
    site.send("products/update", shopify_product(903, "Apron", ("S", "APR-S", 0)))  # size M was deleted
    assert similar(site, "POT") == {"Mug"}
    site.send("inventory_levels/update", {"inventory_item_id": 90300, "location_id": 1, "available": 4})
    site.send("inventory_levels/update", {"inventory_item_id": 555, "location_id": 1, "available": 4})
    assert {each.item for each in site.reader.recommend()} == {"POT", "Mug", "apron"}

    mug = shopify_product(902, "Mug", ("Default Title", None, 5))
    site.send("products/update", mug | {"status": "draft"})
    site.send("products/update", mug, **{"X-Shopify-Triggered-At": "2026-03-16T10:00:00.123456789Z"})
    assert similar(site, "POT") == {"apron"}  # the second was overtaken on its way
    site.send("products/update", mug)
    site.send("products/delete", {"id": 903})
    assert similar(site, "POT") == {"Mug"}

    site.send(
        "customers/redact", {"customer": {"id": 7, "email": "ann@example.com"}, "orders_to_redact": [1, 3]}
    )
    assert (site.reader.users(), similar(site, "POT")) == (["bob@example.com"], set())
    site.engine.purge()
    assert b"ann@example.com" not in stored_bytes(site)


WOOCOMMERCE_PRODUCTS = """\
ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Parent
901,simple,POT,Teapot,1,1,20,Kitchen > Pots,
902,simple,,Mug,1,1,8,Kitchen,
903,variable,APR,Apron,1,1,,Linen,
904,variation,,Apron - S,1,1,15,,APR
"""
WOOCOMMERCE_ORDERS = """\
order_id,customer_user,order_date,status,sku,quantity
1,7,2026-03-14,completed,POT,1
1,7,2026-03-14,completed,902,1
2,0,2026-03-15,completed,APR,1
"""


def test_a_woocommerce_shop_from_exports_to_webhooks(open_shop):
    site = open_shop("woocommerce", WOOCOMMERCE_ORDERS, WOOCOMMERCE_PRODUCTS)
    assert site.http.post("/v1/webhooks/woocommerce", data={"webhook_id": 4}).status_code == 200
    assert similar(site, "POT") == {"902"}

    lines = [
        {"product_id": 901, "sku": "POT", "name": "Teapot", "quantity": 1},
        {"product_id": 903, "variation_id": 904, "sku": "APR", "name": "Apron - S", "quantity": 1},
    ]
    order = {"id": 3, "status": "processing", "customer_id": 8, "line_items": lines}
    order |= {"date_created_gmt": now()[:19], "date_modified_gmt": now()[:19]}
    assert site.send("order.created", order, secret="another").status_code == 401
    site.send("order.created", order)
    assert similar(site, "POT") == similar(site, "901") == {"902", "APR"}
    site.send("order.deleted", {"id": 3})
    assert similar(site, "POT") == {"902"}
    site.send("order.restored", order)
    assert similar(site, "POT") == {"902", "APR"}

    size = {"id": 904, "parent_id": 903, "type": "variation", "status": "publish", "sku": "APR"}
    site.send("product.updated", size | {"stock_status": "outofstock"})
    assert similar(site, "POT") == {"902"}
    site.send("product.updated", size | {"stock_status": "onbackorder"})
    site.send("product.deleted", {"id": 902})
    assert similar(site, "POT") == {"APR"}
    pot = {"id": 901, "type": "simple", "name": "Big pot", "sku": "POT", "stock_status": "instock"}
    site.send("product.updated", pot | {"categories": [{"name": "Pots"}], "price": "18"})
    (found,) = site.reader.recommend(categories="Kitchen", fields=["title", "price"])
    assert (found.item, found.fields) == ("POT", {"title": "Big pot", "price": 18})

    site.send("customer.deleted", {"id": 7})
    site.send("customer.deleted", {"id": 8})
    assert (site.reader.users(), similar(site, "POT")) == (["guest:2"], set())


def test_a_body_that_cannot_be_read_is_rejected_without_its_personal_data(open_shop):
    site = open_shop("shopify")
    order = {
        "id": 1,
        "email": "ann@example.com",
        "updated_at": "soon",
        "line_items": [{"id": 1, "product_id": 2}],
    }
    with pytest.raises(AssertionError, match="soon"):
        site.send("orders/create", order)
    assert len(site.reader.rejected()) == 1 and b"ann@example.com" not in stored_bytes(site)
