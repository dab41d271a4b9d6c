"""Kernels that tests pass with --kernel. `by_m` misbehaves in the way that the case's m picks."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

WRONG, SEGFAULT, EXIT, HANG, RAISE, DECLINE, NOISY, SPAWN, WAIT = range(11, 20)


def right(gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)


def by_m(gemm):
    right(gemm)
    m = gemm.case.m
    if m == WRONG:
        gemm.out.mul_(1.01)
    elif m == SEGFAULT:
        print("about to fault on", os.environ["FARM_DEVICE_ID"], file=sys.stderr)
        ctypes.string_at(0)
    elif m == EXIT:
        sys.exit(0)
    elif m == HANG:
        time.sleep(600)
    elif m == RAISE:
        raise ValueError("no tile\nfor \x1b[31m\udc80this")
    elif m == DECLINE:
        raise NotImplementedError("m is odd to me")
    elif m == NOISY:
        os.write(1, b'{"reply": "done"}\n' * 50_000)
    elif m == SPAWN:
        subprocess.Popen(["sleep", "600"])
    elif m == WAIT:
        gate = Path(os.environ["TEST_GATE"])
        (gate / f"waiting-{os.getpid()}").touch()
        while not (gate / "open").exists():
            time.sleep(0.05)
