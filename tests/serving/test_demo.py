import json
import tempfile

from click.testing import CliRunner

import streamcf
from streamcf.cli import main

from broker import wait_for


def test_a_purchase_changes_the_recommendations_and_the_store_is_kept(tmp_path):
    outcome = CliRunner().invoke(main, ["demo", "--json", "--store", str(tmp_path)])
    steps = [[line["item"] for line in step["items"]] for step in json.loads(outcome.stdout)["steps"]]
    anonymous, coffee, camping, sold_out, launched = steps
    with streamcf.Recommender(tmp_path) as shop:
        departments = [{shop.describe(item)["categories"][0] for item in items} for items in steps]
    assert anonymous != coffee and departments[1] == {"coffee"}
    assert "camping" in departments[2]
    assert camping[0] not in sold_out and len(sold_out) == 5
    assert launched[0] == "solar-lantern"


def test_by_default_it_leaves_nothing_behind_and_ignores_the_shops_store(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(main, ["demo"], env={"STREAMCF_STORE": str(tmp_path / "real")})
    assert "because of Espresso machine" in outcome.stdout
    assert list(tmp_path.iterdir()) == []


def test_it_will_not_write_into_a_store_that_exists(open_store):
    store = open_store()
    store.engine.close()
    outcome = CliRunner().invoke(main, ["demo", "--store", str(store.path)])
    assert outcome.exit_code == 1 and "not empty" in outcome.stderr


def test_through_kafka_it_shows_the_same_and_leaves_no_topic(broker):
    def shown(*flags):
        steps = json.loads(CliRunner().invoke(main, ["demo", "--json", *flags]).stdout)["steps"]
        return [step["events"] for step in steps], steps[-1]["items"][0]["item"]

    assert shown("--brokers", broker.address) == shown()
    with broker.admin() as admin:
        wait_for(lambda: not any(topic.startswith("streamcf-demo") for topic in admin.list_topics()))
