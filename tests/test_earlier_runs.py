"""Which run `--baseline latest` means."""

from contextlib import closing
from datetime import timedelta

import pytest

from farm.earlier_runs import latest_baseline, with_experience
from farm.model.attempt import Verdict
from farm.model.events import Finished
from farm.model.settings import Settings
from farm.store.journal import JournalWriter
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
