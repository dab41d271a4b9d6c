"""Allocates a case's memory: a flat buffer for each of `Problem.operands`, between two guard bands.

Kernels get views of the matrices alone, from `views.py`. The checks read the bands and the padding too.
"""

import ctypes
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from farm.base.cached import cached_property
from farm.child.check.arena import Arena, aligned_array, aligned_bytes
from farm.child.check.regions import NUMPY_BITS, TORCH_BITS, Region, View, gap_regions
from farm.gemm.blocks import Side
from farm.gemm.dtypes import Format
from farm.gemm.operand import ALIGNMENT_BYTES, INPUT_NAMES, Operand
from farm.gemm.problem import Problem

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
# A band is two columns long, within these limits: a stray store tends to land a column away.
_MIN_BAND_BYTES = 4096
_MAX_BAND_BYTES = 2**20
SMALL_BYTES = 2**18  # up to this size, what a pass over a buffer costs is mostly the call


def torch_dtype(element: Format) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, element.torch_name)
    return dtype


def bits_of(values: Tensor) -> Tensor:
    """Return the same memory as integers, for which every operator exists and NaN equals itself."""
    return values.view(TORCH_BITS[values.element_size()])


def same_bits(one: Tensor, other: Tensor) -> bool:
    assert (one.shape, one.element_size(), one.device) == (other.shape, other.element_size(), other.device)
    if one.is_cpu and one.is_contiguous() and other.is_contiguous():  # on a CPU, memcmp is quicker than torch.equal
        return not _LIBC.memcmp(one.data_ptr(), other.data_ptr(), one.nbytes)
    return torch.equal(*as_words(one, other))


def as_words(*tensors: Tensor) -> list[Tensor]:
    """Return the tensors as 64-bit words if they all allow it, since those compare faster, and otherwise as bits."""

    def allows_words(tensor: Tensor) -> bool:
        *strides, last_stride = tensor.stride() or (0,)
        counts = (*tensor.shape[-1:], tensor.storage_offset(), *strides)
        return last_stride == 1 and not any(count * tensor.element_size() % 8 for count in counts)

    return (
        [each.view(torch.int64) for each in tensors] if all(map(allows_words, tensors)) else list(map(bits_of, tensors))
    )


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _band_bytes(operand: Operand) -> int:
    return _round_up(min(operand.element.bytes_for(2 * operand.layout.ld), _MAX_BAND_BYTES), _MIN_BAND_BYTES)


def _before_an_unmapped_page(size_bytes: int) -> Tensor:
    """Return memory that ends where any access faults. `size_bytes` must be a whole number of pages."""
    mapping = mmap.mmap(-1, size_bytes + mmap.PAGESIZE)
    memory = torch.frombuffer(mapping, dtype=torch.uint8, count=size_bytes)
    page = ctypes.c_void_p(memory.data_ptr() + size_bytes)
    if _LIBC.mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), 0):
        raise OSError(ctypes.get_errno(), "cannot protect a guard page")
    return memory


class Buffer:
    """A buffer is the memory of one operand, with the guard bands around it."""

    def __init__(self, operand: Operand, memory: View, start: int = 0) -> None:
        self.operand, self.element, self.layout = operand, operand.element, operand.layout
        # These are the same bytes: a band, the data, a band. NumPy sees them only if they are few, and on the host.
        self.memory = torch.from_numpy(memory) if isinstance(memory, np.ndarray) else memory
        self.array = memory if isinstance(memory, np.ndarray) else None
        if self.array is None and self.memory.is_cpu and self.memory.numel() <= SMALL_BYTES:
            self.array = self.memory.numpy()
        self._address = self.memory.data_ptr()
        self.start, self.end = start, start + operand.size_bytes  # where the data lies in `memory`

    def follow_memory(self) -> None:
        """Point `array` at `memory` again if a kernel has moved that, as sharing it with another process does."""
        if self.array is not None and self.memory.data_ptr() != self._address:
            self.array, self._address = self.memory.numpy(), self.memory.data_ptr()
            for name in ("bands", "padding", "surroundings"):
                vars(self).pop(name, None)

    @classmethod
    def allocate(cls, operand: Operand, device: torch.device, arena: Arena | None = None) -> Self:
        """Allocate memory without filling it."""
        start = _band_bytes(operand) + operand.misalignment_bytes
        total_bytes = _round_up(operand.size_bytes + 2 * start, 8)
        if total_bytes <= SMALL_BYTES and device.type == "cpu":
            return cls(operand, aligned_array(total_bytes), start)
        return cls(operand, (arena.take if arena else aligned_bytes)(total_bytes, device), start)

    @classmethod
    def before_a_guard_page(cls, operand: Operand, *, keeps_offset: bool) -> Self:
        """Allocate host memory in which an unmapped page takes the second band's place.

        The last element touches that page, unless the operand must keep its offset. The slack is then a short band.
        """
        size_bytes = operand.size_bytes
        slack_bytes = -(size_bytes + operand.misalignment_bytes) % ALIGNMENT_BYTES if keeps_offset else 0
        memory = _before_an_unmapped_page(_round_up(_band_bytes(operand) + size_bytes + slack_bytes, mmap.PAGESIZE))
        return cls(operand, memory, len(memory) - slack_bytes - size_bytes)

    def strided_bytes(self, shape: tuple[int, ...], strides: tuple[int, ...], start: int) -> View:
        """Return a view of `array`, or else of `memory`. `start` counts from the data's first byte."""
        if self.array is None:
            return self.memory.as_strided(shape, strides, self.memory.storage_offset() + self.start + start)
        return np.ndarray(shape, np.uint8, self.array, self.start + start, strides)

    def strided_bits(self, shape: tuple[int, ...], strides: tuple[int, ...], start: int = 0) -> View:
        """Return a view like that of `strided_bytes`, but of whole elements, as integers."""
        if self.array is None:
            return bits_of(self.flat[start:] if start else self.flat).as_strided(shape, strides)
        size = self.element.size_bytes
        return np.ndarray(shape, NUMPY_BITS[size], self.array, self.start + start * size, [size * s for s in strides])

    @cached_property
    def data(self) -> Tensor:
        """Return the bytes from the first element to the last."""
        return self.memory[self.start : self.end]

    @cached_property
    def flat(self) -> Tensor:
        return self.data.view(torch_dtype(self.element))

    @cached_property
    def matrices(self) -> Tensor:
        """Return a view that is indexed [batch, column, row] and leaves out the padding."""
        layout = self.layout
        stride = layout.batch_stride if layout.span else max(1, layout.batch_stride)
        return self.flat.as_strided((layout.batch, layout.columns, layout.rows), (stride, layout.ld, 1))

    @property
    def disjoint_matrices(self) -> Tensor:
        """Return some of `matrices` that have no element in common, and so can be written to. Usually that is all."""
        step = self.layout.disjoint_step
        return self.matrices if step == 1 else self.matrices[::step]

    @property
    def before(self) -> Tensor:
        return self.memory[: self.start]

    @property
    def after(self) -> Tensor:
        """Return the band after the data. Before a guard page it is short, or empty."""
        return self.memory[self.end : self.end + self.start]

    @cached_property
    def bands(self) -> tuple[Region, ...]:
        """Return both bands, as one region where they are equally long, since each region costs a call."""
        if self.end + self.start <= self.memory.numel():
            return (Region(self.strided_bytes((2, self.start), (self.end, 1), -self.start)),)
        return Region(self.before), Region(self.after)

    @cached_property
    def padding(self) -> tuple[Region, ...]:
        """Return the bytes between the columns and between the matrices."""
        layout = self.layout
        if layout.ld == layout.rows and layout.batch == 1:
            return ()
        return tuple(gap_regions(self.operand, self.strided_bytes))

    @cached_property
    def surroundings(self) -> tuple[Region, ...]:
        return self.bands + self.padding


