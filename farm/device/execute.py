"""One attempt, start to end, inside the child: the checks, and only then the timing."""

import traceback
from collections.abc import Callable
from warnings import warn

import torch

from farm.device.clock import Clock, GpuClock, HostClock
from farm.device.graph import replay_s
from farm.device.kernels import Binder
from farm.device.launcher import Launcher, Tracer
from farm.device.paths import why_fell_back
from farm.device.switches import set_for_case
from farm.device.telemetry import Sensors
from farm.device.timing import Timer, single_sample
from farm.device.trace import few, gpu_kernel_names, onednn_kernel_names, recorded_warnings
from farm.model.attempt import Outcome, Timing, Trace, Verdict
from farm.model.capability import why_beyond_a_stand_in, why_too_large
from farm.model.errors import Declined
from farm.model.fleet import Device
from farm.model.hints import Hints
from farm.model.messages import Task
from farm.model.paths import TORCH
from farm.model.peaks import judge_speed
from farm.model.problem import Problem
from farm.model.settings import Settings, TimingSettings
from farm.model.text import one_line, printable
from farm.validate.arena import Arena
from farm.validate.checker import Checker

_MAX_TRACEBACK_CHARS = 4000


class Executor:
    def __init__(self, device: Device, settings: Settings, kernel_name: str) -> None:
        self._kernel_name = kernel_name
        self._device = device
        self._settings = settings
        self.on_gpu = not device.on_cpu
        self._torch_device = torch.device("cuda" if self.on_gpu else "cpu")
        self._clock: Clock = GpuClock() if self.on_gpu else HostClock()
        self._rotation_arena, self._output_arena = Arena(), Arena()
        self._sensors = Sensors()
        self.is_spoilt = False

    def attempt(self, task: Task, bind: Binder, end_turn: Callable[[], None] = lambda: None) -> Outcome:
        problem = Problem(task.case, self._device.arch)
        too_large = why_too_large(problem, self._device.memory_bytes)
        if reason := (self._device.simulated and why_beyond_a_stand_in(problem)) or too_large:
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=reason)
        if problem.footprint_bytes > self._device.memory_bytes // 4:
            self._free_arenas()
        try:
            return self._run(problem, task, bind, end_turn if task.takes_turns else lambda: None)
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

    def _run(self, problem: Problem, task: Task, bind: Binder, end_turn: Callable[[], None]) -> Outcome:
        set_for_case(problem.case)
        settings, timing = self._settings.for_round(task.round), None
        launcher = Launcher(bind, self._clock, self._tracer(settings))
        checker = launcher.checker(problem, self._torch_device, settings.checks, self._output_arena)
        with recorded_warnings() as caught:
            try:
                checker.run()
                if checker.passed and settings.timing:
                    timing = self._time(launcher, checker, settings.timing, task.hints, end_turn)
            except Declined as declined:
                if checker.has_run_the_case or not checker.passed:
                    raise RuntimeError("the kernel declined a case that it had already run") from declined
                raise
        report, warnings = checker.report(), few(str(warning.message) for warning in caught)
        names = launcher.device_kernels
        fell_back = why_fell_back(self._kernel_name, problem, names, warnings, on_gpu=self.on_gpu)
        verdict, reason = Verdict.PASSED if report.passed else Verdict.MISMATCH, report.reason
        if report.passed and timing and self.on_gpu:
            verdict, reason = judge_speed(problem, timing.median_s, self._device, self._kernel_name, task.hints)
        return Outcome(
            verdict=verdict,
            reason=reason,
            composed=launcher.bound.composed,
            validation=report,
            timing=timing if verdict in (Verdict.PASSED, Verdict.SLOW) else None,
            trace=Trace(device_kernels=few(names or ()), warnings=warnings, fell_back=fell_back),
        )

    def _tracer(self, settings: Settings) -> Tracer | None:
        if self.on_gpu:
            return gpu_kernel_names if settings.trace else None
        # On a CPU this borrows standard output, which a user's kernel may want. `onednn` cannot do without it.
        is_wanted = settings.trace and self._kernel_name == TORCH
        return onednn_kernel_names if is_wanted or self._kernel_name == "onednn" else None

    def _time(
        self, launcher: Launcher, checker: Checker, settings: TimingSettings, hints: Hints, end_turn: Callable[[], None]
    ) -> Timing:
        if launcher.warm_launch_s and launcher.warm_launch_s >= settings.budget_s:
            return single_sample(launcher.warm_launch_s, hints)
        launch = launcher.bound.launch
        timer = Timer(launch, self._clock, settings, hints)
        timing, rotation = timer.run(checker.operands, self._rotation_arena, launcher.warm_launch_s, end_turn)
        telemetry = self._sensors.read() if self.on_gpu else None
        checker.check_last_timed(rotation.last_output)
        graph_s = None
        if self.on_gpu and settings.graph and checker.passed:
            try:
                graph_s = replay_s(launch, rotation, timing.launches_per_sample, self._clock)
            except RuntimeError as error:
                self.is_spoilt = True  # PyTorch's stream and allocator may be left in the middle of the capture
                if "captur" not in str(error).lower():  # anything else is a fault of the kernel's
                    raise
                warn(f"no graph replay: {error}", stacklevel=1)
        return timing.model_copy(update={"telemetry": telemetry, "graph_s": graph_s})


def failure_from(error: BaseException, context: str = "") -> Outcome:
    return Outcome(
        verdict=Verdict.ERROR,
        reason=one_line(f"{context}{type(error).__name__}: {error}"),
        log=printable("".join(traceback.format_exception(error))[-_MAX_TRACEBACK_CHARS:]),
    )
