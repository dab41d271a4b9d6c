"""Replays a journal into the summary that every report renders: a verdict for everything planned, and the exit code.

It starts from the planned cases, not from the attempts, so whatever left no trace is `not_run`, never absent.
Experiments and hunted cases have no part in its results.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from farm.base.errors import ExitCode
from farm.base.text import count_of
from farm.record.attempt import Verdict
from farm.record.events import (
    ArchUnavailable,
    Attempted,
    CaseAbandoned,
    DeviceBlamed,
    DeviceLost,
    DeviceReady,
    Event,
    LineLost,
    Notice,
    Resumed,
    Stopped,
)
from farm.record.fleet import Device
from farm.record.ledger import Ledger
from farm.record.plan import ArchPlan, Plan, PlannedCase
from farm.results.compare.builds import compare_builds, doubts_about_builds
from farm.results.compare.changes import compare
from farm.results.compare.readings import readings_of
from farm.results.compare.types import Comparison
from farm.results.summary.build_files import builds_in_doubt, mixed_files, why_a_build_is_absent
from farm.results.summary.caveats import idle_kernels, strictly, why_it_says_little
from farm.results.summary.cliffs import confirmed_cliffs
from farm.results.summary.coverage import coverage, with_agreement, with_paired_speeds
from farm.results.summary.findings import findings_of, with_findings
from farm.results.summary.hunt import hunt_of, why_hunt_fell_short
from farm.results.summary.margins import closest_passes
from farm.results.summary.qualify import qualify
from farm.results.summary.remarks import remarks
from farm.results.summary.triage import group_failures
from farm.results.summary.types import Hunt, LeftOut, Qualification, Result, SuiteCounts, Summary, count_verdicts
from farm.results.summary.verdicts import judged
from farm.results.summary.workload import workloads


def summarise(plan: Plan, events: Iterable[Event]) -> Summary:
    return _Replay(plan, events).summary()


def is_damaged(plan: Plan, events: Iterable[Event]) -> bool:
    """Return whether the journal has lost a line since the run was last resumed."""
    return _Replay(plan, events).is_damaged


class _Replay:
    def __init__(self, plan: Plan, events: Iterable[Event]) -> None:
        self._plan = plan
        self._ledger = Ledger(plan)
        self._last_at = plan.started_at
        self._paused_s = 0.0
        self._unavailable: dict[str, str] = {}
        self._abandoned: dict[tuple[str, str], str] = {}
        self._notices: list[str] = []
        self._stopped: Stopped | None = None
        self._has_finished = False
        self._losses: list[str] = []  # what is wrong with the journal
        self.is_damaged = False  # a resume clears this, because it runs again whatever is in doubt
        for event in events:
            self._take(event)

    def _take(self, event: Event) -> None:
        if isinstance(event, DeviceReady):
            self._note_new_environment(event.device)
        elif isinstance(event, Attempted) and (device_id := event.attempts[0].device) not in self._ledger.devices:
            self._note_loss(f"the journal has lost the line that introduces {device_id}")
        self._ledger.take(event)
        if isinstance(event, LineLost):  # it has no time of its own, and may follow the end
            self._note_loss(f"the journal's line {event.number} is damaged, or written by a newer farm")
            return
        # Explaining goes on after the verdict, and may be cut short without harm.
        self._has_finished = event.event in ("finished", "verdict_reached") or (
            self._has_finished and event.event != "resumed"
        )
        match event:
            case DeviceReady(device=device) if claim := device.switches.get("HSA_OVERRIDE_GFX_VERSION"):
                doubt = f"its cards may not be {device.arch}"
                self._notices.append(f"{device.host} sets HSA_OVERRIDE_GFX_VERSION={claim}: {doubt}")
            case DeviceLost():
                self._notices.append(f"{event.arch}: lost a device ({event.where}): {event.reason}")
            case DeviceBlamed():
                culprit = event.device or event.host
                advice = f"keep it out of later runs with --exclude-device {culprit}"
                self._notices.insert(0, f"{culprit} is bad, and was given no more work; {advice}")
            case ArchUnavailable():
                self._unavailable[event.arch] = event.reason
            case CaseAbandoned():
                self._abandoned[event.arch, event.case_id] = event.reason
            case Notice():
                self._notices.append(event.message)
            case Stopped():
                self._stopped = event
            case Resumed():
                self._paused_s += (event.at - self._last_at).total_seconds()
                self._stopped, self._unavailable, self._abandoned = None, {}, {}
                self.is_damaged = False
        self._last_at = event.at

    def _note_new_environment(self, device: Device) -> None:
        if shift := self._ledger.devices.get(device.id, device).shift_to(device):
            changed = ", ".join(shift.versions | shift.switches)
            self._notices.append(f"{changed} changed on {device.host} during the run, so its results are a mixture")

    def _note_loss(self, loss: str) -> None:
        self._losses.append(loss)
        self.is_damaged = True

    def _damage(self) -> str:
        first, *others = self._losses
        return first + f" (and {count_of(len(others), 'more fault')})" * bool(others)

    def summary(self) -> Summary:
        plan, devices = self._plan, self._ledger.devices.values()
        simulated = plan.simulated or any(device.simulated for device in devices)
        kernels = tuple(kernel.name for kernel in plan.kernels)
        by_arch = {
            arch: [
                result
                for planned in self._ledger.kept(arch)
                for result in with_agreement([self._result(planned, arch, name, simulated) for name in kernels])
            ]
            for arch in self._ledger.planned
        }
        findings, numbers = findings_of(plan, self._ledger)
        results = with_findings([result for arch_results in by_arch.values() for result in arch_results], numbers)
        hunt = hunt_of(plan, self._ledger)
        qualified = tuple(one for arch in by_arch if plan.request.qualify for one in qualify(plan, arch, self._ledger))
        gaps = {
            arch.arch: gap
            for arch in plan.archs
            if (gap := self._gap(arch.arch, by_arch[arch.arch]) or self._unqualified(arch, qualified))
            or (gap := why_hunt_fell_short(plan, arch.arch, self._ledger, self._why_unrun(arch.arch)))
            or (gap := why_a_build_is_absent(plan, self._ledger, arch.arch, by_arch[arch.arch]))
        }
        if not gaps and not self._has_finished:  # every case has a result, but a replay may have been due
            gaps = {arch: f"it has no end on record: {self._why_unrun(arch)}" for arch in by_arch}
        if self.is_damaged:
            gaps = {arch: "; ".join(filter(None, (self._damage(), gaps.get(arch)))) for arch in by_arch}
        elif self._losses:
            self._notices.append(f"{self._damage()}; a resume has run again whatever that could have concerned")
        comparison = self._comparison()
        paths = tuple(path for arch, found in by_arch.items() for path in coverage(arch, kernels, found, self._ledger))
        idle = {
            arch: sentence
            for arch, sentence in idle_kernels(paths, None if plan.suites else hunt).items()
            if arch not in gaps
        }
        unjudged = comparison and why_it_says_little(comparison)
        doubts = doubts_about_builds(comparison) if comparison else []
        doubts = doubts or [
            doubt
            for arch in by_arch
            if arch not in gaps
            for doubt in builds_in_doubt(plan, self._ledger, arch, by_arch[arch])
        ]
        self._notices += mixed_files(self._ledger)
        cliffs = tuple(confirmed_cliffs(plan, self._ledger))
        uncompared = plan.request.baseline and not comparison and "nothing was compared, because no baseline was found"
        if plan.request.strict:
            strict_gaps = {arch: doubt for doubt in (*doubts, unjudged) if doubt for arch in by_arch} | idle
            gaps = {arch: f"{gap} (--strict)" for arch, gap in strict_gaps.items()} | gaps
            comparison = comparison and strictly(comparison)
        return Summary(
            run_id=plan.run_id,
            farm_version=plan.farm_version,
            simulated=simulated,
            exit_code=self._exit_code(results, gaps, qualified, comparison, hunt),
            comparison=comparison,
            cliffs=cliffs,
            workload=tuple(workloads(results)),
            left_out=tuple(self._left_out()),
            acceptances=plan.baseline.acceptances if plan.baseline else (),
            started_at=plan.started_at,
            finished_at=self._last_at,
            duration_s=max(0.0, (self._last_at - plan.started_at).total_seconds() - self._paused_s),
            suites=plan.suites,
            archs=tuple(by_arch),
            kernels=kernels,
            settings=plan.settings,
            request=plan.request,
            counts=count_verdicts(results),
            by_suite=tuple(_tallies(results)),
            paths=tuple(with_paired_speeds(paths, comparison)),
            failure_groups=group_failures(results),
            findings=findings,
            unexplained_groups=group_failures(result for result in results if not result.finding),
            hunt=hunt,
            qualification=qualified if plan.request.qualify else None,
            gaps=gaps,
            caveats=tuple(filter(None, (*idle.values(), *doubts, unjudged, uncompared))),
            closest_passes=closest_passes(results),
            notices=tuple(dict.fromkeys([*self._notices, *remarks(plan, self._ledger, simulated), *map(str, cliffs)])),
            devices=tuple(sorted(devices, key=lambda device: (device.arch, device.id))),
            results=results,
        )

    def _comparison(self) -> Comparison | None:
        if (plan := self._plan).baseline is None:
            return compare_builds(plan, self._ledger)
        new = readings_of(plan, self._ledger, self._ledger.planned)
        return compare(plan.baseline, new, plan.request.threshold, new_is_partial=plan.request.is_partial)

    def _result(self, planned: PlannedCase, arch: str, kernel: str, simulated: bool) -> Result:
        case = planned.case
        why_unrun = self._abandoned.get((arch, case.case_id), self._why_unrun(arch))
        return Result(
            case_id=case.case_id,
            name=planned.name,
            label=case.label,
            case=case.listing(planned.name),
            source=planned.source,
            suites=planned.suites,
            arch=arch,
            kernel=kernel,
            simulated=simulated,
            calls=planned.hints.calls,
            **judged(arch, planned, kernel, self._ledger, why_unrun),
        )

    def _why_unrun(self, arch: str) -> str:
        ending = (
            "no usable device was left"
            if self._has_finished
            else "the journal ends early: the run was killed, or goes on"
        )
        if self.is_damaged and self._has_finished:
            ending = "its result may have been on a damaged line"
        return self._unavailable.get(arch, self._stopped.reason if self._stopped else ending)

    def _gap(self, arch: str, results: list[Result]) -> str | None:
        """Return why the arch's results are incomplete, if they are."""
        if unrun := [result.reason for result in results if result.verdict == Verdict.NOT_RUN]:
            return f"{count_of(len(unrun), 'case')} did not run: {Counter(unrun).most_common(1)[0][0]}"
        if any(result.verdict.has_run for result in results):
            if self._plan.compares and (not self._has_finished or arch in self._unavailable):
                return f"some cases that seemed slower may not have been timed again: {self._why_unrun(arch)}"
            return None
        if not self._plan.suites and arch in self._ledger.hunts:
            return None
        if arch in self._unavailable:
            return f"nothing ran: {self._unavailable[arch]}"
        if not self._plan.suites:
            return None
        if not results:
            return "nothing ran: the suites have no case for this arch"
        commonest = Counter(result.reason for result in results).most_common(1)[0][0]
        return f"nothing ran: every case is unsupported, most often because: {commonest}"

    def _unqualified(self, arch: ArchPlan, qualified: Sequence[Qualification]) -> str | None:
        """Return why the arch's qualification is incomplete, if it is."""
        if not self._plan.request.qualify:
            return None
        excluded = sum(d.arch == arch.arch and self._plan.request.excludes(d) for d in self._ledger.devices.values())
        judged_devices = sum(one.arch == arch.arch and one.verdict != "incomplete" for one in qualified)
        expected = max(arch.devices - excluded, sum(one.arch == arch.arch for one in qualified))
        if judged_devices < expected:
            return f"only {judged_devices} of {count_of(expected, 'device')} ran the whole suite"
        return None if self._has_finished or not self._plan.request.soak else "the soak was cut short"

    def _left_out(self) -> Iterator[LeftOut]:
        for arch, cases in self._ledger.planned.items() if self._plan.request.budget else ():
            for planned in cases:
                if self._ledger.is_left_out(arch, planned):
                    case, calls = planned.case, planned.hints.calls
                    yield LeftOut(case_id=case.case_id, name=planned.name, label=case.label, arch=arch, calls=calls)

    def _exit_code(
        self,
        results: Sequence[Result],
        gaps: dict[str, str],
        qualified: Sequence[Qualification],
        comparison: Comparison | None,
        hunt: Hunt | None,
    ) -> ExitCode:
        if self._stopped and self._stopped.by_signal:
            return ExitCode.INTERRUPTED
        if any(result.verdict.is_failure for result in results) or any(one.is_bad for one in qualified):
            return ExitCode.FAILED
        if hunt and hunt.failed:
            return ExitCode.FAILED
        if comparison and comparison.exit_code:
            return comparison.exit_code
        return ExitCode.INCOMPLETE if gaps or not (results or hunt) else ExitCode.PASSED


def _tallies(results: Iterable[Result]) -> Iterator[SuiteCounts]:
    groups: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in results:
        for suite in result.suites:
            groups[suite, result.arch, result.kernel].append(result)
    for (suite, arch, kernel), members in sorted(groups.items()):
        yield SuiteCounts(suite=suite, arch=arch, kernel=kernel, counts=count_verdicts(members))
