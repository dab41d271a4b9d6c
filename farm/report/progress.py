"""Shows each arch's progress while a run goes on: as live bars on a terminal, or as a line now and then in a log.

`run.session` feeds it the events of a run on this machine, and `remote.mirror` those of a run on a head.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from farm.base.defaults import LOCAL
from farm.base.text import count_of, duration_text, one_line
from farm.gemm.archs import CPU
from farm.record.attempt import Attempt
from farm.record.events import (
    ArchUnavailable,
    Attempted,
    CaseAbandoned,
    CasesLeftOut,
    CrashedBetweenCases,
    DeviceBlamed,
    DeviceLost,
    DeviceReady,
    Event,
    Explained,
    Hunted,
    Tried,
    VerdictReached,
)
from farm.record.explanation import HuntState
from farm.record.ledger import Ledger
from farm.record.plan import ArchPlan, Plan
from farm.report.case_count import CaseCount

_LOG_INTERVAL_S = 10.0
_MAX_FAILURES_SHOWN = 5
# A case costs a fixed part plus its arithmetic. These are the flops that take as long as the fixed part.
_OVERHEAD_FLOPS = {"cpu": 5e7, "gpu": 5e11}


@dataclass
class _FurtherWork:
    """This counts an arch's replays, retimings and soak rounds so far. No event says how many are still to come."""

    may_retime: bool
    may_replay: bool
    soak_s: float
    compares_builds: bool
    retimings: int = 0
    cliff_timings: int = 0
    replays: int = 0
    soaked: int = 0
    soak_round: int = 0
    soak_began_at: dict[str, datetime] = field(default_factory=dict)  # by device
    soak_left_s: float = 0.0

    def note(self, event: Attempted) -> None:
        attempt = event.attempts[0]
        if attempt.is_for_a_cliff:
            self.cliff_timings += 1
        elif attempt.is_retiming:
            self.retimings += 1
        elif attempt.is_replay:
            self.replays += 1
        elif attempt.round and self.soak_s:
            self.soaked += 1
            self.soak_round = max(self.soak_round, attempt.round)
            self.soak_began_at.setdefault(attempt.device, event.at - timedelta(seconds=attempt.duration_s))
            self.soak_left_s = self.soak_s - (event.at - max(self.soak_began_at.values())).total_seconds()

    def note_start(self, event: DeviceReady) -> None:
        """Forget the device's earlier soak, because a resumed run begins its soak again."""
        self.soak_began_at = {
            device: at for device, at in self.soak_began_at.items() if device != event.device.id or at >= event.at
        }

    @property
    def count(self) -> int:
        return self.retimings + self.cliff_timings + self.replays + self.soaked

    def so_far(self) -> list[str]:
        soak = f"the soak is in round {self.soak_round:,} and has run {count_of(self.soaked, 'case')}"
        purpose = "to settle the speeds" if self.compares_builds else "to check for slowdowns"
        parts = {
            f"ran failed cases {count_of(self.replays, 'more time')} to find the cause": self.replays,
            f"took {count_of(self.retimings, 'more timing')} {purpose}": self.retimings,
            f"took {count_of(self.cliff_timings, 'timing')} to confirm speed cliffs": self.cliff_timings,
            soak: self.soaked,
        }
        return [text for text, count in parts.items() if count]

    def to_come(self, *, has_failures: bool) -> list[str]:
        """Return phrases for the work that may follow the last case, unless `so_far` shows it already."""
        left = f"about {duration_text(max(0, self.soak_left_s if self.soaked else self.soak_s))} of the soak left"
        doubtful = "whose change is unclear" if self.compares_builds else "that seem slower"
        parts = {
            "failed cases may be run again to find the cause": has_failures and self.may_replay and not self.replays,
            f"cases {doubtful} may be timed again": self.may_retime and not self.retimings,
            left: self.soak_s,
        }
        return [text for text, applies in parts.items() if applies]


