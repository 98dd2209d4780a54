"""A store that follows a topic, and the commands that the fault trial runs on it."""

import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import tomli_w
from kafka import KafkaProducer

from streamcf import Engine
from streamcf.config.kafka import KafkaConfig
from streamcf.kafka.admin import partitions_of
from streamcf.kafka.client import Reader
from streamcf.kafka.positions import summed_offsets
from streamcf.kafka.producer import EventProducer
from streamcf.store.mark import read_mark
from streamcf.store.view import View

PATIENCE = 300  # seconds, for any one step


class Command(subprocess.Popen):
    def __init__(self, arguments: list, log: Path) -> None:
        self.log = log
        with open(log, "w") as output:
            super().__init__([sys.executable, "-m", "streamcf", *arguments], stdout=output, stderr=output)

    def said(self, text: str) -> bool:
        return text in self.log.read_text()

    def finish(self, *excuses: str) -> bool:
        """Wait for the end, and tell whether it succeeded. It may fail only with one of these messages."""
        # A short run may happen to read nothing but the trial's bad records.
        succeeded = self.wait(PATIENCE) == 0 or self.said("every event was rejected")
        if self.said("Traceback") or not (succeeded or any(map(self.said, excuses))):
            raise self.failure(f"ended with code {self.returncode}")
        return succeeded

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{self.args[3]} {what} ({self.log}):\n{self.log.read_text()[-3000:]}")


class Site:
    def __init__(self, folder: Path, brokers) -> None:
        self.folder = folder
        self.brokers = brokers
        self.disk = folder / "disk"
        self.store = self.disk / "store"
        any_time = {"retention.ms": -1, "message.timestamp.after.max.ms": 2**62}
        self.topic = brokers.create_topic(partitions=4, settings=any_time)
        self.dead_letter_topic = brokers.create_topic()
        self.kafka = KafkaConfig(brokers.address, (self.topic,), timeout=20)
        self.producer = EventProducer(self.kafka)
        self.run: Command | None = None
        self.commands: list[Command] = []
        self.hits: Counter[str] = Counter()  # what the faults did
        # A clock that a bad timestamp had moved would put every event past this retention.
        settings = {
            "kafka": {"brokers": brokers.address, "topics": [self.topic]},
            "events": {"retention": "50y"},
        }
        (folder / "shop.toml").write_text(tomli_w.dumps(settings))
        self.config = folder / "shop.toml"
        Engine(self.store, self.config).close()

    def close(self) -> None:
        self.producer.close()
        for command in self.commands:
            command.kill()
            command.wait()

    def start(self, name: str, *arguments, store: Path | None = None) -> Command:
        if name in ("run", "replay") and not store:
            arguments += ("--dead-letter-topic", self.dead_letter_topic)
        log = self.folder / f"{len(self.commands):04}-{name}.log"
        self.commands.append(Command([name, *arguments, "--store", store or self.store], log))
        return self.commands[-1]

    def ensure_run(self) -> None:
        """Have a `run` that has connected."""
        if not self.run or self.run.returncode is not None:
            self.run = self.start("run")
            self.wait_until(lambda: self.run.said("Consuming"))

    def kill_run(self) -> None:
        if self.run and self.run.returncode is None:
            self.run.kill()
            if self.run.wait(PATIENCE) != -signal.SIGKILL:
                raise self.run.failure("had ended by itself")
            self.hits["run killed"] += 1

    def wait_until(self, condition) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.run.poll() is not None or time.monotonic() > deadline:
                raise self.run.failure("ended, or made no progress")
            time.sleep(0.02)

    def send_records(self, *records: tuple[bytes, int | None]) -> None:
        """Send (value, timestamp) records as they are, once each."""
        with KafkaProducer(bootstrap_servers=self.brokers.address) as producer:
            for value, timestamp in records:
                producer.send(self.topic, value, timestamp_ms=timestamp).get(PATIENCE)

    def records_in_topic(self) -> int:
        with closing(Reader(self.kafka)) as reader:
            held = reader.assign(partitions_of(reader.admin.find([self.topic])))
        return sum(offsets.stop for offsets in held.values())

    def records_in_store(self) -> int:
        with closing(View(self.store)) as view:
            return summed_offsets(view.head.positions)

    def has_acknowledged(self, records: int) -> bool:
        """A reader can see a commit before it is synced. Until then it is a tail that a crash may tear."""
        with closing(View(self.store)) as view:
            synced = read_mark(view.folder).commit >= view.head.commit
            return synced and summed_offsets(view.head.positions) == records

    def dead_letters(self) -> list[bytes]:
        partition, letters = (self.dead_letter_topic, 0), []
        with closing(Reader(self.kafka)) as reader:
            end = reader.assign([partition])[partition].stop
            reader.seek(partition, 0)
            while reader.position(partition) < end:
                letters += [payload for some in reader.poll(0.1).values() for payload in some.payloads]
        return letters
