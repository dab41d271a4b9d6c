"""Tests what a green run does not vouch for, `--strict`, and the passes that came closest to failing."""

import re
from contextlib import closing

import pytest
import torch

import farm
from farm.kernels.spec import KernelSpec
from farm.record.attempt import Timing, Trace, Verdict
from farm.record.events import Finished
from farm.record.validation import ValidationReport
from farm.report.html import render_run
from farm.report.junit import render_junit
from farm.report.markdown import render_markdown
from farm.report.metrics.gauges import render_metrics
from farm.report.wording import headline
from farm.results.compare.readings import replay_readings
from farm.results.summary.replay import summarise
from farm.store.journal import JournalWriter
from tests.support.commands import invoke
from tests.support.records import attempted, plan_of, planned, ready

CASES = [planned(m) for m in range(1, 5)]


def changed(event, kernel="torch", **outcome):
    (attempt,) = event.attempts
    update = {"kernel": kernel, "outcome": attempt.outcome.model_copy(update=outcome)}
    return event.model_copy(update={"attempts": (attempt.model_copy(update=update),)})


def beside_torch(strict, **outcome):
    plan = plan_of(flags={"strict": strict}, gfx942=CASES)
    plan = plan.model_copy(update={"kernels": (*plan.kernels, KernelSpec(name="my_*k*:run"))})
    others = [changed(attempted(case), "my_*k*:run", **outcome) for case in CASES]
    return summarise(plan, [ready(), *map(attempted, CASES), *others, Finished()])


@pytest.mark.parametrize(
    "outcome",
    [{"verdict": Verdict.UNSUPPORTED, "timing": None, "reason": "no"}, {"trace": Trace(fell_back="to rocBLAS")}],
    ids=["declined", "fell back"],
)
def test_a_kernel_that_ran_nothing_is_in_the_headline_and_strict_makes_it_exit_3(outcome):
    lenient, strict = beside_torch(False, **outcome), beside_torch(True, **outcome)
    assert (lenient.exit_code, strict.exit_code) == (0, 3)
    assert headline(lenient).startswith("PASSED WITH CAVEATS: ")
    assert "; my_*k*:run ran nothing on gfx942" in headline(lenient)
    assert r"my\_\*k\*:run ran nothing" in render_markdown(lenient).splitlines()[0]
    assert "<h1>PASSED WITH CAVEATS</h1>" in render_run(lenient)
    assert "<p>A kernel ran nothing</p>" in render_run(lenient)
    assert headline(strict).startswith("INCOMPLETE: ")
    assert "<error" in render_junit(strict)
    assert not [
        line
        for line in render_metrics(strict).splitlines()
        if line.startswith("farm_run_success") and line.endswith(" 1.0")
    ]


def test_strict_changes_nothing_where_every_kernel_ran():
    summary = beside_torch(True)
    assert (summary.exit_code, headline(summary).partition(":")[0]) == (0, "PASSED")


def night(unclear):
    """A launch takes 1 ms. In the unclear cases its threads were starved of cores."""
    timings = (
        Timing(samples_s=(1e-3,) * 20, launches_per_sample=1, rotating_bytes=0, starved=number < unclear)
        for number in range(len(CASES))
    )
    return [
        ready(),
        *(changed(attempted(case), timing=one) for case, one in zip(CASES, timings, strict=True)),
        Finished(),
    ]


@pytest.mark.parametrize(("unclear", "strict_code"), [(2, 0), (3, 3), (4, 3)])
def test_a_comparison_that_judged_under_half_says_so_and_strict_makes_it_exit_3(tmp_path, unclear, strict_code):
    plan = plan_of(gfx942=CASES)
    earlier = plan.model_copy(update={"run_id": "earlier"})
    baseline = {"baseline": replay_readings(earlier, night(0))}
    lenient, strict = (
        summarise(plan_of(flags={"strict": flag}, gfx942=CASES).model_copy(update=baseline), night(unclear))
        for flag in (False, True)
    )
    caveat = f"the comparison could judge only {4 - unclear} of 4 timed cases"
    assert (lenient.exit_code, strict.exit_code, caveat in headline(lenient)) == (0, strict_code, bool(strict_code))

    for name, its_plan, events in (("base", earlier, night(0)), ("new", plan, night(unclear))):
        with closing(JournalWriter.create(tmp_path / name, its_plan)) as journal:
            journal.append(*events)
    plain, strictly = (invoke("compare", tmp_path / "base", tmp_path / "new", *flag) for flag in ([], ["--strict"]))
    assert (plain.exit_code, strictly.exit_code) == (0, strict_code)
    assert (caveat in plain.output.splitlines()[-1]) == bool(strict_code)


def test_a_first_night_is_green_even_if_strict_but_says_that_nothing_was_compared():
    summary = summarise(plan_of(flags={"strict": True, "baseline": "latest"}, gfx942=CASES), night(0))
    assert (summary.exit_code, summary.caveats) == (0, ("nothing was compared, because no baseline was found",))


def test_the_closest_passes_are_listed_closest_first():
    reports = [ValidationReport(passed=True, error_over_bound=0.99, allowance_used=used) for used in (0.1, 0.9, None)]
    events = [attempted(case, validation=report) for case, report in zip(CASES, reports, strict=False)]
    wrong = attempted(CASES[3], Verdict.MISMATCH, validation=ValidationReport(passed=False, allowance_used=5))
    summary = summarise(plan_of(gfx942=CASES), [ready(), *events, wrong, Finished()])
    assert [(one.title.partition(":")[0], one.allowance_used) for one in summary.closest_passes] == [
        ("case-2", 0.9),
        ("case-1", 0.1),
    ]
    assert "| 90% | 0.990 | case-2" in render_markdown(summary)
    assert re.search(">90%</td><td[^>]*>0.990<", render_run(summary))


def test_the_allowance_tells_a_sloppy_kernel_from_an_exact_one_where_error_over_bound_cannot():
    def off_by(share):
        return lambda gemm: gemm.out.copy_((gemm.lhs.double() @ gemm.rhs.double() + share * 1e-4).to(torch.bfloat16))

    exact, sloppy = (farm.check(off_by(share), m=200, n=200, k=64, dtype="bf16", device="cpu") for share in (0, 0.3))
    assert min(exact.error_over_bound, sloppy.error_over_bound) > 0.98
    assert exact.allowance_used < 0.02
    assert 0.4 < sloppy.allowance_used < 1
