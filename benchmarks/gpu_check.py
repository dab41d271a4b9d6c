"""Runs what farm can prove on one real GPU in ten minutes, and writes one file to attach to a bug report.

    python -m benchmarks.gpu_check [--minutes 10] [--cases 5000] [--suite all] [--out gpu-check.md]

The steps that say most come first, and each runs on the first visible GPU, without Ray, even if an earlier one failed.
A step gets its share of the time that is left, and is stopped at twice that. The exit code is 1 if any step failed, and
otherwise 3 if one was stopped or there is no GPU.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from farm.base.errors import ExitCode
from farm.pool.survey import device_mask, survey_gpus

PASSED, FAILED, STOPPED = "passed", "FAILED", "STOPPED for lack of time"
# A budget takes the cheapest case of each suite and of each kind first.
NEW_KINDS = ("llm-block-fp8", "llm-mx", "llm-int4", "llm-int8", "llm-experts")
WORKING_SHARE = 0.6  # of a step's time; the rest is for starting, and for explaining failures


class Step(NamedTuple):
    title: str
    weight: int  # its seconds, out of 600
    words: Callable[[int], list[str]]  # the command that follows `python -m`, given the seconds that it may work for


def steps(arch, arguments, folder):
    def submit(name, limit, *suites):
        flags = [word for suite in suites for word in ("--suite", suite)]
        flags += ["--arch", arch, "--address", "local", "--out", str(folder / name), "--blame-budget", "3"]
        return lambda work_s: ["farm", "submit", *flags, limit, f"{work_s}s", "--explain-budget", f"{work_s // 4}s"]

    def false_alarms(work_s):
        return ["benchmarks.false_alarms", "--cases", str(arguments.cases), "--seconds", str(work_s)]

    return [
        Step("Every type, block scales, weights and groups", 90, submit("1", "--budget", "smoke", *NEW_KINDS)),
        Step("Timing", 60, lambda _: ["benchmarks.gpu_timing"]),
        Step("Planted faults", 60, lambda _: ["farm", "selftest"]),
        Step("Offsets, strides and extreme inputs", 60, submit("2", "--budget", "interactions")),
        Step("A hunt", 75, submit("3", "--hunt")),
        Step("GPU tests", 105, lambda _: ["pytest", "-q", "-n", "4", "-m", "gpu", "tests/gpu"]),
        Step("False alarms", 60, false_alarms),
        Step(f"The suite on {arch}", 90, submit("4", "--budget", arguments.suite)),
    ]


def run_step(words, environment, limit_s):
    """Run one step, and return its status and what it printed. Nothing in its process group outlives it."""
    with tempfile.TemporaryFile() as log:
        command, environment = [sys.executable, "-m", *words], environment | {"PYTHONUNBUFFERED": "1"}
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            status = FAILED if process.wait(limit_s) else PASSED
        except subprocess.TimeoutExpired:
            status = STOPPED
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return status, log.read().decode(errors="replace")


def run_steps(plan, environment, deadline, report):
    """Run the steps until the monotonic clock reaches `deadline`, and return the exit code."""
    statuses = []
    for position, step in enumerate(plan):
        started = time.monotonic()
        left_s = max(0.0, deadline - started)
        share_s = left_s * step.weight / sum(later.weight for later in plan[position:])
        words = step.words(max(1, int(WORKING_SHARE * share_s)))
        print(f"{step.title} ... ", end="", flush=True)
        status, output = run_step(words, environment, min(2 * share_s, left_s))
        statuses.append(status)
        print(result := f"{status}, after {time.monotonic() - started:.0f} s")
        text = indent(f"$ python -m {shlex.join(words)}\n{output}", "    ")
        print(f"## {step.title}: {result}\n\n{text}", file=report)
    return ExitCode.FAILED if FAILED in statuses else ExitCode.INCOMPLETE if STOPPED in statuses else ExitCode.PASSED


def main():
    started, parser = time.monotonic(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--cases", type=int, default=5000, help="The most false-alarm cases of each kind.")
    parser.add_argument("--suite", default="all")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    arguments, gpus = parser.parse_args(), survey_gpus()
    if not gpus.archs:
        print(gpus.problem or f"{gpus.torch_build} sees no GPU", file=sys.stderr)
        return ExitCode.INCOMPLETE
    arch, deadline = gpus.archs[0], started + 59 * arguments.minutes  # the rest is for writing the report
    with tempfile.TemporaryDirectory() as folder, arguments.out.open("w", buffering=1) as report:
        print(f"# farm on {arch}, with {gpus.torch_build}\n", file=report)
        environment = os.environ | device_mask(0, arch, os.environ)
        exit_code = run_steps(steps(arch, arguments, Path(folder)), environment, deadline, report)
        for summary in sorted(Path(folder).glob("*/summary.md")):
            print(summary.read_text(), file=report)
    print(f"Wrote {arguments.out}")
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
