"""A report, a delivery or a watcher that fails stops nothing else, and the user hears of it."""

import errno
import json
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

from farm.record.attempt import Verdict
from farm.record.request import Request
from farm.report import files, html
from farm.report.metrics import pushgateway
from farm.run.submission import Submission
from tests.deploy.servers import pushgateway as real_pushgateway
from tests.remote.fake_head import write_run
from tests.report.metrics.test_pushgateway import held
from tests.support.commands import BIN, invoke, read_summary
from tests.support.records import summary_of

FILES = {"journal.jsonl", "summary.json", "digest.jsonl.gz", *files.REPORTS}


def broken(*arguments, **keywords):
    raise ZeroDivisionError("a planted fault")


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture
def run(tmp_path):
    """A run that passed. Resuming it only writes and delivers its reports."""
    write_run(tmp_path / "run", flags={"address": "local", "pts": True})
    return tmp_path / "run"


@pytest.fixture
def url():
    with real_pushgateway() as url:
        yield url


@pytest.mark.parametrize(
    ("function", "lost"),
    [
        *((None, name) for name in files.REPORTS),
        ("json_lines", "summary.json"),
        ("digest_of", "digest.jsonl.gz"),
        ("pts_files", "--pts"),
    ],
)
def test_any_exception_costs_one_report_and_the_others_say_so(run, monkeypatch, function, lost):
    if function:
        monkeypatch.setattr(files, function, broken)
    else:
        monkeypatch.setitem(files.REPORTS, lost, broken)
    done = invoke("resume", run)
    (line,) = done.stderr.splitlines()
    assert (done.exit_code, lost in line, line.endswith("ZeroDivisionError: a planted fault")) == (3, True, True)
    assert names_in(run) == {*FILES, *["hipBLASLt_PTS_Benchmarks_matmul"] * (lost != "--pts")} - {lost}
    if lost != "summary.json":
        assert (read_summary(run)["exit_code"], read_summary(run)["notices"][0]) == (3, line.removeprefix("farm: "))
    if lost != "summary.md":
        assert "Exit code 3." in (run / "summary.md").read_text()
    if lost != "metrics.prom":
        (success,) = (one for one in (run / "metrics.prom").read_text().splitlines() if one.startswith("farm_run_succ"))
        assert success.endswith(" 0.0")


def test_a_failed_run_keeps_its_exit_code_when_a_report_is_lost(tmp_path):
    (tmp_path / "junit.xml").mkdir()
    (problem,) = files.write_reports(summary_of(Verdict.MISMATCH), tmp_path)
    assert (read_summary(tmp_path)["exit_code"], read_summary(tmp_path)["notices"]) == (1, [problem])


def test_a_green_report_that_cannot_be_corrected_is_removed(run, monkeypatch):
    def only_when_green(summary):
        if not summary.passed:
            raise OSError(errno.ENOSPC, "No space left on device")
        return "green"

    monkeypatch.setitem(files.REPORTS, "summary.md", only_when_green)
    monkeypatch.setitem(files.REPORTS, "report.html", broken)
    assert invoke("resume", run).exit_code == 3
    assert FILES - names_in(run) == {"summary.md", "report.html"}
    assert sum("cannot write" in notice for notice in read_summary(run)["notices"]) == 2


def test_a_lost_report_is_pushed_as_a_failure_and_the_rest_is_uploaded(run, url, tmp_path, monkeypatch):
    monkeypatch.setitem(files.REPORTS, "junit.xml", broken)
    assert invoke("resume", run, "--pushgateway", url, "--upload", tmp_path / "up").exit_code == 3
    assert (held(url, "farm_run_success"), held(url, "farm_last_success_timestamp_seconds")) == ([0], [])
    assert [read_summary(copy)["exit_code"] for copy in (tmp_path / "up").iterdir()] == [3]


def test_a_push_that_raises_does_not_stop_the_upload(run, url, tmp_path, monkeypatch):
    monkeypatch.setattr(pushgateway, "gauges_by_group", broken)
    done = invoke("resume", run, "--pushgateway", url, "--upload", tmp_path / "up")
    assert (done.exit_code, f"could not push to {url}: ZeroDivisionError: a planted fault" in done.stderr) == (0, True)
    assert [read_summary(copy)["exit_code"] for copy in (tmp_path / "up").iterdir()] == [0]


def test_a_screen_summary_that_raises_does_not_stop_the_deliveries(run, url, monkeypatch):
    monkeypatch.setattr("farm.report.console.print_summary", broken)
    done = invoke("resume", run, "--pushgateway", url)
    assert done.stderr == "farm: cannot write the summary to the screen: ZeroDivisionError: a planted fault\n"
    assert (done.exit_code, read_summary(run)["exit_code"], held(url, "farm_run_success")) == (3, 3, [0])


def test_a_closed_pipe_is_not_a_failed_case_and_does_not_stop_the_upload(run, tmp_path):
    command = [BIN / "farm", "resume", run, "--upload", tmp_path / "up"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "cannot write the summary to the screen: Broken pipe" in process.stderr.read()
    assert (process.returncode, [read_summary(copy)["exit_code"] for copy in (tmp_path / "up").iterdir()]) == (3, [3])


def test_faults_in_watching_a_run_become_notices_and_the_run_goes_on(write, url, monkeypatch):
    monkeypatch.setattr(html, "prepare", broken)
    monkeypatch.setattr(
        "farm.report.metrics.pushgateway_progress.labelled", lambda *arguments, **keywords: json.loads("")
    )
    request = Request(suites=(write("s.yaml", "cases: [{size: [8, 8, 8]}]"),), out=Path("run"), no_timing=True)
    summary = Submission(request, Console(quiet=True)).run(watch=[broken, pushgateway.Pushgateway(url).watch])
    assert (summary.exit_code, summary.counts[Verdict.PASSED]) == (0, 1)
    causes = [notice.split(": ")[1] for notice in read_summary("run")["notices"] if "progress" in notice]
    assert causes == ["ZeroDivisionError", "JSONDecodeError"]
