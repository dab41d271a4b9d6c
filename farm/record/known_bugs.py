"""Defines a known bug: a failure that is expected in given cases, with a given symptom, until a given day.

The plan carries the bugs that were read from the user's files, and the ledger asks them whether a failure is excused.
"""

from collections.abc import Mapping
from datetime import date
from fnmatch import fnmatchcase

from pydantic import Field

from farm.base.frozen import Frozen
from farm.gemm.archs import selects
from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.gemm.traits import trait
from farm.kernels.spec import without_build
from farm.record.attempt import Attempt, Outcome, Verdict
from farm.record.fleet import Device

UNBOUNDED = 2**200  # the end of a range that was left open; no product of sizes reaches it


class FieldMatch(Frozen):
    """A field match holds the values of one of a case's traits that a bug covers."""

    globs: tuple[str, ...] = ()
    ranges: tuple[tuple[int, int, int], ...] = ()  # start, stop and step, as `range` takes them

    def admits(self, value: object) -> bool:
        in_range = isinstance(value, int) and any(value in range(*limits) for limits in self.ranges)
        return in_range or _any_glob(self.globs, str(value))


def matches_all(matches: Mapping[str, FieldMatch], problem: Problem, name: str = "") -> bool:
    """Return whether each match admits the case's value for its key, which is a trait, `name` or `case_id`."""
    return all(
        match.admits(name if key == "name" else problem.case.case_id if key == "case_id" else trait(key).read(problem))
        for key, match in matches.items()
    )


class KnownBug(Frozen):
    source: str  # file:line
    link: str
    summary: str = ""
    owner: str | None = None
    expires: date | None = None
    # Each of these narrows the bug, unless it is empty. A case needs to match only one entry of `cases`.
    cases: tuple[dict[str, FieldMatch], ...] = ()
    case_ids: frozenset[str] = frozenset()  # used by an imported bug, which may have thousands of cases
    archs: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    versions: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    switches: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    symptoms: tuple[Verdict, ...]
    says: tuple[str, ...] = ()  # each cause of the failure must contain one of these

    def covers(self, name: str, case: Case, kernel: str, device: Device) -> bool:
        """Return whether the bug applies to this case, kernel and device, whatever the outcome was."""
        if (self.case_ids and case.case_id not in self.case_ids) or not self.applies_to(kernel, device):
            return False
        problem = Problem(case, device.arch)
        return any(matches_all(one, problem, name) for one in self.cases or [{}])

    def applies_to(self, kernel: str, device: Device) -> bool:
        if (self.archs and not any(selects(selector, device.arch) for selector in self.archs)) or (
            self.kernels and not any(_any_glob(self.kernels, name) for name in (kernel, without_build(kernel)))
        ):
            return False
        pairs = (self.versions, device.versions), (self.switches, device.switches)
        return all(
            key in found and _any_glob(globs, found[key]) for wanted, found in pairs for key, globs in wanted.items()
        )

    def explains(self, attempt: Attempt) -> bool:
        """Return whether the attempt failed with this bug's symptom, and in no other way."""
        return self.explains_outcome(attempt.outcome)

    def explains_outcome(self, outcome: Outcome) -> bool:
        report = outcome.validation
        if outcome.verdict not in self.symptoms:
            return False
        if report is None:
            return self._says_each([f"{outcome.reason or ''}\n{outcome.log or ''}"])
        # A known stray write must not excuse wrong numbers beside it.
        reasons = [outcome.reason or "", *filter(None, [report.unexplained_reason])]
        return any(self._says_each([*report.guard_violations, *reason.split("; ")]) for reason in reasons)

    def _says_each(self, causes: list[str]) -> bool:
        return all(any(text.casefold() in cause.casefold() for text in self.says or [""]) for cause in causes)

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and today > self.expires

    def __str__(self) -> str:
        return " ".join(
            filter(None, (self.link, self.summary and f"({self.summary})", self.owner and f"[{self.owner}]"))
        )


def _any_glob(globs: tuple[str, ...], text: str) -> bool:
    return any(text == glob or fnmatchcase(text, glob) for glob in globs)
