"""The library under test at a `Site`. A file `broken`, `slow` or `stuck` in the folder TEST_GATE changes it."""

import os
import random
import time
from pathlib import Path

import torch

FLOATS = {"f32", "f16", "bf16"}
LAUNCH_MS, SLOWDOWN = 10, 4
GATE = Path(os.environ["TEST_GATE"])
IS_BROKEN, IS_SLOW, IS_STUCK = ((GATE / name).exists() for name in ("broken", "slow", "stuck"))
# The faked GPU gets a clock of its own, which only launches move. Its times then do not depend on the machine's load,
# so the scheduled jobs can run with their real thresholds.
_now_ms, _noise = torch.zeros((), dtype=torch.float64), random.Random(1)


def _record(event):
    event.at = _now_ms.item() / 1000


torch.cuda.Event.record = _record
torch.cuda.temperature = lambda: 71  # the faked GPU does not know its own


def gemm(gemm):
    case = gemm.case
    if IS_STUCK and case.m == 35:
        (GATE / "is-stuck").touch()
        time.sleep(3600)
    if case.scale != "none" or case.activation != "none" or not {case.dtype, case.b_dtype, case.out_dtype} <= FLOATS:
        raise NotImplementedError("it has only plain floats")
    # A result that is rounded only once uses none of its allowance, and would leave no closest pass to show.
    wide = torch.float32 if (case.n, case.k, case.dtype) == (32, 32, "f32") else torch.float64
    result = gemm.alpha * (gemm.lhs.to(wide) @ gemm.rhs.to(wide)).double()
    result += gemm.beta * gemm.out.double() if gemm.beta else 0
    gemm.out.copy_(result if gemm.bias is None else result + gemm.bias.double())
    if IS_BROKEN and (case.m, case.n, case.k) == (33, 32, 32):
        gemm.out.mul_(1.5)
    _now_ms.add_(LAUNCH_MS * (SLOWDOWN if IS_SLOW else 1) * _noise.gauss(1, 0.005))
