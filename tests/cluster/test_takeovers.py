"""Builders and replicas stepped by hand, so that each awkward order of things is sure to happen."""

import random
import shutil
import uuid

import pytest
from members import SHARDS, Stage, assert_same_store, create_model_topic

from streamcf import Recommender
from streamcf.admin.backup import backup
from streamcf.admin.verify import verify
from streamcf.errors import StoreError
from streamcf.kafka.errors import KafkaFailure
from streamcf.kafka.transactions import Evicted

from broker import wait_for
from streams import START, assert_cosine_lists, bought, random_events

ALL = list(range(SHARDS))
PLAIN = {"plain": {"values": "binary", "neighbors": 4}}
FAMILY = {
    **PLAIN,
    "centered": {"values": "item-centered", "neighbors": 4},
    "regression": {"similarity": "pearson", "score": "regression", "neighbors": 5},
    "lift": {"similarity": "lift", "neighbors": 0},
    "blend": {"score": "blend", "half_life": "2d", "neighbors": 6},
    "mixed": {"content_weight": 0.4, "neighbors": 5},
    "ordrec": {"score": "ordrec"},
}


@pytest.fixture
def stage(tmp_path, broker):
    with Stage(tmp_path, broker, create_model_topic(broker, f"model-{uuid.uuid4().hex}"), PLAIN) as stage:
        yield stage


def basket(user, *items, at=0):
    return bought(user, *items, time=START + at)


def neighbors(store, item):
    with Recommender(store) as shop:
        return [other for other, _ in shop.neighbors(item)]


def test_replicas_equal_a_single_process_however_the_shards_move(stage):
    rng, stage.models = random.Random(0), FAMILY
    words = ["red", "blue", "mug", "lamp", "tin", "bag"]
    events = random_events(rng, 500) + [
        {"type": "item", "item": f"i{number}", "title": " ".join(rng.sample(words, 3)), "time": START}
        for number in range(0, 70, 2)
    ]
    rng.shuffle(events)
    builders, replica = [stage.builder(name) for name in "ab"], stage.engine("follower", "replica")
    for end in (400, 403, 480, 481, len(events)):
        stage.events = events[:end]
        first = sorted(rng.sample(ALL, rng.randint(1, 2)))
        builders[0].work(first)
        builders[1].work([shard for shard in ALL if shard not in first])
        stage.receive(replica)  # ahead of the events
        stage.read_events(replica)
    wait_for(lambda: not any(each.work().builder.gauges["lists_unsent"] for each in builders))
    stage.receive(replica)
    assert_same_store(stage.folder / "follower", stage.single())
    assert_same_store(stage.replica("newcomer"), stage.folder / "single")
    with Recommender(stage.folder / "follower") as shop:
        assert_cosine_lists(shop, [each for each in events if each["type"] != "item"], "plain", "binary", 4)
    assert not any(model.lists.length.any() for model in replica._writer.live.updater.models.values())


@pytest.fixture
def stalled(needs_apache, stage):
    """The owner of every shard, and an offset before which a user has yet to be erased."""
    stage.events = basket("u", "a", "b") + basket("v", "a", "c") + basket("w", "d", "e")
    owner = stage.builder("stalled").join().work(ALL)
    stage.events += basket("x", "a", "d", "f", at=1)
    stale = len(stage.events)
    stage.events += [{"type": "forget", "user": "x", "time": START + 2}, *basket("y", "a", "e", at=3)]
    return owner, stale


def assert_replicas_are_right_after_log_compaction(stage, heir):
    assert_same_store(stage.replica("early"), stage.single())

    def compacted():
        stage.events += basket(f"z{len(stage.events)}", "z")  # the newest segment is never cleaned
        keys = [key for shard in ALL for _, key, _ in heir.work().reader.read(shard) if b"plain" in key]
        return len(keys) == len(set(keys))

    wait_for(compacted)
    assert_same_store(stage.replica("newcomer"), stage.single())
    assert neighbors(stage.folder / "newcomer", "f") == []


def test_kafka_refuses_the_lists_of_an_owner_that_has_not_heard_of_its_eviction(stage, stalled):
    owner, stale = stalled
    heir = stage.builder("heir").join().work(ALL)
    with pytest.raises(Evicted):
        owner.work(upto=stale)
    owner.new_writer()
    assert_replicas_are_right_after_log_compaction(stage, heir)


def test_an_owner_that_stalls_in_its_commit_does_not_overwrite_its_heir(stage, stalled, monkeypatch):
    owner, stale = stalled
    heir, commit = stage.builder("heir"), owner.writer._producer.commit_transaction
    owner.builder.step()
    stage.read_events(owner.engine, stale)
    monkeypatch.setattr(
        owner.writer._producer, "commit_transaction", lambda: (heir.join().work(ALL), commit())
    )
    owner.builder.step()
    assert heir.builder.caught_up
    assert_replicas_are_right_after_log_compaction(stage, heir)


def test_a_new_owner_publishes_nothing_until_it_has_the_events_that_the_last_one_had(stage):
    stage.events = basket("u", "a", "b") + basket("v", "a", "c")
    stage.builder("former").work(ALL)
    heir = stage.builder("heir").work(ALL, upto=2)
    assert heir.published == 0 and not heir.builder.caught_up
    assert neighbors(stage.replica("replica"), "a") == ["b", "c"]
    assert heir.work().builder.caught_up and heir.published == 3


