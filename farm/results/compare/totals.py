"""Adds a comparison's cases up into the time of a whole workload, before and after, for `changes.py`.

A case counts as often as its suite's `calls` say. If none of a kernel's cases has calls, each counts once.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from statistics import geometric_mean

from farm.results.compare.types import CaseChange, Change, Mover, Total

_MAX_MOVERS = 10


def totals_of(results: Iterable[CaseChange]) -> Iterator[Total]:
    groups: dict[tuple[str, str], list[CaseChange]] = defaultdict(list)
    for result in results:
        groups[result.arch, result.kernel].append(result)
    for (arch, kernel), members in groups.items():
        if ratios := [one.ratio for one in members if one.ratio]:
            yield _total(arch, kernel, members, ratios)


def _total(arch: str, kernel: str, members: Sequence[CaseChange], ratios: Sequence[float]) -> Total:
    is_weighted = any(one.calls and one.ratio for one in members)
    weighted = [(one, one.calls or 0) if is_weighted else (one, int(bool(one.ratio))) for one in members]
    # The new time comes from the ratio, which on a CPU allows for how busy the machine was.
    counted = [
        (one, calls, calls * one.base_time_s, calls * one.base_time_s * one.ratio)
        for one, calls in weighted
        if calls and one.ratio and one.base_time_s
    ]
    base_s, new_s = sum(before for *_, before, _ in counted), sum(after for *_, after in counted)
    direction = 1 if new_s >= base_s else -1
    largest = nlargest(_MAX_MOVERS, counted, key=lambda row: direction * (row[3] - row[2]))
    return Total(
        arch=arch,
        kernel=kernel,
        cases=len(ratios),
        mean_ratio=geometric_mean(ratios),
        is_weighted=is_weighted,
        calls=sum(calls for _, calls, _, _ in counted),
        calls_uncompared=sum(calls for one, calls in weighted if not one.ratio),
        base_s=base_s,
        new_s=new_s,
        ratio=new_s / base_s,
        unclear_share=sum(before for one, _, before, _ in counted if one.change == Change.UNCLEAR) / base_s,
        movers=tuple(
            Mover(case_id=one.case_id, title=one.title, change=one.change, calls=calls, base_s=before, new_s=after)
            for one, calls, before, after in largest
            if direction * (after - before) > 0
        ),
    )
