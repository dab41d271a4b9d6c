"""Defines the report of what the checks found. Its size is bounded, whatever the size of the case.

Positions are in BLAS terms: D has m rows and n columns, so D[row, column] is a kernel's `out[column, row]`.
"""

import math
from collections.abc import Iterator
from typing import Literal

from farm.base.frozen import Frozen
from farm.base.text import count_of, one_line

Check = Literal["guards", "guard_pages", "probe", "sample", "reference", "repeat", "timed", "last_timed", "graph"]

JUST_OVER = 4  # an error of up to this many times its bound is just over it, and not gross


class WrongElement(Frozen):
    batch: int
    row: int
    column: int
    got: float
    expected: float
    bound: float
    group: int | None = None  # where the groups share out k, this is also the batch

    def __str__(self) -> str:
        owner = f" of group {self.group}" if self.group is not None else f" of batch {self.batch}" * bool(self.batch)
        where = f"D[{self.row},{self.column}]{owner}"
        allowance = f" within {self.bound:.3g}" if self.bound else ""
        return f"{where} is {self.got:.10g}, expected {self.expected:.10g}{allowance}"


class Extent(Frozen):
    """An extent lists the rows, columns or batches that have an error."""

    count: int
    of: int
    ranges: tuple[tuple[int, int], ...]  # inclusive; only the first few

    def __str__(self) -> str:
        spans = [str(first) if first == last else f"{first}..{last}" for first, last in self.ranges]
        listed = sum(last - first + 1 for first, last in self.ranges)
        return f"{self.count:,} of {self.of:,} ({', '.join(spans)}{', ...' * (listed < self.count)})"


class Statistics(Frozen):
    """These statistics describe a matrix's finite elements, and count the others."""

    min: float
    max: float
    mean: float
    rms: float
    not_finite: int

    def __str__(self) -> str:
        text = f"min {self.min:.4g}, max {self.max:.4g}, mean {self.mean:.4g}, rms {self.rms:.4g}"
        return text + (f", {self.not_finite:,} not finite" if self.not_finite else "")


class Neighbourhood(Frozen):
    """This holds the values around the first error, as lists of rows."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    got: tuple[tuple[float, ...], ...]
    expected: tuple[tuple[float, ...], ...]

    def lines(self) -> Iterator[str]:
        yield " " * 17 + "".join(f"{f'column {column}':>14}" for column in self.columns)
        for row, got, expected in zip(self.rows, self.got, self.expected, strict=True):
            for label, values in ((f"row {row} got", got), ("expected", expected)):
                yield f"{label:>17}" + "".join(f"{value:>14.7g}" for value in values)


class ValidationReport(Frozen):
    passed: bool
    case: str = ""
    reason: str | None = None
    checks: tuple[Check, ...] = ()  # the checks that ran
    failed_checks: tuple[Check, ...] = ()
    launches: int = 0  # how many launches were checked
    deterministic: bool | None = None  # None when no launch was repeated
    elements_checked: int = 0  # how many were compared with a float64 reference
    error_over_bound: float = 0.0  # the largest ratio of an error to its bound; over 1 is wrong
    # This is the same ratio without the rounding to the output type, which alone takes a 16-bit result to 0.99 of its
    # bound.
    allowance_used: float | None = None
    guard_violations: tuple[str, ...] = ()
    stray_reads: tuple[str, ...] = ()  # reads of memory around the inputs, where they explain a wrong output
    # This is the reason as it was before stray reads were found, so that known bugs written for those words still
    # match.
    unexplained_reason: str | None = None

    # This sentence says what mistake gives the wrong values, if one fits. All of a bug's cases share its kind.
    cause: str | None = None
    cause_kind: str | None = None

    # The remaining fields describe a wrong output as a whole.
    launch: str | None = None  # which launch wrote that output
    pattern: str | None = None
    elements_wrong: int = 0
    first: WrongElement | None = None
    worst: WrongElement | None = None
    rows: Extent | None = None
    columns: Extent | None = None
    batches: Extent | None = None
    groups: Extent | None = None
    got: Statistics | None = None
    expected: Statistics | None = None
    mean_signed_error: float | None = None
    around_first: Neighbourhood | None = None
    # This maps D in coarse cells, all batches together: "." has no error, "x" has some, and "#" has mostly errors.
    error_map: tuple[str, ...] = ()

    @property
    def needs_timing(self) -> bool:
        """Return whether the failure showed in a timed launch, which a case that is only checked does not have."""
        return not {"timed", "last_timed", "graph"}.isdisjoint(self.failed_checks)

    def __bool__(self) -> bool:
        """Return whether the checks passed, so that `assert farm.check(...)` can fail."""
        return self.passed

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _without_a_cause(self) -> str | None:
        if (worst := self.worst) is None:
            return None
        error = abs(worst.got - worst.expected)
        if not math.isfinite(error):
            size = "the worst has a NaN or an infinity on one side"
        elif not worst.bound:
            size = f"the worst is off by {error:.3g}, where it must be exact"
        else:
            ratio = error / worst.bound
            size = f"the worst error is {'slight' if ratio <= JUST_OVER else 'gross'}, at {ratio:,.2f} times its bound"
        return f"no explanation fits the wrong values; {size}"

    def _lines(self) -> Iterator[str]:
        yield f"{one_line(self.case)}: {'passed' if self.passed else self.reason}"
        outcomes = (check + " (FAILED)" * (check in self.failed_checks) for check in self.checks)
        facts = {
            "cause": self.cause or self._without_a_cause(),
            "checks": f"{', '.join(outcomes)}; {self.launches} launches",
            "repeats": "not bit for bit the same" if self.deterministic is False else None,
            "error / bound": f"{self.error_over_bound:.3g} at most, in {count_of(self.elements_checked, 'element')}",
            "allowance": None if self.allowance_used is None else f"{self.allowance_used:.0%} of it used",
            "guards": "; ".join((*self.guard_violations, *self.stray_reads)),
            "launch": self.launch,
            "first": self.first,
            "worst": self.worst,
            "rows": self.rows,
            "columns": self.columns,
            "batches": self.batches if self.batches and self.batches.of > 1 and not self.groups else None,
            "groups": self.groups,
            "got": self.got,
            "expected": self.expected,
            "mean error": None if self.mean_signed_error is None else f"{self.mean_signed_error:+.3g}",
        }
        yield from (f"  {label + ':':<15}{value}" for label, value in facts.items() if value)
        if self.around_first:
            yield "  around the first error:"
            yield from (f"  {line}" for line in self.around_first.lines())
        if len(set("".join(self.error_map))) > 1:
            yield "  where in D (m down, n across; D[row,column] is out[column,row]):"
            yield from (f"    {line}" for line in self.error_map)
