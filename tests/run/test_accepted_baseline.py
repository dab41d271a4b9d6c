"""What `--baseline accepted` compares with, night after night, and what `farm accept` changes."""

import json
import random
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from farm.run.accepting import learn_from_run
from farm.store.journal import JournalWriter, read_journal
from tests.support.commands import FIXTURES, invoke, read_summary
from tests.support.nightly import Nightly, slower
from tests.support.records import planned

RUNS = Path("farm-runs")


@pytest.fixture
def nightly(tmp_path, monkeypatch):
    """A nightly that has had its first night."""
    monkeypatch.chdir(tmp_path)
    nightly = Nightly(RUNS)
    first = nightly.run()
    assert (first.exit_code, first.comparison) == (0, None)
    assert "this run accepts itself" in first.notices[0]
    return nightly


def accept(*arguments):
    done = invoke("accept", *arguments)
    assert done.exit_code == 0, done.output
    return done


def test_a_slowdown_stays_red_until_it_is_accepted_and_the_reports_say_why(nightly):
    assert nightly.run().exit_code == 0
    for _ in range(6):
        red = nightly.run({3: 4})
        assert (red.exit_code, slower(red), red.comparison.base_run_id) == (1, [3], "night-1")
    assert "Accepted 10 results of run night-8" in accept("latest", "--reason", "the *safe*\n path [red] @all").stdout
    nightly.with_reports = True
    green = nightly.run({3: 4})
    assert (green.exit_code, green.comparison.base_run_id) == (0, "night-8")
    (acceptance,) = read_summary(nightly.folder)["acceptances"]
    assert (acceptance["by"], acceptance["reason"]) == ("command", "the *safe* path [red] @all")
    assert ": the *safe* path [red] @all" in invoke("show", "latest").stdout
    assert r": the \*safe\* path \[red\] \@all" in (nightly.folder / "summary.md").read_text()
    assert slower(nightly.run({3: 8})) == [3]


def test_accepting_some_cases_leaves_the_others_red_and_keeps_each_reason(nightly):
    slow = dict.fromkeys((2, 3, 4), 2)
    nightly.run(slow)
    accept("night-2", "--case", "case-2", "--reason", "first")
    assert slower(nightly.run(slow)) == [3, 4]
    accept(
        "night-3", "--case", planned(3).case.case_id[:8], "--arch", "gfx942", "--kernel", "torch", "--reason", "next"
    )
    red = nightly.run(slow)
    assert slower(red) == [4]
    assert [(one.reason, one.cases) for one in red.acceptances] == [("next", 1), ("first", 1), (None, 8)]


def test_the_baseline_survives_the_pruning_of_every_run(nightly):
    nightly.run(every=2)
    accept("latest", "--reason", "why")
    assert "Removed 2 runs" in invoke("prune", "--older-than", "1d").stdout
    red = nightly.run(every=3)
    assert (len(slower(red)), red.comparison.base_run_id, red.acceptances[0].reason) == (10, "night-2", "why")


@pytest.mark.parametrize("drifting", [[5], range(1, 11)])
def test_a_drift_of_one_percent_a_night_turns_red_and_stays_red(tmp_path, drifting):
    nightly = Nightly(tmp_path, noise=0.005, rng=random.Random(0))
    codes = [nightly.run(dict.fromkeys(drifting, 1.01**night)).exit_code for night in range(14)]
    assert (codes[:4], codes[9:]) == ([0] * 4, [1] * 5)


def test_a_speed_up_that_lasts_moves_the_baseline_to_its_slowest_night(nightly):
    for ratio in (0.5, 0.6, 0.4):
        assert nightly.run({1: ratio}).exit_code == 0
    assert nightly.run({1: 0.6}).exit_code == 0
    lost = nightly.run()
    assert (slower(lost), lost.comparison.regressions[0].base_time_s) == ([1], pytest.approx(0.6e-3))
    origins = [(one.by, one.run_id, one.cases) for one in lost.acceptances]
    assert origins == [("speed-up", "night-3", 1), ("first result", "night-1", 9)]


def test_a_case_that_flips_between_two_speeds_needs_longer_each_time(nightly):
    for ratio in (0.5, 0.5, 1, 0.5, 0.5, 0.5, 0.5, 1):
        assert nightly.run({1: ratio}).exit_code == 0
    for _ in range(9):
        nightly.run({1: 0.5})
    assert slower(nightly.run()) == [1]


def test_a_run_counts_once_however_often_it_is_resumed(nightly):
    nightly.run(every=0.5)
    for _ in range(3):
        assert learn_from_run(read_journal(nightly.folder)[0], nightly.folder) == []
    assert nightly.run().exit_code == 0


def test_a_gates_speed_up_moves_nothing_but_a_tagged_nightlys_does(nightly):
    for _ in range(4):
        nightly.run(every=0.5, tag="pr-7", hours_later=1)
    assert nightly.run().exit_code == 0
    for day in range(3):
        nightly.run(every=0.5, tag=f"nightly-{day}")
    assert len(slower(nightly.run())) == 10


def test_new_cases_or_another_suite_name_take_no_slowdown_in_with_them(nightly):
    assert slower(nightly.run({1: 4}, cases=12, suites=("renamed",))) == [1]
    assert slower(nightly.run({1: 4, 12: 4}, cases=12)) == [1, 12]


