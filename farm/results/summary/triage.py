"""Groups the summary's failures by likely cause, so that a thousand of them read as a few."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from farm.record.attempt import Verdict
from farm.record.symptom import without_numbers
from farm.results.summary.types import FailureGroup, Result


def symptom_of(result: Result) -> str:
    """Describe the failure without its numbers, which differ from case to case."""
    return without_numbers(symptom_with_numbers(result))


def symptom_with_numbers(result: Result) -> str:
    return ": ".join(filter(None, (result.verdict, symptom_detail(result))))


def symptom_detail(result: Result) -> str:
    """Return what the symptom adds to the verdict, with this case's own numbers."""
    reason = result.reason or ""
    if result.verdict == Verdict.MISMATCH:
        report = result.validation
        detail = "" if report is None else "; ".join(report.stray_reads) or report.pattern or ""
        detail = re.sub(r"\d+x\d+ | at D\[.*?\]", "", detail)
    elif result.verdict == Verdict.CRASHED:
        detail = reason.removeprefix("the kernel's process ").partition(" (known bug")[0]
    else:
        detail = reason.partition(" (known bug")[0][:80] if result.verdict == Verdict.ERROR else ""
    return detail


def group_key(result: Result) -> tuple[object, ...]:
    """Return what the failures of one group share."""
    # A bad card breaks whatever it is given, so there the card is the whole cause.
    cause = result.culprit or (symptom_of(result), result.case["dtype"], result.case["trans"], result.kernel)
    return result.arch, result.blame, cause


def group_failures(results: Iterable[Result]) -> tuple[FailureGroup, ...]:
    groups: dict[tuple[object, ...], list[Result]] = defaultdict(list)
    for result in results:
        if result.verdict.is_failure:
            groups[group_key(result)].append(result)
    return tuple(_group(members) for members in sorted(groups.values(), key=len, reverse=True))


def _group(members: list[Result]) -> FailureGroup:
    smallest = min(
        members, key=lambda result: math.prod(max(1, result.case[size]) for size in ("m", "n", "k", "batch"))
    )
    return FailureGroup(
        size=len(members),
        symptom=symptom_of(smallest),
        dtypes=tuple(sorted({result.case["dtype"] for result in members})),
        layouts=tuple(sorted({result.case["trans"] for result in members})),
        arch=smallest.arch,
        kernel=smallest.kernel,
        blame=smallest.blame or "unknown",
        culprit=smallest.culprit,
        smallest_case_id=smallest.case_id,
    )
