import itertools

import pytest
from click.testing import CliRunner

from streamcf import Engine, Recommender
from streamcf.admin.rebuild import Rebuild
from streamcf.cli import main
from streamcf.events.parse import from_objects, to_objects

from streams import START, bought

PURCHASES = bought("expert", "a", "b", time=START) + bought("novice", "a", "c", time=START)


def endorse(user, target, time=START, **fields):
    return {"type": "endorse", "user": user, "target": target, "time": time, **fields}


def say(shop):
    """The expert's weight over the novice's."""
    weights = dict(shop.neighbors("a"))
    return (weights["b"] / weights["c"]) ** 2


def test_an_endorsed_user_counts_for_more_from_the_next_slow_compaction(live):
    engine, shop = live(PURCHASES, user_weights="pagerank")
    engine.ingest([endorse("reader", "expert")])
    engine.refresh()
    assert say(shop) == pytest.approx(1)
    engine.compact()
    assert say(shop) == pytest.approx(1.85)
    engine.ingest([{"type": "trust", "user": "expert", "value": 2}])
    engine.refresh()
    assert say(shop) == pytest.approx(3.7)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([endorse("reader", "expert", START + 1, value=0)], 1),
        ([endorse("reader", "expert", value=0)], 1),
        ([endorse("reader", "expert", START - 1, value=0)], 1.85),
        ([endorse("reader", "novice", START + 1, id="first")], 1 / 1.85),
        ([endorse("reader", "novice", id="first", value=0)], 1),
        ([endorse("reader", "novice", value=3)], (1 + 0.85 / 4) / (1 + 0.85 * 3 / 4)),
        ([{"type": "forget", "user": "reader"}], 1),
        ([{"type": "forget", "user": "expert", "time": START}, *bought("expert", "a", "b")], 1),
    ],
)
def test_later_events_change_an_edge_in_either_order(live, later, expected):
    batches = [endorse("reader", "expert", id="first")], later
    for store, (one, other) in enumerate(itertools.permutations(batches)):
        engine, shop = live(PURCHASES + one, str(store), user_weights="pagerank")
        engine.ingest(other)
        engine.compact()
        assert say(shop) == pytest.approx(expected)


def test_the_graph_survives_a_restart_and_a_replay_and_no_target_is_named_on_disk(tmp_path):
    events = to_objects(
        from_objects([*PURCHASES, endorse("reader", "expert"), endorse("x", "secret-target")])
    )
    with Engine(tmp_path, {"models": {"m": {"user_weights": "pagerank"}}}) as engine:
        engine.ingest(events)
        assert engine.ingest(events).applied == 0
    with Rebuild(tmp_path) as rebuild:
        rebuild.switch({})
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(bought("other", "z"))
        engine.compact()
        assert say(shop) == pytest.approx(1.85)
    assert not any(b"secret-target" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_file_of_edges_imports(tmp_path):
    store, graph = tmp_path / "store", tmp_path / "graph.csv"
    graph.write_text("user,target\nreader,expert\n")
    with Engine(store, {"models": {"m": {"user_weights": "pagerank"}}}) as engine:
        engine.ingest(PURCHASES)
    result = CliRunner().invoke(main, ["import", str(graph), "--type", "endorse", "--store", str(store)])
    assert result.exit_code == 0, result.output
    with Recommender(store) as shop:
        assert say(shop) == pytest.approx(1.85)


def test_a_bad_endorsement_is_rejected_with_its_cause():
    batch = from_objects([endorse("a", None), endorse("a", "a"), endorse("a", "b", value=-1)])
    causes = ["target is missing", "target is the user itself", "value must not be negative"]
    assert [each.cause for each in batch.rejected] == causes
