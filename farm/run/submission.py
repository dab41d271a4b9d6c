"""Starts a run in one of three ways: from suites, from an earlier run's failures, or by resuming an unfinished run.

Each way makes or reads a plan, and hands it to a `Session`.
"""

import secrets
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from rich.console import Console

from farm.base.defaults import LOCAL
from farm.base.errors import InputError
from farm.gemm.archs import is_arch, known_members, parse_selector
from farm.gemm.capacity import capacity_of
from farm.kernels.builds import parse_builds
from farm.kernels.kinds import build_to_start, find_kernels, refreshed
from farm.kernels.spec import KernelSpec, without_build
from farm.pool.choose import PoolTarget
from farm.pool.protocol import Survey
from farm.record.events import Finished, Notice, Resumed
from farm.record.fleet import Fleet
from farm.record.known_bugs import KnownBug
from farm.record.plan import Plan
from farm.record.readings import Readings
from farm.record.request import RERUN_SUITE, Request
from farm.record.watcher import Watch
from farm.results.summary.replay import is_damaged, summarise
from farm.results.summary.types import Summary
from farm.run.earlier_runs import (
    RelatedRuns,
    baseline_for,
    load_readings,
    named_baseline,
    with_durations,
    with_experience,
)
from farm.run.found_earlier import with_found_earlier
from farm.run.planning import choose_archs, plan_arch, suite_notices
from farm.run.session import open_pool, report, survey_fleet
from farm.schedule.scheduler import Scheduler
from farm.store.journal import JournalWriter, read_journal
from farm.store.runs import new_run_id, require_unused, run_at
from farm.suite.known_bugs import load_known_bugs
from farm.suite.load import load_suites
from farm.suite.tree import ArchFilter, Entry, Suite

LATEST = "latest"

# This callback shows a summary, and returns it with any problems in showing it added.
OnSummary = Callable[[Summary], Summary]


def _survey(request: Request, selectors: Sequence[str], kernels: Sequence[KernelSpec]) -> Survey:
    return Survey(
        selectors=tuple(selectors),
        first_build=build_to_start(kernels[0]),
        hosts=request.node,
        workers=request.workers,
        wait_for_nodes_s=request.wait_for_nodes,
        node_timeout_s=request.node_timeout,
    )


@dataclass
class Inputs:
    """This holds what a request's files contain. They are read on the user's machine, and may travel to a cluster."""

    suites: list[Suite]
    kernels: tuple[KernelSpec, ...]
    known_bugs: tuple[KnownBug, ...]
    baseline: Readings | None = None  # set if given as a folder; an id or a tag is looked up where the run executes


def read_inputs(
    request: Request, *, runs_here: bool, suites: Sequence[Suite] = (), kernels: Sequence[KernelSpec] = ()
) -> Inputs:
    """Read the files that a request names. `suites` and `kernels`, if given, replace those of the request."""
    kernels = tuple(kernels) or find_kernels(request.kernels, runs_here=runs_here, builds=parse_builds(request.build))
    kernels = tuple(kernel.model_copy(update={"takes": request.takes}) for kernel in kernels)
    known_bugs = load_known_bugs(request.known_bugs)
    suites = list(suites) or load_suites(request.suites, request.include_dirs, request.filter, request.set)
    parts = dict.fromkeys(part for suite in suites for part in suite.parts(None))
    folder = request.baseline not in (None, LATEST) and run_at(Path(str(request.baseline)))
    baseline = load_readings(folder) if folder else None
    return Inputs(suites, kernels, (*known_bugs, *(bug for part in parts for bug in part.known_bugs)), baseline)


