"""Turns a comparison into a headline, tables and notes. The console and the Markdown report show the same rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from farm.base.errors import ExitCode
from farm.base.text import count_of, time_text
from farm.record.attempt import Verdict
from farm.report.profiling import count_text
from farm.report.wording import WITH_CAVEATS
from farm.results.compare.types import CaseChange, Change, Comparison, Total
from farm.results.summary.caveats import why_it_says_little

# The most urgent change comes first. `same` and `incomparable` get no row of their own.
_WORTH_A_ROW = (Change.BROKEN, Change.SLOWER, Change.MISSING, Change.FIXED, Change.FASTER, Change.UNCLEAR, Change.NEW)
_ORDER = (*_WORTH_A_ROW, Change.SAME)
_STATUS = {ExitCode.PASSED: "NO REGRESSION", ExitCode.FAILED: "REGRESSED", ExitCode.INCOMPLETE: "INCOMPLETE"}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def headline(comparison: Comparison) -> str:
    caveat = why_it_says_little(comparison)
    status = _STATUS[comparison.exit_code] + WITH_CAVEATS * bool(caveat and not comparison.exit_code)
    return f"{status}: {counts_text(comparison)}" + (f"; {caveat}" if caveat else "")


def title(comparison: Comparison) -> str:
    return "Builds" if comparison.base_build else "Baseline"


def counts_text(comparison: Comparison) -> str:
    counts = ", ".join(f"{count:,} {change}" for change, count in comparison.counts_for_people.items()) or "no cases"
    return f"{counts} against {comparison.base_name}, at a threshold of {comparison.threshold_percent:g}%"


def changes_table(comparison: Comparison, *, only_regressions: bool = False) -> Table:
    results = [one for one in comparison.results if one.change in _WORTH_A_ROW]
    if comparison.base_build and not only_regressions:  # a developer wants to see every case's ratio
        results += [one for one in comparison.results if one.change == Change.SAME and one.ratio]
    results = [one for one in results if one.is_regression or not only_regressions]
    name = "Regressions" if only_regressions else "Builds side by side" if comparison.base_build else "Changes"
    return change_rows(name, results)


def change_rows(name: str, changes: Iterable[CaseChange]) -> Table:
    results = sorted(
        changes, key=lambda one: (not one.is_regression, _ORDER.index(one.change), -abs((one.ratio or 1) - 1))
    )
    rows = [
        (
            *(one.change_text, one.title, one.case_id, _where(one.arch, one.kernel)),
            *(time_text(time_s) if time_s else "" for time_s in (one.base_time_s, one.new_time_s)),
            f"{one.ratio:.2f}x ({one.interval[0]:.2f} to {one.interval[1]:.2f})" if one.ratio and one.interval else "",
            _note(one),
        )
        for one in results
    ]
    header = ("change", "case", "id", "where", "base time", "new time", "new / base (interval)", "note")
    return Table(name, header, rows)


def tables(comparison: Comparison) -> Iterator[Table]:
    yield changes_table(comparison)
    yield totals_table(comparison)
    yield movers_table(comparison)
    yield other_kernels_table(comparison)
    yield Table(
        "Geometric means",
        ("group", "where", "cases", "new time / base time"),
        [
            (f"{mean.by} {mean.name}", _where(mean.arch, mean.kernel), mean.cases, f"{mean.ratio:.3f}x")
            for mean in comparison.means
        ],
    )
    yield environment_table(comparison)


def brief_tables(comparison: Comparison) -> Iterator[Table]:
    """Yield the tables for the end of a run. A nightly that has nothing to report shows only its workload."""
    if comparison.base_build:
        yield from (changes_table(comparison), totals_table(comparison))
    else:
        yield changes_table(comparison, only_regressions=True)
        yield from [totals_table(comparison)] * any(total.is_weighted for total in comparison.totals)
    if comparison.base_build or comparison.regressions or comparison.counts[Change.FASTER]:
        yield movers_table(comparison)
    if comparison.base_build or comparison.regressions:
        yield from (other_kernels_table(comparison), environment_table(comparison))


def totals_table(comparison: Comparison) -> Table:
    rows = [
        (
            *(_where(one.arch, one.kernel), one.cases, f"{one.mean_ratio:.3f}x"),
            *(time_text(one.base_s), time_text(one.new_s), f"{one.ratio:.3f}x", what_a_total_counts(one)),
        )
        for one in comparison.totals
    ]
    header = ("where", "cases", "geometric mean", "base total", "new total", "new / base", "the total counts")
    return Table("All cases together", header, rows)


def what_a_total_counts(total: Total) -> str:
    left_out = f", but not {total.calls_uncompared:,} that have no ratio" * bool(total.calls_uncompared)
    counted = f"the workload's {count_of(total.calls, 'call')}{left_out}" if total.is_weighted else "each case once"
    return counted + f"; {total.unclear_share:.0%} of its time is in unclear cases" * (total.unclear_share >= 0.01)


def changed_workloads(comparison: Comparison) -> list[Total]:
    """Return the totals of the workloads that changed by more than the threshold."""
    least = 1 + comparison.threshold_percent / 100
    return [total for total in comparison.totals if total.is_weighted and not 1 / least <= total.ratio <= least]


def movers_table(comparison: Comparison) -> Table:
    rows = [
        (
            *(f"{(one.new_s - one.base_s) / (total.new_s - total.base_s):.0%}", one.title),
            *(_where(total.arch, total.kernel), one.calls, time_text(one.base_s), time_text(one.new_s), one.change),
        )
        for total in changed_workloads(comparison)
        for one in total.movers
    ]
    header = ("share", "case", "where", "calls", "base total", "new total", "change")
    return Table("What accounts for the workload's change", header, rows)


def other_kernels_table(comparison: Comparison) -> Table:
    counts = Counter(
        (_where(one.arch, one.kernel), ", ".join(one.base_device_kernels), ", ".join(one.new_device_kernels))
        for one in comparison.results
        if one.new_device_kernels
    )
    rows = [(count, *names) for names, count in counts.most_common()]
    return Table("Where the library chose another kernel", ("cases", "where", "base", "new"), rows)


def environment_table(comparison: Comparison) -> Table:
    rows = [
        (
            _where(one.arch, one.kernel or ""),
            one.key,
            *(side or ("none" if one.kernel else "unset") for side in (one.base, one.new)),
        )
        for one in comparison.environment
    ]
    return Table("What differs in the environment", ("where", "what", "base", "new"), rows)


def notes(comparison: Comparison) -> list[str]:
    unclear = [one.reason for one in comparison.results if one.change == Change.UNCLEAR]
    advice = [f"{count_of(unclear.count(why), 'case')} unclear: {why}" for why in dict.fromkeys(unclear)]
    return [*comparison.notices, *_bits_notes(comparison), *advice]


def _bits_notes(comparison: Comparison) -> Iterator[str]:
    right = [one for one in comparison.results if one.base_verdict == one.new_verdict == Verdict.PASSED]
    counts = Counter(one.bits_changed for one in right)
    if comparison.base_build and right:
        parts = {
            f"the same bits in {count_of(counts[False], 'case')}": counts[False],
            f"other bits, within the error bound, in {count_of(counts[True], 'case')}": counts[True],
            f"bits that cannot be compared in {count_of(counts[None], 'case')}": counts[None],
        }
        yield "the builds gave " + ", and ".join(text for text, count in parts.items() if count)


def _note(result: CaseChange) -> str:
    # The advice for unclear cases appears once, in the notes, and not in each row.
    reason = None if result.change == Change.UNCLEAR else result.reason
    if reason and result.is_now_known:  # the row's first column says that already
        reason = reason.removeprefix("a known bug: ")
    again = f"measured {result.measurements} times" * (result.measurements > 1)
    load = "the ratio is corrected for CPU load" * result.allows_for_load
    return "; ".join(filter(None, (reason, again, load, *clues(result))))


def clues(result: CaseChange) -> Iterator[str]:
    """Yield what else differs about a case, and may explain its change."""
    if result.new_device_kernels:
        yield "another library kernel"
    if result.bits_changed:
        yield "other bits"
    for name, (before, after) in result.counters.items():
        yield f"{name} {count_text(before)} to {count_text(after)}"


def _where(arch: str, kernel: str) -> str:
    return f"{arch} {kernel}".rstrip()
