"""Captures and traces a training step of distilgpt2, and compares both with PyTorch's flop counter.

    python -m benchmarks.real_model

It downloads the model's weights from Hugging Face. The tests run the same comparison on the model as its configuration
builds it, with random weights. The program runs three times, so that no way of watching it can affect another.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.pairs import FARM, verdict
from farm.suite.load import load_suites

PROGRAM = """
import contextlib, json, sys, torch, transformers
from torch.utils.flop_counter import FlopCounterMode

weights, way = sys.argv[1:]
torch.set_num_threads(1)  # threads that spin would crawl on a busy machine
if weights == "public":
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
else:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, attn_implementation="eager"))
watchers = {"trace": torch.profiler.profile(record_shapes=True), "count": FlopCounterMode(display=False)}
tokens = torch.arange(64).view(2, 32)
with watchers.get(way, contextlib.nullcontext()) as watcher:
    model.train()(tokens, labels=tokens).loss.backward()
if way == "trace":
    watcher.export_chrome_trace("trace.json.gz")
if way == "count":
    json.dump({str(op): flops for op, flops in watcher.get_flop_counts()["Global"].items()}, open("flops.json", "w"))
"""


def three_ways(weights, folder):
    """Return the calls of each case as captured and as traced, and the flop counter's flops for each operator."""
    (folder / "step.py").write_text(PROGRAM)
    program = [sys.executable, "step.py", weights]
    for command in ([FARM, "capture", "-o", "model.yaml", *program, "plain"], [*program, "trace"], [*program, "count"]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
    suites = load_suites([str(folder / "model.yaml"), str(folder / "trace.json.gz")])
    captured, traced = ({entry.case: entry.hints.calls for entry in suite.entries} for suite in suites)
    return captured, traced, json.loads((folder / "flops.json").read_text())


def flops_by_operator(calls):
    flops = dict.fromkeys(("aten.mm", "aten.addmm", "aten.bmm"), 0)
    for case, count in calls.items():
        flops["aten.bmm" if case.batch > 1 else "aten.addmm" if case.bias else "aten.mm"] += count * case.flops
    return flops


def main():
    with tempfile.TemporaryDirectory() as folder:
        captured, traced, counted = three_ways("public", Path(folder))
    figures = "; ".join(f"{len(calls)} cases in {sum(calls.values())} calls" for calls in (captured, traced))
    verdict("distilgpt2, captured and traced", figures, "the same cases and calls", captured == traced)
    flops = flops_by_operator(captured)
    verdict("its flops", f"{flops}, and the flop counter's {counted}", "equal", flops == counted)
    sys.exit(captured != traced or flops != counted)


if __name__ == "__main__":
    main()
