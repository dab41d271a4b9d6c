"""Separates what the machine did to all the cases of a timing group from what each case did by itself.

answer.py calls `examine` for each group, and series.py then searches each case for steps and drift.

A shift that most cases of a run share, or most cases on one device in it, says nothing about any one case. It is
subtracted from each, and a run that was far too slow is dropped; slowdowns.py reports such runs as a whole. A shift
that lasted is the exception. It stays in, and each case shows it as a step.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from farm.results.history import series
from farm.results.history.series import MIN_RUNS, Array, Cut, Series, Standard

_MIN_CASES = 8  # a run needs this many cases before their median says anything about the machine
_MIN_CASES_OF_A_DEVICE = 20
_MIN_RUNS_UNEXPLAINED = 5  # how long a shift of all cases must last to count, if the environment did not change


class Timings(NamedTuple):
    """Holds one entry per timing in each array, sorted by case and then by run. Cases count from 0, without gaps."""

    cases: Array
    runs: Array
    devices: Array
    logs: Array

    def where(self, keep: Array) -> "Timings":
        return Timings(*(column[keep] for column in self))


@dataclass(frozen=True)
class Calendar:
    days: Array  # when each run started, in days since 1970
    environments: Array  # for each run, a number that changes when the environment does
    pinned: int | None  # the number of the baseline run

    @property
    def pinned_day(self) -> float | None:
        return None if self.pinned is None else float(self.days[self.pinned])


class SeriesChange(NamedTuple):
    """Holds the steps and the drift of one case. A cut's `at` is an index into `runs`."""

    runs: Array
    cuts: list[Cut]
    drift: float | None


class Levels(NamedTuple):
    """Splits log times into what each run adds and what each case adds."""

    of_runs: Array  # NaN for a run with too few cases
    of_cases: Array


class Findings(NamedTuple):
    changes: dict[int, SeriesChange]  # by case
    base: Array  # each case's log time in the baseline, or NaN
    latest: Array
    sigmas: Array
    levels: Levels
    slow_runs: dict[int, float]  # for each slow run, the logarithm of how much slower it was


def group_medians(groups: Array, values: Array, count: int) -> Array:
    """Return the median of each group's values, or NaN for an empty group.

    Logarithms of times lie far inside +-128, so sorting `group * 256 + value` once orders all the groups.
    """
    ordered = np.append(np.sort(groups * 256.0 + values), np.nan)
    sizes = np.bincount(groups, minlength=count)
    starts = np.cumsum(sizes) - sizes
    middles = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
    return np.where(sizes > 0, middles - np.arange(count) * 256.0, np.nan)


def levels_of(timings: Timings, run_count: int) -> Levels:
    has_enough = np.bincount(timings.runs, minlength=run_count) >= _MIN_CASES
    effects = np.zeros(run_count)
    for _ in range(2):  # the second pass removes the bias of cases that were in only some of the runs
        usual = group_medians(timings.cases, timings.logs - effects[timings.runs], int(timings.cases[-1]) + 1)
        effects = np.where(has_enough, group_medians(timings.runs, timings.logs - usual[timings.cases], run_count), 0)
    return Levels(np.where(has_enough, effects, np.nan), usual)


