"""Defines the summary that `replay` builds. summary.json holds it as it is, and every other report renders it."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import Field

from farm.base.errors import ExitCode, InputError
from farm.base.frozen import Frozen
from farm.base.text import time_text, title_of
from farm.base.version import SUMMARY_FORMAT
from farm.gemm.case import Case
from farm.record.acceptance import Acceptance
from farm.record.attempt import Fingerprint, Timing, Trace, Verdict
from farm.record.blame import Blame
from farm.record.explanation import HuntCounts
from farm.record.fleet import Device
from farm.record.libraries import Library
from farm.record.request import Request
from farm.record.settings import Settings
from farm.record.validation import ValidationReport
from farm.results.compare.types import Comparison

Counts = dict[Verdict, int]
DeviceVerdict = Literal["good", "wrong", "slow", "incomplete", "unclear"]


class DeviceCounts(Frozen):
    failed: int
    passed: int


class Result(Frozen):
    """A result is the verdict on one (case, arch, kernel)."""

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
    # The next seven fields are set only for a failure.
    blame: Blame | None = None
    blame_reason: str | None = None
    culprit: str | None = None  # the id of the device, or the name of the host
    attempts: dict[str, DeviceCounts] = Field(default_factory=dict)  # by device, the counts behind the blame
    intermittent: bool = False
    known_bug: str | None = None  # the bug's link
    finding: int | None = None  # the number of the finding that explains it
    round: int = 0
    composed: bool = False
    emulated: bool = False
    time_s: float | None = None
    tflops: float | None = None
    gbps: float | None = None
    roofline_share: float | None = None  # its share of the speed that a known model's peaks allow this case
    calls: int | None = None  # how often the logged workload that it came from called it
    duration_s: float = 0.0
    validation: ValidationReport | None = None
    timing: Timing | None = None
    trace: Trace | None = None
    fingerprint: Fingerprint | None = None
    # For a mismatch in a run of several kernels, this says which agree with it, and which with the reference.
    agreement: str | None = None
    log: str | None = None

    @property
    def covers_its_path(self) -> bool:
        return self.verdict.has_run and not (self.trace and self.trace.fell_back)

    @property
    def details(self) -> str | None:
        """Return a failure's validation report or, if it has none, its log."""
        return str(self.validation) if self.validation is not None and not self.validation.passed else self.log

    @property
    def title(self) -> str:
        return title_of(self.name, self.label)


class SuiteCounts(Frozen):
    """This counts one suite's verdicts on one arch with one kernel."""

    suite: str
    arch: str
    kernel: str
    counts: Counts


class PathCoverage(Frozen):
    """This says what one kernel really ran on one arch."""

    arch: str
    kernel: str
    covered: int  # how many cases ran without falling back to another library
    fell_back: dict[str, int]  # how many cases fell back, by reason
    # The geometric mean of its speed over the first kernel's, on the cases that both covered and timed.
    relative_speed: float | None = None
    cases_compared: int = 0
    versions: dict[str, list[str]] = Field(default_factory=dict)  # by library, each version that it ran under
    libraries: tuple[Library, ...] = ()  # the files that it loaded


class FailureGroup(Frozen):
    """A group holds failures that probably have one cause."""

    size: int
    symptom: str
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]
    arch: str
    kernel: str
    blame: Blame
    culprit: str | None
    smallest_case_id: str


class Finding(Frozen):
    """A finding is one bug: the failures that it explains, its smallest case, its trigger and its likely cause."""

    number: int  # from 1, in the order of `Summary.findings`
    kernel: str
    archs: tuple[str, ...]  # the first is where `smallest` was found
    case_ids: tuple[str, ...]  # of planned and of hunted cases
    hunted: int = 0  # how many of those the hunt drew
    smallest: dict[str, Any]  # as `farm cases` prints it
    trigger: str
    cause: str | None
    repro: str | None = None  # a script, by its path within the run folder
    known_bug: str  # an item for the `bugs` of a known-bug file, in YAML
    result: Result  # how the smallest case failed
    seed: int  # of that attempt's inputs
    failed: int = 1  # in how many of its tries it did
    tries: int = 1
    experiments: int = 0
    is_complete: bool = False  # false if the search was cut short
    came_back: bool = True  # false if the case did not fail again by itself; it then has no script

    @property
    def smallest_case(self) -> Case:
        """Return the case with the id that it had. A listing does not say how MX inputs were spelt, but the id does."""
        case = Case(**{name: value for name, value in self.smallest.items() if name not in ("case_id", "name")})
        spellings = (case.vary(spelt_e4m3=one) for one in get_args(Case.model_fields["spelt_e4m3"].annotation))
        return next((one for one in spellings if one.case_id == self.result.case_id), case)


class HuntPath(HuntCounts):
    """This counts one kernel's hunted cases on one arch."""

    arch: str
    kernel: str
    skipped: int  # candidates that no kernel can run there, or that the steering passed over
    duration_s: float


class Hunt(Frozen):
    """This is the tally of `--hunt`. Its cases are in none of the summary's counts, results or comparisons."""

    seed: int
    tried: int
    passed: int
    failed: int
    known: int
    paths: tuple[HuntPath, ...]


