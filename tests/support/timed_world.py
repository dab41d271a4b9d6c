"""Simulates devices whose kernels take given times, so that tests can run the real retiming without torch."""

import math
import random
from datetime import timedelta

from farm.gemm.hints import Hints
from farm.kernels.builds import parse_builds
from farm.kernels.spec import KernelSpec
from farm.record.attempt import Attempt, Outcome, Timing, Verdict
from farm.record.events import Attempted, DevicesSettled, Finished, Resumed
from farm.record.plan import PlannedCase
from farm.record.settings import Settings
from farm.results.summary.replay import summarise
from farm.schedule.decisions import ArchDone, Assign, Dismiss
from farm.schedule.scheduler import Scheduler
from tests.support.records import plan_of, ready

TURNS = 10


class TimedWorld:
    """`time_s(case, kernel)` gives a launch's true time. The noises are standard deviations of its logarithm.

    `load_sd` hits all the kernels of a turn alike, `turn_sd` each on its own, and `process_sd` lasts until the device
    gets new processes.
    """

    attempt_s = 0.1

    def __init__(self, cases, time_s, *, builds=(), arch="cpu", devices=1, seed=0, outcome=None, **noise_and_flags):
        self.noise = {name: noise_and_flags.pop(name, 0) for name in ("load_sd", "turn_sd", "process_sd")}
        hints = {m: {"hints": Hints(calls=calls)} for m, calls in noise_and_flags.pop("calls", {}).items()}
        cases = [
            PlannedCase(name=f"m{case.m}", case=case, source="", suites=("nightly",), **hints.get(case.m, {}))
            for case in cases
        ]
        plan = plan_of(flags={"explain_budget": 0, "build": builds} | noise_and_flags, **{arch: cases})
        kernels = tuple(KernelSpec(name="torch").under(build) for build in parse_builds(builds)) or plan.kernels
        self.plan = plan.model_copy(update={"kernels": kernels, "settings": Settings(compares_builds=bool(builds[1:]))})
        self.time_s, self.arch, self.devices, self.random = time_s, arch, devices, random.Random(seed)
        self.outcome = outcome or (lambda case, kernel: {})
        self.now, self.journal, self.assignments = plan.started_at, [], []
        self.restart()

    def restart(self):
        """Start a session from the journal, as `farm resume` does after SIGKILL."""
        self.scheduler, self.queue, self.luck = Scheduler(self.plan, self.journal), [], {}
        self.journal += [Resumed(at=self.now)] * bool(self.journal)
        for event in (*(ready(slot, self.arch) for slot in range(self.devices)), DevicesSettled(arch=self.arch)):
            self.tell(event)

    def tell(self, event):
        self.journal.append(event := event.model_copy(update={"at": self.now}))
        for decision in self.scheduler.handle(event):
            if isinstance(decision, Assign):
                self.queue.append(decision)
            elif not isinstance(decision, ArchDone | Dismiss):
                self.journal.append(decision)

    def step(self):
        order = self.queue.pop(0)
        self.assignments.append(assignment := order.assignment)
        if assignment.in_new_process:
            self.luck.pop(order.slot, None)
        loads = [self._draw("load_sd") for _ in range(TURNS)]
        attempts = tuple(self._attempt(assignment, kernel, order.slot, loads) for kernel in assignment.kernels)
        self.now += timedelta(seconds=self.attempt_s * len(attempts))
        self.tell(event := Attempted(slot=order.slot, attempts=attempts))
        return event

    def run(self):
        while not self.scheduler.is_done:
            self.step()
        return summarise(self.plan, [*self.journal, Finished(at=self.now)])

    def _draw(self, noise):
        return math.exp(self.random.gauss(0, self.noise[noise]))

    def _attempt(self, assignment, kernel, slot, loads):
        case = assignment.planned.case
        luck = self.luck.setdefault(slot, {}).setdefault((kernel, case), self._draw("process_sd"))
        true_s = self.time_s(case, kernel)
        turns_s = tuple(true_s * luck * load * self._draw("turn_sd") for load in loads)
        changes = self.outcome(case, kernel)
        timing = Timing(
            samples_s=turns_s, turns_s=turns_s, launches_per_sample=1, rotating_bytes=0, **changes.pop("timing", {})
        )
        fields = {"verdict": Verdict.PASSED, "timing": timing} if "verdict" not in changes else {"reason": "it broke"}
        return Attempt(
            case_id=case.case_id,
            arch=self.arch,
            kernel=kernel,
            device=f"host/{self.arch}-{slot}",
            duration_s=self.attempt_s,
            round=assignment.round,
            is_replay=assignment.is_replay,
            is_retiming=assignment.purpose == "retiming",
            is_for_a_cliff=assignment.purpose == "cliff",
            outcome=Outcome(**fields | changes),
        )
