"""Measures `farm submit --dry-run` on a sweep of a million cases, against the same command of farm 0.1.

    python -m benchmarks.planning [--cases 1000000]

Each is timed once, as a whole process, and its memory is its peak resident size. farm 0.1 is taken from this
repository's history, and runs with the same Python and libraries.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.pairs import unmeasured, verdict

FARM_0_1 = "fc99af0"
REPOSITORY = Path(__file__).parents[1]
# Not getrusage's peak, which a child inherits from its parent.
PROGRAM = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
runpy.run_module("farm", run_name="__main__")
"""


def dry_run(source, folder, cases):
    """Return the seconds and the megabytes that the farm in `source` takes to plan so many cases."""
    (folder / "sweep.yaml").write_text(f"cases: [{{m: 1..{cases // 1000}, n: 1..1000, k: 64, dtype: bf16}}]")
    command = [sys.executable, "-c", PROGRAM, "submit", "--suite", "sweep.yaml", "--arch", "gfx942", "--dry-run"]
    started = time.perf_counter()
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}, text=True)
    assert f"{cases - 20:,} smaller cases" in printed, printed
    return time.perf_counter() - started, int(printed.split()[-1]) * 1024 / 1e6


def measure(cases=1_000_000):
    work, target = f"{cases:,} cases planned (--dry-run)", "4x, in a third of the memory"
    archive = subprocess.run(["git", "archive", FARM_0_1, "farm"], cwd=REPOSITORY, capture_output=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        dry_run(REPOSITORY, folder, 1000)  # this compiles the modules
        ours_s, ours_mb = dry_run(REPOSITORY, folder, cases)
        figures = f"{ours_s:.1f} s and {ours_mb:,.0f} MB"
        if archive.returncode:
            return unmeasured(work, f"{figures}; this checkout's history lacks farm 0.1 to compare with", target)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder / "old", filter="data")
        dry_run(folder / "old", folder, 1000)
        old_s, old_mb = dry_run(folder / "old", folder, cases)
    figures += f", against {old_s:.1f} s and {old_mb:,.0f} MB for farm 0.1: "
    figures += f"{old_s / ours_s:.1f}x, in {ours_mb / old_mb:.0%} of the memory"
    return verdict(work, figures, target, 4 * ours_s <= old_s and 3 * ours_mb <= old_mb)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000, help="A multiple of 1,000.")
    measure(parser.parse_args().cases)
