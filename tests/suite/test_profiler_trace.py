"""Tests the reading of trace files. tests/capturing has real traces, beside captures of the same calls."""

import gzip
import json
import random

import pytest
import torch

from farm.base.errors import InputError
from farm.suite.importers import profiler_trace
from farm.suite.importers.aten_calls import TYPE_NUMBERS
from tests.support.captures import calls_by_label, trace_of
from tests.support.suites import load


def event(name, ts, dur=1, tid=1, cat="cpu_op", **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": 7, "tid": tid, "ts": ts, "dur": dur, "args": args}


def mm(ts, dur=1, dtype="c10::Half", without=None, **fields):
    inputs = {"Input type": [dtype] * 2, "Input Dims": [[4, 8], [8, 6]], "Input Strides": [[8, 1], [1, 8]]}
    inputs["Concrete Inputs"] = ["", ""]
    inputs.pop(without, None)
    return event("aten::mm", ts, dur, **fields, **inputs)


def trace(*events):
    return json.dumps({"schemaVersion": 1, "traceEvents": events}, indent=1).encode()


ONE = trace(mm(0))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("trace.json", ONE),
        ("host_1.17.pt.trace.json.gz", gzip.compress(ONE)),
        ("unpacked_by_a_browser.json.gz", ONE),
        ("windows.json", b"\xef\xbb\xbf" + ONE.replace(b"\n", b"\r\n")),
        ("odd_bytes.json", trace(event("?", 5), mm(0)).replace(b"?", b"\xff")),
        ("with_stack.json", trace(event("?", 5), mm(0)).replace(b"?", b"config.py(0): \x02\n")),
        ("large_id.json", trace(event("other", 5, id=2**64 - 1), mm(0))),
        ("many_ranks.json", b'{"distributedInfo": {"ranks": [' + b"1234, " * 20_000 + b"0]}," + ONE[1:]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trace_is_known_by_its_content(write, name, content):
    assert calls_by_label(load(write(name, content))) == {"f16 TN 6x4x8": 1}


def test_nesting_goes_by_thread_and_time_whatever_the_order_of_the_events(write):
    events = [
        *(mm(0, 10, "float"), mm(0, 9), mm(10)),  # autocast, and a call that starts as that one ends
        mm(2, tid=2),
        *(event("_compile.compile_inner (dynamo_timed)", 20, 10), mm(21, dtype="double")),
        *(mm(40, 10, "double"), event("mine::int4_matmul", 41)),  # a subclass with an operator of its own
    ]
    for seed in range(5):
        random.Random(seed).shuffle(events)
        suite = load(write("trace.json", trace(*events)))
        assert calls_by_label(suite) == {"f16 TN 6x4x8": 3}
        assert len(suite.notices) == 1


@pytest.mark.parametrize(("has_launches", "calls"), [(True, 3), (False, 4)])
def test_a_repeated_call_on_a_gpu_is_left_out_only_if_it_lacks_the_launch_that_its_like_has(write, has_launches, calls):
    events = [mm(ts, 5, **{"Sequence number": ts}) for ts in (0, 10, 30, 40)]  # the second has lost its launch
    events += [event("autograd::engine::evaluate_function: MmBackward0", 20, 50)]
    events += [event("hipExtModuleLaunchKernel", ts, cat="cuda_runtime") for ts in (1, 31) if has_launches]
    assert calls_by_label(load(write("trace.json", trace(*events)))) == {"f16 TN 6x4x8": calls}


def test_the_traces_of_a_folder_add_up_and_its_other_json_is_skipped(write):
    write("traces/rank0.pt.trace.json", ONE)
    write("traces/rank1.pt.trace.json.gz", gzip.compress(ONE))
    write("traces/config.json", '{"m": 1}')
    folder = load("traces")
    assert [calls_by_label(suite) for suite, _ in folder.includes] == [{"f16 TN 6x4x8": 1}] * 2
    assert [note.partition(":")[0] for note in folder.notices] == ["skipped traces/config.json"]


def test_a_gpus_trace_says_what_it_cannot_tell(write):
    events = [mm(0, dtype="float"), event("cutlass::Kernel", 1, cat="kernel"), mm(5, without="Input Dims")]
    events += [event("hipGraphLaunch", 9, cat="cuda_runtime"), event("c10d::allreduce_", 12)]
    assert [note.removeprefix("trace.json: ") for note in load(write("trace.json", trace(*events))).notices] == [
        "not in the suite: any GEMMs replayed from a CUDA or HIP graph (1 call of replay)",
        "not in the suite: 1 call of aten::mm that had no shapes in the trace",
        "a trace does not say whether TF32 was allowed, so float32 is read as f32",
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (trace(mm(0, without="Input Strides")), "has no strides"),
        (trace(mm(0, without="Concrete Inputs")), "no values of arguments"),
        (trace(event("gemm_kernel", 0, cat="kernel")), "ProfilerActivity.CPU"),
        (trace(mm(0, dtype="long int")), "no GEMM that farm can run.*int64"),
        (ONE[:-30], "cut short or damaged"),
        (gzip.compress(trace(*map(mm, range(2000))))[:-9], "cut short or damaged"),
        (ONE + ONE, "cut short or damaged"),
        (trace(mm(0), mm("soon")), "event 2 is not as PyTorch's profiler writes it"),
        (trace(3), "event 1 is not"),
        (b'{"traceEvents": [' + b"[" * 3000, "nests deeper than the limit"),
        (b'{"traceEvents": [' + b" " * 300_000, "goes on for 195.3 KiB without a new event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trace_that_cannot_be_read_whole_gets_a_message(write, monkeypatch, content, words):
    monkeypatch.setattr(profiler_trace, "MAX_EVENT_BYTES", 200_000)
    with pytest.raises(InputError, match=f"^trace.json: .*{words}"):
        load(write("trace.json", content))


def test_a_real_trace_without_shapes_is_told_how_to_record_them(tmp_path):
    path = trace_of(lambda: torch.ones(2, 2) @ torch.ones(2, 2), tmp_path / "trace.json.gz", record_shapes=False)
    with pytest.raises(InputError, match=r"no shapes: record it with .*record_shapes=True"):
        load(path)


def test_the_numbers_of_types_are_pytorchs(tmp_path):
    path = trace_of(
        lambda: [torch.empty(1, dtype=getattr(torch, name)) for name in TYPE_NUMBERS.values()], tmp_path / "t.json"
    )
    events = [one for one in json.loads(path.read_text())["traceEvents"] if one["name"] == "aten::empty"]
    assert [int(one["args"]["Concrete Inputs"][1]) for one in events] == list(TYPE_NUMBERS)


def test_an_archive_that_ends_before_its_first_event_is_called_damaged(write):
    with pytest.raises(InputError, match="cut short or damaged"):
        load(write("trace.json.gz", gzip.compress(ONE)[:30]))
