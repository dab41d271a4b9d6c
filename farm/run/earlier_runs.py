"""Finds what a new run takes from earlier ones: its baseline, how long cases took, and for --budget, what failed.

submission.py calls it while it makes the plan.

A runs folder can hold thousands of runs, and some are large. No search here stops after a fixed number of them. Each
search first checks what is cheap to learn about a run, and parses the run only if it can still be of use.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from farm.base.errors import InputError
from farm.gemm.archs import parse_selector, selects
from farm.kernels.spec import KernelSpec
from farm.record.acceptance import ACCEPTED
from farm.record.attempt import Verdict
from farm.record.plan import Plan
from farm.record.readings import Key, Readings
from farm.results.compare.changes import compare
from farm.results.compare.gates import Standing, standing, tag_family
from farm.results.compare.readings import replay_readings
from farm.run.accepting import accepted_baseline, names_a_run
from farm.store import outline
from farm.store.journal import read_journal, skim_durations
from farm.store.runs import RUNNING, StoredRun, last_written_runs, list_runs, pick_run, run_at

_RECENT_RUNS = 5
# While an arch is down, no run is a perfect baseline. The search for a better one ends after this much journal.
_MAX_RELATED_BYTES = 2**30
# A small run must not wait while a huge one is read, so it skims at most twice its own attempts, plus this many.
_SPARE_ATTEMPTS_TO_SKIM = 10_000

_ArchCase = tuple[str, str]  # arch, case id
_ArchKernel = tuple[str, str]  # arch, kernel


def load_readings(folder: Path) -> Readings:
    return replay_readings(*read_journal(folder))


def named_baseline(reference: str, runs_dir: Path) -> Readings | None:
    """Load the run that a folder, an id or a tag names. A tag means its newest run that is not still running.

    Return None for `accepted`, unless a run has that name. That baseline depends on the plan: see `baseline_for`.
    """
    if reference == ACCEPTED and not names_a_run(runs_dir):
        return None
    if folder := run_at(Path(reference)) or run_at(runs_dir / reference):
        return load_readings(folder)
    runs = [run for run in list_runs(runs_dir) if run.suites]  # a hunt alone has no results to compare with
    ended = [run for run in runs if run.state != RUNNING]
    newest = pick_run(reference, runs, str(runs_dir))
    if not any(reference in (run.run_id, run.tag) for run in ended):
        raise InputError(f"run {newest.run_id} is still running, and no run that has ended is named '{reference}'")
    return load_readings(Path(pick_run(reference, ended, str(runs_dir)).folder or ""))


class _EarlierRun:
    """Reads an earlier run in stages: each member reads more of the journal than the one above it.

    If the journal is damaged, the run appears to share nothing with the new one.
    """

    def __init__(self, stored: StoredRun) -> None:
        self.stored, self.folder = stored, Path(stored.folder or "")
        # A hunt's failures say nothing about its suites. A run that hunted, or has no summary, is judged once read.
        self.is_red = stored.state == "failed" and not stored.hunts

    @cached_property
    def bare_plan(self) -> Plan | None:
        """Return the run's plan without its cases or its kernels' files."""
        with suppress(InputError):
            plan = outline.plan_without_cases(self.folder)
            return plan.model_copy(update={"kernels": tuple(KernelSpec(name=one.name) for one in plan.kernels)})
        return None

    def asked_for(self, places: Iterable[_ArchKernel]) -> set[_ArchKernel]:
        """Return those of `places` that the run's --arch and --kernel allow."""
        kernels = {kernel.name for kernel in self.bare_plan.kernels} if self.bare_plan else set()
        with suppress(InputError):
            selectors = [parse_selector(word) for text in self.stored.archs for word in text.split(",")]
            return {
                (arch, kernel)
                for arch, kernel in places
                if kernel in kernels and (not selectors or any(selects(selector, arch) for selector in selectors))
            }
        return set()

    def planned(self, places: Iterable[_ArchKernel]) -> set[_ArchKernel]:
        """Return those of `places` that the run's plan has."""
        with suppress(InputError):
            allowed = self.asked_for(places)
            archs = outline.planned_archs(self.folder) if allowed else set()
            return {place for place in allowed if place[0] in archs}
        return set()

    def attempted(self, keys: set[Key]) -> set[Key]:
        """Return those of `keys` for which the run has an attempt."""
        with suppress(InputError):
            return keys & outline.attempted_keys(self.folder)
        return set()

    @cached_property
    def readings(self) -> Readings | None:
        with suppress(InputError):
            plan, events = read_journal(self.folder)
            readings = replay_readings(plan, events)
            if self.stored.hunts and self.stored.state == "failed":
                self.is_red = any(one.verdict.is_failure for one in readings.results)
            if plan.baseline and not self.is_red and self.stored.state != "passed":
                self.is_red = bool(compare(plan.baseline, readings, plan.request.threshold).regressions)
            return readings if any(one.verdict.has_run for one in readings.results) else None
        return None


