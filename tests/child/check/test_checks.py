"""Tests the checks, through `farm.check`, against kernels that are right and kernels that are wrong on purpose."""

import dataclasses
import math
import subprocess
import sys

import pytest
import torch

import farm
from benchmarks.false_alarms import is_false_alarm, sweep
from benchmarks.right_kernels import in_lanes, kernel_that_sums
from examples.blocked_kernel import blocked, forgets_the_tail
from farm.child.check.operands import Buffer
from farm.selftest.trials import run_selftest
from farm.suite.load import load_suites
from tests.support.kernels import right

SIZE = {"m": 150, "n": 130, "k": 40, "device": "cpu"}
CHEAP = SIZE | {"full_reference": False}
general = kernel_that_sums(torch.matmul)


def then(spoil, base=general):
    def kernel(gemm):
        base(gemm)
        spoil(gemm)

    return kernel


def on_launch(number, spoil):
    launches = []
    return then(lambda gemm: launches.append(gemm) or (len(launches) == number and spoil(gemm)))


def at_offset(gemm, offset, count):
    return gemm.out.as_strided((count,), (1,), gemm.out.storage_offset() + offset)


def test_a_right_kernel_takes_three_launches_and_the_report_says_which_checks_ran():
    launches = []
    report = farm.check(then(launches.append), **SIZE)
    assert (report.checks, report.failed_checks) == (("guards", "probe", "sample", "reference", "repeat"), ())
    assert (len(launches), report.launches, report.deterministic, report.elements_checked) == (3, 3, True, 150 * 130)
    assert 0 < report.error_over_bound < 1
    assert "reference" not in farm.check(right, m=300, n=300, k=300, device="cpu").checks


@pytest.mark.parametrize("dtype", ["f32", "bf16", "int8"])
def test_the_selftest_catches_every_fault_and_shows_the_limit(dtype):
    findings = list(run_selftest(torch.device("cpu"), [dtype]))
    assert len(findings) > 20
    assert [finding.fault.name for finding in findings if not finding.is_as_promised] == []
    assert [report.passed for report in findings[-1].without_reference] == [True]


def test_no_false_alarm_in_a_slice_of_the_sweep():
    alarms = [(name, str(report)) for case, name, report in sweep(120, seed=7) if is_false_alarm(case, name, report, 7)]
    assert alarms == []


def leaves(region):
    def kernel(gemm):
        before = gemm.out[region].clone()
        general(gemm)
        gemm.out[region] = before

    return kernel


@pytest.mark.parametrize(
    ("kernel", "fields", "pattern"),
    [
        (leaves(slice(-8, None)), {}, "last 8 columns never written"),
        (leaves((..., -1)), {"beta": 1}, "last row never written"),
        (leaves((1,)), {"batch": 3, "dtype": "int8"}, "batch 1 never written"),
        (lambda gemm: None, {"dtype": "fp8", "out_dtype": "fp8"}, "the whole output never written"),
        (then(lambda g: g.out[32:48, 64:96].zero_()), {}, "a 32x16 block at D[64,32] zero"),
        (then(lambda g: g.out.mul_(2)), {"dtype": "f16"}, "the whole output 2 times the right value"),
        (then(lambda g: g.out[77, 55].fill_(math.inf)), {}, "one element NaN or infinite"),
        (then(lambda g: g.out.copy_(g.out.half())), {}, "small errors, as from lost precision"),
        (then(lambda g: at_offset(g, g.out.numel(), 16).zero_()), {}, "wrote 64 bytes past the output"),
        (then(lambda g: at_offset(g, -3, 1).add_(1)), {}, "wrote 4 bytes before the output, 8 bytes away from it"),
        (
            then(lambda g: at_offset(g, 2 * 153 + 151, 1).zero_()),
            {"pad": 3},
            "wrote into the padding of 1 column, from column 2",
        ),
        (then(lambda g: g.lhs.neg_()), {"dtype": "f64"}, "modified B (lhs), which is an input"),
        (then(lambda g: g.bias.zero_()), {"bias": True}, "modified the bias, which is an input"),
        (lambda g: g.out.mul_(0).addmm_(g.lhs, g.rhs), {}, "reads C although beta is 0"),
    ],
)
def test_the_report_names_the_pattern(kernel, fields, pattern):
    report = farm.check(kernel, **CHEAP | fields)
    assert not report
    assert report.pattern == pattern
    assert report.reason.startswith(pattern)


