"""Replays a journal into a summary: a verdict for everything planned, and the exit code.

It starts from the plan, not from the attempts, so whatever left no trace is `not_run`, never absent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from farm.analysis.kernels import coverage, with_agreement
from farm.model.attempt import Attempt, Verdict
from farm.model.errors import ExitCode
from farm.model.events import (
    ArchUnavailable,
    Attempted,
    CaseAbandoned,
    DeviceLost,
    DeviceReady,
    Event,
    Notice,
    Stopped,
)
from farm.model.fleet import Device
from farm.model.plan import Plan, PlannedCase
from farm.model.summary import Result, Summary, Tally, count_verdicts
from farm.model.text import count_of


def summarise(plan: Plan, events: Iterable[Event]) -> Summary:
    replay = _Replay(plan)
    for event in events:
        replay.take(event)
    return replay.summary()


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._last_at = plan.started_at
        self._attempts: dict[tuple[str, str, str], Attempt] = {}
        self._devices: dict[str, Device] = {}
        self._unavailable: dict[str, str] = {}
        self._abandoned: dict[tuple[str, str], str] = {}
        self._notices: list[str] = []
        self._stopped: Stopped | None = None

    def take(self, event: Event) -> None:
        self._last_at = event.at
        match event:
            case Attempted():
                for attempt in event.attempts:
                    key = (attempt.arch, attempt.case_id, attempt.kernel)
                    earlier = self._attempts.get(key)
                    if not (earlier and earlier.outcome.verdict.is_failure):  # nothing erases a failure
                        self._attempts[key] = attempt
            case DeviceReady(device=device):
                self._devices[device.id] = device
                if claim := device.switches.get("HSA_OVERRIDE_GFX_VERSION"):
                    self._notices.append(
                        f"{device.host} sets HSA_OVERRIDE_GFX_VERSION={claim}: its cards may not be {device.arch}"
                    )
            case DeviceLost():
                self._notices.append(f"{event.arch}: lost a device ({event.where}): {event.reason}")
            case ArchUnavailable():
                self._unavailable[event.arch] = event.reason
            case CaseAbandoned():
                self._abandoned[event.arch, event.case_id] = event.reason
            case Notice():
                self._notices.append(event.message)
            case Stopped():
                self._stopped = event

    def summary(self) -> Summary:
        plan = self._plan
        simulated = plan.simulated or any(device.simulated for device in self._devices.values())
        kernels = tuple(kernel.name for kernel in plan.kernels)
        by_arch = {
            arch.arch: [
                result
                for planned in arch.cases
                for result in with_agreement([self._result(planned, arch.arch, name, simulated) for name in kernels])
            ]
            for arch in plan.archs
        }
        results = tuple(result for arch_results in by_arch.values() for result in arch_results)
        gaps = {arch: gap for arch, of_arch in by_arch.items() if (gap := self._gap(arch, of_arch))}
        return Summary(
            run_id=plan.run_id,
            farm_version=plan.farm_version,
            simulated=simulated,
            exit_code=self._exit_code(results, gaps),
            started_at=plan.started_at,
            finished_at=self._last_at,
            suites=plan.suites,
            archs=tuple(by_arch),
            kernels=kernels,
            settings=plan.settings,
            counts=count_verdicts(results),
            by_suite=tuple(_tallies(results)),
            paths=tuple(path for arch, found in by_arch.items() for path in coverage(arch, kernels, found)),
            gaps=gaps,
            notices=tuple(dict.fromkeys(self._notices)),
            devices=tuple(sorted(self._devices.values(), key=lambda device: (device.arch, device.id))),
            results=results,
        )

    def _result(self, planned: PlannedCase, arch: str, kernel: str, simulated: bool) -> Result:
        case = planned.case
        unrun = Result(
            case_id=case.case_id,
            name=planned.name,
            label=case.label,
            case=case.listing(planned.name),
            source=planned.source,
            suites=planned.suites,
            arch=arch,
            kernel=kernel,
            simulated=simulated,
            verdict=Verdict.UNSUPPORTED if kernel in planned.unsupported else Verdict.NOT_RUN,
            reason=planned.unsupported.get(kernel)
            or self._abandoned.get((arch, case.case_id))
            or self._why_unrun(arch),
        )
        if (attempt := self._attempts.get((arch, case.case_id, kernel))) is None:
            return unrun
        outcome = attempt.outcome
        time_s = outcome.timing.median_s if outcome.timing else None
        return unrun.model_copy(
            update={
                **dict(outcome),
                "device": attempt.device,
                "duration_s": attempt.duration_s,
                "blame": "unknown" if outcome.verdict.is_failure else None,
                "time_s": time_s,
                "tflops": case.flops / time_s / 1e12 if time_s else None,
            }
        )

    def _why_unrun(self, arch: str) -> str:
        stop = self._stopped.reason if self._stopped else "the journal ends early: the run was killed, or goes on"
        return self._unavailable.get(arch, stop)

    def _gap(self, arch: str, results: list[Result]) -> str | None:
        if unrun := [result.reason for result in results if result.verdict == Verdict.NOT_RUN]:
            return f"{count_of(len(unrun), 'case')} did not run: {Counter(unrun).most_common(1)[0][0]}"
        if any(result.verdict.has_run for result in results):
            return None
        if arch in self._unavailable:
            return f"nothing ran: {self._unavailable[arch]}"
        if not results:
            return "nothing ran: the suites have no case for this arch"
        commonest = Counter(result.reason for result in results).most_common(1)[0][0]
        return f"nothing ran: every case is unsupported, most often because: {commonest}"

    def _exit_code(self, results: tuple[Result, ...], gaps: dict[str, str]) -> ExitCode:
        if self._stopped and self._stopped.by_signal:
            return ExitCode.INTERRUPTED
        if any(result.verdict.is_failure for result in results):
            return ExitCode.FAILED
        return ExitCode.INCOMPLETE if gaps or not results else ExitCode.PASSED


def _tallies(results: Iterable[Result]) -> Iterator[Tally]:
    groups: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in results:
        for suite in result.suites:
            groups[suite, result.arch, result.kernel].append(result)
    for (suite, arch, kernel), members in sorted(groups.items()):
        yield Tally(suite=suite, arch=arch, kernel=kernel, counts=count_verdicts(members))
