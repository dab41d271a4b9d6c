"""A run cut down to what a comparison needs. A plan carries its baseline in this form, so a replay needs no other run."""

import math

from farm.model.attempt import Timing, Verdict
from farm.model.base import Frozen
from farm.model.comparison import Likeness
from farm.model.fleet import Device

# The standard error of a median is about this many interquartile ranges over the root of the count.
_ERROR_PER_SPREAD = 0.93
_SPREAD_OF_FEW = 0.1  # assumed where there are too few samples to show one


class Measure(Frozen):
    """One attempt's timing."""

    device: str
    time_s: float
    error: float  # relative, as its own samples show it; that is only part of the noise between runs
    yardstick_s: float | None = None

    @classmethod
    def of(cls, timing: Timing, device: str) -> "Measure":
        count = len(timing.samples_s)
        spread = _SPREAD_OF_FEW if timing.spread is None else timing.spread
        return cls(
            device=device,
            time_s=max(timing.median_s, 1e-12),
            error=_ERROR_PER_SPREAD * (max(spread, _SPREAD_OF_FEW / 2) if count < 4 else spread) / math.sqrt(count),
            yardstick_s=timing.yardstick_s,
        )


class Reading(Frozen):
    """One (case, arch, kernel)."""

    case_id: str
    name: str
    label: str
    suites: tuple[str, ...]
    dtype: str
    arch: str
    kernel: str
    verdict: Verdict
    reason: str | None = None
    fell_back: str | None = None
    likeness: Likeness | None = None
    measures: tuple[Measure, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.arch, self.kernel, self.case_id


class Readings(Frozen):
    run_id: str
    simulated: bool
    devices: tuple[Device, ...]
    results: tuple[Reading, ...]
