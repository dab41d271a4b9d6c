"""Wraps a kernel for the checks, as a function that launches it on some operands and waits until it has finished."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch

from farm.child.check.arena import Arena
from farm.child.check.checker import Checker
from farm.child.check.inputs import fill_inputs, seed_of
from farm.child.check.operands import Operands
from farm.child.check.preparation import Preparation
from farm.child.check.views import gemm_of
from farm.child.compiled import StrictCompiler
from farm.child.timing.clock import Clock
from farm.child.timing.yardstick import CoreWaits
from farm.gemm.interface import Numerics
from farm.gemm.problem import Problem
from farm.kernels.float_state import kept_float_state
from farm.kernels.kind import Binder
from farm.kernels.torch_path import Bound
from farm.record.settings import CheckSettings

Tracer = Callable[[list[str]], AbstractContextManager[None]]

_LONG_LAUNCH_S = 0.01  # a shorter launch is never a case's only sample, unless the time budget is tiny


class KernelRunner:
    bound: Bound  # the kernel, bound to the operands that it was last launched on

    def __init__(self, bind: Binder, clock: Clock, tracer: Tracer | None = None) -> None:
        self._bind = bind
        self._clock = clock
        self._tracer = tracer
        self._compiler = StrictCompiler()
        self._has_launched_the_case = False  # launches of the probes do not count
        self._real: Operands | None = None
        self.device_kernels: list[str] | None = None
        # This is the latest launch's time if that launch repeated an earlier one, and so was warm and untraced.
        self.warm_launch_s: float | None = None
        self.waited_s = 0.0  # time spent waiting for CPU cores in the latest launch, if it was a long one
        self._launch_s = 0.0
        self.during_the_probe: Callable[[], None] | None = None  # work for the host, while a GPU runs that launch

    def checker(self, problem: Problem, device: torch.device, settings: CheckSettings, arena: Arena) -> Checker:
        """Allocate the case's operands, and return a checker that launches this kernel on them."""
        return self.prepared_checker(
            Preparation(problem, settings, seed_of(problem.case, settings.seed)), device, arena
        )

    def prepared_checker(self, preparation: Preparation, device: torch.device, arena: Arena) -> Checker:
        """Do as `checker` does, for a case whose preparation may have been made ahead."""
        guard_pages = preparation.settings.guard_pages and device.type == "cpu"
        self._real = Operands.allocate(preparation.problem, device, guard_pages=guard_pages)
        return Checker(self._real, self.launch, partial(fill_inputs, seed=preparation.seed), preparation, arena)

    def close(self) -> None:
        self._compiler.close()

    @kept_float_state()
    def launch(self, operands: Operands) -> Numerics:
        self._compiler.enforce()
        gemm = gemm_of(operands)
        is_repeat = self._has_launched_the_case
        if not is_repeat:
            self.bound = self._bind(gemm, operands.problem)
            self._has_launched_the_case = operands is self._real
        gemm = self.bound.ready(gemm)
        tracing: AbstractContextManager[None] = nullcontext()
        if self._tracer and operands is self._real and self.device_kernels is None:
            self.device_kernels = []
            tracing = self._tracer(self.device_kernels)
        waits = CoreWaits() if self._launch_s > _LONG_LAUNCH_S and not self._clock.is_asynchronous else None
        waited_before_s = waits.total_s() if waits else 0.0
        with tracing:
            start = self._clock.mark()
            self.bound.launch(gemm)
            end = self._clock.mark()
            if self.during_the_probe and not self._has_launched_the_case:
                self.during_the_probe()
            self._clock.wait()
        self.waited_s = waits.total_s() - waited_before_s if waits else 0.0
        for buffer in operands:
            buffer.follow_memory()
        self._launch_s = self._clock.seconds_between(start, end)
        self.warm_launch_s = self._launch_s if is_repeat else None
        return self.bound.numerics
