"""Writing and reading topics with the bare client, and driving a consumer."""

import json
import random
import threading
import time
from base64 import b64encode
from collections import Counter
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from click.testing import CliRunner
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from streamcf import Recommender
from streamcf.cli import main
from streamcf.config import parse_config
from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.client import Reader
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.settings import Flags
from streamcf.writer.receipt import Receipt

from broker import wait_for


def purchases(count, seed=0):
    """Purchases without ids, so that only their place in a topic tells them apart."""
    draw = random.Random(seed)
    return [
        {"type": "purchase", "user": f"u{draw.randrange(30)}", "item": f"i{draw.randrange(20)}"}
        for _ in range(count)
    ]


def encode(message):
    return message if message is None or isinstance(message, bytes) else json.dumps(message).encode()


def write_topic(broker, topic, messages, partition=None, timestamp_ms=None, **settings):
    with KafkaProducer(bootstrap_servers=broker.address, enable_idempotence=False, **settings) as producer:
        receipts = [
            producer.send(topic, encode(message), b"%d" % at, partition=partition, timestamp_ms=timestamp_ms)
            for at, message in enumerate(messages)
        ]
        for receipt in receipts:
            receipt.get(10)


def read_topic(broker, topic):
    with KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        ends = consumer.end_offsets(partitions)
        consumer.assign(partitions)
        records = []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            records += [record for polled in consumer.poll(100).values() for record in polled]
        return records


def read_with_reader(broker, topic, start=0):
    """The (offset, timestamp, value) rows of partition 0, as streamcf reads them."""
    rows = []
    with closing(Reader(KafkaConfig(brokers=broker.address))) as reader:
        end = reader.assign([(topic, 0)])[topic, 0].stop
        reader.seek((topic, 0), start)
        wait_for(
            lambda: reader.position((topic, 0)) >= end,
            lambda: rows.extend(row for some in reader.poll(0.1).values() for row in zip(*some, strict=True)),
        )
    return rows


def create_compacted_topic(broker, **settings):
    """The broker compacts it within moments."""
    eager = {"segment.ms": 1, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 0}
    return broker.create_topic(settings={"cleanup.policy": "compact"} | eager | settings)


def compact(broker, topic, done):
    """Wait until the topic's records satisfy `done`. Tombstones keep closing the segment being written."""

    def close_segment():
        with KafkaProducer(bootstrap_servers=broker.address, enable_idempotence=False) as producer:
            producer.send(topic, None, b"padding").get(10)
        time.sleep(0.2)

    wait_for(lambda: done(read_topic(broker, topic)), close_segment)


def pairs(events):
    return Counter((event["user"], event["item"]) for event in events)


class ListSink:
    """Counts every event it is given, so that a record delivered twice shows."""

    def __init__(self, config=None):
        self.config = parse_config(config or {})
        self.generation, self.positions, self.pairs = "first", {}, Counter()

    def ingest_batch(self, batch, positions, generation):
        self.pairs.update(zip(batch.user.tolist(), batch.item.tolist(), strict=True))
        self.positions |= json.loads(json.dumps(positions))
        return Receipt(len(batch), 0, batch.rejected)


def catch_up(sink, broker, *topics):
    *_, progress = Consumer(sink, Flags(broker.address, topics)).follow(until_caught_up=True)
    return progress


def step_until(steps, condition):
    wait_for(condition, lambda: next(steps))


def status(store):
    with Recommender(store) as shop:
        return shop.status()


@contextmanager
def json_service(answer):
    """Serves `answer(path, authorization, body) -> (status, value)` on loopback; gives the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, value = answer(self.path, self.headers.get("Authorization"), body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(encode(value))

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def basic(user, password):
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))
