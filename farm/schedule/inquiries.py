"""Holds the work source that replays failures, to find whether the kernel, a device or a host is to blame.

An *inquiry* follows one failure, a replay at a time, until `record.blame` has nothing more to ask. If it finds a
culprit it returns `DeviceBlamed`, and the queue dismisses the culprit's devices.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from farm.record.events import Attempted, DeviceBlamed, DeviceLost, Event
from farm.record.fleet import Device
from farm.record.plan import PlannedCase
from farm.schedule.decisions import Assignment
from farm.schedule.source import ArchState, WorkSource

# This ends an inquiry whose replays tell nothing, because their devices are lost or the kernel declines the case.
_MAX_REPLAYS = 20


@dataclass
class _Inquiry:
    assignment: Assignment
    replays: int = 0
    wants: str | None = None  # the id of the device for the next replay
    is_running: bool = False
    is_reopened: bool = False  # a reopened inquiry takes nothing from --blame-budget


class Inquiries(WorkSource):
    def __init__(self, state: ArchState) -> None:
        super().__init__(state)
        self._open: list[_Inquiry] = []
        self._red: set[tuple[str, str]] = set()  # each failure's case id and kernel
        self._inquired: set[tuple[str, str]] = set()  # the failures that --blame-budget had room for
        self._budget = self._plan.request.blame_budget
        if state.cut_short_at:  # inquiries that had ended will end again at once, without a replay
            for planned in self._ledger.planned[self._arch]:
                for kernel in self._plan.kernels:
                    self._inquire(planned, kernel.name)

    @property
    def size(self) -> int:
        return len(self._open)

    def observe(self, event: Event, answered: Assignment | None) -> Sequence[DeviceBlamed]:
        if answered and event.event == "attempted" and (self._inquired or event.has_a_failure):
            self._note_answer(event, answered)
        for inquiry in list(self._open):
            if not inquiry.is_running and (blames := self._advance(inquiry)):
                return blames  # the other inquiries advance when these are observed, without the blamed devices
        return ()

    def take(self, device: Device, now: datetime) -> Assignment | None:
        for inquiry in self._open:
            if inquiry.wants == device.id and not inquiry.is_running:
                inquiry.is_running = True
                inquiry.replays += 1
                return inquiry.assignment
        return None

    def give_back(self, dropped: Sequence[Assignment], device: Device, loss: DeviceLost | None) -> tuple[()]:
        self._end_replay(*dropped)
        return ()

    def _end_replay(self, assignment: Assignment) -> None:
        for inquiry in self._open:
            if inquiry.assignment is assignment:
                inquiry.is_running = False

    def _note_answer(self, event: Attempted, answered: Assignment) -> None:
        self._end_replay(answered)
        for attempt in event.attempts:
            if self._plan.request.qualify and answered.is_ordinary and not answered.round:
                self._inquire_again(answered.planned, attempt.kernel)
            if attempt.outcome.verdict.is_failure:
                self._state.failures += self._inquire(answered.planned, attempt.kernel)

    def _inquire(self, planned: PlannedCase, kernel: str) -> bool:
        """Open an inquiry if this is a new failure and the budget allows. Return whether it is a new failure."""
        key, attempt = (planned.case.case_id, kernel), self._ledger.deciding(self._arch, planned, kernel)
        if attempt is None or key in self._red or not self._ledger.is_red(self._arch, planned, kernel):
            return False
        self._red.add(key)
        if self._budget:
            self._budget -= 1
            self._inquired.add(key)
            self._open.append(_Inquiry(Assignment(planned, (kernel,), attempt.round, is_replay=True)))
        return True

    def _inquire_again(self, planned: PlannedCase, kernel: str) -> None:
        """Reopen an inquiry. In a qualification, a device can reach the case later and change the evidence."""
        if (planned.case.case_id, kernel) not in self._inquired:
            return
        is_open = any(one.assignment.planned is planned and one.assignment.kernels == (kernel,) for one in self._open)
        if not is_open and (attempt := self._ledger.deciding(self._arch, planned, kernel)):
            self._open.append(_Inquiry(Assignment(planned, (kernel,), attempt.round, is_replay=True), is_reopened=True))

    def _advance(self, inquiry: _Inquiry) -> list[DeviceBlamed]:
        """Choose the device for the inquiry's next replay, or close the inquiry and return whom it blames."""
        evidence = self._ledger.evidence(self._arch, inquiry.assignment.planned, *inquiry.assignment.kernels)
        if all(self._ledger.blame_on(evidence.devices[device_id]) for device_id in evidence.failed):
            self._open.remove(inquiry)
            self._budget += not inquiry.is_reopened  # one bad card must not use up the budget of the whole arch
            return []
        wanted = evidence.next_replay(list(self._state.devices.values())) if inquiry.replays < _MAX_REPLAYS else None
        inquiry.wants = wanted.id if wanted else None
        inquiry.assignment = replace(inquiry.assignment, in_new_process=bool(wanted and evidence.is_on_trial(wanted)))
        attribution = evidence.attribution()
        is_conclusive = bool(attribution.culprits) or len(evidence.failed_hosts()) > 1
        # Until the devices have settled, one that could be a witness may still be starting.
        if wanted or not (self._state.is_settled or is_conclusive):
            return []
        self._open.remove(inquiry)
        return [
            DeviceBlamed(
                arch=self._arch,
                host=evidence.devices[device_id].host,
                device=device_id if attribution.blame == "device" else None,
                case_id=inquiry.assignment.planned.case.case_id,
                reason=attribution.reason,
            )
            for device_id in (attribution.culprits if attribution.blame == "device" else attribution.culprits[:1])
        ]
