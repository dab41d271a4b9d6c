"""The whole service: the CronJobs' own commands, on a cluster with token auth, through the monitoring to a web hook.

A machine joins with `farm node start`; then come a green night, a qualify, a red night that begins with an outage, the
runbook, and a night without a head. Only the GPUs are faked.
"""

import json
import os
import re
import shlex
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path
from string import Template
from types import SimpleNamespace
from urllib.request import Request, urlopen

import pytest

from tests.deploy.monitoring import monitoring
from tests.deploy.servers import ROOT, output_of, pod_of_cron_job, rendered, report_server
from tests.support.clusters import JobsCluster, free_port
from tests.support.commands import BIN, Started, fake_gpus, read_summary, run_farm, start_farm, wait_until
from tests.support.proxy import unreachable_at_first

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("service"), pytest.mark.timeout(600)]
KERNEL = Path(__file__).with_name("kernel.py")


def filled(expression, variables):
    return Template(expression).substitute(variables)


def agent_ports():
    """A raylet that has to learn these from its agents gives up on them on a busy machine."""
    names = ("dashboard-agent-grpc", "dashboard-agent-listen", "metrics-export", "runtime-env-agent")
    return [f"--{name}-port={free_port()}" for name in names]


def join(cluster):
    """Two gfx942, behind the kind of iGPU that a host's CPU has."""
    gpus = fake_gpus("gfx1036", "gfx942", "gfx942")
    gpus["PYTHONPATH"] = os.pathsep.join([gpus["PYTHONPATH"], str(Path(__file__).with_name("fake_amd"))])
    small = ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000", "--num-cpus=0"]
    arguments = ["node", "start", "--address", cluster.address, "--arch", "cdna", "--", *small, *agent_ports()]
    return start_farm(*arguments, env=cluster.env | gpus | {"FARM_HOST": "node7"})


def run_cron_job(container, addresses, secrets, folder, shorter):
    """As the kubelet would, with the cluster's names and Secrets filled in. `shorter` stands in for long flags."""
    environment = {"FARM_EXPLAIN_BUDGET": "10"} | {
        one["name"]: addresses.get(one["value"], one["value"]) if "value" in one else secrets.get(one["name"], "")
        for one in container["env"]
    }
    words = [word for given in (*container["command"], *container["args"]) for word in shorter.get(given, [given])]
    name, *arguments = (re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], word) for word in words)
    folder.mkdir()  # each pod starts with nothing
    return Started(BIN / name, *arguments, env=environment | {"HOME": str(folder)}, cwd=folder).finish()


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    folder, objects = tmp_path_factory.mktemp("service"), rendered(ROOT / "k8s/overlays/amd")
    (suite := folder / "nightly.yaml").write_text("cases: [{name: tiles, m: 32..34, n: 32, k: 32}]")
    quick = [f"--suite={suite}", f"--kernel={KERNEL}:gemm", "--rotating=1", "--time-budget=50ms"]
    # The faked GPUs' times are those of a busy CPU, which must not pass for a slow card or a regression.
    shorter = {
        "farm-nightly": {"--suite=all": [*quick, "--threshold=100000"], "--hunt=30m": ["--hunt=2s", "--hunt-seed=1"]},
        "farm-qualify": {"--suite=all": [*quick, "--slower-than=100000"], "--soak=10m": ["--soak=100ms"]},
    }
    with ExitStack() as stack:
        watched, began_at = stack.enter_context(monitoring(folder)), time.time()
        gateway, ask, query = watched.gateway, watched.ask, watched.query
        cluster = stack.enter_context(
            closing(JobsCluster("--num-gpus=0", *agent_ports(), env={"RAY_worker_niceness": "0"}))
        )
        stack.callback((node := join(cluster)).kill_all)
        assert any("Ray runtime started" in line for line in node.process.stdout), node.finish().output
        cluster.runs_dir.mkdir(exist_ok=True)
        reports = stack.enter_context(report_server(folder, cluster.runs_dir))
        addresses = {"http://farm-pushgateway:9091": gateway, "http://127.0.0.1:8088": reports}

        def run(cron_job, pod, head=cluster.url, **flags):
            (container,) = pod_of_cron_job(objects["CronJob", cron_job])["spec"]["containers"]
            names, secrets = addresses | {"http://farm-head-svc:8265": head}, cluster.client_env
            return run_cron_job(container, names, secrets, folder / pod, shorter.get(cron_job, {}) | flags)

        green, qualify = run("farm-nightly", "green"), run("farm-qualify", "qualify")
        assert (green.exit_code, qualify.exit_code) == (0, 0), green.output + qualify.output
        wait_until(lambda: query('farm_run_success{job="farm_qualify"}'))
        (cluster.home / "broken").touch()
        with unreachable_at_first(cluster.url, outage_s=35) as late:
            red = run("farm-nightly", "red", late)
        assert (red.exit_code, "connection refused; trying again" in red.stderr) == (1, True), red.output
        wait_until(lambda: query('farm_run_success{job="farm"} == 0 unless on () farm_progress_cases_planned'))
        yield SimpleNamespace(
            ask=ask,
            query=query,
            run=run,
            began_at=began_at,
            cluster=cluster,
            node=node,
            gateway=gateway,
            watched=watched,
            reports=reports,
            quick=quick,
        )


def test_the_head_keeps_each_run_and_compares_a_night_with_the_night_before(week):
    green, qualify, red = sorted(map(read_summary, week.cluster.runs_dir.glob("2*")), key=lambda run: run["started_at"])
    assert (green["counts"]["passed"], green["comparison"], green["simulated"]) == (3, None, False)
    devices = [(one["device"], one["verdict"]) for one in qualify["qualification"]]
    assert devices == [("node7/0000:c2:00", "good"), ("node7/0000:c3:00", "good")]
    assert (red["comparison"]["base_run_id"], red["comparison"]["counts"]["broken"]) == (green["run_id"], 1)


