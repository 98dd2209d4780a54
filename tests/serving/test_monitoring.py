"""What /metrics and /v1/status say of a healthy shop and of a failed one."""

import math
import subprocess
import sys

import psutil
from prometheus_client.parser import text_string_to_metric_families

from streamcf.events.parse import from_objects
from streamcf.store import inbox

PURCHASE = {"type": "purchase", "user": "new", "item": "r3"}
WRITER = (
    "import streamcf, sys; writer = streamcf.Engine(sys.argv[1]).start(); print(flush=True); sys.stdin.read()"
)


def metrics(site):
    """By name, summed over labels."""
    figures = {}
    for family in text_string_to_metric_families(site.http.get("/metrics").text):
        for sample in family.samples:
            name = sample.name.removeprefix("streamcf_")
            figures[name] = figures.get(name, 0) + sample.value
    return figures


def status(site):
    return site.http.get("/v1/status").json()


def test_metrics_show_the_store_and_the_age_of_the_lists(open_site):
    site = open_site([PURCHASE, PURCHASE | {"item": "r4"}])
    figures = metrics(site)
    assert (figures["events"], figures["list_age_seconds"]) == (2, 0)
    assert figures["compaction_seconds"] > 0
    site.engine.ingest([PURCHASE | {"user": "other"}, {"type": "sale"}])
    site.http.get("/v1/recommend")
    figures = metrics(site)
    assert (figures["events"], figures["rejected_total"], figures["query_seconds_count"]) == (3, 1, 1)
    assert figures["list_age_seconds"] > 0


def test_the_lag_is_absent_without_kafka_and_never_0_while_unknown(open_site, eventually):
    site = open_site()
    site.engine.start()
    assert "lag" not in metrics(site) and "lag" not in status(site)["gauges"]
    site.engine.report(lag=17, kafka_connected=1)
    eventually(lambda: metrics(site).get("lag") == 17)
    site.engine.report(lag=None, kafka_connected=0)
    eventually(lambda: math.isnan(metrics(site)["lag"]))
    assert status(site)["gauges"]["lag"] is None

    site.engine.report(lag=0, kafka_connected=1)
    eventually(lambda: metrics(site)["lag"] == 0)
    site.engine.close()
    eventually(lambda: metrics(site)["writer_up"] == 0)
    assert math.isnan(metrics(site)["lag"]) and metrics(site)["kafka_connected"] != 1


def test_a_hung_or_killed_writer_and_its_waiting_posts_differ_from_an_idle_shop(open_site, stack, eventually):
    site = open_site()
    site.engine.close()
    words = [sys.executable, "-c", WRITER, str(site.path)]
    writer = stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    stack.callback(writer.kill)
    writer.stdout.readline()

    def state():
        """Whether the writer is up, the waiting posts, and whether the lists are behind; by both paths."""
        return {
            (each["writer_up"], each["waiting_posts"], each["list_age_seconds"] > 0)
            for each in (metrics(site), status(site))
        }

    idle = {(True, 0, False)}
    eventually(lambda: state() == idle)
    psutil.Process(writer.pid).suspend()
    inbox.post(site.path, from_objects([PURCHASE]))
    eventually(lambda: state() == {(False, 1, True)}, seconds=10)
    psutil.Process(writer.pid).resume()
    eventually(lambda: state() == idle)
    writer.kill()
    eventually(lambda: state() == {(False, 0, False)}, seconds=10)
