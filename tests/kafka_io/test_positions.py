"""A topic that no longer follows on from the stored position stops the consumer."""

import pytest
from kafka import TopicPartition
from topics import ListSink, catch_up, purchases, step_until, write_topic

from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import KafkaFailure, PositionLost
from streamcf.kafka.settings import Flags


def followed(broker, partitions=1):
    topic, sink = broker.create_topic(partitions=partitions), ListSink({"kafka": {"timeout": 1}})
    write_topic(broker, topic, purchases(10))
    catch_up(sink, broker, topic)
    return topic, sink


def expire(broker, topic, below, partition=0):
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, partition): below})


def test_expired_offsets_are_named_with_the_way_on(broker):
    topic, sink = followed(broker)
    write_topic(broker, topic, purchases(10))
    expire(broker, topic, 15)
    with pytest.raises(PositionLost, match=r"offsets 10 to 14 of partition 0 .* expired.*`streamcf replay`"):
        catch_up(sink, broker, topic)
    assert sink.pairs.total() == 10


def test_records_that_expire_after_they_were_read_are_no_loss(broker):
    topic, sink = followed(broker)
    write_topic(broker, topic, purchases(5))
    expire(broker, topic, 10)
    assert catch_up(sink, broker, topic).records == 5


def test_a_partition_that_was_added_and_expired_unseen_is_a_loss(broker):
    topic, sink = followed(broker)
    with broker.admin() as admin:
        admin.create_partitions({topic: 2})
    write_topic(broker, topic, purchases(5), partition=1)
    expire(broker, topic, 2, partition=1)
    with pytest.raises(PositionLost, match="offsets 0 to 1 of partition 1"):
        catch_up(sink, broker, topic)


@pytest.mark.parametrize("regrown", [0, 4, 10, 30])
def test_a_recreated_topic_is_noticed_whatever_its_length(broker, regrown):
    topic, sink = followed(broker)
    broker.delete_topic(topic)
    broker.create_topic(topic)
    write_topic(broker, topic, purchases(regrown))
    with pytest.raises(PositionLost, match=r"deleted and created again.*`streamcf replay`"):
        catch_up(sink, broker, topic)
    assert sink.pairs.total() == 10


def test_a_topic_recreated_under_a_running_consumer_stops_it(broker):
    topic, sink = followed(broker, partitions=2)
    steps = Consumer(sink, Flags(broker.address, [topic])).follow()
    next(steps)
    broker.delete_topic(topic)
    broker.create_topic(topic, partitions=2)
    with pytest.raises(PositionLost, match="deleted and created again"):
        step_until(steps, lambda: False)


def test_a_topic_deleted_under_a_running_consumer_stops_it(broker):
    topic, sink = followed(broker)
    steps = Consumer(sink, Flags(broker.address, [topic])).follow()
    next(steps)
    broker.delete_topic(topic)
    with pytest.raises(KafkaFailure, match="has no topic"):
        step_until(steps, lambda: False)


@pytest.mark.parametrize("regrown", [0, 20])
def test_a_broker_that_lost_its_newest_records_is_noticed(own_broker, regrown):
    topic, sink = followed(own_broker)
    with own_broker.forgetting():
        write_topic(own_broker, topic, purchases(5))
        catch_up(sink, own_broker, topic)
    write_topic(own_broker, topic, purchases(regrown, 1))
    with pytest.raises(PositionLost, match=r"lost records.*offset 15"):
        catch_up(sink, own_broker, topic)
