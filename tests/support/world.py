"""Simulates a fleet, so that tests can run the real scheduler without any device."""

import random
from datetime import timedelta
from itertools import count

from farm.record.attempt import Timing, Verdict
from farm.record.events import ArchUnavailable, DeviceLost, DevicesSettled, Finished, Resumed
from farm.results.summary.replay import summarise
from farm.schedule.decisions import ArchDone, Assign, Dismiss
from farm.schedule.scheduler import Scheduler
from tests.support.records import attempted, plan_of, planned, ready

TWO_NODES = ["a/0", "a/1", "b/0", "b/1"]


def lost(slot):
    return DeviceLost(slot=slot, arch="gfx942", where="host", reason="its node died")


class World:
    """`fails(device, m)` says whether an attempt fails. Each event takes a second."""

    duration_s = 0.5  # the duration that each attempt reports

    def __init__(self, cases, devices, fails=lambda device, m: False, seed=0, time_s=lambda device, m: 1.0, **flags):
        self.plan = plan_of(flags={"explain_budget": 0} | flags, gfx942=[planned(m) for m in range(1, cases + 1)])
        arch = self.plan.archs[0].model_copy(update={"devices": len(devices)})
        self.plan = self.plan.model_copy(update={"archs": (arch,)})
        self.devices, self.fails, self.time_s, self.random = devices, fails, time_s, random.Random(seed)
        self.journal, self.slots, self.dirty = [], count(), set()
        self.restart()

    def model_of(self, device):
        return "Model Y" if device.startswith("y") else "Model X"

    def details_of(self, device):
        """A host named s... has a small card of Model X, and one named v... has other software."""
        details = {"s": {"compute_units": 38}, "v": {"versions": {"torch": "other"}}}
        return {"id": device, "host": device.partition("/")[0], "model": self.model_of(device)} | details.get(
            device[0], {}
        )

    def replan(self, **changes):
        self.plan = self.plan.model_copy(update=changes)
        self.restart()
        return self

    def restart(self):
        """Start a new session from the journal, as `farm resume` does after SIGKILL."""
        self.scheduler = Scheduler(self.plan, self.journal)
        self.journal += [Resumed()] if self.journal else []
        self.live, self.running, self.starting, self.is_settled = {}, {}, list(self.devices), False

    def tell(self, event):
        event = event.model_copy(update={"at": self.plan.started_at + timedelta(seconds=len(self.journal))})
        self.journal.append(event)
        for decision in self.scheduler.handle(event):
            if isinstance(decision, Assign):
                assert decision.slot in self.live
                self.running.setdefault(decision.slot, []).append(decision.assignment)
            elif isinstance(decision, Dismiss):
                del self.live[decision.slot]
                self.running.pop(decision.slot, None)
            elif not isinstance(decision, ArchDone):
                self.journal.append(decision)

    def step(self):
        if self.starting and (not self.running or self.random.random() < 0.3):
            slot, name = next(self.slots), self.starting.pop(self.random.randrange(len(self.starting)))
            self.live[slot] = name
            event = ready(slot)
            device = event.device.model_copy(update=self.details_of(name))
            self.tell(event.model_copy(update={"device": device}))
        elif not self.starting and not self.is_settled:
            self.is_settled = True
            self.tell(DevicesSettled(arch="gfx942"))
        elif self.running:
            slot = self.random.choice(sorted(self.running))
            assignment, device = self.running[slot].pop(0), self.live[slot]
            if not self.running[slot]:
                del self.running[slot]
            self.dirty -= {device} if assignment.in_new_process else set()
            event = attempted(
                assignment.planned,
                Verdict.MISMATCH if self.fails(device, assignment.planned.case.m) else Verdict.PASSED,
                slot,
            )
            (attempt,) = event.attempts
            if event.has_a_failure:
                self.running.pop(slot, None)
            timing = attempt.outcome.timing and Timing(
                samples_s=[self.time_s(device, assignment.planned.case.m)] * 4, launches_per_sample=1, rotating_bytes=0
            )
            update = {"duration_s": self.duration_s}
            update |= {
                "device": device,
                "round": assignment.round,
                "is_replay": assignment.is_replay,
                "is_retiming": assignment.purpose == "retiming",
                "is_for_a_cliff": assignment.purpose == "cliff",
            }
            update["outcome"] = attempt.outcome.model_copy(update={"timing": timing})
            self.tell(event.model_copy(update={"attempts": (attempt.model_copy(update=update),)}))
        else:
            assert not self.live, "the scheduler is stuck, with devices idle"
            self.tell(ArchUnavailable(arch="gfx942", reason="no device is left"))

    def lose_one(self, comes_back):
        slot = self.random.choice(sorted(self.live))
        self.starting += [self.live[slot]] * comes_back
        del self.live[slot]
        self.running.pop(slot, None)
        self.tell(lost(slot))

    def run(self):
        while not self.scheduler.is_done:
            self.step()
        return summarise(self.plan, [*self.journal, Finished()])

    @property
    def attempts(self):
        return [attempt for event in self.journal for attempt in getattr(event, "attempts", ())]
