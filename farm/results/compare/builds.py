"""Compares a run's later builds with its first, for the summary of a run with several `--build`.

Each kernel's first build plays the base run of `changes.py`. The speeds are judged by `paired.py`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from farm.gemm.archs import CPU
from farm.kernels.builds import PYTHON, should_load_other_files
from farm.kernels.spec import Build, KernelSpec
from farm.record.attempt import Verdict
from farm.record.fleet import Device
from farm.record.ledger import Ledger
from farm.record.plan import Plan, PlannedCase
from farm.record.readings import Key
from farm.results.compare.changes import compare_judged
from farm.results.compare.libraries import library_changes
from farm.results.compare.likeness import environment_changes
from farm.results.compare.paired import Bout, bouts_of, judge_bouts, noise_of
from farm.results.compare.readings import readings_of
from farm.results.compare.speed import Judgement
from farm.results.compare.types import CaseChange, Comparison, EnvironmentChange

_SAME_FILES = "loaded the same library files"
_ITSELF = "so this may compare a build with itself"


class Rivals:
    """This gives the timings of one arch's builds to the scheduler and to the summary, so that both judge alike."""

    def __init__(self, plan: Plan, ledger: Ledger, arch: str) -> None:
        self._plan, self._ledger, self._arch = plan, ledger, arch
        self.pairs = [(base.name, new.name) for base, new in plan.rivals]
        self._cases = len(self.pairs) * sum(one.hints.timed for cases in ledger.planned.values() for one in cases)

    def bouts(self, planned: PlannedCase, base: str, new: str) -> list[Bout] | None:
        """Return the case's bouts, or None unless both builds got it right, on the same path, and timed it."""
        attempts = [self._ledger.deciding(self._arch, planned, kernel) for kernel in (base, new)]
        outcomes = [one.outcome for one in attempts if one and one.outcome.verdict == Verdict.PASSED]
        fell_back = [bool(one.trace and one.trace.fell_back) for one in outcomes if one.timing]
        if fell_back not in ([True, True], [False, False]):
            return None
        return bouts_of(self._ledger, self._arch, planned.case.case_id, base, new)

    def judge(self, bouts: Sequence[Bout]) -> Judgement:
        on_cpu, threshold = self._arch == CPU or self._plan.simulated, self._plan.request.threshold
        return judge_bouts(bouts, threshold_percent=threshold, cases=self._cases, on_cpu=on_cpu, noise=self._noise)

    @cached_property
    def _noise(self) -> float:
        return noise_of(
            bouts_of(self._ledger, arch, case_id, *pair)
            for (arch, case_id), groups in self._ledger.side_by_side.items()
            if arch == self._arch and len(groups) > 1
            for pair in self.pairs
        )


def compare_builds(plan: Plan, ledger: Ledger) -> Comparison | None:
    if not (plan.rivals and plan.suites):
        return None
    whole = readings_of(plan, ledger, ledger.planned)
    own = {one.key: one for one in whole.results}
    base_of = {new.name: base.name for base, new in plan.rivals}
    later = tuple(one for one in whole.results if one.kernel in base_of)
    first = tuple(
        own[one.arch, base_of[one.kernel], one.case_id].model_copy(update={"kernel": one.kernel}) for one in later
    )
    before, after = (whole.model_copy(update={"results": side}) for side in (first, later))
    comparison = compare_judged(before, after, dict(_speeds(plan, ledger)), plan.request.threshold)
    places = [(arch, base, new) for arch in ledger.planned for base, new in plan.rivals]
    warnings = [warning for place in places if (warning := _same_files(ledger, *place))]
    return comparison.model_copy(
        update={
            "base_build": plan.rivals[0][0].build.name,
            "environment": tuple(change for place in places for change in _environment(ledger, *place)),
            "notices": (*warnings, *comparison.notices),
            "results": tuple(_with_bits(one, ledger, base_of[one.kernel]) for one in comparison.results),
        }
    )


def doubts_about_builds(comparison: Comparison) -> list[str]:
    """Return the notices that say that a build did not load the libraries that it was meant to."""
    return [notice for notice in comparison.notices if notice.endswith(_ITSELF)]


def _speeds(plan: Plan, ledger: Ledger) -> Iterator[tuple[Key, Judgement]]:
    for arch, cases in ledger.planned.items():
        rivals = Rivals(plan, ledger, arch)
        for base, new in rivals.pairs:
            for planned in cases:
                if bouts := rivals.bouts(planned, base, new):
                    yield (arch, new, planned.case.case_id), rivals.judge(bouts)


def _with_bits(change: CaseChange, ledger: Ledger, base: str) -> CaseChange:
    """Say whether the builds gave other bits, if both are right, got the same inputs, and agree with themselves."""
    attempts = [one for group in ledger.side_by_side.get((change.arch, change.case_id), ()) for one in group]
    if not change.base_verdict == change.new_verdict == Verdict.PASSED:
        return change
    sides = [[one.outcome for one in attempts if one.kernel == kernel] for kernel in (base, change.kernel)]
    if any(one.validation is not None and one.validation.deterministic is False for side in sides for one in side):
        return change
    match [list({one.fingerprint for one in side if one.fingerprint}) for side in sides]:
        case [[before], [after]] if before.inputs == after.inputs:
            return change.model_copy(update={"bits_changed": before.output != after.output})
    return change


def _environment(ledger: Ledger, arch: str, base: KernelSpec, new: KernelSpec) -> Iterator[EnvironmentChange]:
    changes = environment_changes(*(_devices_under(ledger, arch, kernel) for kernel in (base, new)))
    yield from (change.model_copy(update={"kernel": new.name}) for change in changes)
    yield from library_changes(arch, new.name, *(ledger.libraries[arch, kernel.name] for kernel in (base, new)))


def _devices_under(ledger: Ledger, arch: str, kernel: KernelSpec) -> Iterable[Device]:
    """Return the devices as the kernel's children found them, with the build's own settings among their switches."""
    attempts = (one for planned in ledger.planned[arch] for one in ledger.attempts(arch, planned, kernel.name))
    devices = map(ledger.device_of, {one.device: one for one in attempts}.values())
    return [one.model_copy(update={"switches": one.switches | _settings_of(kernel.build)}) for one in devices]


def _settings_of(build: Build) -> dict[str, str]:
    return build.environment | ({f"{PYTHON} program": build.python} if build.python else {})


def _same_files(ledger: Ledger, arch: str, base: KernelSpec, new: KernelSpec) -> str | None:
    before, after = ({one.id for one in ledger.libraries[arch, kernel.name]} for kernel in (base, new))
    if not before or before != after:
        return None
    sentence = f"{base.name} and {new.name} {_SAME_FILES} on {arch}"
    return f"{sentence}, {_ITSELF}" if should_load_other_files(base.build, new.build) else sentence
