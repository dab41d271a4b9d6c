"""Tests what the console and the metrics say of a run of builds."""

import io
import re
from pathlib import Path

from rich.console import Console

from farm.gemm.case import Case
from farm.report.console import print_summary
from farm.report.metrics.gauges import render_metrics
from tests.support.timed_world import TimedWorld

CASES = [Case(m=m, n=8, k=8) for m in (8, 9)]


def summary_of(**options):
    return TimedWorld(CASES, lambda case, kernel: 1 + kernel.endswith("new"), builds=("old", "new"), **options).run()


def on_the_console(summary):
    console = Console(file=io.StringIO(), width=200)
    print_summary(summary, Path("run"), console)
    return console.file.getvalue()


def test_the_console_gives_a_later_builds_speed_and_total_only_in_the_comparison():
    text = on_the_console(summary_of(calls={8: 3, 9: 4}))
    assert ("2.000x" in text, "as fast" in text) == (True, False)
    assert [line for line in text.splitlines() if line.startswith("Workload")] == [
        "Workload on cpu with torch@old: 7 s in 7 calls"
    ]


def test_a_workload_that_the_budget_cut_short_says_how_many_calls_it_lacks():
    text = on_the_console(summary_of(calls={8: 3, 9: 40}, budget=0.1))
    assert "the workload's time on cpu lacks 40 calls of cases that --budget left out" in text


def test_each_builds_metrics_name_its_own_torch():
    summary = summary_of()
    paths = [path.model_copy(update={"versions": {"torch": [path.kernel[-3:]]}}) for path in summary.paths]
    metrics = render_metrics(summary.model_copy(update={"paths": tuple(paths)}))
    found = re.findall(r'farm_run_info\{.*kernel="(.*?)".*torch="(.*?)"', metrics)
    assert set(found) == {("torch@old", "old"), ("torch@new", "new")}