def test_the_report_locates_errors_and_stays_small():
    def spoil(gemm):
        gemm.out[::2, 299] += 1
        gemm.out[600, 7] += 1000

    report = farm.check(then(spoil), m=300, n=700, k=4, device="cpu")
    assert (report.elements_wrong, report.elements_checked) == (351, 300 * 700)
    assert (report.first.row, report.first.column, report.worst.row, report.worst.column) == (299, 0, 7, 600)
    assert report.first.got - report.first.expected == pytest.approx(1, abs=1e-5)
    assert (report.rows.ranges, report.columns.count) == (((7, 7), (299, 299)), 350)
    assert report.mean_signed_error == pytest.approx(1350 / (300 * 700), rel=1e-3)
    assert report.got.max > 990 > report.expected.max
    assert report.around_first.got[-1][0] == report.first.got
    assert (report.error_map[0].count("x"), set("".join(report.error_map[1:-1])), report.error_map[-1]) == (
        1,
        {"."},
        "x" * 32,
    )
    assert len(report.model_dump_json()) < 4000
    assert farm.ValidationReport.model_validate_json(report.model_dump_json()) == report


PROBED = [
    {"dtype": "bf16", "trans": "NT", "pad": 3, "batch": 2},
    {"dtype": "f16", "alpha": 0.3, "beta": 0.7, "bias": True, "activation": "gelu"},
    {"activation": "relu", "scale": "row"},
    {"dtype": "fp8", "out_dtype": "fp8", "scale": "tensor"},
    {"dtype": "uint8", "b_dtype": "int8", "b_zero": -128},
    {"dtype": "uint8", "out_dtype": "uint8", "a_zero": 3, "scale": "tensor", "bias": True},
    {"m": 520, "n": 1030, "k": 23, "bias": True},
]


@pytest.mark.parametrize("fields", PROBED, ids=str)
def test_the_probe_sees_any_one_lost_product(fields):
    fields = {"m": 9, "n": 7, "k": 23, "device": "cpu", "repeat": 0} | fields
    assert farm.check(general, **fields)
    for k in range(0, 23, 1 if fields["m"] < 100 else 11):

        def loses_one(lhs, rhs, k=k):
            product = lhs @ rhs
            product[..., -2, 4] -= lhs[..., -2, k] * rhs[..., k, 4]
            return product

        assert "probe" in farm.check(kernel_that_sums(loses_one), **fields).failed_checks, k


def test_poison_in_the_padding_shows_a_read_of_it():
    def reads_one_too_many(gemm):
        wide = gemm.lhs.as_strided((gemm.case.n, gemm.case.k + 1), gemm.lhs.stride())
        torch.mm(wide, torch.nn.functional.pad(gemm.rhs, (0, 0, 0, 1)), out=gemm.out)

    assert farm.check(reads_one_too_many, **CHEAP, pad=2).pattern == "the whole output NaN or infinite"


