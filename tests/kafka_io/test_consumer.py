"""The consuming loop against a broker, with a sink that keeps every event it is given."""

from collections import Counter
from contextlib import contextmanager

import pytest
from kafka import KafkaProducer, TopicPartition
from topics import ListSink, catch_up, encode, pairs, purchases, read_topic, step_until, write_topic

from streamcf.config import parse_config
from streamcf.errors import ConfigError, StoreError
from streamcf.kafka import feed
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import KafkaFailure, Unreachable
from streamcf.kafka.settings import Flags, destination_of_posts

from broker import free_port


def test_every_record_of_every_topic_and_partition_arrives_once_across_restarts(broker, monkeypatch):
    monkeypatch.setattr(feed, "CHUNK_RECORDS", 500)
    topics = [broker.create_topic(partitions=3), broker.create_topic(partitions=2)]
    sink, sent = ListSink(), []
    for seed, topic in enumerate(topics * 2):
        sent += (events := purchases(5000 if seed == 0 else 100, seed))
        write_topic(broker, topic, events)
        assert catch_up(sink, broker, *topics).records == len(events)
    assert sink.pairs == pairs(sent)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_read(broker, codec):
    topic, sink = broker.create_topic(), ListSink()
    write_topic(broker, topic, purchases(200), compression_type=codec, linger_ms=20)
    catch_up(sink, broker, topic)
    assert sink.pairs == pairs(purchases(200))


def test_tombstones_are_passed_over(broker):
    topic, sink = broker.create_topic(), ListSink()
    write_topic(broker, topic, [None, *purchases(2), None])
    assert catch_up(sink, broker, topic).totals.rejected == 0
    write_topic(broker, topic, [None])
    assert catch_up(sink, broker, topic).lag == 0
    assert sink.pairs == pairs(purchases(2))


def test_only_committed_transactions_count_and_an_open_one_does_not_block(broker):
    topic, sink = broker.create_topic(), ListSink()

    @contextmanager
    def transaction(seed):
        with KafkaProducer(bootstrap_servers=broker.address, transactional_id=f"{topic}-{seed}") as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for event in purchases(5, seed):
                producer.send(topic, encode(event))
            producer.flush()
            yield producer

    with transaction(1) as producer:
        producer.commit_transaction()
    with transaction(2) as producer:
        producer.abort_transaction()
    with transaction(3) as producer:
        catch_up(sink, broker, topic)
        assert sink.pairs == pairs(purchases(5, 1))
        producer.commit_transaction()
    step_until(Consumer(sink, Flags(broker.address, [topic])).follow(), lambda: sink.pairs.total() == 10)
    assert sink.pairs == pairs(purchases(5, 1) + purchases(5, 3))
    assert catch_up(sink, broker, topic).lag == 0


def test_a_partition_added_while_running_is_read(broker):
    topic, sink = broker.create_topic(), ListSink()
    steps = Consumer(sink, Flags(broker.address, [topic])).follow()
    next(steps)
    with broker.admin() as admin:
        admin.create_partitions({topic: 2})
        admin.wait_for_topics([topic])
    write_topic(broker, topic, purchases(7), partition=1)
    step_until(steps, lambda: sink.pairs == pairs(purchases(7)))


def test_a_new_topic_is_read_from_what_retention_has_left(broker):
    topic, sink = broker.create_topic(), ListSink()
    write_topic(broker, topic, purchases(10))
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 4})
    catch_up(sink, broker, topic)
    assert sink.pairs == pairs(purchases(10)[4:])


def test_a_broker_that_goes_away_and_returns_is_waited_for(own_broker, caplog):
    caplog.set_level("INFO", "streamcf")
    topic, sink = own_broker.create_topic(partitions=2), ListSink({"kafka": {"timeout": 0.5}})
    write_topic(own_broker, topic, purchases(20, 1))
    consumer = Consumer(sink, Flags(own_broker.address, [topic]))
    steps = consumer.follow()
    step_until(steps, lambda: sink.pairs.total() == 20)
    own_broker.stop()
    step_until(steps, lambda: not consumer.progress.connected)
    next(steps)
    own_broker.start()
    write_topic(own_broker, topic, purchases(20, 2))
    step_until(steps, lambda: sink.pairs == pairs(purchases(20, 1) + purchases(20, 2)))
    assert consumer.progress.connected
    assert caplog.text.count("Waiting for it to return") == caplog.text.count("again, after") > 0


def test_a_new_generation_is_read_from_its_own_positions(broker):
    topic, sink = broker.create_topic(), ListSink()
    write_topic(broker, topic, purchases(4))
    steps = Consumer(sink, Flags(broker.address, [topic])).follow()
    step_until(steps, lambda: sink.pairs.total() == 4)
    sink.generation, sink.positions, sink.pairs = "next", {}, Counter()
    step_until(steps, lambda: sink.pairs == pairs(purchases(4)))


