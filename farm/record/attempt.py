"""Defines an attempt, which is one execution of a case by a kernel on a device. The journal stores every attempt."""

from collections.abc import Sequence
from enum import StrEnum
from statistics import median, quantiles
from typing import Literal

from farm.base.frozen import Frozen
from farm.record.fleet import EnvironmentShift
from farm.record.validation import ValidationReport


class Verdict(StrEnum):
    PASSED = "passed"
    MISMATCH = "mismatch"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    ERROR = "error"
    SLOW = "slow"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not_run"

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES

    @property
    def has_run(self) -> bool:
        return self not in _UNRUN


_FAILURES = frozenset((Verdict.MISMATCH, Verdict.CRASHED, Verdict.TIMEOUT, Verdict.ERROR, Verdict.SLOW))
_UNRUN = frozenset((Verdict.UNSUPPORTED, Verdict.NOT_RUN))


Purpose = Literal["planned", "replay", "retiming", "cliff", "experiment", "hunt"]
BESIDE_THE_PLAN = ("experiment", "hunt")  # their attempts never count in a run's results
StopReason = Literal["steady", "samples", "budget"]


class Telemetry(Frozen):
    """The device reported these readings just after it was timed. A reading that it did not give is None."""

    clock_mhz: float | None = None
    power_w: float | None = None
    temperature_c: float | None = None


class Timing(Frozen):
    samples_s: tuple[float, ...]  # each is the time of a block of launches, divided by their number
    launches_per_sample: int
    rotating_bytes: int
    rotating_mib: int | None = None  # set if the case's file asked for its own amount of rotation
    stopped_by: StopReason | None = None
    spread: float | None = None  # the samples' interquartile range, over their median
    host_s: float | None = None  # the time that the host takes to enqueue one launch on a GPU
    launch_bound: bool = False  # the device waited for the host, so this is the host's speed
    # A short case on a GPU: the host got a head start if it needed one. Such a time is never compared with one without.
    queued_ahead: bool = False
    yardstick_s: float | None = None  # on a CPU: the time of a fixed piece of other work, between the samples
    starved: bool = False  # on a CPU: its threads kept waiting for cores that other processes had
    graph_s: float | None = None  # the time per launch in a replayed graph; never mixed with `samples_s`
    telemetry: Telemetry | None = None
    turns_s: tuple[float, ...] | None = None  # when builds are compared: the median sample of each turn
    counters: dict[str, float] | None = None  # with `--counters` on a CPU: each count, for one launch

    @property
    def median_s(self) -> float:
        return median(self.samples_s)


def spread_of(samples_s: Sequence[float]) -> float | None:
    """Return the interquartile range over the median, or None if there are under four samples or the median is 0."""
    if len(samples_s) < 4:
        return None
    lower, middle, upper = quantiles(samples_s, method="inclusive")
    return (upper - lower) / middle if middle else None


class Trace(Frozen):
    """A trace records what really ran, as far as farm can see."""

    device_kernels: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # This says why another library did the work, not the path's own. Such a case does not count as coverage of the
    # path.
    fell_back: str | None = None


class Fingerprint(Frozen):
    """This holds checksums of an attempt's inputs and of its first output."""

    inputs: int
    output: int


class Outcome(Frozen):
    """An outcome is the result of an attempt. The child reports it, or the supervisor does if the child died."""

    verdict: Verdict
    reason: str | None = None
    composed: bool = False
    emulated: bool = False  # farm's own code stood in for a call that PyTorch lacks on a CPU
    validation: ValidationReport | None = None
    timing: Timing | None = None
    trace: Trace | None = None
    fingerprint: Fingerprint | None = None  # set only when builds are compared
    log: str | None = None  # a traceback, or the end of the child's output


class Attempt(Frozen):
    case_id: str
    arch: str
    kernel: str
    device: str
    duration_s: float
    round: int = 0  # which round of a soak this is
    is_replay: bool = False  # whether it repeats a failure, to find what is to blame
    is_retiming: bool = False  # whether it times a case again, for a comparison with a baseline or another build
    is_for_a_cliff: bool = False  # whether it times a case again to confirm a cliff; comparisons leave it out
    environment: EnvironmentShift | None = None  # how its child differed from what the device last announced
    outcome: Outcome


def has_a_failure(attempts: Sequence[Attempt]) -> bool:
    for attempt in attempts:  # noqa: SIM110 - this is asked several times for each case, and `any` takes thrice as long
        if attempt.outcome.verdict in _FAILURES:
            return True
    return False
