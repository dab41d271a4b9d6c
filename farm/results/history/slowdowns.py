"""Finds the runs in which most cases of a timing group became slow at once. culprits.py then says what slowed them.

machine.py takes such runs out of each case's series, so the worst regression of all would show nowhere else. Unlike a
step, a slowdown needs only one run on each side.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from farm.results.history import series
from farm.results.history.series import Array

_LASTING_RUNS = 5  # after this many, the slow level is the usual one from which the next slowdown is measured
_NOISE_SIGMAS = 4
_BEYOND_ANY_NOISE = math.log(1.5)  # in a short history, the slowdown itself would pass for the noise


class Stretch(NamedTuple):
    """Describes consecutive slow runs. Runs go by their numbers."""

    before: list[int]  # the latest runs at the usual speed
    slow: list[int]  # its first few runs
    runs: int
    excess: float  # the logarithm of how much slower they were
    ended_in: int | None  # the first run that was back at the usual speed


def slow_stretches(levels: Array, threshold: float) -> Iterator[Stretch]:
    """Yield the slow stretches. `levels` has the log time of each run's median case, or NaN if a run had too few."""
    runs = np.flatnonzero(~np.isnan(levels))
    if len(runs) < 2:
        return
    values = levels[runs]
    limit = max(threshold, min(_NOISE_SIGMAS * float(series.sigmas_of(values[None])[0]), _BEYOND_ANY_NOISE))
    usual, at = [0], 1
    while at < len(runs):
        usual = usual[-series.LEVEL_RUNS :]
        level = series.median(values[usual])
        # A drift also leaves the usual level behind, but never by a jump.
        if min(values[at] - level, values[at] - values[at - 1]) <= limit:
            usual.append(at)
            at += 1
            continue
        back = np.flatnonzero(values[at:] - level <= limit)
        end = at + int(back[0]) if len(back) else len(runs)
        # A slowdown that deepens is another one, since it may have another cause.
        deeper = np.flatnonzero(np.diff(values[at:end]) > max(limit, _BEYOND_ANY_NOISE))
        last = min(end, at + _LASTING_RUNS, at + 1 + int(deeper[0]) if len(deeper) else end)
        yield Stretch(
            before=runs[usual].tolist(),
            slow=runs[at:last].tolist(),
            runs=end - at,
            excess=series.median(values[at:last]) - level,
            ended_in=int(runs[end]) if end < len(runs) else None,
        )
        usual, at = usual if last == end else list(range(at, last)), last
