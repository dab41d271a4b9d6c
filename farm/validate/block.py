"""A block of the output beside what it should be: what every reference yields and the tally takes in."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from torch import Tensor


class Block(NamedTuple):
    # Where in D the block lies.
    batches: Tensor
    columns: Tensor
    rows: Tensor
    # In float64, indexed [batch, column, row].
    got: Tensor
    expected: Tensor
    bound: Tensor


def cuts(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def tiles(shape: tuple[int, int, int], max_elements: int, max_rows: int) -> Iterator[tuple[slice, ...]]:
    """Covers [batch, column, row] with tiles of bounded size, taking small matrices many at a time."""
    batch, columns, rows = shape
    row_step = max(1, min(rows, max_rows))
    column_step = max(1, min(columns, max_elements // row_step))
    batch_step = max(1, max_elements // (row_step * column_step))
    return product(cuts(batch, batch_step), cuts(columns, column_step), cuts(rows, row_step))
