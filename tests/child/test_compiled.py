"""A kernel made with `torch.compile` must run its compiled code in every case."""

import pytest
import torch

import farm
from tests.support.commands import read_summary, run_farm

WRONG_COMPILER = """
import torch

def backend(graph, inputs):
    return lambda *arguments: [2 * result for result in graph(*arguments)]

compiled = []

def kernel(gemm):
    if not compiled:  # so that dynamo is not imported before the first launch
        compiled.append(torch.compile(lambda lhs, rhs: lhs @ rhs, backend=backend, dynamic=False))
    gemm.out.copy_(compiled[0](gemm.lhs, gemm.rhs))
"""


@pytest.mark.slow
def test_a_wrong_compiler_fails_every_case_past_the_recompile_limit(write):
    suite = write("suite.yaml", "cases:\n  - {m: 4..15, n: 8, k: 8}\n")
    done = run_farm("submit", "--suite", suite, "--kernel", write("k.py", WRONG_COMPILER) + ":kernel", "--out", "run")
    assert (done.exit_code, read_summary("run")["counts"]["mismatch"]) == (1, 12)


@pytest.mark.parametrize("switch", ["TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"])
@pytest.mark.slow
def test_a_switch_that_turns_compiling_off_makes_a_compiled_kernel_fall_back(write, monkeypatch, switch):
    monkeypatch.setenv(switch, "1")
    flags = ["--suite", write("suite.yaml", "cases: [{size: [4, 8, 8]}]"), "--no-timing", "--strict", "--out", "run"]
    done = run_farm("submit", *flags, "--kernel", write("k.py", WRONG_COMPILER) + ":kernel")
    assert done.exit_code == 3, done.output
    assert read_summary("run")["paths"][0]["fell_back"] == {f"{switch}=1 turns torch.compile off": 1}


def compiled_with(backend):
    multiply = torch.compile(lambda lhs, rhs: lhs @ rhs, backend=backend, dynamic=False)
    return lambda gemm: gemm.out.copy_(multiply(gemm.lhs, gemm.rhs))


def test_check_runs_the_compiled_code_each_time_and_leaves_the_callers_settings():
    wrong = compiled_with(lambda graph, inputs: lambda *arguments: [2 * result for result in graph(*arguments)])
    right = compiled_with("eager")
    assert [farm.check(wrong, m=m, n=8, k=8, device="cpu").passed for m in range(4, 16)] == [False] * 12
    assert [farm.check(right, m=m, n=8, k=8, device="cpu").passed for m in range(4, 16)] == [True] * 12
    assert not torch._dynamo.config.fail_on_recompile_limit_hit


def test_a_compiler_that_gives_up_is_an_error_even_if_told_to_suppress_it():
    def backend(graph, inputs):
        raise RuntimeError("no lowering")

    kernel = compiled_with(backend)
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(RuntimeError, match="no lowering"):
        farm.check(kernel, m=8, n=8, k=8, device="cpu")
