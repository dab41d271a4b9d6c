"""Measures what `--baseline accepted` makes of many nights: its false alarms, and when it catches a slow drift.

The nights are those of tests/support/nightly.py: the real scheduler and baseline, with times drawn at random.

python -m benchmarks.accepted [--cases 100] [--nights 40] [--trials 5]
"""

import argparse
import random
import tempfile
from pathlib import Path

from tests.support.nightly import Nightly, slower


def nights(cases, noise, seed, count, times=lambda night: {}):
    """Yield the summary of each night after the first."""
    with tempfile.TemporaryDirectory() as folder:
        nightly = Nightly(Path(folder), cases, noise, random.Random(seed))
        nightly.run()
        yield from (nightly.run(times(night)) for night in range(1, count + 1))


def first_red_night(cases, noise, seed):
    drifting = nights(cases, noise, seed, 40, lambda night: {1: 1.01**night})
    return next((night for night, summary in enumerate(drifting, start=1) if 1 in slower(summary)), "never")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--nights", type=int, default=40)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    for noise in (0.005, 0.015, 0.03):
        seeds = range(options.trials)
        red = [sum(not one.passed for one in nights(options.cases, noise, seed, options.nights)) for seed in seeds]
        print(f"{noise:.1%} noise: red nights of {options.nights} when nothing changed: {red}")
        print(f"  the night on which 1% a night is caught: {[first_red_night(options.cases, noise, s) for s in seeds]}")
