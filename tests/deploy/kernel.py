"""The library under test in test_service.py, which breaks overnight."""

import os
from pathlib import Path

import torch

torch.cuda.temperature = lambda: 71  # the faked GPU does not know its own


def gemm(gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
    if gemm.case.m == 33 and Path(os.environ["TEST_GATE"], "broken").exists():
        gemm.out.mul_(1.5)
