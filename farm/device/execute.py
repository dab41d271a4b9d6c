"""One attempt, start to end, inside the child: the checks, and only then the timing."""

import traceback

import torch

from farm.device.clock import Clock, GpuClock, HostClock
from farm.device.kernels import Binder
from farm.device.launcher import Launcher, Tracer
from farm.device.paths import why_fell_back
from farm.device.switches import set_for_case
from farm.device.timing import single_sample, time_kernel
from farm.device.trace import few, gpu_kernel_names, onednn_kernel_names, recorded_warnings
from farm.model.archs import CPU
from farm.model.attempt import Outcome, Timing, Trace, Verdict
from farm.model.capability import why_beyond_a_stand_in, why_too_large
from farm.model.case import Case
from farm.model.errors import Declined
from farm.model.fleet import Device
from farm.model.paths import TORCH
from farm.model.problem import Problem
from farm.model.settings import Settings
from farm.model.text import one_line, printable
from farm.validate.arena import Arena
from farm.validate.checker import Checker

_MAX_TRACEBACK_CHARS = 4000


class Executor:
    def __init__(self, device: Device, settings: Settings, kernel_name: str) -> None:
        self._kernel_name = kernel_name
        self._device = device
        self._run_settings = self._settings = settings
        self.on_gpu = device.arch != CPU and not device.simulated
        self._torch_device = torch.device("cuda" if self.on_gpu else "cpu")
        self._clock: Clock = GpuClock() if self.on_gpu else HostClock()
        self._rotation_arena, self._output_arena = Arena(), Arena()

    def attempt(self, case: Case, bind: Binder, round_number: int = 0) -> Outcome:
        self._settings = self._run_settings.for_round(round_number)
        problem = Problem(case, self._device.arch)
        too_large = why_too_large(problem, self._device.memory_bytes)
        if reason := (self._device.simulated and why_beyond_a_stand_in(problem)) or too_large:
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=reason)
        if problem.footprint_bytes > self._device.memory_bytes // 4:
            self._free_arenas()
        try:
            return self._run(problem, bind)
        except Declined as declined:
            reason = f"the kernel declined it: {declined}" if str(declined) else "the kernel declined it"
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=one_line(reason))
        except Exception as error:
            return failure_from(error)
        finally:
            if self.on_gpu:  # where PyTorch's own cache does the same job, and gives way when memory is short
                self._free_arenas()

    def _free_arenas(self) -> None:
        self._rotation_arena.free()
        self._output_arena.free()

    def is_healthy(self) -> bool:
        """Whether a small known GEMM still comes out right; after a GPU fault, nothing does."""
        try:
            ones = torch.ones(32, 32, device=self._torch_device)
            return bool((ones @ ones == 32).all())
        except Exception:
            traceback.print_exc()
            return False

    def release_memory(self) -> None:
        """Other kernels' children use the device next."""
        if self.on_gpu:
            torch.cuda.empty_cache()

    def _run(self, problem: Problem, bind: Binder) -> Outcome:
        set_for_case(problem.case)
        launcher = Launcher(bind, self._clock, self._tracer())
        checker = launcher.checker(problem, self._torch_device, self._settings.checks, self._output_arena)
        with recorded_warnings() as caught:
            try:
                checker.run()
                timing = self._time(launcher, checker) if checker.passed else None
            except Declined as declined:
                if checker.has_run_the_case or not checker.passed:
                    raise RuntimeError("the kernel declined a case that it had already run") from declined
                raise
        report, warnings = checker.report(), few(str(warning.message) for warning in caught)
        names = launcher.device_kernels
        fell_back = why_fell_back(self._kernel_name, problem, names, warnings, on_gpu=self.on_gpu)
        return Outcome(
            verdict=Verdict.PASSED if report.passed else Verdict.MISMATCH,
            reason=report.reason,
            composed=launcher.bound.composed,
            validation=report,
            timing=timing if report.passed else None,
            trace=Trace(device_kernels=few(names or ()), warnings=warnings, fell_back=fell_back),
        )

    def _tracer(self) -> Tracer | None:
        if self.on_gpu:
            return gpu_kernel_names if self._settings.trace else None
        # On a CPU this borrows standard output, which a user's kernel may want. `onednn` cannot do without it.
        is_wanted = self._settings.trace and self._kernel_name == TORCH
        return onednn_kernel_names if is_wanted or self._kernel_name == "onednn" else None

    def _time(self, launcher: Launcher, checker: Checker) -> Timing | None:
        if (settings := self._settings.timing) is None:
            return None
        if launcher.warm_launch_s and launcher.warm_launch_s >= settings.budget_s:
            return single_sample(launcher.warm_launch_s)
        timing, output = time_kernel(
            launcher.bound.launch, checker.operands, settings, self._clock, self._rotation_arena
        )
        checker.check_last_timed(output)
        return timing


def failure_from(error: BaseException, context: str = "") -> Outcome:
    return Outcome(
        verdict=Verdict.ERROR,
        reason=one_line(f"{context}{type(error).__name__}: {error}"),
        log=printable("".join(traceback.format_exception(error))[-_MAX_TRACEBACK_CHARS:]),
    )
