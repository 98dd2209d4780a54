"""An order that is both in a platform's export and in its webhooks, in every order of arrival."""

from collections import Counter
from itertools import permutations

import pytest
from click.testing import CliRunner

import streamcf
from streamcf.admin.verify import verify
from streamcf.cli import main
from streamcf.config.definitions import installed_mapping
from streamcf.evaluation import EventLog
from streamcf.events import kinds
from streamcf.events.parse import from_objects, to_objects
from streamcf.files import read_events
from streamcf.mappings.mapper import compile_mapping

MAPPERS = {name: compile_mapping(installed_mapping(name)) for name in ("shopify", "woocommerce")}
PLAIN = {"models": {"activity": {"signal": "activity", "similarity": "cosine", "score": "sum"}}}
BOTH = {"pot": 2, "mug": 1}


def day(number, hour=10):
    return f"2025-03-{number:02}T{hour:02}:00:00"


class Shop:
    """Order n has two of the product `pot{n}` and one of `mug{n}`. Its customer is n, or n@x.test."""

    def __init__(self, folder, vendor, config=PLAIN):
        self.folder, self.store, self._mapper = folder, folder / "store", MAPPERS[vendor]
        self.engine = streamcf.Engine(self.store, config)

    def batches(self, text):
        (path := self.folder / "orders.csv").write_text(text)
        return list(read_events(path))

    def take(self, message):
        """An export's text, or a webhook's body."""
        batches = self.batches(message) if isinstance(message, str) else [from_objects(self._mapper(message))]
        for batch in batches:
            assert self.engine.ingest_batch(batch).rejected == []

    def bought(self):
        """The net quantities by user and product, negative ones too."""
        self.engine.compact()
        net = Counter()
        with streamcf.Recommender(self.store) as reader:
            for user in reader.users():
                for event in reader.history(user):
                    sign = -1 if event["type"] == "return" else 1
                    net[user, event["item"].removeprefix("sku-")] += sign * event["value"]
        return {key: quantity for key, quantity in net.items() if quantity}


@pytest.fixture
def open_shop(tmp_path):
    shops = []
    yield lambda *arguments: shops.append(Shop(tmp_path, *arguments)) or shops[-1]
    for shop in shops:
        shop.engine.close()


def check_every_arrival_order(shop, stories):
    """A story gives an order's messages, who has it in the end, and what they keep of it."""
    runs, expected = [], {}
    for story in stories:
        for order in permutations(range(len(story(0)[0]))):
            number = len(runs) + 1
            messages, user, kept = story(number)
            runs.append([messages[at] for at in (*order, order[0])])  # the first is delivered again
            expected |= {(str(user), f"{item}{number}"): quantity for item, quantity in kept.items()}
    # Other customers keep the changes so few that the lists are mended, and not made afresh.
    shop.engine.ingest([{"type": "view", "user": f"v{at}", "item": "x", "value": 0} for at in range(9_000)])
    for step in range(max(map(len, runs))):
        for run in runs:
            for message in run[step : step + 1]:
                shop.take(message)
        shop.engine.compact()
    assert shop.bought() == expected
    with streamcf.Recommender(shop.store) as reader:
        assert set(reader.users()) == {user for user, _ in expected}
    shop.engine.purge()
    assert shop.bought() == expected
    shop.engine.close()
    assert verify(shop.store).differences == []


def shopify_export(n, with_id=True, guest=False):
    order_id, email = 5000 + n if with_id else "", "" if guest else f"{n}@x.test"
    return (
        "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Id\n"
        f"#{n},{email},paid,2025-03-01 05:00:00 -0500,2,Pot,sku-pot{n},{order_id}\n"
        f"#{n},,,,1,Mug,sku-mug{n},\n"
    )


def shopify_line(n, item, quantity):
    return {"id": item, "product_id": f"{item}{n}", "sku": f"sku-{item}{n}", "quantity": quantity}


def shopify_order(n, updated=1, kept=BOTH, **rest):
    lines = [shopify_line(n, item, BOTH[item]) | {"current_quantity": kept.get(item, 0)} for item in BOTH]
    order = {"id": 5000 + n, "name": f"#{n}", "customer": {"id": n}, "line_items": lines}
    return order | {"created_at": day(1), "updated_at": day(updated)} | rest


def shopify_refund(n, item="pot"):
    line = {"id": 70, "quantity": 1, "line_item": shopify_line(n, item, BOTH[item])}
    return {"id": 7, "order_id": 5000 + n, "created_at": day(3), "refund_line_items": [line]}


