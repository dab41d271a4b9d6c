"""Baselines, turns, floors and graphs through real processes, on GPUs faked inside torch."""

import json
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.commands import fake_gpus, invoke, read_summary, run_farm

KERNELS = """
import os, time, torch

def sleeper(gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
    time.sleep(0.1 if str(gemm.case.m) == os.environ.get("SLOW_M") else 0.002)

def _logged(name, gemm):
    torch.matmul(gemm.lhs, gemm.rhs, out=gemm.out)
    with open("launches", "a") as log:
        log.write(name)

def a(gemm):
    _logged("a", gemm)

def b(gemm):
    _logged("b", gemm)
    torch.cuda.synchronize()
"""


def test_a_nightly_finds_its_baseline_and_names_the_case_that_slowed(write):
    write("k.py", KERNELS)
    flags = ["--suite", write("s.yaml", "cases: [{name: c, m: 8..9, n: 8, k: 8}]"), "--kernel", "k.py:sleeper"]
    flags += ["--baseline", "latest", "--samples", 5, "--rotating", 0, "--threshold", "500%"]
    first = run_farm("submit", *flags, "--tag", "good", env=fake_gpus("gfx942"))
    assert (first.exit_code, "nothing was compared" in first.stdout) == (0, True), first.output
    second = run_farm("submit", *flags, env=fake_gpus("gfx942") | {"SLOW_M": "9", "HIPBLASLT_X": "1"})
    assert (second.exit_code, "FAILED: 1 regression; 2 passed" in second.stdout) == (1, True), second.output

    compared = invoke("compare", "good", "latest", "--threshold", 500, "--json", "--html", "changes.html")
    comparison = json.loads(compared.stdout)
    changes = [(one["change"], one["measurements"]) for one in comparison["results"]]
    assert (compared.exit_code, changes) == (1, [("same", 1), ("slower", 2)])
    assert comparison["environment"] == [{"arch": "gfx942", "key": "HIPBLASLT_X", "base": None, "new": "1"}]
    assert "slower" in Path("changes.html").read_text()
    again = invoke("submit", "--rerun-failed", "latest")
    assert (again.exit_code, "failed because of a regression" in again.output) == (1, True)
    assert invoke("compare", "latest", "good", "--threshold", 500).exit_code == 0
    plain, strict = (invoke("compare", "good", "good", *flag) for flag in ([], ["--strict"]))
    assert (plain.exit_code, strict.exit_code, "was compared with itself" in plain.stdout) == (0, 3, True)
    assert invoke("compare", "good", "nonesuch").exit_code == 2


@pytest.mark.slow
def test_kernels_take_turns_and_a_gpu_gives_its_other_measures(write):
    write("k.py", KERNELS)
    action = "{name: hot, module: gst, target_stress: 5000000, beta: 0, matrix_size_a: 8, matrix_size_b: 8"
    flags = ["--suite", write("gst.conf", f"actions:\n- {action}, matrix_size_c: 8}}"), "--out", "run"]
    flags += ["--kernel", "k.py:a", "--kernel", "k.py:b", "--samples", 15, "--time-budget", 60, "--rotating", 1]
    done = run_farm("submit", *flags, "--graph", "--enforce-floors", "--pts", env=fake_gpus("gfx942"))
    a, b = read_summary("run")["results"]
    assert (done.exit_code, a["verdict"], "under its floor" in a["reason"]) == (1, "slow", True), done.output
    assert "".join(name for name, _ in groupby(Path("launches").read_text())).startswith("ab" * 4)
    assert a["timing"]["telemetry"] == {"clock_mhz": 2100, "power_w": 640, "temperature_c": None}
    assert min(a["timing"]["graph_s"], a["timing"]["host_s"], a["time_s"]) > 0
    assert (b["timing"]["graph_s"], b["trace"]["warnings"][0][:15]) == (None, "no graph replay")
    assert len(list(Path("run").rglob("*_benchmark.csv"))) >= 1
