"""Measures what the default checks cost, against the bare float64 product that a full reference would need.

    python -m benchmarks.check_cost [--sizes 2048 4096] [--rounds 5]

The case is bf16, and both sides are measured in one run, on one thread. The checks' time is all that `Checker.run` does
except launching the kernel and drawing the case's own inputs, which a run without checks would pay for too. As in a
child process, the repeat writes to memory that is kept from earlier cases; the column "first" is the case that has to
fault that memory in. Memory is measured in a fresh process for each size.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # as in a child process; the float64 product gets huge pages too

import argparse
import multiprocessing
import time
from pathlib import Path

import torch

from farm.child.check.arena import Arena
from farm.child.check.checker import Checker
from farm.child.check.inputs import fill_inputs
from farm.child.check.operands import Operands
from farm.child.check.preparation import Preparation
from farm.child.check.views import gemm_of
from farm.gemm.case import Case
from farm.gemm.interface import Numerics
from farm.gemm.problem import Problem
from farm.record.settings import CheckSettings

TARGETS = {2048: 30, 4096: 75}


def problem_of(size):
    return Problem(Case(m=size, n=size, k=size, dtype="bf16", trans="TN"), "cpu")


def multiply(operands):
    """Multiply in bf16 correctly and quickly on any CPU. Working in slabs keeps this kernel's own memory small."""
    gemm = gemm_of(operands)
    for rows in range(0, gemm.case.m, 256):
        rhs = gemm.rhs[:, rows : rows + 256].float()
        for lhs, out in zip(gemm.lhs.split(256), gemm.out[:, rows : rows + 256].split(256), strict=True):
            out.copy_(lhs.float() @ rhs)
    return Numerics()


def checks_s(size, arena, **settings):
    not_ours_s = 0.0

    def off_the_clock(function):
        def timed(operands):
            nonlocal not_ours_s
            started = time.perf_counter()
            result = function(operands)
            not_ours_s += time.perf_counter() - started
            return result

        return timed

    operands = Operands.allocate(problem_of(size), torch.device("cpu"))
    for buffer in operands:
        buffer.memory.zero_()  # a run without checks would fault these pages in too
    fill = off_the_clock(lambda operands: fill_inputs(operands, 1))
    started = time.perf_counter()
    checker = Checker(
        operands, off_the_clock(multiply), fill, Preparation(operands.problem, CheckSettings(**settings), 1), arena
    )
    checker.run()
    report = checker.report()
    elapsed_s = time.perf_counter() - started
    assert report.passed, report
    assert {"guards", "probe", "sample", "repeat"} <= set(report.checks)
    return elapsed_s - not_ours_s


def float64_product_s(size):
    a, b = torch.randn(2, size, size, dtype=torch.float64)
    out = torch.zeros_like(a)
    started = time.perf_counter()
    torch.mm(a, b.T, out=out)
    return time.perf_counter() - started


def status_bytes(key):
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * 1024


def extra_bytes(size, full_reference):
    checks_s(300, Arena())  # loads the libraries
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status_bytes("VmRSS")
    checks_s(size, Arena(), full_reference=full_reference)
    return status_bytes("VmHWM") - before - problem_of(size).operand_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2048, 4096])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    checks_s(300, Arena())
    print("size  first ms  checks ms  float64 ms  ratio  target  operands MiB  extra MiB  with full reference")
    for size in arguments.sizes:
        arena = Arena()
        first_s = checks_s(size, arena)
        rounds = [(checks_s(size, arena), float64_product_s(size)) for _ in range(arguments.rounds)]
        # Take each side's fastest round, because on a shared machine the medians can come from different spells.
        ours_s, theirs_s = map(min, zip(*rounds, strict=True))
        print(
            f"{'':<6}each round:", ", ".join(f"{ours * 1e3:.0f} ms against {theirs:.1f} s" for ours, theirs in rounds)
        )
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            extra, extra_full = (pool.apply(extra_bytes, (size, mode)) / 2**20 for mode in ("auto", "always"))
        ratio, target = theirs_s / ours_s, TARGETS.get(size)
        verdict = f"1/{target} {'met' if ratio >= target else 'MISSED'}" if target else "-"
        print(
            f"{size:<6}{first_s * 1e3:>8.1f}{ours_s * 1e3:>11.1f}{theirs_s * 1e3:>12.0f}  1/{ratio:<5.0f}{verdict:<11}"
            f"{problem_of(size).operand_bytes / 2**20:>9.0f}{extra:>11.0f}{extra_full:>21.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
