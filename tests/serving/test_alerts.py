"""The alert rules, checked by Prometheus's own tool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

RULES = Path(__file__).resolve().parents[2] / "monitoring" / "alerts.yaml"

# A sample a minute for twenty minutes, in promtool's notation.
IDLE_SHOP = {
    "up": "1x20",
    "streamcf_writer_up": "1x20",
    "streamcf_kafka_connected": "1x20",
    "streamcf_lag": "0x20",
    "streamcf_list_age_seconds": "0x20",
    "streamcf_events": "500x20",
    "streamcf_rejected_total": "7x20",
    "streamcf_failed_requests_total": "0x20",
}
UNKNOWN = "NaN " * 21
SITUATIONS = {
    "an idle shop": ({}, None),
    "a shop without Kafka": ({"streamcf_lag": None, "streamcf_kafka_connected": None}, None),
    "a backlog that shrinks": ({"streamcf_lag": "900000-1000x20"}, None),
    "a few rejections": ({"streamcf_events": "0+1000x20", "streamcf_rejected_total": "0+5x20"}, None),
    "one failed request": ({"streamcf_failed_requests_total": "0x17 1x2"}, None),
    "a dead server": (dict.fromkeys(IDLE_SHOP) | {"up": "0x20"}, "Unreachable"),
    "no scrape job": (dict.fromkeys(IDLE_SHOP), "Unreachable"),
    "a dead writer": (
        {"streamcf_writer_up": "0x20", "streamcf_lag": UNKNOWN, "streamcf_list_age_seconds": "0+60x20"},
        "WriterDown",
    ),
    "an unknown lag": ({"streamcf_lag": UNKNOWN}, "KafkaUnreachable"),
    "a lost broker": ({"streamcf_kafka_connected": "0x20"}, "KafkaUnreachable"),
    "a backlog that grows": ({"streamcf_lag": "20000+1000x20"}, "FallingBehind"),
    "a post that waits": ({"streamcf_list_age_seconds": "0+60x20"}, "ListsBehind"),
    "a busy replica": ({"streamcf_lists_lag": "900 4000 2500 " * 7}, None),
    "dead builders": ({"streamcf_lists_lag": "0 3x19"}, "ReplicaBehind"),
    "a broken sender": ({"streamcf_rejected_total": "0+50x20"}, "RejectingEvents"),
    "a full disk": ({"streamcf_failed_requests_total": "0+3x20"}, "FailingRequests"),
}


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on PATH")
    done = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def promtool_test(name, changes, alert):
    labels = {"streamcf_failed_requests_total": ', status="503"'}
    series = [
        {"series": f'{metric}{{job="streamcf"{labels.get(metric, "")}}}', "values": values.strip()}
        for metric, values in (IDLE_SHOP | changes).items()
        if values
    ]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="Streamcf{alert}"}}', "value": 1}] if alert else [],
    }
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_each_fault_fires_its_own_alert_alone_and_a_healthy_shop_none(tmp_path):
    promtool("check", "rules", RULES)
    tests = [promtool_test(name, *situation) for name, situation in SITUATIONS.items()]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")
    tested = {f"Streamcf{alert}" for _, alert in SITUATIONS.values() if alert}
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == tested


def test_the_server_has_every_metric_that_the_rules_read(open_site, eventually):
    site = open_site()
    site.engine.start()
    site.engine.report(lag=0, kafka_connected=1, lists_lag=0)
    names = set(re.findall(r"streamcf_\w+", RULES.read_text()))
    eventually(lambda: names <= set(re.findall(r"^streamcf_\w+", site.http.get("/metrics").text, re.M)))
