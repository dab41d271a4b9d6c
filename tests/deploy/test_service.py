"""The CronJobs' own commands at a `Site`: a green night, a qualify and a red night, then every panel and the runbook.

test_week.py follows a nightly through more kinds of night.
"""

import json
import re
import shlex
import signal
import time
from string import Template
from urllib.request import Request, urlopen

import pytest

from tests.deploy.servers import ROOT, output_of
from tests.deploy.site import deployed, runbook_commands
from tests.support.commands import read_summary, run_farm, wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("service"), pytest.mark.timeout(900)]


def filled(expression, variables):
    return Template(expression).substitute(variables)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("service")) as site:
        site.began_at, query = time.time(), site.watched.query
        green, qualify = site.run_job("farm-nightly", "green"), site.run_job("farm-qualify", "qualify")
        assert (green.exit_code, qualify.exit_code) == (0, 0), green.output + qualify.output
        wait_until(lambda: query('farm_run_success{job="farm_qualify"}'))
        site.set_library("broken")
        red = site.run_job("farm-nightly", "red")
        assert red.exit_code == 1, red.output
        wait_until(lambda: query('farm_run_success{job="farm"} == 0 unless on () farm_progress_cases_planned'))
        yield site


def test_the_head_keeps_each_run_and_compares_a_night_with_the_night_before(site):
    green, qualify, red = sorted(map(read_summary, site.cluster.runs_dir.glob("2*")), key=lambda run: run["started_at"])
    assert (green["counts"]["passed"], green["comparison"], green["simulated"]) == (10, None, False)
    devices = [(one["device"], one["verdict"]) for one in qualify["qualification"]]
    assert devices == [("node7/0000:c2:00", "good"), ("node7/0000:c3:00", "good")]
    assert (red["comparison"]["base_run_id"], red["comparison"]["counts"]["broken"]) == (green["run_id"], 1)


def test_the_daily_prune_reaches_the_head_and_spares_recent_runs(site):
    pruned = site.run_job("farm-prune", "prune")
    assert (pruned.exit_code, "leaving 3" in pruned.stdout) == (0, True), pruned.output


def test_promtool_accepts_the_metrics_of_each_run(site):
    for run in site.cluster.runs_dir.glob("2*"):
        assert output_of("promtool", "check", "metrics", input=(run / "metrics.prom").read_text()) == ""


def test_the_red_night_raises_one_alert_whose_message_opens_its_report_and_the_others_none(site):
    (alert,) = site.watched.alerts()
    assert alert["annotations"]["summary"] == "nightly on gfx942 has failing cases: 1"
    message, red = site.watched.message_titled("FarmCasesFailing is firing"), max(site.cluster.runs_dir.glob("2*"))
    assert (site.watched.messages, message["title_link"]) == ([message], f"{site.reports}/{red.name}/report.html")
    assert urlopen(message["title_link"]).read() == (red / "report.html").read_bytes()
    ever = site.watched.query('count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))')
    assert [one["metric"]["alertname"] for one in ever] == ["FarmCasesFailing"]


@pytest.mark.parametrize("path", sorted((ROOT / "deploy/grafana/dashboards").iterdir()), ids=lambda path: path.stem)
def test_every_variable_and_every_panel_has_data(site, path):
    dashboard = json.loads(path.read_text())
    everything, picked = {"job": "farm", "__range": "1h"}, {"job": "farm", "__range": "1h"}

    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            (value,) = site.watched.ask(f"label/{label}/values", {"match[]": filled(selector, picked)})
            everything[variable["name"]], picked[variable["name"]] = variable["allValue"], value
    assert {"suite", "arch"} <= picked.keys()

    empty = []
    for panel in dashboard["panels"]:
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            # Progress is there only while a run goes on.
            is_instant = target["instant"] and "farm_progress" not in target["expr"]
            now = time.time()
            route, span = (
                ("query", {}) if is_instant else ("query_range", {"start": site.began_at, "end": now, "step": 0.25})
            )
            for values in (everything, picked):
                if not site.watched.ask(route, {"query": filled(target["expr"], values), **span})["result"]:
                    empty.append((panel["title"], target["expr"]))
            assert not site.watched.ask(route, {"query": filled(target["expr"], picked | {"arch": "gfx950"}), **span})[
                "result"
            ]
    assert not empty


