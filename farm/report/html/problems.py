"""Answers "what is wrong, and why": a card for each finding, and for each group of the failures that none explains."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm.base.text import count_of, one_line
from farm.record.attempt import Verdict
from farm.report.comparison import Table
from farm.report.findings.wording import Worded, cause_of, unexplained_groups, upstream_path, worded_findings
from farm.report.html.commands import Commands
from farm.report.html.parts import Link, case_link, cases_href
from farm.results.summary.triage import group_key, symptom_detail
from farm.results.summary.types import FailureGroup, Result, Summary

MAX_GROUPS = 25
MAX_FINDINGS = 100
_BLAME = "software or device"


@dataclass(frozen=True)
class Problem:
    name: str  # "finding 1" or "group 1"
    headline: str
    scope: str  # how many failures, of which kernel and where
    result: Result  # how its smallest case failed
    members: Sequence[Result]  # the planned results that it covers
    facts: dict[str, str | Link]
    command: str | None
    known_bug: str | None = None

    @property
    def anchor(self) -> str:
        return self.name.replace(" ", "-")

    @property
    def mapped(self) -> Result | None:
        """Return the result whose map of errors to draw. A map that is wrong all over, as a 1x1's is, shows nothing."""
        for result in (self.result, *self.members):
            if result.validation is not None and len(set("".join(result.validation.error_map or ()))) > 1:
                return result
        return None

    @property
    def cases(self) -> Link:
        return Link(f"Show {count_of(len(self.members), 'result')} in the table", cases_href(problem=self.name))


def findings(summary: Summary, commands: Commands) -> list[Problem]:
    members: dict[int | None, list[Result]] = defaultdict(list)
    for result in summary.failures:
        members[result.finding].append(result)
    return [_finding(one, members[one.finding.number], commands) for one in worded_findings(summary)[:MAX_FINDINGS]]


def groups(summary: Summary, commands: Commands) -> list[Problem]:
    failures = {(one.case_id, one.arch, one.kernel): one for one in summary.failures if not one.finding}
    members: dict[tuple[object, ...], list[Result]] = defaultdict(list)
    for result in failures.values():
        members[group_key(result)].append(result)
    return [
        _group(number, group, smallest, members[group_key(smallest)], commands)
        for number, group in enumerate(unexplained_groups(summary)[:MAX_GROUPS], start=1)
        for smallest in [failures[group.smallest_case_id, group.arch, group.kernel]]
    ]


def known_bugs(summary: Summary) -> Table:
    counts = Counter(result.known_bug for result in summary.results if result.known_bug)
    rows = [
        (bug, Link(count_of(count, "result"), cases_href(verdict=Verdict.KNOWN, problem=bug)))
        for bug, count in counts.most_common()
    ]
    return Table("Known bugs, which do not fail the run", ("bug", "excuses"), rows)


def blame_text(result: Result) -> str | None:
    """Say whether the software or a device is at fault. That is another question than which kernel is wrong."""
    if not result.blame:
        return None
    return f"{_blamed(result)}{', intermittent' * result.intermittent}: {result.blame_reason}"


def _blamed(result: Result) -> str:
    if result.blame in (None, "unknown"):
        return "not settled"
    return " ".join(filter(None, (result.blame, result.culprit)))


def _gist(result: Result) -> str:
    """Say what goes wrong, in a few words. A group's own symptom has an N for each number, which reads as a size."""
    if result.verdict == Verdict.MISMATCH:
        return cause_of(result) or symptom_detail(result) or "wrong values"
    return one_line(result.reason or result.verdict, 160)


def _shared_gist(smallest: Result, members: Sequence[Result]) -> str:
    gist = _gist(smallest)
    return gist if all(_gist(one) == gist for one in members) else f"{gist}, in the smallest case"


def _finding(worded: Worded, members: Sequence[Result], commands: Commands) -> Problem:
    finding = worded.finding
    headline = finding.cause or _shared_gist(finding.result, members)
    facts: dict[str, str | Link | None] = {
        "what happens" if label == finding.result.verdict else label: text
        for label, text in worded.facts.items()
        if label != "blame" and text != headline
    }
    facts["kernels"] = next((one.agreement for one in members if one.agreement), None)
    facts[_BLAME] = _blame_of_many(members)
    files = [*[f"its script {finding.repro}"] * bool(finding.repro), f"a text for upstream, {upstream_path(finding)}"]
    facts["in the run folder"] = ", and ".join(files)
    return Problem(
        name=f"finding {finding.number}",
        headline=headline,
        scope=worded.title.partition(": ")[2],
        result=finding.result,
        members=members,
        facts={label: fact for label, fact in facts.items() if fact},
        command=commands.repro_finding(finding) if finding.repro else None,
        known_bug=finding.known_bug,
    )


def _blame_of_many(members: Sequence[Result]) -> str | None:
    blames = Counter(map(_blamed, members))
    if len(blames) > 1:
        return ", ".join(f"{blame} for {count:,}" for blame, count in blames.most_common())
    return blame_text(members[0]) if members else "not settled: only a suite's cases are replayed to tell"


def _group(number: int, group: FailureGroup, smallest: Result, members: list[Result], commands: Commands) -> Problem:
    headline = _shared_gist(smallest, members)
    kernels = ", ".join(dict.fromkeys(one.kernel for one in members))
    kinds = f"{'/'.join(group.dtypes)} {'/'.join(group.layouts)}"
    facts = {
        "smallest case": case_link(smallest.title, smallest.case_id, smallest.arch, smallest.kernel),
        "what happens": None if smallest.reason == headline else smallest.reason,
        "cause": cause_of(smallest) if group.culprit else None,  # otherwise it is the headline
        "kernels": smallest.agreement,
        _BLAME: blame_text(smallest),
    }
    return Problem(
        name=f"group {number}",
        headline=f"{group.culprit} fails cases that pass elsewhere" if group.culprit else headline,
        scope=f"{count_of(group.size, 'failure')} of {kernels} on {group.arch}, in {kinds}",
        result=smallest,
        members=members,
        facts={label: fact for label, fact in facts.items() if fact},
        command=commands.repro(smallest),
    )
