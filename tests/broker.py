"""The tests' Kafka brokers, all on loopback. STREAMCF_TEST_KAFKA chooses among them.

Unset, tests use noida-db, a small stand-in that installs with pip. With `apache` they use Apache Kafka from
Maven Central. With `docker` the shared broker is Apache Kafka in a container, and the others are stand-ins.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
import uuid
from importlib.resources import files
from pathlib import Path

import pytest
import tomli_w
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.local_kafka import LocalKafka, TopicAdmin, free_ports

_CHOICE = os.environ.get("STREAMCF_TEST_KAFKA")
APACHE = _CHOICE == "apache"
SECRET = "correct-horse"
_START_SECONDS = 20


def free_port():
    return free_ports(1)[0]


def wait_for(condition, meanwhile=lambda: time.sleep(0.02)):
    deadline = time.monotonic() + 120  # kernels may have to be compiled first
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()


class StandIn(TopicAdmin):
    """noida-db, with its data in `folder`. It keeps its address and its topics across restarts."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = None
        self._process = None

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        keeps_port = self.port is not None
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            # Another process can take a free port first; noida-db then exits, and this tries again.
            self.port = self.port if keeps_port else free_port()
            self._launch()
            while self._process.poll() is None and time.monotonic() < deadline:
                if self._answers():
                    return
                time.sleep(0.01)
            self.stop()
        raise RuntimeError(f"noida-db did not start:\n{(self.folder / 'log').read_text()}")

    def stop(self, kill=False):
        """Stop the broker. Killed, it may lose the last second of what it acknowledged."""
        process, self._process = self._process, None
        if process and process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL if kill else signal.SIGTERM)
            process.wait()

    close = stop

    def _launch(self):
        # The program itself, since the package's wrapper script would exit before the data is saved.
        program = Path(str(files("noida_db") / "noida-db"))
        if not os.access(program, os.X_OK):
            program.chmod(0o755)
        command = [program, "start", "--only", "kafka", "--host", "127.0.0.1"]
        command += ["--kafka-port", str(self.port), "--data-dir", self.folder / "data"]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class DockerKafka(TopicAdmin):
    """Apache Kafka in KRaft mode, through testcontainers."""

    _container = None

    def start(self):
        from testcontainers.community.kafka import KafkaContainer

        self._container = KafkaContainer().with_kraft().start()
        self.address = self._container.get_bootstrap_server()

    def close(self):
        if self._container:
            self._container.stop()


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: the test uses a broker; `make test-kafka` runs these")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "own_broker", "needs_apache"} & set(item.fixturenames):
            item.add_marker("kafka")
        if "three_brokers" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("three brokers"))


@pytest.fixture(scope="session")
def needs_apache():
    if not APACHE:
        pytest.skip("it needs Apache Kafka itself: run `make test-kafka`")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The broker that all tests of this process share: give each topic a name of its own."""
    folder = tmp_path_factory.mktemp("broker")
    with DockerKafka() if _CHOICE == "docker" else (LocalKafka if APACHE else StandIn)(folder) as running:
        yield running


@pytest.fixture
def own_broker(request, tmp_path_factory):
    """A broker that the test may stop and restart. Apache Kafka starts slowly, so it is the shared one."""
    if APACHE:
        shared = request.getfixturevalue("broker")
        yield shared
        shared.start()
    else:
        with StandIn(tmp_path_factory.mktemp("broker")) as running:
            yield running


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """One self-signed certificate for 127.0.0.1, as Kafka settings. The key's password is SECRET."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    for command in (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=broker"
        " -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout plain-key.pem",
        f"pkey -in plain-key.pem -aes256 -out key.pem -passout pass:{SECRET}",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    both = (folder / "plain-key.pem").read_text() + (folder / "cert.pem").read_text()
    (folder / "keystore.pem").write_text(both)
    return {"cert_file": str(folder / "cert.pem"), "key_file": str(folder / "key.pem")}


@pytest.fixture(scope="session")
def _three_brokers(needs_apache, certificate, tmp_path_factory):
    """The plain listener admits anyone to anything. SECURE asks for TLS, a login and access rights."""
    security = "org.apache.kafka.common.security"
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": Path(certificate["cert_file"]).with_name("keystore.pem"),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
        "listener.name.secure.oauthbearer.sasl.jaas.config": (
            f'{security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "connections.max.reauth.ms": 3_600_000,  # which also ends a session when its token expires
    }
    with LocalKafka(tmp_path_factory.mktemp("brokers"), 3, settings, {"SECURE": "SASL_SSL"}) as running:
        yield running


@pytest.fixture
def three_brokers(_three_brokers):
    """Apache Kafka with three replicas of every partition. The test may stop brokers."""
    yield _three_brokers
    _three_brokers.start()
    _three_brokers.wait_until_in_sync()


class Account:
    """A new user of the brokers' SECURE listener, with a SCRAM password and no access rights."""

    def __init__(self, brokers, ca_file):
        self.brokers = brokers
        self.name = f"user-{uuid.uuid4().hex[:12]}"
        self.address = ",".join(f"127.0.0.1:{ports['SECURE']}" for ports in brokers.ports.values())
        self.settings = {
            "brokers": self.address,
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "SCRAM-SHA-512",
            "ca_file": ca_file,
            "timeout": 20,
        }
        with brokers.admin() as admin:
            login = UserScramCredentialUpsertion(
                self.name, ScramMechanism.SCRAM_SHA_512, SECRET, iterations=4096
            )
            admin.alter_user_scram_credentials([login])
        brokers.wait_for_metadata()

    def allow(self, kind, name, *operations, pattern="LITERAL"):
        resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])
        rules = [
            ACL(f"User:{self.name}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
            for operation in operations
        ]
        with self.brokers.admin() as admin:
            assert not admin.create_acls(rules)["failed"]
        self.brokers.wait_for_metadata()

    def config_file(self, folder, cluster=None, **kafka):
        path = folder / f"{self.name}.toml"
        path.write_text(tomli_w.dumps({"kafka": self.settings | kafka, "cluster": cluster or {}}))
        return path


@pytest.fixture
def account(three_brokers, certificate, monkeypatch):
    user = Account(three_brokers, certificate["cert_file"])
    monkeypatch.setenv("STREAMCF_KAFKA_USERNAME", user.name)
    monkeypatch.setenv("STREAMCF_KAFKA_PASSWORD", SECRET)
    return user
