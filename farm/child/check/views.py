"""Turns a case's buffers into the `Gemm` that a kernel is handed, which is the BLAS problem in PyTorch's terms.

PyTorch is row-major, so it is asked for the transposed product, D' = op(B)' op(A)'. It swaps the operands back on its
way to the library, which then gets the case's own sizes, transposes and leading dimensions.
"""

from torch import Tensor

from farm.child.check.operands import Buffer, Operands
from farm.gemm.interface import Gemm
from farm.gemm.operand import Role

# Each of these fields of a `Gemm` is a view of one matrix. Timed launches rotate through copies of those.
ROLE_OF_FIELD: dict[str, Role] = {"lhs": "b", "rhs": "a", "out": "d", "c": "c"}


def gemm_of(operands: Operands) -> Gemm:
    case = operands.problem.case

    def view(buffer: Buffer, trans: str) -> Tensor:
        # Each view is new, since a kernel may reshape its own.
        layout = buffer.layout
        shape, strides = (layout.columns, layout.rows), (layout.ld, 1)
        if trans != "N":
            shape, strides = shape[::-1], strides[::-1]
        if layout.batch == 1:
            return buffer.flat.as_strided(shape, strides)
        return buffer.flat.as_strided((layout.batch, *shape), (buffer.matrices.stride(0), *strides))

    def scale(buffer: Buffer | None, row_shape: tuple[int, int]) -> Tensor | None:
        if buffer is None or case.scale != "row":
            return buffer.flat.view(()) if buffer else None
        return buffer.flat.view((buffer.layout.batch, *row_shape) if buffer.layout.batch > 1 else row_shape)

    return Gemm(
        lhs=view(operands.b, case.trans[1]),
        rhs=view(operands.a, case.trans[0]),
        out=view(operands.d, "N"),
        alpha=case.alpha,
        beta=case.beta,
        bias=operands.bias.flat.view(case.m) if operands.bias else None,
        activation=case.activation,
        lhs_scale=view(operands.blocks_b, "N") if operands.blocks_b else scale(operands.scale_b, (case.n, 1)),
        rhs_scale=view(operands.blocks_a, "T") if operands.blocks_a else scale(operands.scale_a, (1, case.m)),
        case=case,
        lhs_zero=case.b_zero,
        rhs_zero=case.a_zero,
        out_zero=case.d_zero,
        clamp=operands.problem.clamp if operands.problem.is_requantized else None,
        c=view(operands.c, "N") if operands.c and case.separate_c else None,
        group_ends=operands.group_ends.flat[:] if operands.group_ends else None,
    )
