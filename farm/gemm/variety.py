"""Holds what packed cases have in common when they differ only in m, n and k, so that it is worked out and stored once.

A sweep of a million cases has a few varieties. `case.py` gives one to each case that names no leading dimension,
placement, group, block scale or foreign field, and such a case then stores only its sizes. Any other case has none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from farm.gemm.dtypes import format_of

Values = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Variety:
    values: Values  # every field that does not depend on the sizes; it is the `__dict__` of all these cases
    given: set[str]  # the names of the fields that were given
    form: Values  # the normal form, without the sizes
    id_template: bytes  # what the id hashes, with a `%d` for each of k, m and n
    label_template: str  # it has a `%d` for each of m, n and k
    element_bytes: tuple[int, ...]  # for each position in A, B and D, the memory that the checks need

    def footprint_bytes(self, m: int, n: int, k: int) -> int:
        a, b, d = self.element_bytes
        return (a * m + b * n) * k + d * m * n


def element_bytes_of(values: Values) -> tuple[int, ...]:
    """Return `Variety.element_bytes`. The checks keep a second D, and also C where it is read."""
    copies = {"dtype": 1, "b_dtype": 1, "out_dtype": 3 if values["beta"] else 2}
    return tuple(values["batch"] * count * format_of(values[name]).size_bytes for name, count in copies.items())


class _WhenPacked:
    """This gives a field its value in a case that has a variety. Any other case has the field in its `__dict__`."""

    def __init__(self, value_of: Callable[[Any], int]) -> None:
        self._value_of = value_of

    def __get__(self, case: object, owner: type) -> Any:
        return self if case is None else self._value_of(case)


# These repeat what `least_lds` and `implied_placement` say, for one field at a time.
PACKED_FIELDS = {
    "lda": _WhenPacked(lambda case: (case.m if case.trans[0] == "N" else case.k) or 1),
    "ldb": _WhenPacked(lambda case: (case.k if case.trans[1] == "N" else case.n) or 1),
    "stride_a": _WhenPacked(lambda case: (case.m or 1) * case.k if case.trans[0] == "N" else (case.k or 1) * case.m),
    "stride_b": _WhenPacked(lambda case: (case.k or 1) * case.n if case.trans[1] == "N" else (case.n or 1) * case.k),
    **dict.fromkeys(("ldd", "ldc"), _WhenPacked(lambda case: case.m or 1)),
    **dict.fromkeys(("stride_d", "stride_c"), _WhenPacked(lambda case: (case.m or 1) * case.n)),
}
