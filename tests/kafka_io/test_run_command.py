"""`streamcf run` and `streamcf replay` as commands."""

import json
import signal
import subprocess
import sys
from urllib.request import Request, urlopen

import pytest
from kafka import KafkaConsumer, TopicPartition
from topics import invoke, purchases, read_topic, status, write_topic

from benchmarks.faults import try_faults
from streamcf import Engine
from streamcf.kafka import lag_group

from broker import free_port, wait_for


@pytest.fixture
def start():
    """Starts `run` in a process of its own."""
    started = []

    def launch(*arguments):
        command = [sys.executable, "-m", "streamcf", "run", "--json", *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield launch
    for process in started:
        process.terminate()
        process.communicate()


def post(process, events):
    url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
    request = Request(f"{url}/v1/events", json.dumps(events).encode(), {"Content-Type": "application/json"})
    urlopen(request, timeout=60).close()


def test_flags_override_the_configuration_which_the_store_remembers(broker, tmp_path):
    configured, flagged = broker.create_topic(), broker.create_topic()
    write_topic(broker, configured, purchases(7))
    write_topic(broker, flagged, [*purchases(3), b"bad"])
    config, options = tmp_path / "shop.toml", ("--store", tmp_path / "store", "--json")
    config.write_text(f'[kafka]\nbrokers = "{broker.address}"\ntopics = ["{configured}"]\n')
    first = invoke("run", "--until-caught-up", "--config", config, "--topic", flagged, *options)
    counts = {"records": 4, "applied": 3, "duplicates": 0, "rejected": 1, "expired": 0, "lag": 0}
    assert json.loads(first.stdout) == counts
    assert json.loads(invoke("run", "--until-caught-up", *options).stdout)["applied"] == 7
    assert json.loads(invoke("replay", "--from", "2020-01-01", *options).stdout)["records"] == 7
    after = status(tmp_path / "store")
    assert (after["events"], after["pending_since"]) == (10, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "--brokers"),
        (["run", "--port", "0", "--topic", "events"], "--brokers"),
        (["replay", "--brokers", "127.0.0.1:9092"], "--topic"),
        (["replay", "--from", "yesterday"], "--from must be ISO 8601"),
    ],
)
def test_incomplete_flags_name_the_mend(tmp_path, arguments, message):
    result = invoke(*arguments, "--store", tmp_path / "store")
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "store").exists()


def test_a_wrong_address_ends_the_command_with_its_cause(tmp_path):
    (tmp_path / "shop.toml").write_text("[kafka]\ntimeout = 0.2\n")
    flags = ("--brokers", f"127.0.0.1:{free_port()}", "--topic", "events", "--config", tmp_path / "shop.toml")
    result = invoke("run", *flags, "--store", tmp_path / "store")
    assert result.exit_code == 1 and "no Kafka broker answered" in result.stderr


def test_posted_events_go_through_the_topic_and_sigterm_stops_cleanly(broker, tmp_path, start):
    topic = broker.create_topic()
    process = start("--brokers", broker.address, "--topic", topic, "--port", 0, "--store", tmp_path)
    post(process, purchases(5))
    assert len(read_topic(broker, topic)) == 5
    wait_for(lambda: status(tmp_path)["events"] == 5)
    wait_for(lambda: status(tmp_path)["gauges"] == {"lag": 0, "kafka_connected": 1})
    process.send_signal(signal.SIGTERM)
    assert json.loads(process.communicate(timeout=60)[0])["applied"] == 5
    assert process.returncode == 0 and status(tmp_path)["pending_since"] is None


def test_the_lag_is_unknown_while_the_broker_is_down(own_broker, tmp_path, start):
    topic = own_broker.create_topic()
    Engine(tmp_path, {"kafka": {"timeout": 300}}).close()  # the consumer itself waits that long
    start("--brokers", own_broker.address, "--topic", topic, "--store", tmp_path)
    wait_for(lambda: status(tmp_path)["gauges"].get("lag") == 0)
    own_broker.stop()
    wait_for(lambda: status(tmp_path)["gauges"] == {"lag": None, "kafka_connected": 0})
    own_broker.start()
    wait_for(lambda: status(tmp_path)["gauges"] == {"lag": 0, "kafka_connected": 1})


def test_a_run_that_rejects_every_record_fails(broker, tmp_path):
    topic = broker.create_topic()
    write_topic(broker, topic, [{"customer": "ann"}, b"bad"])
    result = invoke(
        "run", "--until-caught-up", "--brokers", broker.address, "--topic", topic, "--store", tmp_path
    )
    assert result.exit_code == 1 and "2 rejected" in result.stdout and "every event was" in result.stderr


def test_offsets_are_shown_in_a_group_but_never_read_from_it(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(lag_group, "_LAST_COMMIT_SECONDS", 60)
    topic = broker.create_topic()
    write_topic(broker, topic, purchases(7))
    for store in ("first", "second"):
        flags = ("--brokers", broker.address, "--topic", topic, "--store", tmp_path / store, "--json")
        assert json.loads(invoke("run", "--until-caught-up", *flags).stdout)["applied"] == 7
        with KafkaConsumer(bootstrap_servers=broker.address, group_id="streamcf") as tool:
            assert tool.committed(TopicPartition(topic, 0)) == 7


def test_a_port_alone_needs_no_broker_and_ctrl_c_stops_cleanly(tmp_path, start):
    process = start("--port", 0, "--store", tmp_path)
    post(process, purchases(5))
    wait_for(lambda: status(tmp_path)["events"] == 5)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=60)[0])["applied"] == 5 and process.returncode == 0


@pytest.fixture
def events_file(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in purchases(4000)))
    return path


def test_kills_damage_and_bad_clocks_leave_the_store_as_if_undisturbed(broker, events_file, tmp_path):
    report = try_faults(
        broker, events_file, ["bad_clocks", "kill_replay", "damage_log", "kill_run"], 1, tmp_path
    )
    assert report["passed"] and report["lists"] >= 20, report


def test_a_killed_broker_leaves_the_store_as_if_undisturbed(three_brokers, events_file, tmp_path):
    report = try_faults(three_brokers, events_file, ["kill_broker", "kill_run"], 1, tmp_path)
    assert report["passed"] and report["lists"] >= 20, report


def test_produce_goes_by_the_settings_that_the_store_remembers_and_one_flag_takes_several_topics(
    broker, tmp_path
):
    remembered, other, options = broker.create_topic(), broker.create_topic(), ("--store", tmp_path / "store")
    Engine(options[1], {"kafka": {"brokers": broker.address, "topics": [remembered]}}).close()
    write_topic(broker, other, purchases(3))
    (tmp_path / "orders.csv").write_text("user,item\nann,a\n")
    assert invoke("produce", tmp_path / "orders.csv", *options).exit_code == 0
    for command in (["run", "--until-caught-up"], ["replay"]):
        result = invoke(*command, "--topic", remembered, other, *options, "--json")
        assert json.loads(result.stdout)["applied"] == 4
