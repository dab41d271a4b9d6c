"""Prepares the top of the page: the verdict in words, the warnings and notes, and the grid of suites.

It also makes the small tables that follow, such as the workload and the known bugs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from farm.base.errors import ExitCode
from farm.base.text import count_of, duration_text, time_text
from farm.record.attempt import Verdict
from farm.report import wording
from farm.report.comparison import Table
from farm.report.findings.hunt import HUNT_HEADER, hunt_rows, hunt_text
from farm.report.html.cases import TONES
from farm.results.compare.types import Comparison
from farm.results.summary.types import PathCoverage, Summary

_MAX_LINES = 100


def lead(summary: Summary, comparison: Comparison | None) -> str:
    """Return the sentence that stands beside the verdict."""
    parts = []
    if bad := sum(one.is_bad for one in summary.qualification or ()):
        parts.append(f"{count_of(bad, 'device')} wrong or slow")
    if failures := len(summary.failures):
        parts.append(f"{failures:,} of {count_of(len(summary.results), 'result')} failed")
        parts += [count_of(len(summary.findings), "finding")] * bool(summary.findings)
    if unrun := summary.counts[Verdict.NOT_RUN]:
        parts.append(f"{unrun:,} did not run")
    if summary.left_out:
        parts.append(f"{count_of(len(summary.left_out), 'case')} left out by --budget")
    if comparison:
        parts.append(f"{count_of(len(comparison.regressions), 'regression')} against {comparison.base_name}")
    if summary.suites and not parts and not summary.caveats:
        parts.append(f"{', '.join(summary.suites)} on {', '.join(summary.archs)}")
    return "; ".join(filter(None, (*parts, hunt_text(summary), *summary.caveats)))


def worst_first(counts: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    found = dict(counts)
    return [(word, found[word]) for word in TONES if found.get(word)]


def facts(summary: Summary, comparison: Comparison | None, exit_code: ExitCode) -> list[tuple[str, object]]:
    found = {
        "Run": summary.run_id,
        "Tag": summary.request and summary.request.tag,
        "Baseline": comparison and comparison.base_name,
        "Suites": ", ".join(summary.suites) or None,
        "Started": f"{summary.started_at:%Y-%m-%d %H:%M} UTC",
        "Took": duration_text(summary.duration_s),
        "Devices": len(summary.devices),
        "Seed": summary.settings.checks.seed,
        "Exit code": exit_code.value,
    }
    return [(name, value) for name, value in found.items() if value is not None]


def callouts(summary: Summary, comparison: Comparison | None) -> list[tuple[str, str, list[str]]]:
    """Return the title, the tone and the lines of each box that appears below the verdict."""
    found = [
        ("Not real devices", "warn", [wording.SIMULATED] * summary.simulated),
        ("Incomplete", "warn", [f"{arch}: {gap}" for arch, gap in summary.gaps.items()]),
        (wording.FELL_BACK_TITLE, "warn", wording.fallbacks(summary)),
        ("Notes", "info", list(dict.fromkeys([*wording.notes(summary), *(comparison.notices if comparison else ())]))),
    ]
    return [(title, tone, _limited(lines)) for title, tone, lines in found if lines]


Cell = tuple[PathCoverage, str, list[str]]  # its column, its tone, and its counts in words


def grid(summary: Summary, comparison: Comparison | None) -> list[tuple[str, list[Cell]]]:
    """Return a row of cells for each suite. The suites that have failures or regressions come first."""
    regressions = comparison.regressions if comparison else ()
    regressed = Counter((suite, one.arch, one.kernel) for one in regressions for suite in one.suites)
    tallies = {(tally.suite, tally.arch, tally.kernel): tally.counts for tally in summary.by_suite}

    def cell(suite: str, path: PathCoverage) -> Cell:
        key = (suite, path.arch, path.kernel)
        counts = worst_first(tallies.get(key, {}).items())
        parts = [(TONES[word], f"{count:,} {word.replace('_', ' ')}") for word, count in counts]
        if regressed[key]:
            parts.insert(0, ("bad", count_of(regressed[key], "regression")))
        return (path, parts[0][0], [words for _, words in parts]) if parts else (path, "quiet", ["no cases"])

    suites = dict.fromkeys(tally.suite for tally in summary.by_suite)
    rows = [(suite, [cell(suite, path) for path in summary.paths]) for suite in suites]
    return sorted(rows, key=lambda row: all(tone != "bad" for _, tone, _ in row[1]))


def hunt_tables(summary: Summary) -> list[Table]:
    rows = [tuple(f"{cell:,}" if isinstance(cell, int) else cell for cell in row) for row in hunt_rows(summary)]
    return [Table("Hunt", HUNT_HEADER, rows)] if rows else []


def tables(summary: Summary) -> Iterator[Table]:
    for workload in summary.workload:
        rows = [(f"{one.share:.0%}", time_text(one.total_s), f"{one.calls:,}", one.title) for one in workload.costliest]
        yield Table(wording.workload_title(workload), ("share", "time", "calls", "case"), rows or [("", "", "", "")])
    yield Table(wording.left_out_title(summary), (), [(line,) for line in _limited(wording.left_out(summary))])
    yield Table(wording.CLOSEST_TITLE, wording.CLOSEST_HEADER, wording.closest_rows(summary))
    known = Counter(result.known_bug for result in summary.results if result.known_bug)
    yield Table("Known bugs", ("bug", "cases"), known.most_common(_MAX_LINES))
    yield Table("Unsupported", (), [(line,) for line in _limited(wording.unsupported_reasons(summary.results))])


def _limited(lines: list[str]) -> list[str]:
    rest = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f"and {rest:,} more, in summary.json"] if rest > 0 else lines
