"""A journal with blank or damaged lines."""

import json
from contextlib import closing

import pytest

from farm.record.attempt import Verdict
from farm.record.events import CrashedBetweenCases, Finished, Resumed
from farm.results.summary.replay import summarise
from farm.schedule.scheduler import Scheduler
from farm.store.journal import JournalWriter, read_journal
from farm.store.runs import list_runs
from tests.support.commands import invoke, read_summary, run_farm, verdicts_by_name
from tests.support.records import attempted, plan_of, planned, ready

CASES = [planned(m) for m in (1, 2, 3)]


def edited(folder, change):
    path = folder / "journal.jsonl"
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def summary_after(tmp_path, change, events=None):
    with closing(JournalWriter.create(tmp_path, plan_of(gfx942=CASES))) as journal:
        journal.append(ready(), *(events or map(attempted, CASES)), Finished())
    edited(tmp_path, change)
    return summarise(*read_journal(tmp_path))


def damaging(number, garbage=b'{"event": "attem\xff\0\n'):
    return lambda lines: [*lines[: number - 1], garbage, *lines[number:]]


def test_blank_lines_and_windows_line_ends_lose_nothing(tmp_path):
    summary = summary_after(tmp_path, lambda lines: [b"\n", *(line[:-1] + b"\r\n \n" for line in lines)])
    assert (summary.exit_code, summary.counts["passed"], summary.notices) == (0, 3, ())


@pytest.mark.parametrize(
    ("number", "verdicts"),
    [(2, ["passed"] * 3), (4, ["passed", "not_run", "passed"]), (6, ["passed"] * 3)],
    ids=["the device", "an attempt", "the end"],
)
def test_the_rest_is_salvaged_and_the_run_is_incomplete(tmp_path, number, verdicts):
    summary = summary_after(tmp_path, damaging(number))
    assert (summary.exit_code, [result.verdict for result in summary.results]) == (3, verdicts)
    assert f"the journal's line {number} is damaged" in summary.gaps["gfx942"]


def test_a_line_that_is_gone_without_a_trace_shows_when_its_device_is_needed(tmp_path):
    summary = summary_after(tmp_path, damaging(2, b""))
    assert (summary.exit_code, summary.counts["passed"]) == (3, 3)
    assert summary.gaps == {"gfx942": "the journal has lost the line that introduces host/gfx942-0"}


def test_a_lost_failure_is_not_replaced_by_its_replay_that_passed(tmp_path):
    replay = attempted(CASES[0])
    replay = replay.model_copy(update={"attempts": (replay.attempts[0].model_copy(update={"is_replay": True}),)})
    events = [attempted(CASES[0], Verdict.MISMATCH), replay, *map(attempted, CASES[1:])]
    summary = summary_after(tmp_path, damaging(3), events)
    assert (summary.exit_code, summary.results[0].verdict) == (1, "error")


def test_a_resume_runs_again_the_passes_that_a_lost_line_may_have_overturned(tmp_path):
    first, second, third = map(attempted, CASES)
    crash = CrashedBetweenCases(attempt=attempted(CASES[1], Verdict.CRASHED).attempts[0])
    assert summary_after(tmp_path, damaging(5), [first, second, crash, third]).exit_code == 3
    plan, events = read_journal(tmp_path)
    history = list(events)
    assert Scheduler(plan, history).waiting_by_arch() == {"gfx942": 2}
    unrun = summarise(plan, [*history, Resumed(), Finished()])
    assert (unrun.exit_code, [result.verdict for result in unrun.results]) == (3, ["not_run", "not_run", "passed"])
    history += [Resumed(), ready(), attempted(CASES[0]), attempted(CASES[1]), Finished()]
    assert (summarise(plan, history).exit_code, Scheduler(plan, history).is_done) == (0, True)


@pytest.mark.slow
def test_a_damaged_run_can_be_shown_listed_and_made_whole_by_a_resume(write, tmp_path):
    suite = write("s.yaml", "cases: [{name: a, size: [9, 8, 8]}, {name: b, size: [8, 8, 8]}]")
    assert run_farm("submit", "--suite", suite, "--no-timing", "--out", "runs/one").exit_code == 0
    folder = tmp_path / "runs/one"
    edited(folder, lambda lines: [b"\n", *lines, b"\n"])
    assert [run.state for run in list_runs(folder.parent)] == ["passed"]

    def without_an_attempt(lines):
        events = [json.loads(line)["event"] if line.strip() else None for line in lines]
        return damaging(events.index("attempted") + 1)(lines)

    edited(folder, without_an_attempt)
    assert "INCOMPLETE: 1 passed, 1 not run" in invoke("show", folder).output
    done = run_farm("resume", folder)
    assert (done.exit_code, verdicts_by_name(read_summary(folder))) == (0, {"a": "passed", "b": "passed"}), done.output
    assert "a resume has run again whatever that could have concerned" in done.stdout
