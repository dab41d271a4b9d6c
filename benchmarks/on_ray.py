"""Measures what Ray costs a run: the rate of small cases, how busy devices stay, and how far the driver scales.

    scripts/without-network python -m benchmarks.on_ray [small] [busy] [dispatch] [scale]

It uses a real `ray start` cluster of one node, whose CPUs stand in for GPUs. Rates are read from the journal, from the
first device being ready to the last result, so start-up is left out.
"""

import contextlib
import json
import os
import sys
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import psutil

from benchmarks.pairs import FARM, timed, verdict, write_suite
from tests.support.clusters import RayCluster
from tests.support.commands import Started

LABELS = "--labels=farm/arch=gfx942,farm/stand-in=true,farm/host=node"
RAY_TASKS = """
import ray, time

@ray.remote(num_gpus=1, num_cpus=0)
def case(m):
    import torch
    x, w = torch.randn(32, 32).bfloat16(), torch.randn(m, 32).bfloat16()
    torch.testing.assert_close((x @ w.T).double(), x.double() @ w.double().T, rtol=1e-2, atol=1e-2)

ray.init("auto")
ray.get(case.remote(1))
started = time.perf_counter()
ray.get([case.remote(m) for m in range(1, 41)])  # each starts a process, so the rate is steady
print(40 / (time.perf_counter() - started))
"""
BARE_LOOP = """
import sys, time
from farm.child.execute import Executor
from farm.child.identify import identify
from farm.kernels.builtin import BuiltinKind
from farm.record.fleet import DeviceRequest
from farm.child.protocol import Task
from farm.record.settings import CheckSettings, Settings
from farm.kernels.spec import KernelSpec
from farm.suite.load import load_suites

settings = Settings(timing=None, checks=CheckSettings(repeat=4))
executor = Executor(identify(DeviceRequest(arch="gfx942", stand_in=True)), settings, KernelSpec(name="torch"))
bind = BuiltinKind().load(KernelSpec(name="torch"), on_gpu=False)
tasks = [Task(case=entry.case) for entry in load_suites(["shapes.yaml"])[0].entries]
started = time.perf_counter()
assert all(executor.attempt(task, bind).verdict == "passed" for task in tasks)
print((time.perf_counter() - started) / len(tasks))
"""


@contextlib.contextmanager
def cluster_of(devices, **environment):
    with contextlib.closing(RayCluster()) as cluster:
        cluster.env |= environment
        cluster.add_node("--num-cpus=0", f"--num-gpus={devices}", LABELS)
        yield cluster


def submit_words(suite, out):
    return FARM, "submit", "--suite", suite, "--arch", "gfx942", "--address", "auto", "--no-timing", "--out", out


def working_span(folder):
    """Return the seconds from the first ready device to the last result, and each attempt's own duration."""
    ready_at, last_at, durations_s = None, None, []
    with (folder / "journal.jsonl").open() as journal:
        next(journal)
        for event in map(json.loads, journal):
            ready_at = ready_at or (event["event"] == "device_ready" and event["at"])
            last_at = event["at"] if event["event"] == "attempted" else last_at
            durations_s += [attempt["duration_s"] for attempt in event.get("attempts", ())]
    return (datetime.fromisoformat(last_at) - datetime.fromisoformat(ready_at)).total_seconds(), durations_s


def printed_figure(cluster, script, **environment):
    done = Started(sys.executable, "-c", script, env=cluster.env | environment, cwd=cluster.home).finish(3600)
    assert done.exit_code == 0, done.output
    return float(done.stdout.split()[-1])


def small():
    with cluster_of(2) as cluster:
        suite = write_suite(cluster.home, [[m, 32, 32] for m in range(1, 201)], dtype="bf16", trans="TN")
        timed(*submit_words(suite, "run"), cwd=cluster.home, env=cluster.env)
        ours, theirs = 200 / working_span(cluster.home / "run")[0], printed_figure(cluster, RAY_TASKS)
    figures = f"{ours:.0f} cases/s, against {theirs:.2f} with a Ray task for each: {ours / theirs:.0f}x"
    verdict("200 small cases on Ray", figures, "100x", ours >= 100 * theirs)


