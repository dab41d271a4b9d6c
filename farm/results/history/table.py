"""Lines the digests of many runs up as arrays, for answer.py.

Verdicts are arranged by case. Times are split into groups that can be compared.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from farm.record.attempt import Verdict
from farm.record.fleet import Device
from farm.record.likeness import Likeness
from farm.results.history.machine import Timings
from farm.results.history.series import Array
from farm.results.history.types import VERDICT_LETTERS, Digest, Gauges, Point, Subject

_VERDICTS = {ord(letter): verdict for verdict, letter in VERDICT_LETTERS.items()}


class TimingGroup(NamedTuple):
    """Holds cases that were timed together and in the same way, and so share their machine's good and bad nights."""

    arch: str
    kernel: str
    likeness: Likeness
    subjects: Array  # the subject number of each of its cases
    timings: Timings


class Streaks(NamedTuple):
    """Holds one entry per subject in each array. Runs go by their numbers, and -1 means that there is no such run.

    A streak is an unbroken series of runs, up to the latest, in which the subject failed or was unsupported.
    """

    last_seen: Array
    last_passed: Array
    bad_since: Array  # the first run of the streak
    failures_before: Array  # how often the subject failed before the streak
    verdicts: Array  # the letter of the latest verdict
    first_verdicts: Array  # the letter of the streak's first verdict


class RunTable:
    """Holds the results of many runs. It numbers the runs, and the subjects, each a (case, arch, kernel)."""

    def __init__(self, digests: Sequence[Digest]) -> None:
        self.runs = [digest.measures for digest in digests]
        numbers: dict[tuple[str, ...], int] = {}
        latest: dict[int, Subject] = {}
        by_listing: dict[int, Array] = {}  # most runs share one list of subjects
        for digest in reversed(digests):  # so that a renamed case has its latest name
            if id(digest.subjects) not in by_listing:
                own = [numbers.setdefault(subject[:3], len(numbers)) for subject in digest.subjects]
                latest = dict(zip(own, digest.subjects, strict=True)) | latest
                by_listing[id(digest.subjects)] = np.array(own, dtype=np.int32)
        self.subjects = [latest[number] for number in range(len(numbers))]
        self._numbers = [by_listing[id(digest.subjects)] for digest in digests]
        # Timings number their devices across all the runs.
        self._first_setups = np.cumsum([0, *(len(measures.setups) for measures in self.runs)])

    def device(self, run: int, number: int) -> Device:
        """Return the device that has this number in the timings of this run."""
        device_id, _ = self.runs[run].setups[number - self._first_setups[run]]
        return next(device for device in self.runs[run].devices if device.id == device_id)

    def gauges(self, run: int, likeness: Likeness) -> list[Gauges]:
        measures = self.runs[run]
        return [one for (_, own), one in zip(measures.setups, measures.gauges, strict=False) if own == likeness]

    def _columns(self, run: int) -> tuple[Array, Array, Array, Array]:
        """Return one run's subject numbers, verdict letters, times and setup numbers."""
        measures = self.runs[run]
        letters = np.frombuffer(measures.verdicts.encode(), np.uint8)
        times_s, setups = np.frombuffer(measures.times_s, "<f4"), np.frombuffer(measures.setup_numbers, "<u4")
        return self._numbers[run], letters, times_s, setups

    def streaks(self) -> Streaks:
        seen, passed, since, verdicts, first = (np.full(len(self.subjects), -1) for _ in range(5))
        failures, before = np.zeros_like(seen), np.zeros_like(seen)
        is_failure = np.array([code in _VERDICTS and _VERDICTS[code].is_failure for code in range(256)])
        for run in range(len(self.runs)):
            numbers, letters, _, _ = self._columns(run)
            judged = letters != _code(Verdict.NOT_RUN)
            numbers, letters = numbers[judged], letters[judged]
            is_bad = is_failure[letters] | (letters == _code(Verdict.UNSUPPORTED))
            is_newly_bad = is_bad & (since[numbers] < 0)
            newly_bad = numbers[is_newly_bad]
            first[newly_bad] = letters[is_newly_bad]
            since[newly_bad], before[newly_bad], since[numbers[~is_bad]] = run, failures[newly_bad], -1
            failures[numbers] += is_failure[letters]
            seen[numbers], verdicts[numbers], passed[numbers[letters == _code(Verdict.PASSED)]] = run, letters, run
        return Streaks(seen, passed, since, before, verdicts, first)

    def points(self, wanted: Array) -> Iterator[tuple[int, int, Likeness | None, Point]]:
        """Yield the subject's number, the run's number, the timing conditions and the point of each wanted result."""
        for run, measures in enumerate(self.runs):
            columns = self._columns(run)
            own = (column[wanted[columns[0]]].tolist() for column in columns)
            for number, letter, time_s, setup in zip(*own, strict=True):
                device, likeness = measures.setups[setup] if time_s else (None, None)
                point = Point(run=measures.run, verdict=verdict_of(letter), time_s=time_s or None, device=device)
                yield number, run, likeness, point

    def timing_groups(self) -> Iterator[TimingGroup]:
        """Group the timings by arch, timing conditions, kernel, and the suites of the run that last timed the case."""
        likenesses: dict[Likeness, int] = {}
        parts = []
        for run, measures in enumerate(self.runs):
            numbers, _, times_s, setups = self._columns(run)
            kinds = np.array([likenesses.setdefault(one, len(likenesses)) for _, one in measures.setups], dtype=int)
            timed = times_s > 0
            # A track is one subject under one set of timing conditions.
            tracks = kinds[setups[timed]] * len(self.subjects) + numbers[timed]
            runs = np.full(len(tracks), run, dtype=np.int32)
            devices = (setups[timed] + self._first_setups[run]).astype(np.int32)
            parts.append((tracks, runs, devices, np.log(times_s[timed])))
        all_timings = Timings(*map(np.concatenate, zip(*parts, strict=True)))
        all_timings = all_timings.where(np.argsort(all_timings.cases, kind="stable"))
        ends = np.flatnonzero(np.diff(all_timings.cases, append=-1)) + 1
        sizes = np.diff(ends, prepend=0)

        members: dict[tuple[str, int, str, tuple[str, ...]], list[int]] = {}
        for place, (track, last_run) in enumerate(
            zip(all_timings.cases[ends - 1], all_timings.runs[ends - 1], strict=True)
        ):
            kind, number = divmod(int(track), len(self.subjects))
            subject = self.subjects[number]
            members.setdefault((subject.arch, kind, subject.kernel, self.runs[last_run].suites), []).append(place)
        for (arch, kind, kernel, _), places in members.items():
            cases = np.repeat(np.arange(len(places)), sizes[places])
            own = all_timings.where(np.arange(len(cases)) + (ends[places] - np.cumsum(sizes[places]))[cases])
            subjects = all_timings.cases[ends[places] - 1] % len(self.subjects)
            yield TimingGroup(
                arch, kernel, list(likenesses)[kind], subjects, own._replace(cases=cases, logs=own.logs.astype(float))
            )


def verdict_of(code: int) -> Verdict:
    return _VERDICTS[code]


def _code(verdict: Verdict) -> int:
    return ord(VERDICT_LETTERS[verdict])
