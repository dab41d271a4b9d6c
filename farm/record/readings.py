"""Defines readings: a run cut down to what a comparison needs. `results.compare` builds and compares them.

A plan holds its baseline in this form, so that the journal needs no other run's folder.
"""

import math
from collections.abc import Collection

from pydantic import Field

from farm.base.frozen import Frozen
from farm.record.acceptance import Acceptance
from farm.record.attempt import Timing, Verdict, spread_of
from farm.record.fleet import Device
from farm.record.libraries import LoadedLibraries
from farm.record.likeness import Likeness

Key = tuple[str, str, str]  # arch, kernel, case id

# The standard error of a median is about this many interquartile ranges over the root of the count.
_ERROR_PER_SPREAD = 0.93
# This spread is assumed when there are too few samples to show one. Such samples are long, and so fairly steady.
_SPREAD_OF_FEW = 0.03
# On a CPU, any more spread than this comes from other load, which the yardstick accounts for.
_SPREAD_UNDER_LOAD = 0.1


class Measure(Frozen):
    """A measure is one attempt's timing."""

    device: str
    time_s: float
    error: float  # the relative standard error of its own samples, which is only part of the noise between runs
    yardstick_s: float | None = None
    starved: bool = False
    counters: dict[str, float] | None = None

    @classmethod
    def of(cls, timing: Timing, device: str) -> "Measure":
        if (spread := spread_of(timing.samples_s)) is None:
            spread = _SPREAD_OF_FEW
        elif timing.yardstick_s:
            spread = min(spread, _SPREAD_UNDER_LOAD)
        return cls(
            device=device,
            time_s=max(timing.median_s, 1e-12),
            error=_ERROR_PER_SPREAD * spread / math.sqrt(len(timing.samples_s)),
            yardstick_s=timing.yardstick_s,
            starved=timing.starved,
            counters=timing.counters,
        )


class Reading(Frozen):
    """A reading holds the verdict and the timings of one (case, arch, kernel)."""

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
    duration_s: float = 0.0
    likeness: Likeness | None = None
    measures: tuple[Measure, ...] = ()
    calls: int | None = None
    device_kernels: tuple[str, ...] = ()

    @property
    def key(self) -> Key:
        return self.arch, self.kernel, self.case_id


class Readings(Frozen):
    run_id: str
    simulated: bool
    devices: tuple[Device, ...]
    results: tuple[Reading, ...]
    libraries: tuple[LoadedLibraries, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()  # newest first; only the baseline of `--baseline accepted` has any
    # The id of the run's own --baseline, against which it retimed the cases that seemed slower. It is not stored.
    baseline_run_id: str | None = Field(default=None, exclude=True)

    def only_of(self, suites: Collection[str], keys: Collection[Key]) -> "Readings":
        """Keep only what a run of these suites and cases needs as its baseline.

        If nothing matches, keep everything, so that the comparison can say why the runs have nothing in common.
        """
        places = {key[:2] for key in keys}
        results = tuple(
            one
            for one in self.results
            if one.key in keys or (one.key[:2] in places and any(suite in suites for suite in one.suites))
        )
        return self.model_copy(update={"results": results or self.results})
