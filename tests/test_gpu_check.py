"""`make gpu-check` must not be the first time that its own code runs."""

import io
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import gpu_check
from tests.support.commands import Started, fake_gpus

ROOT = Path(__file__).parent.parent
WITH_A_FAKE_TRITON = """
import sys, timeit, types

def do_bench(function, return_mode):
    return 1000 * timeit.timeit(function, number=1)

sys.modules["triton.testing"] = types.SimpleNamespace(do_bench=do_bench)
from benchmarks import gpu_timing
gpu_timing.main([(32, 32, 32)])
"""


@pytest.mark.slow
def test_the_timing_step_runs_on_a_fake_gpu():
    done = Started(sys.executable, "-c", WITH_A_FAKE_TRITON, env=fake_gpus("gfx942"), cwd=ROOT).finish()
    assert done.exit_code == 0, done.output
    assert "Fake Instinct (gfx942)" in done.stdout
    assert re.search(r"farm [\d.,]+ us.*, graph [\d.,]+, do_bench [\d.,]+", done.stdout)


def step_that(statement):
    return gpu_check.Step(statement, 1, lambda work_s: ["timeit", "-n", "1", "-r", "1", statement])


@pytest.mark.slow
@pytest.mark.parametrize(("statement", "exit_code"), [("pass", 3), ("1 / 0", 1)])
def test_a_step_that_hangs_is_stopped_and_the_next_still_runs(statement, exit_code):
    plan, report = [step_that("import time; time.sleep(600)"), step_that(statement), step_that("pass")], io.StringIO()
    assert gpu_check.run_steps(plan, dict(os.environ), time.monotonic() + 9, report) == exit_code
    statuses = re.findall(r"^## .*: (\w+)", report.getvalue(), re.MULTILINE)
    assert statuses == ["STOPPED", "FAILED" if exit_code == 1 else "passed", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize("title", ["Every type", "Offsets", "A hunt", "False alarms"])
def test_a_step_with_a_time_limit_takes_its_flags(title, tmp_path):
    plan = gpu_check.steps("cpu", SimpleNamespace(suite="smoke", cases=10**6), tmp_path)
    (step,) = (one for one in plan if one.title.startswith(title))
    words = step.words(3)
    words += ["--workers", "1"] * (words[0] == "farm")
    status, output = gpu_check.run_step(words, os.environ | {"PYTHONPATH": str(ROOT)}, 300)
    assert status == gpu_check.PASSED, output