def busy():
    """Compare one device on Ray with a bare loop over the same cases.

    Using one device leaves the other core to Ray's own processes. The two sides take turns, because the machine's speed
    drifts.
    """
    sizes, rounds = [[m, 512, k] for m in range(310, 320) for k in range(310, 320)], []
    with cluster_of(1) as cluster:
        suite = write_suite(cluster.home, sizes, dtype="bf16", trans="TN")
        for number in range(9):
            # A stand-in refuses larger cases, so repeats make these last 50 ms.
            timed(*submit_words(suite, number), "--repeat", 4, cwd=cluster.home, env=cluster.env)
            bare_s = printed_figure(cluster, BARE_LOOP, OPENBLAS_NUM_THREADS="1", THP_MEM_ALLOC_ENABLE="1")
            span_s, durations_s = working_span(cluster.home / str(number))
            rounds.append((sum(durations_s) / span_s, bare_s * len(sizes) / span_s, bare_s))
    shares, rates, bares_s = zip(*rounds, strict=True)
    figures = f"the device had a case {median(shares):.1%} of the time, and got through {median(rates):.1%} as many "
    figures += f"as a bare loop (from {min(rates):.0%} to {max(rates):.0%} in {len(rounds)} rounds)"
    is_met = min(median(shares), median(rates)) >= 0.97
    verdict(f"{len(sizes)} cases of {median(bares_s) * 1e3:.0f} ms on Ray", figures, "97%", is_met)


def watch(started):
    """Return the peak memory and the CPU time of the submitter and its Ray driver together."""
    ours, peak_bytes, cpu_s = [psutil.Process(started.process.pid)], 0, {}
    while started.process.poll() is None:
        with contextlib.suppress(psutil.Error):
            ours += [] if ours[1:] else ours[0].children()  # once: looking for it takes CPU from the run
            alive = [process for process in ours if process.is_running()]  # the driver leaves first
            peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in alive))
            cpu_s |= {process.pid: sum(process.cpu_times()[:2]) for process in alive}
        time.sleep(0.1)
    assert started.finish().exit_code == 0, started.output
    return peak_bytes, sum(cpu_s.values())


def empty_runs(*counts):
    """Run so many cases on two children that answer at once. Yield each run's rate, seconds, CPU seconds and MB."""
    folders = [str(Path(__file__).with_name("instant_child")), *filter(None, [os.environ.get("PYTHONPATH")])]
    with cluster_of(2, PYTHONPATH=os.pathsep.join(folders)) as cluster:
        for number, cases in enumerate(counts):
            suite = cluster.home / "many.yaml"
            suite.write_text(f"cases: [{{m: 1..100, n: 1..100, k: 1..{cases // 10_000}}}]")
            begun = time.perf_counter()
            peak_bytes, cpu_s = watch(Started(*submit_words(suite, number), env=cluster.env, cwd=cluster.home))
            whole_s, (span_s, durations_s) = time.perf_counter() - begun, working_span(cluster.home / str(number))
            assert len(durations_s) == cases
            yield cases / span_s, whole_s, cpu_s, peak_bytes / 1e6


def dispatch():
    rates, wholes_s, _, _ = zip(*empty_runs(100_000, 100_000, 100_000), strict=True)
    figures = f"{median(rates):,.0f} cases/s (from {min(rates):,.0f} to {max(rates):,.0f} in three runs); "
    figures += f"with start-up and the reports, {median(wholes_s):.1f} s"
    verdict("100,000 empty cases through Ray, journal included", figures, "10,000 cases/s", median(rates) >= 10_000)


def scale():
    few, many = runs = list(empty_runs(*(counts := (10_000, 100_000))))
    lines = [
        f"{cases:,}: {rate:,.0f} cases/s; whole process {whole_s:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB"
        for cases, (rate, whole_s, cpu_s, peak_mb) in zip(counts, runs, strict=True)
    ]
    is_met = many[3] < 1000 and many[1] <= 11 * few[1] and many[3] <= 11 * few[3]
    verdict("children that answer at once", "\n    ".join(lines), "under 1 GB, and linear", is_met)


if __name__ == "__main__":
    parts = {"small": small, "busy": busy, "dispatch": dispatch, "scale": scale}
    for name in sys.argv[1:] or parts:
        parts[name]()
