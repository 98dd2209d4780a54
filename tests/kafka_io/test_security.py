"""TLS and SASL, through a gate on loopback that asks for them in front of the broker."""

import json
import os
import socket
import ssl
import struct
import threading
from contextlib import closing, suppress
from datetime import datetime
from unittest.mock import patch

import msgspec
import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from topics import ListSink, catch_up, pairs, purchases, write_topic

from streamcf.config import parse_config
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import ConfigError
from streamcf.kafka.client import Reader
from streamcf.kafka.errors import KafkaFailure, Unreachable

from broker import SECRET, free_port

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36
OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


def frame(stream):
    (size,) = struct.unpack(">i", stream.read(4))
    return stream.read(size)


class Gate:
    """Speaks TLS and SASL to a client, and relays its other requests to a plain broker."""

    def __init__(self, broker, context):
        self.broker_port = int(broker.address.rpartition(":")[2])
        self.context = context
        self.logins = []
        self.mechanism = b"PLAIN"
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self.listener.accept()[:1], daemon=True).start()

    def _serve(self, plain):
        with (
            suppress(OSError, struct.error),
            self.context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.broker_port)) as upstream,
            client.makefile("rb") as requests,
            upstream.makefile("rb") as responses,
        ):
            while request := frame(requests):
                key, version = struct.unpack_from(">hh", request)
                if key not in (SASL_HANDSHAKE, SASL_AUTHENTICATE):
                    upstream.sendall(struct.pack(">i", len(request)) + request)
                    answer = self._relayed(key, version, frame(responses))
                else:
                    answer = request[4:8] + self._login(key, request)
                client.sendall(struct.pack(">i", len(answer)) + answer)

    def _relayed(self, key, version, answer):
        if key == API_VERSIONS:
            return self._with_sasl(version, answer)
        host = b"127.0.0.1"  # the broker must advertise the gate
        return answer.replace(host + struct.pack(">i", self.broker_port), host + struct.pack(">i", self.port))

    def _with_sasl(self, version, answer):
        """The broker's versions, with the first ones of the two SASL requests."""
        if version < 3 or answer[4:6] != b"\0\0":
            return answer
        entries = {answer[at : at + 2]: answer[at : at + 7] for at in range(7, 7 * answer[6], 7)}
        for key, newest in ((SASL_HANDSHAKE, 1), (SASL_AUTHENTICATE, 0)):
            entries[struct.pack(">h", key)] = struct.pack(">hhhb", key, 0, newest, 0)
        return answer[:6] + bytes([len(entries) + 1]) + b"".join(entries.values()) + answer[7 * answer[6] :]

    def _login(self, key, request):
        if key == SASL_HANDSHAKE:
            return struct.pack(">hih", 0, 1, len(self.mechanism)) + self.mechanism
        if self.mechanism == b"AWS_MSK_IAM":
            self.logins.append(json.loads(request[request.index(b'{"') :]))
            return struct.pack(">hhi", 0, -1, 2) + b"{}"
        self.logins.append(request.split(b"\0")[-2:])
        return struct.pack(">hhi", 0 if request.endswith(SECRET.encode()) else 58, -1, 0)


@pytest.fixture
def gate(own_broker, certificate, monkeypatch):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate["cert_file"])
    context.load_cert_chain(*certificate.values(), SECRET)
    context.verify_mode = ssl.CERT_REQUIRED
    for name, value in {"USERNAME": "shop", "PASSWORD": SECRET, "KEY_PASSWORD": SECRET}.items():
        monkeypatch.setenv(f"STREAMCF_KAFKA_{name}", value)
    with closing(Gate(own_broker, context)) as running:
        running.settings = certificate | {
            "brokers": running.address,
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "ca_file": certificate["cert_file"],
            "timeout": 0.7,
        }
        yield running


