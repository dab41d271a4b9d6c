"""Measures the memory that reading a large trace takes, and the time that a capture adds to a program.

    python -m benchmarks.capture_cost

The trace repeats the events of one real training step, with later times, until it has 1 GB. The memory is the peak
resident size of `farm cases`, and the exit code is 1 if it misses its target. A slowdown is the median of nine rounds
on one thread, which take turns with and without a capture. All times are CPU times, which other work disturbs least.
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

import farm
from benchmarks.pairs import FARM, verdict

TRACE_BYTES = 10**9
GEMMS = ("aten::mm", "aten::addmm", "aten::bmm")
# The peak of a child starts at its parent's size, so a small process has to come between.
USAGE_OF = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"


def training_step():
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    return lambda: layer(torch.ones(4, 64, 256)).square().sum().backward()


def write_large_trace(path, events):
    """Write copies of the events, and return how many GEMM calls that makes."""
    start_us = min(event["ts"] for event in events)
    step_us = max(event["ts"] + event["dur"] for event in events) - start_us + 10
    halves = [(json.dumps({key: one[key] for key in one if key != "ts"})[:-1], one["ts"]) for one in events]
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        steps = 0
        while file.tell() < TRACE_BYTES:
            file.writelines(f'{text}, "ts": {ts + steps * step_us:.3f}}},\n' for text, ts in halves)
            steps += 1
        file.write('{"ph": "i", "name": "Record Window End"}]}')
    return steps * sum(event["name"] in GEMMS for event in events)


def measure_reading(title, path, events):
    calls = write_large_trace(path, events)
    command = [FARM.with_name("python"), "-c", USAGE_OF, FARM, "cases", path, "--json"]
    *cases, usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert sum(json.loads(line)["calls"] for line in cases) == calls
    user_s, system_s, peak_kib = map(float, usage.split())
    peak_mb = peak_kib * 1024 / 1e6
    figures = f"{calls:,} calls in {user_s + system_s:.0f} s and {peak_mb:.0f} MB"
    verdict(title, figures, "300 MB", peak_mb < 300)
    return peak_mb < 300


def time_of_one_s(work, times):
    work()
    started = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - started) / times


def measure_slowdown(title, work, times, suite):
    rounds = []
    for _ in range(9):
        with contextlib.redirect_stderr(io.StringIO()), farm.capture(suite):
            captured_s = time_of_one_s(work, times)
        suite.unlink()
        rounds.append((time_of_one_s(work, times), captured_s))
    plain_s, captured_s = map(median, zip(*rounds, strict=True))
    print(f"{title}\n    {captured_s * 1e6:,.0f} us, against {plain_s * 1e6:,.0f} us: {captured_s / plain_s:.2f}x")


def main():
    torch.set_num_threads(1)
    step, layer, row = training_step(), torch.nn.Linear(2, 2), torch.ones(1, 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        measure_slowdown("a tiny linear layer", lambda: layer(row), 2000, path.with_suffix(".yaml"))
        measure_slowdown("a training step of a small transformer layer", step, 10, path.with_suffix(".yaml"))
        with torch.profiler.profile(record_shapes=True) as profiler:
            step()
        profiler.export_chrome_trace(str(path))
        events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
        fits = measure_reading("a trace of 1 GB", path, events)
    sys.exit(not fits)


if __name__ == "__main__":
    main()
