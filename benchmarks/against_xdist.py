"""Times farm against the script that it replaces: pytest-xdist, with `assert_close` on a full float64 product.

    python -m benchmarks.against_xdist [--large 100] [--small 4000]

Both are timed as whole processes, with two workers, the same bf16 shapes and the same PyTorch call. farm runs every
default check, and launches the kernel three times where the script launches it once. The floor is the time of those
launches plus the time to import torch, each measured on an otherwise idle machine. The tiny cases run three
times on each side, in turns, and the medians count.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from benchmarks.pairs import FARM, summary_in, timed, verdict, write_suite

WORKERS = 2
TINY_TARGET, LARGE_TARGET = 2.5, 5  # the second is for a CPU with AMX
SCRIPT = """
import pytest, torch

@pytest.mark.parametrize(("m", "n", "k"), {sizes})
def test_gemm(m, n, k):
    x, w = torch.randn(n, k).bfloat16(), torch.randn(m, k).bfloat16()
    torch.testing.assert_close((x @ w.T).double(), x.double() @ w.double().T, rtol=1e-2, atol=1e-2)
"""


def distinct_sizes(count, low, high):
    rng, sizes = random.Random(0), set()
    while len(sizes) < count:
        sizes.add(tuple(rng.randint(low, high) for _ in "mnk"))
    return sorted(sizes)


def three_launches_s(m, n, k):
    x, w = torch.randn(n, k).bfloat16(), torch.randn(m, k).bfloat16()
    started = time.perf_counter()
    for _ in range(3):
        x @ w.T
    return time.perf_counter() - started


def one_round_s(sizes):
    """Return the times of xdist and of farm. The folder is new, so that neither learns from an earlier round."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "test_gemm.py").write_text(SCRIPT.format(sizes=sizes))
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        theirs_s = timed(sys.executable, "-m", "pytest", "-q", "-n", WORKERS, cwd=folder, env=one_thread)
        flags = ["--suite", write_suite(folder, sizes, dtype="bf16", trans="TN"), "--arch", "cpu", "--no-timing"]
        ours_s = timed(FARM, "submit", *flags, "--workers", WORKERS, "--out", "run", cwd=folder)
        assert summary_in(Path(folder) / "run")["counts"]["passed"] == len(sizes)
    return theirs_s, ours_s


def side_by_side(work, sizes, target, rounds):
    torch.set_num_threads(1)
    theirs_s, ours_s = map(median, zip(*(one_round_s(sizes) for _ in range(rounds)), strict=True))
    import_s = timed(sys.executable, "-c", "import torch", cwd=None)
    some = sizes[:: max(1, len(sizes) // 4)] if max(sizes[0]) > 1000 else sizes
    launches_s = sum(three_launches_s(*size) for size in some) / len(some) * len(sizes) / WORKERS
    figures = f"farm {ours_s:.1f} s, xdist {theirs_s:.1f} s: {theirs_s / ours_s:.2f}x. "
    figures += f"The floor is {import_s:.1f} s to import torch and {launches_s:.1f} s of launches: "
    figures += f"with free inputs and checks, {theirs_s / (import_s + launches_s):.2f}x"
    verdict(work, figures, f"{target}x", theirs_s / ours_s >= target)


def tiny(count=4000):
    side_by_side(f"{count:,} bf16 cases under 90^3", distinct_sizes(count, 1, 89), TINY_TARGET, rounds=3)


def large(count=100):
    side_by_side(f"{count} bf16 cases near 2048^3", distinct_sizes(count, 2000, 2096), LARGE_TARGET, rounds=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=100)
    parser.add_argument("--small", type=int, default=4000)
    arguments = parser.parse_args()
    if arguments.small:
        tiny(arguments.small)
    if arguments.large:
        large(arguments.large)


if __name__ == "__main__":
    main()