def test_a_missing_topic_is_named_and_not_created(broker):
    topic = broker.create_topic()
    with pytest.raises(KafkaFailure, match="has no topic 'absent'"):
        catch_up(ListSink({"kafka": {"timeout": 1}}), broker, topic, "absent")
    with broker.admin() as admin:
        assert "absent" not in admin.list_topics()


def test_a_wrong_address_is_an_error_at_the_start():
    sink = ListSink({"kafka": {"timeout": 0.2}})
    with pytest.raises(Unreachable, match="check the address"):
        next(Consumer(sink, Flags(f"127.0.0.1:{free_port()}", ["events"])).follow())


def test_a_rejected_record_goes_to_the_dead_letter_topic_whole_and_the_rest_go_on(broker):
    topic, dead = broker.create_topic(), broker.create_topic()
    good, long = purchases(1)[0], {"type": "purchase", "note": "x" * 10_000}
    messages = [good, b"\xff not json", [good, {"type": "rating", "user": "u", "item": "i"}], long]
    write_topic(broker, topic, messages)
    sink = ListSink({"kafka": {"dead_letter_topic": dead}})
    assert catch_up(sink, broker, topic).totals.rejected == 3
    catch_up(sink, broker, topic)
    letters = read_topic(broker, dead)
    assert [letter.value for letter in letters] == [encode(message) for message in messages[1:]]
    headers = dict(letters[1].headers)
    assert (headers["streamcf.topic"], headers["streamcf.offset"]) == (topic.encode(), b"2")
    assert headers["streamcf.cause"] == b"value is missing"
    assert sink.pairs == pairs([good, good])


def test_a_dead_letter_is_out_before_its_offset_is_stored(broker):
    class FullSink(ListSink):
        def ingest_batch(self, batch, positions, generation):
            if batch.rejected:
                raise StoreError("the disk is full")
            return super().ingest_batch(batch, positions, generation)

    topic, dead = broker.create_topic(), broker.create_topic()
    write_topic(broker, topic, [b"bad"])
    with pytest.raises(StoreError):
        catch_up(FullSink({"kafka": {"dead_letter_topic": dead}}), broker, topic)
    assert [letter.value for letter in read_topic(broker, dead)] == [b"bad"]


def test_a_record_too_large_for_a_dead_letter_is_cut(own_broker):
    topic, dead = own_broker.create_topic(), own_broker.create_topic()
    write_topic(own_broker, topic, [b" " * 5_000_000], compression_type="zstd", max_request_size=2**23)
    catch_up(ListSink({"kafka": {"dead_letter_topic": dead}}), own_broker, topic)
    [letter] = read_topic(own_broker, dead)
    assert len(letter.value) == 900_000
    assert dict(letter.headers)["streamcf.cut-from-bytes"] == b"5000000"


def test_dead_letters_cannot_feed_the_consumer(broker):
    topic = broker.create_topic()
    with pytest.raises(ConfigError, match="cannot be an event topic"):
        catch_up(ListSink({"kafka": {"dead_letter_topic": topic}}), broker, topic)


def order_mapping(*topics):
    rule = {"type": "purchase", "each": "lines", "user": "customer", "item": "line.sku"}
    return {"mappings": {"orders": {"topics": list(topics), "events": [rule]}}}


ORDER = {"customer": "ann", "lines": [{"sku": "mug"}, {"sku": "tea"}]}


def test_a_mapping_applies_to_its_own_topics(broker):
    orders, native = broker.create_topic(), broker.create_topic()
    write_topic(broker, orders, [ORDER])
    write_topic(broker, native, [ORDER, *purchases(3)])
    sink = ListSink(order_mapping(orders))
    assert catch_up(sink, broker, orders, native).totals.rejected == 1
    assert sink.pairs == pairs(purchases(3)) + Counter([("ann", "mug"), ("ann", "tea")])


def test_the_only_mapping_follows_a_topic_renamed_by_the_flag(broker):
    topic, sink = broker.create_topic(), ListSink(order_mapping("orders"))
    write_topic(broker, topic, [ORDER, *purchases(3)])
    catch_up(sink, broker, topic)
    assert sink.pairs == pairs(purchases(3)) + Counter([("ann", "mug"), ("ann", "tea")])


@pytest.mark.parametrize(
    ("topics", "destination"),
    [("orders", None), ("renamed", None), (["events", "orders"], "events"), (["orders", "events"], None)],
)
def test_posted_events_never_go_to_a_topic_that_is_read_through_a_mapping(topics, destination):
    kafka = destination_of_posts(parse_config(order_mapping("orders")), "127.0.0.1:9092", topics)
    assert (kafka and kafka.topics[0]) == destination


def test_a_rating_off_the_scale_gets_a_dead_letter(broker):
    topic, dead = broker.create_topic(), broker.create_topic()
    rating = {"type": "rating", "user": "u", "item": "i", "value": 4006381}
    write_topic(broker, topic, [rating])
    catch_up(
        ListSink({"kafka": {"dead_letter_topic": dead}, "events": {"rating_scale": [1, 5]}}), broker, topic
    )
    assert [letter.value for letter in read_topic(broker, dead)] == [encode(rating)]
