"""Works out, from how an attempt failed, which of farm's checks its script must repeat. The script omits the others."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from farm.child.check.planting import ProbeKind, probes_for
from farm.gemm.operand import INPUT_NAMES, Role
from farm.record.attempt import Verdict
from farm.record.validation import ValidationReport
from farm.repro.subject import Subject

# The simpler bound is under three times as wide as farm's own, so it shows any error beyond this many bounds.
_GROSS = 4
_LATER_CHECKS = {"repeat", "timed", "last_timed", "graph"}
_LAUNCHES_PER_FAILURE = 5  # this many times the launches that one failure took miss it once in 150 runs
_MIN_LAUNCHES, _QUICK_LAUNCHES, _QUICK_FLOPS = 50, 1000, 1e8
_SPEED_LIMIT = re.compile(r"TFLOP/s is (?:under its floor of|impossible where the peak is) ([\d,.e+-]+)")


@dataclass(frozen=True)
class Needs:
    launches: int = 1
    judges_values: bool = False
    is_marginal: bool = False  # only farm's own bound shows the error
    judges_lean: bool = False
    probe: ProbeKind | None = None  # whose planted inputs take the place of the case's own
    # A launch on other inputs comes first. These have zeros in one line of each input, or everywhere.
    earlier_zeros: Literal["line", "all"] | None = None
    has_poison: bool = False
    has_guard_pages: bool = False
    watches_output: bool = False
    watched_inputs: tuple[Role, ...] = ()
    replays_a_graph: bool = False
    catches_error: bool = False
    outlives_kernel: bool = False
    speed_limit_tflops: float | None = None


def needs_of(subject: Subject) -> Needs:
    outcome, checks = subject.outcome, subject.settings.checks
    if outcome.validation is not None and (limit := _SPEED_LIMIT.search(outcome.reason or "")):
        return Needs(launches=_MIN_LAUNCHES, speed_limit_tflops=float(limit[1].replace(",", "")))
    if outcome.verdict in (Verdict.ERROR, Verdict.CRASHED, Verdict.TIMEOUT):
        # Nothing records which launch it was, except for a traceback.
        was_first = bool(re.search(r"in (_probe|_first_launch)$", outcome.log or "", re.MULTILINE))
        return Needs(
            launches=_launches(subject, 1 + checks.repeat, was_first=was_first),
            has_guard_pages=checks.guard_pages and not subject.on_gpu and outcome.verdict == Verdict.CRASHED,
            catches_error=outcome.verdict == Verdict.ERROR,
            outlives_kernel=outcome.verdict != Verdict.ERROR,
        )
    if outcome.validation is None or outcome.validation.passed:
        return Needs(judges_values=True, is_marginal=True)
    return _of_mismatch(subject, outcome.validation)


def _of_mismatch(subject: Subject, report: ValidationReport) -> Needs:
    violations, reason = report.guard_violations, report.reason or ""
    # A stray write ends the checks, so it came late if any of these had begun.
    was_first = _LATER_CHECKS.isdisjoint(report.checks if violations else report.failed_checks)
    is_spoilt = bool(report.got and report.got.not_finite) and not subject.problem.case.has_extreme_inputs
    needs = Needs(
        launches=_launches(subject, report.launches, was_first=was_first),
        judges_values=bool(report.launch) or not violations,
        is_marginal=report.error_over_bound < _GROSS,
        judges_lean=subject.problem.is_requantized and "rounding is biased" in reason,
        has_poison=bool(violations or report.stray_reads)
        or (is_spoilt and "never written" not in reason and "reads C although" not in reason),
        watches_output=any(one.startswith("wrote") for one in violations),
        watched_inputs=tuple(
            role for role, name in INPUT_NAMES.items() if any(f"modified {name}," in one for one in violations)
        ),
        replays_a_graph="graph" in report.failed_checks,
    )
    if "returns an earlier answer" in reason:
        return replace(needs, earlier_zeros="line")
    if "probe" in (report.launch or "") and (kinds := probes_for(subject.problem)):
        # After the probe that failed, the kernel was launched once more, on the case's own inputs.
        return replace(needs, probe=kinds[min(len(kinds) - 1, max(0, report.launches - 2))], is_marginal=True)
    # A kernel that passed the probe, and then failed at once, may have kept something of the probe's inputs.
    passed_probe = "probe" in report.checks and "probe" not in report.failed_checks
    is_explained = needs.is_marginal or needs.has_poison or subject.problem.case.has_extreme_inputs
    may_be_stale = passed_probe and was_first and not is_explained and subject.tries_per_failure == 1
    return replace(needs, earlier_zeros="all") if may_be_stale else needs


def _launches(subject: Subject, per_attempt: int, *, was_first: bool) -> int:
    if was_first and subject.tries_per_failure == 1:
        return 1
    least = _QUICK_LAUNCHES if subject.problem.case.flops < _QUICK_FLOPS else _MIN_LAUNCHES
    if subject.outcome.verdict == Verdict.TIMEOUT and subject.tries_per_failure == 1:
        least = 1  # the kernel may be slow, too
    return max(least, math.ceil(_LAUNCHES_PER_FAILURE * per_attempt * subject.tries_per_failure))