def examine(timings: Timings, calendar: Calendar, standard: Standard, wanted: Array) -> Findings:
    """Search the `wanted` cases for steps and drift. All cases help to estimate the machine's effects and the noise."""
    count = len(wanted)
    levels = levels_of(timings, len(calendar.days))
    temporary, drifting, slow_runs = _machine_effects(timings, calendar, standard, levels)
    usual = ~np.isin(timings.runs, list(slow_runs))
    usual |= np.bincount(timings.cases[usual], minlength=count)[timings.cases] == 0
    for_drift = (timings.logs - temporary + drifting)[usual]
    timings = timings._replace(logs=timings.logs - temporary).where(usual)

    sizes = np.bincount(timings.cases, minlength=count)
    ends = np.cumsum(sizes)
    base, latest = _base_and_latest(timings._replace(logs=for_drift), sizes, calendar.pinned)
    sigmas, calm, strays, may_have_stepped = _noise(timings.logs, sizes, standard.threshold)
    standard = replace(standard, strays=strays)
    # If the baseline was dropped as slow, the runs around it take its place.
    may_have_drifted = (np.abs(latest - base) >= standard.threshold) | (calendar.pinned in slow_runs)
    changes = {}
    for case in np.flatnonzero(wanted & (sizes > MIN_RUNS) & (may_have_stepped | may_have_drifted)).tolist():
        own = slice(ends[case] - sizes[case], ends[case])
        runs = timings.runs[own]
        one = Series(timings.logs[own], calm[own], sigmas[case], calendar.days[runs], calendar.environments[runs])
        cuts = one.steps(standard) if may_have_stepped[case] else []
        drift = replace(one, values=for_drift[own]).drift(cuts, calendar.pinned_day, standard)
        if cuts or drift:
            changes[case] = SeriesChange(runs, cuts, drift)
        if cuts:  # the first and the latest level must not include runs from beyond a step
            latest[case] = series.median(for_drift[own][cuts[-1].at :][-series.LEVEL_RUNS :])
            if calendar.pinned is None:
                base[case] = series.median(for_drift[own][: cuts[0].at][: series.LEVEL_RUNS])
    return Findings(_align_steps(changes, calendar.environments), base, latest, sigmas, levels, slow_runs)


def _align_steps(changes: dict[int, SeriesChange], environments: Array) -> dict[int, SeriesChange]:
    """Move a step to a nearby night on which many more cases stepped the same way.

    When many cases step together, noise puts a few of them a night or two off. A step stays where it is if the
    environment changed on its own night.
    """
    crowds = Counter((int(one.runs[cut.at]), cut.after > cut.before) for one in changes.values() for cut in one.cuts)

    def aligned(runs: Array, cut: Cut) -> Cut:
        if environments[runs[cut.at]] != environments[runs[cut.at - 1]]:
            return cut
        near = range(cut.at - MIN_RUNS + 1, cut.at + MIN_RUNS)
        sizes = {at: crowds[int(runs[at]), cut.after > cut.before] for at in near}
        at = max(near, key=sizes.__getitem__)
        return cut._replace(at=at) if sizes[at] >= 4 * sizes[cut.at] else cut

    return {case: one._replace(cuts=[aligned(one.runs, cut) for cut in one.cuts]) for case, one in changes.items()}