class _ArchProgress(CaseCount):
    def __init__(self, plan: Plan, arch: ArchPlan, ledger: Ledger) -> None:
        super().__init__(plan, arch, ledger, filter(plan.kernels_to_run, ledger.planned[arch.arch]))
        self.name = arch.arch + " (simulated)" * plan.simulated
        self.is_on_a_cluster = plan.request.address not in (None, LOCAL)
        self.overhead_flops = _OVERHEAD_FLOPS["cpu" if arch.arch == CPU or plan.simulated else "gpu"]
        may_retime = plan.compares and plan.settings.timing is not None
        self.further = _FurtherWork(
            may_retime,
            may_replay=plan.request.blame_budget > 0,
            soak_s=plan.request.soak,
            compares_builds=plan.settings.compares_builds,
        )
        self.cost_done = 0.0  # in this session
        self.cost_left = self.times_each * sum(map(self.cost, self.cases))
        self.started_at: float | None = None
        self.slots: set[int] = set()
        self.retired: set[str] = set()  # the ids of devices that get no more work
        self.unavailable = False
        self.further_logged = 0
        self.hunt_s = plan.request.hunt
        self.hunt: HuntState | None = None
        self.hunted_failures = self.experiments = 0

    def note_result(self, case_id: str, device: str) -> bool:
        if is_new := super().note_result(case_id, device):
            cost = self.cost(case_id)
            self.cost_done += cost
            self.cost_left -= cost
        return is_new

    def cost(self, case_id: str) -> float:
        return 1 + self.cases[case_id].case.flops / self.overhead_flops

    def leave_out(self, case_ids: Sequence[str]) -> None:
        self.total -= len(case_ids)
        self.cost_left -= sum(map(self.cost, case_ids))

    def retire(self, device_id: str) -> None:
        """Drop the device's remaining cases in a qualification. In any other run, count its passes as still to do."""
        if device_id in self.retired:
            return
        self.retired.add(device_id)
        if self.times_each > 1:
            self.leave_out([case_id for case_id in self.cases if (case_id, device_id) not in self.done])
            return
        for key in [key for key, ran_on in self.done.items() if ran_on == device_id and key[0] not in self.failed]:
            del self.done[key]
            self.cost_left += self.cost(key[0])

    @property
    def is_over(self) -> bool:
        """Return whether no case is waiting for its first result. Further work may still go on."""
        return self.unavailable or len(self.done) >= self.total

    def status(self, now: float) -> str:
        parts = [f"{len(self.done):,}/{self.total:,} cases"] * bool(self.total or not self.hunt_s)
        if self.failed:
            parts.append(f"{len(self.failed):,} failed")
        parts += self.further.so_far()
        parts += [f"ran {count_of(self.experiments, 'experiment')} to explain failures"] * bool(self.experiments)
        if self.unavailable:
            parts.append("no device is available")
        elif self.is_over and self.hunt_s:
            parts.append(self._hunt_status())
        elif self.is_over and not self.experiments:
            parts += self.further.to_come(has_failures=bool(self.failed)) or ["done"] * (not self.further.count)
        elif not (self.is_over or self.slots):
            parts.append("waiting for a device in the cluster" if self.is_on_a_cluster else "the devices are starting")
        elif not self.is_over:
            parts.append(f"running on {count_of(len(self.slots), 'device')}")
            if self.cost_done and self.started_at is not None:
                left_s = (now - self.started_at) * self.cost_left / self.cost_done
                parts.append(f"about {duration_text(left_s)} left" + " before the soak" * bool(self.further.soak_s))
        return ", ".join(parts)

    def _hunt_status(self) -> str:
        if not (self.hunt and self.hunt_s):
            return "the hunt is about to begin"
        tried = count_of(sum(counts.tried for counts in self.hunt.by_kernel.values()), "case")
        failed = f", of which {self.hunted_failures:,} failed" * bool(self.hunted_failures)
        left = f", about {duration_text(max(0, self.hunt_s - self.hunt.spent_s))} left" * (not self.hunt.is_over)
        return f"hunted {tried}{failed}{left}"

    @property
    def beyond_the_plan(self) -> int:
        """Return a number that grows with all the work that follows the planned cases."""
        return self.further.count + self.experiments + (self.hunt.drawn if self.hunt else 0)


