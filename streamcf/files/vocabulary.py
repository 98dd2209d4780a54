"""The usual names of columns and event types, as `simplified` spells them, the likeliest first."""

import re
import unicodedata

from streamcf.events import kinds

COLUMNS = {
    "type": "eventtype type event eventname action actiontype interaction interactiontype behavior "
    "behaviortype behaviour feedbacktype activity",
    "user": "userid customerid user customer customeruser customerno customernumber customercode custid "
    "clientid householdid householdkey memberid membernumber buyerid shopperid visitorid reviewerid "
    "accountid uid client member buyer username email customeremail billingemail emailbilling "
    "emailaddress customername",
    "order": "orderid invoiceno invoice invoiceid invoicenumber ordernumber orderno order basketid "
    "basket transactionid receiptid receipt billno cartid",
    "session": "sessionid session usersession sessionkey anonymousid visitid",
    "item": "itemid productid item sku stockcode movieid productsku itemsku lineitemsku variantsku "
    "productcode itemcode articleid articlenumber articleno itemno itemnumber productno productnumber "
    "asin isbn ean upc barcode bookid gameid songid trackid videoid animeid businessid iid product "
    "article movie handle",
    "quantity": "quantity qty lineitemquantity itemquantity productquantity orderquantity "
    "quantityordered qtyordered quantitysold units unitssold count",
    "rating": "rating stars score starrating reviewscore userrating bookrating overall eventvalue",
    "value": "value",
    "time": "timestamp time datetime eventtime eventtimestamp invoicedate orderdate ordertime "
    "transactiontimestamp transactiondate transactiontime purchasedate purchasetime createdat "
    "datecreated orderedat purchasedat ratedat occurredat orderpurchasetimestamp unixreviewtime "
    "unixtimestamp unixtime eventdate reviewdate saledate date tdat ts created paidat updatedat",
    "id": "eventid",
    "into": "into",
    "target": "target",
    "status": "orderstatus financialstatus status",
    "cancelled": "cancelledat canceledat",
    "title": "title productname producttitle itemname itemtitle lineitemname movietitle booktitle "
    "productdescription itemdescription description",
    "categories": "categories category genres genre productcategory categoryname productcategories "
    "categorycode categoryl1 department",
    "price": "price unitprice lineitemprice itemprice productprice variantprice regularprice itemcost",
    "line type": "lineitemtype orderitemtype linetype itemtype",
}
# In a file with a row per item, `id` and `name` are the item's, and only a time of change is a time.
CATALOGUE_COLUMNS = {
    "item": f"{COLUMNS['item']} id",
    "group": "itemgroupid parentsku parentproductid parentid parent",
    "title": f"name {COLUMNS['title']}",
    "categories": COLUMNS["categories"],
    "price": COLUMNS["price"],
    "sale price": "saleprice specialprice",
    "tags": "tags tag labels keywords producttype",
    "text": "text description productdescription bodyhtml summary overview body",
    "url": "url producturl link permalink",
    "image": "image imageurl imagelink imagesrc",
    "attributes": "attributes",
    "attribute brand": "brand vendor manufacturer",
    "attribute color": "color colour",
    "attribute size": "size",
    "available": "available instock isavailable availability stockstatus",
    "stock": "stock stockquantity stockqty stocklevel quantityinstock qtyinstock unitsinstock inventory "
    "inventoryquantity inventoryqty variantinventoryqty quantityavailable availablequantity onhand "
    "quantityonhand qtyonhand quantity qty",
    "location": "warehouse location warehouseid locationid",
    "status": "status published",
    "active": "active isactive enabled visible",
    "time": "time timestamp",
    "edited": "updatedat modifiedat datemodified lastmodified",
}
# The ids by which orders may know an item, besides the one that its catalogue is read by.
ALIAS_COLUMNS = "itemid productid sku stockcode variantid articleid id"

EVENT_TYPES = {name: name for name in kinds.NAMES} | {
    spelling: name
    for name, spellings in {
        "purchase": "purchases purchased buy bought order orders ordered transaction sale ordercompleted "
        "checkoutcompleted purchasecomplete itempurchased productpurchased",
        "cart": "carts addtocart addedtocart addcart cartadd addtobasket addtobag basket productadded "
        "productaddedtocart",
        "view": "views viewed click clicks clicked pv pageview detailview detailpageview productview "
        "productviewed productclicked viewitem viewproduct itemview watch watched read play",
        "rating": "ratings rate rated review reviewed productreviewed",
        "return": "returns returned refund refunded orderrefunded",
        "item": "items catalogue catalog",
    }.items()
    for spelling in spellings.split()
}

TOTALS = ["total", "totals", "total:", "grand total", "subtotal", "sum"]
NOT_SOLD = {"cancelled", "canceled", "voided", "refunded", "failed", "trash"}
NOT_PRODUCTS = {"shipping", "shippingline", "fee", "tax", "tip", "coupon", "discount"}  # kinds of order line
# The whole id or title of a line that charges for something else than a product.
CHARGE = (
    r"(?i)^(tip|gratuity|(dotcom )?postage( (and|&) pack(ag)?ing)?|(next day )?carriage|shipping|freight"
    r"|shipping (and|&) handling|(shipping|delivery|handling|service|bank)[ _-](charge|cost)s?"
    r"|([a-z]+[ _-]){0,2}(fees?|surcharge))$"
)
NULLS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "None", "\\N"]
_IN_STOCK = (
    "true yes y t instock available onbackorder backorder preorder availablefororder lowstock "
    "limitedavailability buildtoorder"
)
_SOLD_OUT = "false no n f outofstock unavailable notavailable soldout discontinued notstocked"
FLAGS = dict.fromkeys(_IN_STOCK.split(), True) | dict.fromkeys(_SOLD_OUT.split(), False)


def simplified(name: str) -> str:
    """A name without case, spaces, punctuation or a bracketed remark: "Unit Price (£)" is "unitprice"."""
    plain = unicodedata.normalize("NFKC", name[:200]).casefold().removeprefix("g:")  # a feed's "g:id"
    return re.sub(r"(?<=\w)\s*[(\[:].*|[\W_]", "", plain)
