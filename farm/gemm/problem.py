"""Resolves a case for one arch, which gives `fp8` a flavour and every operand a format and a size in bytes.

The capability table judges a `Problem`, and the checks allocate and fill the operands that it lists.
"""

from dataclasses import dataclass
from itertools import pairwise

from farm.base.cached import cached_property
from farm.gemm.activations import ACTIVATIONS, Activation
from farm.gemm.archs import CPU, ArchFacts, facts_of
from farm.gemm.blocks import Blocks, Side, blocks_of, in_pairs
from farm.gemm.case import Case
from farm.gemm.dtypes import FORMATS, Format, format_of, stored_as
from farm.gemm.layout import Layout
from farm.gemm.operand import Operand, Role


@dataclass(frozen=True)
class Problem:
    case: Case
    arch: str
    on_stand_in: bool = False  # a CPU does the arithmetic in place of the arch

    @property
    def facts(self) -> ArchFacts:
        return facts_of(self.arch)

    @cached_property
    def a(self) -> Format:
        return format_of(self.case.dtype, self.facts.fp8)

    @cached_property
    def b(self) -> Format:
        return format_of(self.case.b_dtype, self.facts.fp8)

    @cached_property
    def out(self) -> Format:
        return format_of(self.case.out_dtype, self.facts.fp8)

    @property
    def bias(self) -> Format:
        if self.is_requantized:
            return FORMATS["f32"]
        return FORMATS["bf16"] if self.out.is_float8 else self.out

    @property
    def scale(self) -> Format:
        return FORMATS["f32"]

    @cached_property
    def blocks(self) -> dict[Side, Blocks]:
        """Return the inputs that have a scale for each block of k."""
        return blocks_of(self.case)

    @property
    def sums_integers(self) -> bool:
        """Return whether the dot products are exact integers. Those of quantized weights are not."""
        return self.a.is_integer and not self.case.has_weights

    @cached_property
    def depth(self) -> int:
        """Return the length of the longest dot product."""
        case = self.case
        return max(end - start for start, end in pairwise((0, *case.group_ends))) if case.group_axis == "k" else case.k

    @cached_property
    def matrices(self) -> list[Operand]:
        """Return A, B and D, and C and the block scales where there are any. The rest is too small to count."""
        case = self.case
        matrices = [
            _input("a", self.a, case.a_layout, case.offset_a, k_is_rows=case.trans[0] == "T"),
            _input("b", self.b, case.b_layout, case.offset_b, k_is_rows=case.trans[1] == "N"),
            Operand("d", self.out, case.d_layout, case.offset_d),
        ]
        if case.beta or case.separate_c:
            matrices.append(Operand("c", self.out, case.c_layout, case.offset_c))
        for side, blocks in self.blocks.items():
            lines, layout = (case.m, case.a_layout) if side == "a" else (case.n, case.b_layout)
            role: Role = "blocks_a" if side == "a" else "blocks_b"
            matrices.append(Operand(role, blocks.scale, blocks.scales_layout(lines, case.k, layout)))
        return matrices

    def overlaps_in_part(self, side: Side) -> bool:
        """Return whether an input's matrices share some bytes, but not all. For FP4 the case's layout cannot say."""
        return self.case.batch > 1 and self.matrices[side == "b"].layout.overlaps_in_part

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        """Return every operand that the case has.

        Inputs are drawn from one generator in this order, so another order would change every case's inputs.
        """
        case, operands = self.case, list(self.matrices)
        if case.bias:
            operands.append(Operand("bias", self.bias, Layout.vector(case.m), case.offset_bias))
        if case.scale == "tensor":
            operands += [
                Operand("scale_a", self.scale, Layout.vector(1)),
                Operand("scale_b", self.scale, Layout.vector(1)),
            ]
        elif case.scale == "row":  # each group has its own, except where the groups share out B's columns
            b_vectors = case.groups if case.group_axis == "k" else 1
            operands.append(Operand("scale_a", self.scale, Layout.vector(case.m)._replace(batch=case.groups)))
            operands.append(Operand("scale_b", self.scale, Layout.vector(case.n)._replace(batch=b_vectors)))
        if case.groups > 1:
            operands.append(Operand("group_ends", FORMATS["int32"], Layout.vector(case.groups)))
        return tuple(operands)

    @property
    def activation(self) -> Activation:
        return ACTIVATIONS[self.case.activation]

    @property
    def is_float8(self) -> bool:
        return self.a.is_float8 and self.b.is_float8

    @property
    def is_requantized(self) -> bool:
        """Return whether the result is rounded and clamped to an 8-bit integer."""
        return self.out.is_integer8

    def flushes(self, element: Format) -> bool:
        """Return whether the device's own instructions may take this type's subnormal numbers for zero."""
        return element.name in self.facts.flushed_types + (facts_of(CPU).flushed_types if self.on_stand_in else ())

    @property
    def clamp(self) -> tuple[int, int]:
        """Return the least and the greatest value of a requantized output."""
        low, high = self.case.clamp_min, self.case.clamp_max
        return int(self.out.lowest if low is None else low), int(self.out.largest if high is None else high)

    @property
    def operand_bytes(self) -> int:
        """Return the memory that A, B and D take, with their padding and their block scales."""
        return sum(matrix.size_bytes for matrix in self.matrices if matrix.role != "c")

    @property
    def moved_bytes(self) -> int:
        """Return the least memory traffic of one launch, which is each element once, without the padding.

        int4 counts as packed, as a real kernel holds it, and the A of an empty group does not count.
        """
        case, moved = self.case, 0
        used_groups = len({0, *case.group_ends}) - 1 if case.groups > 1 and case.group_axis == "n" else None
        for role, element, layout, _ in self.matrices:
            if used_groups is not None and role in ("a", "blocks_a"):
                layout = layout._replace(batch=used_groups)
            if role != "c" or case.beta:
                moved += (self.a if element.name == "int4" else element).bytes_for(layout.distinct_elements)
        return moved

    @property
    def footprint_bytes(self) -> int:
        """Return the memory that the checks need: every matrix, and a second D for the repeats to write to."""
        if variety := (case := self.case).variety:
            return variety.footprint_bytes(case.m, case.n, case.k)
        return sum(matrix.size_bytes * (2 if matrix.role == "d" else 1) for matrix in self.matrices)


def footprint_bytes_of(case: Case) -> int:
    """Return `Problem.footprint_bytes`, which is the same on every arch. For a packed case this is very quick."""
    return case.variety.footprint_bytes(case.m, case.n, case.k) if case.variety else Problem(case, CPU).footprint_bytes


def _input(side: Side, element: Format, layout: Layout, offset: int, *, k_is_rows: bool) -> Operand:
    if element.is_float4:
        layout, offset = in_pairs(layout, k_is_rows=k_is_rows), offset // 2
    return Operand(side, stored_as(element), layout, offset)
