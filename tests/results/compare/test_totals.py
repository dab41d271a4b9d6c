"""A comparison weighs its cases by their calls, and names those that account for the workload's change."""

import io

import pytest
from rich.console import Console

from farm.record.attempt import Verdict
from farm.report.comparison import brief_tables, what_a_total_counts
from farm.report.console import print_comparison
from farm.report.markdown import render_comparison_markdown
from farm.results.compare.changes import compare
from tests.results.compare.test_compare import reading, run

MOVERS = "What accounts for the workload's change"


def workload(*times_s, calls=(6, 3, 1)):
    return run(*(reading(i, time_s, calls=count) for i, (time_s, count) in enumerate(zip(times_s, calls, strict=True))))


def test_the_json_and_the_text_give_the_workloads_time_and_the_cases_that_moved_it():
    comparison = compare(workload(1, 1, 1), workload(1.5, 0.8, 2), 5)
    (total,) = comparison.model_dump()["totals"]
    assert (total["is_weighted"], total["calls"], total["calls_uncompared"]) == (True, 10, 0)
    assert [total[key] for key in ("base_s", "new_s", "ratio")] == pytest.approx([10, 13.4, 1.34])
    assert [one["case_id"] for one in total["movers"]] == ["0", "2"]  # by the time added, and not by the ratio
    assert [one["new_s"] - one["base_s"] for one in total["movers"]] == pytest.approx([3, 1])
    print_comparison(comparison, console := Console(file=io.StringIO(), width=200))
    for text in (console.file.getvalue(), render_comparison_markdown(comparison)):
        assert all(words in text for words in ("1.340x", "10 calls", "What accounts for", "88%"))


def test_a_faster_workload_names_the_cases_that_gained():
    (total,) = compare(workload(1, 1, 1), workload(1.05, 0.5, 0.2), 5).totals
    assert [one.case_id for one in total.movers] == ["1", "2"]


def test_cases_without_calls_stay_out_of_a_workload_and_calls_without_a_ratio_are_counted_apart():
    base = workload(1, 1, 1, calls=(6, 3, None))
    new = run(reading(0, 2, calls=6), reading(1, verdict=Verdict.CRASHED, calls=3), reading(2, 50))
    (total,) = compare(base, new, 5).totals
    assert (total.calls, total.calls_uncompared, total.base_s, total.new_s) == (6, 3, 6, pytest.approx(12))


def test_a_total_says_how_much_of_it_may_be_noise():
    (total,) = compare(workload(1, 1, 1), workload(1.06, 2, 1), 5).totals
    assert what_a_total_counts(total) == "the workload's 10 calls; 60% of its time is in unclear cases"


def test_without_calls_each_case_counts_once():
    (total,) = compare(workload(1, 3, calls=(None, None)), workload(2, 3, calls=(None, None)), 5).totals
    assert (total.is_weighted, total.ratio) == (False, pytest.approx(1.25))


@pytest.mark.parametrize(("time_s", "is_explained"), [(1.02, False), (1.06, False), (0.5, True)])
def test_a_run_with_a_baseline_explains_a_faster_workload_too_but_not_noise(time_s, is_explained):
    comparison = compare(workload(1, calls=(4,)), workload(time_s, calls=(4,)), 5)
    assert not comparison.regressions
    assert (MOVERS in [table.title for table in brief_tables(comparison) if table.rows]) == is_explained
