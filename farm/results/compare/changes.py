"""Compares two runs case by case, to find what broke, what can no longer run and what got slower.

`farm compare` calls it, and so does the summary of a run that has a --baseline. It compares the verdicts itself, and
hands the cases that both runs timed in the same way to speed.py.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, Literal

from farm.base.errors import ExitCode
from farm.base.text import count_of
from farm.gemm.archs import CPU
from farm.record.attempt import Verdict
from farm.record.readings import Key, Reading, Readings
from farm.results.compare.counters import moved_counters
from farm.results.compare.libraries import library_changes_between
from farm.results.compare.likeness import environment_changes
from farm.results.compare.speed import Judgement, judge
from farm.results.compare.totals import totals_of
from farm.results.compare.types import CaseChange, Change, Comparison, GroupChange
from farm.results.compare.yardstick import Pair


def compare(base: Readings, new: Readings, threshold_percent: float, *, new_is_partial: bool = False) -> Comparison:
    """Compare `new` with `base`.

    `new_is_partial` says that the new run left cases out on purpose. Those cases are then not listed as missing.
    """
    speeds = judge_speeds(base, new, threshold_percent)
    return compare_judged(base, new, speeds, threshold_percent, new_is_partial=new_is_partial)


def compare_judged(
    base: Readings,
    new: Readings,
    speeds: Mapping[Key, Judgement],
    threshold_percent: float,
    *,
    new_is_partial: bool = False,
) -> Comparison:
    """Do as `compare` does, with speeds that have been judged already."""
    before, after = ({one.key: one for one in side.results} for side in (base, new))
    obstacle = _why_no_case_compares(base, new)
    if obstacle:
        results = [_change(None, one, Change.INCOMPARABLE, obstacle) for one in new.results]
    else:
        is_baseline = new.baseline_run_id == base.run_id
        results = [_compare_case(before.get(key), one, speeds.get(key), is_baseline) for key, one in after.items()]
        gone = (one for key, one in before.items() if key not in after and not new_is_partial)
        results += (_change(one, None, Change.MISSING, "the new run did not plan it") for one in gone)

    counts = Counter(result.change for result in results)
    unrun = sum(one.verdict == Verdict.NOT_RUN for one in new.results)
    compared = [
        result
        for result in results
        if result.change not in (Change.MISSING, Change.NEW, Change.INCOMPARABLE)
        and after[_key(result)].verdict.has_run
    ]
    if counts[Change.INCOMPARABLE] and not speeds:  # no time could be compared, and equal verdicts are not enough
        compared = []
    exit_code = ExitCode.INCOMPLETE if unrun or not compared else ExitCode.PASSED
    return Comparison(
        base_run_id=base.run_id,
        new_run_id=new.run_id,
        exit_code=ExitCode.FAILED if any(result.is_regression for result in results) else exit_code,
        threshold_percent=threshold_percent,
        counts={change: counts[change] for change in Change},
        means=tuple(_means(results)),
        totals=tuple(totals_of(results)),
        environment=(*environment_changes(base.devices, new.devices), *library_changes_between(base, new)),
        notices=(
            *_notices(results, compared, unrun, new.simulated),
            *_left_out_notices(before, after, new_is_partial),
            *([] if obstacle else _no_base_notices(base, new)),
        ),
        results=tuple(results),
    )


def judge_speeds(base: Readings, new: Readings, threshold_percent: float) -> dict[Key, Judgement]:
    """Judge the speed of each case that both runs timed in the same way."""
    before = {one.key: one for one in base.results}
    groups: dict[tuple[str, str], dict[Key, Pair]] = defaultdict(dict)
    for one in new.results:
        if (old := before.get(one.key)) and old.measures and one.measures and not _why_times_differ(old, one):
            groups[one.arch, one.kernel][one.key] = Pair(old.measures, one.measures, one.dtype)
    # The yardstick is a NumPy product, so its times cannot be compared across versions of NumPy.
    other_yardstick = {
        change.arch for change in environment_changes(base.devices, new.devices) if change.key == "numpy"
    }
    # Only the base run is counted, so that an arch gets the same judgements alone as it does among the others.
    cases = sum(bool(one.measures) for one in base.results)
    judgements: dict[Key, Judgement] = {}
    for (arch, _), pairs in groups.items():
        judged = judge(
            list(pairs.values()),
            threshold_percent=threshold_percent,
            cases=cases,
            on_cpu=arch == CPU or new.simulated,
            use_yardsticks=arch not in other_yardstick,
        )
        judgements |= zip(pairs, judged, strict=True)
    return judgements


def _why_no_case_compares(base: Readings, new: Readings) -> str | None:
    if base.simulated != new.simulated:
        return f"the {'new' if new.simulated else 'base'} run was simulated, and the other real"
    for field in ("arch", "kernel"):
        ours, theirs = (sorted({getattr(one, field) for one in side.results}) for side in (base, new))
        if set(ours).isdisjoint(theirs):
            return f"{field}: {', '.join(ours) or 'none'} against {', '.join(theirs) or 'none'}"
    return None


def _why_times_differ(old: Reading, new: Reading) -> str | None:
    if old.likeness is None or new.likeness is None:
        return f"the {'new' if old.likeness else 'base'} run did not time it"
    if bool(old.fell_back) != bool(new.fell_back):
        return f"only the {'new' if new.fell_back else 'base'} run fell back to another path"
    return old.likeness.differences(new.likeness) or None


def _compare_case(old: Reading | None, new: Reading, speed: Judgement | None, is_baseline: bool) -> CaseChange:
    """Say how one case changed. `is_baseline` says that the base run was the new run's own --baseline."""
    was, now = old.verdict if old else Verdict.NOT_RUN, new.verdict
    if now.is_failure and not was.is_failure:
        return _change(old, new, Change.BROKEN, f"{now}: {new.reason}", is_regression=True)
    if was.has_run and not now.has_run:
        can_run = now == Verdict.NOT_RUN
        reason: str | None = (
            "the new run did not get to it" if can_run else f"it ran before, and is now unsupported: {new.reason}"
        )
        return _change(old, new, Change.MISSING, reason, is_regression=not can_run)
    if old is None or (now.has_run and not was.has_run):
        return _change(old, new, Change.NEW, None if now == Verdict.PASSED else now)
    if now == Verdict.PASSED != was:
        return _change(old, new, Change.FIXED, f"was {was}")
    if now == Verdict.KNOWN and was == Verdict.PASSED:
        return _change(old, new, Change.BROKEN, f"a known bug: {new.reason}")
    if now != Verdict.PASSED:
        return _change(old, new, Change.SAME, f"{now} in both" if now == was else f"{was}, and now {now}")
    if new.fell_back and not old.fell_back:
        reason = f"it ran on this path before, and now falls back: {new.fell_back}"
        return _change(old, new, Change.MISSING, reason, is_regression=True)
    if not (old.measures or new.measures):
        return _change(old, new, Change.SAME, "right in both, and timed in neither")
    if speed is None:
        return _change(old, new, Change.INCOMPARABLE, _why_times_differ(old, new) or "they were not timed side by side")
    reason = None
    if speed.change == Change.UNCLEAR:
        reason = speed.why_unclear or _what_would_settle(speed, len(new.measures), is_baseline)
    figures = {
        "ratio": speed.ratio,
        "interval": speed.interval,
        "base_time_s": speed.times_s[0],
        "new_time_s": speed.times_s[1],
        "counters": moved_counters(old, new, has_time_moved=speed.change in (Change.SLOWER, Change.FASTER)),
    }
    return _change(old, new, speed.change, reason, is_regression=speed.change == Change.SLOWER, **figures)


