"""With a baseline: once an arch's cases have run, those that seem slower are measured again, in rounds.

A suspect goes to another device of its model where there is one, so that one slow card is not taken for a regression.
"""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from farm.analysis.compare import judge_speeds
from farm.analysis.readings import readings_of
from farm.model.comparison import Change
from farm.model.fleet import Device
from farm.model.ledger import Ledger
from farm.model.plan import ArchPlan, Plan
from farm.model.readings import Key
from farm.schedule.decisions import Job

_MAX_RETIMINGS = 4


class Retiming:
    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        self._plan, self._arch, self._ledger = plan, arch, ledger
        self._asked: Counter[Key] = Counter()  # a lost device leaves no measurement, and must not be tried for ever
        self._waiting: list[tuple[Job, Device]] = []  # each with the device that first timed it
        self._is_over = plan.baseline is None

    @property
    def is_over(self) -> bool:
        return self._is_over

    @property
    def size(self) -> int:
        return len(self._waiting)

    def next_round(self, now: datetime) -> None:
        """Call it when nothing is running. What is left of the last round had no device to go to."""
        if (baseline := self._plan.baseline) is None or self._is_over:
            return
        new, budget_s = readings_of(self._plan, [self._arch], self._ledger), self._plan.request.budget
        is_late = budget_s is not None and (now - self._plan.started_at).total_seconds() > budget_s
        speeds = judge_speeds(baseline, new, self._plan.request.threshold)
        planned = {one.case.case_id: one for one in self._arch.cases}
        self._waiting = []
        for reading in new.results:
            speed, retimings = speeds.get(reading.key), max(len(reading.measures) - 1, self._asked[reading.key])
            if not speed or not speed.is_suspect or retimings >= _MAX_RETIMINGS:
                continue
            if not (retimings and (speed.change == Change.SLOWER or is_late)):
                self._asked[reading.key] += 1
                job = Job(planned[reading.case_id], (reading.kernel,), is_retiming=True)
                self._waiting.append((job, self._ledger.devices[reading.measures[0].device]))
        self._is_over = not self._waiting

    def take(self, device: Device, available: Collection[Device]) -> Job | None:
        for index in reversed(range(len(self._waiting))):
            job, first = self._waiting[index]
            if _is_like(device, first) and (
                device.id != first.id or not any(other.id != first.id and _is_like(other, first) for other in available)
            ):
                del self._waiting[index]
                return job
        return None


def _is_like(one: Device, other: Device) -> bool:
    return (one.model, one.compute_units) == (other.model, other.compute_units)
