"""Holds the wording that the console, summary.md and report.html share, so that they never disagree."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from farm.base.errors import ExitCode
from farm.base.text import count_of, duration_text, time_text, title_of
from farm.gemm.features import features_not_taken
from farm.kernels.c.library import LIBRARY_NAME
from farm.kernels.spec import without_build
from farm.record.attempt import Verdict
from farm.report.findings.hunt import hunt_paths, hunt_text, replay_notes
from farm.results.compare.types import Change
from farm.results.summary.triage import symptom_with_numbers
from farm.results.summary.types import Counts, FailureGroup, PathCoverage, Result, Summary, Workload
from farm.store.runs import work_of

SIMULATED = "SIMULATED: CPUs stood in for the GPUs, so this run says nothing about real devices."
STATUS = {
    ExitCode.PASSED: "PASSED",
    ExitCode.FAILED: "FAILED",
    ExitCode.INCOMPLETE: "INCOMPLETE",
    ExitCode.INTERRUPTED: "INTERRUPTED",
}


WITH_CAVEATS = " WITH CAVEATS"
CLOSEST_TITLE = "Passing cases that came closest to their error bounds"
CLOSEST_HEADER = ("allowance used", "error / bound", "case", "id", "where")
COVERED_HEADER = "ran without fallback"
CLIFFS_TITLE = "Speed cliffs"
FELL_BACK_TITLE = "Fell back to another path"


def status_word(summary: Summary) -> str:
    return STATUS[summary.exit_code] + WITH_CAVEATS * bool(summary.passed and summary.caveats)


def closest_rows(summary: Summary) -> list[tuple[str, ...]]:
    return [
        (f"{one.allowance_used:.0%}", f"{one.error_over_bound:.3f}", one.title, one.case_id, f"{one.arch} {one.kernel}")
        for one in summary.closest_passes
    ]


def headline(summary: Summary) -> str:
    status = status_word(summary) + (" (simulated)" if summary.simulated else "")
    bad = sum(one.is_bad for one in summary.qualification or ())
    explains_results = summary.findings and any(result.finding for result in summary.results)
    findings = f"{count_of(len(summary.findings), 'finding')}; " if explains_results else ""
    findings += f"{count_of(bad, 'device')} wrong or slow; " if bad else ""
    regressions = len(summary.comparison.regressions) if summary.comparison else 0
    findings += f"{count_of(regressions, 'regression')}; " if regressions else ""
    left = f", {len(summary.left_out):,} left out" if summary.left_out else ""
    counts = summary.comparison.counts if summary.comparison else {}
    doubts = ", ".join(f"{counts[one]:,} {one}" for one in (Change.UNCLEAR, Change.INCOMPARABLE) if counts.get(one))
    base = base_text(summary)
    doubts = "".join(f"; {doubt}" for doubt in (*summary.caveats, doubts and f"against {base}, {doubts}") if doubt)
    took = f" in {duration_text(summary.duration_s)}"
    if summary.hunt and not summary.suites:
        return f"{status}: {hunt_text(summary, took)}{doubts}"
    hunt = f"; {hunt_text(summary)}" if summary.hunt else ""
    return f"{status}: {findings}{counts_text(summary.counts)}{left}{took}{hunt}{doubts}"


def base_text(summary: Summary) -> str:
    return summary.comparison.base_name if summary.comparison and summary.comparison.base_build else "the baseline"


def work_text(summary: Summary) -> str:
    return work_of(summary.suites, hunts=summary.hunt is not None)


def run_name(summary: Summary) -> str:
    tag = summary.request and summary.request.tag
    return f"{summary.run_id} ({tag})" if tag else summary.run_id


def workloads_to_show(summary: Summary) -> list[Workload]:
    """Leave out a later build's workload. The comparison has its total, from more timings than its results hold."""
    comparison = summary.comparison
    compared = {(one.arch, one.kernel) for one in comparison.totals} if comparison and comparison.base_build else ()
    return [one for one in summary.workload if (one.arch, one.kernel) not in compared]


def workload_title(workload: Workload) -> str:
    untimed = f", not counting {workload.calls_untimed:,} that were not timed" if workload.calls_untimed else ""
    where = f"{workload.arch} with {workload.kernel}"
    return f"Workload on {where}: {time_text(workload.total_s)} in {count_of(workload.calls, 'call')}{untimed}"


