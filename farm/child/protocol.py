"""Defines the messages between a supervisor and its child. Each is one line of JSON, and none is stored."""

from typing import Annotated, Literal

from pydantic import Field

from farm.base import defaults
from farm.base.frozen import Frozen
from farm.base.version import VERSION
from farm.gemm.case import Case
from farm.gemm.hints import NO_HINTS, Hints
from farm.kernels.spec import KernelSpec
from farm.record.attempt import Outcome, Purpose
from farm.record.fleet import Device, DeviceRequest
from farm.record.libraries import Library
from farm.record.settings import Settings


class Hello(Frozen):
    """The supervisor sends this first. Each later line is a `Batch`, or is empty to give a paused child its turn."""

    farm_version: str = VERSION  # a build's own Python may have another version of farm
    request: DeviceRequest
    kernel: KernelSpec
    settings: Settings
    may_profile: bool  # false once the GPU's profiler has failed
    shares_device: bool  # whether other kernels' children use the same device
    scratch_folder: str  # the supervisor removes it, since a child may die at any time


class Task(Frozen):
    """A task is one case for a device to run. It passes unchanged from the session through a supervisor to a child."""

    case: Case
    kernels: tuple[str, ...] = ()
    deadline_s: float = defaults.TIMEOUT_S  # for each kernel
    purpose: Purpose = "planned"
    round: int = 0  # which round of a soak this is
    seed: int | None = None  # replaces the run's
    in_new_process: bool = False
    hints: Hints = NO_HINTS


class Batch(Frozen):
    """A child runs a batch's tasks in order. It drops the rest after a failure, or if it needs a restart."""

    # The child numbers its replies from this, so that one case can never be given another's answer.
    first_number: int
    tasks: tuple[Task, ...]
    may_profile: bool = True
    takes_turns: bool = False  # whether the child takes turns with other kernels while it is timed


class Ready(Frozen):
    reply: Literal["ready"] = "ready"
    device: Device


class Refused(Frozen):
    """The child sends this if it cannot serve: its device is wrong or broken, its farm differs, or it lacks a tool."""

    reply: Literal["refused"] = "refused"
    reason: str


class Loaded(Frozen):
    """The child sends this after `Ready`, once it has loaded the kernel or has failed to."""

    reply: Literal["loaded"] = "loaded"
    failure: Outcome | None = None


class Paused(Frozen):
    """The child sends this when it has checked its case, or had a turn at timing it. An empty line lets it go on."""

    reply: Literal["paused"] = "paused"
    task: int


# In the "profiler" step, the profiler is starting or stopping and the kernel is not running. In the "launch" step, the
# kernel is running under the profiler.
ProfilingStep = Literal["profiler", "launch"]


class Profiling(Frozen):
    """The child announces each step with the GPU's profiler, so that a crash or a hang is charged to its cause."""

    reply: Literal["profiling"] = "profiling"
    step: ProfilingStep | None


class Compiling(Frozen):
    """The child announces when it starts and stops compiling. The case's deadline stands still in between."""

    reply: Literal["compiling"] = "compiling"
    is_on: bool


class Libraries(Frozen):
    """The child lists the library files under its kernel, before `Loaded` and whenever it has loaded more."""

    reply: Literal["libraries"] = "libraries"
    libraries: tuple[Library, ...]


class Done(Frozen):
    reply: Literal["done"] = "done"
    task: int
    outcome: Outcome
    needs_restart: bool = False
    duration_s: float = Field(default=0.0, ge=0, allow_inf_nan=False)  # a supervisor may read several answers at once


Reply = Annotated[
    Ready | Refused | Loaded | Paused | Profiling | Compiling | Libraries | Done, Field(discriminator="reply")
]
