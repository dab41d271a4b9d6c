"""The table of cases in report.html: searching, the links that lead to it, its address, and its commands."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from farm.record.attempt import Verdict as V
from farm.report.html import render_run
from farm.results.summary.replay import summarise
from tests.support.commands import BIN, KERNELS, run_farm
from tests.support.findings import mixed_run
from tests.support.kernels import WRONG
from tests.support.pages import CASES, SAMPLES, WRONG_TT, follow, large_run, names, red_run, titles
from tests.support.records import summary_of

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def found(page, query):
    page.fill("[name=q]", query)
    return titles(page)


def test_a_search_finds_what_was_meant_and_nothing_else(show):
    page = show(render_run(red_run()))
    square, biased, tall, plain, half, brain = (f"{one.name}: {one.case.label}" for one in CASES)
    assert square == "wrong_tt: f32 TT 32x32x32"
    tt = {square, biased, tall}
    for query, (expected, rows) in {
        square: ({square}, 3),
        f"  {square.upper()}\t": ({square}, 3),
        f"{square} gfx942, {WRONG_TT}": ({square, biased}, 2),
        "f16": ({half}, 3),
        "bf16": ({brain}, 3),
        "TT": (tt, 9),
        "NT": (set(), 0),
        "32x32x32": ({square, biased}, 6),
        "320": ({tall}, 3),
        "16": ({brain}, 3),
        "4096 tn": ({half, brain}, 6),
        "failed": (tt, 3),
        "failures bias": ({biased}, 1),
        "mismatch": (tt, 3),
        "types": ({half, brain}, 6),
        "pla": ({plain}, 3),
        "kernels:right f16": ({half}, 1),
        "first 33 columns": ({tall}, 1),
        CASES[3].case.case_id[:8]: ({plain}, 3),
    }.items():
        listed = found(page, query)
        assert (set(listed), len(listed)) == (expected, rows), query


def test_one_choice_lists_all_failures_and_one_button_clears_the_filter(show):
    page = show(render_run(summary_of(V.PASSED, V.MISMATCH, V.CRASHED, V.NOT_RUN, V.SLOW)))
    page.select_option("[name=verdict]", label="all failures")
    assert sorted(names(page)) == ["case-2", "case-3", "case-5"]
    assert found(page, "not run") == []
    page.click("#clear")
    assert (len(names(page)), page.input_value("[name=q]"), page.input_value("[name=verdict]")) == (5, "", "")
    assert page.url.endswith("#cases")
    assert found(page, "not run") == ["case-4: f32 NN 4x10x50"]


@pytest.mark.parametrize("sample", SAMPLES)
def test_every_link_leads_to_just_what_it_names(show, sample):
    page = show(render_run(SAMPLES[sample]()))
    links = dict(page.eval_on_selector_all("a", "all => all.map(one => [one.hash, one.textContent])"))
    assert any("?" in address for address in links)
    for address, words in links.items():
        if "?" not in address:
            assert page.locator(address).count() == 1
            continue
        follow(page, lambda address=address: page.evaluate("address => location.hash = address", address))
        if "open=" in address:
            assert words.startswith(page.inner_text(".case:has([aria-expanded=true]) .title"))
        else:
            assert len(titles(page)) == next(int(word) for word in words.split() if word.isdigit()), words


def test_the_view_survives_back_a_reload_and_being_sent_to_someone(show):
    html = render_run(red_run())
    page = show(html)
    follow(page, ".verdict .count >> text=mismatches")
    page.fill("[name=q]", "32x32x32")
    page.click("#table th >> text=case")
    page.locator("#table .title").last.click()

    def view(page):
        fields = page.eval_on_selector_all("#filters [name]", "all => all.map(one => one.value)")
        return titles(page), fields, page.inner_text(".story"), page.inner_text("[aria-sort]")

    before = view(page)
    assert len(before[0]) == 2
    follow(page, "nav >> text=Speed")
    assert (len(titles(page)), page.input_value("[name=q]")) == (18, "")
    follow(page, page.go_back)
    assert view(page) == before
    page.goto("about:blank")
    page.go_back()
    assert view(page) == before
    page.reload()
    assert view(page) == before
    other = show(html, address="#" + page.url.partition("#")[2])
    assert view(other) == before
    assert 0 < other.locator(".story").bounding_box()["y"] < 600


def test_a_stale_or_mangled_address_shows_why_nothing_matches(show):
    page = show(render_run(red_run()), address="#cases?suite=gone&sort=constructor&page=-3&q=%E0%A4%A&open")
    assert (page.inner_text("#found"), page.locator("[name=suite]").input_value()) == ("No case matches", "gone")
    page.click("#clear")
    assert len(titles(page)) == 18


def test_a_link_to_a_finding_shows_it_even_if_it_is_folded_away(show):
    summary = summarise(*mixed_run())
    many = tuple(summary.findings[0].model_copy(update={"number": number}) for number in range(1, 10))
    html = render_run(summary.model_copy(update={"findings": many}))
    assert not show(html).is_visible("#finding-8")
    assert 0 < show(html, address="#finding-8").locator("#finding-8").bounding_box()["y"] < 100


def test_sorting_keeps_details_open(show):
    page = show(render_run(summary_of(V.PASSED, V.PASSED, V.PASSED)))
    page.click("#table .title >> text=case-3")
    for _ in range(2):
        page.click("#table th >> text=case")
    assert names(page) == ["case-3", "case-2", "case-1"]
    assert page.locator("#table tbody tr").evaluate_all("all => all.map(one => one.className)")[:2] == ["case", "story"]


def test_a_hundred_thousand_results_are_sorted_and_searched_with_a_page_of_rows_drawn(show):
    summary = large_run(100_000)
    html = render_run(summary)
    assert len(html) < 200 * len(summary.results)
    page = show(html)
    assert page.locator("body *").count() < 2000
    assert page.inner_text("#found") == "1 to 50 of 100,000 results"
    for extreme in page.locator(".plot dd").all_inner_texts()[:2]:  # the fastest, and then the slowest
        page.click("#table th >> text=speed")
        assert page.inner_text("#table td.tflops >> nth=0") in extreme
    page.click("#table th >> text=case")
    page.click("#next")
    assert names(page)[:2] == ["case-50", "case-51"]
    assert found(page, summary.results[77_777].title) == [summary.results[77_777].title]
    page.fill("[name=q]", "F32 case-9999")
    assert names(page) == ["case-9999", *(f"case-{n}" for n in range(99_990, 100_000))]


def copied(page, place):
    page.locator(place).locator(".copy").first.click()
    assert page.locator(place).locator(".copy").first.inner_text() == "Copied"
    return page.evaluate("navigator.clipboard.readText()")


def test_commands_copied_from_a_real_runs_page_run_in_another_folder(show, write, tmp_path):
    suite = write("suite.yaml", f"cases: [{{m: [8, {WRONG}], n: 8, k: 8}}]")
    folder = Path("last night's  $run")
    flags = "--arch", "cpu", "--workers", 1, "--no-timing", "--kernel", "torch", "--kernel", f"{KERNELS}:by_m"
    assert run_farm("submit", "--suite", suite, *flags, "--out", folder).exit_code == 1
    page = show((folder / "report.html").read_text())
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def pasted(command):
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(["sh", "-c", command], cwd=elsewhere, env=environment, capture_output=True, text=True)

    assert pasted(copied(page, "#group-1")).returncode == 0
    (script,) = elsewhere.glob("repro_*.py")
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1
    page.click("#table .title")
    assert "verdict: mismatch" in pasted(copied(page, ".story .command:has-text('farm show')")).stdout


def test_a_run_in_a_runs_folder_goes_by_its_id_and_a_known_bug_entry_is_copied_whole(show, tmp_path):
    summary = summarise(*mixed_run())
    page = show(render_run(summary, tmp_path / summary.run_id))
    assert copied(page, "#finding-1") == f"farm repro {summary.run_id} finding-1"
    page.click("#finding-1 >> text=The known-bug entry")
    assert copied(page, "#finding-1 details[open]").rstrip("\n") == summary.findings[0].known_bug.rstrip("\n")