def redaction(n, orders):
    return {"customer": {"id": n, "email": f"{n}@x.test"}, "orders_to_redact": orders}


@pytest.mark.parametrize("with_id", [True, False])
def test_an_exported_shopify_order_gives_way_to_its_webhooks(open_shop, with_id):
    def export(n, **rest):
        return shopify_export(n, with_id, **rest)

    def only_exported(n):
        return [export(n)], f"{n}@x.test", BOTH

    def unchanged(n):
        return [export(n), shopify_order(n)], n, BOTH

    def line_removed(n):
        return [export(n), shopify_order(n, 2, {"pot": 2})], n, {"pot": 2}

    def cancelled(n):
        return [export(n), shopify_order(n, 2, cancelled_at=day(2))], n, {}

    def refunded(n):
        updated = shopify_order(n, 3, {"pot": 1, "mug": 1}, refunds=[shopify_refund(n)])
        return [export(n), shopify_refund(n), updated], n, {"pot": 1, "mug": 1}

    def of_a_guest(n):
        user = f"guest:#{n}" if with_id else f"order:{5000 + n}"
        return [export(n, guest=True), shopify_order(n, 2, {"mug": 1}, customer=None)], user, {"mug": 1}

    def redacted(n):
        return [export(n), shopify_order(n, 2), redaction(n, [])], n, {}

    def redacted_without_an_address(n):
        return [export(n, guest=True), shopify_order(n, customer=None), redaction(n, [5000 + n])], n, {}

    stories = [only_exported, unchanged, line_removed, cancelled, refunded, of_a_guest]
    check_every_arrival_order(open_shop("shopify"), [*stories, redacted, redacted_without_an_address])


def test_messages_that_name_only_the_orders_id_reach_an_exported_shopify_order(open_shop):
    def refund_alone(n):
        return [shopify_export(n), shopify_refund(n)], f"{n}@x.test", {"pot": 1, "mug": 1}

    def deleted(n):
        return [shopify_export(n), {"id": 5000 + n, "webhook": {"topic": "orders/delete"}}], n, {}

    def redacted(n):
        return [shopify_export(n, guest=True), redaction(n, [5000 + n])], n, {}

    check_every_arrival_order(open_shop("shopify"), [refund_alone, deleted, redacted])


def test_a_refund_alone_takes_the_exported_variant_out_of_the_lists(open_shop):
    shop = open_shop("shopify")
    for message, neighbors in ((shopify_export(1), 1), (shopify_refund(1, "mug"), 0)):
        shop.take(message)
        shop.engine.compact()
        with streamcf.Recommender(shop.store) as reader:
            assert sum(each.source == "neighbors" for each in reader.similar("sku-pot1")) == neighbors


@pytest.mark.parametrize("with_id", [True, False])
def test_a_redaction_removes_the_replaced_lines_and_the_address_from_the_store(open_shop, with_id):
    shop = open_shop("shopify")
    for message in (shopify_export(1, with_id), shopify_order(1, 2), redaction(1, [])):
        shop.take(message)
    shop.engine.purge()
    with streamcf.Recommender(shop.store) as reader:
        left = reader.user_data("order:5001" if with_id else "order:number:#1")["events"]
    assert {event["type"] for event in left} == {"merge"}
    assert not any(b"1@x.test" in path.read_bytes() for path in shop.store.rglob("*") if path.is_file())


def woo_export(n, by="id", customer=None, hour=10, refunded=False):
    header, order = (
        "order_id,order_number,customer_user,order_date,status,sku,quantity,price",
        f"{5000 + n},{n}",
    )
    if by == "number":
        header = "Item #,Order Number,Customer ID,Order Date,Order Status,SKU,Quantity (- Refund),Item Cost"
        order = f"1,{n}"
    start = f"{order},{n if customer is None else customer}"
    lines = [f"{start},{day(1, hour)},completed,sku-{item}{n},{BOTH[item]},5" for item in BOTH]
    return "\n".join([header, *lines, *[f"{start},{day(2)},completed,sku-pot{n},-1,5"] * refunded, ""])


def woo_order(n, modified=1, status="completed", kept=BOTH, **rest):
    lines = [{"product_id": f"{item}{n}", "sku": f"sku-{item}{n}", "quantity": kept[item]} for item in kept]
    order = {"id": 5000 + n, "number": str(n), "customer_id": n, "status": status, "line_items": lines}
    return order | {"date_created_gmt": day(1), "date_modified_gmt": day(modified)} | rest


