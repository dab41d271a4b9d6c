"""Defines what the scheduler can decide. `run.session` sends some decisions to the pool and journals the others."""

import math
from dataclasses import dataclass
from typing import Literal

from farm.record.attempt import Purpose
from farm.record.events import (
    CaseAbandoned,
    CasesLeftOut,
    DeviceBlamed,
    Explained,
    Hunted,
    Notice,
    Stopped,
    Tried,
    VerdictReached,
)
from farm.record.plan import PlannedCase


@dataclass(frozen=True, slots=True)
class Assignment:
    """An assignment asks one device to run one case with each of these kernels in turn."""

    planned: PlannedCase
    kernels: tuple[str, ...]
    round: int = 0  # the round of a soak; each round has inputs of its own
    is_replay: bool = False
    in_new_process: bool = False
    is_retiming: bool = False
    is_for_a_cliff: bool = False
    beside_the_plan: Literal["experiment", "hunt"] | None = None
    seed: int | None = None  # replaces the run's
    max_deadline_s: float = math.inf

    @property
    def is_ordinary(self) -> bool:
        return self.purpose == "planned"

    @property
    def purpose(self) -> Purpose:
        if self.is_retiming:
            return "cliff" if self.is_for_a_cliff else "retiming"
        return self.beside_the_plan or ("replay" if self.is_replay else "planned")


@dataclass(frozen=True, slots=True)
class Assign:
    """The device runs its assignments in the order that it gets them. After a failure it drops those that wait."""

    slot: int
    assignment: Assignment
    # The failures counted on this slot so far. With it, the device can drop what was sent before its latest failure.
    failures_seen: int = 0


@dataclass(frozen=True)
class Dismiss:
    """The device gets no more work in this run."""

    slot: int
    reason: str


@dataclass(frozen=True)
class ArchDone:
    """The arch has no more work, so the pool can release its devices."""

    arch: str


ForThePool = Assign | Dismiss | ArchDone
ForTheJournal = CaseAbandoned | CasesLeftOut | DeviceBlamed | Explained | Hunted | Notice | Tried
Decision = ForThePool | ForTheJournal | Stopped | VerdictReached
