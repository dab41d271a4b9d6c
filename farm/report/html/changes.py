"""Answers "what changed": a comparison's totals, a chart of its cases, how sure it is, and what may explain it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

from farm.base.text import count_of, time_text
from farm.report import comparison as shared
from farm.report.comparison import Table
from farm.report.html.parts import Link, case_link, cases_href
from farm.report.profiling import count_text
from farm.results.compare.speed import FALSE_ALARM_RATE
from farm.results.compare.types import CaseChange, Change, Comparison, Total
from farm.results.summary.caveats import judged_and_timed

OTHER_BITS = "other bits"
_MAX_BARS = {Change.SLOWER: 15, Change.FASTER: 8, Change.UNCLEAR: 5}
_MAX_BARS_OF_BUILDS = 30  # a developer wants to see every case's ratio, so the cases that stayed the same fill it up
_MAX_UNTIMED = 15
_ROUND_RATIOS = (2, 0.5, 1.5, 1.2, 0.8, 1.1, 0.9, 1.05, 0.95, 1.02, 0.98, 1.01, 0.99, 3, 0.25, 5, 0.1, 11, 101, 0.01)
_LEAST_TICK_GAP = 19  # in percent of the axis, which leaves room for two labels on a phone


@dataclass(frozen=True)
class Bar:
    """Places one case's ratio and its interval, in percent of the axis."""

    case: CaseChange
    at: float
    low: float
    high: float


@dataclass(frozen=True)
class Chart:
    """All bars share one logarithmic axis, which is long enough for every interval."""

    bars: list[Bar]
    ticks: list[tuple[float, str]]
    zero: float
    band: tuple[float, float]  # the changes that are within the threshold
    more: int  # how many cases have a ratio and no bar


def chart(comparison: Comparison) -> Chart:
    timed = [one for one in comparison.results if one.ratio]
    limits = dict.fromkeys(_MAX_BARS, _MAX_BARS_OF_BUILDS) if comparison.base_build else _MAX_BARS
    shown = [one for change, limit in limits.items() for one in _largest(timed, change, limit)]
    if comparison.base_build:
        shown += _largest(timed, Change.SAME, _MAX_BARS_OF_BUILDS - len(shown))
    threshold = 1 + comparison.threshold_percent / 100
    ratios = [(one.ratio or 1, *(one.interval or (one.ratio or 1,) * 2)) for one in shown]
    logs = [-0.01, 0.01, *map(_log, (threshold, 1 / threshold, *(ratio for three in ratios for ratio in three)))]
    margin = 0.06 * (max(logs) - min(logs))
    first, last = min(logs) - margin, max(logs) + margin

    def place(ratio: float) -> float:
        return round(100 * (_log(ratio) - first) / (last - first), 2)

    ticks = {place(1): "0"}
    for ratio in _ROUND_RATIOS:
        if 5 <= place(ratio) <= 95 and all(abs(place(ratio) - other) >= _LEAST_TICK_GAP for other in ticks):
            ticks[place(ratio)] = f"{ratio - 1:+,.0%}"
    bars = [Bar(one, *map(place, three)) for one, three in zip(shown, ratios, strict=True)]
    band = place(1 / threshold), place(threshold)
    return Chart(bars, sorted(ticks.items()), place(1), band, len(timed) - len(shown))


def _largest(timed: Sequence[CaseChange], change: Change, limit: int) -> list[CaseChange]:
    return nlargest(limit, (one for one in timed if one.change == change), key=lambda one: abs(_log(one.ratio or 1)))


def _log(ratio: float) -> float:
    return math.log(min(max(ratio, 1e-300), 1e300))


def changed_verdicts(comparison: Comparison) -> tuple[list[CaseChange], int]:
    """Return the first of the changes that are not about speed, regressions first, and how many more there are."""
    found = [one for one in comparison.regressions if not one.ratio]
    found += [one for one in comparison.results if one.is_now_known]
    found += [one for one in comparison.results if one.change == Change.FIXED]
    return found[:_MAX_UNTIMED], len(found[_MAX_UNTIMED:])


def percent_text(ratio: float) -> str:
    return f"{ratio - 1:+,.1%}"


def total_text(total: Total, comparison: Comparison) -> str:
    where = f" with {total.kernel} on {total.arch}" * (len(comparison.totals) > 1)
    doubt = f", with {total.unclear_share:.0%} of the time in unclear cases" * (total.unclear_share >= 0.01)
    if total.is_weighted:
        return f"The workload's time{where}: {percent_text(total.ratio)}{doubt}"
    return f"Geometric mean of the times{where}: {percent_text(total.mean_ratio)}{doubt}"


def judged_text(comparison: Comparison) -> str:
    judged, timed = judged_and_timed(comparison)
    return f"farm could judge {judged:,} of {count_of(timed, 'timed case')}" if timed else "no case was timed"


def how_sure(comparison: Comparison) -> str:
    if not any(one.ratio for one in comparison.results):
        return "No times could be compared, so this says nothing about speed."
    return (
        f"{judged_text(comparison)}. A case is called slower or faster only if it moved by more than "
        f"{comparison.threshold_percent:g}% and its whole interval lies on one side of 0. The intervals are sized for "
        f"one false alarm in {1 / FALSE_ALARM_RATE:.0f} comparisons of equal software."
    )


def notes(comparison: Comparison) -> list[str | Link]:
    """Return the comparison's notes. The one about bits links to the cases whose bits changed, if there are any."""
    lines: list[str | Link] = [*shared.notes(comparison)]
    if changed := sum(bool(one.bits_changed) for one in comparison.results):
        lines.append(
            Link(f"Show {count_of(changed, 'case')} with other bits in the table", cases_href(mark=OTHER_BITS))
        )
    return lines


def link_to(one: CaseChange) -> Link:
    return case_link(one.title, one.case_id, one.arch, one.kernel)


def explanations(comparison: Comparison) -> Iterator[Table]:
    yield from map(_movers, shared.changed_workloads(comparison))
    yield shared.other_kernels_table(comparison)
    moved = [
        (link_to(one), f"{one.arch} {one.kernel}", name, *map(count_text, counts))
        for one in comparison.results
        for name, counts in one.counters.items()
    ]
    yield Table("Counters that moved, for one launch", ("case", "where", "counter", "base", "new"), moved)
    yield shared.environment_table(comparison)


def _movers(total: Total) -> Table:
    rows = [
        (
            case_link(one.title, one.case_id, total.arch, total.kernel),
            f"{share:.0%}",
            *(one.calls, time_text(one.base_s), time_text(one.new_s), one.change),
        )
        for one in total.movers
        if (share := (one.new_s - one.base_s) / (total.new_s - total.base_s)) > 0.005
    ]
    title = f"What accounts for the workload's change with {total.kernel} on {total.arch}"
    return Table(title, ("case", "share of the net change", "calls", "base total", "new total", "change"), rows)


def means(comparison: Comparison) -> Table:
    rows = [
        (f"{mean.by} {mean.name}", f"{mean.arch} {mean.kernel}", mean.cases, percent_text(mean.ratio))
        for mean in comparison.means
    ]
    return Table("Geometric means by suite and by type", ("group", "where", "cases", "change in time"), rows)
