"""Defines the digest that each run leaves for `farm history`, and the answer, which `farm history --json` prints."""

from datetime import datetime
from typing import Literal, NamedTuple

from farm.base.frozen import Frozen
from farm.base.text import title_of
from farm.base.version import HISTORY_FORMAT
from farm.record.attempt import Verdict
from farm.record.fleet import Device
from farm.record.likeness import Likeness
from farm.results.compare.types import EnvironmentChange

Culprit = Literal["machine", "software", "unknown"]

VERDICT_LETTERS = {
    Verdict.PASSED: "p",
    Verdict.MISMATCH: "m",
    Verdict.CRASHED: "c",
    Verdict.TIMEOUT: "t",
    Verdict.ERROR: "e",
    Verdict.SLOW: "s",
    Verdict.KNOWN: "k",
    Verdict.UNSUPPORTED: "u",
    Verdict.NOT_RUN: "-",
}


class RunLabel(Frozen):
    run_id: str
    started_at: datetime
    tag: str | None = None


class Subject(NamedTuple):
    """Names the case, arch and kernel that one result is about."""

    case_id: str
    arch: str
    kernel: str
    name: str
    label: str


class Gauges(NamedTuple):
    """Holds the medians of what a run read of one device's own state while it timed cases."""

    yardstick_s: float | None = None
    clock_mhz: float | None = None


class Measures(Frozen):
    """Holds a run's results by column. The columns are packed, so that reading them makes no object per result."""

    run: RunLabel
    simulated: bool
    suites: tuple[str, ...]
    devices: tuple[Device, ...]
    setups: tuple[tuple[str, Likeness], ...]  # each device and set of conditions under which a case was timed
    gauges: tuple[Gauges, ...] = ()  # one for each setup, or none if the run, or an older digest, has no readings
    verdicts: str  # one of VERDICT_LETTERS for each subject
    times_s: bytes  # little-endian float32; 0 if untimed
    setup_numbers: bytes  # little-endian uint32; each subject's index into `setups`


class Digest(NamedTuple):
    subjects: tuple[Subject, ...]
    measures: Measures


class Step(Frozen):
    """Describes a sudden change in a case's time, from one run to the next."""

    run: RunLabel  # the first run at the new level
    previous_run: RunLabel
    ratio: float  # time after over time before: above 1 is slower
    before_s: float
    after_s: float
    undone: bool  # a later step reversed this one, or this one reverses an earlier step
    environment: tuple[EnvironmentChange, ...]


class Trend(Frozen):
    """Sums up those timings of a case that were taken under the same conditions, and so can be compared."""

    likeness: dict[str, object]
    runs: int
    noise: float | None  # from run to run, as a fraction of the time; None with too few runs
    time_s: float  # the median of the latest runs
    baseline_time_s: float | None  # the time in the --baseline run, or else the median of the first runs
    ratio: float | None  # time_s over baseline_time_s, whether or not it is beyond the noise
    drift: float | None  # the part of that ratio that no step explains, if it is beyond the noise and the threshold
    steps: tuple[Step, ...]

    @property
    def lasting_steps(self) -> list[Step]:
        return [step for step in self.steps if not step.undone]


class Breakage(Frozen):
    """Describes a case that once passed, and now fails or can no longer run."""

    verdict: Verdict  # the verdict in `run`
    run: RunLabel  # the first run of the current streak of bad runs
    latest_verdict: Verdict
    latest_run: RunLabel
    previous_run: RunLabel  # the last run in which the case passed
    earlier_failures: int
    environment: tuple[EnvironmentChange, ...]


class Point(Frozen):
    """Holds one case's result in one run."""

    run: RunLabel
    verdict: Verdict
    time_s: float | None = None  # as measured
    device: str | None = None
    trend: int | None = None  # an index into the case's `trends`
    machine_was_slow: bool = False
    slowed_by: Culprit | None = None  # set if most cases became slow at once in this run, or just before it


class CaseHistory(Frozen):
    case_id: str
    name: str
    label: str
    arch: str
    kernel: str
    breakage: Breakage | None
    trends: tuple[Trend, ...]  # the most recently timed comes last
    points: tuple[Point, ...]  # filled only with --case

    @property
    def title(self) -> str:
        return title_of(self.name, self.label)


class SlowRun(Frozen):
    """Names a run in which most cases were slow at once, and which the search for steps and drift left out."""

    run: RunLabel
    arch: str
    ratio: float


class Slowdown(Frozen):
    """Describes consecutive runs in which most cases of one arch and kernel were slow at once."""

    run: RunLabel  # the first of them
    previous_run: RunLabel
    ended_in: RunLabel | None  # the first run that was back at the usual speed
    runs: int
    arch: str
    kernel: str
    ratio: float  # of the median case
    culprit: Culprit
    evidence: str
    environment: tuple[EnvironmentChange, ...]


class History(Frozen):
    format: int = HISTORY_FORMAT
    simulated: bool
    runs: tuple[RunLabel, ...]
    baseline: RunLabel | None
    threshold_percent: float
    cases: int  # how many (case, arch, kernel) triples were examined
    slow_runs: tuple[SlowRun, ...]
    slowdowns: tuple[Slowdown, ...] = ()  # oldest first
    skipped: dict[str, str]  # the reason for each folder that was skipped
    notices: tuple[str, ...]
    results: tuple[CaseHistory, ...]  # the cases that --case names, or else those that stepped, drifted or broke
