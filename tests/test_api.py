import pytest
import torch

import farm
from farm.child.switches import switched_for
from farm.gemm.case import Case
from tests.support import kernels
from tests.support.commands import invoke, read_summary


def test_assert_gemm_raises_the_whole_report_and_prints_nothing(capfd):
    assert farm.testing.assert_gemm(kernels.by_m, m=20, n=8, k=8).passed
    with pytest.raises(AssertionError, match=r"(?s)f32 NN 11x8x8: .*1\.01 times.*first:.*around the first error"):
        farm.testing.assert_gemm(kernels.by_m, m=kernels.WRONG, n=8, k=8)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"m": kernels.DECLINE}, farm.Declined, "m is odd to me"),
        ({"m": kernels.RAISE}, ValueError, "no tile"),
        ({"m": 1, "dtype": "tf32", "device": "cpu"}, farm.Declined, "cpu has no TF32"),
        ({"m": 1, "dtpye": "f16"}, farm.InputError, "did you mean 'dtype'"),
        ({"m": -1}, farm.InputError, "m: expected greater"),
    ],
)
def test_check_never_passes_what_it_could_not_run(arguments, error, message):
    with pytest.raises(error, match=message):
        farm.check(kernels.by_m, n=8, k=8, **arguments)


def test_check_leaves_the_callers_torch_as_it_was():
    matmul = torch.backends.cuda.matmul
    matmul.allow_bf16_reduced_precision_reduction = True
    state, seen = torch.random.get_rng_state(), []

    def kernel(gemm):
        seen.append(matmul.allow_bf16_reduced_precision_reduction or matmul.allow_tf32)
        kernels.right(gemm)

    torch.set_float32_matmul_precision("high")
    with torch.autocast("cpu"):
        assert farm.check(kernel, m=8, n=8, k=300)
    assert (torch.get_float32_matmul_precision(), matmul.allow_tf32) == ("high", True)
    torch.set_float32_matmul_precision("highest")
    with switched_for(Case(m=1, n=1, k=1, dtype="tf32")):
        assert (torch.get_float32_matmul_precision(), matmul.allow_tf32, matmul.fp32_precision) == (
            "high",
            True,
            "tf32",
        )
    assert (set(seen), matmul.allow_bf16_reduced_precision_reduction) == ({False}, True)
    assert torch.equal(torch.random.get_rng_state(), state)


@pytest.mark.slow
def test_submit_takes_a_function_and_returns_the_summary(write):
    write("mine.py", "import torch\ndef halves(gemm): gemm.out.copy_(gemm.lhs @ gemm.rhs / (1 + (gemm.case.m == 9)))")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(".")
        from mine import halves
    summary = farm.submit(
        write("s.yaml", "cases: [{m: [8, 9], n: 8, k: 8}]"), arch="cpu", kernel=halves, no_timing=True, out="run"
    )
    assert (bool(summary), summary.exit_code, summary.kernels) == (False, 1, ("mine:halves",))
    assert [result.verdict for result in summary.results] == ["passed", "mismatch"]
    assert read_summary("run")["run_id"] == summary.run_id


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"kernel": lambda gemm: None}, "top level of a file"), ({"worker": 2}, "did you mean 'workers'")],
)
def test_submit_refuses_bad_arguments(arguments, message):
    with pytest.raises(farm.InputError, match=message):
        farm.submit("smoke", **arguments)


def test_the_selftest_command_fails_when_a_check_is_blind(monkeypatch):
    monkeypatch.setattr("farm.child.check.guards.stray_writes", lambda output: iter(()))
    monkeypatch.setattr("farm.selftest.trials.LARGE", {"m": 64, "n": 48, "k": 64, "trans": "TN"})
    done = invoke("selftest", "--arch", "cpu", "--dtype", "f32")
    missed = [line[:30].strip() for line in done.stdout.splitlines() if line.endswith("MISSED")]
    assert (done.exit_code, missed) == (1, ["write into the padding", "write past the end"])
