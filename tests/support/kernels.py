"""Kernels that tests pass with --kernel. `by_m` misbehaves in the way that the case's m picks."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

WRONG, SEGFAULT, EXIT, HANG, RAISE, DECLINE, NOISY, SPAWN, WAIT, KILLED, POISON = (
    11,
    12,
    13,
    14,
    15,
    16,
    17,
    18,
    19,
    41,
    42,
)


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
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    elif m == KILLED:
        os.kill(os.getpid(), 9)
    elif m == POISON:
        torch.ones = torch.matmul = None  # as after a GPU fault, nothing works in this process again
        raise RuntimeError("an illegal memory access was encountered")
    elif m == WAIT:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        gate = Path(os.environ["TEST_GATE"])
        (gate / f"waiting-{os.getpid()}").touch()
        while not (gate / "open").exists():
            time.sleep(0.05)


def by_device(gemm):
    right(gemm)
    device = os.environ["FARM_DEVICE_ID"]
    if device.startswith("sick/") or device.endswith("/cpu2"):
        gemm.out[0, 0] += 1
    time.sleep(0.04 if device.endswith("/cpu1") else 0.01)
