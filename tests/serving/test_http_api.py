import json
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import schemathesis
from hypothesis import HealthCheck, seed, settings
from hypothesis import given as for_all
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from streamcf.query import browse

PURCHASE = {"type": "purchase", "user": "new", "item": "r3"}


def test_a_prediction_is_the_weighted_average_and_unknown_ids_fall_back(open_site):
    ratings = [("u", "a", 5), ("u", "b", 4), ("v", "a", 3)]
    site = open_site([{"type": "rating", "user": u, "item": i, "value": r} for u, i, r in ratings])
    answer = site.http.get("/v1/predict?user=v&item=b").json()
    assert answer == {"item": "b", "score": pytest.approx(3), "source": "neighbors"}
    assert site.http.get("/v1/predict?user=x&item=y").json()["source"] == "mean"


def test_blank_parameters_are_absent_ones(open_site):
    http = open_site().http
    blank = http.get("/v1/recommend?user=fan&item=&n=&category=&exclude=&offset=&model=")
    assert blank.json() == http.get("/v1/recommend?user=fan").json()
    assert len(blank.json()["items"]) == 10


def test_where_takes_values_negations_and_ranges(open_site):
    site = open_site()
    site.engine.ingest(
        [
            {"type": "item", "item": f"r{k}", "attributes": {"brand": "abc"[k % 3], "size": k}}
            for k in range(12)
        ]
    )
    answer = site.http.get(
        "/v1/similar?item=hub&where=brand:a&where=brand:b&where=size:2..9&where=!categories:even"
    )
    assert [each["item"] for each in answer.json()["items"]] == ["r3", "r7", "r9"]


def test_pins_and_fields_shape_the_answer(open_site):
    answer = open_site().http.get("/v1/similar?item=hub&n=2&pin=1:r5&field=title&field=price").json()
    assert [(each["item"], each["fields"]) for each in answer["items"]] == [
        ("r5", {"title": "Rung 5", "price": 50}),
        ("r0", {"title": "Rung 0", "price": 0}),
    ]


def test_the_storefronts_queries_answer_as_python_does(open_site):
    site = open_site(config={})
    site.engine.ingest([{"type": "view", "user": "b5", "item": item} for item in ("r7", "r8")])
    shop = site.reader
    answers = {
        "bought-together?item=r3&item=r4&category=odd": shop.bought_together(
            ["r3", "r4"], categories=["odd"]
        ),
        "buy-again?user=b5&n=3&offset=1": shop.buy_again("b5", 3, offset=1),
        "rank?item=r9&item=nothing&item=r1&user=fan": shop.rank(["r9", "nothing", "r1"], "fan"),
        "recently-viewed?user=b5&exclude=r7": shop.recently_viewed("b5", exclude=["r7"]),
        "bestsellers?days=3000&n=2&field=title": shop.bestsellers(3000, 2, fields=["title"]),
        "audience?item=r6&n=3": shop.audience("r6", 3),
    }
    for query, expected in answers.items():
        name = "users" if query.startswith("audience") else "items"
        assert site.http.get(f"/v1/{query}").json() == {name: msgspec.to_builtins(expected)}
        assert expected, query


def test_a_bad_parameter_is_named(open_site):
    http = open_site(http={"max_n": 50}).http
    causes = {
        "recommend?n=51": "n must be at most 50",
        "recommend?n=ten": "n='ten'",
        "recommend?n=-1": "n='-1'",
        "recommend?offset=99999999999999999999999": "offset=",
        "recommend?min_price=nan": "min_price='nan'",
        "recommend?boost=r1": "NAME:FACTOR",
        "recommend?where=brand": "NAME:VALUE",
        "recommend?catgory=odd": "unknown parameter 'catgory'",
        "recommend?user=a&user=b": "user is given more than once",
        "recommend?user=%ff": "UTF-8",
        "recommend?model=nope": "nope",
        "similar": "missing parameter `item`",
    }
    for query, cause in causes.items():
        response = http.get(f"/v1/{query}")
        assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text


def test_every_path_that_advises_offset_pages_with_it(open_site):
    counts = {"signal": "activity", "values": "binary", "similarity": "conditional", "score": "sum"}
    site = open_site(config={"models": {"counts": counts, "activity": {"score": "blend"}}}, http={"max_n": 6})
    site.engine.ingest([{"type": f"sale {number}"} for number in range(6)])
    site.engine.ingest([{"type": "view", "user": "b11", "item": f"r{rung}"} for rung in range(6)])
    paths = site.http.get("/openapi.json").json()["paths"]
    parameters = {path: methods.get("get", {}).get("parameters", []) for path, methods in paths.items()}
    paged = [path for path in paths if any(each["name"] == "n" for each in parameters[path])]
    examples = {"item": "item=r7", "user": "user=b11"}
    assert {"/v1/history", "/v1/search", "/v1/rejected", "/v1/rules"} < set(paged)
    for path in paged:
        url = f"{path}?" + "&".join(examples[each["name"]] for each in parameters[path] if each["required"])
        assert "offset" in site.http.get(f"{url}&n=7").json()["error"]
        (whole,) = site.http.get(f"{url}&n=6").json().values()
        (page,) = site.http.get(f"{url}&n=2&offset=3").json().values()
        assert (len(whole), page) == (6, whole[3:5]), path


