"""Three brokers with three replicas of every partition, some of which stop, die or hang."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from topics import ListSink, catch_up, pairs, purchases, read_topic, step_until, write_topic

from streamcf.config.kafka import KafkaConfig
from streamcf.events.parse import from_objects
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import PositionLost
from streamcf.kafka.producer import EventProducer
from streamcf.kafka.settings import Flags

from broker import wait_for


def following(brokers, topic, sink):
    consumer = Consumer(sink, Flags(brokers.address, [topic]))
    return consumer.progress, closing(consumer.follow())


def test_every_record_arrives_once_through_a_rolling_restart_and_a_killed_leader(three_brokers):
    topic, sink, sent = three_brokers.create_topic(partitions=6), ListSink(), set()

    def disturb():
        for broker in three_brokers.brokers:
            three_brokers.stop(False, broker)
            three_brokers.start()
            three_brokers.wait_until_in_sync()
        three_brokers.stop(True, killed := three_brokers.leader(topic))
        wait_for(lambda: three_brokers.leader(topic) not in (killed, -1))
        time.sleep(2)

    def produce():
        with EventProducer(KafkaConfig(timeout=20), three_brokers.address, topic) as producer:
            while not disturbing.done():
                events = [{"type": "view", "user": f"u{len(sent) + at}", "item": "i"} for at in range(20)]
                producer.send(from_objects(events))
                sent.update(pairs(events))
                time.sleep(0.1)

    _, consuming = following(three_brokers, topic, sink)
    with consuming as steps, ThreadPoolExecutor(2) as threads:
        next(steps)
        disturbing = threads.submit(disturb)
        producing = threads.submit(produce)
        while not producing.done():
            next(steps)
        disturbing.result(), producing.result()
        # The producer repeats a batch whose answer was lost, and the store would count its events once.
        logged = Counter((record.key.decode(), "i") for record in read_topic(three_brokers, topic))
        step_until(steps, lambda: sink.pairs.total() >= logged.total())
    assert sink.pairs == logged and set(logged) == sent and len(sent) > 100


@pytest.fixture
def unreplicated(three_brokers):
    """A topic whose partition 0 is on broker 1 alone, and whose partition 1 is on broker 2."""
    topic = three_brokers.create_topic(assignments={0: [1], 1: [2]})
    write_topic(three_brokers, topic, purchases(5), partition=0)
    return topic


def test_a_partition_without_a_leader_at_the_start_is_named_and_waited_for(
    three_brokers, unreplicated, caplog
):
    three_brokers.stop(False, 1)
    sink = ListSink({"kafka": {"timeout": 2}})
    progress, consuming = following(three_brokers, unreplicated, sink)
    with consuming as steps:
        next(steps)
        assert progress.known_lag is None and f"0 of the topic {unreplicated!r} has no leader" in caplog.text
        three_brokers.start()
        step_until(steps, lambda: sink.pairs == pairs(purchases(5)) and progress.known_lag == 0)


def test_the_lag_is_unknown_while_a_partition_has_no_leader_and_the_others_are_read(
    three_brokers, unreplicated
):
    sink = ListSink()
    progress, consuming = following(three_brokers, unreplicated, sink)
    with consuming as steps:
        step_until(steps, lambda: sink.pairs.total() == 5 and progress.known_lag == 0)
        three_brokers.stop(True, 1)
        step_until(steps, lambda: progress.known_lag is None)
        wait_for(lambda: three_brokers.leader(unreplicated) == -1)
        write_topic(three_brokers, unreplicated, purchases(3), partition=1)
        step_until(steps, lambda: sink.pairs.total() == 8)
        assert progress.known_lag is None
        three_brokers.start()
        write_topic(three_brokers, unreplicated, purchases(2), partition=0)
        step_until(steps, lambda: sink.pairs.total() == 10 and progress.known_lag == 0)


def test_writing_and_reading_move_on_from_a_leader_that_hangs(three_brokers, monkeypatch):
    # The client picks at random among brokers that look alike. Here it has the worst luck.
    monkeypatch.setattr("kafka.net.manager.random.shuffle", list.sort)
    topic, sink = three_brokers.create_topic(assignments={0: [1, 2, 3]}), ListSink()
    _, consuming = following(three_brokers, topic, sink)
    with consuming as steps, EventProducer(KafkaConfig(timeout=3), three_brokers.address, topic) as producer:
        next(steps)
        with three_brokers.frozen(1):
            producer.send(from_objects(purchases(4)))
            step_until(steps, lambda: sink.pairs == pairs(purchases(4)))


def test_a_recreated_topic_is_told_by_its_id_even_if_the_records_are_the_same(three_brokers):
    topic, sink, stamp = three_brokers.create_topic(), ListSink(), int(time.time() * 1000)
    write_topic(three_brokers, topic, purchases(10), timestamp_ms=stamp)
    catch_up(sink, three_brokers, topic)
    three_brokers.delete_topic(topic)
    three_brokers.create_topic(topic)
    write_topic(three_brokers, topic, purchases(10), timestamp_ms=stamp)
    with pytest.raises(PositionLost, match="deleted and created again"):
        catch_up(sink, three_brokers, topic)
