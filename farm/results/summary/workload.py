"""Adds up a workload's time for the summary, counting each case as often as the program or the log called it.

It also says how much of that time each case would save if it ran at its roof.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from farm.results.summary.types import CostlyCase, Result, Workload

_COSTLIEST = 10
_LEAST_GAIN = 0.005  # of the workload's time; a smaller gain would be shown as 0%


def workloads(results: Sequence[Result]) -> Iterator[Workload]:
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.calls:
            groups[result.arch, result.kernel].append(result)
    for (arch, kernel), members in groups.items():
        timed = [result for result in members if result.time_s]
        if not (total_s := sum(map(_time_of_all_calls_s, timed))):
            continue
        has_peaks = any(result.roofline_share for result in timed)
        shares = [result.roofline_share for result in timed] if has_peaks else _shares_of_the_best(timed, results)
        costs = [_cost(result, share, total_s) for result, share in zip(timed, shares, strict=True)]
        gains = [cost for cost in costs if (cost.gain_s or 0) >= _LEAST_GAIN * total_s]
        yield Workload(
            arch=arch,
            kernel=kernel,
            calls=sum(result.calls or 0 for result in members),
            calls_untimed=sum(result.calls or 0 for result in members if not result.time_s),
            total_s=total_s,
            costliest=tuple(sorted(costs, key=lambda cost: -cost.total_s)[:_COSTLIEST]),
            roof="peaks" if has_peaks else "measured",
            gain_s=sum(cost.gain_s or 0 for cost in costs),
            most_to_gain=tuple(sorted(gains, key=lambda cost: -(cost.gain_s or 0))[:_COSTLIEST]),
        )


def _time_of_all_calls_s(result: Result) -> float:
    return (result.calls or 0) * (result.time_s or 0)


def _cost(result: Result, roof_share: float | None, workload_s: float) -> CostlyCase:
    total_s = _time_of_all_calls_s(result)
    return CostlyCase(
        case_id=result.case_id,
        title=result.title,
        calls=result.calls or 0,
        total_s=total_s,
        share=total_s / workload_s,
        roof_share=roof_share,
        gain_s=None if roof_share is None else total_s * max(0.0, 1 - roof_share),
    )


def _shares_of_the_best(timed: list[Result], results: Sequence[Result]) -> list[float | None]:
    """Return each case's share of a roofline that is drawn from the best rates of the whole run on its arch.

    Its flat part is the most arithmetic per second in the case's own types, and its slope the most bytes per second.
    """
    best_tflops: dict[tuple[str, str], float] = defaultdict(float)
    best_gbps = 0.0
    for result in results:
        if result.arch == timed[0].arch and result.tflops and result.gbps:
            best_tflops[_types_of(result)] = max(best_tflops[_types_of(result)], result.tflops)
            best_gbps = max(best_gbps, result.gbps)
    return [
        max(one.tflops / best_tflops[_types_of(one)], one.gbps / best_gbps) if one.tflops and one.gbps else None
        for one in timed
    ]


def _types_of(result: Result) -> tuple[str, str]:
    return result.case["dtype"], result.case["b_dtype"]
