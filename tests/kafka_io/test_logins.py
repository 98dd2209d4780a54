"""TLS with SCRAM and OAUTHBEARER, against three brokers with the authorizer on."""

import json
import time
from base64 import urlsafe_b64encode
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from kafka.errors import KafkaConnectionError
from topics import ListSink, basic, catch_up, invoke, json_service, pairs, purchases, step_until, write_topic

from streamcf.config.kafka import KafkaConfig
from streamcf.kafka import connection
from streamcf.kafka.client import Reader
from streamcf.kafka.consumer import Consumer
from streamcf.kafka.errors import KafkaFailure, Unreachable
from streamcf.kafka.settings import Flags

from broker import SECRET, wait_for


def test_the_documented_rights_suffice_and_a_missing_one_is_named(account, tmp_path):
    topic, dead = account.brokers.create_topic(), account.brokers.create_topic()
    (tmp_path / "orders.csv").write_text("user,item\nann,a\n")
    write_topic(account.brokers, topic, [b"bad"])
    config = account.config_file(tmp_path, topics=[topic], dead_letter_topic=dead, group=account.name)
    options = "--config", config, "--store", tmp_path / "store"
    assert "denied access" in invoke("produce", tmp_path / "orders.csv", *options).stderr
    account.allow("TOPIC", dead, "WRITE")
    account.allow("TOPIC", topic, "WRITE")
    assert invoke("produce", tmp_path / "orders.csv", *options).exit_code == 0
    assert "denied access" in invoke("run", "--until-caught-up", *options).stderr
    account.allow("TOPIC", topic, "READ")
    without_group = invoke("run", "--until-caught-up", *options)
    assert "1 events applied" in without_group.stdout and without_group.exit_code == 0
    account.allow("GROUP", account.name, "READ")
    assert invoke("replay", *options).exit_code == 0

    def committed():
        assert invoke("run", "--until-caught-up", *options).exit_code == 0
        with account.brokers.admin() as admin:
            return [each.offset for each in admin.list_group_offsets(account.name)[account.name].values()]

    wait_for(lambda: committed() == [2])


def test_a_wrong_scram_password_and_an_unknown_certificate_are_told_apart(account, monkeypatch):
    with pytest.raises(Unreachable, match="certificate verify failed"):
        Reader(KafkaConfig(**account.settings | {"ca_file": None, "timeout": 1}))
    monkeypatch.setenv("STREAMCF_KAFKA_PASSWORD", "battery staple")
    with pytest.raises(KafkaFailure, match="refused the login"):
        Reader(KafkaConfig(**account.settings | {"timeout": 1}))


def test_a_refused_login_is_named_even_if_only_the_hanging_up_is_seen(account, monkeypatch):
    monkeypatch.setenv("STREAMCF_KAFKA_PASSWORD", "battery staple")
    monkeypatch.setattr(connection, "_try_one_request", lambda _: KafkaConnectionError("socket disconnected"))
    with pytest.raises(KafkaFailure, match="refused the login"):
        Reader(KafkaConfig(**account.settings | {"timeout": 1}))


@pytest.fixture
def oauth(account):
    """A token endpoint. Its tokens are unsigned, which is what a broker accepts by default."""
    state = SimpleNamespace(forms=[], lifetime=3600)

    def answer(_, authorization, body):
        if authorization != basic(account.name, SECRET):
            return 401, {"error": "invalid_client"}
        state.forms.append(parse_qs(body))
        claims = {"sub": account.name, "iat": int(time.time()) - 60, "exp": time.time() + state.lifetime}
        parts = [
            urlsafe_b64encode(json.dumps(each).encode()).rstrip(b"=") for each in ({"alg": "none"}, claims)
        ]
        return 200, {"access_token": f"{b'.'.join(parts).decode()}.", "expires_in": state.lifetime}

    with json_service(answer) as url:
        state.settings = account.settings | {
            "sasl_mechanism": "OAUTHBEARER",
            "oauth_token_url": f"{url}/token",
            "oauth_scope": "kafka",
            "oauth_extensions": {"logicalCluster": "shop"},
        }
        yield state


def test_one_token_serves_every_connection(account, oauth):
    topic, sink = account.brokers.create_topic(partitions=3), ListSink({"kafka": oauth.settings})
    account.allow("TOPIC", topic, "READ")
    write_topic(account.brokers, topic, purchases(20))
    catch_up(sink, account, topic)
    assert sink.pairs == pairs(purchases(20))
    assert oauth.forms == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}]


def test_reading_goes_on_after_the_first_token_has_expired(account, oauth):
    oauth.lifetime = 4
    topic, sink = account.brokers.create_topic(), ListSink({"kafka": oauth.settings})
    account.allow("TOPIC", topic, "READ")
    steps = Consumer(sink, Flags(topics=[topic])).follow()
    next(steps)
    expired_at = time.monotonic() + oauth.lifetime + 1
    step_until(steps, lambda: time.monotonic() > expired_at)
    write_topic(account.brokers, topic, purchases(5))
    step_until(steps, lambda: sink.pairs == pairs(purchases(5)))
    assert len(oauth.forms) > 1


def test_a_refusal_by_the_token_endpoint_or_by_the_broker_is_named(oauth, monkeypatch):
    oauth.lifetime = -30
    with pytest.raises(KafkaFailure, match="refused the login"):
        Reader(KafkaConfig(**oauth.settings | {"timeout": 1}))
    monkeypatch.setenv("STREAMCF_KAFKA_PASSWORD", "battery staple")
    with pytest.raises(KafkaFailure, match="token answered with status 401") as caught:
        Reader(KafkaConfig(**oauth.settings))
    assert "staple" not in str(caught.value)
