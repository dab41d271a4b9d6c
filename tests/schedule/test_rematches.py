"""Tests how two builds' speeds are sampled and judged, with the real scheduler on simulated timings."""

from collections import Counter

import pytest

from farm.gemm.case import Case
from farm.record.attempt import Fingerprint, Trace, Verdict
from farm.report import comparison as wording
from farm.results.summary.replay import summarise
from tests.support.timed_world import TimedWorld

CASES = [Case(m=m, n=m, k=m) for m in range(101, 121)]
NOISY = {"load_sd": 0.3, "turn_sd": 0.03, "process_sd": 0.02}


def world(factors=None, cases=CASES, builds=("old", "new"), **options):
    """`factors` says, by m, how many times as long the last build takes."""

    def time_s(case, kernel):
        return 1e-3 * ((factors or {}).get(case.m, 1) if kernel.endswith(builds[-1]) else 1)

    return TimedWorld(cases, time_s, builds=builds, **options)


def changes(summary):
    return {int(one.name[1:]): one for one in summary.comparison.results}


def bouts(world):
    return Counter(one.planned.case.m for one in world.assignments)


@pytest.mark.parametrize("seed", range(10))
def test_one_case_a_tenth_slower_is_found_under_heavy_load_and_no_other_is(seed):
    summary = world({107: 1.1}, seed=seed, **NOISY).run()
    found = changes(summary)
    assert summary.exit_code == 1
    assert [m for m, one in found.items() if one.change != "same"] == [107]
    assert found[107].change == "slower"
    assert 1 < found[107].interval[0] < 1.1 < found[107].interval[1]


@pytest.mark.parametrize("seed", range(10))
def test_equal_builds_pass(seed):
    summary = world(seed=seed, devices=2, **NOISY).run()
    assert (summary.exit_code, summary.comparison.counts["same"]) == (0, 20)


def test_only_doubtful_cases_are_timed_again_in_new_processes_and_with_each_build_first_in_turn():
    quiet = world({103: 1.5, 104: 0.5})
    found = changes(quiet.run())
    assert (found[103].change, found[104].change) == ("slower", "faster")
    assert {m: count for m, count in bouts(quiet).items() if count > 1} == {103: 3, 104: 3}
    again = [one for one in quiet.assignments if one.is_retiming and one.planned.case.m == 103]
    assert [one.kernels for one in again] == [("torch@new", "torch@old"), ("torch@old", "torch@new")]
    assert all(one.in_new_process for one in again)


def test_one_unlucky_pair_of_processes_is_no_regression():
    factors = iter([3.0])
    unlucky = TimedWorld(
        CASES[:3], lambda case, kernel: next(factors, 1) if kernel == "torch@new" else 1, builds=("old", "new")
    )
    summary = unlucky.run()
    assert (summary.exit_code, summary.comparison.counts["same"]) == (0, 3)


@pytest.mark.parametrize("seed", range(3))
def test_hopeless_noise_ends_in_time_as_unclear_and_says_so(seed):
    hopeless = world(process_sd=0.6, seed=seed)
    summary = hopeless.run()
    assert summary.comparison.counts["unclear"] > 15
    assert not summary.comparison.counts["slower"]
    assert summary.duration_s < 75
    assert any("could judge" in caveat or "judged" in caveat for caveat in summary.caveats), summary.caveats


def test_a_spent_budget_stops_the_sampling_but_a_suspect_case_is_still_settled():
    hurried = world({107: 1.5}, budget=4.5, process_sd=0.03, turn_sd=0.1)
    assert changes(hurried.run())[107].change == "slower"
    assert len(hurried.assignments) < 60


def test_a_case_whose_threads_were_starved_is_never_called_slower():
    starved = world({101: 50}, CASES[:1], outcome=lambda case, kernel: {"timing": {"starved": True}})
    (change,) = starved.run().comparison.results
    assert change.change == "unclear"
    assert "kept taking its cores" in change.reason


@pytest.mark.parametrize("steps", [10, 20, 21])
def test_a_run_cut_short_is_not_green_and_a_resume_finishes_the_comparison(steps):
    cut = world({107: 1.3})
    for _ in range(steps):
        cut.step()
    assert summarise(cut.plan, cut.journal).exit_code == 3
    cut.restart()
    summary = cut.run()
    assert (summary.exit_code, changes(summary)[107].change, len(cut.assignments)) == (1, "slower", 22)


def test_every_later_build_is_compared_with_the_first():
    summary = world({101: 2}, CASES[:2], builds=("a", "b", "c")).run()
    assert summary.comparison.base_build == "a"
    assert {(one.name, one.kernel): one.change for one in summary.comparison.results} == {
        ("m101", "torch@b"): "same",
        ("m102", "torch@b"): "same",
        ("m101", "torch@c"): "slower",
        ("m102", "torch@c"): "same",
    }


def test_the_mean_is_geometric_and_the_total_follows_the_calls():
    weighted = world({101: 2, 102: 0.5}, CASES[:3], calls={101: 8, 102: 2, 103: 10})
    (total,) = weighted.run().comparison.totals
    assert (total.mean_ratio, total.base_s, total.new_s) == pytest.approx((1, 0.020, 0.027))
    assert [(one.title.split(":")[0], one.calls) for one in total.movers] == [("m101", 8)]


def test_what_broke_and_what_else_differs_are_reported_for_each_case():
    def outcome(case, kernel):
        is_new = kernel == "torch@new"
        if is_new and case.m == 101:
            return {"verdict": Verdict.MISMATCH}
        return {
            "fingerprint": Fingerprint(
                inputs=int(is_new and case.m == 105), output=int(is_new and case.m in (102, 105))
            ),
            "trace": Trace(device_kernels=("tile_64" if is_new and case.m == 103 else "tile_128",)),
            "timing": {"counters": {"page_faults": 40 if is_new and case.m == 104 else 2, "cycles": 1 + 9 * is_new}},
        }

    summary = world(cases=CASES[:5], outcome=outcome).run()
    found = changes(summary)
    assert (summary.exit_code, found[101].change) == (1, "broken")
    assert {m: list(wording.clues(one)) for m, one in found.items()} == {
        101: [],
        102: ["other bits"],
        103: ["another library kernel"],
        104: ["page_faults 2 to 40"],
        105: [],  # its inputs differed, so its bits say nothing
    }
    assert (found[103].base_device_kernels, found[103].new_device_kernels) == (("tile_128",), ("tile_64",))
