"""An arch's ordinary work, replays aside: each case once on any device, or, to qualify them, on every one."""

from collections import Counter, deque
from datetime import datetime, timedelta

from farm.model.events import CaseAbandoned, DeviceLost
from farm.model.fleet import Device
from farm.model.ledger import Ledger
from farm.model.plan import ArchPlan, Plan
from farm.schedule.decisions import Job

# A case that takes its whole node down must not be handed to every node in turn.
MAX_LOSSES_PER_CASE = 3


class _Work:
    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        self._plan, self._arch, self._ledger = plan, arch.arch, ledger
        jobs = (Job(planned, plan.kernels_to_run(planned), planned.round) for planned in arch.cases)
        # Longest first, so that the run does not end with one device on a big case.
        self._jobs = sorted((job for job in jobs if job.kernels), key=lambda job: -job.planned.case.flops)
        self._losses: Counter[str] = Counter()

    def _abandon(self, job: Job, loss: DeviceLost) -> CaseAbandoned | None:
        case_id = job.planned.case.case_id
        self._losses[case_id] += 1
        if self._losses[case_id] < MAX_LOSSES_PER_CASE:
            return None
        reason = f"{MAX_LOSSES_PER_CASE} devices were lost while they had this case; the last: {loss.reason}"
        return CaseAbandoned(arch=self._arch, case_id=case_id, reason=reason)


class Shared(_Work):
    needs_every_device = False

    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        super().__init__(plan, arch, ledger)
        self._waiting: deque[Job] = deque()
        self.refill(set())
        self.size = len(self._waiting)

    @property
    def is_exhausted(self) -> bool:
        return not self._waiting

    def refill(self, running: set[str]) -> None:
        """Queues whatever has no verdict. After a device is blamed, that includes the cases that it passed."""
        self._waiting.clear()
        for job in self._jobs:
            case_id = job.planned.case.case_id
            kernels = tuple(name for name in job.kernels if not self._ledger.deciding(self._arch, job.planned, name))
            if kernels and case_id not in running and self._losses[case_id] < MAX_LOSSES_PER_CASE:
                self._waiting.append(Job(job.planned, kernels, job.round))

    def take(self, device: Device, now: datetime) -> Job | None:
        return self._waiting.popleft() if self._waiting else None

    def give_back(self, job: Job, device: Device, loss: DeviceLost) -> CaseAbandoned | None:
        if not (abandoned := self._abandon(job, loss)):
            self._waiting.appendleft(job)
        return abandoned


class EveryDevice(_Work):
    """A first round for each device, timed; then further rounds for as long as its soak lasts."""

    needs_every_device = True
    is_exhausted = True  # nothing waits for "any device"

    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        super().__init__(plan, arch, ledger)
        self.size = len(self._jobs)
        self._first_round: dict[str, deque[Job]] = {}
        self._soak_ends: dict[str, datetime] = {}
        self._soaked: Counter[str] = Counter()

    def refill(self, running: set[str]) -> None:
        pass  # the other devices run every case anyway

    def take(self, device: Device, now: datetime) -> Job | None:
        if device.id not in self._first_round:
            self._first_round[device.id] = deque(job for job in self._jobs if not self._has_run(job, device))
        if self._first_round[device.id]:
            return self._first_round[device.id].popleft()
        if now >= self._soak_ends.setdefault(device.id, now + timedelta(seconds=self._plan.request.soak)):
            return None
        rounds, position = divmod(self._soaked[device.id], len(self._jobs))
        self._soaked[device.id] += 1
        return Job(self._jobs[position].planned, self._jobs[position].kernels, round=rounds + 1)

    def give_back(self, job: Job, device: Device, loss: DeviceLost) -> CaseAbandoned | None:
        if not (abandoned := self._abandon(job, loss)) and not job.round:
            self._first_round[device.id].appendleft(job)  # in case the device returns
        return abandoned

    def _has_run(self, job: Job, device: Device) -> bool:
        attempts = self._ledger.attempts(self._arch, job.planned, job.kernels[0])
        return any(attempt.device == device.id and not attempt.is_replay for attempt in attempts)


Work = Shared | EveryDevice
