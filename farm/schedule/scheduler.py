"""Decides which device runs which case next. `run.session` hands it each event and carries out its decisions.

The scheduler reads no clock, starts no process and does no I/O. Each arch has its own queue, so a slow or missing
arch holds up no other. Only the scheduler runs anything twice: a case whose device was lost, a failure that is being
replayed, the passes of a bad device, and a case whose time is in doubt.
"""

from collections.abc import Callable, Sequence

from farm.base.text import count_of
from farm.record.events import (
    ArchUnavailable,
    Attempted,
    CrashedBetweenCases,
    DeviceLost,
    DeviceReady,
    DevicesSettled,
    Event,
    Experimented,
    Stopped,
    VerdictReached,
)
from farm.record.ledger import Ledger
from farm.record.plan import Plan
from farm.schedule.arch_queue import ArchQueue
from farm.schedule.budget import WithinBudget
from farm.schedule.cases import EachCaseOnce
from farm.schedule.cliff_checks import CliffChecks
from farm.schedule.decisions import ArchDone, Decision
from farm.schedule.every_device import EveryDevice
from farm.schedule.explain.source import Explaining
from farm.schedule.hunt.source import Hunt
from farm.schedule.inquiries import Inquiries
from farm.schedule.rematches import Rematches
from farm.schedule.retiming import Retiming
from farm.schedule.source import ArchState, WorkSource


def _planned_work(state: ArchState) -> WorkSource:
    request = state.plan.request
    return (WithinBudget if request.budget else EveryDevice if request.qualify else EachCaseOnce)(state)


# Each arch has one of each, and an earlier source is served first.
SOURCES: list[Callable[[ArchState], WorkSource]] = [
    Inquiries,
    _planned_work,
    Retiming,
    Rematches,
    CliffChecks,
    Explaining,
    Hunt,
]

_ANSWERS = (Attempted, Experimented)


class Scheduler:
    def __init__(self, plan: Plan, history: Sequence[Event] = ()) -> None:
        """Given the `history` of earlier sessions, schedule only what is still missing."""
        self._plan = plan
        self._ledger = Ledger(plan)
        for event in history:
            self._ledger.take(event)
        self._ledger.forget_doubtful_passes()
        self._arch_of_slot: dict[int, str] = {}
        self._queues: dict[str, ArchQueue] = {}
        self._failures = 0
        self.has_verdict = False  # whether it has said that only explaining is left
        for arch in self._ledger.planned:
            state = ArchState(plan, arch, self._ledger, resumed_after=history[-1] if history else None)
            if (queue := ArchQueue(state, [source(state) for source in SOURCES])).size:
                self._queues[arch] = queue

    @property
    def is_done(self) -> bool:
        return not self._queues

    def waiting_by_arch(self) -> dict[str, int]:
        return {arch: queue.size for arch, queue in self._queues.items()}

    def handle(self, event: Event) -> list[Decision]:
        """Return what to do next. The caller journals the decisions that are events, but does not hand them back."""
        if isinstance(event, _ANSWERS):
            arch = self._arch_of_slot.get(event.slot, "")
        elif isinstance(event, DeviceReady):
            arch = self._arch_of_slot[event.slot] = event.device.arch
        elif isinstance(event, DeviceLost | DevicesSettled | ArchUnavailable):
            arch = event.arch
        else:
            if isinstance(event, CrashedBetweenCases):  # it is not replayed: the case itself would only pass again
                self._ledger.take(event)
            return []
        if (queue := self._queues.get(arch)) is None:
            return []

        failures_before = queue.state.failures
        decisions = queue.wind_up() if event.event == "arch_unavailable" else queue.handle(event)
        self._failures += queue.state.failures - failures_before
        if event.event == "arch_unavailable" or queue.is_done:
            del self._queues[arch]
            decisions.append(ArchDone(arch))
        if self._queues and 0 < (self._plan.request.max_failures or 0) <= self._failures:
            recorded = [decision for decision in (*decisions, *self.wind_up()) if hasattr(decision, "event")]
            return [*recorded, Stopped(reason=f"stopped by --max-failures after {count_of(self._failures, 'failure')}")]
        if self._queues and not self.has_verdict and all(queue.has_verdict for queue in self._queues.values()):
            self.has_verdict = True
            decisions.append(VerdictReached(at=event.at))
        return decisions

    def wind_up(self) -> list[Decision]:
        """End all work, and return the events that keep what was learnt so far."""
        queues, self._queues = self._queues.values(), {}
        return [decision for queue in queues for decision in queue.wind_up()]
