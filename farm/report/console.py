"""Prints the one-screen summary that ends a run, which `farm show` prints again, and the output of `farm compare`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from farm.base.defaults import ASSUMED
from farm.base.errors import ExitCode
from farm.base.text import count_of, one_line
from farm.report import comparison as changes
from farm.report import wording
from farm.report.acceptances import ACCEPTANCES_TITLE, acceptance_lines
from farm.report.findings.hunt import HUNT_HEADER, hunt_rows
from farm.report.findings.wording import cause_of, groups_title, unexplained_groups, worded_findings
from farm.report.profiling import counter_notes
from farm.results.compare.types import Comparison
from farm.results.summary.types import Summary, count_verdicts
from farm.store.finding_files import FINDINGS, FOUND_SUITE

_MAX_FINDINGS_IN_FULL = 4
_MAX_FINDINGS = 50
_MAX_GROUPS = 4
_MAX_GOOD_DEVICES = 16
_MAX_REMARKS = 3
_MAX_ASSUMPTIONS = 10
_MAX_REGRESSIONS = 8
_MAX_CHANGES = 30
_MAX_COSTLIEST = 5
_STYLES = {ExitCode.PASSED: "bold green", ExitCode.FAILED: "bold red"}


def plain_console(*, stderr: bool = False) -> Console:
    """Return a console that prints users' text without interpreting it, and does not wrap lines in a log."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    return console


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, title in enumerate(header):
        numeric = bool(rows) and isinstance(rows[0][column], int)
        table.add_column(Text(title), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else one_line(str(cell))) for cell in row))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_summary(summary: Summary, folder: Path, console: Console) -> None:
    def say(line: str = "", style: str = "") -> None:
        indent = line[: len(line) - len(line.lstrip())]
        console.print(Text(indent + one_line(line, limit=1000), style), soft_wrap=True)

    def section(title: str, lines: Sequence[str], limit: int = _MAX_REMARKS, style: str = "bold") -> None:
        if lines:
            say(title, style)
            for line in lines[:limit]:
                say(f"  {line}")
            if len(lines) > limit:
                say(f"  and {len(lines) - limit:,} more, in summary.md")

    say(f"Run {wording.run_name(summary)}: {wording.work_text(summary)}", "bold")
    if summary.simulated:
        say(wording.SIMULATED, "yellow")
    if summary.suites:
        _print_counts(summary, console)
    if summary.hunt:
        print_table(console, HUNT_HEADER, hunt_rows(summary))
    for line, tone in _finding_lines(summary, folder):
        say(line, tone)
    if rows := wording.qualification_rows(summary):
        shown = max(_MAX_GOOD_DEVICES, sum(one.verdict != "good" for one in summary.qualification or ()))
        print_table(console, wording.QUALIFICATION_HEADER, rows[:shown])
        if len(rows) > shown:
            say(f"and {len(rows) - shown:,} more, all good")
    if groups := unexplained_groups(summary):
        say(groups_title(summary), "bold red")
        for group in groups[:_MAX_GROUPS]:
            result = summary.smallest_of(group)
            say(f"  {wording.group_title(group, summary)}", "red")
            say(f"    smallest case: {result.title}{' (intermittent)' * result.intermittent}: {result.reason}")
            if cause := cause_of(result):
                say(f"    cause: {cause}")
            if result.agreement:
                say(f"    {result.agreement}")
            say(f"    {wording.repro_command(folder, result, summary)}")
        if rest := groups[_MAX_GROUPS:]:
            say(f"  and {sum(group.size for group in rest):,} more in {count_of(len(rest), 'group')}, in summary.md")
        say(f"  To see one case in full: farm show {shlex.quote(str(folder))} --case {groups[0].smallest_case_id}")
    if comparison := summary.comparison:
        for table in changes.brief_tables(comparison):
            print_titled(console, table, _MAX_CHANGES if comparison.base_build else _MAX_REGRESSIONS)
        say(f"{changes.title(comparison)}: {changes.counts_text(comparison)}", "bold")
        for note in changes.notes(comparison):
            say(f"  {note}")
    section(ACCEPTANCES_TITLE, acceptance_lines(summary))
    for workload in wording.workloads_to_show(summary):
        section(wording.workload_title(workload), wording.costliest(workload), limit=_MAX_COSTLIEST)
        section(wording.gains_title(workload), wording.gains(workload))
    section(wording.CLIFFS_TITLE, list(map(str, summary.cliffs)))
    section(wording.left_out_title(summary), wording.left_out(summary))
    closest = wording.closest_rows(summary)[:_MAX_REMARKS]
    margins = [f"{case} on {where} used {used} of the allowed error" for used, _, case, _, where in closest]
    section(wording.CLOSEST_TITLE, margins)
    gaps = [f"{arch}: {gap}" for arch, gap in summary.gaps.items()]
    section("Incomplete", gaps, limit=len(gaps), style="bold yellow")
    section("Unsupported", wording.unsupported_reasons(summary.results))
    section(wording.FELL_BACK_TITLE, wording.fallbacks(summary), style="bold yellow")
    section("Counters", list(counter_notes(summary)))
    notes = wording.notes(summary)
    # A wrong assumption means that other GEMMs were tested, so lesser notes must not crowd it out.
    section("Assumed", [note for note in notes if ASSUMED in note], limit=_MAX_ASSUMPTIONS, style="bold yellow")
    section("Notes", [note for note in notes if ASSUMED not in note])
    can_resume = wording.can_resume(summary)
    say(f"Results in {folder}" + (f"; to run the rest: farm resume {shlex.quote(str(folder))}" if can_resume else ""))
    style = None if summary.passed and summary.caveats else _STYLES.get(summary.exit_code)
    say(wording.headline(summary), style or "bold yellow")


