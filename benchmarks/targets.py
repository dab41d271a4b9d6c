"""Measures farm's main speed targets one after another, and prints them as one table. This is `make bench`.

    scripts/without-network python -m benchmarks.targets [tiny] [large] [dispatch] [planning] [start] [gpu]

Each row comes from a script of its own, which says how it measures. A row is unmeasured if this machine lacks the
hardware that its target was set for. A missed target is only reported; the exit code is 1 if a script failed.
"""

import subprocess
import sys
import traceback
from pathlib import Path

import pytest
import torch
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import against_xdist, gpu_timing, on_ray, planning, start_up
from benchmarks.pairs import ROWS, unmeasured
from farm.base.text import error_text


def large():
    if "amx_bf16" in Path("/proc/cpuinfo").read_text():
        return against_xdist.large()
    return unmeasured("100 bf16 cases near 2048^3, with AMX", "this CPU has no AMX", f"{against_xdist.LARGE_TARGET}x")


def gpu():
    if torch.cuda.is_available():
        gpu_timing.main()
        return
    counts = subprocess.check_output([sys.executable, "-m", "benchmarks.gpu_counts"], text=True).strip()
    unmeasured("on a GPU: checks and trace, as a share of a timed case", f"no GPU; on a faked one:\n{counts}", "10%")
    unmeasured("on a GPU: a small case's time, against do_bench", "no GPU", "within 10%")


PARTS = {
    "tiny": against_xdist.tiny,
    "large": large,
    "dispatch": on_ray.dispatch,
    "planning": planning.measure,
    "start": start_up.first_result,
    "gpu": gpu,
}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"there is no row named {min(unknown)}; choose from {', '.join(PARTS)}")
    has_failed = False
    for name in names or PARTS:
        try:
            PARTS[name]()
        except pytest.skip.Exception as skipped:  # the cluster refuses to start where there is a network
            unmeasured(name, str(skipped), "")
        except Exception as error:  # the other rows take minutes, and are still worth having
            traceback.print_exc()
            unmeasured(name, f"its script failed: {error_text(error)[:200]}", "")
            has_failed = True
    table = Table("work", "measured", "target", "result", box=box.ASCII, show_lines=True)
    for row in ROWS:
        table.add_row(*row)
    Console(width=150, markup=False, highlight=False).print(table)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
