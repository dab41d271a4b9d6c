"""Renders a run as summary.md, and a comparison for `farm compare --markdown`, to suit a CI page or a chat message."""

from collections.abc import Iterator
from itertools import groupby

from farm.base.text import size_text
from farm.report import comparison as changes
from farm.report import wording
from farm.report.acceptances import ACCEPTANCES_TITLE, acceptance_lines
from farm.report.findings.hunt import HUNT_HEADER, hunt_rows
from farm.report.findings.wording import cause_of, groups_title, unexplained_groups, upstream_path, worded_findings
from farm.report.markup import MAX_ROWS, bullets, document, escaped, table, verbatim
from farm.report.profiling import counter_notes
from farm.results.compare.types import Comparison
from farm.results.summary.types import Result, Summary

_MAX_EXPLAINED = 5
_MAX_FINDINGS_IN_FULL = 25


def render_markdown(summary: Summary) -> str:
    return document(_blocks(summary))


def render_comparison_markdown(comparison: Comparison) -> str:
    blocks = [f"# {escaped(changes.headline(comparison))}", *_comparison_blocks(comparison)]
    return document(blocks)


def _comparison_blocks(comparison: Comparison) -> Iterator[str]:
    yield "\n".join(f"- {escaped(note)}" for note in changes.notes(comparison))
    yield from (table(*one) for one in changes.tables(comparison))


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"# {escaped(wording.headline(summary))}"
    if summary.simulated:
        yield f"**{wording.SIMULATED}**"
    yield escaped(
        f"Run {wording.run_name(summary)} of {wording.work_text(summary)}, "
        f"started {summary.started_at:%Y-%m-%d %H:%M} UTC with seed {summary.settings.checks.seed}. "
        f"Exit code {summary.exit_code.value}."
    )
    yield from _findings(summary)
    yield bullets("Incomplete", [f"{arch}: {gap}" for arch, gap in summary.gaps.items()])
    yield table("Qualification", wording.QUALIFICATION_HEADER, wording.qualification_rows(summary))
    smallest = [(group, summary.smallest_of(group)) for group in unexplained_groups(summary)[: MAX_ROWS + 1]]
    yield table(
        groups_title(summary),
        ("group", "smallest case", "to reproduce"),
        [
            (wording.group_title(group, summary), result.title, wording.repro_command(summary.run_id, result, summary))
            for group, result in smallest
        ],
    )
    yield table(
        "Failures",
        ("verdict", "case", "id", "where", "blame", "reason"),
        [
            (
                result.verdict,
                result.title,
                result.case_id,
                wording.where_text(result, summary),
                wording.blame_text(result),
                _reason_text(result),
            )
            for result in summary.failures
        ],
    )
    yield from _explanations(summary)
    yield table("Hunt", HUNT_HEADER, hunt_rows(summary))
    if summary.comparison:
        yield f"## {changes.title(summary.comparison)}: {escaped(changes.counts_text(summary.comparison))}"
        yield from _comparison_blocks(summary.comparison)
    yield bullets(ACCEPTANCES_TITLE, acceptance_lines(summary))
    for workload in summary.workload:
        yield bullets(escaped(wording.workload_title(workload)), wording.costliest(workload))
        yield bullets(escaped(wording.gains_title(workload)), wording.gains(workload))
    yield bullets(wording.CLIFFS_TITLE, list(map(str, summary.cliffs)))
    yield bullets(wording.left_out_title(summary), wording.left_out(summary))
    verdicts = wording.verdicts_to_show(summary)
    yield table(
        "Suites",
        ("suite", "arch", "kernel", *verdicts),
        [(one.suite, one.arch, one.kernel, *(one.counts[verdict] for verdict in verdicts)) for one in summary.by_suite],
    )
    yield table(
        "Fastest case of each type",
        ("arch", "kernel", "speed", "case"),
        [
            (arch, kernel, wording.speed_text(result.tflops), result.title)
            for arch in summary.archs
            for kernel in summary.kernels
            for result in wording.fastest_by_dtype(summary.results_of(arch, kernel))
        ],
    )
    yield table(
        "Kernels",
        ("arch", "kernel", wording.COVERED_HEADER, "fell back", wording.relative_speed_header(summary)),
        [
            (path.arch, path.kernel, path.covered, sum(path.fell_back.values()), wording.relative_speed_text(path))
            for path in summary.paths
            if summary.suites
        ],
    )
    yield bullets(wording.FELL_BACK_TITLE, wording.fallbacks(summary))
    if summary.kernels[1:] and not wording.compares_builds_of_one_kernel(summary):  # builds have their own table
        yield table("Speeds side by side", ("arch", "case", *summary.kernels), list(_side_by_side(summary)))
    yield table(wording.CLOSEST_TITLE, wording.CLOSEST_HEADER, wording.closest_rows(summary))
    yield bullets("Known bugs", [f"{result.title}: {result.reason}" for result in summary.results if result.known_bug])
    yield bullets("Unsupported", wording.unsupported_reasons(summary.results))
    yield bullets("Counters", list(counter_notes(summary)))
    yield bullets("Notes", wording.notes(summary))
    yield table(
        "Libraries loaded",
        ("arch", "kernel", "file", "id"),
        [(path.arch, path.kernel, one.path, one.id) for path in summary.paths for one in path.libraries],
    )
    versions = "versions under the last build" if summary.settings.compares_builds else "versions"
    yield table(
        "Devices",
        ("device", "arch", "model", "compute units", "memory", versions),
        [
            (
                *(device.id, device.arch, device.model, device.compute_units, size_text(device.memory_bytes)),
                ", ".join(f"{name} {version}" for name, version in device.versions.items()),
            )
            for device in summary.devices
        ],
    )


def _findings(summary: Summary) -> Iterator[str]:
    findings = worded_findings(summary)
    for finding, title, facts in findings[:_MAX_FINDINGS_IN_FULL]:
        yield f"## {escaped(title)}"
        files = {"script": finding.repro, "text for an upstream report": upstream_path(finding)}
        yield "\n".join(f"- {label.capitalize()}: {escaped(text)}" for label, text in (facts | files).items() if text)
        yield "Its known-bug entry:"
        yield verbatim(finding.known_bug)
    yield bullets("More findings", [one.line for one in findings[_MAX_FINDINGS_IN_FULL:]])


def _reason_text(result: Result) -> str:
    cause = cause_of(result)
    explanation = f"See finding {result.finding}" if result.finding else cause and f"Cause: {cause}"
    return ". ".join(filter(None, (result.reason, result.agreement, explanation)))


def _explanations(summary: Summary) -> Iterator[str]:
    for result in map(summary.smallest_of, unexplained_groups(summary)[:_MAX_EXPLAINED]):
        if detail := result.details:
            yield f"### {escaped(result.title)} on {escaped(wording.where_text(result, summary))}"
            yield verbatim(detail)


def _side_by_side(summary: Summary) -> Iterator[tuple[str, ...]]:
    for _, group in groupby(summary.results, lambda result: (result.arch, result.case_id)):
        results = list(group)
        if any(result.tflops for result in results):
            speeds = (
                wording.speed_text(result.tflops) + " (fell back)" * (not result.covers_its_path)
                if result.tflops
                else result.verdict
                for result in results
            )
            yield (results[0].arch, results[0].title, *speeds)
