"""Finds the first of a list of values under which cases regress. This is the policy of `farm bisect`; it runs nothing.

A *step* compares two of the values in one run of two builds, and `bisect_runs.py` makes those runs. The first step
compares the two ends, and each later one runs only the cases that differed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from farm.base.errors import ExitCode
from farm.base.frozen import Frozen
from farm.base.text import count_of
from farm.base.version import BISECTION_FORMAT
from farm.kernels.spec import without_build
from farm.record.attempt import Verdict
from farm.record.readings import Key
from farm.results.compare.types import CaseChange, Change

StepVerdict = Literal["good", "bad", "unclear", "cannot_start"]
_TRIES = 2  # of a step that is unclear


@dataclass(frozen=True)
class Compared:
    """This is what one run of two builds showed."""

    run_id: str | None
    changes: Sequence[CaseChange] = ()
    intermittent: frozenset[str] = frozenset()  # the ids of the cases that both failed and passed
    cannot_start: tuple[int, str] | None = None  # the index of the value whose build could not, and why
    doubts: Sequence[str] = ()  # what the run does not vouch for

    @cached_property
    def by_place(self) -> dict[Key, CaseChange]:
        return {_place_of(change): change for change in self.changes}


# This compares the values at two indices, on the cases of some earlier changes or else on all.
# Its last argument asks for findings.
Compare = Callable[[int, int, Sequence[CaseChange] | None, bool], Compared]


class Step(Frozen):
    base: str
    value: str
    verdict: StepVerdict
    reason: str
    run_id: str | None


class Bisection(Frozen):
    format: int = BISECTION_FORMAT
    key: str
    values: tuple[str, ...]
    exit_code: ExitCode
    first_bad: str | None = None
    last_good: str | None = None
    candidates: tuple[str, ...] = ()  # if no one value can be named, the first bad one is among these
    reason: str
    regressions: tuple[CaseChange, ...] = ()
    run_id: str | None = None  # of the run that shows those
    steps: tuple[Step, ...]


class Bisector:
    def __init__(
        self, key: str, values: Sequence[str], compare: Compare, on_step: Callable[[Step], None] = lambda step: None
    ) -> None:
        self._key, self._values, self._compare, self._on_step = key, tuple(values), compare, on_step
        self._steps: list[Step] = []
        self._good, self._bad = 0, len(values) - 1

    def run(self) -> Bisection:
        if (ends := self._compare_the_ends()) is None:
            return self._result("fewer than two of the builds can start")
        at_the_end = [one for one in ends.changes if one.is_regression]
        if not at_the_end:
            return self._result(self._why_ends_agree(ends))
        if not (tracked := [one for one in at_the_end if one.case_id not in ends.intermittent]):
            advice = "so a pass would show nothing; raise --repeat until they fail every time"
            return self._result(f"the cases that differ fail only now and then, {advice}", ends, at_the_end)
        shown, base, skipped = ends, self._good, set[int]()
        while untried := [index for index in range(self._good + 1, self._bad) if index not in skipped]:
            index = min(untried, key=lambda index: abs(2 * index - self._good - self._bad))
            verdict, compared = self._step(base, index, tracked)
            if verdict == "good":
                self._good = index
            elif verdict == "bad":  # a case that is still good here regresses later, and cannot be the first
                self._bad, shown = index, compared
                tracked = [one for one in tracked if _verdict_on(one, compared) != "good"]
            else:
                skipped.add(index)
        regressions = [one for one in shown.changes if one.is_regression]
        if self._bad - self._good > 1:
            reason = "the values between the last good one and the first bad one cannot start, or were unclear"
            return self._result(reason, shown, regressions, range(self._good + 1, self._bad + 1))
        return self._confirm(tracked, base, len(at_the_end))

    def _compare_the_ends(self) -> Compared | None:
        """Compare the outermost values that can start."""
        while self._good < self._bad:
            compared = self._compare(self._good, self._bad, None, False)
            if compared.cannot_start is None:
                count = sum(one.is_regression for one in compared.changes)
                is_unclear = any(one.change == Change.UNCLEAR for one in compared.changes)
                verdict: StepVerdict = "bad" if count else "unclear" if is_unclear else "good"
                self._note(self._good, self._bad, verdict, count_of(count, "regression"), compared)
                return compared
            index, why = compared.cannot_start
            self._note(self._good, index, "cannot_start", why, compared)
            self._good, self._bad = (self._good + 1, self._bad) if index == self._good else (self._good, self._bad - 1)
        return None

    def _step(
        self, base: int, index: int, tracked: Sequence[CaseChange], *, explains: bool = False
    ) -> tuple[StepVerdict, Compared]:
        for _ in range(_TRIES):
            compared = self._compare(base, index, tracked, explains)
            verdicts = [_verdict_on(one, compared) for one in tracked]
            verdict: StepVerdict = "bad" if "bad" in verdicts else "unclear" if "unclear" in verdicts else "good"
            reason = f"{verdict} in {verdicts.count(verdict):,} of {count_of(len(verdicts), 'case')}"
            if compared.cannot_start:
                verdict, reason = "cannot_start", compared.cannot_start[1]
            self._note(base, index, verdict, reason, compared)
            if verdict != "unclear":
                break
        return verdict, compared

    def _confirm(self, tracked: Sequence[CaseChange], base: int, regressions_at_the_end: int) -> Bisection:
        """Compare the two neighbours directly, since a step that was near the threshold may have gone either way."""
        verdict, compared = self._step(self._good, self._bad, tracked, explains=True)
        if verdict != "bad":
            good, bad = self._values[self._good], self._values[self._bad]
            reason = f"{bad} is not clearly worse than {good}, so the change may be spread over several values"
            if not any(one.change == Change.SLOWER for one in tracked):
                reason = (
                    f"{bad} did not fail again beside {good}, so the failure may be rare, or need other cases first"
                )
            return self._result(reason, candidates=range(base + 1, self._bad + 1))
        regressions = [one for one in compared.changes if one.is_regression]
        reason = f"it has {count_of(len(regressions), 'regression')} against the value before it"
        if (later := regressions_at_the_end - len(regressions)) > 0:
            reason += f"; the last value has {later:,} more, so bisect again from here"
        found = {"first_bad": self._values[self._bad], "last_good": self._values[self._good]}
        return self._result(reason, compared, regressions).model_copy(update=found | {"exit_code": ExitCode.PASSED})

    def _why_ends_agree(self, ends: Compared) -> str:
        failing = sum(bool(one.base_verdict and one.base_verdict.is_failure) for one in ends.changes)
        unclear = sum(one.change == Change.UNCLEAR for one in ends.changes)
        good, bad = self._values[self._good], self._values[self._bad]
        reason = f"no case is clearly worse under {bad} than under {good}"
        reason += f"; {count_of(failing, 'case')} failed under {good} already" * bool(failing)
        if known := sum(one.is_now_known for one in ends.changes):
            reason += f"; a known bug excuses {count_of(known, 'new failure')}, unless you give --known-bugs none"
        reason += f"; the speed of {count_of(unclear, 'case')} was unclear" * bool(unclear)
        return "; ".join([reason, *ends.doubts])

    def _note(self, base: int, index: int, verdict: StepVerdict, reason: str, compared: Compared) -> None:
        base_value, value = self._values[base], self._values[index]
        self._steps.append(Step(base=base_value, value=value, verdict=verdict, reason=reason, run_id=compared.run_id))
        self._on_step(self._steps[-1])

    def _result(
        self,
        reason: str,
        shown: Compared | None = None,
        regressions: Sequence[CaseChange] = (),
        candidates: Sequence[int] = (),
    ) -> Bisection:
        return Bisection(
            key=self._key,
            values=self._values,
            exit_code=ExitCode.INCOMPLETE,
            candidates=tuple(self._values[index] for index in candidates),
            reason=reason,
            regressions=tuple(regressions),
            run_id=shown.run_id if shown else None,
            steps=tuple(self._steps),
        )


def _place_of(change: CaseChange) -> Key:
    return change.arch, without_build(change.kernel), change.case_id


def _verdict_on(tracked: CaseChange, compared: Compared) -> StepVerdict:
    """Return whether a run shows a case's regression. A case that has gone wrong in another way shows nothing."""
    now = compared.by_place.get(_place_of(tracked))
    if now is None or now.base_verdict != tracked.base_verdict:
        return "unclear"
    if now.is_regression and now.change == tracked.change:
        return "bad" if now.new_verdict == tracked.new_verdict else "unclear"
    if tracked.change == Change.SLOWER:
        return "good" if now.ratio and now.change in (Change.SAME, Change.FASTER) else "unclear"
    is_as_before = now.new_verdict in (Verdict.PASSED, now.base_verdict) and now.change != Change.MISSING
    return "good" if is_as_before else "unclear"
