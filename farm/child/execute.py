"""Runs one attempt inside the child: first the checks, and then the timing if they passed.

`main.py` calls `Executor.attempt` for each task, and sends the `Outcome` to the supervisor.
"""

import re
import traceback
from collections.abc import Callable
from contextlib import closing
from functools import partial
from warnings import warn

import torch

from farm.base.errors import Declined
from farm.base.text import one_line, printable
from farm.child.check.checker import Checker
from farm.child.check.own_products import own_products
from farm.child.check.timed import Written
from farm.child.lookahead import Lookahead, Upcoming
from farm.child.protocol import Task
from farm.child.runner import KernelRunner, Tracer
from farm.child.switches import set_for_case
from farm.child.timing.clock import Clock, GpuClock, HostClock
from farm.child.timing.counters import Counters
from farm.child.timing.graph import replay_s
from farm.child.timing.head_start import is_short
from farm.child.timing.plausibility import judge_speed
from farm.child.timing.rotation import Rotation
from farm.child.timing.telemetry import Sensors
from farm.child.timing.timer import Timer, single_sample
from farm.child.trace import Announce, first_distinct, gpu_kernel_names, onednn_kernel_names, recorded_warnings
from farm.child.workspace import Workspace
from farm.gemm.hints import Hints
from farm.kernels.capability import why_beyond_a_stand_in, why_too_large
from farm.kernels.kind import Binder
from farm.kernels.kinds import kind_of
from farm.kernels.optional_calls import why_torch_lacks_a_type
from farm.kernels.spec import KernelSpec
from farm.kernels.torch_path import Bound
from farm.record.attempt import Outcome, Timing, Trace, Verdict
from farm.record.fleet import Device
from farm.record.settings import Settings, TimingSettings

_MAX_TRACEBACK_CHARS = 4000
_OUT_OF_MEMORY = re.compile(r"MemoryError|out ?of ?memory|allocat|bad_alloc|ALLOC_FAILED|not enough memory", re.I)


