"""Keeps the baseline of `--baseline accepted` in the runs folder, and carries out `farm accept`.

A submission reads the baseline while it plans, and its session adds to it when the run is over. Both happen where the
run does, which may be a cluster's head. `farm/results/accepted.py` has the rules.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from farm.base.errors import FarmError, InputError
from farm.base.frozen import Frozen
from farm.base.text import printable
from farm.record.acceptance import ACCEPTED, Acceptance
from farm.record.attempt import Verdict
from farm.record.plan import Plan
from farm.record.readings import Reading, Readings
from farm.record.settings import TimingSettings
from farm.results.accepted import AcceptedBaseline, AcceptedRecord, can_be_accepted
from farm.results.compare.readings import replay_readings
from farm.store.journal import read_events, read_journal
from farm.store.runs import is_being_written, list_runs, pick_run, run_at
from farm.store.side_files import SideFile, name_for

MAX_REASON_CHARS = 500
_FOLDER = ".baselines"


def names_a_run(runs_dir: Path) -> bool:
    """Return whether `accepted` is the name of a run in the runs folder, which then wins over its other meaning."""
    tagged = (run for run in list_runs(runs_dir) if run.suites and ACCEPTED in (run.tag, run.run_id))
    return bool(run_at(runs_dir / ACCEPTED) or any(tagged))


def accepted_baseline(plan: Plan) -> tuple[Readings | None, list[str]]:
    """Return the baseline of a run with `--baseline accepted`, and a notice if it has none."""
    runs_dir = plan.request.runs_dir
    try:
        record = _file(runs_dir, plan.settings.timing, simulated=plan.simulated).read()
    except FarmError as error:  # the cases are still worth checking; `learn_from_run` makes the run incomplete
        return None, [printable(f"nothing was compared: {error}")]
    if baseline := AcceptedBaseline(record, simulated=plan.simulated).readings_for(plan.case_keys(), plan.suites):
        return baseline, []
    why = f"{runs_dir} has no accepted result of these cases with these timing flags"
    return None, [f"nothing was compared, and this run accepts itself: {why}"] * bool(plan.suites)


def learn_from_run(plan: Plan, folder: Path) -> list[str]:
    """Add what a run with `--baseline accepted` has shown to that baseline. Return a message if that failed."""
    request = plan.request
    if request.baseline != ACCEPTED or not plan.suites or (plan.baseline and not plan.baseline.acceptances):
        return []
    run = replay_readings(plan, read_events(folder))
    try:
        with _changing(request.runs_dir, plan.settings.timing, simulated=plan.simulated) as baseline:
            baseline.learn_from(run, tag=request.tag, started_at=plan.started_at, threshold_percent=request.threshold)
    except FarmError as error:
        return [f"cannot write the accepted baseline: {error}"]
    return []


class RunToAccept(Frozen):
    """This holds all that `farm accept` needs of a run, so that a local folder can be accepted on a head."""

    readings: Readings
    tag: str | None
    simulated: bool
    timing: TimingSettings | None
    whole_suites: tuple[str, ...]  # empty if the run left cases out on purpose

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        plan, events = read_journal(folder)
        if is_being_written(folder):
            raise InputError(f"run {plan.run_id} is still going; accept it once it has ended")
        if not plan.suites:
            raise InputError(f"run {plan.run_id} only hunted, and hunted cases have no baseline")
        return cls(
            readings=replay_readings(plan, events),
            tag=plan.request.tag,
            simulated=plan.simulated,
            timing=plan.settings.timing,
            whole_suites=() if plan.request.is_partial else plan.suites,
        )


class Accepted(Frozen):
    """This is the answer to `Accept`. Its numbers count results, one for each case, arch and kernel."""

    run_id: str
    runs_dir: str
    accepted: int
    failed: int  # known bugs included
    not_run: int
    is_shadowed: bool  # a run is named `accepted`, so that --baseline accepted means that run


class Accept(Frozen):
    """This is the request that `farm accept` makes of a runs folder, here or on a head."""

    order: Literal["accept"] = "accept"
    run: str | RunToAccept  # an id, a tag or `latest`; or what a folder on the user's machine holds
    cases: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    reason: Annotated[str, Field(max_length=MAX_REASON_CHARS)] | None = None

    def answer(self, runs_dir: Path) -> Accepted:
        if isinstance(run := self.run, str):
            folder = run_at(runs_dir / run) or Path(pick_run(run, list_runs(runs_dir), str(runs_dir)).folder or "")
            run = RunToAccept.in_folder(folder)
        readings, chosen = run.readings, self._chosen(run.readings)
        if not any(map(can_be_accepted, chosen)):
            raise InputError(
                f"none of these cases passed in run {readings.run_id}, so there is nothing to accept; "
                "to excuse a failure, list it as a known bug"
            )
        acceptance = Acceptance(
            run_id=readings.run_id, tag=run.tag, at=datetime.now(UTC), by="command", reason=self.reason
        )
        with _changing(runs_dir, run.timing, simulated=run.simulated) as baseline:
            accepted = baseline.accept(readings, chosen, acceptance)
            if not (self.cases or self.archs or self.kernels):
                baseline.retire_all_but(readings, run.whole_suites)
        not_run = sum(one.verdict == Verdict.NOT_RUN for one in chosen)
        return Accepted(
            run_id=readings.run_id,
            runs_dir=printable(str(runs_dir)),
            accepted=accepted,
            failed=len(chosen) - accepted - not_run,
            not_run=not_run,
            is_shadowed=names_a_run(runs_dir),
        )

    def _chosen(self, run: Readings) -> Sequence[Reading]:
        results = run.results
        for field, wanted in (("arch", self.archs), ("kernel", self.kernels)):
            there = {getattr(one, field) for one in results}
            for value in sorted(set(wanted) - there):
                raise InputError(f"run {run.run_id} has no {field} '{value}', only {', '.join(sorted(there))}")
            results = tuple(one for one in results if not wanted or getattr(one, field) in wanted)
        ids = {case_id for wanted in self.cases for case_id in _ids_of(wanted, results, run.run_id)}
        return [one for one in results if not self.cases or one.case_id in ids]


def _ids_of(wanted: str, results: Sequence[Reading], run_id: str) -> set[str]:
    """Return the ids of all the cases with this name, or else the one id that starts with it."""
    if named := {one.case_id for one in results if wanted in (one.name, one.label)}:
        return named
    ids = {one.case_id for one in results if wanted and one.case_id.startswith(wanted)}
    if not ids:
        raise InputError(f"run {run_id} has no case with the name or id '{wanted}'")
    if len(ids) > 1:
        raise InputError(f"'{wanted}' starts the ids of {len(ids):,} cases of run {run_id}; give more of the id")
    return ids


def _file(runs_dir: Path, timing: TimingSettings | None, *, simulated: bool) -> SideFile[AcceptedRecord]:
    """Return the baseline's file. Runs whose times cannot be compared have a file each, and never disturb another's."""
    flags = timing and (timing.rotating_mib, timing.samples, float(timing.budget_s))
    return SideFile(runs_dir / _FOLDER / f"{name_for(simulated, flags)}.json", AcceptedRecord)


@contextmanager
def _changing(runs_dir: Path, timing: TimingSettings | None, *, simulated: bool) -> Iterator[AcceptedBaseline]:
    file = _file(runs_dir, timing, simulated=simulated)
    with file.locked():
        baseline = AcceptedBaseline(file.read(), simulated=simulated)
        yield baseline
        file.write(baseline.record)
