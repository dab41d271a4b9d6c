"""The summary: what a run adds up to. summary.json is this type, and every other report renders it."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from farm.model.attempt import Timing, Verdict
from farm.model.base import Frozen
from farm.model.errors import ExitCode
from farm.model.fleet import Device
from farm.model.settings import Settings
from farm.model.validation import ValidationReport
from farm.model.version import SUMMARY_FORMAT

Counts = dict[Verdict, int]


class Result(Frozen):
    """The verdict on one (case, arch, kernel)."""

    case_id: str
    name: str
    label: str
    case: dict[str, Any]
    source: str
    suites: tuple[str, ...]
    arch: str
    kernel: str
    simulated: bool
    verdict: Verdict
    device: str | None = None
    reason: str | None = None
    blame: Literal["software", "device", "host", "unknown"] | None = None
    composed: bool = False
    time_s: float | None = None
    tflops: float | None = None
    duration_s: float = 0.0
    validation: ValidationReport | None = None
    timing: Timing | None = None
    log: str | None = None

    @property
    def title(self) -> str:
        return self.label if self.name == self.label else f"{self.name}: {self.label}"


class Tally(Frozen):
    """One suite's results on one arch with one kernel."""

    suite: str
    arch: str
    kernel: str
    counts: Counts


class Summary(Frozen):
    format: int = SUMMARY_FORMAT
    run_id: str
    farm_version: str
    simulated: bool
    exit_code: ExitCode
    started_at: datetime
    finished_at: datetime
    suites: tuple[str, ...]
    archs: tuple[str, ...]
    kernels: tuple[str, ...]
    settings: Settings
    counts: Counts
    by_suite: tuple[Tally, ...]
    # Why the run is incomplete, by arch: what it left unrun, or that it ran nothing.
    gaps: dict[str, str] = Field(default_factory=dict)
    notices: tuple[str, ...] = ()
    devices: tuple[Device, ...]
    results: tuple[Result, ...]

    @property
    def duration_s(self) -> float:
        return max(0.0, (self.finished_at - self.started_at).total_seconds())

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.verdict.is_failure]

    def results_of(self, arch: str, kernel: str) -> list[Result]:
        return [result for result in self.results if (result.arch, result.kernel) == (arch, kernel)]


def count_verdicts(results: Iterable[Result]) -> Counts:
    """Every verdict is there, so that a count that fell to zero reads as 0, not as missing."""
    counts = Counter(result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in Verdict}
