"""What is particular to AMD's GPUs and to PyTorch on ROCm. The GPUs are faked inside torch."""

from pathlib import Path

import pytest
import torch

from farm.child.check.operands import Operands
from farm.child.check.views import gemm_of
from farm.child.protocol import Task
from farm.child.timing.plausibility import judge_speed
from farm.gemm.case import Case
from farm.gemm.hints import NO_HINTS
from farm.gemm.problem import Problem
from farm.kernels.blas_paths import PATHS
from farm.kernels.builtin import BuiltinKind
from farm.kernels.capability import why_unsupported
from farm.kernels.spec import KernelSpec
from farm.pool.supervisor import Supervisor
from farm.record.settings import Settings
from tests.support.commands import fake_gpus, read_summary, run_farm
from tests.support.records import ready

SIZE = {"m": 96, "n": 80, "k": 112}


def submit(write, environment, *flags, cases="{size: [96, 80, 112], dtype: [f32, bf16]}"):
    suite = write("s.yaml", f"cases: [{cases}]")
    done = run_farm("submit", "--suite", suite, "--rotating", 1, "--out", "run", *flags, env=environment)
    return done, read_summary("run")


@pytest.mark.parametrize("amdsmi_count", ["0", "8"])
@pytest.mark.slow
def test_gpus_are_counted_as_hip_sees_them(write, amdsmi_count):
    done, summary = submit(write, fake_gpus("gfx942") | {"FAKE_AMDSMI_COUNT": amdsmi_count}, "--no-timing")
    assert (done.exit_code, summary["archs"]) == (0, ["gfx942"]), done.output


@pytest.mark.slow
def test_the_checks_own_products_escape_ck_and_tunableop(write):
    # The reference runs on the device only where the host's sample is not the whole output.
    done, summary = submit(write, fake_gpus("gfx942"), "--kernel", "ck", "--kernel", "tunableop")
    assert (done.exit_code, summary["counts"]["passed"]) == (0, 4), done.output
    assert all("reference" in result["validation"]["checks"] for result in summary["results"])
    assert not any("preference" in (result["trace"]["fell_back"] or "") for result in summary["results"])

    assert run_farm("repro", "run", summary["results"][0]["case_id"], "--kernel", "ck", "--out", "r.py").exit_code == 0
    script = Path("r.py").read_text()
    assert script.index("library('ck')") > script.index("bound = ")


@pytest.mark.slow
def test_partitions_of_one_card_get_ids_of_their_own(write):
    environment = fake_gpus("gfx942", "gfx942") | {"FAKE_GPU_PARTITIONS": "1", "FARM_HOST": "box"}
    done = run_farm(
        "qualify",
        "--suite",
        write("s.yaml", "cases: [{size: [8, 8, 8]}]"),
        "--no-timing",
        "--out",
        "run",
        env=environment,
    )
    devices = [one["device"] for one in read_summary("run")["qualification"]]
    assert (done.exit_code, devices) == (0, ["box/0000:c1:00-0", "box/0000:c1:00-1"]), done.output


WRONG_IN_A_GRAPH = """
import torch

def kernel(gemm):
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    if gemm.case.m == 9:
        try:
            torch.cuda.synchronize()
        except RuntimeError:  # it is being captured
            gemm.out.mul_(2)
"""


def test_the_replays_of_a_graph_are_checked(write):
    flags = ["--kernel", write("k.py", WRONG_IN_A_GRAPH) + ":kernel", "--graph"]
    _, summary = submit(write, fake_gpus("gfx942"), *flags, cases="{m: [8, 9], n: 40, k: 8}")
    found = [
        (one["verdict"], "graph" in one["validation"]["checks"], one["validation"]["failed_checks"])
        for one in summary["results"]
    ]
    assert found == [("passed", True, []), ("mismatch", True, ["graph"])]


@pytest.mark.parametrize(
    ("fields", "is_refused"),
    [
        ({"dtype": "f64"}, True),
        ({"dtype": "f64", "batch": 2}, False),
        ({"dtype": "bf16", "out_dtype": "f32"}, True),
        ({"dtype": "fp8", "b_dtype": "f16", "out_dtype": "bf16"}, True),
        ({"dtype": "fp8", "b_dtype": "f16", "out_dtype": "f16"}, False),
        ({"dtype": "f16", "b_dtype": "bf16", "out_dtype": "f32"}, False),
        ({"dtype": "fp8", "trans": "TN"}, False),
        ({"dtype": "f32", "out_dtype": "f16"}, False),
    ],
)
def test_what_ck_neither_runs_nor_hands_on_is_unsupported(fields, is_refused):
    case = Case(**SIZE, **fields)
    assert ("CK path" in (why_unsupported(case, "gfx942", KernelSpec(name="ck")) or "")) == is_refused
    assert why_unsupported(case, "gfx942") is None


