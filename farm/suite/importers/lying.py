"""This module works out a row's order, transposes and leading dimensions from how each of its matrices lies in memory.

The readers of CUTLASS's results, TraceLens's sheets and benchdnn's problems call it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from farm.suite.importers.rows import Cells
from farm.suite.supplied import COLUMN, ORDER, ROW


class Lying(NamedTuple):
    order: str
    ld: int | None = None  # None if the file does not say


def lying(shape: Sequence[int], strides: Sequence[int]) -> Lying | None:
    """Return how the last two axes lie, or None if BLAS cannot take them. If both orders fit, row-major wins."""
    (rows, columns), (row_stride, column_stride) = shape[-2:], strides[-2:]
    if (column_stride == 1 or columns <= 1) and (row_stride >= columns or rows <= 1):
        return Lying(ROW, max(1, row_stride if rows > 1 else columns))
    if (row_stride == 1 or rows <= 1) and (column_stride >= rows or columns <= 1):
        return Lying(COLUMN, max(1, column_stride if columns > 1 else rows))
    return None


def layout_cells(a: Lying, b: Lying, out: Lying) -> Cells:
    """Return the cells of out = a @ b. The output sets the row's order, and an input in the other one is transposed."""
    cells = {ORDER: out.order, "trans": "".join("N" if one.order == out.order else "T" for one in (a, b))}
    return cells | {key: str(one.ld) for key, one in (("lda", a), ("ldb", b), ("ldd", out)) if one.ld is not None}
