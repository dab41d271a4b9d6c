"""Measures, on real timings, how often `--build` finds a small slowdown of one case, and how often it cries wolf.

    python -m benchmarks.builds [--runs 100] [--percent 10] [--all-cores] [--keep FOLDER]

Each run is a real `farm submit` of 20 cases under two builds. Runs alternate between equal builds, and builds of which
the second spins for a share of each launch's own time in one case, chosen anew each time.

One run goes on each core at once, so that each has the others for noisy neighbours. With `--all-cores` the runs go one
at a time, and their kernels have a thread on every core.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import median

from benchmarks.pairs import FARM, timed, verdict
from benchmarks.regressions import CORES, KERNEL, suite_text
from farm.suite.load import load_suites

CASES = 20


def compare_builds(folder, name, cores, slowed, percent):
    """Return the run's duration, and its comparison."""
    flags = ["--suite", "cases.yaml", "--arch", "cpu", "--kernel", "planted.py:kernel", "--out", name]
    flags += ["--build", "old", "--build", f"new:SLOWED={slowed}", "--build", f"new:PERCENT={percent}"]
    timed("taskset", "-c", cores, FARM, "submit", *flags, cwd=folder, exit_codes=(0, 1))
    summary = json.loads((folder / name / "summary.json").read_text())
    return summary["duration_s"], summary["comparison"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--percent", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-cores", action="store_true")
    parser.add_argument("--keep", type=Path, help="keep the run folders in this new folder")
    arguments = parser.parse_args()
    rng, counts, durations_s, ratios = random.Random(arguments.seed), Counter(), [], []
    free_cores = SimpleQueue()
    for cores in [",".join(map(str, CORES))] if arguments.all_cores else CORES:
        free_cores.put(cores)

    def run(number, slowed):
        cores = free_cores.get()
        try:
            return slowed, *compare_builds(folder, str(number), cores, slowed, arguments.percent)
        finally:
            free_cores.put(cores)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(free_cores.qsize()) as pool:
        (folder := arguments.keep or Path(scratch, "runs")).mkdir()
        (folder / "cases.yaml").write_text(suite_text(rng, CASES))
        (folder / "planted.py").write_text(KERNEL)
        ids = list(load_suites([str(folder / "cases.yaml")])[0].entries_for("cpu"))
        planted = [slowed for _ in range(arguments.runs) for slowed in ("", rng.choice(ids))]
        for slowed, duration_s, comparison in pool.map(run, range(len(planted)), planted):
            changes = {one["case_id"]: one["change"] for one in comparison["results"]}
            others = [change for case_id, change in changes.items() if case_id != slowed]
            counts["planted" if slowed else "equal"] += 1
            counts["found"] += changes.get(slowed) == "slower"
            counts["alarms beside the planted case" if slowed else "alarms"] += "slower" in others
            counts.update({"wrongly faster": others.count("faster"), "unclear": [*changes.values()].count("unclear")})
            durations_s.append(duration_s)
            ratios += [one["ratio"] for one in comparison["results"] if one["case_id"] == slowed]
            print(dict(counts), file=sys.stderr, flush=True)

    runs = arguments.runs
    figures = (
        f"found {counts['found']} of {runs} slowdowns of {arguments.percent}% (median ratio {median(ratios):.3f}); "
    )
    figures += f"{counts['alarms']} of {runs} runs of equal builds raised an alarm"
    print(f"{dict(counts)}; a run took {median(durations_s):.1f} s at the median, and {max(durations_s):.1f} s at most")
    is_met = counts["found"] >= 0.95 * runs and counts["alarms"] <= 0.01 * runs
    verdict("--build", figures, "95 in 100 found, and at most 1 alarm in 100", is_met)


if __name__ == "__main__":
    main()
