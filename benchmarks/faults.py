"""Random faults while a file streams in; the store must end as an undisturbed one does.

    python -m benchmarks.faults [FILE] [--faults 200] [--seed 0]

The file (by default Online Retail) is cut into one slice for each fault, so that every fault meets events on
their way through three Apache Kafka brokers. The seed fixes the faults and their delays; what they hit
depends on the machine. Filling the disk needs the right to mount a small one, and is left out without it.
"""

import argparse
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.fault_site import Site
from benchmarks.trials import contents, differing, slices
from streamcf.events.parse import to_objects
from tests.local_kafka import LocalKafka

FAULTS = {
    "kill_run": 6,
    "kill_starting_run": 2,
    "stop_run": 1,
    "restart_broker": 2,
    "kill_broker": 2,
    "kill_replay": 2,
    "kill_run_under_replay": 1,
    "kill_import": 2,
    "damage_log": 2,
    "bad_clocks": 1,
    "fill_disk": 2,
}
DISK_BYTES = 2**32


class Faults:
    """Each fault is given a slice of events to deliver while it strikes."""

    def __init__(self, site: Site, seed: int) -> None:
        self.site = site
        self.draw = random.Random(seed)
        self.imported: list[Path] = []
        self.bad_records = 0
        self.extra_events = 0
        self.seconds = {"replay": 3.0, "import": 2.0}  # how long each took last time, to aim the next kill

    def kill_run(self, events) -> None:
        self._amid(events, self.site.kill_run)

    def kill_starting_run(self, events) -> None:
        self._send(events)
        self.site.kill_run()
        self.site.run = self.site.start("run")
        time.sleep(self.draw.uniform(0, 2.5))
        self.site.kill_run()

    def stop_run(self, events) -> None:
        self._amid(events, lambda: self.site.run.send_signal(signal.SIGTERM))
        self.site.run.finish()

    def restart_broker(self, events) -> None:
        self._take_broker(events, kill=False)

    def kill_broker(self, events) -> None:
        self._take_broker(events, kill=True)

    def kill_replay(self, events) -> None:
        self.site.ensure_run()
        self._send(events)
        self._interrupt("replay")

    def kill_run_under_replay(self, events) -> None:
        self.site.ensure_run()
        self._send(events)
        replay = self.site.start("replay")
        time.sleep(self.draw.uniform(0.3, 1.1) * self.seconds["replay"])
        self.site.kill_run()
        replay.finish()

    def kill_import(self, events) -> None:
        path = self.site.folder / f"import-{len(self.imported)}.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in to_objects(events)))
        self.imported.append(path)
        if self._interrupt("import", path):
            self.site.start("import", path).finish()

    def damage_log(self, events) -> None:
        """Flip one bit of the write-ahead log after a kill. Files are imported again only if told to."""
        site = self.site
        site.ensure_run()
        self._send(events)
        records = site.records_in_topic()
        site.wait_until(lambda: site.has_acknowledged(records))
        site.kill_run()
        log = max(site.store.rglob("*.log"), key=lambda path: (path.stat().st_size > 0, path.stat().st_mtime))
        if data := bytearray(log.read_bytes()):
            data[self.draw.randrange(len(data))] ^= 1 << self.draw.randrange(8)
            log.write_bytes(data)
        if site.start("status").finish("is damaged") and site.start("compact").finish("is damaged"):
            if site.records_in_store() != records:
                raise RuntimeError(f"a flipped bit in {log} cost records, and nothing said so")
            site.hits["log damage that cost nothing"] += 1
            return
        site.hits["log damage refused and repaired"] += 1
        site.start("repair", "--yes").finish()
        if self.imported:
            site.start("import", *self.imported).finish()

    def bad_clocks(self, events) -> None:
        self.site.ensure_run()
        now = time.time()

        def view(**fields) -> bytes:
            self.extra_events += 1
            return json.dumps(
                {"type": "view", "user": f"clock-{self.extra_events}", "item": "x"} | fields
            ).encode()

        self.site.send_records(
            (view(), int(now * 1e6)),  # stamped in microseconds
            (view(time=now + 23 * 3600), None),
            (view(time=now + 365 * 86_400), None),  # must be rejected
        )
        self.extra_events -= 1
        self.bad_records += 1
        self._send(events)

    def fill_disk(self, events) -> None:
        """Leave little or no room under a live `run`, and then under one that starts."""
        site = self.site
        site.ensure_run()
        _mount(site.disk, "remount", shutil.disk_usage(site.disk).used + self.draw.choice([0, 2**14, 2**18]))
        self._send(events)
        time.sleep(self.draw.uniform(0.5, 2))
        site.run.send_signal(signal.SIGTERM)
        outcomes = site.run.finish("is full"), site.start("run", "--until-caught-up").finish("is full")
        site.hits["runs that found the disk full"] += outcomes.count(False)
        _mount(site.disk, "remount", DISK_BYTES)

    def _send(self, events) -> None:
        """The events, and one record that must end as a dead letter."""
        self.site.producer.send(events)
        self.site.send_records((b"bad record %d" % self.bad_records, None))
        self.bad_records += 1

    def _amid(self, events, fault) -> None:
        """Strike while the events are being sent or consumed, or in the compaction that follows."""
        self.site.ensure_run()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self.site.producer.send, events)
            time.sleep(self.draw.uniform(0, self.draw.choice([0.3, 1.3])))
            fault()
            sending.result()
        self._send(events.take(np.arange(min(10, len(events)))))  # as a sender unsure of its fate would

    def _take_broker(self, events, kill: bool) -> None:
        """Half of the events meet the fault, and half are sent while the broker is away."""
        brokers = self.site.brokers
        before, during = (events.take(rows) for rows in np.array_split(np.arange(len(events)), 2))
        self._amid(before, lambda: brokers.stop(kill, self.draw.choice(brokers.brokers)))
        self.site.producer.send(during)
        brokers.start()
        brokers.wait_until_in_sync()
        self.site.hits["broker killed" if kill else "broker stopped"] += 1

    def _interrupt(self, name: str, *arguments) -> bool:
        """Kill a command at some point of its life; tells whether that came before its end."""
        command = self.site.start(name, *arguments)
        started = time.monotonic()
        try:
            command.wait(self.draw.uniform(0.3, 1.1) * self.seconds[name])
        except subprocess.TimeoutExpired:
            command.kill()
        if command.wait() == -signal.SIGKILL:
            self.seconds[name] *= 1.15
            self.site.hits[f"{name} killed"] += 1
            return True
        command.finish()
        self.seconds[name] = time.monotonic() - started
        self.site.hits[f"{name} ended before its kill"] += 1
        return False