def _base_and_latest(timings: Timings, sizes: Array, pinned: int | None) -> tuple[Array, Array]:
    """Return each case's log time in the baseline, or else in its first runs, and its log time in its latest runs."""
    place = np.arange(len(timings.cases)) - (np.cumsum(sizes) - sizes)[timings.cases]
    reach = series.level_runs(sizes)
    if pinned is None:  # no run may count as both first and latest, or a short history would hide any change
        reach = np.minimum(reach, np.maximum(sizes // 2, 1))
    is_base = place < reach[timings.cases] if pinned is None else timings.runs == pinned
    is_latest = place >= (sizes - reach)[timings.cases]
    if pinned is not None:
        is_latest &= (timings.runs > pinned) | (place == sizes[timings.cases] - 1)
    base, latest = (group_medians(timings.cases[one], timings.logs[one], len(sizes)) for one in (is_base, is_latest))
    return base, latest


def _blocks(sizes: Array) -> Iterator[tuple[Array, Array]]:
    """Yield cases that have equally many timings, together with the indices of those timings, one row per case."""
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > MIN_RUNS]):
        alike = np.flatnonzero(sizes == size)
        for cases in np.array_split(alike, 1 + len(alike) * size // 50_000):  # small enough for the CPU's cache
            yield cases, starts[cases, None] + np.arange(size)


def _noise(logs: Array, sizes: Array, threshold: float) -> tuple[Array, Array, Array, Array]:
    """Return each case's sigma, the log times without spikes, the sorted strays, and the cases that may have stepped.

    A stray is a timing's distance from its running median, in sigmas.
    """
    sigmas, calm, suspect = np.full(len(sizes), np.nan), logs.copy(), np.zeros(len(sizes), dtype=bool)
    blocks, strays = list(_blocks(sizes)), [np.empty(0)]
    for cases, places in blocks:
        sigmas[cases] = series.sigmas_of(logs[places])
    if blocks:  # a case may be quiet for a few nights by luck, so none counts as quieter than the median case
        sigmas = np.maximum(sigmas, np.nanmedian(sigmas))
    for cases, places in blocks:
        rows, own = logs[places], sigmas[cases]
        smooth = series.running_median(rows)
        calm[places] = rows_calm = series.without_spikes(rows, smooth, own)
        strays.append((np.abs(rows - smooth) / own[:, None]).ravel())
        suspect[cases] = series.suspicion(rows_calm, own[:, None, None], threshold).any(axis=1)
    return sigmas, calm, np.sort(np.concatenate(strays)), suspect


def _machine_effects(
    timings: Timings, calendar: Calendar, standard: Standard, levels: Levels
) -> tuple[Array, Array, dict[int, float]]:
    """Return the machine's temporary effect on each timing, the part of it that is a drift, and the slow runs."""
    run_count = len(calendar.days)
    runs, effects = np.flatnonzero(~np.isnan(levels.of_runs)), np.nan_to_num(levels.of_runs)
    if len(runs) <= MIN_RUNS:
        return np.zeros(len(timings.runs)), np.zeros(len(timings.runs)), {}

    sigmas, calm, strays, _ = _noise(effects[runs], np.array([len(runs)]), standard.threshold)
    machine = Series(effects[runs], calm, sigmas[0], calendar.days[runs], calendar.environments[runs])
    own_standard = Standard(standard.threshold, strays, step_tests=len(runs), drift_tests=2)
    cuts = _lasting_cuts(machine, machine.steps(own_standard))
    temporary, drifting = np.zeros(run_count), np.zeros(run_count)
    rest = machine.values - machine.stairs(cuts)
    temporary[runs] = rest - series.median(rest)
    if machine.drift(cuts, calendar.pinned_day, own_standard):
        drifting = temporary
    around = np.lib.stride_tricks.sliding_window_view(np.pad(rest, 10, mode="reflect"), 21)
    excess = rest - np.median(around, axis=1)
    is_slow = excess > max(standard.threshold, 3 * machine.sigma)
    slow_runs = dict(zip(runs[is_slow].tolist(), excess[is_slow].tolist(), strict=True))
    device_effects = _device_effects(timings, timings.logs - levels.of_cases[timings.cases] - effects[timings.runs])
    return temporary[timings.runs] + device_effects, drifting[timings.runs], slow_runs


def _lasting_cuts(machine: Series, cuts: list[Cut]) -> list[Cut]:
    """Keep the cuts that have enough runs on both sides, or that fall on a change in the environment."""
    edges = [0, *(cut.at for cut in cuts), len(machine.values)]
    return [
        cut
        for cut, start, end in zip(cuts, edges, edges[2:], strict=False)
        if min(cut.at - start, end - cut.at) >= _MIN_RUNS_UNEXPLAINED
        or machine.environments[cut.at] != machine.environments[cut.at - 1]
    ]


def _device_effects(timings: Timings, offsets: Array) -> Array:
    """Return the effect of each timing's device. Cards of one model differ a little, and a case may land on any."""
    sizes = np.bincount(timings.devices)
    shares = group_medians(timings.devices, offsets, len(sizes))
    return np.where(sizes >= _MIN_CASES_OF_A_DEVICE, shares, 0)[timings.devices]
