"""`streamcf run --role`, against a broker's real consumer groups."""

import json
import os
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

import msgspec
import pytest
from click.testing import CliRunner
from kafka import KafkaProducer, TopicPartition
from members import assert_same_store, create_model_topic

from benchmarks.cluster import try_cluster
from streamcf import Engine, Recommender
from streamcf.cli import main
from streamcf.cluster.member import Member
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import ConfigError, InputError
from streamcf.events.parse import from_objects
from streamcf.http.intake import Intake
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.group import Group
from streamcf.kafka.producer import EventProducer
from streamcf.kafka.settings import Flags
from streamcf.writer import open_sink

from broker import Account, wait_for
from streams import START, bought, random_events


class Site:
    """An event topic, the name of a model topic, and stores that follow them."""

    def __init__(self, folder, broker):
        self.folder, self.broker = folder, broker
        self.topic, self.model_topic = broker.create_topic(), f"model-{uuid.uuid4().hex}"
        self.kafka = KafkaConfig(brokers=broker.address, topics=(self.topic,))
        self.send(bought("ann", "a", "b", time=START) + bought("bob", "a", "c", time=START))

    def send(self, events):
        with EventProducer(self.kafka) as producer:
            producer.send(from_objects(events))

    def run(self, name, role=None, config="[cluster]\nshares = 2"):
        """Catch up through the command line; gives the error, if any."""
        words = ["run", "--until-caught-up", "--brokers", self.broker.address, "--topic", self.topic]
        if role:
            (self.folder / "config.toml").write_text(config)
            words += [
                "--role",
                role,
                "--model-topic",
                self.model_topic,
                "--config",
                self.folder / "config.toml",
            ]
        result = CliRunner().invoke(main, [*map(str, words), "--store", str(self.folder / name)])
        return (result.stderr or repr(result.exception)) if result.exit_code else None

    @contextmanager
    def running(self, name, role):
        """Gives a function that consumes until a condition holds."""
        cluster = {"role": role, "model_topic": self.model_topic, "shares": 2}
        with ExitStack() as stack:
            config = {"cluster": cluster, "compaction": {"period": 0.05}, "events": {"erase_within": 0.2}}
            engine = stack.enter_context(Engine(self.folder / name, config)).start()
            consumer = Consumer(engine, Flags(self.broker.address, [self.topic]))
            member = stack.enter_context(
                Member(engine, Flags(self.broker.address, [self.topic]), consumer.progress)
            )
            steps = stack.enter_context(closing(consumer.follow()))
            yield lambda: (next(steps), member.check(), engine.check())


@pytest.fixture
def site(tmp_path, broker):
    return Site(tmp_path, broker)


def test_processes_agree_with_a_single_one_through_a_kill_a_pause_and_a_newcomer(three_brokers, tmp_path):
    mix = {"purchase": 30, "rating": 20, "view": 5, "return": 4, "unrate": 2}
    events = random_events(random.Random(0), 1_500, users=120, items=150, mix=mix)
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    report = try_cluster(three_brokers, tmp_path / "events.jsonl", 0, tmp_path, broker_kills=1)
    assert report["passed"] and report["disturbed"]["lists"] > 200, report


def test_a_replica_is_ready_only_with_every_list_and_erases_like_any_store(site):
    with site.running("replica", "replica") as follow, Recommender(site.folder / "replica") as shop:
        wait_for(lambda: shop.status()["users"] == 2, follow)
        assert shop.status()["gauges"]["ready"] == 0
        with site.running("builder", "builder") as build:
            wait_for(lambda: shop.status()["gauges"]["ready"], lambda: (follow(), build()))
            assert [item for item, _ in shop.neighbors("a")] == ["b", "c"]
            site.send([{"type": "forget", "user": "bob"}])
            wait_for(lambda: shop.users() == ["ann"] and not shop.neighbors("c"), lambda: (follow(), build()))
        assert shop.history("bob") == [] and shop.status()["gauges"]["ready"] == 1
    files = [path for path in (site.folder / "replica").rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files)
    assert b"ann\0" in stored and b"bob\0" not in stored


