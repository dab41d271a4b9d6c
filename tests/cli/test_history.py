"""`farm history` on run folders: through their digests, and through their journals where those will not do."""

import gzip
import json
import shutil
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from farm.record.attempt import Verdict
from farm.report.files import write_reports
from farm.results.history.digest import digest_of
from farm.results.history.digest_file import DIGEST, read_digest
from farm.results.summary.replay import summarise
from farm.store.journal import JournalWriter, read_journal
from tests.support.commands import FIXTURES, invoke
from tests.support.nights import digests_of, write_folders
from tests.support.records import attempted, plan_of, planned, ready

CASES = [planned(1, "[red]qkv\x1b[2J"), planned(2)]


def write_run(folder, day, *verdicts, torch="2.12", **flags):
    plan = plan_of(flags=flags, gfx942=CASES)
    plan = plan.model_copy(update={"run_id": f"run-{day}", "started_at": plan.started_at + timedelta(days=day)})
    with closing(JournalWriter.create(folder, plan)) as journal:
        for event in (ready(versions={"torch": torch}), *map(attempted, CASES, verdicts)):
            journal.append(event)
    assert not write_reports(summarise(*read_journal(folder)), folder)


def answer(*arguments):
    done = invoke("history", *arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def never(folder):
    raise AssertionError(f"{folder} was replayed")


@pytest.fixture
def runs(tmp_path):
    write_run(tmp_path / "b", 0, Verdict.PASSED, Verdict.PASSED, tag="v1")
    write_run(tmp_path / "a", 1, Verdict.MISMATCH, torch="2.13")
    return tmp_path


def test_it_says_when_a_case_broke_and_what_changed(runs):
    for arguments in ([runs], ["--runs-dir", runs, "--case", CASES[0].case.case_id[:6]]):
        screen = invoke("history", *arguments).stdout
        assert "on 2026-01-03, in run run-1" in screen
        assert "changed since run-0 (v1): torch 2.12 -> 2.13" in screen
        assert "[red]qkv\\x1b[2J" in screen


def test_among_many_cases_of_one_name_one_that_was_never_timed_gives_its_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr("farm.report.history._MAX_CASES_WITH_POINTS", 0)
    for day, verdict in enumerate((Verdict.CRASHED, Verdict.MISMATCH, Verdict.MISMATCH)):
        write_run(tmp_path / str(day), day, verdict)
    screen = invoke("history", tmp_path, "--case", CASES[0].case.case_id).stdout
    assert "  never timed: mismatch in 2 runs, crashed in 1 run" in screen


def test_steps_and_drift_are_printed(tmp_path):
    times_s = np.full((40, 10), 2e-3)
    times_s[30:, 0] *= 1.5
    times_s[:, 1] *= np.linspace(1, 1.2, 40)
    write_folders(digests_of(times_s), tmp_path)
    lines = [" ".join(line.split()) for line in invoke("history", tmp_path, "--baseline", "night-0").stdout.split("\n")]
    assert "1 case got slower on gfx942 on 2026-01-31, in run night-30" in lines
    assert "0000000000000000 case-0: f32 NN 0x8x8 torch +50.0% 2 ms 3 ms" in lines
    assert "0001000100010001 case-1: f32 NN 1x8x8 gfx942 torch +17.7% 2.35 ms" in lines
    assert lines[-2] == "Of 10 cases, 1 changed speed in a sudden step, 1 drifted gradually."
    screen = invoke("history", tmp_path, "--case", "case-0").stdout
    assert "\N{LOWER ONE EIGHTH BLOCK}" * 30 + "\N{FULL BLOCK}" * 10 in screen
    assert "the time stepped by +50.0% (2 ms to 3 ms) on 2026-01-31" in screen


def test_the_baseline_is_an_id_a_tag_or_a_folder(runs):
    for reference in ("run-0", "v1", "b", runs / "b"):
        assert answer(runs, "--baseline", reference, "--last", 1)["baseline"]["run_id"] == "run-0"


# Without a time in it, or test workers that start in different seconds would disagree on the test's name.
NEWER_DIGEST = gzip.compress(b'{"format":2}\n[]\n{}\n', mtime=0)


@pytest.mark.parametrize("content", [None, b"", b"junk", NEWER_DIGEST, "cut", "another"])
def test_a_digest_that_will_not_do_is_replayed_and_replaced(runs, content):
    expected, digest = answer(runs), runs / "a" / DIGEST
    read_digest(runs / "a", never)
    content = {"cut": digest.read_bytes()[:-9], "another": (runs / "b" / DIGEST).read_bytes()}.get(content, content)
    digest.unlink() if content is None else digest.write_bytes(content)
    assert answer(runs) == expected
    read_digest(runs / "a", never)


def test_a_run_that_went_on_is_read_anew_even_if_its_digest_cannot_be_written(runs):
    with closing(JournalWriter.reopen(runs / "a")) as journal:
        journal.append(attempted(CASES[1], Verdict.CRASHED))
    assert len(answer(runs)["results"]) == 2
    (runs / "a" / DIGEST).unlink()
    (runs / "a" / DIGEST).mkdir()
    assert len(answer(runs)["results"]) == 2
    assert not list(runs.glob("a/.*"))


def test_a_damaged_folder_is_salvaged_or_else_named_and_skipped(runs):
    plan, _, *rest = (runs / "a/journal.jsonl").read_text().splitlines(keepends=True)
    for name, journal in {"junk": "junk\n", "torn": plan + "{\n", "no-device": "".join([plan, *rest])}.items():
        (runs / name).mkdir()
        (runs / name / "journal.jsonl").write_text(journal)
    shutil.copytree(runs / "a", runs / "no-journal", ignore=shutil.ignore_patterns("journal.jsonl"))
    (runs / "not-a-run").mkdir()
    (runs / "notes.txt").touch()
    found = answer(runs)
    assert list(found["skipped"]) == [str(runs / name) for name in ("junk", "no-journal")]
    assert len(found["runs"]) == 2  # the salvaged ones are copies of one of them
    assert f"Skipped {runs / 'junk'}: " in invoke("history", runs).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "nope"], "no run has a case with the name or id 'nope'"),
        (["--case", ""], "no run has a case"),
        (["--baseline", "v2"], "'v2' is neither a run folder nor the id or tag"),
        (["--arch", "sm90"], "only gfx942"),
        (["qkv"], "use --case"),
        (["a"], "no run to read in a"),
        (["--runs-dir", "nowhere"], "cannot read runs from nowhere"),
    ],
)
def test_a_wrong_question_is_refused(runs, monkeypatch, arguments, message):
    monkeypatch.chdir(runs)
    done = invoke("history", "--runs-dir", runs, *arguments)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_digest_in_the_first_format_is_still_read(tmp_path):
    shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run")
    shutil.copy(FIXTURES / "digest-1.jsonl.gz", tmp_path / "run" / DIGEST)
    assert read_digest(tmp_path / "run", never) == digest_of(summarise(*read_journal(tmp_path / "run")))
