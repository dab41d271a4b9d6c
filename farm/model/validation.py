"""What the checks found. Positions are in BLAS terms: D has m rows and n columns."""

from farm.model.base import Frozen


class WrongElement(Frozen):
    batch: int
    row: int
    column: int
    got: float
    expected: float
    bound: float

    def __str__(self) -> str:
        where = f"D[{self.row},{self.column}]" + (f" of batch {self.batch}" if self.batch else "")
        return f"{where} is {self.got:.9g}, expected {self.expected:.9g} within {self.bound:.3g}"


class ValidationReport(Frozen):
    passed: bool
    reason: str | None = None
    elements_checked: int = 0
    elements_wrong: int = 0
    error_over_bound: float = 0.0  # the largest; over 1 is wrong
    worst: WrongElement | None = None
