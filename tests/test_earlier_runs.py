"""Which run `--baseline latest` means, and what else a run learns from earlier ones."""

import os
from contextlib import closing
from datetime import timedelta

import pytest

from farm import earlier_runs
from farm.earlier_runs import RelatedRuns, latest_baseline, with_durations, with_experience
from farm.model.attempt import Verdict
from farm.model.events import Finished
from farm.model.settings import Settings
from farm.store.journal import JournalWriter, read_journal
from tests.support.records import attempted, plan_of, planned, ready

CASES = [planned(1), planned(2)]
ARCHS = ("gfx942", "gfx950")


def plan_in(folder, archs=ARCHS, **flags):
    return plan_of(flags={"runs_dir": folder, **flags}, **dict.fromkeys(archs, CASES))


def store(folder, day, archs=ARCHS, flags=None, verdicts=(Verdict.PASSED, Verdict.PASSED), **changes):
    plan = plan_in(folder, archs, **flags or {})
    plan = plan.model_copy(update={"run_id": str(day), "started_at": plan.started_at + timedelta(day), **changes})
    with closing(JournalWriter.create(folder / str(day), plan)) as journal:
        for arch in archs:
            attempts = (attempted(case, verdict, arch=arch) for case, verdict in zip(CASES, verdicts, strict=False))
            journal.append(ready(arch=arch), *attempts)
        journal.append(Finished())


@pytest.mark.parametrize(
    "other",
    [
        {"archs": ARCHS[:1]},
        {"flags": {"budget": 5}},
        {"flags": {"qualify": True}},
        {"verdicts": [Verdict.PASSED]},
        {"simulated": True},
        {"suites": ("gate",)},
        {"settings": Settings(timing=None)},
    ],
)
def test_another_kind_of_run_does_not_displace_last_night(tmp_path, other):
    assert latest_baseline(plan_in(tmp_path)) is None
    store(tmp_path, 1)
    store(tmp_path, 2)
    store(tmp_path, 3, **other)
    assert latest_baseline(plan_in(tmp_path)).run_id == "2"


def test_a_budget_learns_what_failed_and_how_long_the_rest_took(tmp_path):
    store(tmp_path, 1, verdicts=[Verdict.PASSED, Verdict.CRASHED])
    cases = with_experience(plan_in(tmp_path)).archs[0].cases
    assert [(one.failed_recently, one.expected_s) for one in cases] == [(False, 0.5), (True, None)]


def test_a_baseline_and_a_budget_read_each_run_once(tmp_path, monkeypatch):
    store(tmp_path, 1)
    store(tmp_path, 2, flags={"budget": 5}, verdicts=[Verdict.CRASHED])
    read = []
    monkeypatch.setattr(earlier_runs, "read_journal", lambda folder: read.append(folder.name) or read_journal(folder))
    related = RelatedRuns(plan := plan_in(tmp_path, budget=5))
    assert latest_baseline(plan, related).run_id == "1"
    assert with_experience(plan, related).archs[0].cases[0].failed_recently
    assert read == ["2", "1"]


def store_lasting(folder, day, duration_s, **options):
    store(folder, day, **options)
    journal = folder / str(day) / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"duration_s":0.5', f'"duration_s":{duration_s}'))
    os.utime(journal, (day, day))
    return journal


def expected_s(folder):
    return [one.expected_s for one in with_durations(plan_in(folder)).archs[0].cases]


def test_each_case_gets_its_duration_from_the_last_run_that_had_it(tmp_path):
    assert expected_s(tmp_path / "absent") == [None, None]
    store_lasting(tmp_path, 1, 10)
    store_lasting(tmp_path, 2, 20, verdicts=[Verdict.TIMEOUT])
    store_lasting(tmp_path, 3, 30, simulated=True)
    store_lasting(tmp_path, 4, 40, archs=["sm90"])
    store_lasting(tmp_path, 5, 50, suites=("gate",))
    assert expected_s(tmp_path) == [20, 10]


@pytest.mark.parametrize("duration_s", ["NaN", "-1", '"soon"', "\0"])
def test_a_damaged_or_foreign_run_is_passed_over(tmp_path, duration_s):
    store_lasting(tmp_path, 1, 10)
    store_lasting(tmp_path, 2, duration_s)
    for name in ("text", "pipe", "folder", "folder/journal.jsonl"):
        (tmp_path / name).mkdir()
    (tmp_path / "text/journal.jsonl").write_text('["of", "another", "tool"]\n')
    os.mkfifo(tmp_path / "pipe/journal.jsonl")
    (tmp_path / "file").touch()
    assert expected_s(tmp_path) == [10, 10]
