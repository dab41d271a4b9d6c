"""Turns a run's attempts into `Readings`, which are one side of a comparison in `compare.changes`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from farm.record.attempt import Verdict
from farm.record.events import Event
from farm.record.ledger import Ledger
from farm.record.libraries import LoadedLibraries
from farm.record.likeness import Likeness
from farm.record.plan import Plan, PlannedCase
from farm.record.readings import Measure, Reading, Readings
from farm.results.compare.likeness import likeness


def replay_readings(plan: Plan, events: Iterable[Event]) -> Readings:
    ledger = Ledger(plan)
    for event in events:
        ledger.take(event)
    return readings_of(plan, ledger, ledger.planned)


def readings_of(plan: Plan, ledger: Ledger, cases_by_arch: Mapping[str, Iterable[PlannedCase]]) -> Readings:
    """Return a reading for each of these cases and each kernel, except for the cases that `--budget` dropped."""
    return Readings(
        run_id=plan.run_id,
        simulated=plan.simulated or any(device.simulated for device in ledger.devices.values()),
        baseline_run_id=plan.baseline.run_id if plan.baseline else None,
        devices=tuple(ledger.devices.values()),
        libraries=tuple(
            LoadedLibraries(arch=arch, kernel=kernel, libraries=tuple(libraries))
            for (arch, kernel), libraries in ledger.libraries.items()
        ),
        results=tuple(
            _reading(plan, arch, planned, kernel.name, ledger)
            for arch, cases in cases_by_arch.items()
            for planned in cases
            if not ledger.is_left_out(arch, planned)
            for kernel in plan.kernels
        ),
    )


def _reading(plan: Plan, arch: str, planned: PlannedCase, kernel: str, ledger: Ledger) -> Reading:
    case, reason = planned.case, planned.unsupported.get(kernel)
    unrun = Reading(
        case_id=case.case_id,
        name=planned.name,
        label=case.label,
        suites=planned.suites,
        dtype=case.dtype,
        arch=arch,
        kernel=kernel,
        verdict=Verdict.UNSUPPORTED if reason else Verdict.NOT_RUN,
        reason=reason,
        calls=planned.hints.calls,
    )
    if (attempt := ledger.deciding(arch, planned, kernel)) is None:
        return unrun
    outcome, settings = attempt.outcome, plan.settings.timing
    update = {
        "verdict": ledger.verdict(planned, attempt),
        "reason": outcome.reason,
        "fell_back": outcome.trace and outcome.trace.fell_back,
        "device_kernels": outcome.trace.device_kernels if outcome.trace else (),
        "duration_s": attempt.duration_s,
    }
    if outcome.timing is None or settings is None:
        return unrun.model_copy(update=update)
    groups: dict[Likeness, list[Measure]] = defaultdict(list)
    for one in (attempt, *(other for other in ledger.attempts(arch, planned, kernel) if other is not attempt)):
        device, timing = ledger.devices[one.device], one.outcome.timing
        if timing and (one is attempt or not (one.is_for_a_cliff or ledger.blame_on(device))):
            groups[likeness(device, settings, timing)].append(Measure.of(timing, one.device))
    # A retimed case may have moved to the baseline's model of device, and then only those timings count.
    like = list(groups)[-1 if any(one.is_retiming for one in ledger.attempts(arch, planned, kernel)) else 0]
    return unrun.model_copy(update=update | {"likeness": like, "measures": tuple(groups[like])})