def _mount(folder: Path, option: str, size: int) -> bool:
    command = ["mount", "-t", "tmpfs", "-o", f"{option},size={size}", "tmpfs", folder]
    return subprocess.run(command, capture_output=True).returncode == 0


def try_faults(brokers, path: Path, names: list[str], seed: int, folder: Path) -> dict:
    """Inflict the faults in turn, then compare the store with one that was left alone."""
    parts = slices(path, len(names))
    calm = folder / "undisturbed"
    with closing(Site(folder, brokers)) as site:
        faults = Faults(site, seed)
        for number, (name, events) in enumerate(zip(names, parts, strict=False), 1):
            print(f"{number}/{len(names)} {name}", file=sys.stderr)
            getattr(faults, name)(events)
        for events in parts[len(names) :]:
            site.producer.send(events)
        site.kill_run()
        site.start("run", "--until-caught-up").finish()
        if faults.imported:
            site.start("import", *faults.imported, "--config", site.config, store=calm).finish()
        site.start("run", "--until-caught-up", "--config", site.config, store=calm).finish()
        verified = site.start("verify").finish("differences")
        letters = site.dead_letters()
    (counts, lists), (calm_counts, calm_lists) = contents(site.store), contents(calm)
    sent = sum(map(len, parts)) + faults.extra_events
    tracebacks = sum(command.said("Traceback") for command in site.commands)
    return {
        "faults": dict(Counter(names)),
        "hits": dict(site.hits),
        "events sent": sent,
        "disturbed": counts,
        "undisturbed": calm_counts,
        "lists": sum(map(bool, calm_lists.values())),
        "lists that differ": differing(lists, calm_lists),
        "verify passes": verified,
        "tracebacks": tracebacks,
        "dead letters": {"owed": faults.bad_records, "distinct": len(set(letters)), "sent": len(letters)},
        "passed": counts == calm_counts
        and counts["events"] == sent
        and not differing(lists, calm_lists)
        and verified
        and not tracebacks
        and len(set(letters)) == faults.bad_records,
    }


def main() -> int:
    from benchmarks.datasets import DATA

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=DATA / "online-retail" / "online_retail.csv.gz")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it for inspection")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcf-faults-"))
        )
        (folder / "disk").mkdir(parents=True)
        if own_disk := _mount(folder / "disk", "rw", DISK_BYTES):
            stack.callback(subprocess.run, ["umount", "--lazy", folder / "disk"])
        weights = FAULTS if own_disk else FAULTS | {"fill_disk": 0}
        names = random.Random(options.seed).choices(list(weights), list(weights.values()), k=options.faults)
        brokers = stack.enter_context(LocalKafka(folder / "brokers", brokers=3))
        report = try_faults(brokers, options.file, names, options.seed, folder)
    print(json.dumps(report, indent=2))
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
