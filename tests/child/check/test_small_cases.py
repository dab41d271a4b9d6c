"""A small case is checked through NumPy. That must be cheap, and neither a kernel nor a report may notice it."""

import random
from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode

import farm
from benchmarks.random_cases import KINDS
from benchmarks.right_kernels import ORDERS, kernel_that_sums
from farm.child.check import guards, operands
from farm.child.check.operands import bits_of
from farm.kernels.capability import why_unsupported

TINY = {"m": 70, "n": 80, "k": 30, "dtype": "bf16", "trans": "TN", "device": "cpu"}


def right(gemm):
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)


def test_a_tiny_case_makes_few_calls_to_pytorch():
    calls = Counter()

    class Counting(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls[function.__name__] += function.__name__ not in ("__get__", "data_ptr", "numel")
            return function(*args, **kwargs or {})

    farm.check(right, **TINY)
    with Counting():
        report = farm.check(right, **TINY)
    assert report.checks == ("guards", "probe", "sample", "reference", "repeat")
    assert (report.passed, report.elements_checked) == (True, 70 * 80)
    assert calls.total() <= 60, calls  # one of them is `farm.check` naming its device


@pytest.mark.parametrize("kind", KINDS)
def test_numpy_and_pytorch_plant_the_same_inputs_and_give_the_same_report(kind, monkeypatch):
    rng, multiply = random.Random(0), kernel_that_sums(ORDERS[1])

    def launches_and_report(case, *, loses_an_element):
        seen = []

        def kernel(gemm):
            seen.append([bits_of(view).tolist() for view in (gemm.lhs, gemm.rhs, gemm.out)])
            multiply(gemm)
            if loses_an_element and len(seen) > 1:
                bits_of(gemm.out)[..., -1:, -1:] = 0

        report = farm.check(kernel, device="cpu", **case.normal_form())
        return seen[: report.launches], report.checks, report.failed_checks, report.reason

    monkeypatch.setattr("farm.child.check.checker.Checker._find_the_cause", lambda checker: None)
    for number in range(12):
        while why_unsupported(case := KINDS[kind](rng), "cpu") or not 0 < case.flops < 10**5:
            pass
        through_numpy = launches_and_report(case, loses_an_element=number % 3 == 0)
        with monkeypatch.context() as patch:
            for module in (operands, guards):
                patch.setattr(module, "SMALL_BYTES", 0)
            assert launches_and_report(case, loses_an_element=number % 3 == 0) == through_numpy, case.label


def test_a_kernel_may_pack_an_input_again_only_when_its_version_changes():
    packed = {}

    def kernel(gemm):
        rhs = packed.setdefault(gemm.rhs._version, gemm.rhs.clone())
        gemm.out.copy_((gemm.lhs.float() @ rhs.float()).relu())

    report = farm.check(kernel, **TINY, activation="relu")
    assert (report.passed, len(packed)) == (True, 3)  # the probe, its negation, and the case


@pytest.mark.parametrize("writes_astray", [False, True])
def test_a_kernel_may_move_its_operands_into_shared_memory(writes_astray):
    def kernel(gemm):
        for view in (gemm.lhs, gemm.rhs, gemm.out):
            view.share_memory_()
        right(gemm)
        if writes_astray:
            gemm.out.as_strided((1,), (1,), gemm.out.storage_offset() - 1).zero_()

    report = farm.check(kernel, **TINY, pad=3)
    assert (report.passed, report.reason) == (
        not writes_astray,
        "wrote 2 bytes before the output" * writes_astray or None,
    )
