"""One device's supervisor. It has no torch: kernels run in its children, one child per kernel.

It owns the deadline, tells how a child died, and starts another, so that a crash or a hang is charged to
exactly one case. The local pool runs it in a thread, and the Ray pool in an actor.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

from pydantic import TypeAdapter

from farm.model.attempt import Attempt, Outcome, Verdict
from farm.model.fleet import Device, DeviceRequest
from farm.model.messages import Done, Hello, Loaded, Ready, Refused, Reply, Task
from farm.model.paths import path_environment
from farm.model.settings import KernelSpec, Settings
from farm.model.text import one_line
from farm.pool import reaper
from farm.pool.process import Ended, LineProcess

START_UP_TIMEOUT_S = 300.0
_START_UP_TRIES = 3
_REAPER_TIMEOUT_S = 3.0
_REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)


class DeviceUnusable(Exception):
    """No child can start on this device. That is not the fault of any case."""


class Supervisor:
    def __init__(
        self,
        request: DeviceRequest,
        kernels: Sequence[KernelSpec],
        settings: Settings,
        device_mask: Mapping[str, str] | None = None,
        *,
        under_ray: bool = False,
    ) -> None:
        self._request = request
        self._kernels = {kernel.name: kernel for kernel in kernels}
        self._settings = settings
        # NumPy's idle threads would spin against the kernel's while it is timed.
        self._environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
        self._environment |= device_mask or {}
        self._scratch_folder = tempfile.mkdtemp(prefix="farm-kernels-")
        self._environment[reaper.MARK_VARIABLE] = self._scratch_folder
        # Ray kills a worker's own children along with it, so there the reaper must not be one.
        command = [sys.executable, "-I", "-S", reaper.__file__, self._scratch_folder, *["detach"] * under_ray]
        self._reaper = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._children: dict[str, LineProcess] = {}
        self._load_failures: dict[str, Outcome] = {}
        self._device: Device | None = None
        self._aborted = False

    def start(self) -> Device:
        self._start_children(list(self._kernels))
        assert self._device
        return self._device

    def run(self, task: Task, kernels: Sequence[str]) -> tuple[Attempt, ...]:
        for kernel in kernels if task.in_new_process else ():
            self._load_failures.pop(kernel, None)
            if child := self._children.pop(kernel, None):
                child.close()
        # All before the first attempt, so that a device that is gone takes no result with it.
        self._start_children(kernels)
        assert self._device
        attempts = []
        for kernel in kernels:
            started = time.monotonic()
            outcome = self._load_failures.get(kernel) or self._attempt(task, kernel)
            attempts.append(
                Attempt(
                    case_id=task.case.case_id,
                    round=task.round,
                    is_replay=task.is_replay,
                    arch=self._request.arch,
                    kernel=kernel,
                    device=self._device.id,
                    duration_s=time.monotonic() - started,
                    outcome=outcome,
                )
            )
        return tuple(attempts)

    def abort(self) -> None:
        """From another thread: makes whatever is in progress return soon."""
        self._aborted = True
        for child in list(self._children.values()):
            child.kill()

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()
        if self._reaper.stdin and not self._reaper.stdin.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._reaper.communicate(timeout=_REAPER_TIMEOUT_S)

    def _attempt(self, task: Task, kernel: str) -> Outcome:
        child = self._children[kernel]
        deadline_s = self._settings.for_round(task.round).deadline_s(task.case, on_cpu=self._request.on_cpu)
        child.forget_output()
        child.send(task.model_dump_json())
        reply = self._await(kernel, deadline_s)
        if isinstance(reply, Outcome):
            return reply
        assert isinstance(reply, Done)
        if reply.needs_restart:
            self._children.pop(kernel).close()
        return reply.outcome

    def _await(self, kernel: str, timeout_s: float, when: str = "") -> Reply | Outcome:
        """The child's reply, or else the failure that its silence amounts to."""
        child = self._children[kernel]
        try:
            return _REPLY.validate_json(child.receive(timeout_s))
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
                self._children[name] = LineProcess("farm.device.child", self._environment | path_environment(name))
            if self._aborted:
                raise DeviceUnusable("the run is over")
            absent = [name for name in absent if not self._greet(name, may_retry=tries_left > 0)]

    def _greet(self, kernel: str, *, may_retry: bool) -> bool:
        """Returns false if the child died and should get another try: one stray kill must not cost a device."""
        child = self._children[kernel]
        hello = Hello(
            request=self._request,
            kernel=self._kernels[kernel],
            settings=self._settings,
            shares_device=len(self._kernels) > 1,
            scratch_folder=self._scratch_folder,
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
