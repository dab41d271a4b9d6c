"""What only a real GPU can show. `make gpu-check` runs these; `make test` leaves them out."""

import sys
from pathlib import Path

import pytest

from tests.support.commands import Started, read_summary, run_farm
from tests.support.special_cases import ROUTES

pytestmark = pytest.mark.gpu

KERNELS = """
import torch

def faults(gemm):
    if gemm.case.m == 24:  # an index out of range is a fault on the device, which poisons its context
        gemm.out[torch.tensor([2**30], device=gemm.out.device)] = 0
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)

def stalls(gemm):
    if gemm.case.m == 24:
        torch.cuda._sleep(3 * 10**10)  # cycles: a quarter of a minute
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)

SIDE = torch.cuda.Stream()

def on_another_stream(gemm):
    SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(SIDE):
        torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)

def waits(gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
    torch.cuda.synchronize()

def loses_a_product(gemm):
    torch.matmul(gemm.lhs[:, 1:], gemm.rhs[1:], out=gemm.out)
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
    assert (tiny["timing"]["queued_ahead"], tiny["timing"]["launch_bound"]) == (True, False)
    assert tiny["time_s"] < 2 * tiny["timing"]["graph_s"]
    assert min(tiny["timing"]["graph_s"], large["timing"]["graph_s"], tiny["timing"]["host_s"]) > 0
    assert large["trace"]["device_kernels"]
    assert (large["roofline_share"] or 0) < 1.1


def test_every_blas_path_of_the_vendor_is_right_and_one_is_covered(write):
    paths = [word for path in ("hipblaslt", "rocblas", "cublaslt", "cublas") for word in ("--kernel", path)]
    results = results_of(write, "[{size: [520, 264, 1000], dtype: bf16, trans: TN}]", *paths)
    assert sorted(result["verdict"] for result in results) == ["passed", "passed", "unsupported", "unsupported"]
    assert any(result["trace"] and not result["trace"]["fell_back"] for result in results)


def test_a_kernel_that_stalls_on_the_device_costs_only_its_own_case(write):
    flags = ("--kernel", write("k.py", KERNELS) + ":stalls", "--timeout", 8, "--blame-budget", 0, "--no-timing")
    results = results_of(write, "[{m: [16, 24, 32], n: 8, k: 8}]", *flags)
    assert [result["verdict"] for result in results] == ["passed", "timeout", "passed"]


def test_work_on_another_stream_gets_no_time(write):
    flags = ("--kernel", write("k.py", KERNELS) + ":on_another_stream", "--blame-budget", 0)
    (result,) = results_of(write, "[{size: [4096, 4096, 4096], dtype: bf16}]", *flags)
    assert (result["verdict"], result["time_s"]) == ("error", None)
    assert "another stream" in result["reason"]


def test_a_kernel_that_cannot_be_captured_still_passes(write):
    results = results_of(write, "[{m: [16, 24], n: 8, k: 8}]", "--kernel", write("k.py", KERNELS) + ":waits", "--graph")
    assert [(result["verdict"], result["timing"]["graph_s"]) for result in results] == [("passed", None)] * 2
    assert all("no graph replay" in " ".join(result["trace"]["warnings"]) for result in results)


def test_a_repro_script_tells_the_wrong_kernel_from_the_right_one(write):
    wrong = write("k.py", KERNELS) + ":loses_a_product"
    flags = ("--kernel", "torch", "--kernel", wrong, "--blame-budget", 0, "--no-timing")
    results = results_of(write, "[{size: [129, 65, 200], dtype: f16, pad: 3}]", *flags)
    assert sorted(result["verdict"] for result in results) == ["mismatch", "passed"]
    for result in results:
        assert run_farm("repro", "run", result["case_id"], "--kernel", result["kernel"], "--out", "r.py").exit_code == 0
        script = Started(sys.executable, "r.py").finish()
        assert ("WRONG" if result["verdict"] == "mismatch" else "Right") in script.stdout, script.output
        Path("r.py").unlink()


def test_block_scales_groups_and_weights_are_right_wherever_pytorch_has_a_call(write):
    cases = [fields for _, fields, _, _ in ROUTES]
    results = results_of(write, cases, "--graph", "--blame-budget", 0)
    ran = [result for result in results if result["verdict"] != "unsupported"]
    assert [(result["label"], result["reason"]) for result in ran if result["verdict"] != "passed"] == []
    assert not any(result["emulated"] for result in ran)
    assert any(result["case"].get("groups") for result in ran)
