"""On a GPU: farm's times against `triton.testing.do_bench`, and the checks' share of a timed case.

    python -m benchmarks.gpu_timing

do_bench wipes the cache and puts two events round every launch, where farm rotates buffers and times blocks. So the two
should agree on large cases, and do_bench should read a few microseconds more on small ones.
"""

import sys
import time
from statistics import median

import torch

from benchmarks.pairs import verdict
from farm.device.execute import Executor
from farm.device.identify import identify, survey_gpus
from farm.device.inputs import fill_inputs
from farm.device.kernels import load_kernel
from farm.device.views import gemm_of
from farm.model.case import Case
from farm.model.fleet import DeviceRequest
from farm.model.messages import Task
from farm.model.problem import Problem
from farm.model.settings import KernelSpec, Settings
from farm.validate.operands import Operands

SIZES = [(256, 256, 256), (1024, 1024, 1024), (8192, 32, 8192), (4096, 4096, 4096), (8192, 8192, 8192)]


def attempt(executor, case, bind):
    """The median wall time of three, and the last outcome."""
    times_s = []
    for _ in range(3):
        started = time.perf_counter()
        outcome = executor.attempt(Task(case=case), bind)
        times_s.append(time.perf_counter() - started)
        assert outcome.verdict == "passed", f"{case.label}: {outcome.reason}"
    return median(times_s), outcome


def do_bench_s(problem, bind):
    from triton.testing import do_bench

    operands = Operands.allocate(problem, torch.device("cuda"))
    fill_inputs(operands, seed=0)
    gemm = gemm_of(operands)
    launch = bind(gemm, problem).launch
    return do_bench(lambda: launch(gemm), return_mode="median") / 1000


def main(sizes=SIZES):
    arch, bind = survey_gpus().archs[0], load_kernel(KernelSpec(name="torch"), on_gpu=True)
    device = identify(DeviceRequest(arch=arch))
    timed, untimed = (Executor(device, settings, "torch") for settings in (Settings(), Settings(timing=None)))
    lines, shares = [], []
    for m, n, k in sizes:
        case = Case(m=m, n=n, k=k, dtype="bf16", trans="TN")
        (whole_s, outcome), (checked_s, _) = attempt(timed, case, bind), attempt(untimed, case, bind)
        ours_s, theirs_s = outcome.timing.median_s, do_bench_s(Problem(case, arch), bind)
        shares.append((checked_s - 3 * ours_s) / whole_s)
        lines.append(
            f"{case.label}: farm {ours_s * 1e6:,.1f} us{' (launch-bound)' * outcome.timing.launch_bound}, do_bench "
            f"{theirs_s * 1e6:,.1f} us: {ours_s / theirs_s:.3f}x; checks {shares[-1]:.0%} of {whole_s * 1e3:,.0f} ms"
        )
    verdict(f"{device.model} ({arch})", "\n    ".join(lines), "checks under 10% of a timed case", max(shares) < 0.1)
    return max(shares) >= 0.1


if __name__ == "__main__":
    sys.exit(main())