def _what_would_settle(speed: Judgement, new_measures: int, is_baseline: bool) -> str:
    """Return the reason for an `unclear` change, which tells the user how to get a clear answer."""
    if speed.is_suspect and not is_baseline:
        return "it may be slower; `farm submit --baseline` with the base run would measure it again"
    if speed.load_differs:
        return "other work disturbed a run; a quiet machine would settle it"
    if speed.ratio < 1:
        return "it looks faster, but noise could explain that; farm measures a case again only if it may be slower"
    if speed.is_suspect and new_measures == 1:
        return "it may be slower, and this run did not measure it again; another run would settle it"
    again = " even when measured again" * (new_measures > 1)
    return f"it is too near the noise{again}; a quieter device, or a higher --threshold, would settle it"


def _change(old: Reading | None, new: Reading | None, change: Change, reason: str | None, **fields: Any) -> CaseChange:
    one = new or old
    assert one
    for side, reading in (("base", old), ("new", new)):
        fields[f"{side}_verdict"] = reading and reading.verdict
        if reading and reading.measures:
            fields.setdefault(f"{side}_time_s", reading.measures[0].time_s)
    # A side without names may only have run without a trace.
    if old and new and old.device_kernels and new.device_kernels and old.device_kernels != new.device_kernels:
        fields |= {"base_device_kernels": old.device_kernels, "new_device_kernels": new.device_kernels}
    return CaseChange(
        **{name: getattr(one, name) for name in ("case_id", "name", "label", "suites", "dtype", "arch", "kernel")},
        calls=one.calls or (old.calls if old else None),
        change=change,
        reason=reason,
        measurements=len(new.measures) if new else 0,
        **fields,
    )