def test_a_search_under_way_holds_up_no_recommendation(open_site, monkeypatch):
    site = open_site()
    began, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(browse, "search", lambda *_: (began.set(), may_end.wait(30), ["hub"])[-1])
    with ThreadPoolExecutor() as pool:
        search = pool.submit(site.http.get, "/v1/search?q=hub")
        assert began.wait(30)
        assert site.http.get("/v1/similar?item=hub").json()["items"][0]["item"] == "r0"
        assert not search.done()
        may_end.set()
    assert search.result().json()["items"][0]["item"] == "hub"


def test_posted_events_are_durable_before_any_writer_applies_them(open_site, eventually):
    site = open_site()
    site.engine.close()
    assert site.http.post("/v1/events", json=PURCHASE).json() == {"accepted": 1, "rejected": []}
    with type(site.engine)(site.path) as writer:
        writer.start()
        eventually(lambda: site.reader.history("new"))
    assert "r3" not in site.http.get("/v1/recommend?user=new").text


def test_beside_a_live_writer_the_next_query_sees_a_posted_event(open_site):
    site = open_site()
    site.engine.start()
    for rung in range(3):
        site.http.post("/v1/events", json={"type": "item", "item": f"r{rung}", "available": False})
        assert site.http.get("/v1/similar?item=hub").json()["items"][0]["item"] == f"r{rung + 1}"


def test_bad_events_are_reported_by_position_and_kept_while_the_rest_go_on(open_site, eventually):
    site = open_site()
    site.engine.start()
    before = site.reader.status()["events"]
    answer = site.http.post("/v1/events", json=[PURCHASE, {"type": "purchase", "user": "u"}, PURCHASE, 7])
    assert (answer.status_code, answer.json()["accepted"]) == (200, 2)
    assert [tuple(each.values()) for each in answer.json()["rejected"]] == [
        (1, "item is missing"),
        (3, "an event must be an object, not int"),
    ]
    assert site.http.post("/v1/events", json={"type": "sale"}).status_code == 422
    assert site.http.post("/v1/events", content="{oops").status_code == 400
    eventually(lambda: site.reader.status()["rejected"] == 4)
    assert site.reader.status()["events"] == before + 2
    assert site.http.get("/v1/rejected?n=1").json()["rejected"][0]["payload"] == "{oops"


def test_the_sender_is_told_of_a_rating_off_the_declared_scale(open_site):
    site = open_site(config={"events": {"rating_scale": [1, 5]}})
    site.engine.start()
    ratings = [{"type": "rating", "user": "u", "item": "r1", "value": value} for value in (4006381, None, 4)]
    answer = site.http.post("/v1/events", json=ratings).json()
    assert (answer["accepted"], [each["position"] for each in answer["rejected"]]) == (1, [0, 1])
    assert "from 1 to 5" in answer["rejected"][0]["cause"]


def test_a_retried_post_with_an_id_counts_once(open_site, eventually):
    site = open_site()
    site.engine.start()
    before = site.reader.status()["events"]
    for event in (PURCHASE | {"id": "o1"}, PURCHASE | {"id": "o1"}, PURCHASE | {"user": "last"}):
        site.http.post("/v1/events", json=event).raise_for_status()
    eventually(lambda: site.reader.history("last"))
    assert site.reader.status()["events"] == before + 2


def test_a_body_past_the_limit_is_refused_with_or_without_a_declared_length(open_site):
    site = open_site(http={"max_body_bytes": 200})
    site.engine.start()
    http = site.http
    body = json.dumps([PURCHASE] * 10).encode()
    assert http.post("/v1/events", content=body).status_code == 413
    assert http.post("/v1/events", content=iter([body[:150], body[150:]])).status_code == 413
    assert http.post("/v1/events", json=[PURCHASE]).status_code == 200


def test_a_replica_that_is_catching_up_is_alive_but_not_ready(open_site, eventually):
    site = open_site()
    site.engine.start()
    assert site.http.get("/readyz").status_code == 200
    site.engine.report(ready=0)
    eventually(lambda: site.http.get("/readyz").status_code == 503)
    assert site.http.get("/healthz").status_code == 200
    site.engine.report(ready=1)
    eventually(lambda: site.http.get("/readyz").status_code == 200)


def test_everything_held_about_a_user_is_given(open_site):
    site = open_site()
    site.engine.ingest([{"type": "trust", "user": "fan", "value": 0.25}, {"type": "sale", "user": "fan"}])
    held = site.http.get("/v1/user-data?user=fan").json()
    assert [(each["type"], each["value"]) for each in held["events"]] == [("purchase", 1), ("trust", 0.25)]
    assert [json.loads(each["payload"])["type"] for each in held["rejected"]] == ["sale"]
    assert site.http.get("/v1/user-data").status_code == 400


def test_generated_requests_meet_no_server_error_and_answers_fit_the_description(open_site):
    site = open_site(config={})
    site.engine.start()
    schema = schemathesis.openapi.from_url(f"{site.url}/openapi.json")
    schema.validate()
    operations = [found.ok() for found in schema.get_all_operations()]
    assert {"/v1/recommend", "/v1/similar", "/v1/predict", "/v1/events"} <= {each.path for each in operations}
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    for operation in operations:
        cases = operation.as_strategy()
        if len(operation.query) or operation.body:
            cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @seed(5)
        @settings(max_examples=10, deadline=None, database=None, suppress_health_check=list(HealthCheck))
        @for_all(case=cases)
        def ask(case):
            case.call_and_validate(checks=checks)

        ask()