class Executor:
    def __init__(
        self,
        device: Device,
        settings: Settings,
        kernel: KernelSpec,
        announce: Announce = lambda step: None,
        counters: Counters | None = None,
    ) -> None:
        self._counters = counters
        self._announce = announce
        self.may_profile = True
        self._kernel, self._kind = kernel, kind_of(kernel)
        self._device = device
        self._settings = settings
        self.on_gpu = not device.on_cpu
        self._torch_device = torch.device("cuda" if self.on_gpu else "cpu")
        self._clock: Clock = GpuClock() if self.on_gpu else HostClock()
        self._workspace = Workspace()
        self._sensors = Sensors()
        self.lookahead = Lookahead(device, settings)
        self.is_spoilt = False  # true if later cases could fail in this process through no fault of their own

    def attempt(self, task: Task, bind: Binder, end_turn: Callable[[], None] = lambda: None) -> Outcome:
        upcoming = self.lookahead.take(task)
        problem = upcoming.problem
        cannot_hold = why_too_large(problem, self._device.memory_bytes) or why_torch_lacks_a_type(problem)
        held_back = self._kind.why_held_back(self._kernel, bind, task.case)
        if reason := (self._device.simulated and why_beyond_a_stand_in(task.case)) or cannot_hold or held_back:
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=reason)
        if problem.footprint_bytes > self._device.memory_bytes // 4:
            self._workspace.free()
        try:
            return self._run(upcoming, bind, end_turn)
        except Declined as declined:
            reason = f"the kernel declined it: {declined}" if str(declined) else "the kernel declined it"
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=one_line(reason))
        except Exception as error:
            self.is_spoilt |= _is_out_of_memory(error)  # whatever holds the memory may never give it back
            return failure_from(error)
        finally:
            if self.on_gpu:  # PyTorch's GPU cache does the workspace's job, and frees memory when it is short
                self._workspace.free()

    def is_healthy(self) -> bool:
        """Return whether a small known GEMM still comes out right. After a GPU fault, none does."""
        try:
            ones = torch.ones(32, 32, device=self._torch_device)
            with own_products():
                return bool((ones @ ones == 32).all())
        except Exception:
            traceback.print_exc()
            return False

    def try_profiler(self) -> None:
        """Profile trivial work, so that no case is blamed if the profiler hangs or crashes, as on some ROCm builds."""
        if self.on_gpu and self._settings.trace and self.may_profile:
            self._announce("profiler")
            with gpu_kernel_names([]):
                self.is_healthy()
            self._announce(None)

    def release_memory(self) -> None:
        """Free PyTorch's cached GPU memory, because other kernels' children use the device next."""
        if self.on_gpu:
            torch.cuda.empty_cache()

    def _run(self, upcoming: Upcoming, bind: Binder, end_turn: Callable[[], None]) -> Outcome:
        task, problem, settings, timing = upcoming.task, upcoming.problem, upcoming.settings, None
        set_for_case(problem.case)
        runner = KernelRunner(bind, self._clock, self._tracer(settings))
        if self.on_gpu and not (settings.timing and task.hints.timed):  # otherwise the warm-up leaves more time for it
            runner.during_the_probe = self.lookahead.work_ahead
        checker = runner.prepared_checker(upcoming.preparation, self._torch_device, self._workspace.outputs)
        with recorded_warnings() as caught, closing(runner):
            try:
                checker.run()
                fingerprint = checker.fingerprint() if settings.compares_builds and checker.passed else None
                if checker.passed and settings.timing and task.hints.timed:
                    timing = self._time(runner, checker, settings.timing, task.hints, end_turn)
            except Declined as declined:
                if checker.has_run_the_case or not checker.passed:
                    raise RuntimeError("the kernel declined a case that it had already run") from declined
                raise
            finally:
                self.is_spoilt |= checker.has_written_astray
        report, warnings = checker.report(), first_distinct(str(warning.message) for warning in caught)
        names, bound = runner.device_kernels, runner.bound
        fell_back = self._kind.why_fell_back(self._kernel, problem, names, warnings, on_gpu=self.on_gpu)
        trace = Trace(
            device_kernels=first_distinct(names or bound.calls),
            warnings=warnings,
            fell_back=fell_back or bound.fell_back,
        )
        verdict, reason = Verdict.PASSED if report.passed else Verdict.MISMATCH, report.reason
        if report.passed and timing and self.on_gpu:
            verdict, reason = judge_speed(problem, timing.median_s, self._device, self._kind, task.hints)
        return Outcome(
            verdict=verdict,
            reason=reason,
            composed=bound.composed,
            emulated=bound.emulated,
            validation=report,
            timing=timing if verdict in (Verdict.PASSED, Verdict.SLOW) else None,
            trace=trace,
            fingerprint=fingerprint,
        )

    def _tracer(self, settings: Settings) -> Tracer | None:
        if self.on_gpu:
            return partial(gpu_kernel_names, announce=self._announce) if settings.trace and self.may_profile else None
        return onednn_kernel_names if self._kind.traces_onednn(self._kernel, is_wanted=settings.trace) else None

    def _time(
        self,
        runner: KernelRunner,
        checker: Checker,
        settings: TimingSettings,
        hints: Hints,
        end_turn: Callable[[], None],
    ) -> Timing | None:
        """Time the kernel and check its timed launches. Return None if a wrong launch ended the timing."""
        queues_ahead = self.on_gpu and is_short(checker.operands.problem)
        if runner.warm_launch_s and runner.warm_launch_s >= settings.budget_s and not self._counters:
            return single_sample(runner.warm_launch_s, runner.waited_s, hints, queued_ahead=queues_ahead)
        bound, last = runner.bound, Written((), is_overwritten=False)
        launch = bound.launch
        timer = Timer(launch, self._clock, settings, hints, bound.burst, has_a_rival=self._settings.compares_builds)
        if self.on_gpu:
            timer.during_the_warm_up, timer.queues_ahead = self.lookahead.work_ahead, queues_ahead
        rotation = timer.prepare(checker.operands, self._workspace.rotation, runner.warm_launch_s, bound.ready)
        telemetry = graph_s = counts = None

        def are_right(written: Written) -> bool:
            nonlocal last
            last = written
            if (is_right := checker.check_timed(written)) and bound.prepare:  # the check has changed those inputs
                rotation.make_ready(bound.ready, written)
            return is_right

        with checker.watching(rotation.copies):
            if bound.prepare:
                rotation.make_ready(bound.ready)
            timing = timer.run(rotation, end_turn, are_right)
            if timing and self.on_gpu:
                telemetry = self._sensors.read()
            if timing and self._counters:
                counts = timer.count(self._counters, rotation, are_right)
            # An earlier launch's answer could hide that the last wrote nothing.
            if timing and checker.passed and last.is_overwritten:
                (gemm,), written = rotation.take(1)
                launch(gemm)
                self._clock.wait()
                are_right(written)
            if timing and checker.passed and self.on_gpu and settings.graph:
                graph_s = self._replay_s(bound, rotation, timing.launches_per_sample, checker)
        return timing and timing.model_copy(update={"telemetry": telemetry, "graph_s": graph_s, "counters": counts})

    def _replay_s(self, bound: Bound, rotation: Rotation, launches: int, checker: Checker) -> float | None:
        try:
            return replay_s(bound, rotation, launches, self._clock, checker)
        except RuntimeError as error:
            self.is_spoilt = True  # PyTorch's stream and allocator may be left in the middle of the capture
            if "captur" not in str(error).lower():  # any other error is the kernel's fault
                raise
            warn(f"no graph replay: {error}", stacklevel=1)
            return None


def _is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error's text speaks of memory. On a CPU or from a BLAS, it is only a plain RuntimeError."""
    return bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))


def failure_from(error: BaseException, context: str = "") -> Outcome:
    return Outcome(
        verdict=Verdict.ERROR,
        reason=one_line(f"{context}{type(error).__name__}: {error}"),
        log=printable("".join(traceback.format_exception(error))[-_MAX_TRACEBACK_CHARS:]),
    )