def test_members_go_on_after_the_broker_restarts_and_after_the_model_topic_is_deleted(
    needs_apache, tmp_path, own_broker
):
    site = Site(tmp_path, own_broker)
    with (
        site.running("builder", "builder") as build,
        site.running("replica", "replica") as follow,
        Recommender(tmp_path / "replica") as shop,
    ):
        wait_for(lambda: shop.status()["gauges"]["ready"], lambda: (follow(), build()))
        own_broker.restart()
        site.send(bought("cy", "b", "d", time=START))
        wait_for(lambda: shop.neighbors("d"), lambda: (follow(), build()))
        with own_broker.admin() as admin:
            wait_for(lambda: shop.status()["gauges"]["lists_lag"] == 0, lambda: (follow(), build()))
            admin.delete_topics([site.model_topic])
            wait_for(lambda: site.model_topic in admin.list_topics(), lambda: (follow(), build()))
        site.send(bought("dee", "e", "f", time=START))
        wait_for(
            lambda: shop.neighbors("e") and shop.status()["gauges"]["ready"], lambda: (follow(), build())
        )
        assert [item for item, _ in shop.neighbors("a")] == ["c", "b"]


def test_a_store_remembers_its_role_and_a_misfit_is_told_what_differs(site):
    assert site.run("builder", "builder") is None
    site.send(bought("cy", "b", "d", time=START))
    assert [site.run("builder"), site.run("replica", "replica"), site.run("single")] == [None] * 3
    assert_same_store(site.folder / "replica", site.folder / "single")
    for role in ("builder", "replica"):
        assert "was built under the configuration" in site.run(
            f"odd-{role}", role, "[models.m]\nneighbors = 7"
        )
    with Engine(site.folder / "imported") as engine:
        engine.ingest(bought("dee", "a", "e"))
    assert "from other events" in site.run("imported", "builder")


def test_once_events_have_expired_a_new_member_needs_a_backup(site):
    assert site.run("builder", "builder") is None
    with site.broker.admin() as admin:
        admin.delete_records({TopicPartition(site.topic, 0): 2})
    assert "Start this member from a backup" in site.run("fresh", "replica")
    backup = ["backup", str(site.folder / "restored"), "--store", str(site.folder / "builder")]
    assert CliRunner().invoke(main, backup).exit_code == 0
    assert site.run("restored", "replica") is None
    with Recommender(site.folder / "restored") as shop:
        assert [item for item, _ in shop.neighbors("a")] == ["b", "c"]


@pytest.mark.parametrize(
    ("value", "problem"),
    [(msgspec.msgpack.encode([1, {}]), "is in format 1"), (b"{}", "no builder's record")],
)
def test_a_record_of_another_format_stops_a_replica_with_its_offset(site, value, problem):
    create_model_topic(site.broker, site.model_topic)
    with KafkaProducer(bootstrap_servers=site.broker.address) as producer:
        producer.send(site.model_topic, value, b"key", partition=1).get(10)
    error = site.run("replica", "replica")
    assert problem in error and "offset 0 of partition 1" in error


def test_a_model_topic_whose_records_would_expire_is_refused(site):
    create_model_topic(site.broker, site.model_topic, **{"cleanup.policy": "compact,delete"})
    assert "cleanup.policy=compact,delete" in site.run("builder", "builder")


def test_builders_that_start_together_divide_the_shards(needs_apache, site):
    create_model_topic(site.broker, site.model_topic, partitions=6)
    owned = {}

    def member(number):
        time.sleep(0.1 * number)
        with closing(Group(site.kafka, site.model_topic, "same", 6)) as group:
            while not settled.wait(0.05):
                if assignment := group.poll():
                    owned[number] = assignment.partitions

    settled = threading.Event()
    with ThreadPoolExecutor(3) as threads:
        members = [threads.submit(member, number) for number in range(3)]
        try:
            wait_for(lambda: list(map(len, owned.values())) == [2, 2, 2])
            assert sorted(shard for shards in owned.values() for shard in shards) == list(range(6))
        finally:
            settled.set()
    assert [each.result() for each in members] == [None] * 3