def test_tf32_does_not_count_as_coverage_of_rocblas():
    problem = Problem(Case(**SIZE, dtype="tf32"), "gfx942")
    assert "plain f32" in PATHS["rocblas"].never_takes(problem)
    assert PATHS["hipblaslt"].never_takes(problem) is None


def test_tunableop_gets_time_to_tune_unless_the_timeout_is_the_users():
    case = Case(m=8192, n=8192, k=8192, dtype="bf16")
    launch_s = case.flops / 100e12
    kernels, task = [KernelSpec(name="tunableop"), KernelSpec(name="torch")], Task(case=case, deadline_s=5)
    usual, limited = (Supervisor(None, kernels, Settings(timeout_s=timeout_s), None) for timeout_s in (None, 5))
    assert usual._deadline_s(task, "tunableop") > 6 * 2000 * launch_s
    assert (usual._deadline_s(task, "torch"), limited._deadline_s(task, "tunableop")) == (5, 5)


@pytest.mark.parametrize(
    ("kernel", "arch", "fields", "is_composed"),
    [
        ("torch", "gfx942", {"bias": True}, False),
        ("hipblaslt", "gfx942", {"activation": "relu"}, False),
        ("rocblas", "gfx942", {"bias": True}, True),
        ("ck", "gfx942", {"activation": "gelu"}, True),
        ("cublas", "sm90", {"bias": True}, True),
        ("rocblas", "gfx942", {"beta": 1}, False),
        ("torch", "gfx942", {"bias": True, "dtype": "f64"}, True),
        ("torch", "sm90", {"bias": True, "dtype": "f64"}, False),
        ("torch", "gfx942", {"bias": True, "ldd": 100}, True),
        ("torch", "gfx942", {"bias": True, "m": 1}, True),
        ("torch", "gfx942", {"bias": True, "k": 1}, True),
    ],
)
def test_an_epilogue_that_the_library_does_not_fuse_is_composed(kernel, arch, fields, is_composed):
    problem = Problem(Case(**SIZE | fields), arch)
    gemm = gemm_of(Operands.allocate(problem, torch.device("meta")))
    assert BuiltinKind().load(KernelSpec(name=kernel), on_gpu=True)(gemm, problem).composed == is_composed


@pytest.mark.parametrize(
    ("model", "compute_units", "product"),
    [
        ("AMD Radeon RX 9070", 28, "RX 9070"),
        ("AMD Radeon RX 9070 XT", 32, "RX 9070 XT"),
        ("AMD Radeon Graphics", 28, "RX 9070"),
        ("AMD Radeon Graphics", 32, "RX 9070 XT"),
        ("AMD Radeon RX 9070 GRE", 24, None),
    ],
)
def test_a_navi_card_has_peaks_by_its_name_or_size_and_any_has_a_speed_limit(model, compute_units, product):
    device = ready(arch="gfx1201").device.model_copy(update={"model": model, "compute_units": compute_units})
    assert getattr(device.peaks, "product", None) == product
    problem = Problem(Case(m=4096, n=4096, k=4096, dtype="f16"), "gfx1201")
    times_s = [problem.case.flops / rate for rate in (1e14, 1e15)]
    verdicts = [judge_speed(problem, time_s, device, BuiltinKind(), NO_HINTS)[0] for time_s in times_s]
    assert verdicts == ["passed", "error"]


def test_offsets_strides_and_a_separate_c_survive_timing_and_graphs_on_a_gpu(write):
    cases = "{size: [48, 40, 32], batch: 3, batch_form: [shared_a, interleaved], offset: 1, beta: 1, separate_c: true}"
    done, summary = submit(
        write, fake_gpus("gfx942"), "--graph", "--samples", 5, cases=cases + ", {size: [48, 40, 32], init: special}"
    )
    assert (done.exit_code, summary["counts"]["passed"]) == (0, 3), done.output
    assert all("graph" in result["validation"]["checks"] for result in summary["results"])


def test_only_nvidia_needs_8_bit_matrices_aligned():
    case = Case(m=32, n=32, k=32, trans="TN", dtype="fp8", offset_b=8)
    assert "multiple of 16 bytes" in why_unsupported(case, "sm90")
    assert [why_unsupported(*one) for one in ((case, "gfx942"), (case.vary(offset_b=16), "sm90"))] == [None, None]
