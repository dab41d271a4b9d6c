"""Progress per arch while a run goes on: live bars on a terminal, a plain line now and then in a log."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from farm.model.archs import CPU
from farm.model.attempt import Attempt
from farm.model.events import (
    ArchUnavailable,
    Attempted,
    CaseAbandoned,
    CasesLeftOut,
    DeviceBlamed,
    DeviceLost,
    DeviceReady,
    Event,
)
from farm.model.ledger import Ledger
from farm.model.plan import Plan, PlannedCase
from farm.model.text import count_of, duration_text, one_line

_LOG_INTERVAL_S = 10.0
_MAX_FAILURES_SHOWN = 5
# A case costs a fixed part plus its arithmetic. These are the flops that take as long as the fixed part.
_OVERHEAD_FLOPS = {"cpu": 5e7, "gpu": 5e11}


@dataclass
class _ArchProgress:
    name: str
    cases: dict[str, PlannedCase]  # by id
    overhead_flops: float
    times_each: int  # once, or on every device
    done: set[tuple[str, str]] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    cost_done: float = 0.0  # in this sitting
    started_at: float | None = None
    slots: set[int] = field(default_factory=set)
    unavailable: bool = False

    def __post_init__(self) -> None:
        self.total = self.times_each * len(self.cases)
        self.cost_left = self.times_each * sum(map(self.cost, self.cases))

    def cost(self, case_id: str) -> float:
        return 1 + self.cases[case_id].case.flops / self.overhead_flops

    def leave_out(self, case_ids: Sequence[str]) -> None:
        self.total -= len(case_ids)
        self.cost_left -= sum(map(self.cost, case_ids))

    @property
    def is_over(self) -> bool:
        return self.unavailable or len(self.done) >= self.total

    def status(self, now: float) -> str:
        parts = [f"{len(self.done):,}/{self.total:,} cases"]
        if self.failed:
            parts.append(f"{len(self.failed):,} failed")
        if self.is_over:
            parts.append("no device" if self.unavailable else "done")
        elif not self.slots:
            parts.append("waiting for a device")
        else:
            parts.append(count_of(len(self.slots), "device"))
            if self.cost_done and self.started_at is not None:
                left_s = (now - self.started_at) * self.cost_left / self.cost_done
                parts.append(f"about {duration_text(left_s)} left")
        return ", ".join(parts)


class Progress:
    def __init__(self, plan: Plan, console: Console, history: Sequence[Event] = ()) -> None:
        self._console = console
        self._ledger = Ledger(plan)  # of the devices alone, to tell which failures are known bugs
        self._archs = {
            arch.arch: _ArchProgress(
                name=arch.arch + " (simulated)" * plan.simulated,
                cases={planned.case.case_id: planned for planned in arch.cases if plan.kernels_to_run(planned)},
                overhead_flops=_OVERHEAD_FLOPS["cpu" if arch.arch == CPU or plan.simulated else "gpu"],
                times_each=max(1, arch.devices) if plan.request.qualify else 1,
            )
            for arch in plan.archs
        }
        for event in history:
            if isinstance(event, CasesLeftOut):
                self._archs[event.arch].leave_out(event.case_ids)
            elif isinstance(event, Attempted):
                self._count(event.attempts[0].arch, event.attempts[0].case_id, event.attempts[0].device)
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
            case DeviceReady():
                self._ledger.take(event)
                arch = self._archs[event.device.arch]
                arch.slots.add(event.slot)
                arch.started_at = arch.started_at or time.monotonic()
            case DeviceLost():
                self._archs[event.arch].slots.discard(event.slot)
                self._say(f"{event.arch}: lost a device ({event.where}): {event.reason}")
            case ArchUnavailable():
                self._archs[event.arch].unavailable = True
                if not all(arch.is_over for arch in self._archs.values()):
                    self._say(event.reason)  # now, since the summary may be hours away
            case DeviceBlamed():
                self._say(f"{event.arch}: {event.device or event.host} gets no more work: a case {event.reason}")
            case CasesLeftOut():
                self._archs[event.arch].leave_out(event.case_ids)
            case CaseAbandoned():
                self._count(event.arch, event.case_id)
            case Attempted(attempts=attempts):
                arch = self._archs[attempts[0].arch]
                for attempt in attempts:
                    self._announce_if_red(arch, attempt)
                if self._count(attempts[0].arch, attempts[0].case_id, attempts[0].device) and arch.is_over:
                    self._log(arch)

    def _announce_if_red(self, arch: _ArchProgress, attempt: Attempt) -> None:
        planned, outcome = arch.cases[attempt.case_id], attempt.outcome
        is_news = outcome.verdict.is_failure and attempt.case_id not in arch.failed
        if is_news and not self._ledger.excuse(planned, attempt):
            arch.failed.add(attempt.case_id)
            self._failures_shown += 1
            if self._failures_shown <= _MAX_FAILURES_SHOWN:
                self._say(f"{attempt.arch}: {outcome.verdict} in {planned.name}: {outcome.reason}")

    def tick(self) -> None:
        if time.monotonic() >= self._next_log_at:
            self._next_log_at = time.monotonic() + _LOG_INTERVAL_S
            for arch in self._archs.values():
                if not arch.is_over:
                    self._log(arch)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _count(self, arch_name: str, case_id: str, device: str = "") -> bool:
        """Returns whether that was new: replays and soaks are not progress."""
        arch = self._archs[arch_name]
        key = (case_id, device if arch.times_each > 1 else "")
        if key in arch.done:
            return False
        arch.done.add(key)
        arch.cost_done += arch.cost(case_id)
        arch.cost_left -= arch.cost(case_id)
        return True

    def _log(self, arch: _ArchProgress) -> None:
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
