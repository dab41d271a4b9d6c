"""A case's memory: flat buffers laid out by BLAS rules. Kernels get views of them, and checks read them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from farm.model.case import Layout
from farm.model.dtypes import Format
from farm.model.problem import Problem

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def torch_dtype(element: Format) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, element.torch_name)
    return dtype


def bits_of(values: Tensor) -> Tensor:
    """The same memory as integers, for which every operator exists and NaN equals itself."""
    return values.view(_BITS[values.element_size()])


def nan_byte(element: Format) -> int:
    """A byte that, repeated, is NaN; for an integer type, a value far from any likely result."""
    return 0x80 if element.is_integer or element.name.endswith("fnuz") else 0xFF


@dataclass(frozen=True)
class Buffer:
    element: Format
    layout: Layout
    data: Tensor  # bytes, from the first element to the last

    @classmethod
    def allocate(cls, element: Format, layout: Layout, device: torch.device) -> Self:
        size_bytes = layout.span * element.size_bytes
        return cls(element, layout, torch.empty(size_bytes, dtype=torch.uint8, device=device))

    @cached_property
    def flat(self) -> Tensor:
        return self.data.view(torch_dtype(self.element))

    @property
    def matrices(self) -> Tensor:
        """Indexed [batch, column, row], without the padding."""
        rows, columns, ld, batch = self.layout
        return self.flat.as_strided((batch, columns, rows), (max(1, ld * columns), ld, 1))


@dataclass(frozen=True)
class Operands:
    problem: Problem
    a: Buffer
    b: Buffer
    d: Buffer
    c: Buffer | None  # laid out like D, and copied there before each launch
    bias: Buffer | None
    scale_a: Buffer | None
    scale_b: Buffer | None

    @classmethod
    def allocate(cls, problem: Problem, device: torch.device) -> Self:
        case = problem.case

        def vector(element: Format, length: int) -> Buffer:
            return Buffer.allocate(element, Layout(length, 1, max(1, length)), device)

        def scale(length: int) -> Buffer | None:
            return None if case.scale == "none" else vector(problem.scale, length if case.scale == "row" else 1)

        return cls(
            problem,
            a=Buffer.allocate(problem.a, case.a_layout, device),
            b=Buffer.allocate(problem.b, case.b_layout, device),
            d=Buffer.allocate(problem.out, case.d_layout, device),
            c=Buffer.allocate(problem.out, case.d_layout, device) if case.beta else None,
            bias=vector(problem.bias, case.m) if case.bias else None,
            scale_a=scale(case.m),
            scale_b=scale(case.n),
        )

    @property
    def device(self) -> torch.device:
        return self.d.data.device

    def reset_output(self) -> None:
        """Without this, the right answer of an earlier launch would hide one that writes nothing."""
        if self.c:
            self.d.data.copy_(self.c.data)
        else:
            self.d.data.fill_(nan_byte(self.d.element))
