"""The Debezium definition, on the change events of tables that the test keeps."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import pytest
from topics import invoke, write_topic

from streamcf import Recommender

START = 1_767_225_600_000_000  # 2026-01-01, in microseconds
DEFINITION = files("streamcf") / "consumers" / "debezium.toml"


class Table:
    """Rows, and the messages that a connector sends about them, a few microseconds apart."""

    def __init__(self, name):
        self.name = name
        self.rows = {}
        self.messages = []

    def put(self, **row):
        before = self.rows.get(row["id"])
        self.rows[row["id"]] = (before or {}) | row
        self.send("u" if before else "c", before, self.rows[row["id"]])

    def delete(self, key):
        self.send("d", self.rows.pop(key), None)
        self.messages.append(None)  # the tombstone

    def snapshot(self):
        for row in self.rows.values():
            self.send("r", None, row)

    def send(self, op, before, after):
        seen = START + 86_400_000_000 + 7 * len(self.messages)
        source = {"connector": "postgresql", "table": self.name, "snapshot": str(op == "r").lower()}
        change = {"before": before, "after": after, "source": source, "op": op}
        change |= {"ts_ms": seen // 1000, "ts_us": seen}
        with_schema = {"schema": {"type": "struct", "name": "Envelope"}, "payload": change}
        self.messages.append(with_schema if len(self.messages) % 2 else change)


@pytest.fixture
def consume(broker, tmp_path):
    def consume(*tables):
        topics = [broker.create_topic() for _ in tables]
        for topic, table in zip(topics, tables, strict=True):
            write_topic(broker, topic, table.messages)
        flags = ("--config", DEFINITION, "--brokers", broker.address, "--topic", *topics, "--store", tmp_path)
        assert invoke("run", "--until-caught-up", *flags).exit_code == 0
        return Recommender(tmp_path)

    return consume


def line(key, order, customer, product, quantity=1):
    row = {"id": key, "order_id": order, "customer_id": customer, "product_id": product, "quantity": quantity}
    return row | {"unit_price": "12.50", "created_at": START + 123_456}


def test_purchases_equal_the_table_after_random_changes_and_snapshots(consume):
    table, draw = Table("order_lines"), random.Random(0)
    customers = {order: draw.choice([None, 71, 72, 73]) for order in range(1, 13)}
    for step in range(400):
        key, order = draw.randrange(1, 40), draw.choice(list(customers))
        if step % 150 == 100:
            table.snapshot()
        elif step % 25 == 0:
            customers[order] = draw.choice([71, 72, 73])
            for row in [row for row in table.rows.values() if row["order_id"] == order]:
                table.put(id=row["id"], customer_id=customers[order])
        elif key in table.rows and draw.random() < 0.3:
            table.delete(key)
        elif key in table.rows and draw.random() < 0.7:
            table.put(id=key, quantity=draw.randrange(1, 6))
        else:
            table.put(**line(key, order, customers[order], draw.randrange(1, 9), draw.randrange(1, 6)))
    expected, found = Counter(), Counter()
    for row in table.rows.values():
        expected[str(row["customer_id"] or f"order:{row['order_id']}"), str(row["product_id"])] += row[
            "quantity"
        ]
    with consume(table) as shop:
        assert shop.rejected() == []
        for user in shop.users():
            for event in shop.history(user):
                if event["type"] == "purchase":
                    found[user, event["item"]] += event["value"]
    assert +found == expected


def test_a_line_keeps_the_time_of_its_order_and_a_deletion_without_the_row_is_rejected(consume):
    table = Table("order_lines")
    table.put(**line(1, 10, 71, 5))
    table.send("d", {"id": 1, "order_id": 0, "product_id": 0, "quantity": 0, "created_at": 0}, None)
    with consume(table) as shop:
        [event] = [each for each in shop.history("71") if each["type"] == "purchase"]
        assert len(shop.rejected()) == 1
    assert abs(datetime.fromisoformat(event["time"]) - datetime(2026, 1, 1, tzinfo=UTC)) < timedelta(
        seconds=1
    )


def test_the_catalogue_follows_the_products_table(consume):
    table = Table("products")
    for key, stock in enumerate([3, 3, 3, None], 1):
        table.put(
            id=key, name=f"Mug {key}", description="Blue", category="Kitchen", price="4.20", stock=stock
        )
    table.put(id=1, name="Large mug", price="5.00", description="__debezium_unavailable_value")
    table.put(id=2, stock=0)
    table.delete(3)
    with consume(table) as shop:
        first = shop.describe("1")
        assert [shop.describe(str(key))["available"] for key in range(1, 5)] == [True, False, False, True]
    assert (first["title"], first["price"], first["text"]) == ("Large mug", 5.0, "Blue")
    assert list(first["categories"]) == ["Kitchen"]