def print_comparison(comparison: Comparison, console: Console) -> None:
    for table in changes.tables(comparison):
        print_titled(console, table, _MAX_CHANGES)
    for note in changes.notes(comparison):
        console.print(Text(f"note: {one_line(note, limit=1000)}"), soft_wrap=True)
    console.print(Text(changes.headline(comparison), _STYLES.get(comparison.exit_code, "bold yellow")), soft_wrap=True)


def _finding_lines(summary: Summary, folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each line with its style. The first findings are shown in full, and the others in a line each."""
    findings = worded_findings(summary)
    for finding, title, facts in findings[:_MAX_FINDINGS_IN_FULL]:
        yield title, "bold red"
        yield from ((f"  {label}: {text}", "") for label, text in facts.items())
        if finding.repro and (folder / finding.repro).is_file():
            yield f"  script: {shlex.join(['python', str(folder / finding.repro)])}", ""
    yield from ((one.line, "red") for one in findings[_MAX_FINDINGS_IN_FULL:_MAX_FINDINGS])
    if rest := findings[_MAX_FINDINGS:]:
        yield f"and {count_of(len(rest), 'smaller finding')}, in summary.json", "red"
    if findings:
        yield f"To see a finding in full: farm show {shlex.quote(str(folder))} --case finding-1", ""
        if (folder / FOUND_SUITE).is_file():  # a run that is still going has none of these files
            yield f"Known-bug entries and texts for upstream are in {folder / FINDINGS}, beside {FOUND_SUITE}", ""


def print_titled(console: Console, table: changes.Table, limit: int) -> None:
    if table.rows:
        console.print(Text(table.title, "bold"))
        print_table(console, table.header, table.rows[:limit])
        if len(table.rows) > limit:
            console.print(f"and {len(table.rows) - limit:,} more, in the JSON")


def _print_counts(summary: Summary, console: Console) -> None:
    verdicts = wording.verdicts_to_show(summary)
    compares = len(summary.kernels) > 1 or any(path.fell_back for path in summary.paths)
    # The comparison gives the speeds of one kernel's builds.
    has_speeds = any(one.time_s for one in summary.results) and not wording.compares_builds_of_one_kernel(summary)
    columns = compares + has_speeds
    rows = []
    for path in summary.paths:
        results = summary.results_of(path.arch, path.kernel)
        counts = count_verdicts(results)
        devices = len({result.device for result in results if result.device})
        best = max(wording.fastest_by_dtype(results), key=lambda result: result.tflops or 0, default=None)
        speed = f"{wording.speed_text(best.tflops)} ({best.case['dtype']})" if best else ""
        last = [path.covered, wording.relative_speed_text(path)] if compares else [speed]
        rows.append([path.arch, path.kernel, devices, *(counts[verdict] for verdict in verdicts), *last[:columns]])
    last_titles = [wording.COVERED_HEADER, wording.relative_speed_header(summary)] if compares else ["fastest"]
    print_table(console, ["arch", "kernel", "devices", *verdicts, *last_titles[:columns]], rows)
