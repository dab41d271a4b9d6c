"""This module says how a PyTorch tensor lies in memory, in the terms of a case. `aten_calls.py` calls it.

PyTorch's row-major matrix is the transpose of a column-major one, and a case is the transposed product. The two cancel,
so a row-major operand is `N`, and PyTorch's left operand is the case's B.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Remark = Callable[[str], None]  # it takes a clause that follows "3 calls"
COPIED = "had an operand that PyTorch copies before it multiplies; the suite has it packed, and leaves the copy out"


class NoCase(ValueError):
    """No case can stand for the call. The message is a clause that follows "3 calls"."""


class Tensor(NamedTuple):
    dtype: str  # as torch names it, such as "float32"
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # a sparse or nested tensor has none
    offset: int = 0

    @property
    def transposed(self) -> "Tensor":
        (*batch, rows, columns), (*batch_stride, row_stride, column_stride) = self.sizes, self.strides
        return self._replace(sizes=(*batch, columns, rows), strides=(*batch_stride, column_stride, row_stride))

    def expanded(self, sizes: tuple[int, ...]) -> "Tensor":
        """Return the tensor broadcast to `sizes`, with a stride of 0 along each axis that repeats."""
        added = len(sizes) - len(self.sizes)
        axes = zip(sizes[added:], self.sizes, self.strides, strict=True)
        return self._replace(sizes=sizes, strides=(0,) * added + tuple(step * (own == to) for to, own, step in axes))

    def in_fp4_elements(self, k_axis: int) -> "Tensor":
        """Return a tensor of FP4 pairs as it would be if each element had an address of its own."""
        k_axis %= len(self.sizes)
        sizes = tuple(size * (1 + (axis == k_axis)) for axis, size in enumerate(self.sizes))
        if self.strides[k_axis] != 1:
            raise NoCase("had FP4 inputs that are not contiguous along k")
        strides = tuple(stride * (1 + (axis != k_axis)) for axis, stride in enumerate(self.strides))
        return Tensor(self.dtype, sizes, strides, 2 * self.offset)


def storage_of(tensor: Tensor) -> tuple[Literal["N", "T"], int] | None:
    """Return a matrix's transpose and leading dimension, or None if no BLAS can read it where it is."""
    (rows, columns), (row_stride, column_stride) = tensor.sizes[-2:], tensor.strides[-2:]
    if column_stride == 1 and row_stride >= max(1, columns):
        return "N", row_stride
    if row_stride == 1 and column_stride >= max(1, rows):
        return "T", column_stride
    # The stride of an axis with one element means nothing, and neither does any stride of an empty matrix.
    if rows * columns <= 1 or (rows == 1 and column_stride == 1):
        return "N", max(1, columns)
    if columns == 1 and row_stride:
        return "N", row_stride
    return ("T", column_stride) if rows == 1 and column_stride else None


def placement_of(tensor: Tensor, side: str, remark: Remark) -> tuple[str, dict[str, Any]]:
    """Return an operand's transpose, and the case's fields that place it. `side` is a, b, c or d."""
    storage = storage_of(tensor)
    if storage is None or (side in "cd" and storage[0] == "T"):
        remark(COPIED)
        return "N", {}
    fields = {f"ld{side}": storage[1], f"offset_{side}": tensor.offset}
    return storage[0], fields | ({f"stride_{side}": tensor.strides[0]} if len(tensor.sizes) == 3 else {})
