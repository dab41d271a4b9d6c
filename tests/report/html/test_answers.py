"""What report.html says: the verdict, the three short answers, and the sections behind them."""

import re

import pytest

from farm.base.defaults import ASSUMED
from farm.base.errors import ExitCode
from farm.record.attempt import Verdict as V
from farm.record.validation import ValidationReport
from farm.report.files import write_reports
from farm.report.html import prepare, problems, render_comparison, render_run
from farm.results.compare.types import Change, EnvironmentChange
from farm.results.summary.replay import summarise
from farm.results.summary.types import LeftOut
from tests.support.findings import HUNT, hunted, mixed_run, run_of
from tests.support.pages import (
    MARKUP,
    PHONE,
    SAMPLES,
    WRONG_TT,
    comparison_of,
    fleet_run,
    follow,
    names,
    red_run,
    with_results,
)
from tests.support.records import summary_of
from tests.support.world import TWO_NODES, World

pytestmark = pytest.mark.xdist_group("browser")


def answers(page):
    return page.locator(".answer > p").all_text_contents()


def sections(page):
    return page.locator("section").evaluate_all("all => all.map(one => one.id)")


def test_every_run_folder_gets_one_even_if_nothing_ran(show, tmp_path):
    prepare()
    assert write_reports(summary_of(), tmp_path) == []
    page = show((tmp_path / "report.html").read_text())
    assert page.inner_text("h1") == "INCOMPLETE"
    assert answers(page) == ["Nothing was checked", "Nothing was compared", "Incomplete on gfx942"]
    assert page.inner_text("#found") == "No case matches"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "expected", "first_section"),
    [
        ("green", ["No failures", "Nothing was compared", "Everything ran"], "suites"),
        ("red", ["3 of 18 results failed", "Nothing was compared", "Everything ran"], "wrong"),
        ("incomplete", ["No failures", "Nothing was compared", "2 of 6 did not run"], "unrun"),
        ("builds", ["No failures", "3 regressions", "Everything ran"], "changes"),
    ],
)
def test_a_phones_first_screen_answers_the_three_questions(show, sample, expected, first_section):
    page = show(render_run(SAMPLES[sample]()), PHONE)
    assert answers(page) == expected
    last = page.locator(".answer > p").last.bounding_box()
    assert last["y"] + last["height"] < 750
    assert sections(page)[0] == first_section


def test_what_qualifies_a_verdict_is_on_the_first_screen_in_light_and_dark(show):
    summary = summary_of(V.PASSED, V.NOT_RUN, simulated=True).model_copy(update={"notices": ("lost a device",)})
    page = show(render_run(summary))
    assert page.inner_text("h1") == "INCOMPLETE (simulated)"
    for words in ("says nothing about real devices", "gfx942: 1 case did not run", "lost a device"):
        assert page.locator("header li", has_text=words).bounding_box()["y"] < 600
    assert page.locator(".tiles .warn .count").all_text_contents() == ["1 not run", "1 passed"]
    assert page.inner_text("#unrun code") == f"farm resume {summary.run_id}"
    colours = "[getComputedStyle(document.body).color, getComputedStyle(document.body).backgroundColor]"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert len({*light, *page.evaluate(colours)}) == 4


def test_a_failure_shows_where_its_errors_lie_and_how_to_reproduce_it(show):
    report = ValidationReport(passed=False, reason="wrong", error_map=("....", "x...", "..##"))
    all_wrong = ValidationReport(passed=False, reason="wrong", error_map=("#",))
    summary = summary_of(V.PASSED, V.MISMATCH, V.MISMATCH)
    summary = with_results(summary, {}, {"validation": all_wrong}, {"validation": report})
    page = show(render_run(summary))
    assert "2 failures of torch on gfx942" in page.inner_text("#group-1 .scope")
    assert page.inner_text("#group-1 code") == f"farm repro {summary.run_id} {summary.results[1].case_id}"
    box = "path => ['x', 'y', 'width', 'height'].map(side => path.getBBox()[side])"
    assert page.locator(".map .most").first.evaluate(box) == [2, 2, 2, 1]
    assert page.locator(".map .some").first.evaluate(box) == [0, 1, 1, 1]
    assert summary.results[2].label in page.inner_text(".map figcaption")
    assert names(page) == ["case-2", "case-3", "case-1"]
    page.click("#table .title >> text=case-3")
    assert f"farm repro {summary.run_id} {summary.results[2].case_id}" in page.inner_text(".story")


def test_a_heading_has_real_numbers_and_the_wrong_kernel_is_named_before_the_blame(show):
    summary = red_run()
    assert summary.failure_groups[0].symptom == "mismatch: first N columns zero"
    page = show(render_run(summary))
    assert page.inner_text("#group-1 h3") == "first 8 columns zero, in the smallest case"
    assert not re.search(r"\bN\b|unknown", page.inner_text("main"))
    card = page.inner_text("#group-1")
    assert card.index(f"no other kernel agrees with {WRONG_TT}") < card.index("Software or device\nnot settled: ")


def test_a_bad_card_is_named_at_the_top():
    top = render_run(World(40, TWO_NODES, lambda device, m: device == "a/1").run()).partition("</header>")[0]
    assert '<a href="#group-1">a/1 fails cases that pass elsewhere</a>' in top


