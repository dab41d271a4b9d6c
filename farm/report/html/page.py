"""Puts the page together from its templates. A section's template is compiled only if the run has something for it."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.base import text
from farm.base.errors import ExitCode
from farm.report import wording
from farm.report.acceptances import ACCEPTANCES_TITLE, acceptance_lines
from farm.report.comparison import Table, clues, what_a_total_counts
from farm.report.comparison import headline as comparison_headline
from farm.report.findings.wording import groups_title, unexplained_groups
from farm.report.html import cases, changes, coverage, devices, overview, parts, problems, roofline, speed
from farm.report.html.commands import Commands
from farm.results.compare.types import Comparison
from farm.results.summary.types import Summary

if TYPE_CHECKING:
    from jinja2 import Environment

_FILES = Path(__file__).with_name("templates")
_STYLES = ("page.css", "charts.css", "cases.css")
_SCRIPTS = ("page.js", "roofline.js")
_TABLE_SCRIPTS = ("columns.js", "search.js", "rows.js", "cases.js")


def render_run(summary: Summary, folder: Path | None = None) -> str:
    """Render a run. With its `folder`, the page's commands also find a run that is not in a runs folder."""
    return _render(summary, summary.comparison, folder, is_comparison=False)


def render_comparison(comparison: Comparison, new: Summary, folder: Path | None = None) -> str:
    """Render a comparison. The page shows its verdict and its changes first, and then describes the new run."""
    return _render(new, comparison, folder, is_comparison=True)


def prepare() -> None:
    """Compile the usual templates ahead of time.

    Compiling takes longer than rendering a small run, so a run calls this while it waits for its devices to start.
    """
    for name in ("page", "parts", "unrun", "suites", "speed", "devices", "cases"):
        _environment().get_template(f"{name}.html")


def _render(summary: Summary, comparison: Comparison | None, folder: Path | None, *, is_comparison: bool) -> str:
    subject = comparison if comparison and is_comparison else summary
    if isinstance(subject, Comparison):
        status = comparison_headline(subject).partition(":")[0]
        counts = parts.counts_of(subject.counts_for_people, "change")
    else:
        status, counts = wording.status_word(subject), parts.counts_of(dict(subject.counts.items()), "verdict")
    tone = {ExitCode.PASSED: "good", ExitCode.FAILED: "bad"}.get(subject.exit_code, "warn")
    commands = Commands(summary, folder)
    findings, groups = problems.findings(summary, commands), problems.groups(summary, commands)
    content: dict[str, Any] = {
        "findings": findings,
        "groups": groups,
        "accepted": parts.Listing(ACCEPTANCES_TITLE, [] if is_comparison else acceptance_lines(summary)),
        "known_bugs": problems.known_bugs(summary),
        "unrun": [listing for listing in coverage.unrun(summary) if listing.lines],
        "resume": commands.resume() if wording.can_resume(summary) else None,
        "path_rows": list(coverage.path_rows(summary, comparison)),
        "hunt": coverage.hunt_table(summary),
        "closest": _closest_passes(summary),
        "workloads": list(speed.workload_tables(summary)),
        "speed_notes": [listing for listing in speed.listings(summary) if listing.lines],
        "rooflines": roofline.plots(summary),
    }
    # Each section has an id, which also names its template, a name in the navigation, and perhaps something to say.
    candidates = (
        ("changes", "Changed", is_comparison),
        ("wrong", "Wrong", findings or groups or content["known_bugs"].rows),
        ("changes", "Changed", comparison),
        ("unrun", "Not run", content["unrun"]),
        ("suites", "Ran", content["path_rows"] or content["hunt"].rows),
        ("speed", "Speed", content["rooflines"] or content["workloads"] or content["speed_notes"]),
        ("devices", "Devices", summary.devices),
        ("cases", "Cases", summary.suites or comparison),
    )
    sections = {section: name for section, name, is_shown in candidates if is_shown}
    wrong, changed = overview.what_is_wrong(summary, findings + groups), overview.what_changed(summary, comparison)
    template = _environment().get_template("page.html")
    return template.render(
        content,
        summary=summary,
        comparison=comparison,
        sections=sections,
        status=status + " (simulated)" * summary.simulated,
        tone="warn" if tone == "good" and status.endswith(wording.WITH_CAVEATS) else tone,
        lead=overview.lead(summary, comparison, is_comparison=is_comparison),
        counts=counts,
        facts=overview.facts(summary, subject.exit_code),
        caveats=overview.caveats(summary, comparison),
        answers=[*((changed, wrong) if is_comparison else (wrong, changed)), overview.what_did_not_run(summary)],
        assumptions=overview.assumptions(summary),
        notes=overview.notes(summary),
        table=cases.table_json(summary, comparison, groups, commands),
        style=_joined(_STYLES),
        script=_joined(_SCRIPTS + _TABLE_SCRIPTS * ("cases" in sections)),
    )


def _closest_passes(summary: Summary) -> Table:
    rows = [
        (parts.case_link(title, case_id, one.arch, one.kernel), used, over_bound, where)
        for one, (used, over_bound, title, case_id, where) in zip(
            summary.closest_passes, wording.closest_rows(summary), strict=True
        )
    ]
    return Table(wording.CLOSEST_TITLE, ("case", *wording.CLOSEST_HEADER[:2], "where"), rows)


def _joined(names: Sequence[str]) -> str:
    return "".join((_FILES / name).read_text(encoding="utf-8") for name in names)


def _cells_path(error_map: Sequence[str], mark: str) -> str:
    """Return an SVG path that covers the cells of the error map which have this mark."""
    runs = ((y, run) for y, row in enumerate(error_map) for run in re.finditer(f"{mark}+", row))
    return "".join(f"M{run.start()} {y}H{run.end()}v1H{run.start()}z" for y, run in runs)


@cache
def _environment() -> "Environment":
    import jinja2  # imported late, so that commands that write no page do not wait for it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a template is rendered once, so folding its constants costs more than it saves
        finalize=_shown,
    )
    environment.globals.update(text=text, changes=changes, devices=devices, parts=parts, cells_path=_cells_path)
    environment.globals.update(groups_title=groups_title, unexplained_groups=unexplained_groups)
    environment.globals.update(clues=clues, what_a_total_counts=what_a_total_counts)
    environment.filters.update(tone=parts.TONES.get, number="{:,}".format, percent=changes.percent_text)
    environment.filters.update(time=text.time_text)
    environment.tests.update(link=lambda value: isinstance(value, parts.Link))
    return environment


def _shown(value: object) -> object:
    if value is None:
        return ""
    return text.printable(value) if type(value) is str else value
