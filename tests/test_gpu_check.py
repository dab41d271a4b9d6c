"""`make gpu-check` must not be the first time that its own code runs."""

import re
import sys
from pathlib import Path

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


def test_the_timing_step_runs_on_a_fake_gpu():
    done = Started(sys.executable, "-c", WITH_A_FAKE_TRITON, env=fake_gpus("gfx942"), cwd=ROOT).finish()
    assert done.exit_code == 0, done.output
    assert "Fake Instinct (gfx942)" in done.stdout
    assert re.search(r"farm [\d.,]+ us.*, graph [\d.,]+, do_bench [\d.,]+", done.stdout)
