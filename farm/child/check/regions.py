"""Finds the memory in an operand's span that holds no element, which the guards fill and watch.

A `Buffer` calls this for its own bytes. Nearly every layout's gaps are one or two strided views.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from farm.gemm.operand import Operand

# A small buffer on the host is read and written through NumPy, whose calls cost a fifth as much as PyTorch's.
View = Tensor | NDArray[Any]

TORCH_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
NUMPY_BITS = {size: np.dtype(name) for size, name in {1: "u1", 2: "i2", 4: "i4", 8: "i8"}.items()}


class Region(NamedTuple):
    """A region is some stretches of bytes, each of which lies along the last axis of a view."""

    view: View
    picks: Any = None  # which of the view's stretches belong to the region; None for all

    def fill(self, bits: int, size_bytes: int = 1) -> None:
        """Repeat an integer of this size all over the region."""
        view = self.view
        if size_bytes > 1:
            view = (
                view.view(NUMPY_BITS[size_bytes]) if isinstance(view, np.ndarray) else view.view(TORCH_BITS[size_bytes])
            )
        if self.picks is not None:
            view[self.picks] = bits
        elif isinstance(view, np.ndarray):
            view.fill(bits)
        else:
            view.fill_(bits)

    def read(self) -> View:
        return self.view if self.picks is None else self.view[self.picks]


# This takes a shape, strides and a start, all in bytes and from an operand's first element.
StridedBytes = Callable[[tuple[int, ...], tuple[int, ...], int], View]


def gap_regions(operand: Operand, strided: StridedBytes) -> Iterator[Region]:
    """Yield the padding between the columns and between the matrices."""
    size, grids = operand.element.size_bytes, operand.layout.gaps
    if grids is None:
        yield from _irregular_gaps(operand, strided)
        return
    for start, (*counts, length), (*steps, _) in grids:
        yield Region(strided((*counts, length * size), (*(step * size for step in steps), 1), start * size))


def _irregular_gaps(operand: Operand, strided: StridedBytes) -> Iterator[Region]:
    """Sort the columns by their addresses, and yield a region for each length of gap between two of them."""
    layout, size = operand.layout, operand.element.size_bytes
    starts = np.unique(np.arange(layout.batch)[:, None] * layout.batch_stride + np.arange(layout.columns) * layout.ld)
    ends = starts[:-1] + layout.rows
    lengths = starts[1:] - ends
    for length in np.unique(lengths[lengths > 0]).tolist():
        view, picks = strided((layout.span - length + 1, length * size), (size, 1), 0), ends[lengths == length]
        yield Region(view, picks if isinstance(view, np.ndarray) else torch.from_numpy(picks).to(view.device))
