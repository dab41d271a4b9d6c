"""What only a real GPU can show. `make gpu-check` runs these; `make test` leaves them out."""

import pytest

from tests.support.commands import read_summary, run_farm

pytestmark = pytest.mark.gpu

KERNELS = """
import torch

def faults(gemm):
    if gemm.case.m == 24:  # an index out of range is a fault on the device, which poisons its context
        gemm.out[torch.tensor([2**30], device=gemm.out.device)] = 0
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
"""


def results_of(write, cases, *flags):
    done = run_farm("submit", "--suite", write("s.yaml", f"cases: {cases}"), "--workers", 1, "--out", "run", *flags)
    summary = read_summary("run")
    assert summary["archs"] != ["cpu"], done.output
    return summary["results"]


def test_a_fault_on_the_device_costs_only_its_own_case(write):
    kernel = write("k.py", KERNELS) + ":faults"
    results = results_of(write, "[{m: [16, 24, 32], n: 8, k: 8}]", "--kernel", kernel, "--blame-budget", 0)
    assert [result["verdict"] == "passed" for result in results] == [True, False, True]


def test_timing_tells_the_hosts_share_from_the_devices(write):
    tiny, large = results_of(write, "[{size: [[16, 16, 16], [4096, 4096, 4096]], dtype: f16}]", "--graph")
    assert (tiny["verdict"], large["verdict"], large["timing"]["launch_bound"]) == ("passed", "passed", False)
    assert min(tiny["timing"]["graph_s"], large["timing"]["graph_s"], tiny["timing"]["host_s"]) > 0
    assert large["trace"]["device_kernels"]
    assert (large["roofline_share"] or 0) < 1.1


def test_every_blas_path_of_the_vendor_is_right_and_one_is_covered(write):
    paths = [word for path in ("hipblaslt", "rocblas", "cublaslt", "cublas") for word in ("--kernel", path)]
    results = results_of(write, "[{size: [520, 264, 1000], dtype: bf16, trans: TN}]", *paths)
    assert sorted(result["verdict"] for result in results) == ["passed", "passed", "unsupported", "unsupported"]
    assert any(result["trace"] and not result["trace"]["fell_back"] for result in results)
