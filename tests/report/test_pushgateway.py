"""Against a real Pushgateway, scraped by a real Prometheus with the shipped configuration."""

import json
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import pytest

from farm.model.attempt import Verdict as V
from farm.report.metrics import render_metrics
from farm.report.pushgateway import Pushgateway
from tests.support.commands import run_farm, wait_until
from tests.support.records import summary_of

pytestmark = pytest.mark.xdist_group("prometheus")
CONFIG = Path(__file__).parents[2] / "deploy/prometheus/prometheus.yml"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def program(name):
    return shutil.which(name) or pytest.skip("needs: apt-get install prometheus prometheus-pushgateway")


def is_ready(address):
    try:
        return urlopen(f"http://{address}/-/ready").status == 200
    except OSError:
        return False


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    gateway, prometheus = free_address(), free_address()
    config = folder / "prometheus.yml"
    config.write_text(CONFIG.read_text().replace("localhost:9091", gateway).replace("30s", "500ms"))
    commands = {
        gateway: [program("prometheus-pushgateway"), "--persistence.file="],
        prometheus: [program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder}/data"],
    }
    processes = [subprocess.Popen([*command, f"--web.listen-address={at}"]) for at, command in commands.items()]

    def query(expression):
        answer = json.load(urlopen(f"http://{prometheus}/api/v1/query?query={quote(expression)}"))
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    try:
        wait_until(lambda: all(map(is_ready, commands)))
        yield f"http://{gateway}", query
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_promtool_accepts_the_metrics():
    text = render_metrics(summary_of(V.PASSED, V.MISMATCH, name='odd "name"\\\n')) + "\n"
    done = subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_three_nights_and_a_simulation(servers):
    url, query = servers
    gateway, nightly = Pushgateway(url), 'job="farm",suite="nightly",arch="gfx942"'
    last_success = 'farm_last_success_timestamp_seconds{job="farm_success",suite="nightly"}'

    good = summary_of(V.PASSED, V.PASSED)
    gateway.try_push(good)
    wait_until(lambda: query(f'farm_cases{{{nightly},verdict="passed"}}') == [2])
    assert sorted(query(f"farm_case_flops_per_second{{{nightly}}}")) == pytest.approx([5e8, 1e9])

    gateway.try_push(summary_of(V.PASSED, V.MISMATCH))
    wait_until(lambda: query(f"farm_case_failed{{{nightly}}}") == [1])
    assert query(last_success) == [pytest.approx(good.finished_at.timestamp(), abs=1e-4, rel=0)]

    gateway.try_push(summary_of(V.PASSED, V.PASSED, V.PASSED, simulated=True))
    wait_until(lambda: query('farm_cases_planned{job="farm_simulated",simulated="true"}') == [3])
    assert query(f"farm_run_success{{{nightly}}}") == [0]

    gateway.try_push(good)
    wait_until(lambda: query(f"farm_case_failed{{{nightly}}}") == [])


def test_an_arch_that_ran_nothing_still_pushes(servers, tmp_path):
    url, query = servers
    done = run_farm("submit", "--suite", "smoke", "--arch", "gfx908", "--pushgateway", url, cwd=tmp_path)
    assert done.exit_code == 3
    assert "no gfx908 device (it has: " in done.stdout
    assert "--simulate" in done.stdout
    assert wait_until(lambda: query('farm_cases{arch="gfx908",verdict="not_run"}'))[0] > 0
    assert query('farm_run_success{arch="gfx908"}') == [0]


def test_a_failed_push_names_the_gateway_but_not_its_password():
    address = free_address()
    problem = Pushgateway(f"http://nightly:hunter2@{address}").try_push(summary_of(V.PASSED))
    assert problem.startswith(f"could not push to http://{address}")
    assert "hunter2" not in problem
