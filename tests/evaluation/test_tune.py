import pytest
from shops import SUM, aisles, log_of, rated

from streamcf.evaluation import Method, evaluate, tune

from streams import bought

POOR = {"models": {"m": SUM | {"neighbors": 1}}, "events": {"max_user_items": 900}}


def test_a_poor_setting_is_replaced_and_the_rest_is_kept():
    log, method = log_of(aisles(baskets=600, users=200)), Method(train=0.8)
    tuning = tune(log, POOR, budget=3600, method=method)
    assert tuning.finished
    assert tuning.config["models"]["m"]["score"] == "blend"
    assert tuning.config["events"] == POOR["events"]
    before, after = (evaluate(log, config, method).ranking["m"].ndcg for config in (POOR, tuning.config))
    assert after.value > before.high


def test_validation_is_the_period_before_the_test_period():
    events = aisles()
    changed = events[:900] + [bought("u1", "other", time=event["time"])[0] for event in events[900:]]
    earlier = evaluate(log_of(events[:900]), POOR, Method(train=0.889)).ranking["m"].ndcg.value
    for each in (events, changed):
        assert tune(log_of(each), POOR, budget=0).trials[0].value == pytest.approx(earlier)


def test_a_spent_budget_stops_the_search_and_leaves_every_model_in_the_result():
    tuning = tune(log_of(rated()), budget=0)
    assert (len(tuning.trials), tuning.finished) == (1, False)
    assert evaluate(log_of(rated()), tuning.config) == evaluate(log_of(rated()))