def test_the_daily_prune_reaches_the_head_and_spares_recent_runs(week):
    pruned = week.run("farm-prune", "prune")
    assert (pruned.exit_code, "leaving 3" in pruned.stdout) == (0, True), pruned.output


def test_promtool_accepts_the_metrics_of_each_run(week):
    for run in week.cluster.runs_dir.glob("2*"):
        assert output_of("promtool", "check", "metrics", input=(run / "metrics.prom").read_text()) == ""


def test_the_red_night_raises_one_alert_whose_message_opens_its_report_and_the_others_none(week):
    (alert,) = week.watched.alerts()
    assert alert["annotations"]["summary"] == "nightly on gfx942 has failing cases: 1"
    message, red = week.watched.message_titled("FarmCasesFailing is firing"), max(week.cluster.runs_dir.glob("2*"))
    assert (week.watched.messages, message["title_link"]) == ([message], f"{week.reports}/{red.name}/report.html")
    assert urlopen(message["title_link"]).read() == (red / "report.html").read_bytes()
    ever = week.query('count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))')
    assert [one["metric"]["alertname"] for one in ever] == ["FarmCasesFailing"]


@pytest.mark.parametrize("path", sorted((ROOT / "deploy/grafana/dashboards").iterdir()), ids=lambda path: path.stem)
def test_every_variable_and_every_panel_has_data(week, path):
    dashboard = json.loads(path.read_text())
    everything, picked = {"job": "farm", "__range": "1h"}, {"job": "farm", "__range": "1h"}

    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            (value,) = week.ask(f"label/{label}/values", {"match[]": filled(selector, picked)})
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
                ("query", {}) if is_instant else ("query_range", {"start": week.began_at, "end": now, "step": 0.25})
            )
            for values in (everything, picked):
                if not week.ask(route, {"query": filled(target["expr"], values), **span})["result"]:
                    empty.append((panel["title"], target["expr"]))
            assert not week.ask(route, {"query": filled(target["expr"], picked | {"arch": "gfx950"}), **span})["result"]
    assert not empty


def test_publish_fetches_the_last_run_from_the_head(week, tmp_path):
    where = ["--address", week.cluster.url, "--pushgateway", week.gateway]
    done = run_farm("publish", *where, env=week.cluster.client_env, cwd=tmp_path)
    assert (done.exit_code, done.stdout.endswith("as job farm.\n")) == (0, True), done.output


def test_the_only_bar_says_what_it_is_and_the_numbers_have_the_nights_colours(week):
    fleet, devices = week.watched.panels(), week.watched.panels("devices")
    assert [fleet[title][1:3] for title in ("All green", "Failed", "Not run")] == [(0, "red"), (1, "red"), (0, "green")]
    assert [devices[title].colour for title in ("Bad", "Did not qualify")] == ["green", "green"]
    progress = f"{week.gateway}/metrics/job/farm_progress/suite/nightly/arch/gfx942/kernel/torch"
    urlopen(Request(progress, b"farm_progress_cases_planned 4\nfarm_progress_cases_finished 1\n", method="PUT"))
    (bar,) = week.watched.panels()["Running now"]
    urlopen(Request(progress, method="DELETE"))
    assert (bar.name, bar.text) == ("nightly gfx942 torch", "25%")


def test_every_command_of_the_runbook_works_as_written(week, tmp_path):
    (alert,) = week.watched.alerts()
    variables = {"RUN": alert["annotations"]["run_id"], "NODE": "node7", "SUITE": "nightly", "GATEWAY": week.gateway}
    variables |= {"FARM_ADDRESS": week.cluster.url, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/runbook.md").read_text(), flags=re.DOTALL)
    commands = dict.fromkeys(line.partition("  #")[0].strip() for block in blocks for line in block.splitlines())
    # The run is red, and the commands that show or repeat it say so. It has ended, so there is no job to cancel.
    exit_codes = {"farm show": 1, "farm submit": 1, "farm resume": 1, "farm cancel": 2}
    for command in sorted(commands, key=lambda command: ("--forget" in command, "$SUITE" in command)):
        shorter = command.replace("--soak 10m", f"--soak 100ms --slower-than 100000 {shlex.join(week.quick)}")
        if "qualify --node" in command:
            (week.cluster.home / "broken").unlink()
        done = Started("bash", "-uc", shorter, env=week.cluster.client_env | variables, cwd=tmp_path).finish()
        assert done.exit_code == exit_codes.get(" ".join(command.split()[:2]), 0), command + "\n" + done.output
        assert "Usage:" not in done.stderr


def test_sigterm_takes_the_node_out_and_leaves_no_process(week):
    assert week.node.process.poll() is None
    week.node.process.send_signal(signal.SIGTERM)
    wait_until(lambda: week.node.process.poll() is not None and not week.node.survivors(), timeout_s=45)
    assert "this node offers 2 x gfx942" in week.node.finish().stderr


def test_a_night_without_a_head_exits_with_3_and_reaches_the_hook(week):
    week.cluster.head.kill_all()
    gone = week.run("farm-nightly", "gone", **{"--reconnect=10m": ["--reconnect=2s"]})
    assert (gone.exit_code, "FarmRunLost" in week.watched.alert_names()) == (3, True), gone.output
    assert "The run of nightly has no result" in week.watched.message_titled("FarmRunLost is firing")["text"]
    assert week.watched.panels()["All green"].colour == "red"