def costliest(workload: Workload) -> list[str]:
    return [
        f"{one.share:.0%}: {time_text(one.total_s)} in {count_of(one.calls, 'call')} of {one.title}"
        for one in workload.costliest
    ]


def gains_title(workload: Workload) -> str:
    roof = (
        "the roofline"
        if workload.roof == "peaks"
        else "the best rates of this run (farm knows no peaks for the device)"
    )
    gain = f"{time_text(workload.gain_s)}, or {workload.gain_s / workload.total_s:.0%}"
    return f"Most to gain on {workload.arch} with {workload.kernel}, against {roof}: up to {gain}"


def gains(workload: Workload) -> list[str]:
    return [
        f"{gain_s / workload.total_s:.0%}: {time_text(gain_s)} from {one.title}, at {one.roof_share:.0%} of its roof"
        for one in workload.most_to_gain
        if (gain_s := one.gain_s)
    ]


def left_out_title(summary: Summary) -> str:
    return f"Left out by --budget: {count_of(len(summary.left_out), 'case')}"


def left_out(summary: Summary) -> list[str]:
    return [f"{one.arch}: {title_of(one.name, one.label)}" for one in summary.left_out]


def counts_text(counts: Counts) -> str:
    parts = [f"{count:,} {verdict.replace('_', ' ')}" for verdict, count in counts.items() if count]
    return ", ".join(parts) or "no cases"


def verdicts_to_show(summary: Summary) -> list[Verdict]:
    return [verdict for verdict, count in summary.counts.items() if count or verdict == Verdict.PASSED]


def unsupported_reasons(results: Iterable[Result]) -> list[str]:
    """Return a line for each reason. The cases that were held back from one kernel share a line, which comes first."""
    reasons: Counter[str | None] = Counter()
    held_back: dict[str, list[list[str]]] = {}
    for result in (result for result in results if result.verdict == Verdict.UNSUPPORTED):
        if features := features_not_taken(result.reason):
            held_back.setdefault(result.kernel, []).append(features)
        else:
            reasons[result.reason] += 1
    lines = [_held_back_line(kernel, cases) for kernel, cases in held_back.items()]
    return lines + [f"{count_of(count, 'case')}: {reason}" for reason, count in reasons.most_common()]


def _held_back_line(kernel: str, features_of_cases: list[list[str]]) -> str:
    names = sorted({name for features in features_of_cases for name in features})
    advice = f"add {json.dumps(names)} to its @farm.declare(takes=...)"
    if LIBRARY_NAME.fullmatch(without_build(kernel).rpartition(":")[0]):
        advice = f"add {' | '.join(f'FARM_TAKES_{name.upper()}' for name in names)} to its FARM_DECLARE"
    return (
        f"{count_of(len(features_of_cases), 'case')} held back from {kernel}: to run them, "
        f"{advice}, or pass --takes {','.join(names)}"
    )


def fastest_by_dtype(results: Iterable[Result]) -> list[Result]:
    """Return the fastest result of each dtype. Composed cases are left out, since they time several PyTorch calls."""
    timed = [result for result in results if result.tflops and not result.composed]
    timed.sort(key=lambda result: result.tflops or 0)
    return list({result.case["dtype"]: result for result in timed}.values())


def speed_text(tflops: float | None) -> str:
    if tflops is None:
        return ""
    if tflops >= 0.9995:  # three digits of the next unit would round up to a thousand
        return f"{tflops:,.1f} TFLOP/s"
    return f"{tflops * 1e3:.3g} GFLOP/s" if tflops >= 0.9995e-3 else f"{tflops * 1e6:.3g} MFLOP/s"


def fallbacks(summary: Summary) -> list[str]:
    return [
        f"{count_of(count, 'case')} did not test {path.kernel} on {path.arch}: {reason}"
        for path in summary.paths
        for reason, count in path.fell_back.items()
    ]


