"""Holds what the benchmarks share: running farm as a user does, and printing a result beside its target."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FARM = Path(sys.executable).with_name("farm")
ROWS = []  # every result that has been printed, for the table of `targets.py`


def timed(*command, cwd, env=None, exit_codes=(0,)):
    """Run a command, and return the wall time of the whole process."""
    started = time.perf_counter()
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode in exit_codes, done.stdout[-3000:] + done.stderr[-3000:]
    return time.perf_counter() - started


def write_suite(folder, sizes, **fields):
    path = Path(folder) / "shapes.yaml"
    path.write_text(json.dumps({"cases": [{"size": sizes, **fields}]}))
    return path


def summary_in(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def verdict(work, figures, target, is_met):
    _report(work, figures, target, "met" if is_met else "MISSED")


def unmeasured(work, why, target):
    _report(work, why, target, "unmeasured")


def _report(work, figures, target, result):
    ROWS.append((work, figures, target, result))
    print(f"{work}\n    {figures}\n    target: {target}: {result}", flush=True)
