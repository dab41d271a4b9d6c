"""Measures, on real timings, how often a comparison raises a false alarm and how small a slowdown it finds.

    python -m benchmarks.regressions [--comparisons 20] [--slowdowns 25] [--neighbour]

Each "night" is a real `farm submit` of 100 cases on one share of the CPU. In a planted night, five cases, chosen anew
each night, spin for a share of each launch's own time. Each night, clean or planted, is compared with the clean night
before it.

Every comparison is judged twice. The first judgement is that of `--baseline`, which measures possibly slower cases
again. The second uses only each side's first measurements, as `farm compare` would for two plain runs. At the end,
every pair of clean nights is compared as plain runs, which shows how far a passing disturbance can move a case.

`--neighbour` adds a process that alternately keeps a core busy and rests, for some seconds at a time.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import permutations
from pathlib import Path

from benchmarks.pairs import FARM, timed, verdict
from farm.results.compare.changes import compare
from farm.run.earlier_runs import load_readings

PLANTED = 5
CORES = sorted(os.sched_getaffinity(0))  # farm gets the first, and so one thread
KERNEL = """
import os, time, torch

SLOWED, SHARE = os.environ.get("SLOWED", "").split(), float(os.environ.get("PERCENT", 0)) / 100

def kernel(gemm):
    started = time.perf_counter()
    torch.mm(gemm.lhs, gemm.rhs, out=gemm.out)
    ended = time.perf_counter()
    until = ended + SHARE * (ended - started) * (gemm.case.case_id in SLOWED)
    while time.perf_counter() < until:
        pass
"""
NEIGHBOUR = """
import random, time, numpy
matrix = numpy.ones((600, 600))
while True:
    until = time.monotonic() + random.uniform(1, 10)
    while time.monotonic() < until:
        matrix @ matrix
    time.sleep(random.uniform(1, 20))
"""


def suite_text(rng, cases=100):
    def row():
        size, dtype = [rng.randint(64, 256) for _ in "mnk"], rng.choice(["f32", "f32", "f64", "bf16"])
        return f"  - {{size: {size}, dtype: {dtype}, trans: {rng.choice(['NN', 'TN'])}}}\n"

    return "cases:\n" + "".join(row() for _ in range(cases))


def night(folder, name, baseline=None, slowed=(), percent=0):
    flags = ["--suite", "nightly.yaml", "--arch", "cpu", "--kernel", "planted.py:kernel", "--out", name]
    env = {"SLOWED": " ".join(slowed), "PERCENT": str(percent), "OMP_NUM_THREADS": "1"}
    flags += ["--baseline", baseline] if baseline else []
    timed("taskset", "-c", CORES[0], FARM, "submit", *flags, cwd=folder, env=env, exit_codes=(0, 1))
    return load_readings(folder / name)


def first_only(side):
    results = tuple(one.model_copy(update={"measures": one.measures[:1]}) for one in side.results)
    return side.model_copy(update={"results": results})


def plain_pairs_text(nights):
    comparisons = [compare(base, new, 5) for base, new in permutations(map(first_only, nights), 2)]
    alarms = sum(bool(comparison.regressions) for comparison in comparisons)
    largest = max(one.ratio or 1 for comparison in comparisons for one in comparison.results)
    return f"{alarms} of {len(comparisons)} had a false alarm; the largest ratio of an unchanged case was {largest:.2f}"


def slower_cases(base, new):
    """Return the ids of the cases that were judged slower, for each of the two ways of judging."""
    sides = {"--baseline": (base, new), "two plain runs": (first_only(base), first_only(new))}
    return {way: {one.case_id for one in compare(*pair, 5).regressions} for way, pair in sides.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--slowdowns", type=int, nargs="*", default=[25])
    parser.add_argument("--neighbour", action="store_true")
    arguments = parser.parse_args()
    rng, alarms, found, innocent = random.Random(0), Counter(), Counter(), Counter()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.neighbour:
            stack.callback(subprocess.Popen(["taskset", "-c", str(CORES[-1]), sys.executable, "-c", NEIGHBOUR]).kill)
        (folder / "nightly.yaml").write_text(suite_text(rng))
        (folder / "planted.py").write_text(KERNEL)
        night(folder, "first")
        base = night(folder, "0", "first")
        clean_nights = [base]
        for number in range(1, arguments.comparisons + 1):
            for percent in arguments.slowdowns:
                slowed = {one.case_id for one in rng.sample(base.results, PLANTED)}
                planted = night(folder, f"{number}+{percent}", str(number - 1), slowed, percent)
                for way, cases in slower_cases(base, planted).items():
                    found[way, percent] += len(cases & slowed)
                    innocent[way] += len(cases - slowed)
            clean = night(folder, str(number), str(number - 1))
            alarms.update({way: len(cases) for way, cases in slower_cases(base, clean).items()})
            clean_nights.append(base := clean)
            print(f"after {number}: false alarms {dict(alarms)}, found {dict(found)}", file=sys.stderr, flush=True)

    total = PLANTED * arguments.comparisons
    for way in alarms:
        rates = ", ".join(f"{percent}%: {found[way, percent]} of {total}" for percent in arguments.slowdowns)
        figures = f"false alarms: {alarms[way]} in {arguments.comparisons} comparisons of 100 cases "
        figures += f"(and {innocent[way]} in the planted nights); slowdowns found, of {rates}"
        print(f"{way}: {figures}")
    print(f"every two clean nights, as plain runs: {plain_pairs_text(clean_nights)}")
    if 25 in arguments.slowdowns:
        is_met = alarms["--baseline"] <= arguments.comparisons / 20 and found["--baseline", 25] >= 0.95 * total
        verdict("--baseline", "as above", "at most 1 false alarm in 20, and 95% of the 25% slowdowns", is_met)


if __name__ == "__main__":
    main()
