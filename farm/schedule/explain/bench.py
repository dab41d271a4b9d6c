"""Tells the search what it needs to know about the run: what can run on the arch, what is known, and what passed."""

from collections import defaultdict
from functools import cached_property
from heapq import nsmallest

from farm.gemm.case import Case
from farm.gemm.features import FEATURES, features_not_taken
from farm.gemm.hints import NO_HINTS, Hints
from farm.kernels.capability import why_beyond_a_stand_in, why_unsupported
from farm.record.attempt import Attempt, Verdict
from farm.record.failures import Failure, size_of
from farm.record.plan import PlannedCase
from farm.schedule.explain.notebook import Notebook
from farm.schedule.source import ArchState

_MAX_PASSES = 3000  # of each kernel's planned cases; looking through more would hold up other archs
_UNTIMED = Hints(timed=False)


class Bench:
    def __init__(self, state: ArchState) -> None:
        self.plan, self.arch, self.ledger = state.plan, state.arch, state.ledger
        self.notebook = Notebook(state.plan.request.explain_budget)
        self._kernels = {kernel.name: kernel for kernel in state.plan.kernels}
        self._not_taken: dict[str, set[str]] = defaultdict(set)  # by kernel, the kinds of case held back from it

    def note(self, attempt: Attempt) -> None:
        if attempt.outcome.verdict == Verdict.UNSUPPORTED:
            self._not_taken[attempt.kernel].update(features_not_taken(attempt.outcome.reason))

    def can_run(self, case: Case, kernel: str) -> bool:
        if any(FEATURES[name](case) for name in self._not_taken[kernel]):
            return False
        is_too_large = self.plan.simulated and why_beyond_a_stand_in(case)
        return not (is_too_large or why_unsupported(case, self.arch, self._kernels[kernel]))

    def is_known(self, case: Case, attempt: Attempt) -> bool:
        return self.ledger.excuse(beside_the_plan(case), attempt) is not None

    def seed_of(self, failure: Failure) -> int:
        return self.plan.settings.checks.seed if failure.seed is None else failure.seed

    def planned_passes(self, kernel: str) -> list[Case]:
        """Return the smallest of the planned cases that passed, smallest first."""
        return [case for case, _ in self._passes[kernel]]

    def slowest_pass_s(self, failure: Failure) -> float:
        """Return how long the slower passes of at most the failure's size took. A kernel may compile for each."""
        passes = self._passes[failure.attempt.kernel]
        durations_s = sorted(attempt.duration_s for case, attempt in passes if size_of(case) <= failure.size)
        return durations_s[len(durations_s) * 9 // 10] if durations_s else 0.0

    @cached_property
    def _passes(self) -> dict[str, list[tuple[Case, Attempt]]]:
        passes = {}
        for kernel in self._kernels:
            attempts = (
                (one.case, self.ledger.deciding(self.arch, one, kernel)) for one in self.ledger.planned[self.arch]
            )
            passed = ((case, one) for case, one in attempts if one and one.outcome.verdict == Verdict.PASSED)
            passes[kernel] = nsmallest(_MAX_PASSES, passed, key=lambda pair: size_of(pair[0]))
        return passes


def beside_the_plan(case: Case, *, is_timed: bool = False) -> PlannedCase:
    """Return the case in the form that an assignment and a known bug take."""
    return PlannedCase(name="", case=case, source="", suites=(), hints=NO_HINTS if is_timed else _UNTIMED)