class RelatedRuns:
    """Finds the earlier runs that may share a case with a plan, and reads each when it is first needed.

    A folder that cannot be read is skipped, because it must not stop the new run.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def keys(self) -> set[Key]:
        """Return the (arch, kernel, case id) of everything in the plan."""
        return self._plan.case_keys()

    @cached_property
    def places(self) -> set[_ArchKernel]:
        """Return the (arch, kernel) pairs that the plan has cases for."""
        return {key[:2] for key in self.keys}

    @cached_property
    def ended(self) -> list[_EarlierRun]:
        """Return the runs that have ended, newest first. They are simulated if and only if the plan is."""
        return [
            _EarlierRun(run)
            for run in reversed(list_runs(self._plan.request.runs_dir))
            if run.simulated == self._plan.simulated and run.state != RUNNING
        ]

    @cached_property
    def recent(self) -> list[_EarlierRun]:
        """Return the latest runs that share a case with the plan, which --budget goes by.

        Only these runs' readings stay in memory, since each can be as large as the plan.
        """
        related = (run for run in self.ended if run.planned(self.places) and run.attempted(self.keys))
        return list(islice((run for run in related if run.readings), _RECENT_RUNS))

    def to_read(self, run: _EarlierRun) -> _EarlierRun:
        """Return the run itself if --budget keeps its readings anyway, and otherwise a copy that is freed after use."""
        return run if self._plan.request.budget and run in self.recent else _EarlierRun(run.stored)


def baseline_for(plan: Plan, related: RelatedRuns) -> tuple[Readings | None, list[str]]:
    """Return the baseline that `latest` or `accepted` means for the plan, and a notice if there is none."""
    if plan.request.baseline == ACCEPTED:
        return accepted_baseline(plan)
    if baseline := latest_baseline(plan, related):
        return baseline, []
    return None, [f"nothing was compared: {plan.request.runs_dir} has no earlier run of these cases"]


def latest_baseline(plan: Plan, related: RelatedRuns | None = None) -> Readings | None:
    """Return the run that `--baseline latest` means, which is the one with the highest `_Fitness`."""
    related = related or RelatedRuns(plan)
    family_has_run = any(
        tag_family(run.stored.tag) == tag_family(plan.request.tag) and set(run.stored.suites) == set(plan.suites)
        for run in related.ended
    )
    candidates = [
        (_best_fitness(plan, earlier, len(places), age, family_has_run, is_red=run.is_red), earlier, age, run)
        for age, run in enumerate(related.ended)
        if (earlier := run.bare_plan) and (places := run.asked_for(related.places))
    ]
    best: tuple[_Fitness, Readings] | None = None
    related_bytes = 0

    def can_win(fitness: _Fitness) -> bool:
        return bool(fitness.places) and (best is None or fitness > best[0])

    # Reading more of a run can only lower its fitness, so the search ends at the first run that cannot beat the best.
    for best_possible, earlier, age, run in sorted(candidates, key=lambda one: one[0], reverse=True):
        if not can_win(best_possible) or related_bytes > _MAX_RELATED_BYTES:
            break
        if not can_win(best_possible._replace(places=len(run.planned(related.places)))):
            continue
        if not (shared := run.attempted(related.keys)):
            continue
        with suppress(InputError):
            related_bytes += outline.size_bytes(run.folder) if best else 0
        if not can_win(best_possible._replace(places=len({key[:2] for key in shared}))):
            continue
        if readings := (read := related.to_read(run)).readings:
            ran = {one.key[:2] for one in readings.results if one.verdict.has_run and one.key in shared}
            found = _best_fitness(plan, earlier, len(ran), age, family_has_run, is_red=read.is_red)
            if any(one.verdict == Verdict.NOT_RUN for one in readings.results):
                found = found._replace(is_whole=False)
            best = (found, readings) if can_win(found) else best
    return best[1] if best else None


class _Fitness(NamedTuple):
    """Says how good a baseline an earlier run is for a new one. The fields are compared in this order."""

    is_timed_alike: bool
    is_no_gate: bool
    places: int  # how many of the new run's archs and kernels it ran a shared case on
    is_whole: bool
    suites: int  # 2 if it has the same suites, 1 if it shares one
    is_trusted: bool  # nothing suggests that it was a gate
    newness: int


def _best_fitness(plan: Plan, earlier: Plan, places: int, age: int, family_has_run: bool, *, is_red: bool) -> _Fitness:
    """Return the highest fitness that a run can turn out to have, judging by `earlier`, the start of its plan."""
    ours, theirs = set(plan.suites), set(earlier.suites)
    trust = standing(earlier.request, plan.request, is_red=is_red, family_has_run=family_has_run)
    return _Fitness(
        is_timed_alike=earlier.settings.timing == plan.settings.timing,
        is_no_gate=trust != Standing.GATE,
        places=places,
        # A qualification has no baseline. If it became one, a slowdown just before it would never be reported.
        is_whole=not (earlier.request.is_partial or earlier.request.qualify),
        suites=(ours == theirs) + bool(ours & theirs),
        is_trusted=trust == Standing.TRUSTED,
        newness=-age,
    )


def with_experience(plan: Plan, related: RelatedRuns | None = None) -> Plan:
    """Return the plan with each case marked with whether it failed recently and how long it took, for --budget."""
    recent = (run.readings for run in (related or RelatedRuns(plan)).recent)
    failed: set[_ArchCase] = set()
    durations_s: dict[_ArchCase, float] = {}
    for readings in filter(None, (*recent, plan.baseline)):
        for one in readings.results:
            if one.verdict.is_failure:
                failed.add((one.arch, one.case_id))
            elif one.verdict == Verdict.PASSED:
                durations_s.setdefault((one.arch, one.case_id), one.duration_s)
    return _annotated(plan, durations_s, failed)


def with_durations(plan: Plan) -> Plan:
    """Return the plan with each case marked with how long it took when it last ran.

    The durations only decide the order of the work, so earlier runs are skimmed rather than parsed.
    """
    wanted = _keys_to_run(plan)
    places, spare_attempts = {key[:2] for key in wanted}, 2 * len(wanted) + _SPARE_ATTEMPTS_TO_SKIM
    durations_s: dict[_ArchCase, float] = {}
    useful_runs = 0
    for run in _same_suites_first(plan):
        # A run of other suites can be huge, so its plan is not searched for its archs.
        if not (run.planned if set(run.stored.suites) == set(plan.suites) else run.asked_for)(places):
            continue
        wanted_before = len(wanted)
        for (arch, kernel, case_id), duration_s in islice(skim_durations(run.folder), spare_attempts):
            spare_attempts -= 1
            if (arch, kernel, case_id) in wanted:
                wanted.remove((arch, kernel, case_id))
                durations_s[arch, case_id] = max(duration_s, durations_s.get((arch, case_id), 0))  # the slowest kernel
            if not wanted:
                break
        useful_runs += len(wanted) < wanted_before
        if not wanted or not spare_attempts or useful_runs == _RECENT_RUNS:
            break
    return _annotated(plan, durations_s) if durations_s else plan


def _same_suites_first(plan: Plan) -> Iterator[_EarlierRun]:
    others = []
    for run in last_written_runs(plan.request.runs_dir):
        if run.simulated != plan.simulated:
            continue
        if set(run.suites) == set(plan.suites):
            yield _EarlierRun(run)
        else:
            others.append(run)
    yield from map(_EarlierRun, others)


def _keys_to_run(plan: Plan) -> set[Key]:
    return {
        (arch.arch, kernel, planned.case.case_id)
        for arch in plan.archs
        for planned in arch.cases
        for kernel in plan.kernels_to_run(planned)
    }


def _annotated(plan: Plan, durations_s: Mapping[_ArchCase, float], failed: Collection[_ArchCase] = ()) -> Plan:
    archs = []
    for arch in plan.archs:
        keys = ((planned, (arch.arch, planned.case.case_id)) for planned in arch.cases)
        cases = (
            planned.model_copy(update={"failed_recently": key in failed, "expected_s": durations_s.get(key)})
            for planned, key in keys
        )
        archs.append(arch.model_copy(update={"cases": tuple(cases)}))
    return plan.model_copy(update={"archs": tuple(archs)})
