"""Decides whether a run is news, by comparing it with the record of the night before. It has no side effects.

`memory.py` stores the record, and `message.py` puts the news into words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from pydantic import AwareDatetime

from farm.base.errors import ExitCode
from farm.base.frozen import Frozen
from farm.base.version import NIGHT_FORMAT
from farm.record.fleet import Device
from farm.report.notify.problems import Problem, mishap, problems_of
from farm.results.summary.types import Summary

_WORSE_RATIO = 1.5  # a slowdown that grows by this much is news again
_STARTS_KEPT = 14
_STARTS_OF_A_SCHEDULE = 3
_DAY, _PUNCTUAL = timedelta(days=1), timedelta(hours=1)


class Night(Frozen):
    """A night holds what people know after the latest run of a nightly."""

    format: int = NIGHT_FORMAT
    recorded_at: AwareDatetime
    exit_code: ExitCode
    run_id: str | None  # that of the latest run that had results
    starts: tuple[AwareDatetime, ...]  # of the latest runs, oldest first
    devices: tuple[Device, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class News:
    last: Night | None
    tonight: Night
    new: Sequence[Problem]
    still: Sequence[Problem]
    gone: Sequence[Problem]
    missed_a_night: bool

    @property
    def has_recovered(self) -> bool:
        return not self.tonight.exit_code and bool(self.last and self.last.exit_code)

    @property
    def is_worth_telling(self) -> bool:
        before = self.last.exit_code if self.last else ExitCode.PASSED
        return bool(self.tonight.exit_code != before or self.new or self.gone or self.missed_a_night)


def news_of(summary: Summary, last: Night | None, now: datetime) -> News:
    earlier = last.problems if last else ()
    problems = [] if summary.passed else problems_of(summary)
    told = {mark for one in earlier for mark in one.marks}
    new: list[Problem] = []
    still: list[Problem] = []
    remembered = []
    for problem in problems:
        same = [one for one in earlier if not one.marks.isdisjoint(problem.marks)]
        told_ratio = max((one.ratio for one in same), default=1)
        is_new = not same or not problem.cases <= told or problem.ratio > _WORSE_RATIO * told_ratio
        (new if is_new else still).append(problem)
        # A case at the edge of the threshold comes and goes. It is news only once, for as long as its problem lasts.
        cases = problem.cases.union(*(one.cases for one in same))
        update = {"marks": problem.marks | cases, "cases": cases, "ratio": problem.ratio if is_new else told_ratio}
        remembered.append(problem.model_copy(update=update))
    present = {mark for one in problems for mark in one.marks}
    gone = [one for one in earlier if one.marks.isdisjoint(present)]
    if any(one.leaves_doubt for one in problems) or summary.exit_code == ExitCode.INTERRUPTED:
        remembered += [one for one in gone if not one.leaves_doubt]
        gone = [one for one in gone if one.leaves_doubt]
    archs = {device.arch for device in summary.devices}
    tonight = Night(
        recorded_at=now,
        exit_code=summary.exit_code,
        run_id=summary.run_id,
        starts=_with_start(last, summary.started_at),
        devices=(*summary.devices, *(one for one in (last.devices if last else ()) if one.arch not in archs)),
        problems=tuple(remembered),
    )
    return News(last, tonight, new, still, gone, _missed_a_night(last.starts if last else (), summary.started_at))


def night_without_a_result(why: str, exit_code: ExitCode, last: Night | None, now: datetime) -> Night:
    """Return the record of a run that could not start. Whatever was wrong before may be wrong still."""
    earlier = [one for one in (last.problems if last else ()) if not one.leaves_doubt]
    return Night(
        recorded_at=now,
        exit_code=exit_code,
        run_id=last.run_id if last else None,
        starts=_with_start(last, now),
        devices=last.devices if last else (),
        problems=(mishap(why), *earlier),
    )


def _with_start(last: Night | None, started_at: datetime) -> tuple[datetime, ...]:
    return tuple(sorted({*(last.starts if last else ()), started_at})[-_STARTS_KEPT:])


def _missed_a_night(starts: Sequence[datetime], started_at: datetime) -> bool:
    """Return whether a scheduled run is missing from the record.

    A submitter that cannot reach the head tells people, but cannot record that it did. The hole in the schedule is then
    the only sign that they are waiting to hear of a recovery.
    """
    scheduled = [start for start in starts if (started_at - start + _PUNCTUAL) % _DAY <= 2 * _PUNCTUAL]
    if len(scheduled) < _STARTS_OF_A_SCHEDULE:
        return False
    return started_at - starts[-1] > max(later - earlier for earlier, later in pairwise(scheduled)) + _DAY / 2
