"""Apache Kafka on loopback, without Docker. It needs Java 25, and Maven 3.10 to fetch it once.

    python -m tests.local_kafka COMMAND...

runs the command with `--brokers ADDRESS` appended, beside a broker whose data is deleted afterwards.
"""

import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from kafka import KafkaAdminClient, errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.metadata import MetadataRequest

POM = Path(__file__).with_name("pom.xml")
JARS = Path(sys.prefix) / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
START_SECONDS = 180
CONTROLLER = 0  # the id of the node that runs the controller

_JAVA = [
    "java",
    "-Xmx400m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]
# Few threads and small files, and short waits for background work. Clients see the default behaviour.
_SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "group.coordinator.threads": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.index.size.max.bytes": 2**18,
    "log.cleaner.dedupe.buffer.size": 2**24,
    "log.cleaner.backoff.ms": 200,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def fetch_jars():
    with FileLock(f"{JARS}.lock"):
        if JARS.exists():
            return
        if not (shutil.which("java") and shutil.which("mvn")):
            raise SystemExit("Apache Kafka needs `java` and `mvn`; install JDK 25 and Maven 3.10")
        partial = JARS.with_suffix(".partial")
        command = ["mvn", "--batch-mode", "--quiet", "--strict-checksums", "--file", POM]
        subprocess.run([*command, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"], check=True)
        partial.rename(JARS)


class TopicAdmin:
    """What tests do to any broker."""

    address: str  # host:port, or several with commas
    replication = 1

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create_topic(self, name=None, partitions=1, settings=None, **layout):
        """Create a topic, under a name of its own if none is given, and return the name."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        layout = layout or {"num_partitions": partitions, "replication_factor": self.replication}
        configs = {key: str(value) for key, value in (settings or {}).items()}
        with self.admin() as admin:
            admin.create_topics({name: layout | {"configs": configs}}, wait_for_metadata=True)
        return name

    def delete_topic(self, name):
        with self.admin() as admin:
            admin.delete_topics([name])
            while name in admin.list_topics():
                time.sleep(0.05)

    def restart(self, kill=False):
        self.stop(kill)
        self.start()

    @contextmanager
    def forgetting(self):
        """What is written within the block is lost after it, as when a broker is restored from a copy."""
        data, copy = self.folder / "data", self.folder / "copy"
        self.stop()
        shutil.copytree(data, copy)
        self.start()
        yield
        self.stop()
        shutil.rmtree(data)
        copy.rename(data)
        self.start()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


class LocalKafka(TopicAdmin):
    """Brokers numbered from 1, which keep their addresses and topics across restarts.

    A single broker is its own controller. Several have a separate one, so that any of them can be stopped.
    `listeners` names further listeners and their security protocols; `ports` then has their ports.
    """

    def __init__(self, folder, brokers=1, settings=None, listeners=None):
        self.folder = Path(folder)
        self.replication = brokers
        self.brokers = list(range(1, brokers + 1))
        self._controller = 1 if brokers == 1 else CONTROLLER
        self._protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        self._settings = settings or {}
        self._processes = {}
        ports = free_ports(1 + brokers * len(self._protocols))
        self._controller_port = ports.pop()
        self.ports = {node: {name: ports.pop() for name in self._protocols} for node in self.brokers}
        self.address = ",".join(map(self._address_of, self.brokers))

    def start(self, *brokers):
        """Start these brokers, or all that are stopped, and wait until they serve."""
        fetch_jars()
        stopped = sorted({self._controller, *(brokers or self.brokers)} - self._processes.keys())
        if not (self.folder / "data").exists():
            self._format()
        for node in stopped:
            self._processes[node] = self._java(node, "kafka.Kafka", self._properties(node))
        deadline = time.monotonic() + START_SECONDS
        for node in set(stopped) - {CONTROLLER}:
            while not self._serves(node):
                if time.monotonic() > deadline or any(each.poll() for each in self._processes.values()):
                    raise self._failure()

    def stop(self, kill=False, *brokers):
        """Stop these brokers, or all."""
        for node in brokers or self.brokers:
            if process := self._processes.pop(node, None):
                process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
                process.wait()

    def close(self):
        self.stop(True, *self._processes)

    @contextmanager
    def frozen(self, broker):
        """The broker hangs for the length of the block, with its connections open."""
        self._processes[broker].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[broker].send_signal(signal.SIGCONT)

    def leader(self, topic, partition=0):
        """The broker that leads a partition, or -1."""
        (found,) = self._metadata(self._running()[0], [topic])
        return next(each.leader_id for each in found.partitions if each.partition_index == partition)

    def wait_until_in_sync(self):
        """Wait until every replica has caught up, as an operator does before stopping the next broker."""
        self._wait_on_each(
            None,
            lambda topics: all(
                len(partition.isr_nodes) == len(partition.replica_nodes) and partition.leader_id >= 0
                for topic in topics
                for partition in topic.partitions
            ),
        )

    def wait_for_metadata(self):
        """Wait until every broker knows of every change so far. Brokers learn of changes in order."""
        self.create_topic(assignments={0: [1]})

    def create_topic(self, *arguments, **options):
        name = super().create_topic(*arguments, **options)
        self._wait_on_each([name], lambda topics: not topics[0].error_code)
        return name

    def delete_topic(self, name):
        super().delete_topic(name)
        self._wait_on_each([name], lambda topics: topics[0].error_code)

    def _running(self):
        return [broker for broker in self.brokers if broker in self._processes]

    def _wait_on_each(self, topics, condition):
        deadline = time.monotonic() + START_SECONDS
        for broker in self._running():
            while not condition(self._metadata(broker, topics)):
                if time.monotonic() > deadline:
                    raise self._failure()
                time.sleep(0.1)

    def _metadata(self, broker, topics):
        """What this very broker says. The admin client would ask any, even one that has just died."""
        wanted = topics and [MetadataRequest.MetadataRequestTopic(name=name) for name in topics]
        with closing(KafkaNetClient(bootstrap_servers=self._address_of(broker))) as network:
            node = network.cluster.bootstrap_brokers()[0].node_id
            request = MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
            return network.send_and_receive(node, request).topics

    def _address_of(self, broker):
        return f"127.0.0.1:{self.ports[broker]['PLAINTEXT']}"

    def _serves(self, broker):
        time.sleep(0.1)
        with (
            suppress(errors.KafkaError, ConnectionError),
            socket.create_connection(("127.0.0.1", self.ports[broker]["PLAINTEXT"])),
            KafkaAdminClient(bootstrap_servers=self._address_of(broker)) as admin,
        ):
            return broker in [each["broker_id"] for each in admin.describe_cluster()["brokers"]]
        return False

    def _format(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        command = ["kafka.tools.StorageTool", "format", "--cluster-id", "streamcf-local-kafka-0"]
        jobs = []
        for node in {self._controller, *self.brokers}:
            lines = [f"{key}={value}\n" for key, value in self._settings_of(node).items()]
            self._properties(node).write_text("".join(lines))
            jobs.append(self._java(node, *command, "--config", self._properties(node)))
        if any([job.wait() for job in jobs]):  # noqa: C419 (every job is waited for)
            raise self._failure()

    def _settings_of(self, node):
        ports, roles = {}, []
        if node in self.brokers:
            ports |= self.ports[node]
            roles.append("broker")
        if node == self._controller:
            ports["CONTROLLER"] = self._controller_port
            roles.append("controller")
        protocols = self._protocols | {"CONTROLLER": "PLAINTEXT"}
        in_sync = min(2, self.replication)
        own = {
            "node.id": node,
            "process.roles": ",".join(roles),
            "log.dirs": self.folder / "data" / str(node),
            "controller.quorum.voters": f"{self._controller}@127.0.0.1:{self._controller_port}",
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "default.replication.factor": self.replication,
            "offsets.topic.replication.factor": self.replication,
            "transaction.state.log.replication.factor": self.replication,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
        }
        return _SETTINGS | own | self._settings

    def _properties(self, node):
        return self.folder / f"{node}.properties"

    def _java(self, node, *arguments):
        with open(self.folder / f"{node}.log", "ab") as log:
            return subprocess.Popen(
                [*_JAVA, "-cp", JARS / "*", *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _failure(self):
        logs = [f"{path}:\n{path.read_text()[-2000:]}" for path in sorted(self.folder.glob("*.log"))]
        return RuntimeError("\n".join(["Apache Kafka did not come up", *logs]))


def main(command):
    print("Starting Apache Kafka. The first run also fetches it.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="streamcf-kafka-") as folder, LocalKafka(folder) as kafka:
        return subprocess.run([*command, "--brokers", kafka.address]).returncode


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        sys.exit(main(sys.argv[1:]))
