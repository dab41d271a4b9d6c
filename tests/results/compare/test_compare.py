import random

import pytest

from farm.record.attempt import Verdict
from farm.record.likeness import Likeness
from farm.record.readings import Measure, Reading, Readings
from farm.report.markdown import render_comparison_markdown
from farm.results.compare.changes import compare
from tests.support.records import ready

LIKE = Likeness("Model X", 304, False, 512, None, 1.0)


def reading(number=0, time_s=1.0, verdict=Verdict.PASSED, yardstick_s=None, **fields):
    timed = {"likeness": LIKE, "measures": [Measure(device="d", time_s=time_s, error=0.002, yardstick_s=yardstick_s)]}
    usual = {"name": f"case-{number}", "label": "f32", "suites": ["s"], "dtype": "f32", "arch": "gfx942"}
    usual |= {"kernel": "torch", **(timed if verdict == Verdict.PASSED else {})}
    return Reading(case_id=str(number), verdict=verdict, **usual | fields)


def run(*readings, simulated=False, **versions):
    return Readings(run_id="r", simulated=simulated, devices=[ready(versions=versions).device], results=readings)


def night(rng, noise, slowed=(), by=1.0):
    return run(*(reading(i, rng.lognormvariate(0, noise) * (by if i in slowed else 1)) for i in range(100)))


@pytest.mark.parametrize("noise", [0.003, 0.015, 0.03])
def test_noise_that_the_samples_do_not_show_raises_few_alarms_and_hides_no_real_slowdown(noise):
    rng = random.Random(0)
    assert sum(compare(night(rng, noise), night(rng, noise), 5).exit_code for _ in range(60)) <= 1
    slower = compare(night(rng, noise), night(rng, noise, range(5), by=1.5), 5).regressions
    assert [one.case_id for one in slower] == list("01234")
    assert all(one.interval[0] < 1.5 < one.interval[1] for one in slower)


def test_a_slowdown_of_most_cases_is_not_taken_for_noise():
    rng = random.Random(0)
    for slowed in (50, 100):
        comparison = compare(night(rng, 0.005), night(rng, 0.005, range(slowed), by=1.5), 5)
        assert comparison.counts["slower"] == slowed
    assert [mean.ratio for mean in comparison.means] == pytest.approx([1.5, 1.5], rel=0.01)


@pytest.mark.parametrize(
    ("time_s", "threshold", "change"),
    [(1.02, 5, "same"), (1.06, 5, "unclear"), (1.3, 5, "slower"), (1.3, 50, "same"), (0.7, 5, "faster")],
)
def test_a_change_must_pass_both_the_threshold_and_the_noise(time_s, threshold, change):
    (result,) = compare(run(reading()), run(reading(time_s=time_s)), threshold).results
    assert (result.change, result.ratio) == (change, pytest.approx(time_s))
    assert bool(result.reason) == (change == "unclear")


@pytest.mark.parametrize(("follows", "numpy"), [(1, "2"), (0, "2"), (0, "3")])
def test_a_busy_cpu_is_told_from_a_slow_kernel(follows, numpy):
    def cpu_run(load, slowdown, version):
        times_s = [load**follows * (slowdown if i == 3 else 1) for i in range(20)]
        return run(*(reading(i, t, arch="cpu", yardstick_s=load) for i, t in enumerate(times_s)), numpy=version)

    for base_load, new_load in ((1, 1.7), (1.7, 1)):
        comparison = compare(cpu_run(base_load, 1, "2"), cpu_run(new_load, 1.6, numpy), 5)
        assert [one.case_id for one in comparison.regressions] == ["3"]


@pytest.mark.parametrize("follows", [0, 0.3, 0.8, 1])
def test_quiet_measurements_are_compared_however_little_a_type_follows_the_yardstick(follows):
    def cpu_run(loads, slowdown):
        def measures(scale):
            return [Measure(device="d", time_s=scale * load**follows, error=0.002, yardstick_s=load) for load in loads]

        return run(*(reading(i, arch="cpu", measures=measures(slowdown if i == 3 else 1)) for i in range(20)))

    comparison = compare(cpu_run([1], 1), cpu_run([1.7, 1.7, 1.8, 1, 1], 1.25), 5)
    assert [one.case_id for one in comparison.regressions] == ["3"]
    assert {one.new_time_s for one in comparison.results} == {1, 1.25}


