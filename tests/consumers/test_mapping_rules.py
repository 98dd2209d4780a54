import json

import pytest

from streamcf import ConfigError
from streamcf.config import parse_config
from streamcf.events.parse import from_messages, to_objects
from streamcf.mappings.mapper import compile_mapping

ORDER = {"type": "purchase", "each": "lines", "user": ["buyer.id", "guest:{no}"], "item": "line.sku"}


def mapped(messages, *rules, **mapping):
    config = parse_config({"mappings": {"shop": {"events": list(rules), **mapping}}})
    payloads = [json.dumps(message).encode() for message in messages]
    batch = from_messages(payloads, mapper=compile_mapping(config.mappings["shop"]))
    return to_objects(batch), [rejection.cause for rejection in batch.rejected]


def test_an_order_fans_out_to_its_lines_and_a_bad_line_spares_the_rest():
    message = {"no": 7, "buyer": {"id": 0}, "lines": [{"sku": "a"}, {}, "junk", {"sku": 42}]}
    events, causes = mapped([message], ORDER, missing_ids=[0])
    assert [(event["user"], event["item"]) for event in events] == [("guest:7", "a"), ("guest:7", "42")]
    assert causes == ["item is missing"] * 2


def test_lines_with_one_id_are_added_up():
    message = {"no": 7, "lines": [{"sku": "a", "qty": "2"}, {"sku": "a"}]}
    events, _ = mapped([message], ORDER | {"id": "{no}/{line.sku}", "value": "line.qty"})
    assert [event["value"] for event in events] == [3]


@pytest.mark.parametrize(("kind", "time"), [("purchase", "10:00:00Z"), ("cart", "10:00:31.586400Z")])
def test_a_late_version_stays_at_or_close_to_when_the_order_was_placed(kind, time):
    rule = ORDER | {"type": kind, "id": "{no}/{position}", "time": "placed", "version": "changed"}
    message = {"no": 7, "lines": [{"sku": "a"}], "placed": "2024-01-01T10:00:00Z", "changed": "2025-01-01"}
    (event,), _ = mapped([message], rule)
    assert event["time"] == f"2024-01-01T{time}"


def test_a_path_gathers_from_a_list_and_a_constant_stands_for_itself():
    rule = {
        "type": "item",
        "item": "id",
        "categories": "groups.name",
        "available": False,
        "when": {"state": "OFF"},
    }
    (event,), _ = mapped([{"id": 1, "state": "off", "groups": [{"name": "x"}, {"name": "y"}]}], rule)
    assert (event["categories"], event["available"]) == (["x", "y"], False)


@pytest.mark.parametrize(
    ("sizes", "available"),
    [([{"left": 0}, {"left": "2"}], True), ([{"left": None}], True), ([{"left": -1}], False), ([{}], None)],
)
def test_the_first_case_that_holds_for_any_entry_gives_the_value(sizes, available):
    cases = [
        {"value": True, "when": {"sizes.left": {"above": 0}}},
        {"value": True, "when": {"sizes.left": {"null": True}}},
        {"value": False, "when": {"sizes.left": {"exists": True}}},
    ]
    (event,), _ = mapped([{"id": 1, "sizes": sizes}], {"type": "item", "item": "id", "available": cases})
    assert event.get("available") == available


def test_texts_are_split_aliases_gathered_and_attributes_named():
    rule = {"type": "item", "item": "id", "tags": {"value": "tags", "split": ","}}
    rule |= {"aliases": ["sku", "ean", "old"], "attributes": {"brand": "by", "size": "size"}}
    (event,), _ = mapped([{"id": 1, "tags": "a, b", "sku": "S", "old": [7, 8], "by": "Acme"}], rule)
    assert (event["tags"], event["aliases"]) == (["a", "b"], ["S", "7", "8"])
    assert event["attributes"] == {"brand": "Acme"}


@pytest.mark.parametrize("time", [1_767_225_600_123_456, 1_767_225_600_123_456_789])
@pytest.mark.parametrize("versioned", [{}, {"version": "at"}])
def test_a_time_may_be_in_microseconds_or_nanoseconds(time, versioned):
    rule = ORDER | {"id": "no", "time": "at"} | versioned
    (event,), _ = mapped([{"no": 7, "lines": [{"sku": "a"}], "at": time}], rule)
    assert event["time"] == "2026-01-01T00:00:00.123456Z"


def test_a_message_without_a_rule_is_rejected_unless_others_are_ignored():
    assert mapped([{"ping": 1}], ORDER) == ([], ["no rule of the topic's mapping applies to the message"])
    assert mapped([{"ping": 1}], ORDER, others="ignore") == ([], [])


def test_native_events_pass_through_a_mapped_topic():
    native, _ = mapped([{"no": 7, "lines": [{"sku": "a"}]}], ORDER)
    catch_all = {"type": "view", "user": "who", "item": "what"}
    assert mapped(native, catch_all) == (native, [])
    assert mapped([{"type": "forget", "user": "u"}], ORDER)[0][0]["type"] == "forget"


@pytest.mark.parametrize(
    "broken", [{"no": [1]}, {"no": None}, {"placed": "soon"}, {"changed": 1e300}, {"lines": 3}]
)
def test_a_malformed_message_is_rejected_and_the_next_goes_on(broken):
    rule = ORDER | {"id": "{no}/{position}", "time": "placed", "version": "changed"}
    good = {"no": 7, "lines": [{"sku": "a"}], "placed": 1_700_000_000, "changed": 1_700_000_000}
    events, causes = mapped([good | broken, good], rule)
    assert (len(events), len(causes)) == (1, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "sale"}, "`type` must be one of"),
        ({"usr": "x"}, "unknown key `usr`"),
        ({"item": None}, "needs `item`"),
        ({"id": "{no"}, "unmatched braces"),
        ({"version": "changed"}, "need `id`"),
        ({"id": "no", "spare_lines": 3}, "position"),
    ],
)
def test_a_senseless_rule_is_an_error_that_names_it(change, message):
    with pytest.raises(ConfigError, match=rf"mappings\.shop\.events\[0\].*{message}"):
        mapped([], ORDER | change)
