"""One device's supervisor. It has no torch: kernels run in its children, one child per kernel.

It keeps the deadline, tells how a child died, and starts another, so that a crash or a hang is charged to
exactly one case. The local pool runs it in a thread, and the Ray pool in an actor.
"""

import time
from collections import deque
from collections.abc import Sequence

from pydantic import TypeAdapter

from farm.model.attempt import Attempt, Outcome, Verdict
from farm.model.events import Attempted
from farm.model.fleet import Device, DeviceRequest
from farm.model.messages import Done, Hello, Loaded, Paused, Ready, Refused, Reply, Task
from farm.model.problem import Problem
from farm.model.settings import KernelSpec, Settings
from farm.model.text import one_line
from farm.pool.nursery import Nursery
from farm.pool.process import Ended, LineProcess
from farm.pool.protocol import Run

START_UP_TIMEOUT_S = 300.0
_START_UP_TRIES = 3
_REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)


class DeviceUnusable(Exception):
    """No child can start on this device. That is not the fault of any case."""


def why_unusable(error: Exception) -> str:
    return str(error) if isinstance(error, DeviceUnusable) else f"{type(error).__name__}: {error}"


class Supervisor:
    def __init__(
        self,
        request: DeviceRequest,
        kernels: Sequence[KernelSpec],
        settings: Settings,
        nursery: Nursery,
    ) -> None:
        self._request = request
        self._kernels = {kernel.name: kernel for kernel in kernels}
        self._settings = settings
        self._nursery = nursery
        self._children: dict[str, LineProcess] = {}
        self._load_failures: dict[str, Outcome] = {}
        self._device: Device | None = None
        self._aborted = False
        self._failures = 0

    def start(self) -> Device:
        self._start_children(list(self._kernels))
        assert self._device
        return self._device

    def answer(self, run: Run) -> Attempted | None:
        if run.failures_seen < self._failures:
            return None
        for kernel in run.kernels if run.in_new_process else ():
            self._load_failures.pop(kernel, None)
            if child := self._children.pop(kernel, None):
                child.close()
        # All before the first attempt, so that a device that is gone takes no result with it.
        self._start_children(run.kernels)
        assert self._device
        attempts = tuple(
            Attempt(
                case_id=run.case_id,
                round=run.round,
                is_replay=run.is_replay,
                is_retiming=run.is_retiming,
                arch=self._request.arch,
                kernel=kernel,
                device=self._device.id,
                duration_s=duration_s,
                outcome=outcome,
            )
            for kernel, (outcome, duration_s) in self._in_turns(run).items()
        )
        attempted = Attempted(slot=run.slot, attempts=attempts)
        self._failures += attempted.has_a_failure
        return attempted

    def abort(self) -> None:
        """From another thread: makes whatever is in progress return soon."""
        self._aborted = True
        for child in list(self._children.values()):
            child.kill()

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()
        self._nursery.close()

    def _in_turns(self, run: Run) -> dict[str, tuple[Outcome, float]]:
        """Kernels that are timed take turns, so that a change of clock or load falls on all of them alike."""
        kernels, task_json = run.kernels, run.task_json
        if len(kernels) > 1 and self._has_room_for(task := Task.model_validate_json(task_json), len(kernels)):
            task_json = task.model_copy(update={"takes_turns": True}).model_dump_json()
        outcomes, spent_s = dict(self._load_failures), dict.fromkeys(kernels, 0.0)
        turns = deque((kernel, task_json) for kernel in kernels if kernel not in outcomes)
        while turns:
            kernel, line = turns.popleft()
            started = time.monotonic()
            if line:
                self._children[kernel].forget_output()
            self._children[kernel].send(line)
            reply = self._await(kernel, run.deadline_s, spent_s=spent_s[kernel])
            spent_s[kernel] += time.monotonic() - started
            if isinstance(reply, Paused):
                turns.append((kernel, ""))
            elif isinstance(reply, Outcome):
                outcomes[kernel] = reply
            else:
                assert isinstance(reply, Done)
                outcomes[kernel] = reply.outcome
                if reply.needs_restart:
                    self._children.pop(kernel).close()
        return {kernel: (outcomes[kernel], spent_s[kernel]) for kernel in kernels}

    def _has_room_for(self, task: Task, kernels: int) -> bool:
        """Kernels that take turns all hold their operands at once."""
        assert self._device
        if (timing := self._settings.timing) is None:
            return False
        rotating_bytes = max(timing.rotating_mib, task.hints.rotating_mib or 0) * 2**20
        each_bytes = 2 * Problem(task.case, self._device.arch).footprint_bytes + rotating_bytes
        return kernels * each_bytes <= self._device.memory_bytes // 2

    def _await(self, kernel: str, timeout_s: float, when: str = "", spent_s: float = 0) -> Reply | Outcome:
        """The child's reply, or else the failure that its silence amounts to."""
        child = self._children[kernel]
        try:
            return _REPLY.validate_json(child.receive(timeout_s - spent_s))
        except Ended as ended:
            verdict, reason = Verdict.CRASHED, f"the kernel's process {ended}{when}"
            reason += ", as when the machine is out of memory" if "SIGKILL" in reason else ""
        except TimeoutError:
            verdict, reason = Verdict.TIMEOUT, f"no answer within {timeout_s:.4g} s{when}"
        self._children.pop(kernel).close()
        return Outcome(verdict=verdict, reason=reason, log=child.output_tail or None)

    def _start_children(self, kernels: Sequence[str]) -> None:
        for name in kernels:
            if name in self._children and not self._children[name].is_alive:
                self._children.pop(name).close()  # it died between cases, which is no case's fault
        absent = [name for name in kernels if name not in self._children and name not in self._load_failures]
        for tries_left in reversed(range(_START_UP_TRIES)):
            for name in absent:
                self._children[name] = self._nursery.start(name)
            if self._aborted:
                raise DeviceUnusable("the run is over")
            if not absent:
                return
            absent = [name for name in absent if not self._greet(name, may_retry=tries_left > 0)]

    def _greet(self, kernel: str, *, may_retry: bool) -> bool:
        """Returns false if the child died and should get another try: one stray kill must not cost a device."""
        child = self._children[kernel]
        hello = Hello(
            request=self._request,
            kernel=self._kernels[kernel],
            settings=self._settings,
            shares_device=len(self._kernels) > 1,
            scratch_folder=self._nursery.scratch_folder,
        )
        child.send(hello.model_dump_json())
        reply = self._await(kernel, START_UP_TIMEOUT_S, " as it started")
        if isinstance(reply, Refused):
            raise DeviceUnusable(reply.reason)
        is_ready = isinstance(reply, Ready)
        if isinstance(reply, Ready):
            self._device = reply.device
            reply = self._await(kernel, START_UP_TIMEOUT_S, " while the kernel was imported")
        if isinstance(reply, Outcome) and reply.verdict == Verdict.CRASHED and may_retry and not self._aborted:
            return False
        if isinstance(reply, Outcome) and not is_ready:
            raise DeviceUnusable(one_line(f"{reply.reason}: {child.last_words}").rstrip(": "))
        failure = reply.failure if isinstance(reply, Loaded) else reply
        if isinstance(failure, Outcome):
            self._load_failures[kernel] = failure
        return True
