"""Records in a schema registry's framing, against a registry that the test serves."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO
from types import SimpleNamespace

import fastavro
import pytest
from topics import (
    ListSink,
    basic,
    catch_up,
    encode,
    invoke,
    json_service,
    pairs,
    purchases,
    read_topic,
    step_until,
    write_topic,
)

from streamcf.config.kafka import KafkaConfig
from streamcf.events.parse import Records
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import KafkaFailure
from streamcf.kafka.registry import SchemaRegistry
from streamcf.kafka.settings import Flags

from broker import SECRET


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


PURCHASE = record("Purchase", type="string", user="string", item="string")
LINE = record("shop.Line", price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2})
ORDER = record("Order", line=["null", "shop.Line"], at={"type": "long", "logicalType": "timestamp-micros"})
JSON, AVRO, PROTOBUF, NESTED, BROKEN, ABSENT = range(1, 7)
ANSWERS = {
    f"/schemas/ids/{JSON}": {"schemaType": "JSON", "schema": "{}"},
    f"/schemas/ids/{AVRO}": {"schema": json.dumps(PURCHASE)},
    f"/schemas/ids/{PROTOBUF}": {"schemaType": "PROTOBUF", "schema": "message Purchase {}"},
    f"/schemas/ids/{NESTED}": {
        "schema": json.dumps(ORDER),
        "references": [{"name": "shop.Line", "subject": "shop/line", "version": 3}],
    },
    "/subjects/shop%2Fline/versions/3": {"schema": json.dumps(LINE)},
    f"/schemas/ids/{BROKEN}": {"schema": json.dumps(ORDER)},
}


def framed(schema_id, data):
    return b"\0" + schema_id.to_bytes(4) + data


def avro(value, schema=PURCHASE, schema_id=AVRO):
    fastavro.schemaless_writer(data := BytesIO(), schema, value)
    return framed(schema_id, data.getvalue())


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("STREAMCF_REGISTRY_USERNAME", "shop")
    monkeypatch.setenv("STREAMCF_REGISTRY_PASSWORD", SECRET)
    state = SimpleNamespace(asked=[], down=False)

    def answer(path, authorization, _):
        state.asked.append(path)
        if state.down or authorization != basic("shop", SECRET):
            return 503 if state.down else 401, {}
        return (200, ANSWERS[path]) if path in ANSWERS else (404, {"error_code": 40403})

    with json_service(answer) as state.url:
        yield state


def unframe(url, *payloads):
    places = range(len(payloads))
    part = Records("orders", 0, "orders/0", places, places, payloads)
    readable, rejected = SchemaRegistry(KafkaConfig(schema_registry=url)).unframe(part)
    return [json.loads(each) for each in readable.payloads], [each.cause for each in rejected]


def test_json_schema_records_need_no_registry(broker):
    topic, sink = broker.create_topic(), ListSink()
    write_topic(broker, topic, [framed(JSON, encode(event)) for event in purchases(5)] + purchases(2, 1))
    catch_up(sink, broker, topic)
    assert sink.pairs == pairs(purchases(5) + purchases(2, 1))


def test_avro_is_read_with_each_schema_fetched_once_and_a_stray_record_is_a_dead_letter(broker, registry):
    topic, dead = broker.create_topic(), broker.create_topic()
    stray = framed(PROTOBUF, b"\0\x0a\x03ann")
    write_topic(broker, topic, [stray, *map(avro, purchases(50)), framed(JSON, encode(purchases(1, 1)))])
    sink = ListSink({"kafka": {"schema_registry": registry.url, "dead_letter_topic": dead}})
    assert catch_up(sink, broker, topic).totals.rejected == 1
    assert sink.pairs == pairs(purchases(50) + purchases(1, 1))
    assert len(registry.asked) == 3
    [letter] = read_topic(broker, dead)
    assert letter.value == stray and b"is Protobuf" in dict(letter.headers)["streamcf.cause"]


def test_referenced_schemas_decimals_and_times_become_plain_json(registry):
    fastavro.parse_schema(LINE, named := {})
    order = {"line": {"price": Decimal("12.50")}, "at": datetime(2026, 3, 1, 10, 0, 0, 7, UTC)}
    found = unframe(registry.url, avro(order, fastavro.parse_schema(ORDER, named), NESTED))
    assert found == ([{"line": {"price": 12.5}, "at": "2026-03-01T10:00:00.000007Z"}], [])


def test_each_unreadable_record_is_rejected_with_its_own_cause(registry):
    sound = avro(purchases(1)[0])
    payloads = sound[:-1], sound + b"!", framed(ABSENT, b""), framed(ABSENT, b""), framed(BROKEN, b""), sound
    events, causes = unframe(registry.url, *payloads)
    assert events == purchases(1)
    expected = ["not follow its Avro"] * 2 + ["no schema 6"] * 2 + ["schema 5 is invalid"]
    assert all(part in cause for part, cause in zip(expected, causes, strict=True))
    assert len(registry.asked) == 3


def test_random_bytes_are_rejected_or_read_but_never_raise(registry):
    draw = random.Random(0)
    payloads = [framed(draw.choice([AVRO, NESTED]), draw.randbytes(draw.randrange(24))) for _ in range(3000)]
    events, causes = unframe(registry.url, *payloads)
    assert len(events) + len(causes) == 3000 and len(causes) > 2900


@pytest.mark.parametrize(
    ("payload", "named", "message"),
    [
        (avro(purchases(1)[0]), False, "Avro needs `schema_registry`"),
        (framed(PROTOBUF, b"\0\x0a\x03ann"), True, "Protobuf, which is not supported"),
    ],
    ids=["avro", "protobuf"],
)
def test_a_topic_that_cannot_be_decoded_stops_the_run_at_its_first_offset(
    broker, registry, tmp_path, payload, named, message
):
    topic = broker.create_topic()
    write_topic(broker, topic, [payload] * 3)
    (tmp_path / "shop.toml").write_text(f'[kafka]\nschema_registry = "{registry.url}"\n')
    flags = ["--brokers", broker.address, "--topic", topic, "--store", tmp_path / "store"]
    settings = ["--config", tmp_path / "shop.toml"]
    result = invoke("run", "--until-caught-up", *flags, *settings * named)
    assert result.exit_code == 1 and message in result.stderr and "offset 0" in result.stderr
    write_topic(broker, topic, purchases(1))
    assert "after 4 records" in invoke("run", "--until-caught-up", *flags, *settings).stdout


def test_a_registry_that_is_down_is_waited_for_and_nothing_is_skipped(broker, registry):
    topic, sink = broker.create_topic(), ListSink({"kafka": {"schema_registry": registry.url}})
    write_topic(broker, topic, map(avro, purchases(5)))
    registry.down = True
    consumer = Consumer(sink, Flags(broker.address, [topic]))
    steps = consumer.follow()
    step_until(steps, lambda: len(registry.asked) >= 2)
    assert consumer.progress.known_lag is None
    registry.down = False
    step_until(steps, lambda: sink.pairs == pairs(purchases(5)))


def test_a_refused_login_to_the_registry_stops_the_run(registry, monkeypatch):
    monkeypatch.setenv("STREAMCF_REGISTRY_PASSWORD", "battery staple")
    with pytest.raises(KafkaFailure, match=r"status 401.*STREAMCF_REGISTRY_PASSWORD"):
        unframe(registry.url, avro(purchases(1)[0]))
