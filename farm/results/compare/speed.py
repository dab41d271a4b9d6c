"""Judges whether each case got slower, got faster, stayed the same, or is too noisy to tell.

changes.py calls it, both for the scheduler, which asks what to measure again, and for the summary. It has no side
effects, and works on logarithms of times. It takes the cases of one arch and kernel together, because each case has
been measured only once or a few times, and only the other cases show how much such a measurement varies.
docs/comparing.md explains the statistics.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from farm.results.compare.estimators import MIN_CASES_TO_LEARN_FROM, cautious_sd, common_shifts
from farm.results.compare.types import Change
from farm.results.compare.yardstick import Pair, correct_for_load

# This is the chance that a comparison of two equal builds calls any of its cases slower.
FALSE_ALARM_RATE = 0.01
# `same` means that the estimate is within the threshold, and that a change this many times as large is ruled out.
_SAME_RULES_OUT = 4
_SAME_Z = NormalDist().inv_cdf(0.95)
# Now and then a whole attempt is slow for no visible reason, so a new time that was measured once is trusted less.
_UNCONFIRMED_VARIANCE_FACTOR = 2.25
# On a CPU, one moment can make a case this much slower than its samples and its yardstick explain. The figure grows
# from the first to the second with how much the load swung during the runs. docs/benchmarks.md has the data.
_STEADY_MOMENT, _WORST_MOMENT = math.log(1.5), math.log(2)


class _Noise(NamedTuple):
    """Holds the standard deviations that one attempt's samples cannot show."""

    least: float  # the lower limit, from one attempt to the next
    assumed: float  # used where there are too few cases to learn it from
    most: float  # cases that differ by more than this have really changed, and are no evidence of noise
    of_a_run: float  # common to a whole run, so that measuring again does not shrink it


_GPU = _Noise(least=0.005, assumed=0.015, most=0.03, of_a_run=0.01)
_CPU = _Noise(least=0.02, assumed=0.035, most=0.08, of_a_run=0.015)


class Judgement(NamedTuple):
    """Says how one case's speed changed, and whether measuring it again would help."""

    change: Change
    ratio: float
    interval: tuple[float, float]
    is_suspect: bool  # it may be slower, and measuring it again could tell
    load_differs: bool
    lacks_a_quiet_measure: bool  # the new run timed it only on a busy machine, which makes a poor baseline too
    times_s: tuple[float, float]  # the two measurements that the ratio is from
    why_unclear: str | None = None  # set by a judge that knows best what would settle it


def judge(
    pairs: Sequence[Pair], *, threshold_percent: float, cases: int, on_cpu: bool, use_yardsticks: bool = True
) -> list[Judgement]:
    """Judge each of `pairs`, which share an arch and a kernel. `cases` is the number in the whole comparison."""
    noise, dtypes = _CPU if on_cpu else _GPU, {pair.dtype for pair in pairs}
    threshold = math.log1p(threshold_percent / 100)
    correction = correct_for_load(pairs, threshold, use_yardsticks=use_yardsticks)
    shifts, estimates = correction.shifts, correction.estimates
    calm = [estimate for estimate, shift in zip(estimates, shifts, strict=True) if shift.is_calm]
    attempt_sd = noise.assumed
    if len(calm) >= MIN_CASES_TO_LEARN_FROM:
        attempt_sd = min(max(cautious_sd(calm) / math.sqrt(2), noise.least), noise.most)
    z = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / max(1, cases))
    moment = _bad_moment_slowdown(correction.load_swing, len(pairs)) if on_cpu else 0
    moves = [(shift.dtype, estimate) for shift, estimate in zip(shifts, estimates, strict=True) if not shift.starved]
    common = {
        dtype: move or correction.calm_shift_by_dtype[dtype]
        for dtype, move in common_shifts(moves, dtypes, threshold).items()
    }

    judgements = []
    for shift, estimate, correction_sd in zip(shifts, estimates, correction.sds, strict=True):
        base_count, new_count = shift.like_counts
        is_confirmed = new_count > 1
        new_factor = _median_variance_factor(new_count) if is_confirmed else _UNCONFIRMED_VARIANCE_FACTOR
        attempts_variance = (_median_variance_factor(base_count) + new_factor) * attempt_sd**2
        sd = math.sqrt(shift.own_variance + attempts_variance + noise.of_a_run**2 + correction_sd**2)
        doubt, (base_once, new_once) = shift.load_doubt or 0, shift.measured_once
        # A bad moment only ever slows a case. It can explain a change if the slower side was measured only once.
        may_be_new_moment = estimate > threshold and new_once and common[shift.dtype] <= 0
        may_be_base_moment = estimate < -threshold and base_once and common[shift.dtype] >= 0
        low = estimate - doubt - max(z * sd, moment * may_be_new_moment)
        high = estimate + doubt + max(z * sd, moment * may_be_base_moment)
        if shift.starved:
            change = Change.UNCLEAR
        elif abs(estimate) > threshold and (low > 0 or high < 0):
            change = Change.SLOWER if estimate > 0 else Change.FASTER
        elif abs(estimate) <= threshold and abs(estimate) + doubt + _SAME_Z * sd <= _SAME_RULES_OUT * threshold:
            change = Change.SAME
        else:
            change = Change.UNCLEAR
        interval = math.exp(low), math.exp(high)
        may_be_slower = estimate > max(threshold, sd) or (change == Change.UNCLEAR and estimate + sd > 3 * threshold)
        judgement = Judgement(
            change=change,
            ratio=math.exp(estimate),
            interval=interval,
            is_suspect=may_be_slower and not (change == Change.SLOWER and is_confirmed),
            load_differs=shift.load_may_differ,
            lacks_a_quiet_measure=shift.lacks_a_quiet_measure,
            times_s=shift.times_s,
        )
        judgements.append(judgement)
    return judgements


def _bad_moment_slowdown(load_swing: float | None, cases: int) -> float:
    """Return how much one bad moment on a CPU may have slowed a case that was measured once."""
    if load_swing is None or cases < MIN_CASES_TO_LEARN_FROM:
        return _WORST_MOMENT  # nothing shows that the machine was steady
    return min(_WORST_MOMENT, _STEADY_MOMENT + load_swing)


def _median_variance_factor(count: int) -> float:
    """Return the variance of the median of `count` measurements, divided by the variance of one."""
    return min(1, math.pi / 2 / count)
