"""Tests how speed cliffs are found and confirmed, with the real scheduler on simulated timings."""

import pytest

from farm.gemm.case import Case
from farm.report.wording import notes
from tests.support.timed_world import TimedWorld


def run(times_s, **options):
    """`times_s` maps each case to its time, or to the times of its attempts, of which the last repeats."""
    left = {case: list(time_s) if isinstance(time_s, list) else [time_s] for case, time_s in times_s.items()}
    world = TimedWorld(left, lambda case, kernel: left[case].pop(0) if left[case][1:] else left[case][0], **options)
    return world, world.run()


def case(m=2048, n=64, k=64, **fields):
    return Case(m=m, n=n, k=k, **fields)


def test_a_case_much_slower_than_a_larger_one_is_a_confirmed_notice_and_the_run_stays_green():
    world, summary = run({case(2046): 0.001, case(2047): 0.003, case(2048): 0.001})
    (cliff,) = summary.cliffs
    assert (cliff.case_id, cliff.differs_in, cliff.neighbour_value) == (case(2047).case_id, "m", "2048")
    assert "takes 3.0 times as long as with m=2048 (3 ms against 1 ms)" in str(cliff)
    assert (summary.exit_code, str(cliff) in summary.notices, str(cliff) in notes(summary)) == (0, True, False)
    assert sorted(one.planned.case.m for one in world.assignments) == [2046, 2047, 2047, 2047, 2048, 2048, 2048]


def test_a_slow_layout_is_a_cliff():
    _, summary = run({case(trans="NN"): 0.001, case(trans="TT"): 0.005, case(trans="TN"): 0.0015})
    assert [(one.case_id, one.neighbour_value) for one in summary.cliffs] == [(case(trans="TT").case_id, "NN")]


@pytest.mark.parametrize("slow_attempts", [1, 2])
def test_a_slow_moment_is_no_cliff(slow_attempts):
    _, summary = run({case(2047): [*[0.009] * slow_attempts, 0.001], case(2048): 0.001})
    assert not summary.cliffs


@pytest.mark.parametrize(
    "times_s",
    [
        {case(2047): 0.001, case(2048): 0.009},  # the larger may well be slower
        {case(2047): 0.0019, case(2048): 0.001},
        {case(2047): 6e-6, case(2048): 2e-6},
        {case(2047, n=65): 0.009, case(2048): 0.001},
        {case(2047, dtype="f64"): 0.009, case(2048): 0.001},
        {case(2047, lda=2050): 0.009, case(2048): 0.001},
    ],
)
def test_cases_that_are_no_neighbours_or_hardly_differ_cost_no_further_timing(times_s):
    world, summary = run(times_s)
    assert (summary.cliffs, len(world.assignments)) == ((), 2)


def test_a_run_full_of_cliffs_checks_only_the_deepest_few():
    world, summary = run({case(m): 0.001 * (1 if m == 500 else 3 + m) for m in range(1, 501)})
    assert [one.case_id for one in summary.cliffs] == [case(m).case_id for m in (499, 498, 497)]
    assert len(world.assignments) == 500 + 2 * 4


def test_the_timings_of_a_cliff_do_not_enter_a_comparison_of_builds():
    _, summary = run({case(2047): 0.003, case(2048): 0.001}, builds=("old", "new"))
    assert {one.kernel for one in summary.cliffs} == {"torch@old", "torch@new"}
    assert [(one.change, one.measurements) for one in summary.comparison.results] == [("same", 1)] * 2


def test_a_cliff_is_reported_when_its_cases_were_timed_again_for_another_reason():
    times_s = {case(2047): 0.009, case(2048): 0.001}
    world = TimedWorld(times_s, lambda case, kernel: times_s[case] * (1 + ("new" in kernel)), builds=("old", "new"))
    assert {one.kernel for one in world.run().cliffs} == {"torch@old", "torch@new"}
    assert not any(one.is_for_a_cliff for one in world.assignments)
