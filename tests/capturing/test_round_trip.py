"""A captured case makes the call that it was made from, and a case that farm runs is captured as itself."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from farm.child.check.inputs import fill_inputs
from farm.child.check.operands import Operands
from farm.child.check.views import gemm_of
from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.hook import install
from farm.hook.describe import describer_of
from farm.hook.operators import GEMMS
from farm.kernels.torch_path import bind_torch
from tests.support.captures import calls_by_label, captured, traced


class Calls(TorchDispatchMode):
    """This sees the calls by another way than the hook, and shares none of its code."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs)
        if operator._schema.name in GEMMS:
            tensors = [one for one in (*args, result) if isinstance(one, torch.Tensor) and one.dim()]
            places = [
                (one.dtype, one.shape, one.stride(), one.storage_offset() * one.itemsize % 256) for one in tensors
            ]
            scalars = {"alpha": 1, "beta": 1} | {key: value for key, value in kwargs.items() if key != "out"}
            self.seen.append((operator._schema.name, places, scalars))
        return result


def calls_of(work):
    with Calls() as calls:
        work()
    return calls.seen


def as_on_a_gpu(tensor):
    """Return a tensor whose storage offset is this one's distance from a 256-byte boundary. A CPU aligns to only 64."""
    memory = torch.zeros(tensor.untyped_storage().nbytes() // 8 + 32, dtype=torch.int64).view(tensor.dtype)
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.data_ptr() % 256 // tensor.itemsize)


def launcher(case, arch="cpu"):
    problem = Problem(case, arch)
    fill_inputs(operands := Operands.allocate(problem, torch.device("cpu")), seed=0)
    gemm = gemm_of(operands)
    placed = {name: getattr(gemm, name) for name in ("lhs", "rhs", "out", "c", "bias")}
    gemm = replace(gemm, **{name: as_on_a_gpu(tensor) for name, tensor in placed.items() if tensor is not None})
    bound = bind_torch(gemm, problem, on_gpu=arch != "cpu")
    gemm = bound.ready(gemm)
    return lambda: bound.launch(gemm)


@st.composite
def matrices(draw, batch, rows, columns, dtype, is_output=False):
    is_transposed = not is_output and draw(st.booleans())
    inner, outer = (rows, columns) if is_transposed else (columns, rows)
    ld = inner + draw(st.sampled_from([0, 0, 3]))
    strides = (1, ld) if is_transposed else (ld, 1)
    if batch:
        strides = (draw(st.sampled_from([ld * outer, ld * outer + 5, *[0, 1] * (not is_output)])), *strides)
    return torch.zeros(2000, dtype=dtype).as_strided(
        (*batch, rows, columns), strides, draw(st.sampled_from([0, 1, 70]))
    )


@st.composite
def plain_calls(draw):
    m, n, k = (draw(st.sampled_from([1, 2, 7])) for _ in range(3))
    batch, dtype = draw(st.sampled_from([(), (3,)])), draw(st.sampled_from([torch.float64, torch.bfloat16]))
    lhs, rhs = draw(matrices(batch, n, k, dtype)), draw(matrices(batch, k, m, dtype))
    c, out = (draw(matrices(batch, n, m, dtype, is_output=True)) for _ in range(2))
    bias, alpha = torch.zeros(m + 1, dtype=dtype)[1:], draw(st.sampled_from([1, -0.5]))
    mm, addmm, addmm_ = (torch.bmm, torch.baddbmm, c.baddbmm_) if batch else (torch.mm, torch.addmm, c.addmm_)
    forms = [
        lambda: mm(lhs, rhs),
        lambda: mm(lhs, rhs, out=out),
        lambda: addmm(bias, lhs, rhs, alpha=alpha),
        lambda: addmm(c, lhs, rhs, alpha=alpha, beta=0.25, out=out),
        lambda: addmm_(lhs, rhs, alpha=alpha, beta=2),
    ]
    fused = [lambda: torch._addmm_activation(bias, lhs, rhs, alpha=alpha, use_gelu=alpha == 1)]
    return draw(st.sampled_from(forms + fused * (not batch)))


@pytest.mark.slow
@settings(max_examples=300)
@given(work=plain_calls())
def test_a_captured_case_makes_the_same_call_with_the_same_sizes_strides_and_offsets(work, tmp_path_factory):
    suite = captured(work, tmp_path_factory.mktemp("call"))
    (entry,) = suite.entries
    assert (entry.hints.calls, suite.notices) == (1, [])
    assert calls_of(launcher(entry.case)) == calls_of(work)


TN = {"m": 32, "n": 16, "k": 128, "trans": "TN"}
SPECIAL = [
    Case(**TN, dtype="int8", lda=144),
    Case(**TN, dtype="e4m3", scale="tensor", bias=True),
    Case(**TN, dtype="e5m2", b_dtype="e4m3", out_dtype="f32", scale="row", accumulate="fast"),
    Case(**TN, dtype="int4", scale_block=32),
    Case(**TN, dtype="int8", b_dtype="bf16", scale_block=0),
    Case(**TN, dtype="bf16", groups=4),
    Case(m=32, n=16, k=128, trans="NT", groups=2, group_axis="k"),
    Case(m=5, n=6, k=7, batch=2, trans="TT", ldb=9, stride_a=0, beta=0.5, ldc=8, alpha=3, dtype="f16"),
    Case(m=5, n=0, k=7),
]


@pytest.mark.parametrize("case", SPECIAL, ids=lambda case: case.label)
@pytest.mark.parametrize("see", [captured, traced])
def test_a_case_that_farm_runs_is_seen_as_itself_and_once(case, see, tmp_path):
    assert calls_by_label(see(launcher(case), tmp_path)) == {case.label: 1}


def test_a_capture_also_has_the_sizes_of_groups(tmp_path):
    case = Case(**TN, dtype="bf16", group_sizes="0+3+13")
    assert calls_by_label(captured(launcher(case), tmp_path)) == {case.label: 1}
    assert "group sizes that are not known" in traced(launcher(case), tmp_path).notices[0]


class OnAGpu(TorchDispatchMode):
    """This hands the hook the calls that have no kernel on a CPU, and skips the work."""

    def __init__(self, case):
        super().__init__()
        self.result = torch.zeros(*[case.groups] * (case.group_axis == "k"), case.n, case.m, dtype=torch.bfloat16)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator._schema.name not in GEMMS:
            return operator(*args, **kwargs)
        install.count(describer_of(operator)(args, kwargs))
        return kwargs.get("out", self.result)


WIDE = TN | {"m": 256, "k": 256}
GROUPS = WIDE | {"group_sizes": "0+3+13"}


@pytest.mark.parametrize(
    ("arch", "fields"),
    [
        ("gfx950", WIDE | {"dtype": "mxfp8", "lda": 272, "ldd": 272, "bias": True}),
        ("gfx950", WIDE | {"dtype": "mxfp4", "out_dtype": "f16", "ldb": 320, "offset_a": 64}),
        ("sm100", WIDE | {"dtype": "mxfp8", "out_dtype": "f32"}),
        ("sm100", WIDE | {"dtype": "nvfp4", "bias": True}),
        ("sm90", WIDE | {"dtype": "e4m3", "scale": "block"}),
        ("sm90", WIDE | {"dtype": "bf16", "out_dtype": "f32", "batch": 2}),
        ("gfx942", GROUPS | {"dtype": "e4m3fnuz", "scale": "row"}),
        ("sm90", WIDE | {"dtype": "e4m3", "scale": "row", "group_axis": "k", "group_sizes": "48+0+208"}),
        ("sm100", GROUPS | {"dtype": "mxfp4"}),
    ],
    ids=str,
)
def test_the_calls_of_a_gpu_are_captured_as_their_cases(arch, fields, tmp_path):
    def work():
        with OnAGpu(case):
            launch()

    launch = launcher(case := Case(**fields), arch)
    assert calls_by_label(captured(work, tmp_path)) == {case.label: 1}
