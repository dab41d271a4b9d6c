"""Compares a run's kernels for the summary: which agree, what each really ran, and how fast each is."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from farm.kernels.spec import without_build
from farm.record.attempt import Verdict
from farm.record.ledger import Ledger
from farm.results.compare.types import Comparison
from farm.results.summary.types import PathCoverage, Result


def with_agreement(results: list[Result]) -> list[Result]:
    """Note on each mismatch which other kernels agree with it. The results are those of one case on one arch."""
    judged = [result for result in results if result.validation is not None]
    if len(judged) < 2:
        return results
    return [
        result.model_copy(update={"agreement": _agreement(result, judged)})
        if result.verdict == Verdict.MISMATCH
        else result
        for result in results
    ]


def _agreement(wrong: Result, judged: Sequence[Result]) -> str:
    right = [result.kernel for result in judged if result.verdict == Verdict.PASSED]
    alike = [result.kernel for result in judged if result is wrong or _wrong_alike(wrong, result)]
    unlike = [result.kernel for result in judged if result.kernel not in (*right, *alike)]
    parts = [f"{_listed(alike)} agree with each other, not with the reference"] if len(alike) > 1 else []
    parts = parts or [f"no other kernel agrees with {wrong.kernel}"]
    if unlike:
        parts.append(f"{_listed(unlike)} {'is' if len(unlike) == 1 else 'are'} wrong in another way")
    parts.append(f"{_listed(right) or 'none'} agree{'s' * (len(right) < 2)} with the reference")
    return "; ".join(parts)


def _wrong_alike(one: Result, other: Result) -> bool:
    """Return whether both have much the same errors. Kernels round differently, so their bits need not match."""
    a, b = one.validation, other.validation
    if a is None or b is None or a.passed or b.passed:
        return False
    if a.first is None or b.first is None:
        return a.reason == b.reason
    both_nan = math.isnan(a.first.got) and math.isnan(b.first.got)
    return (
        (a.first.batch, a.first.row, a.first.column) == (b.first.batch, b.first.row, b.first.column)
        and (both_nan or math.isclose(a.first.got, b.first.got, abs_tol=2 * a.first.bound))
        and math.isclose(a.elements_wrong, b.elements_wrong, rel_tol=0.05)
    )


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def with_paired_speeds(paths: Sequence[PathCoverage], comparison: Comparison | None) -> Iterator[PathCoverage]:
    """Give the first kernel's later builds the speed that their comparison found, which rests on more timings."""
    totals = {(one.arch, one.kernel): one for one in comparison.totals} if comparison and comparison.base_build else {}
    for path in paths:
        total = totals.get((path.arch, path.kernel))
        if total and without_build(path.kernel) == without_build(paths[0].kernel):
            path = path.model_copy(update={"relative_speed": 1 / total.mean_ratio, "cases_compared": total.cases})
        yield path


def coverage(arch: str, kernels: Sequence[str], results: Sequence[Result], ledger: Ledger) -> Iterator[PathCoverage]:
    first_times_s: dict[str, float] | None = None
    for kernel in kernels:
        own = [result for result in results if result.kernel == kernel]
        times_s = {result.case_id: result.time_s for result in own if result.time_s and result.covers_its_path}
        first_times_s = times_s if first_times_s is None else first_times_s
        ratios = [first_times_s[case_id] / time_s for case_id, time_s in times_s.items() if case_id in first_times_s]
        yield PathCoverage(
            arch=arch,
            kernel=kernel,
            covered=sum(result.covers_its_path for result in own),
            fell_back=Counter(result.trace.fell_back for result in own if result.trace and result.trace.fell_back),
            relative_speed=geometric_mean(ratios) if ratios else None,
            cases_compared=len(ratios),
            versions=ledger.versions_under(arch, kernel),
            libraries=tuple(ledger.libraries[arch, kernel]),
        )
