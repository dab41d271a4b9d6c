"""The figures of report.html: the chart of changes with what explains it, and the rooflines."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.base.text import time_text
from farm.record.acceptance import Acceptance
from farm.record.attempt import Trace
from farm.record.attempt import Verdict as V
from farm.report.html import changes, render_comparison, render_run, roofline
from farm.report.wording import speed_text
from farm.results.compare.types import Change
from farm.results.summary.workload import workloads
from tests.support.pages import LONG_NAME, builds_run, comparison_of, follow, large_run, names, with_results
from tests.support.records import summary_of

pytestmark = pytest.mark.xdist_group("browser")
THREE = summary_of(*[V.PASSED] * 3)


def test_a_comparison_leads_with_its_own_verdict_and_its_largest_changes(show):
    moves = (Change.SAME, 1.01), (Change.SLOWER, 1.2), (Change.FASTER, 0.5), (Change.SLOWER, 2), (Change.MISSING, None)
    comparison = comparison_of(summary_of(*[V.PASSED] * 5), *moves)
    summary = summary_of(*[V.PASSED] * 4)
    page = show(render_comparison(comparison, summary))
    assert page.inner_text("h1") == "REGRESSED"
    assert page.locator(".tiles li.bad .count").all_text_contents() == ["2 regressions", "4 passed"]
    assert page.locator(".chart .ratio b").all_text_contents() == ["+100.0%", "+20.0%", "-50.0%"]
    twice, _, half = (bar.bounding_box() for bar in page.locator(".bar .size").all())
    assert (half["x"] + half["width"], half["width"]) == pytest.approx((twice["x"], twice["width"]), abs=1)
    label = page.locator(".scale span", has_text="+100%").bounding_box()
    assert label["x"] + label["width"] / 2 == pytest.approx(twice["x"] + twice["width"], abs=1)
    assert names(page)[:3] == ["case-4", "case-2", "case-5"]
    assert "+100.0%" in render_run(summary.model_copy(update={"comparison": comparison}))


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0, 5), st.floats(0, 5)), min_size=3, max_size=3))
def test_no_bar_or_interval_is_clipped_and_all_share_the_scale(logs):
    figures = [(math.exp(at), math.exp(at - below), math.exp(at + above)) for at, below, above in logs]
    chart = changes.chart(comparison_of(THREE, *((Change.UNCLEAR, at, {"interval": ends}) for at, *ends in figures)))
    per_log = (chart.band[1] - chart.zero) / math.log(1.05)
    assert len(chart.bars) == 3
    assert len(chart.ticks) > 1
    for bar in chart.bars:
        assert 0 < bar.low <= bar.at <= bar.high < 100
        expected = [per_log * math.log(ratio) for ratio in (bar.case.ratio, *bar.case.interval)]
        assert [place - chart.zero for place in (bar.at, bar.low, bar.high)] == pytest.approx(expected, 0.06, 0.02)


def test_a_run_of_builds_says_how_sure_it_is_and_what_explains_the_change(show):
    page = show(render_run(builds_run()))
    assert "loaded the same library files" in page.inner_text("#caveats")
    assert "could judge 4 of 5 timed cases" in page.inner_text("#how-sure")
    ratios = page.locator(".chart .ratio").all_text_contents()
    assert ratios[:2] == ["+74.0% (+50.0% to +160.0%)", "+64.0% (+30.0% to +110.0%)"]
    assert ratios[-1].startswith("+1.0%")  # a case that stayed the same has a bar too
    assert "The workload's time: +15.9%, with 33% of the time in unclear cases" in page.inner_text("#answer-changes")
    totals = " ".join(page.inner_text(".totals").split())
    assert "+24.6% in time, as the geometric mean of 5 cases" in totals
    assert "+15.9% from 1.8 s to 2.09 s, counting the workload's 1,800 calls, but not 300" in totals
    section = " ".join(page.inner_text("#changes").split())
    for words in (
        "Before: passed. Now: mismatch: last column zero",
        "1 case unclear: a quieter device would settle it",
        "brain: bf16 TN 8192x16x4096 63% 600 600 ms 780 ms unclear",
        "the same bits in 1 case, and other bits, within the error bound, in 1 case",
        f"{LONG_NAME} other_tile",
        "cache misses 1,200 98,000",
        "libblas.so.3 (build-id 5e5e5e5e5e5e)",
    ):
        assert words in section
    assert "5e" * 20 in page.text_content("#devices")
    assert "Workload on" not in page.inner_text("#speed")  # a later build's total is the comparison's
    assert "a speed cliff" in page.inner_text("#notes")
    assert "takes 3.0 times as long as with m=256" in page.inner_text("#speed")
    follow(page, "text=Show 1 case with other bits")
    page.click("#table .title")
    assert names(page) == ["wrong_tt"]
    assert f"--kernel-include-regex {LONG_NAME} " in page.locator(".story code", has_text="rocprofv3").inner_text()


def test_a_workload_shows_where_its_time_goes_and_where_most_is_to_gain(show):
    at_its_roof = {"calls": 3000, "time_s": 1e-3, "roofline_share": 1.0}
    summary = with_results(THREE, at_its_roof, {"calls": 500, "time_s": 2e-3, "roofline_share": 0.2}, {})
    page = show(render_run(summary.model_copy(update={"workload": tuple(workloads(summary.results))})))
    costs, gains = (" ".join(one.split()) for one in page.locator("#speed .card").all_inner_texts()[:2])
    assert "4 s in 3,500 calls case share time calls case-1: f32 NN 1x10x50 75% 3 s 3,000" in costs
    assert "against the roofline: up to 800 ms, or 20%" in gains
    assert gains.endswith("of its roof case-2: f32 NN 2x10x50 20% 800 ms 20%")


def test_the_changes_say_why_their_baseline_was_accepted():
    accepted = Acceptance(run_id="before", at=THREE.started_at, by="command", reason="a <new> driver", cases=3)
    comparison = comparison_of(THREE, *[(Change.SAME, 1.0)] * 3)
    html = render_run(THREE.model_copy(update={"comparison": comparison, "acceptances": (accepted,)}))
    assert "accepted on 2026-01-02: a &lt;new&gt; driver" in html.partition('<section id="changes">')[2]


def test_a_comparison_without_times_does_not_vouch_for_speed():
    html = render_comparison(comparison_of(THREE, *[(Change.SAME, None)] * 3), THREE)
    assert "No times could be compared" in html


@pytest.mark.parametrize("size", [1, 50, roofline.MAX_POINTS + 1, 3000])
def test_a_roofline_accounts_for_every_case_and_always_draws_the_extremes(size):
    summary = large_run(size)
    (plot,) = roofline.plots(summary)
    by_speed = sorted(summary.results, key=lambda one: one.tflops)
    by_intensity = sorted(summary.results, key=lambda one: one.tflops / one.gbps)
    drawn = [point.case.text for point in plot.points]
    assert (drawn[0], drawn[-1]) == (by_speed[0].title, by_speed[-1].title)
    assert {by_intensity[0].title, by_intensity[-1].title} <= set(drawn)
    merged = sum(int(more) for point in plot.points for more in re.findall(r"merged with (\d+)", point.figures))
    assert len(drawn) + merged == size
    assert len(drawn) <= roofline.MAX_POINTS
    assert (f"merged into {len(drawn)} points" in plot.caption) == (size > roofline.MAX_POINTS)
    assert all(0 < point.x < 100 and 0 < point.y < 100 for point in plot.points)


def test_a_case_at_a_models_peak_lies_on_its_roof_and_an_unknown_model_has_none():
    # An MI300X: 163.4 TFLOP/s of f32 and 5.3 TB/s.
    summary = with_results(summary_of(V.PASSED, V.PASSED), {"tflops": 163.4, "gbps": 5300}, {"tflops": 1, "gbps": 9})
    known = summary.devices[0].model_copy(update={"model": "AMD Instinct MI300X"})
    (plot,) = roofline.plots(summary.model_copy(update={"devices": (known,)}))
    (roof,) = plot.roofs
    assert (roof.ridge, roof.name) == (plot.points[-1][:2], "f32 at 163.4 TFLOP/s")
    for unknown in ({"compute_units": 38}, {"simulated": True}):
        (plot,) = roofline.plots(summary.model_copy(update={"devices": (known.model_copy(update=unknown),)}))
        assert (plot.roofs, len(plot.points)) == ([], 2)


def test_a_kernel_is_not_credited_with_the_speed_of_another_path():
    fell_back = {"tflops": 9, "trace": Trace(fell_back="it used rocBLAS")}
    (plot,) = roofline.plots(with_results(THREE, {"tflops": 2}, fell_back, {"tflops": 5, "composed": True}))
    assert [best for _, _, best in plot.legend] == ["2.0 TFLOP/s"]
    assert re.fullmatch("9.0 TFLOP/s, .*fell back", plot.points[-1].figures)


def test_the_plot_and_the_table_word_speeds_and_times_alike(show):
    speeds = [8.93e-8, 8.93e-5, 0.0009996, 0.0123, 0.9996, 1234.56]
    times_s = [4.2e-7, 1.234e-5, 9.996e-4, 0.02, 1.5, 1234.0]
    figures = ({"tflops": tflops, "time_s": time_s} for tflops, time_s in zip(speeds, times_s, strict=True))
    page = show(render_run(with_results(summary_of(*[V.PASSED] * 6), *figures)))
    worded = page.locator("#table td.tflops").all_text_contents()
    assert (
        worded
        == [*map(speed_text, speeds)]
        == page.eval_on_selector_all("circle", "all => all.map(one => one.dataset.figures.split(', ')[0])")
    )
    assert worded[1:5] == ["89.3 MFLOP/s", "1 GFLOP/s", "12.3 GFLOP/s", "1.0 TFLOP/s"]
    assert page.locator("#table td.time_s").all_text_contents() == [*map(time_text, times_s)]
    assert {"10 MFLOP/s", "10 GFLOP/s", "10 TFLOP/s"} <= set(page.locator(".area text").all_text_contents())
    assert "Slowest\ncase-1: f32 NN 1x10x50, 0.0893 MFLOP/s" in page.inner_text(".plot")
