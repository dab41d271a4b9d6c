"""Defines the events that a run consists of.

The pool, the scheduler and the session produce them, and the journal records them. The scheduler, the progress
displays and the summary each follow them. A *slot* is a pool's number for one device, valid for one session.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from farm.base.frozen import Frozen
from farm.gemm.case import Case
from farm.record.attempt import Attempt, has_a_failure
from farm.record.explanation import Explanation, HuntState
from farm.record.fleet import Device
from farm.record.libraries import Library


class _Event(Frozen):
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def stamp(self, at: datetime) -> None:
        """Set the time in place, which saves a copy of every result. Only whoever first receives the event may."""
        self.__dict__["at"] = at


class DeviceReady(_Event):
    event: Literal["device_ready"] = "device_ready"
    slot: int
    device: Device


class DeviceLost(_Event):
    """A device, or its node, is gone or could not start. That is no fault of the case it had."""

    event: Literal["device_lost"] = "device_lost"
    slot: int
    arch: str
    where: str
    reason: str


class DevicesSettled(_Event):
    """Every device that an arch can count on for now has started, or has failed to."""

    event: Literal["devices_settled"] = "devices_settled"
    arch: str


class DeviceBlamed(_Event):
    """A device, or every device of a host, gives wrong answers where others do not."""

    event: Literal["device_blamed"] = "device_blamed"
    arch: str
    host: str
    device: str | None = None
    case_id: str  # the case whose replays showed it
    reason: str

    def covers(self, device: Device) -> bool:
        return device.id == self.device if self.device else (device.host, device.arch) == (self.host, self.arch)


class Attempted(_Event):
    """A device has run one case, with each kernel in turn."""

    event: Literal["attempted"] = "attempted"
    slot: int
    attempts: tuple[Attempt, ...] = Field(min_length=1)

    @property
    def has_a_failure(self) -> bool:
        return has_a_failure(self.attempts)


class KernelLoaded(_Event):
    """A kernel's child has loaded these library files, which no earlier child of the kernel on this device had."""

    event: Literal["kernel_loaded"] = "kernel_loaded"
    arch: str
    kernel: str
    device: str
    libraries: tuple[Library, ...]


class CrashedBetweenCases(_Event):
    """A child died after it had answered. That is charged to the last case it ran, as one more attempt."""

    event: Literal["crashed_between_cases"] = "crashed_between_cases"
    attempt: Attempt


class LineLost(_Event):
    """The journal's reader yields this in place of a line that it cannot read. It is never written."""

    event: Literal["line_lost"] = "line_lost"
    number: int


class ArchUnavailable(_Event):
    """An arch has no device, and none is on its way."""

    event: Literal["arch_unavailable"] = "arch_unavailable"
    arch: str
    reason: str


class CaseAbandoned(_Event):
    """Too many devices were lost while they had this case, so this session will not try it again."""

    event: Literal["case_abandoned"] = "case_abandoned"
    arch: str
    case_id: str
    reason: str


class Experimented(_Event):
    """A device has run a case that is not the plan's. This is never written: `Tried` keeps what matters of it."""

    event: Literal["experimented"] = "experimented"
    slot: int
    case: Case
    attempts: tuple[Attempt, ...] = Field(min_length=1)
    is_late: bool = False  # the child died after it had answered for this case, so this answers no assignment

    @property
    def has_a_failure(self) -> bool:
        return has_a_failure(self.attempts)


class Tried(_Event):
    """This records an experiment on a failure, or a failure of the hunt. It stays out of the run's results."""

    event: Literal["tried"] = "tried"
    case: Case
    attempt: Attempt
    is_hunted: bool = False
    is_timed: bool = False
    is_alone: bool = False  # it was the first case of a new child
    seed: int | None = None  # set if its inputs were drawn with another seed than the run's


class Explained(_Event):
    event: Literal["explained"] = "explained"
    explanation: Explanation


class Hunted(_Event):
    event: Literal["hunted"] = "hunted"
    arch: str
    state: HuntState


class VerdictReached(_Event):
    """All that can change the exit code has run. The run goes on only to explain its failures."""

    event: Literal["verdict_reached"] = "verdict_reached"


class CasesLeftOut(_Event):
    """These cases do not fit the run's budget, and are no longer part of its plan."""

    event: Literal["cases_left_out"] = "cases_left_out"
    arch: str
    case_ids: tuple[str, ...]


class Notice(_Event):
    event: Literal["notice"] = "notice"
    message: str


class Stopped(_Event):
    """The run ends here, whatever is left."""

    event: Literal["stopped"] = "stopped"
    reason: str
    by_signal: bool = False


class Resumed(_Event):
    event: Literal["resumed"] = "resumed"


class Finished(_Event):
    event: Literal["finished"] = "finished"


Event = Annotated[
    DeviceReady
    | DeviceLost
    | DevicesSettled
    | DeviceBlamed
    | Resumed
    | Attempted
    | KernelLoaded
    | CrashedBetweenCases
    | LineLost
    | ArchUnavailable
    | CaseAbandoned
    | Experimented
    | Tried
    | Explained
    | Hunted
    | VerdictReached
    | CasesLeftOut
    | Notice
    | Stopped
    | Finished,
    Field(discriminator="event"),
]
