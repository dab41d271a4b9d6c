"""Defines the plan: all that a run was asked to do. `run.submission` builds it, and it is the journal's first line.

A plan can be read without any suite file. It never changes; the ledger tracks the cases that are dropped.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

from farm.base.frozen import Frozen
from farm.base.version import JOURNAL_FORMAT, VERSION
from farm.gemm.case import Case
from farm.gemm.hints import NO_HINTS, Hints
from farm.kernels.spec import KernelSpec
from farm.record.explanation import FoundCase
from farm.record.known_bugs import KnownBug
from farm.record.naming import labelled_if_unnamed
from farm.record.readings import Key, Readings
from farm.record.request import Request
from farm.record.settings import Settings


# A plan may have a million of these, and as models they would take three times the memory.
@labelled_if_unnamed
@dataclass(frozen=True, slots=True)
class PlannedCase:
    name: str
    case: Case
    source: str  # file:line
    suites: tuple[str, ...]  # every suite that has it, directly or through an include
    unsupported: dict[str, str] = field(default_factory=dict)  # by kernel, why it cannot run the case
    round: int = 0  # in a rerun, the round of the soak in which the case failed
    hints: Hints = NO_HINTS
    # These two come from earlier runs.
    failed_recently: bool = False  # set only in a run with --budget
    expected_s: float | None = None  # how long one attempt took

    def model_copy(self, *, update: Mapping[str, Any]) -> Self:
        """Return a copy with these changes, as for every other record."""
        return replace(self, **update)


class ArchPlan(Frozen):
    arch: str  # this is a family's name if none of its members was there
    cases: tuple[PlannedCase, ...]
    devices: int = 0  # how many the fleet had when the run began


class Plan(Frozen):
    event: Literal["plan"] = "plan"
    format: int = JOURNAL_FORMAT
    # These come early in the line, so that `latest` finds them without reading the cases.
    run_id: str
    started_at: datetime
    farm_version: str = VERSION
    simulated: bool
    request: Request  # the flags, which a resume or a rerun uses again
    known_bugs: tuple[KnownBug, ...] = ()
    suites: tuple[str, ...]  # the names of the suites that were asked for
    kernels: tuple[KernelSpec, ...]
    settings: Settings
    archs: tuple[ArchPlan, ...]
    baseline: Readings | None = None
    found_earlier: tuple[FoundCase, ...] = ()  # a hunt runs these first

    def kernels_to_run(self, planned: PlannedCase) -> tuple[str, ...]:
        return tuple(kernel.name for kernel in self.kernels if kernel.name not in planned.unsupported)

    @property
    def rivals(self) -> list[tuple[KernelSpec, KernelSpec]]:
        """Return each pair of kernels to compare: one under the first build, and the same under a later one."""
        firsts: dict[str, KernelSpec] = {}
        pairs = ((firsts.setdefault(one.bare_name, one), one) for one in self.kernels if one.build.name)
        return [(first, later) for first, later in pairs if first is not later]

    @property
    def compares(self) -> bool:
        """Return whether the run's results are compared with something: a baseline, or its own first build."""
        return self.baseline is not None or self.settings.compares_builds

    def case_keys(self) -> set[Key]:
        return {
            (arch.arch, kernel.name, planned.case.case_id)
            for arch in self.archs
            for planned in arch.cases
            for kernel in self.kernels
        }

    def case_by_id(self, case_id: str) -> Case:
        return next(planned.case for arch in self.archs for planned in arch.cases if planned.case.case_id == case_id)
