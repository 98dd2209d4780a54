"""Each definition in consumers/, through a broker and `streamcf run`."""

import json
import re
import tomllib
from collections import Counter
from itertools import permutations
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner
from kafka import KafkaProducer

import streamcf
from streamcf.cli import main

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def consume(broker, tmp_path):
    """Sends messages to a topic of its own, runs a definition on it, and gives a reader of the store."""

    def consume(name, messages):
        config = tomllib.loads((ROOT / "consumers" / f"{name}.toml").read_text())
        topic, declared = broker.create_topic(), config["kafka"]["topics"]
        for section in (config["kafka"], *config.get("mappings", {}).values()):
            assert section["topics"] == declared
            section["topics"] = [topic]
        (tmp_path / "config.toml").write_text(tomli_w.dumps(config))
        with KafkaProducer(bootstrap_servers=broker.address) as producer:
            for message in messages:
                producer.send(topic, message if isinstance(message, bytes) else json.dumps(message).encode())
            producer.flush()
        flags = [
            "--config",
            tmp_path / "config.toml",
            "--brokers",
            broker.address,
            "--store",
            tmp_path / "store",
        ]
        result = CliRunner().invoke(
            main, ["run", "--until-caught-up", *map(str, flags)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        shop = streamcf.Recommender(tmp_path / "store")
        assert shop.rejected(5) == []
        return shop

    return consume


def totals(shop, user):
    """The quantities by type and item, as the store has them."""
    found = Counter()
    for event in shop.history(str(user)):
        found[event["type"], event["item"]] += event["value"]
    return {key: quantity for key, quantity in found.items() if quantity}


def bought(shop, user):
    """The net quantities, negative ones too, so that subtracting twice shows."""
    net = Counter()
    for (kind, item), quantity in totals(shop, user).items():
        net[item] += {"purchase": quantity, "return": -quantity}.get(kind, 0)
    return {item: quantity for item, quantity in net.items() if quantity}


def check_every_arrival_order(consume, name, stories):
    """A story gives an order's messages and what stays bought. Each permutation gets its own customer."""
    messages, expected = [], {}
    for story in stories:
        for order in permutations(range(len(story(0)[0]))):
            number = len(expected) + 1
            sent, kept = story(number)
            messages += [sent[at] for at in (*order, order[0])]  # the first is delivered again
            expected[number] = (story.__name__, kept)
    with consume(name, messages) as shop:
        assert {number: (title, bought(shop, number)) for number, (title, _) in expected.items()} == expected


def day(number):
    return f"2025-03-{number:02}T10:00:00"


def test_native_ratings_give_predictions(consume):
    ratings = [("a", "x", 5), ("a", "y", 4), ("b", "x", 1), ("b", "y", 2), ("c", "x", 5)]
    with consume(
        "ratings", [{"type": "rating", "user": u, "item": i, "value": v} for u, i, v in ratings]
    ) as shop:
        assert shop.predict("c", "y").score > 3  # the item's mean
        assert shop.predict("c", "y").source == "neighbors"


def test_native_purchases_give_similar_items(consume):
    with consume("purchases", [[{"type": "purchase", "user": "a", "item": item} for item in "xy"]]) as shop:
        assert [result.item for result in shop.similar("x")] == ["y"]


def shopify_refund(n):
    line = {"id": 50 + n, "quantity": 1, "line_item": {"id": 1, "product_id": 11}}
    return {"id": n, "order_id": n, "user_id": 999, "created_at": day(3), "refund_line_items": [line]}


def shopify_order(n, updated, current=(2, 1), **rest):
    lines = [{"id": 1, "product_id": 11, "quantity": 2}, {"id": 2, "product_id": 12, "quantity": 1}]
    lines = [line | {"current_quantity": current[at]} for at, line in enumerate(lines)] if current else lines
    tip = {"id": 3, "product_id": None, "quantity": 1}
    order = {"id": n, "customer": {"id": n}, "created_at": day(1), "updated_at": day(updated), "refunds": []}
    return order | {"line_items": [*lines, tip], "cancelled_at": None} | rest


def test_shopify_orders_count_once_in_any_arrival_order(consume):
    def refund_alone(n):
        return [shopify_order(n, 1), shopify_refund(n)], {"11": 1, "12": 1}

    def refund_and_update(n):
        updated = shopify_order(n, 3, (1, 1), refunds=[shopify_refund(n)])
        return [shopify_order(n, 1), shopify_refund(n), updated], {"11": 1, "12": 1}

    def refund_in_an_old_api_version(n):
        updated = shopify_order(n, 3, None, refunds=[shopify_refund(n)])
        return [shopify_order(n, 1, None), shopify_refund(n), updated], {"11": 1, "12": 1}

    def line_removed(n):
        return [shopify_order(n, 1), shopify_order(n, 2, (2, 0))], {"11": 2}

    def cancelled_and_refunded(n):
        cancelled = shopify_order(n, 3, None, refunds=[shopify_refund(n)], cancelled_at=day(3))
        return [shopify_order(n, 1, None), shopify_refund(n), cancelled], {}

    def cancelled_within_the_second(n):
        return [shopify_order(n, 1), shopify_order(n, 1, cancelled_at=day(1))], {}

    def a_test_order(n):
        return [shopify_order(n, 1, test=True)], {}

    def guest_becomes_customer(n):
        return [shopify_order(n, 1, customer=None), shopify_order(n, 2)], {"11": 2, "12": 1}

    def given_to_another_customer(n):
        return [shopify_order(n, 1), shopify_order(n, 2, customer={"id": 9000 + n})], {}

    stories = [
        refund_alone,
        refund_and_update,
        refund_in_an_old_api_version,
        line_removed,
        cancelled_and_refunded,
    ]
    stories += [a_test_order, cancelled_within_the_second, guest_becomes_customer, given_to_another_customer]
    check_every_arrival_order(consume, "shopify", stories)


def test_a_refund_is_dated_when_it_was_made_and_reaches_the_orders_customer(consume):
    with consume("shopify", [shopify_order(1, 1), shopify_refund(1) | {"created_at": day(20)}]) as shop:
        (refund,) = (event for event in shop.history("1") if event["type"] == "return")
    assert refund["time"].startswith("2025-03-20")


def test_a_shopify_order_is_dated_when_it_was_processed(consume):
    with consume("shopify", [shopify_order(1, 1, processed_at="2019-05-06T10:00:00Z")]) as shop:
        assert {event["time"][:10] for event in shop.history("1")} == {"2019-05-06"}


@pytest.mark.parametrize("orders", [[], [2]])
def test_shopifys_redaction_erases_the_customer_and_the_orders_that_it_names(consume, orders):
    customer = {"id": 1, "email": "ann@example.com"}
    exported = {"type": "purchase", "user": "ann@example.com", "item": "11", "time": day(1)}
    messages = [shopify_order(1, 1), shopify_order(2, 1, customer=None), shopify_order(3, 1), exported]
    messages += [
        {"shop_id": 9, "customer": {"id": 3}, "orders_requested": [3], "data_request": {"id": 5}},
        {"shop_id": 9, "customer": customer, "orders_to_redact": orders},
    ]
    with consume("shopify", messages) as shop:
        buyers = [user for user in ("1", "ann@example.com", "order:2", "3") if shop.history(user)]
        assert buyers == (["3"] if orders else ["order:2", "3"])


def woo_order(n, modified, status="processing", products=(11, 12, 13), **rest):
    lines = [{"id": product, "product_id": product, "quantity": product - 10} for product in products]
    order = {"id": n, "customer_id": n, "date_created_gmt": day(1), "date_modified_gmt": day(modified)}
    return order | {"status": status, "line_items": lines} | rest


def test_woocommerce_orders_count_once_in_any_arrival_order(consume):
    everything = {"11": 1, "12": 2, "13": 3}

    def unpaid(n):
        return [woo_order(n, 1, "pending")], {}

    def paid_within_the_second(n):
        return [woo_order(n, 1, "pending"), woo_order(n, 1), woo_order(n, 2, "completed")], everything

    def paid_after_failing(n):
        return [woo_order(n, 1, "failed"), woo_order(n, 2)], everything

    def lines_removed(n):
        return [woo_order(n, 1), woo_order(n, 2, products=[13])], {"13": 3}

    def edited_and_cancelled(n):
        return [woo_order(n, 1), woo_order(n, 2, products=[12]), woo_order(n, 3, "cancelled", [12])], {}

    def guest_becomes_customer(n):
        return [woo_order(n, 1, customer_id=0), woo_order(n, 2)], everything

    def back_to_pending(n):
        return [woo_order(n, 1), woo_order(n, 2, "pending")], {}

    def trashed(n):
        return [woo_order(n, 1), {"id": n}], {}

    def backdated_and_refunded(n):
        return [woo_order(n, 2), woo_order(n, 3, "refunded", date_created_gmt="2024-01-01T10:00:00")], {}

    def trashed_and_restored(n):
        trashed = {"id": n, "webhook": {"topic": "order.deleted", "time": day(2)}}
        restored = woo_order(n, 1, webhook={"topic": "order.restored", "time": day(3)})
        return [woo_order(n, 1), trashed, restored], everything

    stories = [
        backdated_and_refunded,
        trashed_and_restored,
        back_to_pending,
        trashed,
        unpaid,
        paid_within_the_second,
        paid_after_failing,
        lines_removed,
        edited_and_cancelled,
    ]
    check_every_arrival_order(consume, "woocommerce", [*stories, guest_becomes_customer])


def track(n, event, when, *products, **rest):
    lines = [{"product_id": product, "quantity": 1} for product in products]
    properties = {"order_id": f"o{n}"} | ({"products": lines} if lines else {})
    call = {
        "type": "track",
        "event": event,
        "userId": str(n),
        "messageId": f"{n}-{when}",
        "timestamp": day(when),
    }
    return call | {"properties": properties} | rest


def test_segment_orders_count_once_in_any_arrival_order(consume):
    def completed(n, **rest):
        return track(n, "Order Completed", 1, "a", "a", "b", **rest)

    def line_removed(n):
        return [completed(n), track(n, "Order Updated", 2, "b")], {"b": 1}

    def partly_refunded(n):
        return [completed(n), track(n, "Order Refunded", 2, "a")], {"a": 1, "b": 1}

    def wholly_refunded(n):
        return [completed(n), track(n, "Order Refunded", 2)], {}

    def cancelled_and_refunded(n):
        undone = [track(n, "Order Cancelled", 2, "a", "a", "b"), track(n, "Order Refunded", 3, "b", "a", "a")]
        return [completed(n), *undone], {}

    def guest_logs_in(n):
        identify = {"type": "identify", "userId": str(n), "anonymousId": f"g{n}", "timestamp": day(2)}
        return [completed(n, userId=None, anonymousId=f"g{n}"), identify], {"a": 2, "b": 1}

    def abandoned(n):
        return [track(n, "Order Updated", 1, "a", "b"), track(n, "Order Updated", 2, "a", "b")], {}

    def edited_during_checkout(n):
        return [track(n, "Order Updated", 1, "a", "b"), track(n, "Order Completed", 2, "a")], {"a": 1}

    stories = [abandoned, edited_during_checkout]
    stories += [line_removed, partly_refunded, wholly_refunded, cancelled_and_refunded, guest_logs_in]
    check_every_arrival_order(consume, "segment", stories)


def test_segments_delete_erases_the_user(consume):
    delete = {"type": "delete", "userId": "1", "messageId": "delete-1", "timestamp": day(2)}
    orders = [track(n, "Order Completed", 1, "a") for n in (1, 2)]
    with consume("segment", [*orders, delete]) as shop:
        assert (bought(shop, 1), bought(shop, 2)) == ({}, {"a": 1})


def test_a_segment_batch_gives_views_carts_and_ratings_and_ignores_other_calls(consume):
    properties = {"product_id": "a", "quantity": 2, "rating": "4"}
    names = ["Product Viewed", "Product Added", "Product Reviewed", "Products Searched"]
    calls = [track(1, name, at + 1, properties=properties) for at, name in enumerate(names)]
    with consume("segment", [{"batch": [*calls, {"type": "page"}], "sentAt": day(9)}] * 2) as shop:
        assert totals(shop, 1) == {("view", "a"): 1, ("cart", "a"): 2, ("rating", "a"): 4}


@pytest.mark.parametrize("names", [("order", "refund"), ("refund", "order")])
def test_shopifys_own_examples_give_three_purchases_and_two_returns(consume, shared_data, names):
    messages = [(shared_data / "shop-formats" / f"shopify-{name}.json").read_bytes() for name in names]
    with consume("shopify", messages * 2) as shop:
        assert totals(shop, 207119551) == {("purchase", "632910392"): 3, ("return", "632910392"): 2}
        assert shop.users() == ["207119551"]


def test_woocommerces_own_examples_give_a_guests_and_a_customers_basket(consume, shared_data):
    with consume(
        "woocommerce", [(shared_data / "shop-formats" / "woocommerce-orders.json").read_bytes()] * 2
    ) as shop:
        assert {user: bought(shop, user) for user in shop.users()} == {
            "order:727": {"93": 2, "22": 1},
            "26": {"87": 1, "34": 1},
        }


def test_the_manuals_example_is_imported_beside_a_writer_that_lacks_its_mapping(tmp_path):
    manual = (ROOT / "docs" / "consumers.md").read_text()
    for language in ("json", "toml"):
        (tmp_path / f"shop.{language}").write_text(re.search(f"```{language}\n(.*?)```", manual, re.S)[1])
    flags = [tmp_path / "shop.json", "--config", tmp_path / "shop.toml", "--store", tmp_path / "store"]
    with streamcf.Engine(tmp_path / "store") as writer:
        writer.start()
        assert CliRunner().invoke(main, ["import", "--mapping", "shop", *map(str, flags)]).exit_code == 0
    with streamcf.Recommender(tmp_path / "store") as shop:
        assert bought(shop, "u1") == {"85123A": 2}
