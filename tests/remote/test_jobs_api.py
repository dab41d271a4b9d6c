"""Submits through the Jobs API of a token-protected `ray start` cluster, whose CPU stands in for its GPUs."""

import io
import json
import random
import signal
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from farm.pool.jobs_address import parse_url
from farm.remote.client import JobsClient
from tests.support.c_libraries import EXAMPLES, build
from tests.support.clusters import JobsCluster, free_port
from tests.support.commands import KERNELS, invoke, journal_has, read_summary, start_farm, verdicts_by_name, wait_until
from tests.support.kernels import WAIT, WRONG
from tests.support.proxy import Proxy

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("jobs-api")]
ON_ONE_DEVICE = ["--arch", "gfx942", "--no-timing", "--workers", 1, "--blame-budget", 0]


@pytest.fixture(scope="module")
def started_cluster():
    with closing(JobsCluster()) as cluster:
        yield cluster


@pytest.fixture
def cluster(started_cluster, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FARM_ADDRESS", started_cluster.url)
    monkeypatch.setenv("RAY_AUTH_TOKEN", started_cluster.token)
    return started_cluster


@pytest.mark.parametrize(("token", "message"), [("", "asks for a token"), ("wrong", "refused the token in RAY_AUTH")])
def test_without_the_token_nothing_starts(cluster, monkeypatch, token, message):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    done = invoke("submit", "--suite", "smoke", "--arch", "gfx942")
    (line,) = done.output.splitlines()
    assert (done.exit_code, message in line) == (2, True), line
    assert not Path("farm-runs").exists()


def test_a_submit_takes_its_files_along_survives_a_cut_and_leaks_no_secret(cluster, write):
    write("sizes.yaml", f"cases: [{{name: right, size: [8, 8, 8]}}, {{name: wrong, size: [{WRONG}, 8, 8]}}]")
    suite = write("s.yaml", f"include: [sizes]\ncases: [{{name: excused, size: [{WRONG}, 9, 9]}}]")
    bugs = write("bugs.yaml", "bugs: [{link: BUG-1, case: [{name: excused}], symptom: mismatch}]")
    write("mine.py", KERNELS.read_text())
    for module in ("torch", "ray"):  # the submitter has neither
        write(f"absent/{module}.py", "raise ImportError")
    with closing(Proxy(cluster.url)) as proxy:
        flags = ["--suite", suite, "--known-bugs", bugs, "--kernel", "mine.py:by_m", "--out", "run", *ON_ONE_DEVICE]
        flags += ["--address", f"http://me:hunter2@{proxy.host}", "--upload", "store"]
        flags += ["--pushgateway", f"http://me:hunter2@127.0.0.1:{free_port()}"]
        path = f"{Path('absent').absolute()}:{KERNELS.parents[2]}"
        submit = start_farm("submit", *flags, env={"PYTHONPATH": path})
        wait_until(lambda: journal_has("run", "plan") or submit.process.poll() is not None)
        Path("mine.py").unlink()
        proxy.cut()
        submit.finish()
    assert submit.exit_code == 1, submit.output
    summary = read_summary("run")
    assert verdicts_by_name(summary) == {"right": "passed", "wrong": "mismatch", "excused": "known"}
    assert "gfx942: mismatch in wrong" in submit.stderr  # as it happened
    assert "could not push" in submit.stderr
    record, uploaded = cluster.runs_dir / summary["run_id"], Path("store", summary["run_id"])
    for name in ("journal.jsonl", "summary.json"):
        assert Path("run", name).read_bytes() == (record / name).read_bytes() == (uploaded / name).read_bytes()
    assert {path.name for path in Path("run").iterdir()} == {path.name for path in record.iterdir()}

    with closing(JobsClient(parse_url(cluster.url))) as client:
        on_show = client._call("GET", "/api/jobs/")
    files = [path for folder in (Path("run"), cluster.home) for path in folder.rglob("*") if path.is_file()]
    for secret in (b"hunter2", cluster.token.encode()):
        assert secret not in on_show + submit.output.encode()
        assert [path for path in files if secret in path.read_bytes()] == []


def test_a_job_whose_submission_is_repeated_runs_once(cluster, tmp_path):
    with zipfile.ZipFile(package := io.BytesIO(), "w") as files:
        files.writestr("empty", "")
    with closing(JobsClient(parse_url(cluster.url))) as client:
        for _ in range(2):  # as when the first answer is lost
            client.submit("once", f"echo ran >> {tmp_path}/count", package.getvalue(), {}, {})
        wait_until(lambda: not client.job("once").is_going)
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_library_of_several_megabytes_travels_with_the_job(cluster, write):
    write("ballast", random.Random(0).randbytes(6 * 2**20))
    source = (EXAMPLES / "c_kernel.c").read_text() + r'__asm__(".section .rodata\n.incbin \"ballast\"\n.text");'
    library = Path(build(source, "libmine.so", "-DLOSE_THE_TAIL"))
    suite = write("s.yaml", "cases: [{name: right, size: [8, 8, 8]}, {name: wrong, size: [8, 8, 33]}]")
    flags = ["--suite", suite, "--kernel", "./libmine.so:my_gemm", "--address", cluster.url, "--out", "run"]
    submit = start_farm("submit", *flags, *ON_ONE_DEVICE)
    wait_until(lambda: journal_has("run", "plan") or submit.process.poll() is not None)
    library.unlink()
    assert submit.finish().exit_code == 1, submit.output
    assert verdicts_by_name(read_summary("run")) == {"right": "passed", "wrong": "mismatch"}


def test_what_set_supplies_reaches_the_head_and_outlasts_a_resume(cluster, write):
    table = write("t.csv", f"name,M,N,K\nfirst,8,99,16\ngated,8,{WAIT},16\n")
    flags = ["--suite", table, "--set", "dtype=bf16", "--set", "order=row", "--kernel", f"{KERNELS}:by_m"]
    submit = start_farm("submit", *flags, *ON_ONE_DEVICE, "--out", "run")
    wait_until(lambda: list(cluster.home.glob("waiting-*")) or submit.process.poll() is not None)
    submit.process.send_signal(signal.SIGTERM)
    assert submit.finish().exit_code == 130, submit.output
    Path(table).unlink()
    (cluster.home / "open").touch()
    resumed = start_farm("resume", "run").finish()
    for signal_file in (*cluster.home.glob("waiting-*"), cluster.home / "open"):
        signal_file.unlink()
    assert resumed.exit_code == 0, resumed.output
    summary = read_summary("run")
    cases = {(result["case"]["m"], result["case"]["dtype"], result["verdict"]) for result in summary["results"]}
    assert cases == {(99, "bf16", "passed"), (WAIT, "bf16", "passed")}
    assert any("farm assumed trans=NN" in notice for notice in summary["notices"])


def test_a_run_is_stopped_resumed_detached_guarded_and_attached_to(cluster, write):
    suite = write("s.yaml", f"cases: [{{name: first, size: [99, 8, 8]}}, {{name: gated, size: [{WAIT}, 8, 8]}}]")
    flags = ["--suite", suite, "--kernel", f"{KERNELS}:by_m", *ON_ONE_DEVICE]
    submit = start_farm("submit", *flags, "--out", "run")
    wait_until(lambda: list(cluster.home.glob("waiting-*")) or submit.process.poll() is not None)
    submit.process.send_signal(signal.SIGTERM)
    assert submit.finish().exit_code == 130, submit.output
    summary = read_summary("run")
    assert verdicts_by_name(summary) == {"first": "passed", "gated": "not_run"}
    assert read_summary(cluster.runs_dir / summary["run_id"]) == summary

    assert invoke("resume", "run", "--detach").stdout == summary["run_id"] + "\n"
    attach = start_farm("attach", "run")
    refused = invoke("submit", *flags, "--no-overlap")
    assert (refused.exit_code, f"run {summary['run_id']} of s is still going" in refused.output) == (3, True)
    (cluster.home / "open").touch()
    assert attach.finish().exit_code == 0, attach.output
    assert verdicts_by_name(read_summary("run")) == {"first": "passed", "gated": "passed"}


def test_nodes_answers_cancel_stops_and_a_dead_head_ends_in_exit_3(cluster):
    """Last, since it ends the cluster. Its runs wait for an arch that never comes."""
    flags = ["--suite", "smoke", "--wait-for-nodes", "4m", "--reconnect", "1s", "--arch"]
    submit = start_farm("submit", *flags, "gfx942,gfx950", "--workers", 1, "--out", "run")
    run_id = invoke("submit", *flags, "gfx950", "--detach").stdout.strip()
    assert invoke("cancel", run_id).output == f"Stopped run {run_id}\n"
    assert json.loads(invoke("nodes", "--json").stdout)["arch"] == "gfx942"
    wait_until(lambda: journal_has("run", "plan") or submit.process.poll() is not None)
    cluster.head.kill_all()
    assert submit.finish().exit_code == 3, submit.output
    assert "the run may go on" in submit.stdout
    assert read_summary("run")["exit_code"] == 3
