"""Builds a `History` from many runs' digests: which cases stepped, drifted or broke, when, and what changed then.

ask.py calls it. It lines the digests up with table.py, and has machine.py examine each group of comparable timings.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from farm.base import defaults
from farm.base.errors import InputError
from farm.base.text import count_of
from farm.record.likeness import Likeness
from farm.results.compare.likeness import environment_changes
from farm.results.compare.types import EnvironmentChange
from farm.results.history.culprits import Evidence
from farm.results.history.machine import Calendar, Findings, Levels, SeriesChange, examine, levels_of
from farm.results.history.series import MIN_RUNS, Array, Standard, undone
from farm.results.history.slowdowns import slow_stretches
from farm.results.history.table import RunTable, TimingGroup, verdict_of
from farm.results.history.types import (
    Breakage,
    CaseHistory,
    Culprit,
    Digest,
    History,
    Point,
    Slowdown,
    SlowRun,
    Step,
    Trend,
)

RETIRED_AFTER_DAYS = 30  # a case or a model that has not run for this long drops out of the overview
_NOISY_SIGMA = math.log(1.1)


@dataclass(frozen=True)
class Question:
    case: str | None = None  # a name, or the start of an id
    arch: str | None = None
    kernel: str | None = None
    baseline: Digest | None = None
    last: int | None = None
    threshold_percent: float = defaults.THRESHOLD_PERCENT


def history_of(digests: Sequence[Digest], question: Question, skipped: dict[str, str]) -> History:
    baseline = question.baseline
    # A run that was copied while it went on appears twice. We keep the copy that has more results.
    fullest_last = sorted(digests, key=lambda digest: -digest.measures.verdicts.count("-"))
    unique = {digest.measures.run.run_id: digest for digest in fullest_last}
    simulated = all(digest.measures.simulated for digest in digests)
    if baseline and baseline.measures.simulated != simulated:
        kinds = ("real", "simulated") if simulated else ("simulated", "real")
        raise InputError(f"the baseline is a {kinds[0]} run, and cannot be compared with {kinds[1]} ones")
    alike = [digest for digest in unique.values() if digest.measures.simulated == simulated]
    chosen = _in_order(alike)[-(question.last or len(alike)) :]
    if baseline:
        others = [digest for digest in chosen if digest.measures.run.run_id != baseline.measures.run.run_id]
        chosen = _in_order([*others, baseline])
    analysis = _Analysis(RunTable(chosen), question, chosen.index(baseline) if baseline else None)
    left_out = len(unique) - len(alike)
    return History(
        simulated=simulated,
        runs=tuple(digest.measures.run for digest in chosen),
        baseline=baseline and baseline.measures.run,
        threshold_percent=question.threshold_percent,
        cases=int(analysis.wanted.sum()),
        results=tuple(analysis.results()),
        slow_runs=analysis.slow_runs(),
        slowdowns=tuple(sorted(analysis.slowdowns, key=lambda one: one.run.started_at)),
        skipped=skipped,
        notices=(*analysis.notices(), *[f"{count_of(left_out, 'simulated run')} left out"] * bool(left_out)),
    )


def _in_order(digests: Sequence[Digest]) -> list[Digest]:
    return sorted(digests, key=lambda digest: (digest.measures.run.started_at, digest.measures.run.run_id))


@dataclass(frozen=True)
class _Track:
    """Holds one case's timings within one `TimingGroup`, and what was found in them."""

    group: TimingGroup
    findings: Findings
    case: int
    runs: int
    last_run: int

    @property
    def change(self) -> SeriesChange | None:
        return self.findings.changes.get(self.case)


