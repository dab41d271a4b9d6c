import csv
import io
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from farm.record.attempt import Verdict as V
from farm.report.console import print_summary
from farm.report.files import REPORTS, json_lines, write_reports
from farm.report.metrics import gauges as metrics
from tests.support.records import summary_of

HOSTILE = '=cmd|"x" [bold]<b>&\x1b[2J\x00\n`é`'


def screen(summary):
    console = Console(file=io.StringIO(), width=100)
    print_summary(summary, Path("out"), console)
    return console.file.getvalue()


def samples(summary):
    families = text_string_to_metric_families(REPORTS["metrics.prom"](summary))
    return [sample for family in families for sample in family.samples]


@pytest.mark.parametrize(
    ("verdicts", "children"),
    [
        ([V.PASSED, V.MISMATCH, V.CRASHED, V.UNSUPPORTED, V.NOT_RUN], [None, "failure", "error", "skipped", "error"]),
        ([V.UNSUPPORTED], ["skipped", "error"]),
        ([], ["error"]),
    ],
)
def test_junit_is_red_whenever_the_run_is(verdicts, children):
    root = ET.fromstring(REPORTS["junit.xml"](summary_of(*verdicts)))
    assert [case[0].tag if len(case) else None for case in root.iter("testcase")] == children
    assert int(root.find("testsuite").get("errors")) == children.count("error")


def test_users_text_stays_text():
    summary = summary_of(V.MISMATCH, name=HOSTILE, reason=HOSTILE)
    (case,) = ET.fromstring(REPORTS["junit.xml"](summary)).iter("testcase")
    assert case.get("name").startswith('=cmd|"x" [bold]<b>&\\x1b')
    (row,) = csv.DictReader(io.StringIO(REPORTS["results.csv"](summary)))
    assert row["name"].startswith("'=cmd")
    assert row["reason"].startswith("'=cmd")
    assert r'=cmd\|"x" \[bold\]\<b\>\&' in REPORTS["summary.md"](summary)
    assert "[bold]<b>&\\x1b[2J" in screen(summary)
    (failed,) = (sample for sample in samples(summary) if sample.name == "farm_case_failed")
    assert failed.labels["name"].startswith('=cmd|"x"')


def test_a_simulated_run_says_so_everywhere():
    summary = summary_of(V.PASSED, simulated=True)
    assert '"simulated": true' in "".join(json_lines(summary))
    assert "SIMULATED" in REPORTS["summary.md"](summary)
    assert "SIMULATED" in screen(summary)
    assert 'name="simulated.gfx942.torch"' in REPORTS["junit.xml"](summary)
    assert next(csv.DictReader(io.StringIO(REPORTS["results.csv"](summary))))["simulated"] == "true"
    assert {sample.labels["simulated"] for sample in samples(summary)} == {"true"}


def test_the_summary_fits_one_screen_however_much_failed():
    lines = screen(summary_of(*[V.MISMATCH] * 500, V.NOT_RUN, V.UNSUPPORTED)).splitlines()
    assert len(lines) <= 24
    assert lines[-1].startswith("FAILED: 500 mismatch, 1 unsupported, 1 not run")


def test_failures_are_grouped_by_cause_largest_first_each_with_its_smallest_case():
    summary = summary_of(
        V.TIMEOUT, V.CRASHED, V.CRASHED, V.CRASHED, reason="the kernel's process was killed by SIGSEGV"
    )
    lines = screen(summary).splitlines()
    start = lines.index("Failures, by likely cause") + 1
    assert lines[start : start + 4] == [
        "  3 cases failed (f32 NN on gfx942); crashed: was killed by SIGSEGV; blame: unknown",
        "    smallest case: case-2: f32 NN 2x10x50: the kernel's process was killed by SIGSEGV",
        f"    farm repro out {summary.results[1].case_id}",
        "  1 case failed (f32 NN on gfx942); timeout; blame: unknown",
    ]


@pytest.mark.parametrize(("size", "symptom"), [(1, "error: status 7"), (2, "error: status 7, in the smallest")])
def test_a_groups_title_has_numbers_and_no_placeholders(size, symptom):
    summary = summary_of(*[V.ERROR] * size, reason="status 7")
    assert summary.failure_groups[0].symptom == "error: status N"
    assert f"; {symptom}; " in screen(summary)
    assert f"; {symptom}; " in REPORTS["summary.md"](summary)


def test_metrics_count_every_verdict_and_cap_the_cases_failures_first(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_CASES_WITH_SERIES", 2)
    summary = summary_of(V.CRASHED, V.PASSED, V.PASSED, V.PASSED)
    found = samples(summary)
    counts = {sample.labels["verdict"]: sample.value for sample in found if sample.name == "farm_cases"}
    assert counts == dict.fromkeys(V, 0) | {"crashed": 1, "passed": 3}
    assert {sample.labels["name"] for sample in found if "name" in sample.labels} == {"case-1", "case-4"}
    assert [sample.value for sample in found if sample.name == "farm_cases_without_series"] == [2]
    assert summary.run_id not in REPORTS["metrics.prom"](summary)


def test_one_report_that_cannot_be_written_does_not_stop_the_rest(tmp_path):
    (tmp_path / "summary.md").mkdir()
    (problem,) = write_reports(summary_of(V.PASSED), tmp_path)
    assert "summary.md" in problem
    assert (tmp_path / "metrics.prom").is_file()