def test_a_builder_says_why_it_is_waiting_for_its_group(needs_apache, site, caplog):
    create_model_topic(site.broker, site.model_topic)
    with (
        closing(Group(site.kafka, site.model_topic, "same", 6)) as busy,
        closing(Group(site.kafka, site.model_topic, "same", 6)) as newcomer,
        ThreadPoolExecutor(1) as thread,
    ):
        busy.poll()
        joining = thread.submit(newcomer.poll)
        wait_for(lambda: "waiting for a builder that is alive but busy" in caplog.text)
        wait_for(joining.done, busy.poll)
    assert joining.result().partitions


def test_the_documented_rights_suffice_for_a_cluster_and_a_missing_one_is_named(account, tmp_path):
    site = Site(tmp_path, account.brokers)
    config = account.config_file(
        tmp_path, {"model_topic": site.model_topic, "shares": 2}, topics=[site.topic]
    )

    def run(role):
        words = ["run", "--until-caught-up", "--role", role, "--config", config, "--store", tmp_path / role]
        result = CliRunner().invoke(main, list(map(str, words)))
        return result.stderr if result.exit_code else "passed"

    account.allow("TOPIC", site.topic, "READ")
    account.allow("TOPIC", site.model_topic, "READ", "WRITE")
    assert "denied access" in run("builder")
    account.allow("TOPIC", site.model_topic, "CREATE")
    assert "DescribeConfigs" in run("builder")
    account.allow("TOPIC", site.model_topic, "DESCRIBE_CONFIGS")
    assert "TransactionalIdAuthorization" in run("builder")
    account.allow("TRANSACTIONAL_ID", f"{site.model_topic}-", "WRITE", pattern="PREFIXED")
    assert "GroupAuthorization" in run("builder")
    account.allow("GROUP", site.model_topic, "READ")
    assert run("builder") == "passed"
    with patch.dict(os.environ):
        reader = Account(account.brokers, account.settings["ca_file"])
        os.environ["STREAMCF_KAFKA_USERNAME"] = reader.name
        for topic in (site.topic, site.model_topic):
            reader.allow("TOPIC", topic, "READ")
        assert run("replica") == "passed"
    assert site.run("single") is None
    assert_same_store(tmp_path / "replica", tmp_path / "single")


def test_events_that_would_reach_one_member_only_are_refused(tmp_path):
    events = bought("ann", "a")
    with Engine(tmp_path, {"cluster": {"role": "replica"}}) as engine:
        with pytest.raises(InputError, match="from Kafka only"):
            engine.ingest(events)
        with pytest.raises(InputError, match="from Kafka only"), open_sink(tmp_path) as beside:
            beside.send(from_objects(events))
        with pytest.raises(InputError, match="from Kafka only"):
            Intake(tmp_path, None, engine.config.cluster).take(json.dumps(events).encode())
    assert "from Kafka only" in CliRunner().invoke(main, ["forget", "ann", "--store", str(tmp_path)]).stderr


def test_a_builders_store_answers_no_queries(tmp_path):
    Engine(tmp_path, {"cluster": {"role": "builder"}}).close()
    with Recommender(tmp_path) as shop, pytest.raises(InputError, match="ask a replica"):
        shop.similar("a")


def test_a_learned_model_is_refused_in_a_cluster(tmp_path):
    with pytest.raises(ConfigError, match=r"models\.m: a builder cannot use"):
        Engine(tmp_path, {"cluster": {"role": "builder"}, "models": {"m": {"similarity": "learned"}}})
