"""Holds the work source of `--budget`, which runs the most useful cases first, and only those that still fit.

What fits is decided as the run goes, since a device's speed is known only once it has run something. The other
cases go to the journal as `CasesLeftOut`.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime, timedelta

from farm.gemm.archs import CPU
from farm.gemm.case import Case
from farm.gemm.groups import GROUP_PATTERNS
from farm.record.events import CasesLeftOut, Event
from farm.record.fleet import Device
from farm.record.plan import PlannedCase
from farm.schedule.cases import EachCaseOnce
from farm.schedule.decisions import Assignment
from farm.schedule.source import ArchState

# The cases get this share of the budget. The rest is for the reports, and for retiming cases that seem slower.
_SHARE_FOR_CASES, _SHARE_WITH_A_BASELINE = 0.95, 0.8
# A whole attempt is assumed to run at this many flops per second, until a device has shown better.
_SLOW_CPU_RATE, _SLOW_GPU_RATE = 2e8, 1e12


class WithinBudget(EachCaseOnce):
    def __init__(self, state: ArchState) -> None:
        super().__init__(state)
        plan = self._plan
        share = _SHARE_WITH_A_BASELINE if plan.compares else _SHARE_FOR_CASES
        self._allowed = timedelta(seconds=share * (plan.request.budget or 0))
        self._ends_at = None if state.resumed_after else plan.started_at + self._allowed
        self._least_rate = _SLOW_CPU_RATE if self._arch == CPU or plan.simulated else _SLOW_GPU_RATE
        # Timing takes most of a small case's attempt, so timed and untimed cases are modelled apart.
        self._rates: dict[tuple[Hashable, bool], float] = {}  # the best flops per second seen, by kind of case
        self._overheads_s: dict[bool, float] = {}
        self._has_begun = False
        self._left_out: list[str] = []

    def _in_order(self, assignments: list[Assignment]) -> list[Assignment]:
        """Put recent failures first, then the cheapest case with each trait, then the second cheapest, and so on."""
        seen: Counter[Hashable] = Counter()
        ranked = []
        for assignment in sorted(assignments, key=lambda one: one.planned.case.flops):
            # An untimed case says nothing about speed, so it cannot take the turn of a timed one.
            traits = [(assignment.planned.hints.timed, trait) for trait in _traits(assignment.planned)]
            ranked.append((not assignment.planned.failed_recently, min(seen[one] for one in traits), assignment))
            seen.update(traits)
        return [assignment for *_, assignment in sorted(ranked, key=lambda one: one[:2])]

    def take(self, device: Device, now: datetime) -> Assignment | None:
        self._ends_at = self._ends_at or now + self._allowed
        while assignment := super().take(device, now):
            # A gate that ran nothing would say nothing, so the first case runs whatever the budget.
            # Nor may the budget excuse a case that was running when a device was lost.
            is_owed = not self._has_begun or assignment.planned.case.case_id in self._were_lost
            if is_owed or self._expected_s(assignment) <= (self._ends_at - now).total_seconds():
                self._has_begun = True
                return assignment
            self._left_out.append(assignment.planned.case.case_id)
        return None

    def take_ahead(self, queued: Sequence[Assignment]) -> None:
        return None  # whether a case fits depends on when it would start

    def observe(self, event: Event, answered: Assignment | None) -> tuple[()]:
        if answered and event.event == "attempted":
            duration_s = sum(attempt.duration_s for attempt in event.attempts)
            case, each_s = answered.planned.case, max(duration_s / len(answered.kernels), 1e-6)
            timed = answered.planned.hints.timed
            self._overheads_s[timed] = min(self._overheads_s.get(timed, each_s), each_s)
            rate = self._rates.get((_kind(case), timed), self._least_rate)
            self._rates[_kind(case), timed] = max(rate, case.flops / each_s)
        return super().observe(event, answered)

    def review(self, now: datetime, *, has_turn: bool) -> list[CasesLeftOut]:
        case_ids, self._left_out = tuple(self._left_out), []
        return [CasesLeftOut(arch=self._arch, case_ids=case_ids)] if case_ids else []

    def _expected_s(self, assignment: Assignment) -> float:
        planned = assignment.planned
        if planned.failed_recently:
            return 0
        timed = planned.hints.timed
        work_s = planned.case.flops / self._rates.get((_kind(planned.case), timed), self._least_rate)
        modelled_s = work_s + self._overheads_s.get(timed, 0)
        return len(assignment.kernels) * (planned.expected_s or modelled_s)


def _kind(case: Case) -> Hashable:
    """Return what decides the call that runs a case, and so its speed. int8 weights share no code with an int8 GEMM."""
    return case.dtype, case.has_weights, case.has_block_scales, case.groups > 1 and case.group_axis


def _traits(planned: PlannedCase) -> Iterator[Hashable]:
    """Yield the case's suites, and each feature that can send a library down another path, paired with its kind."""
    case = planned.case
    yield from planned.suites
    kind, sizes = (_kind(case), case.b_dtype, case.out_dtype), (case.m, case.n, case.k)
    for trait in (
        case.trans,
        (case.alpha != 1, case.beta != 0),
        (case.bias, case.activation, case.scale),
        ("batched", case.batch > 1),
        ("padded", case.ldd > case.m or case.lda > case.a_layout.rows or case.ldb > case.b_layout.rows),
        (case.init, case.accumulate),
        ("scale_block", case.scale_block),
        ("groups", case.group_sizes if case.group_sizes in GROUP_PATTERNS else "listed"),
        *((name, size.bit_length() // 2, size % 16 == 0) for name, size in zip("mnk", sizes, strict=True)),
    ):
        yield kind, trait