def test_events_are_read_over_mutual_tls_after_a_login_from_the_environment(gate, own_broker):
    topic, sink = own_broker.create_topic(), ListSink({"kafka": gate.settings | {"timeout": 5}})
    write_topic(own_broker, topic, purchases(10))
    catch_up(sink, gate, topic)
    assert sink.pairs == pairs(purchases(10))
    assert gate.logins and all(login == [b"shop", SECRET.encode()] for login in gate.logins)
    assert SECRET.encode() not in msgspec.json.encode((sink.config, sink.positions))


def test_a_wrong_password_is_reported_as_such_and_not_shown(gate, monkeypatch):
    monkeypatch.setenv("STREAMCF_KAFKA_PASSWORD", "battery staple")
    with pytest.raises(KafkaFailure, match="refused the login") as caught:
        Reader(KafkaConfig(**gate.settings))
    assert "staple" not in str(caught.value)


def test_an_unknown_certificate_is_refused_before_the_password_is_sent(gate):
    with pytest.raises(Unreachable, match="certificate verify failed"):
        Reader(KafkaConfig(**gate.settings | {"ca_file": None}))
    assert not gate.logins


@pytest.mark.parametrize("name", ["STREAMCF_KAFKA_PASSWORD", "STREAMCF_KAFKA_KEY_PASSWORD"])
def test_a_missing_secret_is_named(gate, monkeypatch, name):
    monkeypatch.delenv(name)
    with pytest.raises(ConfigError, match=name):
        Reader(KafkaConfig(**gate.settings))


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and no other place where botocore would look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


def test_an_iam_login_carries_the_signature_that_botocore_would_give(gate, own_broker, aws):
    gate.mechanism = b"AWS_MSK_IAM"
    topic = own_broker.create_topic()
    write_topic(own_broker, topic, purchases(3))
    sink = ListSink({"kafka": gate.settings | {"sasl_mechanism": "AWS_MSK_IAM", "timeout": 20}})
    assert catch_up(sink, gate, topic).totals.applied == 3
    login = gate.logins[0]
    signer = SigV4QueryAuth(Credentials("MADEUP", SECRET), "kafka-cluster", "eu-west-1", expires=900)
    request = AWSRequest("GET", "https://127.0.0.1/", params={"Action": "kafka-cluster:Connect"})
    signed_at = datetime.strptime(login["x-amz-date"], "%Y%m%dT%H%M%SZ")
    with patch("botocore.auth.get_current_datetime", return_value=signed_at):
        signer.add_auth(request)
    assert request.url.endswith(f"X-Amz-Signature={login['x-amz-signature']}")


@pytest.mark.parametrize("name", ["AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_what_an_iam_login_lacks_is_named(aws, monkeypatch, name):
    monkeypatch.delenv(name)
    config = KafkaConfig(
        f"127.0.0.1:{free_port()}", security_protocol="SASL_SSL", sasl_mechanism="AWS_MSK_IAM"
    )
    with pytest.raises(ConfigError, match=name):
        Reader(config)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"sasl_password": SECRET}, "unknown key `sasl_password`"),
        ({"brokers": f"shop:{SECRET}@kafka:9092"}, "STREAMCF_KAFKA_PASSWORD"),
        ({"sasl_mechanism": "PLAIN"}, "security_protocol"),
        ({"ca_file": "ca.pem"}, "security_protocol"),
        ({"schema_registry": f"https://shop:{SECRET}@registry"}, "must not hold credentials"),
        ({"schema_registry": "file:///schemas"}, "http:// or https://"),
        (OAUTH, "oauth_token_url"),
        (OAUTH | {"oauth_token_url": "http://login.example/token"}, "must begin with https://"),
        ({"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "AWS_MSK_IAM"}, "SASL_SSL"),
    ],
)
def test_secrets_and_half_security_settings_are_refused_in_the_configuration(section, message):
    with pytest.raises(ConfigError, match=message) as caught:
        parse_config({"kafka": section})
    assert SECRET not in str(caught.value)
