"""Which device runs which case next. Events in, decisions out: no clock, no process, no I/O.

Each arch has its own queue, so a slow or missing arch holds up no other. Only the scheduler retries, and
only a case whose device was lost under it: a failure is a result.
"""

from collections import Counter, deque
from dataclasses import dataclass, field

from farm.model.events import ArchUnavailable, Attempted, CaseAbandoned, DeviceLost, DeviceReady, Event
from farm.model.plan import Plan, PlannedCase

# A case that takes its whole node down must not be handed to every node in turn.
MAX_LOSSES_PER_CASE = 3


@dataclass(frozen=True)
class Assign:
    slot: int
    planned: PlannedCase


@dataclass(frozen=True)
class ArchDone:
    arch: str


Decision = Assign | ArchDone | CaseAbandoned


@dataclass
class _Queue:
    waiting: deque[PlannedCase]
    running: dict[int, PlannedCase] = field(default_factory=dict)
    idle: list[int] = field(default_factory=list)
    losses: Counter[str] = field(default_factory=Counter)


class Scheduler:
    def __init__(self, plan: Plan) -> None:
        self._queues: dict[str, _Queue] = {}
        self._arch_of_slot: dict[int, str] = {}
        for arch in plan.archs:
            runnable = [planned for planned in arch.cases if plan.kernels_to_run(planned)]
            # Longest first, so that the run does not end with one device on a big case.
            runnable.sort(key=lambda planned: planned.case.flops, reverse=True)
            if runnable:
                self._queues[arch.arch] = _Queue(deque(runnable))

    @property
    def is_done(self) -> bool:
        return not self._queues

    def waiting_by_arch(self) -> dict[str, int]:
        return {arch: len(queue.waiting) for arch, queue in self._queues.items()}

    def handle(self, event: Event) -> list[Decision]:
        if isinstance(event, ArchUnavailable):
            return [ArchDone(event.arch)] if self._queues.pop(event.arch, None) else []
        if not isinstance(event, DeviceReady | Attempted | DeviceLost):
            return []
        if isinstance(event, DeviceReady):
            self._arch_of_slot[event.slot] = event.device.arch
        arch = self._arch_of_slot.get(event.slot, "")
        if (queue := self._queues.get(arch)) is None:
            return []

        decisions: list[Decision] = []
        had = queue.running.pop(event.slot, None)
        if event.slot in queue.idle:
            queue.idle.remove(event.slot)
        if isinstance(event, DeviceLost):
            del self._arch_of_slot[event.slot]
            decisions += self._take_back(had, event, queue) if had else []
        else:
            queue.idle.append(event.slot)
        while queue.idle and queue.waiting:
            slot = queue.idle.pop()
            queue.running[slot] = queue.waiting.popleft()
            decisions.append(Assign(slot, queue.running[slot]))
        if not queue.waiting and not queue.running:
            del self._queues[arch]
            decisions.append(ArchDone(arch))
        return decisions

    @staticmethod
    def _take_back(planned: PlannedCase, loss: DeviceLost, queue: _Queue) -> list[Decision]:
        case_id = planned.case.case_id
        queue.losses[case_id] += 1
        if queue.losses[case_id] < MAX_LOSSES_PER_CASE:
            queue.waiting.appendleft(planned)
            return []
        reason = f"{MAX_LOSSES_PER_CASE} devices were lost while they had this case; the last: {loss.reason}"
        return [CaseAbandoned(arch=loss.arch, case_id=case_id, reason=reason)]
