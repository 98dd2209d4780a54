"""What works, and what is refused, without the optional dependencies."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamcf import ConfigError, Engine, Recommender
from streamcf.admin.rebuild import Rebuild, reconfigure
from streamcf.cli import main
from streamcf.errors import StoreError
from streamcf.kafka.security import _check_aws_credentials

BASKET = [{"type": "purchase", "user": "ann", "item": item} for item in ("pot", "mug")]
CONTENT = {"models": {"text": {"similarity": "content"}}}
PLAIN = {"models": {"plain": {"similarity": "cosine", "score": "sum"}}}

WITHOUT_EXTRAS = """
import sys
sys.modules.update(sklearn=None, matplotlib=None, botocore=None)
import streamcf, streamcf.evaluation, streamcf.http.app, streamcf.kafka.consumer
with streamcf.Engine(sys.argv[1]) as engine:
    titles = {"a": "green teapot", "b": "blue teapot", "c": "linen apron"}
    engine.ingest([{"type": "item", "item": item, "title": title} for item, title in titles.items()])
    engine.ingest([{"type": "purchase", "user": "ann", "item": "a"}])
    engine.compact()
with streamcf.Recommender(sys.argv[1]) as shop:
    print(shop.recommend("ann")[0].item)
"""


@pytest.fixture
def uninstall(monkeypatch):
    return lambda module: monkeypatch.setitem(sys.modules, module, None)


def test_the_default_model_recommends_by_text_without_any_extra(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, tmp_path], capture_output=True, text=True)
    assert done.stdout == "b\n", done.stderr


def test_a_report_is_refused_before_the_events_are_read(tmp_path, uninstall):
    uninstall("matplotlib")
    result = CliRunner().invoke(main, ["evaluate", "no-such-file.csv", "--html", str(tmp_path / "out.html")])
    assert result.exit_code != 0 and "extra `report`" in result.output


def test_an_iam_login_names_its_extra(uninstall):
    uninstall("botocore")
    with pytest.raises(ConfigError, match="extra `msk`"):
        _check_aws_credentials()


@pytest.mark.parametrize("model", [{"similarity": "content"}, {"score": "sum", "content_weight": 0.2}])
def test_a_content_model_is_refused_before_a_store_is_made(tmp_path, uninstall, model):
    uninstall("sklearn")
    with pytest.raises(ConfigError, match=r"models\.text.*extra `content`"):
        Engine(tmp_path / "store", {"models": {"text": model}})
    assert not (tmp_path / "store").exists()


def test_a_live_writer_goes_on_when_another_installation_hands_it_a_content_model(tmp_path, uninstall):
    with Engine(tmp_path, PLAIN) as engine, Rebuild(tmp_path, CONTENT) as rebuild:
        engine.start()
        uninstall("sklearn")
        with pytest.raises(StoreError, match="extra `content`"):
            rebuild.switch({})
        assert engine.ingest(BASKET).applied == 2
        assert list(engine.config.models) == ["plain"]


def test_a_store_with_a_content_model_can_be_read_and_given_another_model(tmp_path, uninstall):
    with Engine(tmp_path, CONTENT) as engine:
        engine.ingest(BASKET)
        engine.compact()
    uninstall("sklearn")
    with pytest.raises(ConfigError, match="extra `content`"):
        Engine(tmp_path)
    with Recommender(tmp_path) as shop:
        assert shop.users() == ["ann"]
    reconfigure(tmp_path, PLAIN)
    with Recommender(tmp_path) as shop:
        assert [each.item for each in shop.similar("pot")] == ["mug"]
