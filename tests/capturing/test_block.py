"""Tests what `farm.capture` sees of the calls in a block, and that a profiler trace of them agrees."""

import errno
import os
import threading
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import farm
from farm.base.errors import FarmError
from farm.child.switches import switched_for
from farm.gemm.case import Case
from farm.hook.describe import allows_tf32
from farm.hook.spool import Spool
from farm.suite.importers.aten_calls import Call, case_of
from farm.suite.importers.aten_tensors import Tensor
from tests.support.captures import calls_by_label, captured, traced
from tests.support.suites import load

A, B = torch.ones(4, 8), torch.ones(8, 6)
PLAIN = "f32 NN 6x4x8"
both_ways = pytest.mark.parametrize("see", [captured, traced])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 6, bias=False)

    def forward(self, x):
        return self.down(self.up(x).relu())


def train():
    with torch.autocast("cpu"):
        loss = Block()(A).square().sum()
    loss.backward()


@both_ways
def test_forward_and_backward_under_autocast_are_seen_in_their_real_types(see, tmp_path):
    labels = ["TN 16x4x8 bias", "TN 6x4x16", "NN 16x4x6", "NT 16x6x4", "NT 8x16x4"]
    assert calls_by_label(see(train, tmp_path)) == {f"bf16 {label}": 1 for label in labels}


@both_ways
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize(("is_reentrant", "last_calls"), [(False, 1), (True, 2)])
def test_a_checkpoint_counts_only_the_calls_that_it_really_repeats(see, is_frozen, is_reentrant, last_calls, tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Linear(16, 4)).requires_grad_(not is_frozen)
    rows = torch.ones(3, 8, requires_grad=True)
    suite = see(lambda: checkpoint(layers, rows, use_reentrant=is_reentrant).square().sum().backward(), tmp_path)
    calls = calls_by_label(suite)
    assert (calls["f32 TN 16x3x8 bias"], calls["f32 TN 4x3x16 bias"]) == (2, last_calls)


def test_a_case_is_named_after_the_layers_that_called_it(tmp_path):
    def work():
        checkpoint(Block(), A, use_reentrant=False).square().sum().backward()

    names = {entry.case.label: (entry.name, entry.hints.calls) for entry in captured(work, tmp_path).entries}
    assert names["f32 TN 16x4x8 bias"] == ("Block.up", 2)
    assert names["f32 NT 8x16x4"] == ("Block.up backward", 1)
    assert names["f32 NT 16x6x4"] == ("Block.down backward", 1)


def test_layers_with_the_same_case_share_its_name(tmp_path):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    (entry,) = captured(lambda: (model(A), model[0](A), functional.linear(A, *model[0].parameters())), tmp_path).entries
    assert (entry.name, entry.hints.calls) == ("Sequential.0/1, Linear and others", 4)


