"""Replays into real stores, alone and beside a live consumer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from kafka import TopicPartition
from topics import (
    catch_up,
    compact,
    create_compacted_topic,
    pairs,
    purchases,
    read_topic,
    status,
    write_topic,
)

from streamcf import Engine, Recommender
from streamcf.admin.rebuild import Rebuild
from streamcf.admin.replay import Replay
from streamcf.errors import InputError
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import PositionLost
from streamcf.kafka.settings import Flags

from broker import wait_for

NOW_MS = int(time.time() * 1000)


def run(store, broker, *topics, config=None):
    with Engine(store, config) as engine:
        return catch_up(engine, broker, *topics)


def replay(store, broker, *topics, config=None, before_switch=lambda: None, **options):
    with Rebuild(store, config) as rebuild:
        job = Replay(store, rebuild, Flags(broker.address, topics), **options)
        list(job.read())
        before_switch()
        job.switch()
    return job.progress


def stored_pairs(store):
    with Recommender(store) as shop:
        return {(user, entry["item"]) for user in shop.users() for entry in shop.history(user)}


def lists(store):
    with Recommender(store) as shop:
        return {item: shop.neighbors(item) for item in shop.items()}


def bought(user, *items):
    return [{"type": "purchase", "user": user, "item": item} for item in items]


@contextmanager
def live(store, broker, topic, config=None):
    """An engine that consumes in the background, as `run` does."""
    stop = threading.Event()
    with Engine(store, config) as engine, ThreadPoolExecutor(1) as thread:
        steps = Consumer(engine.start(), Flags(broker.address, [topic])).follow(stop.is_set)
        consuming = thread.submit(list, steps)
        try:
            yield engine
        finally:
            stop.set()
            consuming.result()


def test_a_replay_gives_the_lists_of_the_run_and_the_run_goes_on_from_it(broker, tmp_path):
    topic = broker.create_topic(partitions=3)
    write_topic(broker, topic, [*purchases(200), b"bad"])
    run(tmp_path, broker, topic)
    before, generation = lists(tmp_path), status(tmp_path)["generation"]
    replay(tmp_path, broker, topic)
    after = status(tmp_path)
    assert (after["events"], after["rejected"]) == (200, 1) and after["generation"] != generation
    assert lists(tmp_path) == before and all(before.values())
    assert run(tmp_path, broker, topic).records == 0


def test_what_the_topics_lack_is_kept_unless_discarded_and_erasures_always_hold(broker, tmp_path):
    topic, other = broker.create_topic(), broker.create_topic()
    write_topic(broker, topic, bought("expired", "a") + bought("held", "a") + bought("erased", "a"))
    write_topic(broker, other, bought("other", "a"))
    run(tmp_path, broker, topic, other)
    with Engine(tmp_path) as engine:
        engine.ingest([*bought("imported", "a"), {"type": "forget", "user": "erased"}])
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 1})
    replay(tmp_path, broker, topic)
    assert {user for user, _ in stored_pairs(tmp_path)} == {"expired", "held", "other", "imported"}
    assert run(tmp_path, broker, topic, other).records == 0
    replay(tmp_path, broker, topic, discard=True)
    assert stored_pairs(tmp_path) == {("held", "a")}


def test_events_whose_records_were_compacted_away_are_kept(broker, tmp_path):
    topic = create_compacted_topic(broker)
    write_topic(broker, topic, bought("ann", *"abcdefg"))
    run(tmp_path, broker, topic)
    write_topic(broker, topic, bought("ann", *"xyz"))  # under the keys of the first three
    compact(broker, topic, lambda records: not any(b'"a"' in (each.value or b"") for each in records))
    replay(tmp_path, broker, topic)
    assert stored_pairs(tmp_path) == {("ann", item) for item in "abcdefgxyz"}


def test_a_mapping_that_rejects_every_record_is_not_switched_in(broker, tmp_path):
    topic = broker.create_topic()

    def mapping(user):
        rule = {"type": "purchase", "user": user, "item": "sku"}
        return {"mappings": {"orders": {"topics": [topic], "events": [rule]}}}

    write_topic(broker, topic, [{"customer": "ann", "sku": "mug"}])
    run(tmp_path, broker, topic, config=mapping("customer"))
    with pytest.raises(InputError, match="rejected every record"):
        replay(tmp_path, broker, topic, config=mapping("misspelt"))
    assert stored_pairs(tmp_path) == {("ann", "mug")}


def test_from_a_time_reads_only_later_records_but_skips_nothing_unread(broker, tmp_path):
    topic = broker.create_topic()
    write_topic(broker, topic, bought("ann", "a"), timestamp_ms=NOW_MS - 3000)
    run(tmp_path, broker, topic)
    write_topic(broker, topic, bought("bob", "a"), timestamp_ms=NOW_MS - 2000)
    write_topic(broker, topic, bought("cy", "a"), timestamp_ms=NOW_MS - 1000)
    assert replay(tmp_path, broker, topic, since_ms=NOW_MS - 1000).records == 2
    assert replay(tmp_path, broker, topic, since_ms=NOW_MS - 1000).records == 1
    assert replay(tmp_path, broker, topic, since_ms=NOW_MS).records == 0
    assert status(tmp_path)["events"] == 3
    replay(tmp_path, broker, topic, since_ms=NOW_MS - 1000, discard=True)
    assert stored_pairs(tmp_path) == {("cy", "a")}


def test_a_replay_is_the_way_on_after_expired_offsets(broker, tmp_path, caplog):
    topic = broker.create_topic()
    write_topic(broker, topic, bought("ann", "read"))
    run(tmp_path, broker, topic)
    write_topic(broker, topic, bought("ann", "missed", "held"))
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 2})
    with pytest.raises(PositionLost):
        run(tmp_path, broker, topic)
    replay(tmp_path, broker, topic)
    assert "offsets 1 to 1" in caplog.text
    run(tmp_path, broker, topic)
    assert stored_pairs(tmp_path) == {("ann", "read"), ("ann", "held")}


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_replay_is_the_way_on_after_a_recreated_topic_and_keeps_the_old_ones_events(
    broker, tmp_path, partitions
):
    topic = broker.create_topic(partitions=2)
    write_topic(broker, topic, purchases(20, 1))
    run(tmp_path, broker, topic)
    broker.delete_topic(topic)
    broker.create_topic(topic, partitions)
    write_topic(broker, topic, purchases(90, 2))
    replay(tmp_path, broker, topic)
    write_topic(broker, topic, purchases(5, 3))
    assert run(tmp_path, broker, topic).records == 5
    replay(tmp_path, broker, topic)
    assert status(tmp_path)["events"] == 115


def test_records_that_a_broker_lost_are_kept_and_the_rest_count_once(own_broker, tmp_path):
    topic = own_broker.create_topic()
    write_topic(own_broker, topic, purchases(10, 1))
    with own_broker.forgetting():
        write_topic(own_broker, topic, purchases(5, 2))
        run(tmp_path, own_broker, topic)
    write_topic(own_broker, topic, purchases(8, 3))
    for _ in range(2):
        replay(tmp_path, own_broker, topic)
        assert status(tmp_path)["events"] == 23
    assert run(tmp_path, own_broker, topic).records == 0


def test_a_replay_sends_only_the_dead_letters_that_are_still_owed(broker, tmp_path):
    topic, dead = broker.create_topic(), broker.create_topic()
    write_topic(broker, topic, [b"first"])
    run(tmp_path, broker, topic, config={"kafka": {"dead_letter_topic": dead}})
    write_topic(broker, topic, [b"second"])
    replay(tmp_path, broker, topic)

    def run_gets_ahead():
        write_topic(broker, topic, [b"third"])
        run(tmp_path, broker, topic)

    replay(tmp_path, broker, topic, before_switch=run_gets_ahead)
    assert run(tmp_path, broker, topic).records == 1
    assert [letter.value for letter in read_topic(broker, dead)] == [b"first", b"second", b"third"]
    assert status(tmp_path)["rejected"] == 3


def test_a_changed_mapping_replaces_what_the_old_one_made_even_beside_a_live_run(broker, tmp_path):
    topic = broker.create_topic()

    def mapping(item):
        rule = {"type": "purchase", "user": "customer", "item": item, "id": item}
        return {"mappings": {"orders": {"topics": [topic], "events": [rule]}}}

    def order(customer, events):
        write_topic(broker, topic, [{"customer": customer, "sku": "mug-red", "product": "mug"}])
        wait_for(lambda: status(tmp_path)["events"] == events)

    with live(tmp_path, broker, topic, mapping("sku")):
        order("ann", 1)
        replay(tmp_path, broker, topic, config=mapping("product"), before_switch=lambda: order("bob", 2))
        order("cy", 3)
    assert stored_pairs(tmp_path) == {("ann", "mug"), ("bob", "mug"), ("cy", "mug")}


def test_queries_never_fail_while_events_arrive_and_replays_switch(broker, tmp_path):
    topic, store, stop = broker.create_topic(partitions=2), tmp_path / "store", threading.Event()
    sent = purchases(300)
    write_topic(broker, topic, sent)

    generations = set()

    def query():
        with Recommender(store) as shop:
            while not stop.wait(0.002):
                assert shop.similar("i1")[0].source == "neighbors"
                generations.add(shop.status()["generation"])

    def produce():
        sent.extend(more := purchases(20, len(sent)))
        write_topic(broker, topic, more)

    with live(store, broker, topic) as engine, ThreadPoolExecutor(1) as thread:
        wait_for(lambda: status(store)["events"] == 300)
        engine.compact()
        querying = thread.submit(query)
        try:
            for seen in (1, 2):
                wait_for(lambda seen=seen: len(generations) == seen or querying.done())
                produce()
                replay(store, broker, topic, before_switch=produce)
            produce()
            wait_for(lambda: status(store)["events"] == len(sent))
            wait_for(lambda: len(generations) == 3 or querying.done())
        finally:
            stop.set()
        querying.result()
    run(tmp_path / "undisturbed", broker, topic)
    assert lists(store) == lists(tmp_path / "undisturbed")
    assert stored_pairs(store) == set(pairs(sent))


def test_an_abandoned_replay_leaves_the_old_model_serving(broker, tmp_path):
    topic = broker.create_topic()
    write_topic(broker, topic, purchases(50))
    run(tmp_path, broker, topic)
    before = status(tmp_path)["generation"], lists(tmp_path)
    with Rebuild(tmp_path, {"models": {"other": {"neighbors": 1}}}) as rebuild:
        list(Replay(tmp_path, rebuild, Flags(broker.address, [topic]), discard=True).read())
    assert (status(tmp_path)["generation"], lists(tmp_path)) == before
