import math
import random
from collections import Counter, defaultdict
from statistics import mean

import pytest
from shops import SUM, aisles, log_of, rated

from streamcf import Engine, Recommender
from streamcf.errors import InputError
from streamcf.evaluation import EventLog, Method, evaluate
from streamcf.events.parse import from_objects

import brute
from streams import START, bought

CONFIG = {"models": {"m": SUM}}


def ndcg(answer, wanted):
    gain = sum(1 / math.log2(rank + 2) for rank, item in enumerate(answer[:10]) if item in wanted)
    return gain / sum(1 / math.log2(rank + 2) for rank in range(min(10, len(wanted))))


def questions(past, future):
    seen, wanted = defaultdict(set), defaultdict(set)
    for event in past:
        seen[event["user"]].add(event["item"])
    for event in future:
        if event["user"] in seen and event["item"] not in seen[event["user"]]:
            wanted[event["user"]].add(event["item"])
    return [(user, seen[user], items) for user, items in wanted.items()]


def popular(past, seen, half_life=math.inf):
    latest, scores = {(event["user"], event["item"]): event["time"] for event in past}, Counter()
    for (_, item), time in latest.items():
        scores[item] += 2 ** ((time - past[-1]["time"]) / half_life)
    return [item for item, _ in brute.ranked(scores) if item not in seen][:10]


def test_a_time_split_scores_what_a_store_of_the_past_would_serve(tmp_path):
    events = aisles()
    past, asked = events[:900], questions(events[:900], events[900:])
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(past)
        engine.compact()
        served = [[result.item for result in shop.recommend(user)] for user, _, _ in asked]
    answers = {
        "activity": served,
        "(bestsellers)": [popular(past, seen) for _, seen, _ in asked],
        "(trending)": [popular(past, seen, 7 * 86_400) for _, seen, _ in asked],
    }
    result = evaluate(log_of(random.Random(0).sample(events, len(events))))
    assert (result.train_events, result.test_events, result.ranking_cases) == (900, 100, len(asked))
    assert list(result.ranking) == list(answers)
    buyers = Counter(item for _, item in {(event["user"], event["item"]) for event in past})
    users = len({event["user"] for event in past})
    for name, lists in answers.items():
        quality, pairs = (
            result.ranking[name],
            [(top, case[2]) for top, case in zip(lists, asked, strict=True)],
        )
        assert quality.ndcg.value == pytest.approx(mean(ndcg(*pair) for pair in pairs))
        assert quality.recall.value == pytest.approx(
            mean(len(new & set(top)) / len(new) for top, new in pairs)
        )
        assert quality.hit_rate.value == pytest.approx(mean(bool(new & set(top)) for top, new in pairs))
        assert quality.coverage.value == pytest.approx(len(set().union(*lists)) / len(buyers))
        surprise = mean(math.log2(users / buyers[item]) for top in lists for item in top)
        assert quality.novelty.value == pytest.approx(surprise)
    assert result.ranking["activity"].ndcg_over_trending.low > 0


def test_streaming_answers_each_basket_from_all_events_before_it():
    events, scores, trending = aisles(baskets=200, users=25), [], []
    for first in range(360, 400, 2):
        past = [event | {"id": number} for number, event in enumerate(events[:first])]
        truth = brute.Shop(past, "binary")
        for _, seen, wanted in questions(past, events[first : first + 2]):
            sums = {
                item: sum(truth.cosine(own, item) for own in seen) for item in truth.columns.keys() - seen
            }
            scores.append(ndcg([item for item, score in brute.ranked(sums) if score > 0], wanted))
            trending.append(ndcg(popular(past, seen, 7 * 86_400), wanted))
    result = evaluate(log_of(events), CONFIG, Method("stream"))
    assert result.ranking_cases == len(scores)
    assert result.ranking["m"].ndcg.value == pytest.approx(mean(scores))
    assert result.ranking["(trending)"].ndcg.value == pytest.approx(mean(trending))


@pytest.mark.parametrize("split", ["time", "stream"])
def test_nothing_of_a_moment_is_known_when_it_is_asked_about(split):
    events = aisles(baskets=100, users=20)
    events += [each for user in range(20) for each in bought(f"u{user}", "new", "newer", time=START + 10**6)]
    result = evaluate(log_of(events), None, Method(split))
    assert (result.train_events, result.ranking_cases) == (
        200,
        len({event["user"] for event in events[:200]}),
    )
    assert [quality.hit_rate.value for quality in result.ranking.values()] == [0, 0, 0]