@pytest.mark.parametrize(
    ("was", "now", "change", "exit_code"),
    [
        ("passed", "mismatch", "broken", 1),
        ("known", "crashed", "broken", 1),
        (None, "error", "broken", 1),
        ("passed", "unsupported", "missing", 1),
        ("passed", "not_run", "missing", 3),
        ("not_run", "not_run", "same", 3),
        (None, "not_run", "new", 3),
        ("passed", None, "missing", 0),
        ("passed", "known", "broken", 0),
        ("timeout", "passed", "fixed", 0),
        ("mismatch", "mismatch", "same", 0),
        ("unsupported", "passed", "new", 0),
        (None, "passed", "new", 0),
    ],
)
def test_verdicts_that_changed(was, now, change, exit_code):
    base, new = (run(reading(0), *([reading(1, verdict=Verdict(one))] if one else [])) for one in (was, now))
    comparison = compare(base, new, 5)
    assert (comparison.results[1].change, comparison.exit_code) == (change, exit_code)


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (run(reading(time_s=9, likeness=LIKE._replace(model="Model Y"))), "Model X against Model Y"),
        (run(reading(time_s=9, likeness=LIKE._replace(compute_units=38))), "304 against 38"),
        (run(reading(time_s=9, likeness=LIKE._replace(rotating_mib=0))), "--rotating: 512 against 0"),
        (run(reading(time_s=9, likeness=LIKE._replace(queued_ahead=True))), "queued ahead: False against True"),
        (run(reading(time_s=9, kernel="ck")), "kernel: torch against ck"),
        (run(reading(time_s=9), simulated=True), "simulated"),
        (run(reading(likeness=None, measures=[])), "did not time it"),
    ],
)
def test_only_like_is_compared_with_like(new, cause):
    comparison = compare(run(reading()), new, 5)
    assert (comparison.exit_code, [one.change for one in comparison.results]) == (3, ["incomparable"])
    assert cause in comparison.results[0].reason


def test_a_path_that_now_falls_back_has_lost_its_case():
    comparison = compare(run(reading()), run(reading(fell_back="no kernel")), 5)
    assert (comparison.exit_code, comparison.results[0].change) == (1, "missing")


def test_markdown_names_what_else_changed_and_keeps_names_as_text():
    new = run(reading(time_s=2, name="a|b <img>"), torch="2.14")
    text = render_comparison_markdown(compare(run(reading(), torch="2.13"), new, 5))
    assert "| gfx942 | torch | 2.13 | 2.14 |" in text
    assert r"a\|b \<img\>" in text


def test_a_time_taken_while_threads_waited_for_cores_decides_nothing():
    starved = Measure(device="d", time_s=80, error=0.01, starved=True)
    fed = Measure(device="d", time_s=1, error=0.01)
    changes = [
        compare(run(reading()), run(reading(measures=measures)), 5).results[0].change
        for measures in ([starved], [starved, starved, fed])
    ]
    assert changes == ["unclear", "same"]


def test_a_known_bug_in_both_runs_does_not_make_them_comparable():
    bug, other = reading(1, verdict=Verdict.KNOWN), LIKE._replace(model="Model Y")
    assert compare(run(reading(), bug), run(reading(likeness=other), bug), 5).exit_code == 3


@pytest.mark.parametrize(
    ("before", "after"),
    [((68, 41), [(92.6, 41.8), (41.2, 23.8)]), ((1329, 20.3), [(2534, 24.5), (2140, 22), (2041, 37.7), (2253, 37.8)])],
)
def test_measurements_that_are_not_slower_count_whatever_their_load(before, after):
    again = [Measure(device="d", time_s=time_s, error=0.01, yardstick_s=load) for time_s, load in after]
    base, new = reading(0, before[0], arch="cpu", yardstick_s=before[1]), reading(0, arch="cpu", measures=again)
    assert not compare(run(base), run(new), 5).regressions


def test_what_a_gate_left_out_is_said():
    comparison = compare(run(reading(0), reading(1)), run(reading(0)), 5, new_is_partial=True)
    assert (comparison.exit_code, len(comparison.results)) == (0, 1)
    assert "left out 1 case" in comparison.notices[0]


def test_a_yardstick_that_is_off_by_itself_changes_no_ratio():
    base, new = (run(*(reading(i, arch="cpu", yardstick_s=y) for i in range(10))) for y in (1.1, 1))
    assert [one.ratio for one in compare(base, new, 5).results] == pytest.approx([1] * 10)
