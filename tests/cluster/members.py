"""Members of a cluster inside the test's process, and stand-ins for their group."""

from contextlib import ExitStack, closing

import pytest

from streamcf import Engine, Recommender
from streamcf.cluster.building import Building
from streamcf.cluster.following import Following
from streamcf.cluster.messages import Codec
from streamcf.cluster.outbox import Outbox
from streamcf.config.kafka import KafkaConfig
from streamcf.events.parse import from_objects
from streamcf.kafka.client import Reader
from streamcf.kafka.compacted import Log
from streamcf.kafka.positions import Position, encode_positions

from broker import wait_for
from streams import assert_same

EVENTS = ("events", 0)
SHARES = 3


def create_model_topic(broker, name, partitions=SHARES, **settings):
    """The broker compacts it within moments."""
    eager = {"segment.ms": "1", "segment.bytes": "1000", "min.cleanable.dirty.ratio": "0.01"}
    configs = {"cleanup.policy": "compact"} | eager | settings
    with broker.admin() as admin:
        layout = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        admin.create_topics({name: layout}, wait_for_metadata=True)
    return name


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


class ScriptedGroup:
    """One member's view of a group that the test directs. `offsets` is shared by all members."""

    def __init__(self, offsets):
        self.offsets, self.news, self.evicted = offsets, None, False

    def poll(self):
        news, self.news = self.news, None
        return news

    def commit(self, offsets):
        if not self.evicted:
            self.offsets.update(offsets)
        return not self.evicted

    def committed(self, partition):
        return self.offsets.get(partition)


class Stage(ExitStack):
    """Engines that the test steps by hand, around a real model topic. `events` stands for the event topic."""

    def __init__(self, folder, broker, topic, models=None):
        super().__init__()
        self.folder, self.models = folder, models or {}
        self.kafka = KafkaConfig(brokers=broker.address, topics=(topic,))
        self.codec = Codec(topic, "fingerprint", "origin")
        self.events, self.offsets = [], {}

    def engine(self, name, role):
        engine = Engine(self.folder / name, {"models": self.models, "cluster": {"role": role}})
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
            following = Following(engine.shards(), reader, self.kafka, self.codec, SHARES)
            wait_for(lambda: following.at_end, following.step)
        return following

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
    def __init__(self, stage, name, republish_seconds):
        self.stage, self.engine, self.group = (
            stage,
            stage.engine(name, "builder"),
            ScriptedGroup(stage.offsets),
        )
        self.log = stage.enter_context(closing(Log(stage.kafka, stage.codec.topic)))
        self.building = Building(
            Outbox(self.engine.shards(), SHARES),
            self.group,
            self.log,
            stage.codec,
            lambda: {EVENTS: len(stage.events)},
            republish_seconds,
        )

    def work(self, shares=None, upto=None):
        """Read the events, up to an offset or all, and publish what may be published."""
        self.group.news = shares
        self.building.step()
        self.stage.read_events(self.engine, upto)
        for _ in range(SHARES + 1):
            self.building.step()
        return self

    @property
    def published(self):
        return self.building.gauges["lists_published"]