@dataclass(frozen=True)
class Operands:
    """This holds a buffer for each of a problem's operands, in the field that is named after the operand's role."""

    problem: Problem
    a: Buffer
    b: Buffer
    d: Buffer
    c: Buffer | None = None  # unless it is separate, it is laid out like D and copied there before each launch
    bias: Buffer | None = None
    scale_a: Buffer | None = None
    scale_b: Buffer | None = None
    blocks_a: Buffer | None = None
    blocks_b: Buffer | None = None
    group_ends: Buffer | None = None

    @classmethod
    def allocate(cls, problem: Problem, device: torch.device, *, guard_pages: bool = False) -> Self:
        return cls(problem, **{each.role: _allocate(problem, each, device, guard_pages) for each in problem.operands})

    def with_another_output(self, arena: Arena, *, guard_page: bool) -> Self:
        return replace(self, d=_allocate(self.problem, self.d.operand, self.device, guard_page, arena))

    def __iter__(self) -> Iterator[Buffer]:
        """Yield the buffers in the order of `Problem.operands`."""
        return (getattr(self, operand.role) for operand in self.problem.operands)

    @cached_property
    def is_small(self) -> bool:
        """Return whether NumPy sees all of A, B and D."""
        return not (self.a.array is None or self.b.array is None or self.d.array is None)

    @cached_property
    def device(self) -> torch.device:
        return self.d.memory.device

    def is_across(self, side: Side) -> bool:
        """Return whether the input's `lines` lie across its columns in memory."""
        trans = self.problem.case.trans
        return trans[0] == "N" if side == "a" else trans[1] == "T"

    def lines(self, side: Side) -> Tensor:
        """Return the rows of op(A) or the columns of op(B) as they are stored, indexed [matrix, line, k]."""
        matrices = (self.a if side == "a" else self.b).matrices
        return matrices.mT if self.is_across(side) else matrices

    def disjoint_lines(self, side: Side) -> Tensor:
        """Return the `lines` of the input's `disjoint_matrices`."""
        step = (self.a if side == "a" else self.b).layout.disjoint_step
        return self.lines(side) if step == 1 else self.lines(side)[::step]

    def blocks_of(self, side: Side) -> Buffer:
        """Return the block scales of an input that has them. Their matrices are indexed [matrix, line, block]."""
        buffer = self.blocks_a if side == "a" else self.blocks_b
        assert buffer
        return buffer

    @property
    def added_c(self) -> Buffer | None:
        """Return C if the result depends on it. A separate C is there even when beta is 0."""
        return self.c if self.problem.case.beta else None

    @property
    def c_in_output(self) -> Buffer | None:
        """Return C if the output must hold it on entry."""
        return None if self.problem.case.separate_c else self.c

    @cached_property
    def inputs(self) -> dict[str, Buffer]:
        """Return the buffers that a kernel is given to read, by the names that a report gives them."""
        given = (buffer for buffer in self if buffer is not self.d and buffer is not self.c_in_output)
        return {INPUT_NAMES[buffer.operand.role]: buffer for buffer in given}


def _allocate(
    problem: Problem, operand: Operand, device: torch.device, guard_page: bool, arena: Arena | None = None
) -> Buffer:
    if guard_page:
        return Buffer.before_a_guard_page(operand, keeps_offset=problem.case.has_offsets)
    return Buffer.allocate(operand, device, arena)
