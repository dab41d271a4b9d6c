"""Holds what the work sources that time cases again have in common.

Such a source starts once an arch's planned cases have run. It works in rounds, each chosen from all the timings so far,
until a round is empty. A case stays with one model of device, since times on different models cannot be compared.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from farm.record.fleet import Device
from farm.schedule.decisions import Assignment
from farm.schedule.source import ArchState, WorkSource


class DevicePreference(NamedTuple):
    model: str
    compute_units: int
    rather_not: str | None = None  # a device that gets the case only if it has no peer

    def fits(self, device: Device) -> bool:
        return (device.model, device.compute_units) == (self.model, self.compute_units)


class TimingRounds(WorkSource):
    def __init__(self, state: ArchState, *, is_wanted: bool) -> None:
        super().__init__(state)
        self._waiting: dict[DevicePreference, list[Assignment]] = defaultdict(list)  # the last is taken first
        self._is_over = not is_wanted
        self._began_at: datetime | None = None

    @abstractmethod
    def _due(self, now: datetime) -> Iterable[tuple[DevicePreference, Assignment]]:
        """Return the next round. Count what is asked for, since a lost device leaves no timing to count."""

    @property
    def is_done(self) -> bool:
        return self._is_over

    @property
    def size(self) -> int:
        return sum(map(len, self._waiting.values()))

    def review(self, now: datetime, *, has_turn: bool) -> tuple[()]:
        if has_turn and (devices := self._state.devices.values()):
            while not (self._is_over or any(wanted.fits(device) for wanted in self._waiting for device in devices)):
                self._next_round(now)
        return ()

    def take(self, device: Device, now: datetime) -> Assignment | None:
        for preference, assignments in self._waiting.items():
            available = self._state.devices.values()
            others = (other for other in available if other.id != device.id and preference.fits(other))
            if preference.fits(device) and (device.id != preference.rather_not or not any(others)):
                if len(assignments) == 1:
                    del self._waiting[preference]
                return assignments.pop()
        return None

    def _take_up_again(self) -> None:
        """On a resume these timings may be all that is left, and an arch gets devices only if it has work to show."""
        plan, cases = self._plan, self._ledger.kept(self._arch)
        undecided = (self._ledger.undecided(self._arch, one, plan.kernels_to_run(one)) for one in cases)
        if not self._is_over and (at := self._state.cut_short_at) and not any(undecided):
            self._next_round(at)

    def _next_round(self, now: datetime) -> None:
        """Queue every case that needs another timing, in place of those for which no device was left."""
        self._began_at = self._began_at or now
        self._waiting.clear()
        for preference, assignment in self._due(now):
            self._waiting[preference].append(assignment)
        self._is_over = not self._waiting

    def _spent_s(self, now: datetime) -> float:
        return (now - (self._began_at or now)).total_seconds()

    def _is_past_the_budget(self, now: datetime) -> bool:
        budget_s = self._plan.request.budget
        return budget_s is not None and (now - self._plan.started_at).total_seconds() > budget_s
