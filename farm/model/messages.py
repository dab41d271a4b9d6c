"""What a supervisor and its child say to each other, one JSON line at a time. Never stored."""

from typing import Annotated, Literal

from pydantic import Field

from farm.model.attempt import Outcome
from farm.model.base import Frozen
from farm.model.case import Case
from farm.model.fleet import Device, DeviceRequest
from farm.model.hints import NO_HINTS, Hints
from farm.model.settings import KernelSpec, Settings


class Hello(Frozen):
    """The supervisor's first line. Each later one is a task."""

    request: DeviceRequest
    kernel: KernelSpec
    settings: Settings
    shares_device: bool  # with other kernels' children
    scratch_folder: str  # the supervisor removes it, since a child may die at any time


class Task(Frozen):
    case: Case
    round: int = 0
    hints: Hints = NO_HINTS
    takes_turns: bool = False  # with other kernels, as it is timed


class Ready(Frozen):
    reply: Literal["ready"] = "ready"
    device: Device


class Refused(Frozen):
    """The device is not the one requested, or does not work."""

    reply: Literal["refused"] = "refused"
    reason: str


class Loaded(Frozen):
    """Follows `Ready`: the kernel's own module has been imported, or has failed to be."""

    reply: Literal["loaded"] = "loaded"
    failure: Outcome | None = None


class Paused(Frozen):
    """It has checked its case, or had a turn at timing it. An empty line lets it go on."""

    reply: Literal["paused"] = "paused"


class Done(Frozen):
    reply: Literal["done"] = "done"
    outcome: Outcome
    needs_restart: bool = False


Reply = Annotated[Ready | Refused | Loaded | Paused | Done, Field(discriminator="reply")]
