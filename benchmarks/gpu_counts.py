"""Counts the launches that farm makes on a GPU beside the kernel's own, and the times that the host waits for it.

    python -m benchmarks.gpu_counts [--calls]

It needs no GPU: `counted_gpu.py` fakes an sm90. Each case is attempted twice and the second attempt counts, as for any
case but a child's first. A timed case takes 20 samples, in four turns. The trace is left out. So are the warm-up
and the launch that holds the device before each sample of a short case, since those depend on the clock.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

from benchmarks.counted_gpu import counted_gpu
from farm.child.execute import Executor
from farm.child.identify import identify
from farm.child.protocol import Task
from farm.child.timing.clock import GpuClock
from farm.gemm.case import Case
from farm.kernels.spec import KernelSpec
from farm.kernels.torch_path import bind_torch
from farm.record.fleet import DeviceRequest
from farm.record.settings import Settings, TimingSettings

UNTIMED = Settings(timing=None, trace=False)
TIMED = Settings(timing=TimingSettings(samples=20, rotating_mib=64, budget_s=600), trace=False)
CASES = {
    "small": Case(m=48, n=40, k=32),
    "large": Case(m=1100, n=1030, k=130, trans="TN"),
    "epilogue": Case.padded(3, m=130, n=70, k=40, batch=3, beta=1, bias=True, activation="relu"),
}


def fake_device():
    update = {"arch": "sm90", "memory_bytes": 2**36}
    return identify(DeviceRequest(arch="cpu")).model_copy(update=update)


def steady_clock():
    """Make every block seem to take a millisecond, so that a sample is one launch on any machine."""
    return patch.multiple(GpuClock, warm_up_s=0, seconds_between=lambda *marks: 0.001, hold=lambda *duration_s: None)


def counts_of(case, settings):
    """Return the launches and the waits of one attempt, each by the name of the call."""
    with counted_gpu() as counts, steady_clock():

        @counts.paused()
        def bind(gemm, problem):
            bound = bind_torch(gemm, problem, on_gpu=False)
            return replace(bound, launch=counts.paused()(bound.launch))

        executor = Executor(fake_device(), settings, KernelSpec(name="torch"))
        with counts.paused():
            executor.attempt(Task(case=case), bind)
        outcome = executor.attempt(Task(case=case), bind)
    assert outcome.verdict == "passed", outcome.log or outcome.reason
    return counts.launches, counts.waits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", action="store_true", help="Also list the calls.")
    lists_calls = parser.parse_args().calls
    for case in CASES.values():
        for name, settings in (("untimed", UNTIMED), ("timed", TIMED)):
            launches, waits = counts_of(case, settings)
            print(f"{case.label}, {name}: {launches.total()} launches and {waits.total()} waits")
            if lists_calls:
                print(f"    launches: {dict(launches.most_common())}\n    waits: {dict(waits.most_common())}")


if __name__ == "__main__":
    main()