class Submission:
    """A submission is a request whose inputs have been read and validated. Making one starts nothing."""

    def __init__(
        self, request: Request, console: Console, inputs: Inputs | None = None, run_id: str | None = None
    ) -> None:
        self._console = console
        self._started_at = datetime.now(UTC)
        self._run_id = run_id or new_run_id(self._started_at)
        self.folder = request.out or request.runs_dir / self._run_id
        words = (word for text in request.archs for word in text.split(","))
        self._selectors = tuple(dict.fromkeys(map(parse_selector, words)))
        self._where = PoolTarget(request.address, request.simulate, self._selectors, request.workers)
        # Validate the request again, because the address, and on a head the runs folder, may come from the environment.
        settled: dict[str, Any] = {"address": self._where.address, "out": None}
        if request.hunt and request.hunt_seed is None:
            settled["hunt_seed"] = secrets.randbelow(10**9)
        self._request = Request.of(**dict(request) | settled)
        if request.wait_for_nodes and not (self._where.is_remote and self._selectors):
            raise InputError("--wait-for-nodes needs a cluster (--address) and the archs to wait for (--arch)")
        inputs = inputs or read_inputs(request, runs_here=not self._where.is_remote)
        self._suites, self._kernels, self._known_bugs = inputs.suites, inputs.kernels, inputs.known_bugs
        self.notices = suite_notices(self._suites)
        self._baseline = inputs.baseline
        if self._baseline is None and request.baseline is not None and request.baseline != LATEST:
            self._baseline = named_baseline(request.baseline, request.runs_dir)

    def preview(self) -> Plan:
        """Return the plan for a dry run. Named archs need no device, and a family stands for all its known members."""
        if self._request.simulate:
            return self._plan(list(self._where.stand_ins), Fleet(where=""), is_dry=True)
        if self._selectors:
            members = (known_members(selector) or [selector] for selector in self._selectors)
            return self._plan(list(dict.fromkeys(chain(*members))), Fleet(where=""), is_dry=True)
        fleet = survey_fleet(self._where)
        return self._plan(choose_archs((), fleet), fleet, is_dry=True)

    def run(self, on_summary: OnSummary = lambda summary: summary, watch: Sequence[Watch] = ()) -> Summary:
        """Carry out the run. Call `on_summary` without waiting for the pool to close, which can take seconds."""
        require_unused(self.folder)
        with open_pool(self._where, _survey(self._request, self._selectors, self._kernels), self._console) as session:
            fleet = session.fleet
            plan = self._plan(choose_archs(self._selectors or list(self._where.stand_ins), fleet), fleet)
            plan = self._with_earlier_runs(plan)
            with closing(JournalWriter.create(self.folder, plan)) as journal:
                summary = session.carry_out(plan, journal, watch, [Notice(message=one) for one in self.notices])
            return on_summary(summary)

    def _with_earlier_runs(self, plan: Plan) -> Plan:
        if self._request.hunt:
            plan, notices = with_found_earlier(plan)
            self.notices += notices
        related = RelatedRuns(plan)
        if (baseline := self._baseline) is None and self._request.baseline:
            baseline, notices = baseline_for(plan, related)
            self.notices += notices
        if baseline:
            plan = plan.model_copy(update={"baseline": baseline.only_of(plan.suites, related.keys)})
        return with_experience(plan, related) if self._request.budget else with_durations(plan)

    def _plan(self, archs: Sequence[str], fleet: Fleet, *, is_dry: bool = False) -> Plan:
        played = {node.arch for node in fleet.nodes if node.simulated}
        played -= {node.arch for node in fleet.nodes if not node.simulated}
        played |= set(archs) if self._request.simulate else set()
        workers = self._request.workers
        capacities = {arch: capacity_of(arch, runs_here=not self._where.is_remote) for arch in archs if is_dry}
        return Plan(
            run_id=self._run_id,
            started_at=self._started_at,
            simulated=not played.isdisjoint(archs),
            request=self._request,
            suites=tuple(suite.name for suite in self._suites),
            kernels=self._kernels,
            settings=self._request.settings(),
            known_bugs=self._known_bugs,
            archs=tuple(
                plan_arch(
                    self._suites, arch, self._kernels, stand_in=arch in played, capacity=capacities.get(arch)
                ).model_copy(update={"devices": fleet.devices_of(arch, workers)})
                for arch in archs
            ),
        )


def failures_again(folder: Path, changes: dict[str, Any]) -> tuple[Request, Inputs] | Summary:
    """Return the request and inputs that rerun an earlier run's failures, with its flags overridden by `changes`.

    If that run had no failures, return its summary instead.
    """
    plan, events = read_journal(folder)
    summary = summarise(plan, events)
    if not (failures := summary.failures):
        return summary
    rounds = {(result.arch, result.case_id): result.round for result in failures}
    entries = [
        Entry(planned.name, planned.case, planned.source, ArchFilter(only=(arch.arch,)), soak_round, planned.hints)
        for arch in plan.archs
        for planned in arch.cases
        if (soak_round := rounds.get((arch.arch, planned.case.case_id))) is not None
    ]
    inherited = {"archs": tuple(dict.fromkeys(result.arch for result in failures)), "qualify": False, "soak": 0}
    inherited |= {"suites": (RERUN_SUITE,), "filter": (), "set": (), "baseline": None, "budget": None, "tag": None}
    inherited |= {"hunt": None, "hunt_seed": None}
    if "address" in changes or changes.get("simulate"):
        inherited |= {"address": None, "simulate": False}
    request = Request.of(**plan.request.model_dump() | inherited | changes)
    names = {without_build(result.kernel) for result in failures}
    runs_here = request.simulate or not (request.address or "").removeprefix(LOCAL)
    kernels = [
        refreshed(one, runs_here=runs_here)
        for one in plan.kernels
        if without_build(one.name) in names and changes.keys().isdisjoint(("kernels", "build"))
    ]
    # The suite has a name of its own, so that its metrics never replace those of the whole suite.
    suites = [Suite(RERUN_SUITE, entries=entries)]
    return request, read_inputs(request, runs_here=runs_here, suites=suites, kernels=kernels)


def resume(
    folder: Path, changes: dict[str, Any], console: Console, on_summary: OnSummary, watch: Sequence[Watch] = ()
) -> Summary:
    """Run whatever the journal lacks. No suite or kernel file is needed, because the plan holds their contents."""
    with closing(JournalWriter.reopen(folder)) as journal:
        plan, events = read_journal(folder)
        history = list(events)
        request = Request.of(**plan.request.model_dump() | changes)
        plan = plan.model_copy(update={"request": request})
        scheduler = Scheduler(plan, history)
        waiting = scheduler.waiting_by_arch()
        archs = [arch for arch in waiting if is_arch(arch)]
        has_ended = bool(history) and history[-1].event == "finished" and not is_damaged(plan, history)
        if not archs or (request.qualify and has_ended and not summarise(plan, history).gaps):
            if not waiting and not has_ended:
                journal.append(Resumed(), Finished())
            return on_summary(report(plan, folder))
        where = PoolTarget(request.address, request.simulate, archs, request.workers)
        with open_pool(where, _survey(request, archs, plan.kernels), console) as session:
            return on_summary(session.carry_out(plan, journal, watch, [Resumed()], history, scheduler))
