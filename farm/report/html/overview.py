"""Prepares the top of the page: the verdict, what limits its meaning, and a short answer to each of three questions.

Each answer links to the section that gives it in full.
"""

from collections.abc import Sequence
from typing import NamedTuple

from farm.base.defaults import ASSUMED
from farm.base.errors import ExitCode
from farm.base.text import count_of, duration_text, one_line
from farm.record.attempt import Verdict
from farm.report import wording
from farm.report.findings.hunt import hunt_text
from farm.report.findings.wording import unexplained_groups
from farm.report.html.changes import judged_text, total_text
from farm.report.html.parts import FAILED, REGRESSION, TONES, Link, Listing, cases_href
from farm.report.html.problems import Problem
from farm.results.compare.types import Change, Comparison
from farm.results.summary.caveats import idle_kernels, why_it_says_little
from farm.results.summary.types import Summary

_MAX_LINES = 3
_MAX_NAMES = 4


class Answer(NamedTuple):
    question: str
    section: str  # the id of the section that has more
    tone: str
    headline: str | Link
    lines: Sequence[str | Link]


def lead(summary: Summary, comparison: Comparison | None, *, is_comparison: bool) -> str:
    """Return the sentence that stands beside the verdict, and says what it is a verdict on."""
    suites, archs = _named(summary.suites, "suite"), _named(summary.archs, "arch")
    suites = f"Suite{'s' * (len(summary.suites) > 1)} {suites}" if 0 < len(summary.suites) <= _MAX_NAMES else suites
    work = f"{suites} on {archs} with {_named(summary.kernels, 'kernel')}" * bool(suites)
    against = f", against {comparison.base_name}" if comparison and is_comparison else ""
    return "; ".join(filter(None, (work + against, hunt_text(summary))))


def _named(names: Sequence[str], noun: str) -> str:
    return ", ".join(names) if len(names) <= _MAX_NAMES else count_of(len(names), noun)


def facts(summary: Summary, exit_code: ExitCode) -> list[tuple[str, object]]:
    found = {
        "Run": summary.run_id,
        "Tag": summary.request and summary.request.tag,
        "Started": f"{summary.started_at:%Y-%m-%d %H:%M} UTC",
        "Took": duration_text(summary.duration_s),
        "Devices": len(summary.devices),
        "Seed": summary.settings.checks.seed,
        "Exit code": exit_code.value,
    }
    return [(name, value) for name, value in found.items() if value is not None]


def caveats(summary: Summary, comparison: Comparison | None) -> Listing:
    lines = [wording.SIMULATED if summary.simulated else None, *summary.caveats]
    lines.append(why_it_says_little(comparison) if comparison else None)
    return Listing("What this verdict does not vouch for", list(dict.fromkeys(filter(None, lines))))


def notes(summary: Summary) -> Listing:
    cliffs = Link(f"{count_of(len(summary.cliffs), 'case')} took far longer than a neighbour (a speed cliff)", "#speed")
    lines = [note for note in wording.notes(summary) if ASSUMED not in note]
    return Listing("Notes", [*lines, *[cliffs] * bool(summary.cliffs)])


def assumptions(summary: Summary) -> Listing:
    """Return what was assumed of an imported table. If that is wrong, other GEMMs were tested than were meant."""
    return Listing("Assumed", [notice for notice in summary.notices if ASSUMED in notice])


def what_is_wrong(summary: Summary, problems: Sequence[Problem]) -> Answer:
    failed, known = len(summary.failures), summary.counts[Verdict.KNOWN]
    ran = sum(count for verdict, count in summary.counts.items() if verdict.has_run)
    bad = [f"{one.device} is {one.verdict}" for one in summary.qualification or () if one.is_bad]
    lines: list[str | Link] = [Link(text, "#devices") for text in bad]
    anchors: dict[str, str] = {}  # one bug can make a group in each type and layout
    for problem in problems:
        anchors.setdefault(f"{_culprit(problem, summary)}{one_line(problem.headline, 110)}", f"#{problem.anchor}")
    lines += [Link(text, anchor) for text, anchor in anchors.items()]
    without_a_card = len(summary.findings) + len(unexplained_groups(summary)) - len(problems)
    lines = _first_of(lines, len(lines) + without_a_card)
    if known:
        lines.append(Link(f"{count_of(known, 'result')} failed from a known bug", cases_href(verdict=Verdict.KNOWN)))
    headline: str | Link
    if failed:
        tone, headline = "bad", Link(f"{failed:,} of {count_of(ran, 'result')} failed", cases_href(verdict=FAILED))
    elif bad:
        tone, headline = "bad", f"{count_of(len(bad), 'device')} wrong or slow"
    elif summary.hunt and summary.hunt.failed:
        tone, headline = "bad", f"{count_of(summary.hunt.failed, 'hunted case')} failed"
    elif known:
        tone, headline = "info", "Only known bugs"
    elif ran or (summary.hunt and summary.hunt.passed):
        tone, headline = "good", "No failures"
        lines += [f"{count_of(ran, 'result')} checked, and found right"] * bool(ran)
    else:
        tone, headline = "warn", "Nothing was checked"
    return Answer("What is wrong?", "wrong", tone, headline, lines)


