"""Tests the summary's rates, rooflines, floors and workloads."""

from pathlib import Path

import pytest
from rich.console import Console

from farm.child.timing.plausibility import judge_speed
from farm.gemm.case import Case
from farm.gemm.hints import Hints
from farm.gemm.problem import Problem
from farm.kernels.builtin import BuiltinKind
from farm.kernels.function import FunctionKind
from farm.record.attempt import Timing
from farm.report.console import print_summary
from farm.report.markdown import render_markdown
from farm.results.summary.replay import summarise
from tests.support.records import attempted, plan_of, planned, ready

MI300X = ready().device.model_copy(update={"model": "AMD Instinct MI300X"})
BUILTIN, USERS = BuiltinKind(), FunctionKind()
SQUARE = Case(m=8192, n=8192, k=8192, dtype="bf16")


def test_a_model_is_known_by_its_arch_and_compute_units_unless_it_is_a_partition_or_a_stand_in():
    changes = ({}, {"model": "AMD Radeon Graphics"}, {"compute_units": 38}, {"simulated": True})
    found = [MI300X.model_copy(update=change).peaks for change in changes]
    assert [peaks and peaks.product for peaks in found] == ["MI300X", "MI325X", None, None]


def test_the_roof_of_a_thin_case_is_its_memory_traffic():
    peaks = MI300X.peaks
    assert peaks.roof_tflops(Problem(SQUARE, "gfx942")) == 1307.4
    assert peaks.roof_tflops(Problem(Case(m=8192, n=1, k=8192, dtype="bf16"), "gfx942")) == pytest.approx(5.3, rel=1e-3)


@pytest.mark.parametrize(
    ("case", "tflops", "kind", "floor", "verdict"),
    [
        (SQUARE, 1400, BUILTIN, None, "passed"),
        (SQUARE, 2000, BUILTIN, None, "error"),
        (SQUARE, 2000, USERS, None, "passed"),
        (SQUARE, 9000, USERS, None, "error"),
        (SQUARE.replace(alpha=0), 9000, BUILTIN, None, "passed"),
        (SQUARE, 500, BUILTIN, 499, "passed"),
        (SQUARE, 500, BUILTIN, 501, "slow"),
    ],
)
def test_a_speed_can_be_impossible_or_under_its_floor(case, tflops, kind, floor, verdict):
    time_s = case.flops / tflops / 1e12
    assert judge_speed(Problem(case, "gfx942"), time_s, MI300X, kind, Hints(floor_tflops=floor))[0] == verdict


def test_a_workload_counts_each_case_as_often_as_it_was_called():
    cases = [planned(m).model_copy(update={"hints": Hints(calls=calls)}) for m, calls in ((1, 10), (2, 30), (3, 5))]
    summary = summarise(plan_of(gfx942=cases), [ready(), attempted(cases[0]), attempted(cases[1])])
    (workload,) = summary.workload
    assert (workload.calls, workload.calls_untimed, workload.total_s) == (45, 5, pytest.approx(40 * 2e-6))
    assert [(one.calls, one.share) for one in workload.costliest] == [(30, 0.75), (10, 0.25)]
    assert summary.results[0].gbps == pytest.approx(4 * (50 + 500 + 10) / 2e-6 / 1e9)


def workload_of(device, *cases_calls_and_times):
    cases, events = [], []
    for number, (case, calls, time_s) in enumerate(cases_calls_and_times):
        cases.append(planned(number + 1).model_copy(update={"case": case, "hints": Hints(calls=calls)}))
        (attempt,) = (event := attempted(cases[-1])).attempts
        outcome = attempt.outcome.model_copy(
            update={"timing": Timing(samples_s=(time_s,), launches_per_sample=1, rotating_bytes=0)}
        )
        events.append(event.model_copy(update={"attempts": (attempt.model_copy(update={"outcome": outcome}),)}))
    summary = summarise(plan_of(gfx942=cases), [ready().model_copy(update={"device": device}), *events])
    return summary, *summary.workload


def test_the_most_is_to_gain_where_much_time_is_far_under_the_roofline():
    at_peak_s = SQUARE.flops / 1307.4e12
    summary, workload = workload_of(
        MI300X,
        (SQUARE, 9, at_peak_s / 0.9),
        (SQUARE.vary(trans="TN"), 1, 4 * at_peak_s),
        (SQUARE.vary(trans="NT"), 1, 0.5 * at_peak_s),  # a roofline takes no cache into account
    )
    assert [one.calls for one in workload.costliest] == [9, 1, 1]
    assert [(one.roof_share, one.gain_s / at_peak_s) for one in workload.most_to_gain] == [
        pytest.approx((0.25, 3)),
        pytest.approx((0.9, 1)),
    ]
    assert (workload.roof, workload.gain_s) == ("peaks", pytest.approx(4 * at_peak_s))
    print_summary(summary, Path("run"), console := Console(record=True, width=200))
    for text in (console.export_text(), render_markdown(summary)):
        assert "against the roofline: up to 3.36 ms, or 28%" in text
        assert "21%: 2.52 ms from case-2: bf16 TN 8192x8192x8192, at 25% of its roof" in text


def test_without_peaks_the_roof_is_the_runs_best_arithmetic_in_each_type_and_its_best_bandwidth():
    thin = SQUARE.vary(n=1)
    _, workload = workload_of(
        MI300X.model_copy(update={"compute_units": 38}),
        (SQUARE, None, 1),
        (SQUARE.vary(trans="TN"), 1, 4),
        (SQUARE.vary(dtype="f64"), 1, 50),
        (thin, 1000, 0.001),
        (thin.vary(trans="TN"), 1000, 0.002),
    )
    assert workload.roof == "measured"
    assert [(one.title[:6], one.gain_s) for one in workload.most_to_gain] == [
        ("case-2", pytest.approx(3)),
        ("case-5", pytest.approx(1)),
    ]
