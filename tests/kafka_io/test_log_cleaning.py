"""Topics after Apache Kafka's own retention and log compaction."""

import random
import time

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.record import MemoryRecords
from topics import (
    ListSink,
    catch_up,
    compact,
    create_compacted_topic,
    encode,
    pairs,
    purchases,
    read_topic,
    read_with_reader,
    write_topic,
)

from streamcf.kafka.errors import PositionLost

from broker import wait_for


def segments(brokers, topic):
    """The files of the partition's leader, oldest first."""
    return sorted((brokers.folder / "data" / str(brokers.leader(topic)) / f"{topic}-0").glob("*.log"))


def stored_batches(brokers, topic):
    try:
        return [batch for path in segments(brokers, topic) for batch in MemoryRecords(path.read_bytes())]
    except FileNotFoundError:  # the cleaner has just replaced it
        return []


def test_retention_that_passes_the_stored_offset_stops_the_run(three_brokers):
    topic = three_brokers.create_topic(settings={"retention.ms": 3_600_000})
    sink = ListSink()
    catch_up(sink, three_brokers, topic)
    write_topic(three_brokers, topic, purchases(5), timestamp_ms=int(time.time() - 7200) * 1000)
    wait_for(lambda: not read_topic(three_brokers, topic))
    with pytest.raises(PositionLost, match=r"offsets 0 to 4 .* expired"):
        catch_up(sink, three_brokers, topic)


def test_a_transactions_marker_that_the_cleaner_has_emptied_is_passed_over(three_brokers):
    topic, sink = create_compacted_topic(three_brokers), ListSink()
    settings = {"bootstrap_servers": three_brokers.address, "transactional_id": topic}
    with KafkaProducer(**settings) as crashed, KafkaProducer(**settings) as restarted:
        crashed.init_transactions()
        crashed.begin_transaction()
        crashed.send(topic, encode(purchases(1, 1)[0]), b"key").get(10)
        restarted.init_transactions()  # the cleaner keeps the header of this abort marker for its new epoch
    write_topic(three_brokers, topic, purchases(3))

    def emptied(_):
        return any(
            each.is_control_batch and not each.records_count for each in stored_batches(three_brokers, topic)
        )

    compact(three_brokers, topic, emptied)
    catch_up(sink, three_brokers, topic)
    assert sink.pairs == pairs(purchases(3))


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_a_compacted_log_is_decoded_as_the_client_decodes_it(three_brokers, codec):
    topic, draw = create_compacted_topic(three_brokers), random.Random(0)
    with KafkaProducer(
        bootstrap_servers=three_brokers.address, compression_type=codec, linger_ms=50
    ) as producer:
        for number in range(600):
            producer.send(topic, draw.randbytes(draw.randrange(200)), b"%d" % draw.randrange(150))
            if number % 50 == 0:
                producer.flush()
    compact(three_brokers, topic, lambda records: sum(each.key != b"padding" for each in records) <= 150)
    expected = [(each.offset, each.timestamp, each.value) for each in read_topic(three_brokers, topic)]
    rows = read_with_reader(three_brokers, topic)
    assert [row for row in rows if row[0] < 600] == [row for row in expected if row[0] < 600] != []


def test_a_run_ends_although_compaction_has_removed_the_last_records(three_brokers):
    """Kafka 4 leaves an empty batch in their place. Older brokers left nothing, so the files are emptied."""
    topic = three_brokers.create_topic(settings={"segment.ms": 1}, assignments={0: [1]})
    behind, ahead = ListSink(), ListSink()
    for seed in range(3):
        time.sleep(0.01)  # each record begins a segment
        write_topic(three_brokers, topic, purchases(1, seed))
        if seed == 1:
            catch_up(ahead, three_brokers, topic)
    *_, last_read, newest = segments(three_brokers, topic)
    three_brokers.stop(False, 1)
    for path in last_read.parent.glob(f"{last_read.stem}.*"):
        path.unlink()
    for path in newest.parent.glob(f"{newest.stem}.*"):
        path.unlink()
    newest.touch()
    three_brokers.start()
    with three_brokers.admin() as admin:
        admin.wait_for_topics([topic])
        assert admin.list_partition_offsets({TopicPartition(topic, 0): -1})[topic, 0].offset == 2
    assert catch_up(behind, three_brokers, topic).lag == 0 == catch_up(ahead, three_brokers, topic).lag
    write_topic(three_brokers, topic, purchases(1, 3))
    catch_up(behind, three_brokers, topic)
    assert behind.pairs == pairs(purchases(1, 0) + purchases(1, 3))