def notes(summary: Summary) -> list[str]:
    varying = sum(
        result.validation is not None and result.validation.deterministic is False
        for result in summary.results
        if result.verdict == Verdict.PASSED
    )
    hunted = {(path.arch, path.kernel) for path in hunt_paths(summary) if path.tried}
    idle = [
        f"{path.kernel} ran nothing on {path.arch}, so this run says nothing about it"
        for path in summary.paths
        if not path.covered and not path.fell_back and path.arch not in summary.gaps
        if (path.arch, path.kernel) not in hunted
    ]
    launch_bound = sum(bool(result.timing and result.timing.launch_bound) for result in summary.results)
    starved = sum(bool(result.timing and result.timing.starved) for result in summary.results)
    emulated = sum(result.emulated and result.verdict == Verdict.PASSED for result in summary.results)
    remarks = (
        (emulated, "passed by emulation, for lack of a PyTorch call on a CPU, which says nothing about a library"),
        (
            launch_bound,
            "left the GPU waiting for the host (launch-bound), so the time shown is the cost of a launch; "
            "--graph also measures the GPU's time alone",
        ),
        (starved, "had to wait for CPU cores that other processes were using, so the time shown is unreliable"),
        (varying, "gave different results from launch to launch (non-deterministic), all within the error bound"),
    )
    counted = (f"{count_of(count, 'case')} {text}" for count, text in remarks if count)
    cliffs = set(map(str, summary.cliffs))  # they have a section of their own
    notices = (notice for notice in summary.notices if notice not in cliffs)
    return [*notices, *_calls_left_out(summary), *idle, *replay_notes(summary), *counted]


def _calls_left_out(summary: Summary) -> Iterator[str]:
    for arch in summary.archs:
        if calls := sum(one.calls or 0 for one in summary.left_out if one.arch == arch):
            yield f"the workload's time on {arch} lacks {count_of(calls, 'call')} of cases that --budget left out"


def relative_speed_header(summary: Summary) -> str:
    return f"speed relative to {summary.kernels[0]}"


def compares_builds_of_one_kernel(summary: Summary) -> bool:
    return summary.settings.compares_builds and len(set(map(without_build, summary.kernels))) == 1


def relative_speed_text(path: PathCoverage) -> str:
    if not path.relative_speed:
        return "not compared"
    return f"{path.relative_speed:.2f}x as fast on {count_of(path.cases_compared, 'case')}"


def group_title(group: FailureGroup, summary: Summary) -> str:
    kernel = ["with", group.kernel] if len(summary.kernels) > 1 else []
    where = " ".join(["/".join(group.dtypes), "/".join(group.layouts), "on", group.arch, *kernel])
    blame = f"{group.blame} {group.culprit}" if group.culprit else group.blame
    return f"{count_of(group.size, 'case')} failed ({where}); {_symptom_text(group, summary)}; blame: {blame}"


def _symptom_text(group: FailureGroup, summary: Summary) -> str:
    """Give a symptom with the smallest case's numbers. The group's own has an N for each, which reads as a size."""
    own = symptom_with_numbers(summary.smallest_of(group))
    return own if own == group.symptom or group.size == 1 else f"{own}, in the smallest"


def can_resume(summary: Summary) -> bool:
    wanted_s = (summary.request and summary.request.hunt) or 0
    has_hunting_left = any(path.arch in summary.gaps and path.duration_s < wanted_s for path in hunt_paths(summary))
    return bool(summary.devices and (summary.counts[Verdict.NOT_RUN] or has_hunting_left))


def repro_command(run: object, result: Result, summary: Summary) -> str:
    arch = ["--arch", result.arch] if len(summary.archs) > 1 else []
    kernel = ["--kernel", result.kernel] if len(summary.kernels) > 1 else []
    return shlex.join(["farm", "repro", str(run), result.case_id, *arch, *kernel])


def blame_text(result: Result) -> str:
    return f"{result.blame}{', intermittent' * result.intermittent}: {result.blame_reason}" if result.blame else ""


QUALIFICATION_HEADER = ("device", "arch", "verdict", "cases", "failed", "launches checked", "speed relative to peers")


def qualification_rows(summary: Summary) -> list[tuple[object, ...]]:
    """Return a row for each device that `farm qualify` tested. The devices that need attention come first."""
    return [
        (
            *(one.device, one.arch, one.verdict, one.cases_run, one.cases_failed, one.launches_checked),
            f"{one.relative_speed:.2f}x" if one.relative_speed else "not compared",
        )
        for one in sorted(summary.qualification or (), key=lambda one: one.verdict == "good")
    ]


def where_text(result: Result, summary: Summary) -> str:
    kernel = [result.kernel] if len(summary.kernels) > 1 else []
    return ", ".join([result.arch, *kernel, *([result.device] if result.device else [])])
