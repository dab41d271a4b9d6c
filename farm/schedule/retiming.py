"""With a baseline: once an arch's cases have run, those that seem slower are measured again, in rounds.

A suspect goes to another device of its model where there is one, so that one slow card is not taken for a regression.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from farm.analysis.compare import judge_speeds
from farm.analysis.readings import readings_of
from farm.model.fleet import Device
from farm.model.ledger import Ledger
from farm.model.plan import ArchPlan, Plan
from farm.model.readings import Key
from farm.schedule.decisions import Job

_MAX_RETIMINGS = 4
# A neighbour keeps a CPU busy for many seconds on end, so a suspect that needs a quiet moment is tried longer.
_PATIENCE_S, _MAX_PATIENT_RETIMINGS = 45, 200


class _Wish(NamedTuple):
    model: str
    compute_units: int
    rather_not: str  # the device that first timed the case

    def fits(self, device: Device) -> bool:
        return (device.model, device.compute_units) == (self.model, self.compute_units)


class Retiming:
    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        self._plan, self._arch, self._ledger = plan, arch, ledger
        self._asked: Counter[Key] = Counter()  # a lost device leaves no measurement, and must not be tried for ever
        self._waiting: dict[_Wish, list[Job]] = defaultdict(list)
        self._is_over = plan.baseline is None
        self._began_at: datetime | None = None

    @property
    def is_over(self) -> bool:
        return self._is_over

    @property
    def size(self) -> int:
        return sum(map(len, self._waiting.values()))

    def next_round(self, now: datetime) -> None:
        """Call it when nothing is running. What is left of the last round had no device to go to."""
        if (baseline := self._plan.baseline) is None or self._is_over:
            return
        new, budget_s = readings_of(self._plan, [self._arch], self._ledger), self._plan.request.budget
        is_late = budget_s is not None and (now - self._plan.started_at).total_seconds() > budget_s
        self._began_at = self._began_at or now
        is_patient = (now - self._began_at).total_seconds() < _PATIENCE_S
        speeds = judge_speeds(baseline, new, self._plan.request.threshold)
        planned = {one.case.case_id: one for one in self._arch.cases}
        before = {one.key: one.likeness for one in baseline.results}
        self._waiting.clear()
        for reading in new.results:
            speed, retimings = speeds.get(reading.key), max(len(reading.measures) - 1, self._asked[reading.key])
            if not (like := before.get(reading.key)) or not reading.likeness:
                continue
            if speed:
                is_owed = speed.is_suspect and len(reading.measures) == 1
                may_wait = speed.is_suspect and speed.lacks_a_quiet_measure and is_patient
                is_due = is_owed or ((speed.is_suspect or speed.lacks_a_quiet_measure) and not is_late)
                is_due &= retimings < (_MAX_PATIENT_RETIMINGS if may_wait else _MAX_RETIMINGS)
            else:  # in a fleet of mixed models, it may only have landed on the other one
                moved = reading.likeness._replace(model=like.model, compute_units=like.compute_units)
                is_due = moved == like != reading.likeness and not (retimings or is_late)
            if is_due:
                self._asked[reading.key] += 1
                wish = _Wish(like.model, like.compute_units, reading.measures[0].device)
                self._waiting[wish].append(Job(planned[reading.case_id], (reading.kernel,), is_retiming=True))
        self._is_over = not self._waiting

    def take(self, device: Device, available: Collection[Device]) -> Job | None:
        for wish, jobs in self._waiting.items():
            others = (other for other in available if other.id != device.id and wish.fits(other))
            if wish.fits(device) and (device.id != wish.rather_not or not any(others)):
                if len(jobs) == 1:
                    del self._waiting[wish]
                return jobs.pop()
        return None