class Progress:
    def __init__(self, plan: Plan, console: Console, history: Sequence[Event] = ()) -> None:
        self._console, self._request = console, plan.request
        self._ledger = Ledger(plan)  # it is told only of the devices, which is enough to recognise known bugs
        self._archs = {arch.arch: _ArchProgress(plan, arch, self._ledger) for arch in plan.archs}
        for event in history:
            if isinstance(event, CasesLeftOut):
                self._archs[event.arch].leave_out(event.case_ids)
            elif isinstance(event, DeviceReady | DeviceBlamed):
                self._note_device(event)
            elif isinstance(event, Attempted):
                for attempt in event.attempts:
                    self._archs[attempt.arch].note_if_failed(attempt)
                self._note_attempts(event)
        for progress in self._archs.values():
            progress.cost_done = 0
        self._failures_shown = 0
        self._next_log_at = 0.0
        self._live = None
        if console.is_interactive:
            self._live = Live(console=console, get_renderable=self._bars, transient=True, redirect_stdout=False)
            self._live.start()

    def take(self, event: Event) -> None:
        match event:
            case Attempted(attempts=attempts):
                arch = self._archs[attempts[0].arch]
                for attempt in attempts:
                    self._announce_if_red(arch, attempt)
                if self._note_attempts(event) and arch.is_over:
                    self._log(arch)
            case DeviceReady():
                self._note_device(event)
                arch = self._archs[event.device.arch]
                arch.slots.add(event.slot)
                arch.started_at = arch.started_at or time.monotonic()
            case DeviceLost():
                self._archs[event.arch].slots.discard(event.slot)
                self._say(f"{event.arch}: lost a device ({event.where}): {event.reason}")
            case ArchUnavailable():
                self._archs[event.arch].unavailable = True
                if not all(arch.is_over for arch in self._archs.values()):
                    self._say(event.reason)  # the summary says it too, but may be hours away
            case DeviceBlamed():
                self._note_device(event)
                self._say(
                    f"{event.arch}: {event.device or event.host} gets no more work, because a case {event.reason}"
                )
            case CrashedBetweenCases(attempt=attempt):
                self._announce_if_red(self._archs[attempt.arch], attempt)
            case CasesLeftOut():
                self._archs[event.arch].leave_out(event.case_ids)
            case CaseAbandoned():
                self._archs[event.arch].note_result(event.case_id, device="")
            case Tried() | Hunted() | Explained() | VerdictReached():
                self._note_search(event)

    def _note_search(self, event: Tried | Hunted | Explained | VerdictReached) -> None:
        match event:
            case Tried(attempt=attempt, is_hunted=is_hunted):
                arch = self._archs[attempt.arch]
                arch.experiments += not is_hunted
                arch.hunted_failures += is_hunted
            case Hunted(state=state):
                arch = self._archs[event.arch]
                arch.hunt, arch.hunted_failures = state, sum(counts.failed for counts in state.by_kernel.values())
            case Explained(explanation=found) if found.is_complete and found.alternatives:
                self._say(f"{found.attempt.arch}: {found.symptom.verdict} in {found.smallest.label}: {found.trigger}")
            case VerdictReached():
                failed = sum(len(arch.failed) + arch.hunted_failures for arch in self._archs.values())
                budget = duration_text(self._request.explain_budget)
                self._say(
                    f"FAILED: {count_of(failed, 'case')} failed. farm now explains that, for {budget} at most; "
                    "Ctrl-C stops it and keeps this verdict."
                )

    def _note_device(self, event: DeviceReady | DeviceBlamed) -> None:
        self._ledger.take(event)
        if isinstance(event, DeviceReady):
            self._archs[event.device.arch].further.note_start(event)
        for device in [event.device] if isinstance(event, DeviceReady) else self._ledger.devices.values():
            if self._ledger.blame_on(device) or self._request.excludes(device):
                self._archs[device.arch].retire(device.id)

    def _note_attempts(self, event: Attempted) -> bool:
        """Count the attempts, and return whether they finished another of the arch's cases."""
        attempt = event.attempts[0]
        arch = self._archs[attempt.arch]
        arch.further.note(event)
        if attempt.is_replay or (attempt.device in arch.retired and attempt.case_id not in arch.failed):
            return False
        return arch.note_result(attempt.case_id, attempt.device)

    def _announce_if_red(self, arch: _ArchProgress, attempt: Attempt) -> None:
        if arch.note_if_failed(attempt):
            planned, outcome = arch.cases[attempt.case_id], attempt.outcome
            self._failures_shown += 1
            if self._failures_shown <= _MAX_FAILURES_SHOWN:
                self._say(f"{attempt.arch}: {outcome.verdict} in {planned.name}: {outcome.reason}")

    def tick(self) -> None:
        if time.monotonic() >= self._next_log_at:
            self._next_log_at = time.monotonic() + _LOG_INTERVAL_S
            # If the run goes on after every arch's last case, one long replay must not leave the log silent.
            is_all_over = all(arch.is_over for arch in self._archs.values())
            for arch in self._archs.values():
                may_go_on = arch.further.count or arch.further.to_come(has_failures=bool(arch.failed))
                if not arch.is_over or arch.beyond_the_plan > arch.further_logged or (is_all_over and may_go_on):
                    self._log(arch)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _log(self, arch: _ArchProgress) -> None:
        arch.further_logged = arch.beyond_the_plan
        if not self._live:
            self._say(f"{arch.name}: {arch.status(time.monotonic())}")

    def _say(self, line: str) -> None:
        self._console.print(one_line(line, limit=1000), soft_wrap=True)

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for arch in self._archs.values():
            bar = ProgressBar(total=max(1, arch.total), completed=len(arch.done), width=20)
            grid.add_row(arch.name, bar, arch.status(time.monotonic()))
        return grid
