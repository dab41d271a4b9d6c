"""Defines the result of comparing two runs.

`farm compare --json` prints a `Comparison`, and a run that has a baseline or several builds holds one in its summary.
"""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from farm.base.errors import ExitCode
from farm.base.frozen import Frozen
from farm.base.text import title_of
from farm.record.attempt import Verdict


class Change(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    UNCLEAR = "unclear"
    BROKEN = "broken"
    FIXED = "fixed"
    MISSING = "missing"
    NEW = "new"
    INCOMPARABLE = "incomparable"


# People read this instead of `broken` if a case passed before and a known bug excuses it now. The JSON keeps `broken`.
NOW_KNOWN = "now a known bug"


class CaseChange(Frozen):
    """Says how one (case, arch, kernel) changed from the base run to the new one."""

    case_id: str
    name: str
    label: str
    suites: tuple[str, ...]
    dtype: str
    arch: str
    kernel: str
    change: Change
    is_regression: bool = False  # slower, broken, or it ran before and no longer can
    reason: str | None = None  # for `unclear`, what would settle it
    base_verdict: Verdict | None = None
    new_verdict: Verdict | None = None
    base_time_s: float | None = None
    new_time_s: float | None = None
    ratio: float | None = None  # new time over base time: above 1 is slower
    interval: tuple[float, float] | None = None
    measurements: int = 0  # in the new run; more than one if the case seemed slower and was measured again
    calls: int | None = None  # how often the workload that it came from calls it
    bits_changed: bool | None = None  # between builds that are both right; None where that is not known
    # These two are set only if the library chose other kernels.
    base_device_kernels: tuple[str, ...] = ()
    new_device_kernels: tuple[str, ...] = ()
    counters: dict[str, tuple[float, float]] = Field(default_factory=dict)  # those that moved: before and after

    @property
    def allows_for_load(self) -> bool:
        """Return whether the ratio visibly differs from that of the two times, because a CPU was busier in one run."""
        if not (self.ratio and self.base_time_s and self.new_time_s):
            return False
        return abs(self.ratio * self.base_time_s / self.new_time_s - 1) > 0.02

    @property
    def is_now_known(self) -> bool:
        return self.change == Change.BROKEN and self.new_verdict == Verdict.KNOWN

    @property
    def change_text(self) -> str:
        return NOW_KNOWN if self.is_now_known else self.change.value

    @property
    def title(self) -> str:
        return title_of(self.name, self.label)


class GroupChange(Frozen):
    """Holds the geometric mean of the time ratios in one suite, or of one dtype."""

    by: Literal["suite", "dtype"]
    name: str
    arch: str
    kernel: str
    cases: int
    ratio: float


class Mover(Frozen):
    """Says how much one case added to a workload's time, before and after."""

    case_id: str
    title: str
    change: Change
    calls: int
    base_s: float
    new_s: float


class Total(Frozen):
    """Sums up all the compared times of one kernel on one arch."""

    arch: str
    kernel: str
    cases: int
    mean_ratio: float  # geometric
    is_weighted: bool  # whether the cases count as often as their `calls` say, or else once each
    calls: int
    calls_uncompared: int  # the calls of cases that have no ratio, which the times leave out
    base_s: float
    new_s: float
    ratio: float
    unclear_share: float = 0.0  # the share of `base_s` in `unclear` cases, whose ratios may be noise
    movers: tuple[Mover, ...]  # the cases that account for most of the difference, largest first


class EnvironmentChange(Frozen):
    arch: str
    key: str  # "model", "torch", "HIPBLASLT_LOG_MASK", ...
    base: str | None
    new: str | None
    kernel: str | None = None  # set for a library, or for a setting of a build

    @model_serializer(mode="wrap")
    def _without_an_unset_kernel(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key != "kernel" or value}


class Comparison(Frozen):
    base_run_id: str
    new_run_id: str
    base_build: str | None = None  # set if a run's later builds were compared with this, its first
    exit_code: ExitCode
    threshold_percent: float
    counts: dict[Change, int]
    means: tuple[GroupChange, ...] = ()
    totals: tuple[Total, ...] = ()
    environment: tuple[EnvironmentChange, ...] = ()
    notices: tuple[str, ...] = ()
    results: tuple[CaseChange, ...]

    @property
    def base_name(self) -> str:
        return f"build {self.base_build}" if self.base_build else self.base_run_id

    @property
    def counts_for_people(self) -> dict[str, int]:
        """Return the counts that are not 0, with the cases that are now known bugs taken out of `broken`."""
        known = sum(result.is_now_known for result in self.results)
        counts: dict[str, int] = {}
        for change, count in self.counts.items():
            counts |= {change: count - known, NOW_KNOWN: known} if change == Change.BROKEN else {change: count}
        return {word: count for word, count in counts.items() if count}

    @property
    def regressions(self) -> list[CaseChange]:
        return [result for result in self.results if result.is_regression]
