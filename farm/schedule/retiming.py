"""Holds the work source that times again the *suspects*: the cases that seem slower than in the baseline.

A suspect goes to another device of its model where there is one, so that one slow card is not taken for a regression.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from farm.record.events import Event
from farm.record.likeness import Likeness
from farm.record.readings import Key, Reading, Readings
from farm.results.compare.changes import judge_speeds
from farm.results.compare.readings import readings_of
from farm.results.compare.speed import Judgement
from farm.schedule.decisions import Assignment
from farm.schedule.rounds import DevicePreference, TimingRounds
from farm.schedule.source import ArchState

_MAX_RETIMINGS = 4
# A neighbour keeps a CPU busy for many seconds on end, so a suspect that needs a quiet moment is tried longer.
_PATIENCE_S, _MAX_PATIENT_RETIMINGS = 45, 200


def _is_due(
    reading: Reading, before: Likeness, speed: Judgement | None, retimings: int, *, is_late: bool, is_patient: bool
) -> bool:
    """Return whether the case needs another timing. A suspect gets its second one even when the budget is spent."""
    if not reading.likeness:
        return False
    if not speed:  # in a mixed fleet, the case may only have run on another model than in the baseline
        moved = reading.likeness._replace(model=before.model, compute_units=before.compute_units)
        return moved == before != reading.likeness and not (retimings or is_late)
    may_wait = speed.is_suspect and speed.lacks_a_quiet_measure and is_patient
    if retimings >= (_MAX_PATIENT_RETIMINGS if may_wait else _MAX_RETIMINGS):
        return False
    is_owed = speed.is_suspect and len(reading.measures) == 1
    return is_owed or ((speed.is_suspect or speed.lacks_a_quiet_measure) and not is_late)


class Retiming(TimingRounds):
    def __init__(self, state: ArchState) -> None:
        super().__init__(state, is_wanted=state.plan.baseline is not None)
        plan, cases = self._plan, self._ledger.kept(self._arch)
        self._before = {one.key: one.likeness for one in plan.baseline.results} if plan.baseline else {}
        self._planned = {one.case.case_id: one for one in cases} if plan.baseline else {}
        self._readings: dict[Key, Reading] = {}
        self._stale = dict(self._planned)  # the cases whose readings are out of date
        self._asked: Counter[Key] = Counter()
        self._take_up_again()

    def observe(self, event: Event, answered: Assignment | None) -> tuple[()]:
        if event.event == "device_blamed":  # whatever that device measured is void
            self._readings, self._stale = {}, dict(self._planned)
        elif event.event == "attempted" and (planned := self._planned.get(event.attempts[0].case_id)):
            self._stale[planned.case.case_id] = planned
        return ()

    def _due(self, now: datetime) -> Iterator[tuple[DevicePreference, Assignment]]:
        assert self._plan.baseline
        is_late, is_patient = self._is_past_the_budget(now), self._spent_s(now) < _PATIENCE_S
        speeds = judge_speeds(self._plan.baseline, self._fresh_readings(), self._plan.request.threshold)
        for key, reading in self._readings.items():
            like, retimings = self._before.get(key), max(len(reading.measures) - 1, self._asked[key])
            if like and _is_due(reading, like, speeds.get(key), retimings, is_late=is_late, is_patient=is_patient):
                self._asked[key] += 1
                preference = DevicePreference(like.model, like.compute_units, reading.measures[0].device)
                yield preference, Assignment(self._planned[reading.case_id], (reading.kernel,), is_retiming=True)

    def _fresh_readings(self) -> Readings:
        """Return the arch's readings. A round times only a few cases, so only those are read again."""
        fresh, self._stale = readings_of(self._plan, self._ledger, {self._arch: self._stale.values()}), {}
        self._readings |= {one.key: one for one in fresh.results}
        return fresh.model_copy(update={"results": tuple(self._readings.values())})
