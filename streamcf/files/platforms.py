"""The exports that are recognised by their header. The first profile that fits is used."""

from streamcf.files.profile import BLANK, EventProfile, ProductProfile
from streamcf.files.vocabulary import CATALOGUE_COLUMNS, COLUMNS

EVENT_PROFILES = (
    EventProfile(
        name="Shopify orders",
        signature="lineitemname",
        # `Name` is the order's, such as #1001. Webhooks know the order by its `Id`.
        columns={"order": f"{COLUMNS['order']} name", "order id": "id", "else item": "lineitemname"},
        tip="Tip",
        webhooks=True,
    ),
    EventProfile(name="WooCommerce orders", signature="customeruser", guest="0", webhooks=True),
    EventProfile(
        name="WooCommerce orders (Advanced Order Export)",
        signature="ordernumber orderstatus itemcost",
        # `Item #` is a line's place in its order.
        columns={"item": "productid sku", "else item": "itemname productname name"},
        guest="0",
        webhooks=True,
    ),
    EventProfile(
        name="Google Analytics 4 events",
        signature="userpseudoid eventname",
        columns={"user": "userid", "else user": "userpseudoid", "type": "eventname"},
    ),
    EventProfile(
        name="Algolia events",
        signature="usertoken objectid eventtype",
        columns={
            "user": "authenticatedusertoken",
            "else user": "usertoken",
            "item": "objectid",
            "type": "eventsubtype",
            "else type": "eventtype",
        },
        types={"purchase": "conversion"},
    ),
    EventProfile(
        name="product reviews",
        signature="rating|stars|overall title text|body|review|reviewtext|reviewbody|parentasin "
        "asin|sku|productid|itemid",
        columns={"title": "producttitle productname"},  # a plain `title` is the review's headline
    ),
)

_SHOPIFY_OPTIONS = {
    f"option {number} {part}": f"option{number}{part}" for number in "123" for part in ("name", "value")
}
_WOOCOMMERCE_OPTIONS = {
    f"option {number} {part}": f"attribute{number}{spelled}"
    for number in range(1, 21)
    for part, spelled in (("name", "name"), ("values", "value"))
}

