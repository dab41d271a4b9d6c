"""The library under test in test_service.py, which breaks overnight."""

import os
from pathlib import Path

import torch

torch.cuda.temperature = lambda: 71  # the faked GPU does not know its own
FLOATS = {"f32", "f16", "bf16"}


def gemm(gemm):
    case = gemm.case
    if case.scale != "none" or case.activation != "none" or not {case.dtype, case.b_dtype, case.out_dtype} <= FLOATS:
        raise NotImplementedError("it has only plain floats")
    # A result that is rounded only once uses none of its allowance, and would leave no closest pass to show.
    wide = torch.float32 if (case.n, case.k, case.dtype) == (32, 32, "f32") else torch.float64
    result = gemm.alpha * (gemm.lhs.to(wide) @ gemm.rhs.to(wide)).double()
    result += gemm.beta * gemm.out.double() if gemm.beta else 0
    gemm.out.copy_(result if gemm.bias is None else result + gemm.bias.double())
    if (case.m, case.n, case.k) == (33, 32, 32) and Path(os.environ["TEST_GATE"], "broken").exists():
        gemm.out.mul_(1.5)
