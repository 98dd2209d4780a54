"""Members of a cluster inside the test's process."""

from contextlib import ExitStack, closing

import pytest
from kafka import ConsumerGroupMetadata
from kafka.admin import MemberToRemove

from streamcf import Engine, Recommender
from streamcf.cluster.builder import ShardBuilder
from streamcf.cluster.messages import Codec
from streamcf.cluster.outbox import Outbox
from streamcf.cluster.replica import Replica
from streamcf.config.kafka import KafkaConfig
from streamcf.events.parse import from_objects
from streamcf.kafka.admin import Admin
from streamcf.kafka.client import Reader
from streamcf.kafka.compacted import KeyedReader
from streamcf.kafka.group import Assignment, Group
from streamcf.kafka.positions import Position, encode_positions
from streamcf.kafka.transactions import FencedWriter

from broker import wait_for
from streams import assert_same

EVENTS = ("events", 0)
PLACEMENTS = {"placements": {"home": {"query": "recommend", "arms": {"a": {}, "b": {}}}}}
SHARDS = 3


def create_model_topic(broker, name, partitions=SHARDS, **settings):
    """The broker compacts it within moments."""
    eager = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0.01}
    return broker.create_topic(name, partitions, eager | settings)


def assert_same_store(store, expected):
    with Recommender(store) as shop, Recommender(expected) as single:
        assert sorted(shop.items()) == sorted(single.items())
        for model, config in single.config.active_models.items():
            for item in single.items():
                assert_same(shop.neighbors(item, model), single.neighbors(item, model), f"{model}: {item}")
            for user in single.users()[:8]:
                found, wanted = (each.recommend(user, model=model) for each in (shop, single))
                assert_same(*([(each.item, each.score) for each in side] for side in (found, wanted)), user)
                if config.score == "ordrec":
                    found, wanted = (
                        each.predict(user, single.items()[0], model=model) for each in (shop, single)
                    )
                    assert found.probabilities == pytest.approx(wanted.probabilities, abs=1e-5)


class Stage(ExitStack):
    """Engines that the test steps by hand, around a real model topic. `events` stands for the event topic."""

    def __init__(self, folder, broker, topic, models=None):
        super().__init__()
        self.folder, self.models = folder, models or {}
        self.kafka = KafkaConfig(brokers=broker.address, topics=(topic,))
        self.codec = Codec(topic, "fingerprint", "origin")
        self.broker = broker
        self.events = []
        self.members = []

    def engine(self, name, role):
        engine = Engine(self.folder / name, {"models": self.models, "cluster": {"role": role}} | PLACEMENTS)
        self.callback(engine.close, settle=False)
        return engine

    def read_events(self, engine, upto=None):
        done, upto = engine.positions.get("kafka:events/0", {"next": 0})["next"], upto or len(self.events)
        engine.ingest_batch(from_objects(self.events[done:upto]), encode_positions({EVENTS: Position(upto)}))
        engine.compact()

    def builder(self, name, republish_seconds=0.001):
        return HandBuilder(self, name, republish_seconds)

    def receive(self, engine):
        """Read the model topic to its end."""
        with closing(Reader(self.kafka)) as reader:
            replica = Replica(engine.shards(), reader, self.kafka, self.codec, SHARDS)
            wait_for(lambda: replica.at_end, replica.step)
        return replica

    def replica(self, name):
        """A replica, new or restarted, that has caught up and been closed; gives its store."""
        engine = self.engine(name, "replica")
        self.read_events(engine)
        assert self.receive(engine).caught_up
        engine.close()
        return self.folder / name

    def single(self):
        engine = self.engine("single", "single")
        self.read_events(engine)
        engine.close()
        return self.folder / "single"


class HandBuilder:
    """The test assigns its shards. Kafka takes the transactions of a non-member while the group is empty."""

    def __init__(self, stage, name, republish_seconds):
        self.stage = stage
        self.name = name
        self.engine = stage.engine(name, "builder")
        self.credentials = ConsumerGroupMetadata(stage.codec.topic)
        self.generation = 0
        admin = stage.enter_context(closing(Admin(stage.kafka)))
        self.reader = stage.enter_context(closing(KeyedReader(stage.kafka, admin, stage.codec.topic)))
        self.writer = self.new_writer()
        self.builder = ShardBuilder(
            Outbox(self.engine.shards(), SHARDS),
            self.reader,
            self.writer,
            stage.codec,
            lambda: {EVENTS: len(stage.events)},
            republish_seconds,
        )

    def new_writer(self):
        writer = FencedWriter(self.stage.kafka, self.stage.codec.topic, self.name, 60)
        return self.stage.enter_context(closing(writer))

    def join(self):
        """Become the only member of the real group. Any other is evicted, as after its session timeout."""
        topic = self.stage.codec.topic
        with self.stage.broker.admin() as admin:
            for member in self.stage.members:
                admin.remove_group_members(topic, [MemberToRemove(member_id=member)])
        assignment = self.stage.enter_context(closing(Group(self.stage.kafka, topic, "same", 30))).poll()
        assert assignment.partitions == list(range(SHARDS))
        self.credentials = assignment.credentials
        self.stage.members = [self.credentials.member_id]
        return self

    def work(self, shards=None, upto=None):
        """Read the events, up to an offset or all, and publish what may be published."""
        if shards is not None:
            self.generation += 1
            self.builder.assign(Assignment(shards, self.generation, self.credentials))
        self.builder.step()
        self.stage.read_events(self.engine, upto)
        self.builder.step()
        self.builder.step()
        return self

    @property
    def published(self):
        return self.builder.gauges["lists_published"]
