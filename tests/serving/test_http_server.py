"""Real worker processes."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from kafka import KafkaConsumer, TopicPartition

from streamcf.config import Config, parse_config
from streamcf.errors import ConfigError, StreamcfError
from streamcf.http.server import serving

PURCHASE = {"type": "purchase", "user": "new", "item": "r3"}


@pytest.fixture
def http():
    """A new connection for each request, so that any worker may get it."""
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(limits=limits, timeout=120, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def command(stack):
    def start(*arguments):
        words = [sys.executable, "-m", "streamcf", *map(str, arguments), "--port", "0", "--json"]
        process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
        stack.callback(process.kill)
        return process, json.loads(process.stdout.readline())

    return start


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "spawn_main" in str(child.as_dict(["cmdline"]))]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_share_their_metrics_are_replaced_and_end_with_a_killed_parent(
    open_store, command, http, eventually
):
    parent, started = command("serve", "--store", open_store().path, "--workers", 2)
    url, workers = started["url"], workers_of(parent)
    assert url.startswith("http://127.0.0.1:") and len(workers) == 2
    for paused in workers:  # so that the other one answers
        paused.suspend()
        try:
            for _ in range(5):
                assert http.get(f"{url}/v1/similar?item=hub").json()["items"][0]["item"] == "r0"
        finally:
            paused.resume()
    counted = 'streamcf_query_seconds_count{query="similar"} 10.0'
    assert counted in http.get(f"{url}/metrics").text

    workers[0].kill()
    eventually(lambda: not workers[0].is_running())
    eventually(lambda: len(workers_of(parent)) == 2)
    assert counted in http.get(f"{url}/metrics").text

    workers = workers_of(parent)
    parent.kill()
    eventually(lambda: all(map(has_ended, workers)))


def test_the_demo_serves_live_traffic_and_stops_cleanly(command, http, eventually, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    process, started = command("demo")
    status = started["console"].partition("#")[0] + "v1/status"
    first = http.get(status).json()["events"]
    eventually(lambda: http.get(status).json()["events"] > first)
    results = status.replace("status", "results")
    eventually(lambda: http.get(results).json()["product-page"]["ours"]["different"])
    process.terminate()
    assert process.wait() == 0
    assert list(tmp_path.iterdir()) == []


def test_posts_are_in_the_topic_when_answered_and_refused_while_kafka_is_away(
    open_store, own_broker, http, stack
):
    topic = own_broker.create_topic()
    store = open_store(kafka={"brokers": own_broker.address, "topics": [topic], "timeout": 2})
    own_broker.stop()
    server = stack.enter_context(serving(store.path, store.engine.config, port=0))
    assert http.get(f"{server.url}/v1/recommend").status_code == 200
    refused = http.post(f"{server.url}/v1/events", json=PURCHASE)
    assert refused.status_code == 503 and own_broker.address in refused.json()["error"]

    own_broker.start()
    bodies = [[PURCHASE | {"user": f"u{number}"}, {"type": "sale"}] for number in range(4)]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda body: http.post(f"{server.url}/v1/events", json=body).json(), bodies))
    assert [(each["accepted"], each["rejected"][0]["position"]) for each in answers] == [(1, 1)] * 4
    consumer, partition = KafkaConsumer(bootstrap_servers=own_broker.address), TopicPartition(topic, 0)
    stack.callback(consumer.close)
    assert consumer.end_offsets([partition]) == {partition: 4}
    consumer.assign([partition])
    consumer.seek(partition, 0)
    assert {json.loads(next(consumer).value)["user"] for _ in bodies} == {"u0", "u1", "u2", "u3"}


def test_posts_do_not_go_to_a_topic_that_has_a_mapping(tmp_path, broker):
    rule = {"type": "purchase", "user": "buyer", "item": "sku"}
    config = parse_config({"mappings": {"own": {"topics": ["orders"], "events": [rule]}}})
    # A lone mapping whose own topics are not read applies to those of the command line.
    for topic, destination in (("orders", None), ("renamed", None), (["native", "orders"], "native")):
        with serving(tmp_path, config, port=0, brokers=broker.address, topic=topic) as server:
            assert server.topic == destination


def test_a_taken_port_and_half_named_kafka_are_refused_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(ConfigError, match=f"cannot listen on 127.0.0.1:{port}"),
            serving(tmp_path, Config(), port=port),
        ):
            pass
    with pytest.raises(ConfigError, match="--brokers"), serving(tmp_path, Config(), port=0, topic="events"):
        pass


def test_a_worker_that_cannot_start_tells_the_parent_why(tmp_path):
    with (
        serving(tmp_path / "absent", Config(), port=0) as server,
        pytest.raises(StreamcfError, match="absent"),
    ):
        server.wait_until_ready()
