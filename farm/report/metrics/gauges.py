"""Turns a summary into Prometheus gauges, both for metrics.prom and for pushgateway.py to push."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import geometric_mean

from prometheus_client import generate_latest

from farm.base.errors import ExitCode
from farm.base.text import one_line
from farm.record.attempt import Verdict
from farm.report.findings.hunt import HUNT_VERDICTS, hunt_paths
from farm.report.metrics.devices import device_gauges
from farm.report.metrics.names import LAST_START, LAST_SUCCESS, Gauge, Group, labelled, registry_of, suite_labels
from farm.results.compare.types import CaseChange, Change, Comparison
from farm.results.summary.margins import closest_passes
from farm.results.summary.types import Result, Summary, count_verdicts

# In each group, only this many cases get series of their own: failures first, then regressions, then the largest.
MAX_CASES_WITH_SERIES = 1000
MAX_FINDINGS_WITH_SERIES = 20
_INFO_VERSIONS = ("farm", "torch", "rocm", "cuda", "hipblaslt", "rocblas", "cublas")


def gauges_by_group(summary: Summary) -> dict[Group, list[Gauge]]:
    groups = map(Group._make, product(suite_labels(summary.suites), summary.archs, summary.kernels))
    return {group: labelled(_gauges(summary, group), group, simulated=summary.simulated) for group in groups}


def render_metrics(summary: Summary) -> str:
    gauges = (gauge for of_group in gauges_by_group(summary).values() for gauge in of_group)
    return generate_latest(registry_of(gauges)).decode()


def _gauges(summary: Summary, group: Group) -> Iterator[Gauge]:
    results = [result for result in summary.results_of(group.arch, group.kernel) if group.suite in result.suites]
    ran = [result for result in results if result.verdict.has_run]
    changes = [
        change
        for change in (summary.comparison.results if summary.comparison else ())
        if (change.arch, change.kernel) == (group.arch, group.kernel) and group.suite in change.suites
    ]
    regressions = {change.case_id: change for change in changes if change.is_regression}
    counts = count_verdicts(results)
    for verdict, count in counts.items():
        yield Gauge("farm_cases", {"verdict": verdict.value}, count)
    yield Gauge("farm_cases_planned", {}, len(results))
    yield Gauge("farm_cases_finished", {}, len(results) - counts[Verdict.NOT_RUN])
    yield Gauge("farm_cases_covered", {}, sum(result.covers_its_path for result in ran))

    hunt = next((path for path in hunt_paths(summary) if (path.arch, path.kernel) == group[1:]), None)
    yield from (Gauge("farm_hunt_cases", {"verdict": word}, getattr(hunt, word)) for word in HUNT_VERDICTS if hunt)
    yield Gauge("farm_hunt_cases_shared", {}, _count_shared_failures(summary, group) if hunt else None)
    yield from _finding_gauges(summary, group, ran)

    has_run = bool(ran if summary.suites else hunt and hunt.tried)
    has_failed = any(result.verdict.is_failure for result in ran) or bool(hunt and hunt.failed)
    is_right = has_run and not counts[Verdict.NOT_RUN] and not has_failed
    success = is_right and not regressions and not _is_red_beyond_its_cases(summary, group.arch)
    yield Gauge("farm_run_success", {}, success)
    yield Gauge("farm_run_duration_seconds", {}, summary.duration_s)
    yield Gauge(LAST_START, {}, summary.started_at.timestamp())
    yield Gauge("farm_last_completion_timestamp_seconds", {}, summary.finished_at.timestamp())
    yield Gauge(LAST_SUCCESS, {}, summary.finished_at.timestamp() if success else None)

    yield from _setup_gauges(summary, group.arch, group.kernel, ran)
    yield from device_gauges(summary, group.arch, ran)
    yield from _dtype_gauges(ran)
    yield from _closest_pass_gauges(ran)
    if summary.comparison:  # without a baseline, "0 regressions" would be a claim that nothing backs
        yield from _comparison_gauges(summary.comparison, group, changes)
    yield from _capped_case_gauges(ran, regressions)


def _finding_gauges(summary: Summary, group: Group, ran: Sequence[Result]) -> Iterator[Gauge]:
    """Yield the gauges of the findings that explain a failure of the group's suite or of the hunt."""
    explained = Counter(result.finding for result in ran)
    own = (one for one in summary.findings if one.kernel == group.kernel and group.arch in one.archs)
    findings = [one for one in own if explained[one.number] or one.hunted]
    yield Gauge("farm_findings", {}, len(findings))
    for one in findings[:MAX_FINDINGS_WITH_SERIES]:
        words = {"smallest": one.result.label, "trigger": one.trigger, "cause": one.cause or ""}
        labels = {"finding": str(one.number)} | {key: one_line(text, limit=200) for key, text in words.items()}
        yield Gauge("farm_finding_cases", labels, explained[one.number] + one.hunted)


def _count_shared_failures(summary: Summary, group: Group) -> int:
    """Count the hunt's failures whose finding also fails a case of the suites. A hunt replays each earlier finding."""
    numbers = {one.finding for one in summary.failures if (one.arch, one.kernel) == (group.arch, group.kernel)}
    return sum(one.hunted for one in summary.findings if one.number in numbers)


def _closest_pass_gauges(ran: Sequence[Result]) -> Iterator[Gauge]:
    results = {result.case_id: result for result in ran}
    for close in closest_passes(ran):
        result = results[close.case_id]
        yield Gauge("farm_case_allowance_used_ratio", _case_labels(result, result.case["dtype"]), close.allowance_used)


