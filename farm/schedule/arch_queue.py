"""Keeps one arch's devices busy with what its work sources hand out. `Scheduler` passes it the arch's events.

An idle device gets its assignment from the first source that has one for it. A device that gets through its cases
quickly is given several ahead, so that it never waits for the next.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from datetime import datetime

from farm.record.events import Attempted, DeviceBlamed, DeviceLost, DeviceReady, DevicesSettled, Event, Experimented
from farm.record.fleet import Device
from farm.schedule.decisions import Assign, Assignment, Decision, Dismiss, ForTheJournal
from farm.schedule.source import ArchState, WorkSource

# A device has about this much work waiting, unless its cases are so long that fetching the next hardly counts.
_QUEUED_AHEAD_S = 0.2
_LONG_CASE_S = 2.0
_MAX_QUEUED = 2048
_TOP_UP_EVERY = 16


class ArchQueue:
    def __init__(self, state: ArchState, sources: Sequence[WorkSource]) -> None:
        self.state, self._sources = state, sources
        self._ledger, self._devices, self._queued = state.ledger, state.devices, state.queued
        self._source_of: dict[int, WorkSource] = {}  # by slot, the source that filled its queue
        self._idle: dict[int, None] = {}  # the slots, in the order that they became idle
        self._failures_seen: Counter[int] = Counter()
        self._has_concluded = False
        self._decisions: list[Decision] = []  # those made so far for the event in hand

    @property
    def size(self) -> int:
        return sum(source.size for source in self._sources)

    @property
    def is_done(self) -> bool:
        return not self._queued and all(source.is_done for source in self._sources)

    @property
    def has_verdict(self) -> bool:
        """Return whether all the work that can change the exit code is done."""
        for slot in self._queued:
            if self._source_of[slot].bears_on_the_verdict:
                return False
        return all(source.is_done for source in self._sources if source.bears_on_the_verdict)

    def wind_up(self) -> list[Decision]:
        self._decisions = []
        self._record(one for source in self._sources for one in source.wind_up())
        return self._decisions

    def handle(self, event: DeviceReady | Attempted | Experimented | DeviceLost | DevicesSettled) -> list[Decision]:
        self._decisions = []
        self._ledger.take(event)
        answered = passed = None
        if event.event == "experimented" and event.is_late:
            pass
        elif event.event == "attempted" or event.event == "experimented":
            passed = None if event.has_a_failure else event
            answered = self._pop(event.slot, has_a_failure=not passed)
        elif isinstance(event, DevicesSettled):
            self.state.is_settled = True
        elif isinstance(event, DeviceReady):
            self._devices[event.slot] = event.device
            self._idle[event.slot] = None
            self._dismiss_unwanted([event.slot])
        elif event.slot in self._devices:
            self._remove(event.slot, event)
        self._tell(event, answered)
        if self._idle:
            self._feed_idle(event.at)
        if passed:
            self._feed_ahead(passed)
            if answered and answered.is_ordinary and len(self._queued.get(passed.slot, ())) > 1:
                return self._decisions  # nothing else can begin or end while planned cases wait on a device
        self._review(event.at)
        if not self._has_concluded and self.has_verdict:
            self._has_concluded = True
            for conclusion in [one for source in self._sources for one in source.conclude()]:
                self._ledger.take(conclusion)
                self._decisions.append(conclusion)
        return self._decisions

    def _tell(self, event: Event, answered: Assignment | None = None) -> None:
        if decided := [one for source in self._sources for one in source.observe(event, answered)]:
            self._record(decided)

    def _record(self, decided: Iterable[ForTheJournal]) -> None:
        """Pass what sources have decided to the ledger and the journal, and then to every source."""
        events = list(decided)
        for event in events:
            self._ledger.take(event)
        self._decisions += events
        if any(isinstance(event, DeviceBlamed) for event in events):
            self._dismiss_unwanted(list(self._devices))
        for event in events:
            self._tell(event)

    def _feed_idle(self, now: datetime) -> None:
        for slot in list(self._idle):
            device = self._devices[slot]
            for source in self._sources:
                if assignment := source.take(device, now):
                    del self._idle[slot]
                    self._queued[slot], self._source_of[slot] = deque([assignment]), source
                    self._decisions.append(Assign(slot, assignment, self._failures_seen[slot]))
                    break

    def _feed_ahead(self, passed: Attempted | Experimented) -> None:
        queued = self._queued.get(slot := passed.slot)
        # A long queue is topped up only at every so many answers, since each command costs as much as many cases.
        if queued is None or (len(queued) > 4 * _TOP_UP_EVERY and len(queued) % _TOP_UP_EVERY):
            return
        if (last_case_s := sum(attempt.duration_s for attempt in passed.attempts)) > _LONG_CASE_S:
            return
        for source in self._sources:
            if source is self._source_of[slot]:
                break
            if not source.is_done:  # its work, such as a replay, must not wait behind a long queue
                return
        wanted = min(_MAX_QUEUED, 1 + math.ceil(_QUEUED_AHEAD_S / max(last_case_s, 1e-6)), 2 * len(queued) + 2)
        while len(queued) < wanted and (assignment := source.take_ahead(queued)):
            queued.append(assignment)
            self._decisions.append(Assign(slot, assignment, self._failures_seen[slot]))

    def _review(self, now: datetime) -> None:
        # Turns begin only once the devices have settled, so that one which was slow to start gets its share.
        has_turn = self.state.is_settled and not self._queued
        for source in self._sources:
            if (decided := source.review(now, has_turn=has_turn)) or has_turn:
                self._record(decided)
                self._feed_idle(now)
                has_turn = has_turn and source.is_done and not self._queued

    def _pop(self, slot: int, *, has_a_failure: bool) -> Assignment | None:
        """Return the assignment that the slot has just answered, or None if it was dismissed while it worked."""
        if (queued := self._queued.get(slot)) is None:
            return None
        answered = queued.popleft()
        if has_a_failure:  # a card that has gone bad must not work through a long queue
            self._failures_seen[slot] += 1
            self._take_back(slot, self._devices[slot])
        if has_a_failure or not queued:
            self._queued.pop(slot, None)
            self._idle[slot] = None
        return answered

    def _take_back(self, slot: int, device: Device, loss: DeviceLost | None = None) -> None:
        if dropped := self._queued.pop(slot, None):
            self._record(self._source_of[slot].give_back(list(dropped), device, loss))

    def _remove(self, slot: int, loss: DeviceLost | None = None) -> None:
        self._idle.pop(slot, None)
        self._take_back(slot, self._devices.pop(slot), loss)

    def _dismiss_unwanted(self, slots: list[int]) -> None:
        for slot in slots:
            device, reason = self._devices[slot], None
            if self.state.plan.request.excludes(device):
                reason = f"{device.id} is excluded by --exclude-device"
            elif blamed := self._ledger.blame_on(device):
                reason = f"{blamed.device or blamed.host} is to blame for a failure"
            if reason:
                self._remove(slot)
                self._decisions.append(Dismiss(slot, reason))