def test_a_case_that_left_the_suite_is_missing_until_a_whole_run_is_accepted(nightly):
    assert nightly.run(cases=9).comparison.counts["missing"] == 1
    accept("latest", "--case", "case-1")
    assert nightly.run(cases=9).comparison.counts["missing"] == 1
    accept("latest")
    assert nightly.run(cases=9).comparison.counts["missing"] == 0
    assert slower(nightly.run({10: 2})) == [10]


def test_accepting_excuses_no_failure_and_the_case_keeps_its_time(nightly):
    nightly.run(failing=[2])
    assert "Left 1 case that failed" in accept("latest").stdout
    assert nightly.run(failing=[2]).exit_code == 1
    assert slower(nightly.run({2: 3})) == [2]


def test_a_case_that_failed_at_first_gets_its_time_when_it_first_passes(tmp_path):
    nightly = Nightly(tmp_path)
    nightly.run(failing=[2])
    assert nightly.run({2: 3}).comparison.counts["fixed"] == 1
    assert (nightly.run({2: 3}).exit_code, slower(nightly.run({2: 6}))) == (0, [2])


def test_other_timing_flags_have_a_baseline_of_their_own(nightly):
    assert nightly.run(every=4, samples=7).comparison is None
    assert nightly.run(every=4, samples=7).exit_code == 0
    assert nightly.run(every=4).exit_code == 1


def test_a_tag_named_accepted_wins(nightly):
    nightly.run(every=2, tag="accepted")
    stored = {path: path.read_bytes() for path in RUNS.glob(".baselines/*.json")}
    green = nightly.run(every=2, cases=11)
    assert (green.exit_code, green.comparison.base_run_id, green.acceptances) == (0, "night-2", ())
    assert stored == {path: path.read_bytes() for path in RUNS.glob(".baselines/*.json")}
    assert "--baseline accepted still means that run" in accept("latest").stderr


def test_a_folder_is_accepted_in_the_runs_folder_that_holds_it(tmp_path, monkeypatch):
    nightly = Nightly(tmp_path / "elsewhere")
    nightly.run()
    nightly.run(every=2)
    monkeypatch.chdir(tmp_path)
    accept("elsewhere/night-2")
    assert (nightly.run(every=2).exit_code, RUNS.exists()) == (0, False)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "is damaged"),
        (b"[1]", "is damaged"),
        (b'{"format":1,"sour', "is damaged"),
        (b'{"format":2}', "newer farm"),
    ],
)
def test_a_baseline_that_cannot_be_read_is_never_green_and_never_replaced(nightly, content, says):
    (file,) = RUNS.glob(".baselines/*.json")
    file.write_bytes(content)
    summary = nightly.run(every=4)
    assert (summary.exit_code, summary.counts["passed"], says in summary.notices[0]) == (3, 10, True)
    refused = invoke("accept", "latest")
    assert (refused.exit_code, says in refused.stderr, file.read_bytes()) == (3, True, content)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "'nope' is neither a run folder"),
        (["latest", "--case", "case-1", "--case", "nope"], "no case with the name or id 'nope'"),
        (["latest", "--case", ""], "no case with the name or id ''"),
        (["latest", "--case", "case-2"], "list it as a known bug"),
        (["latest", "--arch", "gfx942,sm90"], "no arch 'sm90', only gfx942"),
        (["latest", "--reason", "x" * 501], "longer than 500"),
        (["latest", "--reason", "\udcff"], "not valid UTF-8"),
    ],
)
def test_a_wrong_acceptance_changes_nothing(nightly, arguments, message):
    nightly.run({1: 2}, failing=[2])
    done = invoke("accept", *arguments)
    assert (done.exit_code, message in done.stderr) == (2, True), done.output
    assert slower(nightly.run({1: 2})) == [1]


def test_the_start_of_several_ids_and_a_run_that_is_going_are_refused(nightly):
    nightly.run(cases=17)
    starts = [planned(m).case.case_id[0] for m in range(1, 18)]
    assert "give more of the id" in invoke("accept", "latest", "--case", max(starts, key=starts.count)).stderr
    with closing(JournalWriter.reopen(nightly.folder)):
        assert "is still going" in invoke("accept", "latest").stderr


def test_a_run_in_the_first_format_can_be_accepted(nightly):
    shutil.copytree(FIXTURES / "format-1/run", "old")
    passed = json.loads(Path("old/summary.json").read_text())["counts"]
    assert f"Accepted {passed['passed'] + passed['unsupported']} results" in accept("old", "--runs-dir", RUNS).stdout


def test_a_baseline_in_the_first_format_is_still_read(tmp_path):
    """In it, case-1 was accepted at twice its time, and case-2 has been twice as fast for two nights."""
    shutil.copytree(FIXTURES / "baselines-1", tmp_path / ".baselines")
    nightly = Nightly(tmp_path, cases=3)
    nightly.started_at = datetime(2100, 1, 1, tzinfo=UTC)
    green = nightly.run({1: 2, 2: 0.5})
    assert (green.exit_code, green.acceptances[0].reason) == (0, "a safer path")
    assert slower(nightly.run({1: 2})) == [2]