def _culprit(problem: Problem, summary: Summary) -> str:
    archs = dict.fromkeys(one.arch for one in (problem.result, *problem.members))
    where = f" on {_named(list(archs), 'arch')}" * (len(summary.archs) > 1)
    return "" if problem.result.culprit else f"{problem.result.kernel}{where}: "


def what_changed(summary: Summary, comparison: Comparison | None) -> Answer:
    if comparison is None:
        why = "No baseline was found" if summary.request and summary.request.baseline else "The run had no --baseline"
        return Answer("What changed?", "changes", "quiet", "Nothing was compared", [why])
    counts = comparison.counts_for_people
    moved = ", ".join(f"{counts[word]:,} {word}" for word in TONES if word in counts and word != Change.SAME)
    lines: list[str | Link] = [f"Against {comparison.base_name}: {moved or judged_text(comparison)}"]
    lines += _first_of([total_text(one, comparison) for one in comparison.totals], len(comparison.totals))
    headline: str | Link
    if regressions := len(comparison.regressions):
        tone, headline = "bad", Link(count_of(regressions, "regression"), cases_href(change=REGRESSION))
    elif comparison.exit_code or why_it_says_little(comparison):
        tone, headline = "warn", "Too little was compared to tell"
    elif unclear := counts.get(Change.UNCLEAR):
        tone, headline = "warn", f"No regression, but {unclear:,} unclear"
    else:
        tone, headline = "good", "No regression"
    return Answer("What changed?", "changes", tone, headline, lines)


def what_did_not_run(summary: Summary) -> Answer:
    unrun, unsupported = summary.counts[Verdict.NOT_RUN], summary.counts[Verdict.UNSUPPORTED]
    fell_back = sum(sum(path.fell_back.values()) for path in summary.paths)
    lines = _first_of([one_line(f"{arch}: {gap}", 160) for arch, gap in summary.gaps.items()], len(summary.gaps))
    others: list[tuple[int, str | Link]] = [
        (fell_back, Link(f"{fell_back:,} fell back to another path", cases_href(mark="fell back"))),
        (len(summary.left_out), f"{count_of(len(summary.left_out), 'case')} left out by --budget"),
        (unsupported, Link(f"{unsupported:,} unsupported", cases_href(verdict=Verdict.UNSUPPORTED))),
    ]
    lines += [line for count, line in others if count]
    headline: str | Link
    if unrun:
        text = f"{unrun:,} of {len(summary.results):,} did not run"
        tone, headline = "warn", Link(text, cases_href(verdict=Verdict.NOT_RUN))
    elif summary.gaps:
        tone, headline = "warn", f"Incomplete on {_named(list(summary.gaps), 'arch')}"
    elif idle := idle_kernels(summary.paths, None if summary.suites else summary.hunt):
        tone, headline, lines = "warn", "A kernel ran nothing", [*_first_of([*idle.values()], len(idle)), *lines]
    elif fell_back or summary.left_out:
        tone, headline = "warn", lines.pop(0)
    elif unsupported:
        tone, headline = "quiet", "Only what is unsupported"
    else:
        tone, headline = "good", "Everything ran"
    return Answer("What did not run?", "unrun", tone, headline, lines)


def _first_of(lines: Sequence[str | Link], total: int) -> list[str | Link]:
    shown = lines[:_MAX_LINES]
    return [*shown, *[f"and {total - len(shown):,} more"] * (total > len(shown))]
