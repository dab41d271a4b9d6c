"""Defines the settings that all of a run's attempts share: how a kernel is checked and timed, and its deadline."""

from typing import Literal

from pydantic import Field

from farm.base import defaults
from farm.base.frozen import Frozen
from farm.gemm.case import Case

# Without 16-bit instructions, PyTorch's f16 falls to about 0.1 GFLOP/s on power-of-two strides.
_SLOWEST_CPU_FLOPS_PER_S = 2e7
_SOAK_REPEATS = 20
_HOST_REFERENCE_FLOPS_PER_S = 5e8
_SLOWEST_GPU_F64_FLOPS_PER_S = 1e11  # for the full reference, which any failure triggers


FullReference = Literal["auto", "always", "on-failure"]


class CheckSettings(Frozen):
    seed: int = defaults.SEED
    max_elements_to_check: int = Field(default=defaults.MAX_ELEMENTS_TO_CHECK, ge=0)
    repeat: int = Field(default=defaults.REPEAT, ge=0)
    full_reference: FullReference = "auto"
    guard_pages: bool = False


class TimingSettings(Frozen):
    samples: int | None = Field(default=None, ge=1)  # None means sampling until the median is steady
    rotating_mib: int = Field(default=defaults.ROTATING_MIB, ge=0)
    budget_s: float = Field(default=defaults.TIME_BUDGET_S, gt=0, allow_inf_nan=False)
    graph: bool = False
    counters: bool = False


class Settings(Frozen):
    checks: CheckSettings = CheckSettings()
    timing: TimingSettings | None = TimingSettings()
    trace: bool = True  # whether to record the names of the device kernels
    timeout_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    compares_builds: bool = False

    def with_seed(self, seed: int | None) -> "Settings":
        return (
            self if seed is None else self.model_copy(update={"checks": self.checks.model_copy(update={"seed": seed})})
        )

    def for_round(self, number: int) -> "Settings":
        """Return the settings for a soak round. Rounds after the first get new inputs, more checks and no timing."""
        if not number:
            return self
        seed, repeat = self.checks.seed + number * 2**32, max(self.checks.repeat, _SOAK_REPEATS)
        checks = self.checks.model_copy(update={"seed": seed, "repeat": repeat})
        return self.model_copy(update={"checks": checks, "timing": None, "trace": False})

    def deadline_s(self, case: Case, *, on_cpu: bool) -> float:
        """Return how long one attempt may take. Unless the user set a timeout, it grows with the amount of work."""
        if self.timeout_s is not None:
            return self.timeout_s
        launches = 3 + self.checks.repeat
        work_s = case.flops * (launches / _SLOWEST_CPU_FLOPS_PER_S if on_cpu else 1 / _SLOWEST_GPU_F64_FLOPS_PER_S)
        if self.checks.max_elements_to_check == 0:
            work_s += case.flops / _HOST_REFERENCE_FLOPS_PER_S
        # Each repeat gets a second, whatever its size.
        return defaults.TIMEOUT_S + work_s + self.checks.repeat + (self.timing.budget_s if self.timing else 0)