def test_an_older_model_misses_the_items_of_the_day():
    rng = random.Random(0)
    events = [
        bought(
            f"u{rng.randrange(200)}", f"day {hour // 24} no. {rng.randrange(2)}", time=START + hour * 3600
        )[0]
        for hour in range(24 * 40)
    ]
    result = evaluate(log_of(events), method=Method(freshness=True, cases=20))
    by_age = {each.age_seconds: each.ndcg["activity"].value for each in result.freshness}
    assert by_age[0] > 0.2
    assert by_age[3 * 86_400] == 0


def test_rating_errors_are_those_of_a_store_of_the_past(tmp_path):
    events = rated()
    with Engine(tmp_path) as engine, Recommender(tmp_path) as shop:
        engine.ingest(events[:900])
        engine.compact()
        errors = [shop.predict(event["user"], event["item"]).score - event["value"] for event in events[900:]]
    result = evaluate(log_of(events))
    assert result.ratings["ratings"].rmse.value == pytest.approx(mean(error**2 for error in errors) ** 0.5)
    assert result.ratings["ratings"].mae.value == pytest.approx(mean(map(abs, errors)))
    everyone = mean(event["value"] for event in events[:900])
    plain = mean(abs(event["value"] - everyone) for event in events[900:])
    assert result.ratings["(global mean)"].mae.value == pytest.approx(plain)
    liked = [event for event in events[900:] if event["value"] >= 3]
    assert result.ranking_cases == len(questions(events[:900], liked))


def test_equal_times_need_a_random_split_which_keeps_a_users_item_on_one_side():
    log = log_of([event | {"time": START} for event in aisles()])
    with pytest.raises(InputError, match="--split random"):
        evaluate(log)
    assert evaluate(log, method=Method("random")).ranking["activity"].ndcg_over_trending.low > 0
    pairs = log.shuffled(0).pairs
    assert (pairs[1:] != pairs[:-1]).sum() == len(set(pairs)) - 1


def test_overlapping_exports_count_once():
    events = [event | {"id": number} for number, event in enumerate(aisles())]
    twice = EventLog.in_time_order([from_objects(events[:700]), from_objects(events[400:])])
    assert evaluate(twice, CONFIG) == evaluate(log_of(events), CONFIG)


def test_a_catalogue_without_times_does_not_hide_what_is_sold_out_today():
    events = aisles()
    catalogue = [
        {"type": "item", "item": item, "available": False} for item in {e["item"] for e in events[:900]}
    ]
    assert (
        evaluate(log_of(events + catalogue)).ranking["activity"].ndcg
        == evaluate(log_of(events)).ranking["activity"].ndcg
    )


@pytest.mark.parametrize(
    ("events", "models", "message"),
    [
        ([], [], "no ratings, purchases"),
        ([bought(user, "tea", time=START + user)[0] for user in range(50)], [], "takes a new item"),
        (aisles(), ["nope"], "there is no model 'nope'"),
        (aisles(), ["ratings"], "need ratings"),
    ],
)
def test_what_cannot_be_evaluated_is_explained(events, models, message):
    with pytest.raises(InputError, match=message):
        evaluate(log_of(events), models=models)


def test_events_on_variants_are_judged_as_their_products():
    events = aisles()
    sized = [event | {"item": f"{event['item']}/{number % 3}"} for number, event in enumerate(events)]
    variants = {event["item"] for event in sized}
    sized += [{"type": "item", "item": item, "group": item[:-2]} for item in variants]
    plain, grouped = (evaluate(log_of(each)).ranking["activity"].ndcg.value for each in (events, sized))
    assert grouped == pytest.approx(plain) and plain > 0.3


def test_the_questions_about_orders_are_reported_beside_their_own_rules():
    """Every user always orders the same three items, so their own list is perfect and trending is not."""
    events = [
        each
        for number in range(300)
        for each in bought(
            number % 30, *(f"i{number % 30}-{n}" for n in range(3)), time=START + number * 3600
        )
    ]
    events += bought(0, "new", time=START + 299 * 3600)
    orders = evaluate(log_of(events)).orders
    for question, rule in (
        ("next order", "(own most bought)"),
        ("cart", "(own recent)"),
        ("bought together", "(same-order counts)"),
    ):
        ndcg = {name: each.value for name, each in orders[question].ndcg.items()}
        assert ndcg["activity"] == ndcg[rule] == pytest.approx(1)
        assert ndcg["(trending orders)"] < 0.3