def test_lists_emptied_while_nobody_owned_them_reach_a_replica_that_was_away(stage):
    stage.models = {"plain": {"similarity": "pearson"}}  # no norm falls to 0 to hide a leftover list
    stage.events = [
        {"type": "rating", "user": user, "item": item, "value": value, "time": START}
        for user, value in (("u", 1), ("v", 5))
        for item in "ab"
    ]
    stage.builder("first").work(ALL)
    assert neighbors(stage.replica("replica"), "a") == ["b"]
    stage.events.append({"type": "forget", "user": "u", "time": START + 1})
    stage.builder("second").work(ALL)
    stage.builder("third").work(ALL)
    assert neighbors(stage.replica("replica"), "a") == []


def test_a_shard_that_stays_is_not_sent_again_unless_it_may_have_been_away(stage):
    stage.events = basket("u", *"abcdefgh")
    builder = stage.builder("builder").work(ALL)
    assert builder.published == builder.work(ALL).published == 8
    builder.generation += 1  # a rebalance that it missed
    assert builder.work(ALL).published == 16


def test_a_change_of_norm_publishes_nothing(stage):
    stage.events = [event for number in range(30) for event in basket(f"u{number}", "hit", f"i{number}")]
    builder = stage.builder("builder").work(ALL)
    stage.events += basket("new", "hit")
    assert builder.published == builder.work().published == 31
    assert_same_store(stage.replica("replica"), stage.single())


def test_lists_that_keep_changing_are_held_to_the_rate_and_all_arrive_in_the_end(stage, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("streamcf.cluster.builder.monotonic", lambda: clock[0])
    stage.models = {"plain": {"values": "item-centered", "neighbors": 4}}

    def rated(user, value, *items):
        return [
            {"type": "rating", "user": user, "item": item, "value": value, "time": START} for item in items
        ]

    for number in range(600):
        stage.events += rated(f"u{number}", 5, "hit", f"i{number}") + rated(f"v{number}", 1, f"i{number}")
    stage.events += rated("critic", 1, "hit")
    builder, sent = stage.builder("builder", republish_seconds=3).work(ALL), []
    for second in range(4):  # each moves the hit's mean, and with it an entry of every list
        before, clock[0] = builder.published, clock[0] + 1
        stage.events += rated(f"critic{second}", 1, "hit")
        sent.append(builder.work().published - before)
    assert sent[0] == 601 and max(sent[1:]) <= 201
    for _ in range(2):
        clock[0] += 3
        builder.work()
    assert_same_store(stage.replica("replica"), stage.single())


def test_a_replica_starts_from_a_backup_of_any_role_and_can_stand_alone_again(stage):
    stage.events = basket("u", "a", "b") + basket("v", "c", "d")
    builder = stage.builder("builder").work(ALL)
    stage.replica("replica"), stage.single()
    for role in ("builder", "replica", "single"):
        backup(stage.folder / role, stage.folder / f"from-{role}")
    stage.events += [{"type": "return", "user": "v", "item": "d", "time": START}, *basket("w", "a", "c")]
    builder.work()
    for role in ("builder", "replica", "single"):
        assert_same_store(stage.replica(f"from-{role}"), stage.single())
    stage.events += basket("x", "b", "d")
    stage.read_events(stage.engine("from-builder", "single"))
    assert_same_store(stage.folder / "from-builder", stage.single())


def test_a_replica_reads_a_recreated_model_topic_anew(stage, broker):
    stage.events = basket("u", "a", "b")
    for name in ("first", "second"):
        stage.builder(name).work(ALL)
    stage.replica("replica")
    broker.delete_topic(stage.codec.topic)
    create_model_topic(broker, stage.codec.topic)
    stage.events += basket("v", "a", "c")
    stage.builder("third").work(ALL)
    assert neighbors(stage.replica("replica"), "a") == ["b", "c"]


def test_verify_compares_a_builders_shard_and_a_replicas_lists_once_they_are_level(stage):
    stage.events = random_events(random.Random(1), 200)
    builders = [stage.builder("one").work([0]), stage.builder("rest").work([1, 2])]
    whole = verify(stage.replica("replica"))
    parts = [verify(stage.folder / name) for name in ("one", "rest")]
    assert whole == (sum(part.lists for part in parts), []) and all(
        part == (part.lists or -1, []) for part in parts
    )
    shutil.copytree(stage.folder / "replica", stage.folder / "behind")
    stage.events += basket("u", "i1", "i2")
    with pytest.raises(StoreError, match="different moments"):
        verify(stage.replica("behind"))
    stage.events[-1] = basket("u", "i3")[0]  # the builders hear something else
    for builder in builders:
        builder.work()
    assert verify(stage.replica("behind")).differences


def test_a_list_past_the_topics_limit_is_an_error_that_names_it(tmp_path, broker):
    topic = create_model_topic(broker, f"model-{uuid.uuid4().hex}", **{"max.message.bytes": "2000"})
    with Stage(tmp_path, broker, topic, {"plain": {"neighbors": 0}}) as stage:
        names = [uuid.uuid4().hex for _ in range(200)]
        stage.events = [event for name in names for event in basket(name, "hub", name)]
        with pytest.raises(KafkaFailure, match=r"too large.*max.message.bytes"):
            stage.builder("builder").work(ALL)
