"""The ranker fits itself, goes by the past alone, and keeps its weights."""

import random
import shutil
import time
from unittest.mock import patch

import numpy as np
import pytest

from streamcf import Engine, Recommender, StoreError
from streamcf.admin.backup import backup
from streamcf.admin.rebuild import Rebuild
from streamcf.config import Config
from streamcf.ranking import fit
from streamcf.ranking.examples import examples_of
from streamcf.ranking.record import NEW_ITEMS
from streamcf.ranking.softmax import Examples
from streamcf.ranking.weights import prior_weights
from streamcf.writer import fitting

from streams import START, bought, run

MODEL = Config().active_models["activity"]


def sequels(users=range(500), seed=0):
    """Everyone reads five volumes of a long series in order, a day apart."""
    rng, events = random.Random(seed), []
    for user in users:
        first = rng.randrange(120)
        for step in range(5):
            moment = START + user * 7_200 + step * 86_400 + rng.randrange(600)
            events += bought(f"reader-{user}", f"v{first + step}", time=moment)
    return events


def fits(shop):
    return shop.status()["models"]["activity"]["ranker"]


def sample_of(store, events):
    with Engine(store, {"models": {"plain": {}}}) as engine:
        engine.ingest(events)
        engine.compact()
        return fitting.sample_of(engine._writer.live)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    store = tmp_path_factory.mktemp("fitted")
    with Engine(store) as engine:
        engine.ingest(sequels())
    return store


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return list(examples_of(sample_of(tmp_path_factory.mktemp("sample"), sequels()), MODEL, 1))


def test_a_shop_learns_that_the_sequel_comes_next_and_says_how_well(fitted):
    with Recommender(fitted) as shop:
        found = fits(shop)[NEW_ITEMS]
        assert abs(found["fitted_at"] - time.time()) < 600
        assert found["ndcg"] > 0.9 and found["gain_over_trending"] > 5
        for user in shop.users()[:20]:
            latest = int(shop.history(user)[0]["item"][1:])
            (result,) = shop.recommend(user, n=1, explain=True)
            assert result.item == f"v{latest + 1}" or latest > 120
            assert sum(reason.contribution for reason in result.because) == pytest.approx(result.score)
    assert "x trending" in run("status", "--store", fitted)


def test_it_refits_only_when_enough_has_changed(fitted, tmp_path):
    shutil.copytree(fitted, tmp_path / "store")
    with Engine(tmp_path / "store") as engine, Recommender(tmp_path / "store") as shop:
        before = fits(shop)
        engine.ingest(sequels(range(500, 600)))
        engine.compact()
        assert fits(shop) == before
        engine.ingest(sequels(range(600, 640)))
        engine.compact()
        assert fits(shop) != before


def test_a_small_shop_is_not_fitted_at_all(tmp_path):
    with patch.object(fitting, "sample_of") as sampling, Engine(tmp_path) as engine:
        engine.ingest(sequels(range(300)))
    sampling.assert_not_called()


def test_a_started_engine_fits_in_the_background_while_lists_go_on(tmp_path):
    def slow_fit(*arguments, fit=fit.fit):
        engine.ingest(bought("late", "x", "y", time=START))
        engine.compact()
        assert shop.neighbors("x") == [("y", pytest.approx(1))]
        return fit(*arguments)

    with patch.object(fit, "fit", slow_fit), Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.start().ingest(sequels())
        deadline = time.monotonic() + 120
        while not fits(shop) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert fits(shop)[NEW_ITEMS]["fitted_at"]


def test_weights_survive_a_backup_and_name_nobody(fitted, tmp_path):
    backup(fitted, tmp_path / "restored")
    Engine(tmp_path / "restored").close()
    with Recommender(fitted) as shop, Recommender(tmp_path / "restored") as copy:
        assert fits(copy) == fits(shop)
        assert copy.recommend("reader-7") == shop.recommend("reader-7")
        record = copy._view.head.rankers["activity"]
    assert b"reader" not in record and len(record) < 5_000