def test_publish_fetches_the_last_run_from_the_head(site, tmp_path):
    where = ["--address", site.cluster.url, "--pushgateway", site.watched.gateway]
    done = run_farm("publish", *where, env=site.cluster.client_env, cwd=tmp_path)
    assert (done.exit_code, done.stdout.endswith("as job farm.\n")) == (0, True), done.output


def test_the_only_bar_says_what_it_is_and_the_numbers_have_the_nights_colours(site):
    fleet, devices = site.watched.panels(), site.watched.panels("devices")
    assert [fleet[title][1:3] for title in ("All green", "Failed", "Not run")] == [(0, "red"), (1, "red"), (0, "green")]
    assert [devices[title].colour for title in ("Bad", "Did not qualify")] == ["green", "green"]
    progress = f"{site.watched.gateway}/metrics/job/farm_progress/suite/nightly/arch/gfx942/kernel/torch"
    urlopen(Request(progress, b"farm_progress_cases_planned 4\nfarm_progress_cases_finished 1\n", method="PUT"))
    (bar,) = site.watched.panels()["Running now"]
    urlopen(Request(progress, method="DELETE"))
    assert (bar.name, bar.text) == ("nightly gfx942 torch", "25%")


def test_every_command_of_the_runbook_works_as_written(site, tmp_path):
    (alert,) = site.watched.alerts()
    variables = {"RUN": alert["annotations"]["run_id"], "NODE": "node7", "SUITE": "nightly"}
    # The run is red, and the commands that show or repeat it say so. It has ended, so there is no job to cancel.
    exit_codes = {"farm show": 1, "farm submit": 1, "farm resume": 1, "farm cancel": 2}
    for command in sorted(runbook_commands(), key=lambda command: ("--forget" in command, "$SUITE" in command)):
        if "qualify --node" in command:
            site.set_library()
        shorter = command.replace("--soak 10m", f"--soak 100ms {shlex.join(site.quick)}")
        done = site.as_the_owner(shorter, tmp_path, **variables)
        print(f"$ {command}\n{done.output}")
        assert done.exit_code == exit_codes.get(" ".join(command.split()[:2]), 0), command + "\n" + done.output
        assert "Usage:" not in done.stderr


def test_the_runbook_takes_a_stuck_run_to_a_green_end(site, tmp_path):
    site.set_library("stuck")
    job = site.start_job("farm-nightly", "stuck")
    run_id = next(line.split()[2] for line in job.process.stderr if line.startswith("Sent run"))
    wait_until((site.cluster.home / "is-stuck").exists, timeout_s=300)

    def follow(alert):
        done = [site.as_the_owner(one, tmp_path, RUN=run_id) for one in runbook_commands(alert)]
        print(*(one.output for one in done))
        return done

    runs, *rest = follow("FarmRunStuck")
    assert re.search(f"{run_id}.* running", runs.stdout)
    assert ([one.exit_code for one in rest], job.finish().exit_code) == ([0, 0, 0], 130)
    assert site.watched.alert_names() == ["FarmRunIncomplete"]
    assert not site.watched.query("farm_progress_last_result_timestamp_seconds"), "FarmRunStuck would go on"
    site.set_library()
    assert follow("FarmRunIncomplete")[-1].exit_code == 0
    assert site.watched.alerts() == []


def test_sigterm_takes_the_node_out_and_leaves_no_process(site):
    assert site.node.process.poll() is None
    site.node.process.send_signal(signal.SIGTERM)
    wait_until(lambda: site.node.process.poll() is not None and not site.node.survivors(), timeout_s=45)
    assert "this node offers 2 x gfx942" in site.node.finish().stderr
