"""What is in deploy/, each file judged by the program that will read it, as far as that is to be had."""

import json
import os
import re
from pathlib import Path

import yaml

from deploy.generate import generated
from farm.report.metrics.names import HELP
from tests.deploy.servers import ROOT, output_of, run
from tests.support.commands import BIN

DEPLOY = ROOT / "deploy"


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run `python -m deploy.generate`"


def test_the_alerts_pass_their_tests_and_each_is_tested_and_documented():
    output_of("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output_of("promtool", "test", "rules", tests := DEPLOY / "prometheus/alerts_test.yml")
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    for rule in (rule for rule in group["rules"] if "alert" in rule):
        assert f"\n## {rule['alert']}\n" in (ROOT / "docs/runbook.md").read_text()
        assert rule["annotations"]["runbook_url"].endswith("#" + rule["alert"].lower())
        assert "report_url" in rule["annotations"]
        assert f'alertname="{rule["alert"]}"' in tests.read_text()
        assert f"`{rule['alert']}`" in (ROOT / "docs/metrics.md").read_text()
        assert "`farm " in rule["annotations"]["description"]
        # The tests make up their series, so they would pass on a name that farm does not have.
        assert set(re.findall(r"(?<![\w\"|])farm_\w+", rule["expr"])) <= HELP.keys()


def test_every_metric_is_documented():
    assert HELP.keys() <= set(re.findall(r"farm_\w+", (ROOT / "docs/metrics.md").read_text()))


def test_compose_mounts_what_is_shipped_and_listens_on_loopback():
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "--profile=reports", "config", "--format=json"]
    assert "GRAFANA_PASSWORD" in run(*command, env={"PATH": os.environ["PATH"]}).stderr
    services = json.loads(output_of(*command, env={"PATH": os.environ["PATH"], "GRAFANA_PASSWORD": "x"}))["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    mounts = {one["target"]: Path(one["source"]) for service in services.values() for one in service["volumes"]}
    provisioning = mounts["/etc/grafana/provisioning"]
    (provider,) = yaml.safe_load((provisioning / "dashboards/farm.yaml").read_text())["providers"]
    assert len(list(mounts[provider["options"]["path"]].glob("*.json"))) == 3

    (source,) = yaml.safe_load((provisioning / "datasources/prometheus.yaml").read_text())["datasources"]
    config = yaml.safe_load((mounts["/etc/prometheus"] / "prometheus.yml").read_text())
    others = (*config["scrape_configs"], *config["alerting"]["alertmanagers"])
    listening = {f"{name}:{service['ports'][0]['target']}" for name, service in services.items()}
    assert {
        source["url"].removeprefix("http://"),
        *(one["static_configs"][0]["targets"][0] for one in others),
    } <= listening

    (secret,) = services["alertmanager"]["secrets"]
    assert f"/run/secrets/{secret['source']}\n" in (mounts["/etc/alertmanager"] / "alertmanager.yml").read_text()
    server = services["reports"]
    assert (server["profiles"], all(one["read_only"] for one in server["volumes"])) == (["reports"], True)
    assert f"listen {server['ports'][0]['target']};" in (mounts["/etc/farm/reports"] / "nginx.conf").read_text()


def test_prometheus_keeps_all_that_a_dashboard_shows():
    spans = [json.loads(path.read_text())["time"]["from"] for path in (DEPLOY / "grafana/dashboards").iterdir()]
    chart = yaml.safe_load((ROOT / "k8s/kube-prometheus-stack.yaml").read_text())["prometheus"]["prometheusSpec"]
    (compose_days,) = re.findall(r"retention.time=(\d+)d", (DEPLOY / "compose.yaml").read_text())
    kept_days = min(int(compose_days), int(chart["retention"].removesuffix("d")))
    assert max(int(re.fullmatch(r"now-(\d+)d", span)[1]) for span in spans) <= kept_days
    assert "volumeClaimTemplate" in chart["storageSpec"]


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = tmp_path / "farm-node.service"
    unit.write_text((DEPLOY / "systemd" / unit.name).read_text().replace("/opt/farm/bin", str(BIN)))
    done = run("systemd-analyze", "verify", unit)
    assert (done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]) == (0, [])
