"""Lists what is wrong with a run, in a form that `news.py` can recognise on the next night."""

from collections import defaultdict
from collections.abc import Iterator

from farm.base.frozen import Frozen
from farm.base.text import count_of, one_line
from farm.record.symptom import without_numbers
from farm.report.files import write_failures
from farm.report.findings.wording import gist, unexplained_groups
from farm.results.compare.types import CaseChange, Change
from farm.results.summary.types import Finding, Result, Summary

_GIST_CHARS = 120  # this leaves room in a line for the trigger's first conditions


class Problem(Frozen):
    text: str
    # Problems of two nights are the same one if they share a mark. Numbers, triggers and smallest cases all vary.
    marks: frozenset[str]
    cases: frozenset[str] = frozenset()  # the marks that are news by themselves, even if the problem is not
    ratio: float = 1.0  # for a slowdown, that of its worst case
    leaves_doubt: bool = False  # something did not run, so a problem that is absent may still be there


def problems_of(summary: Summary) -> list[Problem]:
    failures: dict[int | None, list[Result]] = defaultdict(list)
    for result in summary.failures:
        failures[result.finding].append(result)
    return [
        *(_finding(finding, failures[finding.number]) for finding in summary.findings),
        *_unexplained(summary, failures[None]),
        *_regressions(summary),
        *(
            Problem(text=f"device {one.device} is {one.verdict}", marks=frozenset([f"{one.verdict} {one.device}"]))
            for one in summary.qualification or ()
            if one.is_bad
        ),
        *(mishap(f"{arch}: {gap}") for arch, gap in summary.gaps.items()),
        *(mishap(notice.replace(summary.run_id, "RUN")) for notice in write_failures(summary.notices)),
    ]


def mishap(text: str) -> Problem:
    """Return the problem that something kept a run from testing all that it should."""
    return Problem(text=one_line(text), marks=frozenset([without_numbers(one_line(text))]), leaves_doubt=True)


def _mark(arch: str, kernel: str, case_id: str, what: str) -> str:
    return f"{what} {arch} {kernel} {case_id}"


def _mark_of_failure(result: Result) -> str:
    """Return what identifies a failure. Any case may land on a bad device, so there it is the device."""
    return (
        f"bad {result.culprit}" if result.culprit else _mark(result.arch, result.kernel, result.case_id, result.verdict)
    )


def _steady(failures: list[Result]) -> frozenset[str]:
    """Return the marks of the failures that come every time. One that comes and goes meets other cases each night."""
    return frozenset(_mark_of_failure(one) for one in failures if one.culprit or not one.intermittent)


def _finding(finding: Finding, planned: list[Result]) -> Problem:
    result, count = finding.result, len(planned) + finding.hunted
    # The next hunt replays the smallest case, so that case links a hunt's finding to the same one a night later.
    ids = (result.case_id, *finding.case_ids)
    marks = {_mark(arch, finding.kernel, case_id, result.verdict) for arch in finding.archs for case_id in ids}
    if finding.is_complete:
        marks.add(f"{result.verdict} {finding.kernel} {finding.trigger} {finding.cause}")
    where = f"{finding.kernel} on {', '.join(finding.archs)}"
    what = f"{one_line(gist(finding), _GIST_CHARS)}; trigger: {finding.trigger}"
    text = f"{count_of(count, 'failure')} of {where}, smallest {result.label}: {what}"
    cases = _steady(planned) if finding.failed == finding.tries else frozenset()
    return Problem(text=text, marks=frozenset(marks) | cases, cases=cases)


def _unexplained(summary: Summary, failures: list[Result]) -> Iterator[Problem]:
    places: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in failures:
        places[result.arch, result.kernel, result.verdict].append(result)
    smallest = {(group.arch, group.kernel, group.smallest_case_id) for group in unexplained_groups(summary)}
    for (arch, kernel, _), results in places.items():
        shown = next((one for one in results if (arch, kernel, one.case_id) in smallest), results[0])
        culprits = ", ".join(sorted({one.culprit for one in results if one.culprit}))
        blame = f" (blame: {culprits})" * bool(culprits)
        example = f"{shown.title}: {shown.reason}"
        yield Problem(
            text=f"{count_of(len(results), 'failure')} of {kernel} on {arch}{blame}, such as {example}",
            marks=frozenset(map(_mark_of_failure, results)),
            cases=_steady(results),
        )


def _regressions(summary: Summary) -> Iterator[Problem]:
    places: dict[tuple[str, str, Change], list[CaseChange]] = defaultdict(list)
    for one in summary.comparison.regressions if summary.comparison else ():
        if one.change != Change.BROKEN:  # that is a failure, and is listed as one
            places[one.arch, one.kernel, one.change].append(one)
    for (arch, kernel, change), results in places.items():
        worst = max(results, key=lambda one: one.ratio or 0)
        cases = f"{count_of(len(results), 'case')} of {kernel} on {arch}"
        if worst.ratio:
            text = f"{cases} got slower; the worst takes {worst.ratio:.2f}x as long: {worst.title}"
        else:
            text = f"{cases} can no longer run, such as {worst.title}: {worst.reason}"
        marks = frozenset(_mark(arch, kernel, one.case_id, change) for one in results)
        yield Problem(text=text, marks=marks, cases=marks, ratio=worst.ratio or 1)
