"""One attempt, start to end, inside the child: operands, launch, check, and only then timing."""

import traceback

import torch

from farm.device.clock import Clock, GpuClock, HostClock
from farm.device.inputs import fill_inputs, seed_of
from farm.device.kernels import Binder, Declined
from farm.device.rotation import Arena
from farm.device.switches import set_for_case
from farm.device.timing import time_kernel
from farm.device.views import gemm_of
from farm.model.archs import CPU
from farm.model.attempt import Outcome, Verdict
from farm.model.capability import why_beyond_a_stand_in, why_too_large
from farm.model.case import Case
from farm.model.fleet import Device
from farm.model.problem import Problem
from farm.model.settings import Settings
from farm.model.text import one_line, printable
from farm.validate.checks import check_output
from farm.validate.operands import Operands

_MAX_TRACEBACK_CHARS = 4000


class Executor:
    def __init__(self, device: Device, settings: Settings) -> None:
        self._device = device
        self._settings = settings
        self.on_gpu = device.arch != CPU and not device.simulated
        self._torch_device = torch.device("cuda" if self.on_gpu else "cpu")
        self._clock: Clock = GpuClock() if self.on_gpu else HostClock()
        self._arena = Arena()

    def attempt(self, case: Case, bind: Binder) -> Outcome:
        problem = Problem(case, self._device.arch)
        too_large = why_too_large(problem, self._device.memory_bytes)
        if reason := (self._device.simulated and why_beyond_a_stand_in(problem)) or too_large:
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=reason)
        if problem.footprint_bytes > self._device.memory_bytes // 4:
            self._arena.free()
        try:
            return self._run(problem, bind)
        except Declined as declined:
            reason = f"the kernel declined it: {declined}" if str(declined) else "the kernel declined it"
            return Outcome(verdict=Verdict.UNSUPPORTED, reason=one_line(reason))
        except Exception as error:
            return failure_from(error)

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
        checks, timing_settings = self._settings.checks, self._settings.timing
        set_for_case(problem.case.dtype)
        seed = seed_of(problem.case, checks.seed)
        operands = Operands.allocate(problem, self._torch_device)
        fill_inputs(operands, seed)
        operands.reset_output()
        gemm = gemm_of(operands)
        bound = bind(gemm, problem)
        bound.launch(gemm)
        self._clock.wait()
        report = check_output(operands, bound.numerics, checks.max_elements_to_check, seed)
        timing = None
        if report.passed and timing_settings:
            try:
                timing = time_kernel(bound.launch, operands, timing_settings, self._clock, self._arena)
            except Declined as declined:
                raise RuntimeError("the kernel declined a case that it had already run") from declined
        return Outcome(
            verdict=Verdict.PASSED if report.passed else Verdict.MISMATCH,
            reason=report.reason,
            composed=bound.composed,
            validation=report,
            timing=timing,
        )


def failure_from(error: BaseException, context: str = "") -> Outcome:
    return Outcome(
        verdict=Verdict.ERROR,
        reason=one_line(f"{context}{type(error).__name__}: {error}"),
        log=printable("".join(traceback.format_exception(error))[-_MAX_TRACEBACK_CHARS:]),
    )