def _is_red_beyond_its_cases(summary: Summary, arch: str) -> bool:
    """Return whether something other than a group's own cases keeps it from being a success."""
    if any(one.is_bad and one.arch == arch for one in summary.qualification or ()):
        return True
    # Cases left unrun count against their own suite and kernel, and any other gap against the whole arch.
    if arch in summary.gaps:
        has_unrun = any(one.verdict == Verdict.NOT_RUN and one.arch == arch for one in summary.results)
        if summary.qualification is not None or not has_unrun:
            return True
    # A run is incomplete without a gap on any arch if nothing was comparable, or if its results could not be written.
    return summary.exit_code == ExitCode.INTERRUPTED or (summary.exit_code == ExitCode.INCOMPLETE and not summary.gaps)


def _setup_gauges(summary: Summary, arch: str, kernel: str, ran: Sequence[Result]) -> Iterator[Gauge]:
    used = {result.device for result in ran}
    used |= {device.id for device in summary.devices if summary.hunt and device.arch == arch}  # a hunt fills them all
    used |= {one.device for one in summary.qualification or () if one.arch == arch and one.cases_run}
    yield Gauge("farm_devices", {}, len(used))
    # A device has the versions of only one of the builds that ran on it.
    paths = (path for path in summary.paths if (path.arch, path.kernel) == (arch, kernel))
    own = {name: found[0] for path in paths for name, found in path.versions.items() if len(found) == 1}
    setups = {
        tuple(map(one_line, (device.model, *((device.versions | own).get(name, "") for name in _INFO_VERSIONS))))
        for device in summary.devices
        if device.id in used
    }
    for setup in sorted(setups):
        yield Gauge("farm_run_info", dict(zip(("model", *_INFO_VERSIONS), setup, strict=True)), 1)


def _dtype_gauges(ran: Sequence[Result]) -> Iterator[Gauge]:
    """Yield the gauges of each dtype. They count every passing case, even those that get no series of their own."""
    passed: dict[str, list[Result]] = defaultdict(list)
    for result in ran:
        if result.verdict == Verdict.PASSED:
            passed[result.case["dtype"]].append(result)
    for dtype, results in sorted(passed.items()):
        labels = {"dtype": dtype}
        if speeds := [result.tflops * 1e12 for result in results if result.tflops]:
            yield Gauge("farm_best_flops_per_second", labels, max(speeds))
            yield Gauge("farm_mean_flops_per_second", labels, geometric_mean(speeds))
        errors = (result.validation.error_over_bound for result in results if result.validation is not None)
        yield Gauge("farm_worst_error_over_bound_ratio", labels, max(errors, default=None))


def _comparison_gauges(comparison: Comparison, group: Group, changes: Sequence[CaseChange]) -> Iterator[Gauge]:
    counts = Counter(one.change for one in changes)
    for change in Change:
        yield Gauge("farm_changes", {"change": change.value}, counts[change])
    yield Gauge("farm_regressions", {}, sum(one.is_regression for one in changes))
    for mean in comparison.means:
        if mean.by == "suite" and (mean.name, mean.arch, mean.kernel) == group:
            yield Gauge("farm_time_over_baseline_ratio", {}, mean.ratio)


def _capped_case_gauges(ran: Sequence[Result], regressions: dict[str, CaseChange]) -> Iterator[Gauge]:
    results = {result.case_id: result for result in ran}

    def rank(case_id: str) -> tuple[bool, bool, bool, int, str]:
        result = results.get(case_id)  # a case that can no longer run is a regression with no result
        # We rank by size. Ranking by measured time would move cases in and out of the cap from night to night.
        work = math.prod(int(result.case[size]) for size in ("m", "n", "k", "batch")) if result else 0
        is_failure, is_timed = bool(result and result.verdict.is_failure), bool(result and result.time_s)
        return not is_failure, case_id not in regressions, not is_timed, -work, case_id

    case_ids = sorted(results.keys() | regressions.keys(), key=rank)
    yield Gauge("farm_cases_without_series", {}, len(case_ids[MAX_CASES_WITH_SERIES:]))
    for case_id in case_ids[:MAX_CASES_WITH_SERIES]:
        if result := results.get(case_id):
            yield from _result_gauges(result)
        if change := regressions.get(case_id):
            labels = _case_labels(change, change.dtype)
            yield Gauge("farm_case_regressed", labels | {"change": change.change.value}, 1)
            yield Gauge("farm_case_time_over_baseline_ratio", labels, change.ratio)


def _case_labels(case: Result | CaseChange, dtype: str) -> dict[str, str]:
    name, shape = (one_line(text, limit=100) for text in (case.name, case.label))
    return {"case_id": case.case_id, "name": name, "shape": shape, "dtype": dtype}


def _result_gauges(result: Result) -> Iterator[Gauge]:
    labels = _case_labels(result, result.case["dtype"])
    if result.verdict.is_failure:
        yield Gauge("farm_case_failed", labels | {"verdict": result.verdict.value}, 1)
    yield Gauge("farm_case_time_seconds", labels, result.time_s)
    yield Gauge("farm_case_flops_per_second", labels, result.tflops and result.tflops * 1e12)
    yield Gauge("farm_case_bytes_per_second", labels, result.gbps and result.gbps * 1e9)
    yield Gauge("farm_case_roofline_ratio", labels, result.roofline_share)
    if result.validation is not None:
        yield Gauge("farm_case_error_over_bound_ratio", labels, result.validation.error_over_bound)
