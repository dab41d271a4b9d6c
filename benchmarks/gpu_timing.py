"""Compares farm's GPU times with `triton.testing.do_bench` and PyTorch's timer, and measures the cost of the checks.

    python -m benchmarks.gpu_timing

do_bench wipes the cache and puts two events around every launch, whereas farm rotates buffers and times blocks. So each
of do_bench's times includes that of a pair of events, which is shown as its time for doing nothing. The checks' time is
all that a timed attempt spends on its inputs, its trace and its checks, those of timed launches included, less the
kernel's three checked launches. Each of farm's figures is the median of five attempts.
"""

import sys
import time
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import torch
from torch.utils import benchmark

from benchmarks.pairs import verdict
from farm.child.check.checker import Checker
from farm.child.check.inputs import fill_inputs
from farm.child.check.operands import Operands
from farm.child.check.timed import TimedOutputs
from farm.child.check.views import gemm_of
from farm.child.execute import Executor
from farm.child.identify import identify, survey_gpus
from farm.child.protocol import Task
from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.kernels.builtin import BuiltinKind
from farm.kernels.spec import KernelSpec
from farm.record.fleet import DeviceRequest
from farm.record.settings import Settings, TimingSettings

SIZES = [(256, 256, 256), (1024, 1024, 1024), (8192, 32, 8192), (4096, 4096, 4096), (8192,) * 3, (16384,) * 3]
ROUNDS = 5
SMALL_S = 20e-6  # a host takes about this long to enqueue a launch
CHECKS = ((Checker, "run"), (Checker, "check_timed"), (TimedOutputs, "__init__"), (TimedOutputs, "close"))


def attempts(device, settings, case, bind):
    """Attempt the case several times. Return the median time of an attempt and of its checks, and each timing."""
    executor, times_s, checks_s, timings = Executor(device, settings, KernelSpec(name="torch")), [], [], []

    def on_the_stopwatch(method):
        def timed(*arguments):
            torch.cuda.synchronize()
            started = time.perf_counter()
            result = method(*arguments)
            torch.cuda.synchronize()
            checks_s[-1] += time.perf_counter() - started
            return result

        return timed

    with ExitStack() as patches:
        for owner, name in CHECKS:
            patches.enter_context(patch.object(owner, name, on_the_stopwatch(getattr(owner, name))))
        for _ in range(ROUNDS):
            checks_s.append(0.0)
            started = time.perf_counter()
            outcome = executor.attempt(Task(case=case), bind)
            times_s.append(time.perf_counter() - started)
            timings.append(outcome.timing)
            assert outcome.verdict == "passed", f"{case.label}: {outcome.reason}"
    return median(times_s), median(checks_s), timings


def others_s(problem, bind):
    """Return the time of one launch according to do_bench, and according to PyTorch's timer."""
    from triton.testing import do_bench

    operands = Operands.allocate(problem, torch.device("cuda"))
    fill_inputs(operands, seed=0)
    gemm = gemm_of(operands)
    launch = bind(gemm, problem).launch
    timer = benchmark.Timer("launch(gemm)", globals={"launch": launch, "gemm": gemm})
    return do_bench(lambda: launch(gemm), return_mode="median") / 1000, timer.blocked_autorange().median


def main(sizes=SIZES):
    from triton.testing import do_bench

    arch, bind = survey_gpus().archs[0], BuiltinKind().load(KernelSpec(name="torch"), on_gpu=True)
    device = identify(DeviceRequest(arch=arch))
    lines, shares, small_ratios = [], [], []
    for m, n, k in sizes:
        case = Case(m=m, n=n, k=k, dtype="bf16", trans="TN")
        whole_s, checks_s, timings = attempts(device, Settings(), case, bind)
        ours_s = median(timing.median_s for timing in timings)
        *_, replays = attempts(device, Settings(timing=TimingSettings(graph=True)), case, bind)
        do_bench_s, torchs_s = others_s(Problem(case, arch), bind)
        checks_s -= 3 * ours_s
        shares.append(checks_s / whole_s)
        small_ratios += [ours_s / do_bench_s] * (do_bench_s < SMALL_S or not lines)
        lines.append(
            f"{case.label}: farm {ours_s * 1e6:,.1f} us{' (launch-bound)' * timings[-1].launch_bound}, "
            f"graph {median(timing.graph_s for timing in replays) * 1e6:,.1f}, do_bench {do_bench_s * 1e6:,.1f}, "
            f"PyTorch's timer {torchs_s * 1e6:,.1f}; checks {checks_s * 1e3:.1f} ms of {whole_s * 1e3:,.0f} "
            f"({shares[-1]:.0%})"
        )
    are_cheap, are_close = max(shares) < 0.1, all(abs(ratio - 1) <= 0.1 for ratio in small_ratios)
    verdict(f"{device.model} ({arch})", "\n    ".join(lines), "checks under 10% of a timed case", are_cheap)
    figures = f"{', '.join(f'{ratio:.2f}' for ratio in small_ratios)} times do_bench's, "
    figures += f"which gives {do_bench(lambda: None, return_mode='median') * 1000:.1f} us for doing nothing"
    verdict("The time of a small case", figures, "within 10%", are_close)
    return not (are_cheap and are_close)


if __name__ == "__main__":
    sys.exit(main())
