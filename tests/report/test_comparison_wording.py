"""What a comparison says to people about known bugs and about unclear cases."""

import io

import pytest
from rich.console import Console

from farm.record.attempt import Verdict
from farm.report.comparison import counts_text
from farm.report.console import print_comparison
from farm.report.html import render_comparison
from farm.report.markdown import render_comparison_markdown
from farm.results.compare.changes import compare
from farm.results.compare.readings import replay_readings
from tests.results.compare.test_compare import reading, run
from tests.support.records import summary_of
from tests.support.world import World


def test_a_bug_that_is_now_known_is_not_called_broken_except_in_the_json():
    comparison = compare(run(reading(0), reading(1)), run(reading(0), reading(1, verdict=Verdict.KNOWN)), 5)
    assert (comparison.exit_code, comparison.model_dump()["results"][1]["change"]) == (0, "broken")
    assert comparison.model_dump()["counts"]["broken"] == 1
    print_comparison(comparison, console := Console(file=io.StringIO(), width=200))
    page = render_comparison(comparison, summary_of(Verdict.PASSED))
    changes = page.partition('<section id="changes">')[2].partition("</section>")[0]
    for text in (console.file.getvalue(), render_comparison_markdown(comparison), changes):
        assert (text.count("now a known bug"), "broken" in text) == (2, False)
    assert "<b>1</b> now a known bug" in page
    assert '["same"],["now a known bug"]]' in page


def test_the_counts_keep_what_really_broke_apart():
    new = run(reading(0, verdict=Verdict.CRASHED), reading(1, verdict=Verdict.KNOWN))
    assert counts_text(compare(run(reading(0), reading(1)), new, 5)).startswith("1 broken, 1 now a known bug against")


def steady_night():
    (night := World(30, ["a/0"])).run()
    return replay_readings(night.plan, night.journal)


@pytest.mark.parametrize(
    ("time_s", "has_baseline", "advice"),
    [
        (1.03, False, "`farm submit --baseline` with the base run would measure it again"),
        (1.03, True, "even when measured again"),
        (0.97, False, "only if it may be slower"),
        (0.97, True, "only if it may be slower"),
    ],
)
def test_the_advice_for_an_unclear_case_fits_the_run(time_s, has_baseline, advice):
    base, world = steady_night(), World(30, ["a/0"], time_s=lambda device, m: time_s if m == 7 else 1, threshold=2)
    world.replan(baseline=base if has_baseline else None).run()
    result = compare(base, replay_readings(world.plan, world.journal), 2).results[6]
    assert result.change == "unclear"
    assert advice in result.reason


def test_a_run_with_a_baseline_that_was_cut_short_is_not_told_to_use_a_baseline():
    base = steady_night()
    world = World(30, ["a/0"], time_s=lambda device, m: 1.03 if m == 7 else 1, threshold=2).replan(baseline=base)
    while len(world.attempts) < 30:
        world.step()
    new = replay_readings(world.plan, world.journal)
    assert "this run did not measure it again" in compare(base, new, 2).results[6].reason
    assert "baseline_run_id" not in new.model_dump_json()