def test_a_full_disk_does_not_stop_the_program_and_the_calls_that_it_lost_are_counted(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def work():
        monkeypatch.setattr(Spool, "_add_file", no_space)
        for m in range(1, 101):
            A @ torch.ones(8, m)

    suite = captured(work, tmp_path)
    assert suite.notices[0].startswith(f"not in the suite: {100 - len(suite.entries)} calls that could not be counted")


def test_a_tf32_call_is_a_tf32_case():
    lhs, rhs = Tensor("float32", (4, 8), (8, 1)), Tensor("float32", (8, 6), (6, 1))
    assert case_of(Call("aten::mm", (lhs, rhs), is_tf32=True), print).label == "tf32 NN 6x4x8"


def in_inference_mode():
    with torch.inference_mode():
        functional.linear(A[None], B.T)


def under_autocast():
    with torch.autocast("cpu"):
        torch.mm(A, B)


def scripted():
    """Once the function is optimised, `x.cos()` waits on the interpreter's stack while the product is made."""
    unit = torch.jit.CompilationUnit("def f(x, a, b):\n    return torch.hypot(x.cos(), torch.mm(a, b))\n")
    for _ in range(3):
        unit.f(torch.ones(4, 6), A, B)


CALLS = {
    "TorchScript": (scripted, {PLAIN: 3}),
    "torch.func": (lambda: torch.func.vjp(lambda a: a @ B, A), {PLAIN: 1}),
    "inference_mode": (in_inference_mode, {PLAIN: 1}),
    "autocast": (under_autocast, {"bf16 NN 6x4x8": 1}),
    "einsum": (lambda: torch.einsum("ij,jk->ik", A, B), {PLAIN: 1}),
    "a subclass": (lambda: TwoTensor(A, A) @ B, {PLAIN: 2}),
    "vmap": (lambda: torch.vmap(torch.mm)(torch.ones(3, 4, 8), torch.ones(3, 8, 6)), {f"{PLAIN} batch=3": 1}),
    "addbmm": (lambda: torch.addbmm(torch.ones(4, 6), A.expand(3, 4, 8), B.expand(3, 8, 6)), {f"{PLAIN} beta=1.0": 3}),
    "a batch that loops": (
        lambda: torch.bmm(torch.ones(2, 40, 160)[:, :, ::2], torch.ones(2, 80, 60)),
        {"f32 NN 60x40x80 batch=2": 1},
    ),
    "an unused C": (lambda: torch.addmm(torch.empty(4, 6), A, B, beta=0, alpha=2), {f"{PLAIN} alpha=2.0": 1}),
    "a bias as a row": (lambda: torch.addmm(torch.ones(1, 6), A, B), {f"{PLAIN} bias": 1}),
    "a column to add": (lambda: torch.addmm(torch.ones(4, 1), A, B), {f"{PLAIN} beta=1.0 separate_c": 1}),
    "a resized output": (lambda: torch.mm(A, B, out=torch.empty(0)), {PLAIN: 1}),
    "a column-major output": (lambda: torch.mm(A, B, out=torch.empty(6, 4).T), {"f32 TT 4x6x8": 1}),
}


@both_ways
@pytest.mark.parametrize("name", CALLS)
def test_each_way_to_ask_for_a_gemm_counts_once(see, name, tmp_path):
    work, expected = CALLS[name]
    assert calls_by_label(see(work, tmp_path)) == expected


@torch.library.custom_op("farm_test::product", mutates_args=())
def custom_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(a.numpy() @ b.numpy())


def attend():
    heads = torch.ones(1, 2, 4, 8, requires_grad=True)
    functional.scaled_dot_product_attention(heads, heads, heads).sum().backward()


UNSEEN = {
    "fused attention (1 call of aten::_scaled_dot_product_flash": attend,
    "convolutions (1 call": lambda: nn.Conv2d(2, 2, 1)(torch.ones(1, 2, 4, 4)).sum().backward(),
    "matrix-vector products (1 call": lambda: A @ torch.ones(8),
    "custom operators do themselves (1 call of farm_test::product)": lambda: custom_product(A, B),
    "that had the type int64": lambda: A.long() @ B.long(),
    "that had the type complex": lambda: A.cfloat() @ B.cfloat(),
    "that had a sparse or nested operand": lambda: A.to_sparse() @ B,
}


@both_ways
@pytest.mark.parametrize("words", UNSEEN)
def test_a_note_says_what_is_not_in_the_suite(see, words, tmp_path):
    suite = see(lambda: (UNSEEN[words](), A @ B), tmp_path)
    assert calls_by_label(suite) == {PLAIN: 1}
    (note,) = suite.notices
    assert "not in the suite: " in note
    assert words in note


def test_other_threads_count_and_meta_tensors_and_failed_calls_do_not(tmp_path):
    def work():
        threads = [threading.Thread(target=lambda: [A @ B for _ in range(200)]) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        A.to("meta") @ B.to("meta")
        with pytest.raises(RuntimeError, match=r"^mat1 and mat2 shapes cannot be multiplied \(4x8 and 4x8\)$"):
            A @ A
        with pytest.raises(NotImplementedError):
            A.bool() @ B.bool()

    suite = captured(work, tmp_path)
    assert (calls_by_label(suite), suite.notices) == ({PLAIN: 800}, [])


def test_the_results_and_gradients_are_those_without_a_capture(tmp_path):
    def work():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv1d(4, 4, 1), nn.TransformerEncoderLayer(8, 2, 16, dropout=0), nn.LSTM(8, 8))
        model(torch.randn(3, 4, 8))[0].square().sum().backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))

    gradients = []
    work()
    captured(work, tmp_path)
    assert torch.equal(*gradients)


def test_groups_that_change_in_every_call_give_a_few_cases_with_all_the_calls(tmp_path):
    def work():
        for first in range(1, 13):
            torch._grouped_mm(torch.ones(32, 8), torch.ones(2, 8, 4), torch.tensor([first, 30], dtype=torch.int32))

    suite = captured(work, tmp_path)
    expected = {f"f32 NN 4x30x8 groups=2 group_sizes={first}+{30 - first}": 3 for first in (1, 2, 3, 4)}
    assert calls_by_label(suite) == expected
    assert suite.notices[0].startswith("8 calls came after 4 ways")


def test_each_switch_for_tf32_is_read():
    with switched_for(Case(m=1, n=1, k=1)):
        assert not allows_tf32()
        torch.set_float32_matmul_precision("high")
        assert allows_tf32()
        torch.backends.cuda.matmul.fp32_precision = "ieee"
        assert not allows_tf32()


def test_a_block_that_raises_keeps_its_exception_and_its_suite_and_leaves_nothing_behind(tmp_path):
    def fail(after):
        with farm.capture(tmp_path / f"{after.__name__}.yaml"):
            after()
            raise KeyboardInterrupt

    before = dict(os.environ), torch._ops.OpOverload.__call__
    for work in (under_autocast, list):
        with pytest.raises(KeyboardInterrupt):
            fail(work)
    assert [calls_by_label(load(path)) for path in tmp_path.iterdir()] == [{"bf16 NN 6x4x8": 1}]
    assert (dict(os.environ), torch._ops.OpOverload.__call__) == before


def test_blocks_nest_and_see_only_their_own_calls(tmp_path):
    with farm.capture(tmp_path / "outer.yaml"):
        A @ B
        with farm.capture(tmp_path / "inner.yaml"):
            A @ B
        A @ B
    assert [calls_by_label(load(tmp_path / name)) for name in ("outer.yaml", "inner.yaml")] == [{PLAIN: 3}, {PLAIN: 1}]


def test_no_suite_is_empty_and_none_replaces_a_file(tmp_path):
    path = tmp_path / "captured.yaml"
    with pytest.raises(farm.NothingCaptured, match=r"(?s)called no GEMM.*fused attention"), farm.capture(path):
        attend()
    assert not path.exists()

    with pytest.raises(FarmError, match="File exists; the suite is in ") as caught:
        captured(lambda: (A @ B, path.write_text("mine")), tmp_path)
    spare = Path(str(caught.value).rpartition(" ")[2])
    assert calls_by_label(load(spare)) == {PLAIN: 1}
    spare.unlink()

    with pytest.raises(farm.InputError, match="exists already"), farm.capture(path):
        pytest.fail("the block ran")
    assert path.read_text() == "mine"
