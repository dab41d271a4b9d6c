"""Works out the host's part of a batch's next cases before their turn. The executor asks for each case here.

On a GPU it does so for one case, while the device is busy with launches that are not timed. On a CPU it does so for
several small cases in a row, which takes half the time because the code stays in cache. It never touches a device or a
kernel, and keeps no error, so whatever goes wrong still belongs to the case whose turn it is.
"""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from farm.base.cached import cached_property
from farm.child.check.inputs import seed_of
from farm.child.check.preparation import Preparation
from farm.child.protocol import Task
from farm.gemm.problem import Problem
from farm.record.fleet import Device
from farm.record.settings import Settings

_CPU_CASES_AT_ONCE = 16
# The work grows with the rows of A and the columns of B, and the current case's deadline pays for it.
_MAX_CPU_LINES, _MAX_GPU_LINES = 2**10, 2**17


class Upcoming:
    """This holds what a task comes to on one device."""

    def __init__(self, task: Task, device: Device, settings: Settings) -> None:
        self.task = task
        self.problem = Problem(task.case, device.arch, on_stand_in=device.simulated)
        self.settings = settings.with_seed(task.seed).for_round(task.round)

    @cached_property
    def preparation(self) -> Preparation:
        checks = self.settings.checks
        return Preparation(self.problem, checks, seed_of(self.task.case, checks.seed))


class Lookahead:
    def __init__(self, device: Device, settings: Settings) -> None:
        self._device, self._settings = device, settings
        self._expected: deque[Task] = deque()
        self._ready: deque[Upcoming] = deque()  # for the first of the expected tasks

    def expect(self, tasks: Iterable[Task]) -> None:
        """Take note of the tasks that will come, in this order, and forget any others."""
        self._expected, self._ready = deque(tasks), deque()

    def take(self, task: Task) -> Upcoming:
        """Start on a task, which need not have been expected."""
        if not self._expected or self._expected[0] is not task:
            self.expect([task])
        if self._device.on_cpu:
            self.work_ahead()
        self._expected.popleft()
        return self._ready.popleft() if self._ready else Upcoming(task, self._device, self._settings)

    def work_ahead(self) -> None:
        """Prepare the next tasks, unless that has been done."""
        if self._ready:
            return
        on_cpu = self._device.on_cpu
        for task in islice(self._expected, _CPU_CASES_AT_ONCE if on_cpu else 1):
            self._ready.append(upcoming := Upcoming(task, self._device, self._settings))
            case = task.case
            if (case.m + case.n + 1) * case.batch * case.groups <= (_MAX_CPU_LINES if on_cpu else _MAX_GPU_LINES):
                with suppress(Exception):  # the case will meet it again in its own turn
                    _ = upcoming.problem.operands, upcoming.preparation.plantings, on_cpu or upcoming.preparation.sample
