"""Progress per arch while a run goes on: live bars on a terminal, a plain line now and then in a log."""

import time
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from farm.model.archs import CPU
from farm.model.case import Case
from farm.model.events import ArchUnavailable, Attempted, CaseAbandoned, DeviceLost, DeviceReady, Event
from farm.model.plan import Plan
from farm.model.text import count_of, duration_text, one_line

_LOG_INTERVAL_S = 10.0
_MAX_FAILURES_SHOWN = 5
# A case costs a fixed part plus its arithmetic. These are the flops that take as long as the fixed part.
_OVERHEAD_FLOPS = {"cpu": 5e7, "gpu": 5e11}


@dataclass
class _ArchProgress:
    name: str
    costs: dict[str, float]  # by case id
    done: int = 0
    failed: int = 0
    cost_done: float = 0.0
    started_at: float | None = None
    slots: set[int] = field(default_factory=set)
    unavailable: bool = False

    def __post_init__(self) -> None:
        self.cost_total = sum(self.costs.values())

    @property
    def is_over(self) -> bool:
        return self.unavailable or self.done == len(self.costs)

    def status(self, now: float) -> str:
        parts = [f"{self.done:,}/{len(self.costs):,} cases"]
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        if self.is_over:
            parts.append("no device" if self.unavailable else "done")
        elif not self.slots:
            parts.append("waiting for a device")
        else:
            parts.append(count_of(len(self.slots), "device"))
            if self.cost_done and self.started_at is not None:
                left_s = (now - self.started_at) * (self.cost_total / self.cost_done - 1)
                parts.append(f"about {duration_text(left_s)} left")
        return ", ".join(parts)


class Progress:
    def __init__(self, plan: Plan, console: Console) -> None:
        def cost(case: Case, arch: str) -> float:
            return 1 + case.flops / _OVERHEAD_FLOPS["cpu" if arch == CPU or plan.simulated else "gpu"]

        self._console = console
        self._archs: dict[str, _ArchProgress] = {}
        self._titles: dict[str, str] = {}
        for arch in plan.archs:
            cases = [planned for planned in arch.cases if plan.kernels_to_run(planned)]
            costs = {planned.case.case_id: cost(planned.case, arch.arch) for planned in cases}
            self._archs[arch.arch] = _ArchProgress(arch.arch + " (simulated)" * plan.simulated, costs)
            self._titles |= {planned.case.case_id: planned.name for planned in cases}
        self._failures_shown = 0
        self._next_log_at = 0.0
        self._live = None
        if console.is_interactive:
            self._live = Live(console=console, get_renderable=self._bars, transient=True, redirect_stdout=False)
            self._live.start()

    def take(self, event: Event) -> None:
        match event:
            case DeviceReady():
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
            case CaseAbandoned():
                self._count(event.arch, event.case_id)
            case Attempted(attempts=attempts):
                failures = [attempt for attempt in attempts if attempt.outcome.verdict.is_failure]
                self._archs[attempts[0].arch].failed += bool(failures)
                for attempt in failures[: _MAX_FAILURES_SHOWN - self._failures_shown]:
                    self._failures_shown += 1
                    name, outcome = self._titles[attempt.case_id], attempt.outcome
                    self._say(f"{attempt.arch}: {outcome.verdict} in {name}: {outcome.reason}")
                self._count(attempts[0].arch, attempts[0].case_id)

    def tick(self) -> None:
        if time.monotonic() >= self._next_log_at:
            self._next_log_at = time.monotonic() + _LOG_INTERVAL_S
            for arch in self._archs.values():
                if not arch.is_over:
                    self._log(arch)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _count(self, arch_name: str, case_id: str) -> None:
        arch = self._archs[arch_name]
        arch.done += 1
        arch.cost_done += arch.costs[case_id]
        if arch.is_over:
            self._log(arch)

    def _log(self, arch: _ArchProgress) -> None:
        if not self._live:
            self._say(f"{arch.name}: {arch.status(time.monotonic())}")

    def _say(self, line: str) -> None:
        self._console.print(one_line(line, limit=1000), soft_wrap=True)

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for arch in self._archs.values():
            bar = ProgressBar(total=max(1, len(arch.costs)), completed=arch.done, width=20)
            grid.add_row(arch.name, bar, arch.status(time.monotonic()))
        return grid
