"""The compiled reading of record batches, compared with the client's own."""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from topics import read_topic, read_with_reader

from streamcf.kafka import batches
from streamcf.kafka.batches import Packed, unpack

BATCH_HEADER = 61


def random_record(draw):
    def blob():
        return draw.choice([None, b"", draw.randbytes(draw.choice([1, 63, 64, 200, 9000]))])

    headers = [("trace", draw.randbytes(5))] * draw.randrange(3)
    timestamp = 4 * 10**12 + draw.choice([0, 1, -1, 10**12, -(10**6)])
    return timestamp, blob() or b"key", blob(), headers


def packed(records, offset=0, gap=0, **changes):
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=2**24)
    for record in records:
        builder.append(*record)
        builder.skip(gap)
    builder.close()
    data = bytes(builder.buffer()[BATCH_HEADER:])
    return Packed(data, len(records), offset, records[0][0], False, 0)._replace(**changes)


@pytest.mark.parametrize("start", [0, 137])
def test_a_reader_gives_what_the_client_gives_from_any_offset(broker, start):
    topic = broker.create_topic(settings={"message.timestamp.after.max.ms": 2**62})
    draw = random.Random(start)
    with KafkaProducer(bootstrap_servers=broker.address, batch_size=100_000, linger_ms=50) as producer:
        for timestamp, key, value, headers in (random_record(draw) for _ in range(400)):
            producer.send(topic, value, key, headers, timestamp_ms=timestamp)
    rows = read_with_reader(broker, topic, start)
    assert len(rows) == 400 - start
    assert rows == [(each.offset, each.timestamp, each.value) for each in read_topic(broker, topic)[start:]]


def test_gaps_of_compaction_and_the_brokers_own_time_are_honoured():
    records = [(1000 + at, None, b"%d" % at, []) for at in range(3)]
    fetched = unpack([packed(records, 10, gap=2), packed(records, 50, timestamp=7, stamped_alike=True)])
    assert fetched.offsets == [10, 13, 16, 50, 51, 52]
    assert fetched.timestamps == [1000, 1001, 1002, 7, 7, 7]


def test_a_batch_of_the_wrong_length_is_refused():
    batch = packed([(5, b"key", b"value", [])] * 3, offset=40)
    cut = [batch._replace(data=batch.data[:length]) for length in range(len(batch.data))]
    for broken in [*cut, *(batch._replace(records=count) for count in (-1, 2, 4, 2**31))]:
        with pytest.raises(ValueError, match="offset 40"):
            unpack([packed([(5, None, b"sound", [])]), broken])


def test_a_damaged_batch_never_yields_bytes_of_its_neighbour():
    draw, neighbour = random.Random(1), packed([(5, None, b"neighbour", [])])
    batch = packed([(5, b"key", b"value", [])] * 3)
    for _ in range(2000):
        data = bytearray(batch.data)
        at = draw.randrange(len(data) - 10)
        data[at : at + 10] = draw.choice([draw.randbytes(10), b"\xff" * 9 + b"\x01", b"\xfe" * 9 + b"\x01"])
        with suppress(ValueError):
            *payloads, last = unpack([batch._replace(data=data), neighbour]).payloads
            assert last == b"neighbour"
            assert all(payload in data for payload in payloads if payload)


def test_records_of_the_older_formats_are_read_beside_whole_batches():
    """Straight from bytes, since Kafka 4 stores only the newest format."""
    log = b""
    for offset, magic in enumerate([0, 1, 2]):
        builder = MemoryRecordsBuilder(magic=magic, compression_type=0, batch_size=1000)
        builder.append(77, None, b"format %d" % magic)
        builder.close()
        log += offset.to_bytes(8) + bytes(builder.buffer())[8:]
    consumer = SimpleNamespace(_fetcher=SimpleNamespace(PartitionRecords=Fetcher.PartitionRecords))
    batches.keep_batches_whole(consumer)
    partition = TopicPartition("events", 0)
    polled = consumer._fetcher.PartitionRecords(0, partition, MemoryRecords(log)).take()
    assert batches.as_columns(partition, polled) == (
        [0, 1, 2],
        [-1, 77, 77],
        [b"format 0", b"format 1", b"format 2"],
    )