class _Analysis:
    """Examines the timings and verdicts of the cases that a question asks about.

    `pinned` is the number of the baseline run, if there is one.
    """

    def __init__(self, table: RunTable, question: Question, pinned: int | None) -> None:
        self._table, self._question, self._pinned = table, question, pinned
        self._threshold = math.log1p(question.threshold_percent / 100)
        self._days = np.array([measures.run.started_at.timestamp() / 86400 for measures in table.runs])
        self._is_recent = self._days >= self._days[-1] - RETIRED_AFTER_DAYS
        self._streaks = table.streaks()
        self._changes = cache(self._environment_changes)
        self.wanted = self._wanted_subjects()
        self._tracks: dict[int, list[_Track]] = defaultdict(list)
        self._slow_runs: dict[tuple[int, str], float] = {}
        groups = list(table.timing_groups())
        tests = sum(len(group.timings.logs) for group in groups), sum(len(group.subjects) for group in groups)
        self.slowdowns: list[Slowdown] = []
        self._culprits: dict[tuple[int, int], Culprit] = {}  # by the group's id and the run
        levels = [
            self._examine(group, Standard(self._threshold, np.empty(0), *tests)).levels
            if self.wanted[group.subjects].any()
            else None
            for group in groups
        ]
        self._find_slowdowns(groups, levels)

    def _wanted_subjects(self) -> Array:
        """Return a mask of the subjects that match --arch, --kernel and --case."""
        question, subjects = self._question, self._table.subjects
        wanted = np.ones(len(subjects), dtype=bool)
        for field, value in (("arch", question.arch), ("kernel", question.kernel)):
            if value is not None:
                there = [getattr(subject, field) for subject in subjects]
                if value not in there:
                    raise InputError(f"no run has the {field} '{value}', only {', '.join(sorted(set(there)))}")
                wanted &= np.array(there) == value
        if (case := question.case) is None:
            return wanted
        for matches in (
            [case in (subject.name, subject.label) for subject in subjects],
            [bool(case) and subject.case_id.startswith(case) for subject in subjects],
        ):
            if (found := wanted & np.array(matches, dtype=bool)).any():
                return np.asarray(found)
        raise InputError(f"no run has a case with the name or id '{case}'")

    def _examine(self, group: TimingGroup, standard: Standard) -> Findings:
        runs = np.flatnonzero(np.bincount(group.timings.runs)).tolist()
        environments = np.zeros(len(self._days), dtype=int)
        for before, run in pairwise(runs):
            changes = self._changes(before, run, group.arch, group.likeness.model)
            environments[run] = environments[before] + bool(changes)
        wanted = self.wanted[group.subjects]
        findings = examine(group.timings, Calendar(self._days, environments, self._pinned), standard, wanted)
        self._slow_runs |= {(run, group.arch): excess for run, excess in findings.slow_runs.items()}
        sizes = np.bincount(group.timings.cases)
        last_runs = group.timings.runs[np.cumsum(sizes) - 1]
        for case in np.flatnonzero(wanted).tolist():
            tracks = self._tracks[int(group.subjects[case])]
            tracks.append(_Track(group, findings, case, int(sizes[case]), int(last_runs[case])))
            tracks.sort(key=lambda track: track.last_run)
        return findings

    def _find_slowdowns(self, groups: Sequence[TimingGroup], examined: Sequence[Levels | None]) -> None:
        """Find the slowdowns of the groups that were examined. The other groups can serve as evidence."""
        runs = self._table.runs

        @cache
        def levels_of_runs(number: int) -> Array:
            return (examined[number] or levels_of(groups[number].timings, len(runs))).of_runs

        for group, levels in zip(groups, examined, strict=True):
            if levels is None or (self._question.case is None and not self._is_recent[group.timings.runs.max()]):
                continue
            for stretch in slow_stretches(levels.of_runs, self._threshold):
                others = {
                    other.kernel: levels_of_runs(number)
                    for number, other in enumerate(groups)
                    if (other.arch, other.likeness) == (group.arch, group.likeness) and other.kernel != group.kernel
                }
                before, first, end, model = stretch.before[-1], stretch.slow[0], stretch.ended_in, group.likeness.model
                changed = self._changes(before, first, group.arch, model)
                changed_again = end is not None and bool(self._changes(stretch.slow[-1], end, group.arch, model))
                culprit, sign = Evidence(self._table, group, levels, stretch, others, changed, changed_again).culprit()
                self._culprits |= {(id(group), run): culprit for run in stretch.slow}
                slowdown = Slowdown(
                    run=runs[first].run,
                    previous_run=runs[before].run,
                    ended_in=None if end is None else runs[end].run,
                    runs=stretch.runs,
                    arch=group.arch,
                    kernel=group.kernel,
                    ratio=math.exp(stretch.excess),
                    culprit=culprit,
                    evidence=sign,
                    environment=changed,
                )
                self.slowdowns.append(slowdown)

    def _environment_changes(self, before: int, run: int, arch: str, model: str = "") -> tuple[EnvironmentChange, ...]:
        base, new = (
            [one for one in self._table.runs[number].devices if one.arch == arch and model in ("", one.model)]
            for number in (before, run)
        )
        return environment_changes(base, new)

    def results(self) -> Iterator[CaseHistory]:
        is_overview = self._question.case is None
        points = {} if is_overview else self._points()
        for number in np.flatnonzero(self.wanted).tolist():
            tracks, breakage = self._tracks[number], self._breakage(number)
            if is_overview:
                tracks = [track for track in tracks if track.change and self._is_recent[track.last_run]]
            trends = tuple(map(self._trend, tracks))
            if not is_overview or breakage or any(trend.drift or trend.lasting_steps for trend in trends):
                subject = self._table.subjects[number]._asdict()
                yield CaseHistory(**subject, breakage=breakage, trends=trends, points=tuple(points.get(number, ())))

    def _points(self) -> dict[int, list[Point]]:
        points = defaultdict(list)
        for number, run, likeness, point in self._table.points(self.wanted):
            update: dict[str, object] = {}
            for place, track in enumerate(self._tracks[number]):
                if track.group.likeness == likeness:
                    culprit = self._culprits.get((id(track.group), run))
                    update = {"trend": place, "machine_was_slow": culprit == "machine", "slowed_by": culprit}
            points[number].append(point.model_copy(update=update))
        return points

    def _breakage(self, number: int) -> Breakage | None:
        seen, passed, since, failures, latest, first = (int(column[number]) for column in self._streaks)
        if since < 0 or passed < 0 or (self._question.case is None and not self._is_recent[seen]):
            return None
        return Breakage(
            verdict=verdict_of(first),
            latest_verdict=verdict_of(latest),
            latest_run=self._table.runs[seen].run,
            run=self._table.runs[since].run,
            previous_run=self._table.runs[passed].run,
            earlier_failures=failures,
            environment=self._changes(passed, since, self._table.subjects[number].arch),
        )

    def _trend(self, track: _Track) -> Trend:
        base, latest = float(track.findings.base[track.case]), float(track.findings.latest[track.case])
        change, sigma = track.change, float(track.findings.sigmas[track.case])
        return Trend(
            likeness=track.group.likeness._asdict(),
            runs=track.runs,
            noise=None if math.isnan(sigma) else math.expm1(sigma),
            time_s=math.exp(latest),
            baseline_time_s=None if math.isnan(base) else math.exp(base),
            ratio=None if math.isnan(base) else math.exp(latest - base),
            drift=math.exp(change.drift) if change and change.drift else None,
            steps=tuple(self._steps(track.group, change)) if change else (),
        )

    def _steps(self, group: TimingGroup, change: SeriesChange) -> Iterator[Step]:
        for cut, is_undone in zip(change.cuts, undone(change.cuts, self._threshold), strict=True):
            before, run = change.runs[cut.at - 1 : cut.at + 1].tolist()
            yield Step(
                run=self._table.runs[run].run,
                previous_run=self._table.runs[before].run,
                ratio=math.exp(cut.after - cut.before),
                before_s=math.exp(cut.before),
                after_s=math.exp(cut.after),
                undone=is_undone,
                environment=self._changes(before, run, group.arch, group.likeness.model),
            )

    def slow_runs(self) -> tuple[SlowRun, ...]:
        return tuple(
            SlowRun(run=self._table.runs[run].run, arch=arch, ratio=math.exp(excess))
            for (run, arch), excess in sorted(self._slow_runs.items())
        )

    def notices(self) -> Iterator[str]:
        by_case = [tracks for tracks in self._tracks.values() if tracks]
        pairs: Counter[tuple[Likeness, Likeness]] = Counter(
            (older.group.likeness, newer.group.likeness) for tracks in by_case for older, newer in pairwise(tracks)
        )
        for (older, newer), count in pairs.most_common(5):
            yield (
                f"the timing conditions of {count_of(count, 'case')} changed, so the times before and after are not "
                f"compared ({older.differences(newer)})"
            )
        latest = [tracks[-1] for tracks in by_case if self._is_recent[tracks[-1].last_run]]
        if too_few := sum(track.runs < 2 * MIN_RUNS for track in latest):
            yield (
                f"{count_of(too_few, 'case')} had too few runs to show a step (a sudden change in time); that takes "
                f"{2 * MIN_RUNS} runs with the same device model and timing flags"
            )
        if noisy := sum(bool(track.findings.sigmas[track.case] > _NOISY_SIGMA) for track in latest):
            yield f"{count_of(noisy, 'case')} varied by over 10% from run to run, which can hide a step"
        if any(run == self._pinned for run, _ in self._slow_runs):
            yield "most cases were slow at once in the baseline, so drift is measured from the runs around it"
        elif self._pinned is not None and (count := sum(np.isnan(one.findings.base[one.case]) for one in latest)):
            yield f"the baseline has no comparable time for {count_of(int(count), 'case')}"
        streaks = self._streaks
        never_passed = (streaks.bad_since >= 0) & (streaks.last_passed < 0)
        never_passed &= self._is_recent[streaks.last_seen] & self.wanted
        if count := sum(verdict_of(letter).is_failure for letter in streaks.verdicts[never_passed].tolist()):
            yield f"{count_of(count, 'failing case')} passed in none of these runs"