def _key(result: CaseChange) -> Key:
    return result.arch, result.kernel, result.case_id


def _means(results: Sequence[CaseChange]) -> Iterator[GroupChange]:
    groups: dict[tuple[Literal["suite", "dtype"], str, str, str], list[float]] = defaultdict(list)
    for result in results:
        if result.ratio is not None:
            groups["dtype", result.dtype, result.arch, result.kernel].append(result.ratio)
            for suite in result.suites:
                groups["suite", suite, result.arch, result.kernel].append(result.ratio)
    for (by, name, arch, kernel), ratios in sorted(groups.items(), key=lambda item: (item[0][0] != "suite", item[0])):
        yield GroupChange(by=by, name=name, arch=arch, kernel=kernel, cases=len(ratios), ratio=geometric_mean(ratios))


def _left_out_notices(before: dict[Key, Reading], after: dict[Key, Reading], new_is_partial: bool) -> list[str]:
    count = sum(key not in after and one.verdict.has_run for key, one in before.items()) if new_is_partial else 0
    return [f"the new run left out {count_of(count, 'case')} on purpose, and says nothing about them"] * bool(count)


def _no_base_notices(base: Readings, new: Readings) -> list[str]:
    had, has = ({one.key[:2] for one in side.results if one.verdict.has_run} for side in (base, new))
    return [f"the base run has no results of {kernel} on {arch} to compare with" for arch, kernel in sorted(has - had)]


def _notices(
    results: Sequence[CaseChange], compared: Sequence[CaseChange], unrun: int, simulated: bool
) -> Iterator[str]:
    reasons = Counter(result.reason for result in results if result.change == Change.INCOMPARABLE)
    yield from (f"{count_of(count, 'case')} not compared: {reason}" for reason, count in reasons.most_common(3))
    if not compared:
        yield "nothing is comparable" + ("" if reasons else ": no case ran in both")
    elif not any(result.ratio for result in compared):
        yield "no speed was compared, only verdicts"
    elif simulated:
        yield "both runs were simulated, so their times say nothing about GPUs"
    if unrun:
        yield f"the new run is incomplete: it did not get to {count_of(unrun, 'case')}"
    if failing := sum(
        one.change == Change.SAME and bool(one.new_verdict and one.new_verdict.is_failure) for one in results
    ):
        yield f"{count_of(failing, 'case')} failed in both runs"