PRODUCT_PROFILES = (
    ProductProfile(
        name="Shopify inventory",
        signature="handle sku location|coo",
        columns={"item": "sku", "name": "title", "stock": "available onhand"}
        | {role: name for role, name in _SHOPIFY_OPTIONS.items() if role.endswith("value")},
        warehouses_after="coo",
    ),
    ProductProfile(
        name="Shopify products",
        signature="handle|urlhandle|variantsku "
        "option1value|variantsku|variantprice|publishedononlinestore|inventorytracker",
        columns={
            "item": "variantsku sku",
            "handle": "handle urlhandle",
            "title": "title",
            "text": "body bodyhtml description",
            "categories": "productcategory standardizedproducttype",
            "else categories": "type customproducttype",
            "tags": "tags",
            "price": "variantprice price",
            "image": "imagesrc productimageurl",
            "variant image": "variantimage variantimageurl",
            "attribute brand": "vendor",
            "stock": "variantinventoryqty inventoryquantity",
            "tracker": "variantinventorytracker inventorytracker",
            "policy": "variantinventorypolicy continuesellingwhenoutofstock",
            "status": "status",
            "published": "published publishedononlinestore",
            **_SHOPIFY_OPTIONS,
        },
        unpublished={"status": "draft archived unlisted", "published": "false"},
        unlimited={"tracker": BLANK, "policy": "continue true"},
        grouping="handle",
        complete=True,
        named_in_orders=True,
    ),
    ProductProfile(
        name="WooCommerce products",
        signature="id|sku type|parent|visibilityincatalog regularprice|visibilityincatalog",
        columns={
            "item": "sku",
            "else item": "id",
            "group": "parent",
            "title": "name",
            "text": "description",
            "else text": "shortdescription",
            "categories": "categories",
            "tags": "tags",
            "price": "regularprice",
            "sale price": "saleprice",
            "sale from": "datesalepricestarts",
            "sale until": "datesalepriceends",
            "images": "images",
            "url": "externalurl",
            "attribute brand": "brands",
            "available": "instock",
            "stock": "stock",
            "backorders": "backordersallowed",
            "published": "published",
            "visibility": "visibilityincatalog",
            **_WOOCOMMERCE_OPTIONS,
        },
        # 0 is private and 2 awaits review. -1 is a draft, which a variation only repeats from its parent.
        unpublished={"published": "0 2 false"},
        hidden={"published": "-1", "visibility": "hidden"},
        unlimited={"backorders": "1 notify"},
        complete=True,
        named_in_orders=True,
    ),
    ProductProfile(
        name="Magento products",
        signature="sku productonline|attributesetcode|storeviewcode|configurablevariations|isinstock",
        columns={
            "item": "sku",
            "translation": "storeviewcode",
            "variants": "configurablevariations",
            "title": "name",
            "text": "description",
            "else text": "shortdescription",
            "categories": "categories",
            "price": "price",
            "sale price": "specialprice",
            "sale from": "specialpricefromdate",
            "sale until": "specialpricetodate",
            "image": "baseimage",
            "attributes": "additionalattributes",
            "available": "isinstock",
            "stock": "qty",
            "backorders": "allowbackorders",
            "kind": "producttype",
            "status": "productonline",
            "visibility": "visibility",
        },
        unpublished={"status": "0 2"},
        hidden={"visibility": "notvisibleindividually"},
        unlimited={"kind": "bundle configurable grouped", "backorders": "1 2"},
        path_separator="/",
    ),
    ProductProfile(
        name="Magento stock sources",
        signature="sourcecode sku quantity",
        columns={"item": "sku", "stock": "quantity", "location": "sourcecode", "status": "status"},
        sold_out={"status": "0"},
    ),
    ProductProfile(
        name="PrestaShop combinations",
        signature="productid attribute value reference",
        columns={"item": "reference", "else item": "productid", "group": "productid", "stock": "quantity"},
    ),
    ProductProfile(
        name="PrestaShop products",
        signature="productid|id name pricetaxexcluded|pricetaxincluded|pricetaxexcludedorpricetaxincluded"
        "|reference active|status",
        columns={
            "item": "productid sku id",
            "else item": "reference",
            "title": "name",
            "text": "description",
            "else text": "summary shortdescription",
            "categories": "categories category",
            "tags": "tags",
            "price": "pricetaxincluded pricetaxexcluded pricetaxexcludedorpricetaxincluded price",
            "discount": "discountamount",
            "discount percent": "discountpercent",
            "sale from": "discountfrom",
            "sale until": "discountto",
            "images": "imageurls image",
            "attribute brand": "brand manufacturer",
            "stock": "quantity",
            "backorders": "actionwhenoutofstock outofstockaction outofstock",
            "status": "active status",
            "visibility": "visibility",
            "orderable": "availablefororder",
        },
        unpublished={"status": "0 false inactive disabled", "visibility": "none", "orderable": "0"},
        unlimited={"backorders": "1"},
    ),
    ProductProfile(
        name="merchant feed",
        signature="id availability link|imagelink|producttype|googleproductcategory|itemgroupid|saleprice",
        columns={
            "item": "sku",
            "else item": "id",
            "group": "itemgroupid",
            "title": "title name",
            "text": "description",
            "categories": "producttype",
            "else categories": "googleproductcategory",
            "price": "price",
            "sale price": "saleprice",
            "sale period": "salepriceeffectivedate",
            "url": "link",
            "image": "imagelink",
            "available": "availability",
            "status": "status",
            **{f"attribute {name}": name for name in ("brand", "color", "size", "gender", "condition")},
        },
        unpublished={"status": "archived"},
    ),
    ProductProfile(
        name="H&M articles",
        signature="articleid productcode prodname",
        columns={
            "item": "articleid",
            "title": "prodname",
            "text": "detaildesc",
            "categories": "producttypename",
            "attribute color": "colourgroupname",
        },
    ),
)

ANY_EVENTS = EventProfile(name="")
ANY_PRODUCTS = ProductProfile(
    name="",
    columns=CATALOGUE_COLUMNS,
    unpublished={
        "status": "draft archived inactive disabled hidden deleted discontinued unpublished false no",
        "active": "0 false no n f",
    },
)