def test_with_guard_pages_a_read_past_the_end_faults():
    program = """
import ctypes, farm, torch
def kernel(gemm, extra_bytes):
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    ctypes.string_at(gemm.lhs.data_ptr(), gemm.lhs.nbytes + extra_bytes)
for extra_bytes in (0, 1):
    report = farm.check(lambda gemm: kernel(gemm, extra_bytes), m=5, n=7, k=3, guard_pages=True, device="cpu")
    print(report.passed, "guard_pages" in report.checks, flush=True)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("True True\n", -11)


@pytest.mark.parametrize(("launch", "named"), [(2, "the first, on the case's own inputs"), (6, "repeat 4 of 9")])
def test_whichever_launch_is_wrong_repeats_find_it(launch, named):
    report = farm.check(on_launch(launch, lambda g: g.out[77, 55].add_(1)), **CHEAP, repeat=9, max_elements_to_check=1)
    assert (report.failed_checks, report.launch, report.elements_wrong) == (("repeat",), named, 1)


def test_differing_within_the_bound_is_not_wrong():
    orders = iter([torch.matmul, torch.matmul, in_lanes])
    report = farm.check(kernel_that_sums(lambda lhs, rhs: next(orders)(lhs, rhs)), **CHEAP)
    assert (report.passed, report.deterministic) == (True, False)


def test_the_host_does_not_trust_the_views_that_the_kernel_was_given(monkeypatch):
    true_init = Buffer.__init__

    def ignoring_the_padding(buffer, *arguments):
        true_init(buffer, *arguments)
        if buffer.layout.ld == 160:
            buffer.layout = buffer.layout._replace(ld=buffer.layout.rows)

    monkeypatch.setattr(Buffer, "__init__", ignoring_the_padding)
    monkeypatch.setattr("farm.child.check.guards.poison", lambda element, regions: None)
    report = farm.check(right, **SIZE, lda=160)
    assert report.failed_checks == ("sample",)
    assert "yet the device's own float64 product agrees" in report.reason


def test_integers_are_exact():
    assert farm.check(then(lambda g: g.out[0, 0].add_(1)), **CHEAP, dtype="int8").elements_wrong == 1


def test_trig_inputs_leave_the_tolerance_tight_at_a_long_k():
    zeros_on_real_data = then(lambda g: g.lhs.abs().min() == 1 or g.out.zero_())
    assert farm.check(zeros_on_real_data, m=8, n=8, k=64640, dtype="f16", init="trig", device="cpu").elements_wrong > 60


def test_looser_sums_pass_only_when_declared():
    def partials_in_16_bits(gemm):
        gemm.out.zero_()
        for lhs, rhs in zip(gemm.lhs.chunk(16, -1), gemm.rhs.chunk(16, -2), strict=True):
            gemm.out.add_((lhs.float() @ rhs.float()).to(gemm.out.dtype))

    def fourteen_bit_accumulator(lhs, rhs):
        total = torch.zeros(len(lhs), rhs.shape[1])
        for a, b in zip(lhs.split(32, -1), rhs.split(32, -2), strict=True):
            total = ((total + a @ b).view(torch.int32) & -(1 << 10)).view(torch.float32)
        return total

    size = {"m": 24, "n": 24, "k": 2048, "device": "cpu"}
    assert not farm.check(partials_in_16_bits, **size, dtype="bf16")
    assert farm.check(partials_in_16_bits, **size, dtype="bf16", accumulate="reduced")
    assert not farm.check(kernel_that_sums(fourteen_bit_accumulator), **size, dtype="fp8", out_dtype="f32")
    assert farm.check(
        kernel_that_sums(fourteen_bit_accumulator), **size, dtype="fp8", out_dtype="f32", accumulate="fast"
    )


def test_tf32_and_gfx11s_slack_come_from_the_case_and_the_arch(monkeypatch):
    def truncated(values):
        return (values.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)

    tf32 = kernel_that_sums(lambda lhs, rhs: truncated(lhs) @ truncated(rhs))
    inexact_on_integers = then(lambda g: g.lhs.abs().min() == 1 and g.out.add_(0.01))
    verdicts = {}
    for arch in ("gfx942", "gfx1100"):
        monkeypatch.setattr("farm.child.in_process.arch_at", lambda device, arch=arch: arch)
        verdicts[arch] = farm.check(inexact_on_integers, **SIZE).passed
        if arch == "gfx942":
            assert [farm.check(tf32, **SIZE, dtype=dtype).passed for dtype in ("f32", "tf32")] == [False, True]
    assert verdicts == {"gfx942": False, "gfx1100": True}


def test_a_kernel_declares_its_own_roundings():
    def two_passes(gemm):
        right(gemm)
        gemm.out.add_(gemm.bias)

    assert not farm.check(two_passes, **SIZE, dtype="bf16", bias=True)
    assert farm.check(farm.declare(roundings=1)(two_passes), **SIZE, dtype="bf16", bias=True)


def test_a_fast_gelu_passes_only_when_declared_and_is_still_not_the_erf_form():
    def with_gelu(gelu):
        return lambda gemm: gemm.out.copy_(gelu(gemm.lhs @ gemm.rhs))

    def fast(x):
        return torch.nn.functional.gelu(x, approximate="tanh") + 2**-17 * x

    case, declared = {"m": 40, "n": 40, "k": 4, "activation": "gelu", "device": "cpu"}, farm.declare(gelu="fast")
    assert not farm.check(with_gelu(fast), **case)
    assert farm.check(declared(with_gelu(fast)), **case)
    assert not farm.check(declared(with_gelu(torch.nn.functional.gelu)), **case)


@pytest.mark.parametrize(
    ("rounding", "reason"),
    [
        (lambda x: (x + 0.5).floor(), None),
        (lambda x: (x + 0.08 * torch.sin(1000 * x)).round(), None),
        (torch.floor, "rounding is biased"),
        (torch.trunc, "rounding is biased"),
        (lambda x: x.round() + 2 * (x.frac() > 0.99), "elements wrong"),
    ],
)
def test_requantized_is_within_one_step_and_unbiased(rounding, reason):
    def kernel(gemm):
        product = (gemm.lhs.double() - gemm.lhs_zero) @ (gemm.rhs.double() - gemm.rhs_zero)
        value = product * gemm.lhs_scale * gemm.rhs_scale + gemm.bias
        gemm.out.copy_((rounding(value) + gemm.out_zero).clamp(*gemm.clamp))

    fields = {"dtype": "uint8", "out_dtype": "int8", "a_zero": 120, "b_zero": 130, "d_zero": -3, "clamp_max": 100}
    report = farm.check(kernel, **SIZE, **fields, scale="row", bias=True)
    assert reason in report.reason if reason else report.passed


def test_an_ignored_clamp_is_wrong():
    def kernel(gemm):
        general(dataclasses.replace(gemm, clamp=(-128, gemm.clamp[1] + 1)))

    assert not farm.check(kernel, **SIZE, dtype="int8", out_dtype="int8", scale="tensor", clamp_max=20)


def test_edges_has_the_shapes_and_strides_of_the_onednn_int8_bug():
    def like_onednn(gemm):
        if not any(side.stride() == (1, 1) for side in (gemm.lhs, gemm.rhs)):
            general(gemm)

    cases = [entry.case for entry in load_suites(["edges"])[0].entries if entry.name == "one-int8"]
    reports = {
        c.label: farm.check(like_onednn, m=c.m, n=c.n, k=c.k, trans=c.trans, dtype="int8", device="cpu") for c in cases
    }
    for label in ("int8 NT 32x1x64", "int8 TT 32x1x64", "int8 TN 32x24x1", "int8 TT 32x24x1"):
        assert reports[label].pattern == "the whole output never written"


def test_the_worked_example():
    assert farm.check(blocked, **SIZE, dtype="f16", batch=2, beta=0.5, bias=True, activation="gelu")
    assert not farm.check(forgets_the_tail, **SIZE)


@pytest.mark.parametrize(
    "fields",
    [
        {"m": 256, "n": 1, "k": 4096, "alpha": 1e-4, "beta": 1},
        {"m": 256, "n": 1, "k": 4096, "alpha": 1e-7, "bias": True, "init": "positive"},
        {"m": 32, "n": 32, "k": 0, "beta": 0.3, "dtype": "bf16"},
    ],
    ids=str,
)
def test_pytorchs_corner_routines_are_no_false_alarm(fields):
    farm.testing.assert_gemm("torch", device="cpu", **fields)


def test_the_checks_do_not_depend_on_the_default_device():
    with torch.device("meta"):
        assert farm.check(then(lambda g: g.out[-1].zero_(), base=right), **SIZE).pattern == "last column zero"
        assert farm.check("torch", **SIZE, scale="tensor", beta=1, bias=True)
