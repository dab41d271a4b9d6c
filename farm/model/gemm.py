"""What a kernel is handed: one case's operands, in PyTorch's terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

    from farm.model.case import Case


@dataclass(frozen=True)
class Gemm:
    """A kernel must leave this in `out`:

        activation(alpha * lhs_scale * rhs_scale * (lhs @ rhs) + beta * out + bias)

    PyTorch is row-major, so this is the BLAS problem transposed. The tensors are views with the case's
    real strides; `lhs`, `rhs` and `out` have a leading batch dimension when `case.batch > 1`.
    """

    lhs: Tensor  # n x k, from B
    rhs: Tensor  # k x m, from A
    out: Tensor  # n x m; holds C on entry when beta is not 0
    alpha: float
    beta: float
    bias: Tensor | None  # m
    activation: str
    lhs_scale: Tensor | None  # f32: a scalar, or n x 1
    rhs_scale: Tensor | None  # f32: a scalar, or 1 x m
    case: Case


Kernel = Callable[[Gemm], object]


@dataclass(frozen=True)
class Numerics:
    """Where a kernel declares that it departs from one rounding of the exact formula."""

    roundings: int = 0  # intermediate values that it stores in the output type
    gelu: Literal["tanh", "erf"] = "tanh"