def test_weights_survive_a_replay(fitted, tmp_path):
    shutil.copytree(fitted, tmp_path / "store")
    with Engine(tmp_path / "store") as engine, Recommender(tmp_path / "store") as shop:
        before, generation = fits(shop), engine.generation
        with Rebuild(tmp_path / "store") as rebuild:
            rebuild.switch({})
        engine.compact()
        assert engine.generation != generation and fits(shop) == before


def test_a_started_engine_can_wait_for_its_fit(tmp_path):
    with Engine(tmp_path).start() as engine, Recommender(tmp_path) as shop:
        engine.ingest(sequels())
        engine.wait_for_fit()
        assert fits(shop)[NEW_ITEMS]["fitted_at"]


def test_a_full_disk_under_a_background_fit_stops_the_writer_without_a_traceback(
    tmp_path, monkeypatch, caplog
):
    def full_disk(*_):
        raise StoreError("the disk is full")

    monkeypatch.setattr("streamcf.writer.fitting._fit", full_disk)
    engine = Engine(tmp_path).start()
    engine.ingest(sequels())
    assert engine._stopping.wait(60)
    with pytest.raises(StoreError, match="the disk is full"):
        engine.close()
    assert not any(record.exc_info for record in caplog.records)


def test_the_same_events_in_another_order_give_the_same_weights(fitted, tmp_path):
    with Engine(tmp_path) as engine:
        engine.ingest(random.Random(0).sample(sequels(), 2_500))
    with Recommender(fitted) as shop, Recommender(tmp_path) as other:
        scores = [[result.score for result in each.recommend("reader-7")] for each in (shop, other)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


def test_no_signal_comes_from_after_its_case(examples, tmp_path):
    """The latest events are given other items. Every earlier case must look just as it did."""
    events = sorted(sequels(), key=lambda event: event["time"])
    since = events[-250]["time"] * 10**6
    events[-250:] = [event | {"item": f"v{(int(event['item'][1:]) + 60) % 120}"} for event in events[-250:]]

    def earlier(found):
        baskets = [each for each in found if each.case.question == NEW_ITEMS and each.case.moment < since]
        baskets = [each for each in baskets if each.hits.any()]
        return {(each.case.moment, each.context.tobytes()): each.signals.tobytes() for each in baskets}

    ours, altered = earlier(examples), earlier(examples_of(sample_of(tmp_path, events), MODEL, 1))
    shared = ours.keys() & altered.keys()
    assert len(shared) > 0.9 * len(ours) > 300
    assert all(ours[case] == altered[case] for case in shared)


def test_weights_that_are_worse_on_the_held_out_period_do_not_go_live(examples):
    misled = [each if each.held_out else each._replace(hits=np.roll(each.hits, 7)) for each in examples]
    assert fit.fit(examples, None)[NEW_ITEMS].weights
    refused = fit.fit(misled, None)[NEW_ITEMS]
    assert (refused.weights, refused.fitted_at) == (b"", None)


def test_the_gradient_and_the_curvature_are_those_of_the_loss(examples):
    some, weights = (
        Examples([each for each in examples if each.case.question == NEW_ITEMS][:40]),
        prior_weights(NEW_ITEMS),
    )
    direction = np.random.default_rng(0).normal(size=weights.shape) / 100
    (above, rising), (below, falling) = (some.loss(weights + sign * direction) for sign in (1, -1))
    assert (above - below) / 2 == pytest.approx((some.loss(weights)[1] * direction).sum(), rel=0.01)
    assert (rising - falling).ravel() / 2 == pytest.approx(
        some.curvature(weights) @ direction.ravel(), abs=0.02
    )


def test_a_store_without_times_is_fitted_on_hidden_items(tmp_path):
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(event | {"time": START} for event in sequels())
        engine.compact()
        assert fits(shop)[NEW_ITEMS]["gain_over_trending"] > 5
