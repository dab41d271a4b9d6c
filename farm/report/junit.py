"""Renders junit.xml, with a test suite for each arch and kernel, and a test case for each result.

The findings come first, and then the hunt, each as a test suite of its own.

A case that did not run is an error rather than a skip, because a CI page must not be green when the exit code is not.
"""

import io
from collections.abc import Iterable, Iterator

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from farm.base.errors import ExitCode
from farm.base.text import count_of, printable
from farm.record.attempt import Verdict
from farm.report import wording
from farm.report.findings.hunt import hunt_paths
from farm.report.findings.wording import Worded, cause_of, gist, upstream_path, worded_findings
from farm.results.compare.types import Change
from farm.results.summary.types import HuntPath, Result, Summary

_ELEMENTS = {
    Verdict.MISMATCH: Failure,
    Verdict.SLOW: Failure,
    Verdict.CRASHED: Error,
    Verdict.TIMEOUT: Error,
    Verdict.ERROR: Error,
    Verdict.NOT_RUN: Error,
    Verdict.KNOWN: Skipped,
    Verdict.UNSUPPORTED: Skipped,
}


def render_junit(summary: Summary) -> str:
    document = JUnitXml(f"farm {summary.run_id}")
    prefix = "simulated." * summary.simulated
    if findings := worded_findings(summary):
        name = f"{prefix}findings"
        document.add_testsuite(_suite(summary, name, [_finding_case(one, name) for one in findings]))
    if paths := hunt_paths(summary):
        name = f"{prefix}hunt"
        document.add_testsuite(_suite(summary, name, [_hunt_case(summary, path, name) for path in paths]))
    for arch in summary.archs if summary.suites else ():
        for kernel in summary.kernels:
            name = printable(f"{prefix}{arch}.{kernel}")
            results = summary.results_of(arch, kernel)
            cases = [_test_case(result, name) for result in results]
            has_a_gap = arch in summary.gaps and not _gap_of_the_hunt(summary, arch)
            if has_a_gap and not any(result.verdict == Verdict.NOT_RUN for result in results):
                cases.append(TestCase("something ran", name, 0))
                cases[-1].result = [Error(printable(summary.gaps[arch]), Verdict.NOT_RUN.value)]
            cases += _regressions(summary, arch, kernel, name)
            document.add_testsuite(_suite(summary, name, cases))
    if summary.comparison and summary.comparison.exit_code == ExitCode.INCOMPLETE and not summary.gaps:
        case = TestCase("something was compared", "baseline", 0)
        case.result = [Error(printable("; ".join(summary.comparison.notices)), Verdict.NOT_RUN.value)]
        suite = TestSuite("baseline")
        suite.add_testcase(case)
        document.add_testsuite(suite)
    document.update_statistics()
    output = io.BytesIO()
    document.write(output)
    return output.getvalue().decode()


def _suite(summary: Summary, name: str, cases: Iterable[TestCase]) -> TestSuite:
    suite = TestSuite(name)
    suite.timestamp = summary.started_at.isoformat(timespec="seconds")
    suite.add_property("run_id", summary.run_id)
    suite.add_property("simulated", str(summary.simulated).lower())
    suite.extend(cases)  # this does not update the counts; the document does that once, at the end
    return suite


def _finding_case(worded: Worded, suite_name: str) -> TestCase:
    finding, result = worded.finding, worded.finding.result
    case = TestCase(printable(f"{result.title} [{result.case_id}]"), suite_name, 0)
    element = _ELEMENTS[result.verdict](printable(f"{worded.title}: {gist(finding)}"), result.verdict.value)
    facts = worded.facts | {"script": finding.repro, "for upstream": upstream_path(finding)}
    lines = [f"{label}: {text}" for label, text in facts.items() if text]
    element.text = printable("\n".join([*lines, "known-bug entry:", finding.known_bug, result.details or ""]))
    case.result = [element]
    return case


def _hunt_case(summary: Summary, path: HuntPath, suite_name: str) -> TestCase:
    case = TestCase(printable(f"hunt on {path.arch} with {path.kernel}"), suite_name, round(path.duration_s, 3))
    if path.failed:
        own = (one for one in summary.findings if one.hunted and one.kernel == path.kernel and path.arch in one.archs)
        see = "".join(f"; see finding {one.number}" for one in own)
        case.result = [Failure(f"{path.failed:,} of {count_of(path.tried, 'hunted case')} failed{see}", "hunt")]
    elif gap := _gap_of_the_hunt(summary, path.arch):
        case.result = [Error(printable(gap), Verdict.NOT_RUN.value)]
    elif not path.tried:
        case.result = [Skipped("the hunt ran no case with this kernel", Verdict.UNSUPPORTED.value)]
    return case


def _gap_of_the_hunt(summary: Summary, arch: str) -> str | None:
    gap = summary.gaps.get(arch, "")
    return gap if summary.hunt and (not summary.suites or gap.startswith("the hunt ")) else None


def _regressions(summary: Summary, arch: str, kernel: str, suite_name: str) -> Iterator[TestCase]:
    """Yield a failed test case for each regression, except for broken cases, which are failures already."""
    base = wording.base_text(summary)
    for change in summary.comparison.regressions if summary.comparison else ():
        if (change.arch, change.kernel) == (arch, kernel) and change.change != Change.BROKEN:
            case = TestCase(printable(f"{change.title} [{change.case_id}] against {base}"), suite_name, 0)
            message = change.reason or f"takes {change.ratio:.2f} times as long"
            case.result = [Failure(printable(message), change.change.value)]
            yield case


def _test_case(result: Result, suite_name: str) -> TestCase:
    case = TestCase(printable(f"{result.title} [{result.case_id}]"), suite_name, round(result.duration_s, 3))
    if result.verdict in _ELEMENTS:
        message = f"finding {result.finding}: " * bool(result.finding) + (result.reason or "")
        element = _ELEMENTS[result.verdict](printable(message), result.verdict.value)
        details = (
            (cause := cause_of(result)) and f"cause: {cause}",
            f"defined at {result.source}",
            result.device and f"ran on {result.device}",
            result.agreement,
            result.details,
        )
        element.text = printable("\n".join(filter(None, details)))
        case.result = [element]
    return case
