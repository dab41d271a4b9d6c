"""Holds how much a case asks of a GPU, and runs the branches that only a GPU takes, on the fake of `counted_gpu.py`."""

import pytest
import torch

from benchmarks.counted_gpu import GPU, counted_gpu
from benchmarks.gpu_counts import CASES, TIMED, UNTIMED, counts_of, fake_device, steady_clock
from farm.child import lookahead
from farm.child.execute import Executor
from farm.child.protocol import Task
from farm.gemm.case import Case
from farm.kernels.bound import Bound
from farm.kernels.spec import KernelSpec


@pytest.mark.parametrize(
    ("name", "settings", "most"),
    [
        ("small", UNTIMED, (40, 14)),
        ("small", TIMED, (220, 38)),
        ("epilogue", UNTIMED, (149, 31)),
        ("epilogue", TIMED, (516, 57)),
        pytest.param("large", UNTIMED, (86, 16), marks=pytest.mark.slow),
        pytest.param("large", TIMED, (274, 40), marks=pytest.mark.slow),
    ],
)
def test_a_case_makes_no_more_launches_and_waits_than_it_did(name, settings, most):
    launches, waits = counts_of(CASES[name], settings)
    assert 0 < launches.total() <= most[0], launches
    assert 0 < waits.total() <= most[1], waits


def test_the_fake_counts_and_refuses_as_a_gpu_would():
    with counted_gpu() as counts:
        ones = torch.ones(4, device="cuda")
        assert ((ones + ones)[1:].device, float(ones.sum()), ones.cpu().is_cpu) == (GPU, 4, True)
        assert (counts.launches.total(), counts.waits.total()) == (5, 2)
        with pytest.raises(RuntimeError, match="same device"):
            ones + torch.ones(4)
        with pytest.raises(TypeError, match="numpy"):
            ones.numpy()


def attempts(kernel, cases, settings):
    tasks = [Task(case=case) for case in cases]
    with counted_gpu(), steady_clock():
        executor = Executor(fake_device(), settings, KernelSpec(name="torch"))
        executor.lookahead.expect(tasks)
        return [executor.attempt(task, lambda gemm, problem: Bound(kernel)) for task in tasks]


def beside(view, distance):
    return view.as_strided((1,), (1,), view.storage_offset() + distance)


FAULTS = {
    "wrote 4 bytes before the output": lambda gemm: beside(gemm.out, -1).zero_(),
    "wrote 4 bytes past the output": lambda gemm: beside(gemm.out, 39 * 51 + 48).zero_(),
    "wrote into the padding": lambda gemm: beside(gemm.out, 48).zero_(),
    "one element": lambda gemm: gemm.out[7, 7].add_(1),
}


@pytest.mark.parametrize("at_launch", [2, 9])
@pytest.mark.parametrize("phrase", FAULTS)
def test_one_faulty_launch_is_caught(phrase, at_launch):
    launches = []

    def kernel(gemm):
        launches.append(torch.mm(gemm.lhs, gemm.rhs, out=gemm.out))
        if len(launches) == at_launch:
            FAULTS[phrase](gemm)

    (outcome,) = attempts(kernel, [Case(m=48, n=40, k=32, ldd=51)], TIMED)
    assert (outcome.verdict, outcome.timing) == ("mismatch", None)
    assert phrase in outcome.reason


@pytest.mark.parametrize("k", [32, 2000])  # the longer inputs are digested, and the shorter copied
@pytest.mark.parametrize(("field", "name"), [("lhs", "B (lhs)"), ("rhs", "A (rhs)")])
def test_a_modified_input_is_named(field, name, k):
    def kernel(gemm):
        torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
        getattr(gemm, field)[3, 3] += 1

    (outcome,) = attempts(kernel, [Case(m=48, n=40, k=k)], UNTIMED)
    assert outcome.validation.guard_violations == (f"modified {name}, which is an input",)


def test_the_next_case_is_prepared_during_the_probe_and_keeps_its_own_error(monkeypatch):
    events, real = [], lookahead.Preparation

    def preparation(problem, *arguments):
        events.append(f"prepare {problem.case.m}")
        if problem.case.m == 7:
            raise MemoryError
        return real(problem, *arguments)

    def kernel(gemm):
        events.append(f"launch {gemm.case.m}")
        torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)

    monkeypatch.setattr(lookahead, "Preparation", preparation)
    outcomes = attempts(kernel, [Case(m=m, n=4, k=4) for m in (5, 6, 7)], UNTIMED)
    assert [outcome.verdict for outcome in outcomes] == ["passed", "passed", "error"]
    assert events[:7] == ["prepare 5", "launch 5", "prepare 6", "launch 5", "launch 5", "launch 6", "prepare 7"]