@pytest.mark.parametrize("by", ["id", "number"])
def test_an_exported_woocommerce_order_gives_way_to_its_webhooks(open_shop, by):
    def only_exported(n):
        return [woo_export(n, by)], n, BOTH

    def exported_in_a_zone_ahead(n):
        return [woo_export(n, by, hour=20), woo_order(n)], n, BOTH

    def line_removed(n):
        return [woo_export(n, by, hour=5), woo_order(n), woo_order(n, 2, kept={"mug": 1})], n, {"mug": 1}

    def cancelled(n):
        return [woo_export(n, by, refunded=True), woo_order(n, 3, "cancelled")], n, {}

    def of_a_guest(n):
        messages = [woo_export(n, by, customer=0, hour=5), woo_order(n, 2, customer_id=0)]
        return messages, f"order:{5000 + n}", BOTH

    def guest_becomes_customer(n):
        return [woo_export(n, by, customer=0), woo_order(n, 2)], n, BOTH

    def customer_deleted(n):
        return (
            [woo_export(n, by, hour=20), woo_order(n), {"id": n, "webhook": {"topic": "customer.deleted"}}],
            n,
            {},
        )

    def trashed(n):
        return [woo_export(n), {"id": 5000 + n}], n, {}

    def partly_refunded_in_the_export_alone(n):
        return [woo_export(n, refunded=True), woo_order(n, 3)], n, {"pot": 1, "mug": 1}

    stories = [only_exported, exported_in_a_zone_ahead, line_removed, cancelled, of_a_guest]
    stories += [guest_becomes_customer, customer_deleted]
    stories += [trashed, partly_refunded_in_the_export_alone] if by == "id" else []
    check_every_arrival_order(open_shop("woocommerce"), stories)


def test_an_export_meets_its_webhooks_when_it_is_sent_as_messages(open_shop):
    shop = open_shop("shopify")
    shop.take(shopify_order(1, kept={"pot": 1}))
    for batch in shop.batches(shopify_export(1)) + shop.batches(shopify_export(2)):
        for event in to_objects(batch):
            shop.take(event)
    assert shop.bought() == {("1", "pot1"): 1, ("2@x.test", "pot2"): 2, ("2@x.test", "mug2"): 1}


def test_lines_count_once_however_they_were_filed_before(open_shop):
    shop = open_shop("shopify")
    lines = [event for batch in shop.batches(shopify_export(1)) for event in to_objects(batch)]
    # Format 1 has them under the customer, with the same identities and no order.
    shop.engine.ingest(
        [line | {"user": "1@x.test", "order": None, "version": None} for line in lines if "value" in line]
    )
    shop.take(shopify_export(1))
    shop.take(shopify_export(1, with_id=False))
    assert shop.bought() == {("1@x.test", "pot1"): 2, ("1@x.test", "mug1"): 1}


def test_a_later_export_cancels_an_order_and_undoing_it_brings_that_back(open_shop):
    shop = open_shop("shopify")
    shop.engine.start()
    others = shopify_export(2).partition("\n")[2]

    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--store", str(shop.store)])
        assert result.exit_code == 0, result.output
        return {user for user, _ in shop.bought()}

    for status, users in (("paid", {"1@x.test", "2@x.test"}), ("refunded", {"2@x.test"})):
        (path := shop.folder / f"{status}.csv").write_text(shopify_export(1).replace("paid", status) + others)
        assert run("import", path) == users
    assert run("undo", 2) == {"1@x.test", "2@x.test"}


def test_retention_drops_the_address_with_its_last_exported_order(open_shop):
    shop = open_shop("shopify", PLAIN | {"events": {"retention": "30d"}})
    shop.take(shopify_export(1))
    shop.take(shopify_export(2))
    shop.take(shopify_export(3).replace("3@x", "2@x").replace("2025-03", "2025-09"))
    assert {user for user, _ in shop.bought()} == {"2@x.test"}
    with streamcf.Recommender(shop.store) as reader:
        assert [event["into"] for event in reader.user_data("order:5001")["events"]] == [None]


def test_an_evaluation_sees_an_exports_lines_under_their_customer(open_shop):
    events = EventLog.in_time_order(open_shop("shopify").batches(shopify_export(1))).events
    assert events.user.take((events.kind != kinds.ITEM).nonzero()[0]).tolist() == ["1@x.test"] * 2