class Qualification(Frozen):
    device: str
    arch: str
    model: str
    verdict: DeviceVerdict
    cases_run: int
    cases_failed: int  # the failures that point to this device, not to the software
    launches_checked: int
    relative_speed: float | None  # its speed over that of the others of its model, as a median over the cases

    @property
    def is_bad(self) -> bool:
        return self.verdict in ("wrong", "slow")


class CostlyCase(Frozen):
    case_id: str
    title: str
    calls: int
    total_s: float
    share: float  # of the workload's time
    roof_share: float | None = None  # its speed, as a share of the workload's `roof`
    gain_s: float | None = None  # the time that all its calls would save at that roof


class Workload(Frozen):
    """A workload adds up the cases that have `calls`, each as often as the program or the log called it."""

    arch: str
    kernel: str
    calls: int
    calls_untimed: int  # the calls of cases that have no time, which the total leaves out
    total_s: float
    costliest: tuple[CostlyCase, ...]
    # The roofline is drawn from a known model's peaks or, failing those, from the best rates that the run measured.
    roof: Literal["peaks", "measured"] = "measured"
    gain_s: float = 0.0  # the time that would be saved if every case ran at its roof
    most_to_gain: tuple[CostlyCase, ...] = ()  # the largest gain first


class LeftOut(Frozen):
    """This names a case that did not fit `--budget`."""

    case_id: str
    name: str
    label: str
    arch: str
    calls: int | None = None  # how often its workload calls it


class ClosePass(Frozen):
    """This names a pass that used much of what its error bound allows."""

    case_id: str
    title: str
    arch: str
    kernel: str
    allowance_used: float
    error_over_bound: float


class Cliff(Frozen):
    """A cliff is a case that takes much longer than a neighbour that is larger in one size, or has another layout."""

    arch: str
    kernel: str
    case_id: str
    title: str
    time_s: float
    differs_in: Literal["m", "n", "k", "trans"]
    neighbour_value: str
    neighbour_case_id: str
    neighbour_time_s: float
    ratio: float

    def __str__(self) -> str:
        times = f"{time_text(self.time_s)} against {time_text(self.neighbour_time_s)}"
        neighbour = f"{self.ratio:,.1f} times as long as with {self.differs_in}={self.neighbour_value}"
        return f"{self.title} takes {neighbour} ({times}), a cliff of {self.kernel} on {self.arch}"


class Summary(Frozen):
    format: int = SUMMARY_FORMAT
    run_id: str
    farm_version: str
    simulated: bool
    exit_code: ExitCode
    started_at: datetime
    finished_at: datetime
    duration_s: float  # without the pauses before a resume
    suites: tuple[str, ...]
    archs: tuple[str, ...]
    kernels: tuple[str, ...]
    settings: Settings
    request: Request | None = None  # the flags
    counts: Counts
    by_suite: tuple[SuiteCounts, ...]
    paths: tuple[PathCoverage, ...]
    failure_groups: tuple[FailureGroup, ...]  # largest first
    findings: tuple[Finding, ...] = ()  # the one with most failures first
    unexplained_groups: tuple[FailureGroup, ...] = ()  # these group only the failures that no finding explains
    hunt: Hunt | None = None
    qualification: tuple[Qualification, ...] | None  # set only by `farm qualify`
    # This says, by arch, why the run is incomplete: what it left unrun, or that it ran nothing.
    gaps: dict[str, str] = Field(default_factory=dict)
    caveats: tuple[str, ...] = ()  # what the run does not vouch for, although it may be green
    notices: tuple[str, ...] = ()
    closest_passes: tuple[ClosePass, ...] = ()  # closest first
    comparison: Comparison | None = None  # with the baseline, or of the later builds with the first
    cliffs: tuple[Cliff, ...] = ()  # deepest first on each arch; each is among the notices too
    workload: tuple[Workload, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()  # where the results of `--baseline accepted` come from, newest first
    devices: tuple[Device, ...]
    results: tuple[Result, ...]

    @property
    def passed(self) -> bool:
        return self.exit_code == ExitCode.PASSED

    def __bool__(self) -> bool:
        """Return whether the run passed, so that `assert farm.submit(...)` can fail."""
        return self.passed

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.verdict.is_failure]

    def finding_of(self, result: Result) -> Finding | None:
        """Return the finding that explains a result, if it is a failure and one does."""
        return next((one for one in self.findings if one.number == result.finding), None)

    def smallest_of(self, group: FailureGroup) -> Result:
        results = self.results_of(group.arch, group.kernel)
        return next(result for result in results if result.case_id == group.smallest_case_id)

    def results_for(self, wanted: str) -> list[Result]:
        """Return the results of the cases with this name or, if there are none, of those whose id starts with it."""
        found = [result for result in self.results if result.name == wanted]
        found = found or [result for result in self.results if wanted and result.case_id.startswith(wanted)]
        if not found:
            raise InputError(f"run {self.run_id} has no case with the name or id '{wanted}'")
        return found

    def results_of(self, arch: str, kernel: str) -> list[Result]:
        return [result for result in self.results if (result.arch, result.kernel) == (arch, kernel)]


def count_verdicts(results: Iterable[Result]) -> Counts:
    """Count the results by verdict. Every verdict is listed, so that a count of zero does not read as missing."""
    counts = Counter(result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in Verdict}