def test_what_was_assumed_of_a_table_is_not_folded_away_among_the_notes():
    notices = (*"abcde", f"sizes.csv{ASSUMED}column-major order")
    top = render_run(summary_of(V.PASSED).model_copy(update={"notices": notices})).partition("<details>")[0]
    assert "column-major order" in top


def test_users_text_stays_text(show):
    summary = summary_of(V.PASSED, V.ERROR, name=MARKUP, reason=MARKUP + "\x1b\udc80")
    texts = {"suites": (MARKUP,), "source": MARKUP, "log": MARKUP + "\udc80", "gbps": 1.0, "known_bug": MARKUP}
    device = summary.devices[0].model_copy(update={"model": MARKUP, "switches": {MARKUP: MARKUP}})
    tally = summary.by_suite[0].model_copy(update={"suite": MARKUP})
    summary = with_results(summary, texts, texts).model_copy(
        update={"devices": (device,), "by_suite": (tally,), "suites": (MARKUP,), "notices": (MARKUP,)}
    )
    environment = [EnvironmentChange(arch="gfx942", key=MARKUP, base=MARKUP, new=None)]
    comparison = comparison_of(summary, (Change.SLOWER, 2), (Change.BROKEN, None), environment=environment)
    page = show(render_comparison(comparison, summary))
    page.click(".area")
    assert page.inner_text(".readout a").startswith(MARKUP)
    follow(page, ".tiles a")
    page.click("#table .title")
    assert names(page) == [MARKUP, MARKUP]
    assert MARKUP + "\\x1b\\udc80" in page.inner_text(".story")
    page.fill("[name=q]", MARKUP + " ([\\")
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2


def test_devices_of_one_arch_that_are_set_up_differently_stand_out(show):
    summary = summary_of(V.PASSED)
    (device,) = summary.devices
    odd = device.model_copy(update={"id": "odd/0", "host": "odd", "versions": {"torch": "2.9.0"}})
    devices = (device, device.model_copy(update={"id": "2"}), odd)
    page = show(render_run(summary.model_copy(update={"devices": devices})))
    assert page.locator(".differs").all_inner_texts() == [f"{one} differs within gfx942" for one in ("2.13.0", "2.9.0")]
    assert page.locator(".setups .card > dl dd:first-of-type").all_text_contents() == ["2 in host", "1 in odd"]


def test_no_speed_is_given_without_its_kernel(show):
    page = show(render_run(fleet_run(("gfx942", "sm90"), ("torch", WRONG_TT))))
    devices = page.inner_text("#devices")
    assert "FLOP/s" not in devices
    assert f"speed of {WRONG_TT}\n0.50x that on the first setup, over 3 cases" in devices
    right, wrong = page.locator(".plot").all_inner_texts()[:2]
    assert [plot.partition(" on gfx942")[0] for plot in (right, wrong)] == ["torch", WRONG_TT]
    assert ["failed 3 other cases" in plot for plot in (right, wrong)] == [False, True]


def test_what_the_budget_left_out_is_an_answer_and_is_listed():
    left_out = LeftOut(case_id="1", name="huge", label="f32 NN 9x9x9", arch="gfx942")
    top, _, rest = render_run(summary_of(V.PASSED).model_copy(update={"left_out": (left_out,)})).partition("</header>")
    assert "<p>1 case left out by --budget</p>" in top
    assert "huge: f32 NN" in rest


def test_a_comparison_that_found_no_regression_does_not_hide_a_failure(show):
    summary = summary_of(V.PASSED, V.MISMATCH)
    comparison = comparison_of(summary, (Change.SAME, 1.0), (Change.SAME, None))
    assert comparison.exit_code == ExitCode.PASSED
    page = show(render_comparison(comparison, summary))
    assert answers(page)[:2] == ["No regression", "1 of 2 results failed"]
    assert sections(page)[:2] == ["changes", "wrong"]


def test_groups_beyond_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(problems, "MAX_GROUPS", 1)
    html = render_run(summary_of(V.MISMATCH, V.CRASHED, V.TIMEOUT))
    assert html.count("<article") == 1
    assert "And 2 smaller groups" in html


def test_findings_lead_the_page_and_their_text_stays_text(show):
    summary = summarise(*mixed_run())
    first = summary.findings[0].model_copy(update={"trigger": f"needs {MARKUP}", "cause": MARKUP, "known_bug": MARKUP})
    page = show(render_run(summary.model_copy(update={"findings": (first, *summary.findings[1:])})))
    assert page.locator("section article").first.get_attribute("id") == "finding-1"
    assert page.locator("#finding-1").text_content().count(MARKUP) == 3
    assert "in 3 of 8 tries" in page.locator("#finding-2").inner_text()
    assert page.locator("#failures article").count() == 1
    assert "bias is missing" in page.locator("#failures").inner_text()


def test_a_hunt_without_a_suite_has_no_empty_sections(show):
    page = show(render_run(summarise(*run_of([], *hunted(), **HUNT))))
    assert page.locator(".lead").inner_text() == "hunted 41,202 cases with seed 7: no findings"
    assert sections(page) == ["suites", "devices"]
    assert "41,200" in page.inner_text("#suites")
