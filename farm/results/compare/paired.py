"""Judges one case's speed under two builds, from attempts in which they took turns on one device.

The scheduler asks it which cases to time again, and `builds.py` puts its judgements into the run's comparison. What
passes quickly cancels between neighbouring turns. What lasts as long as a process, such as where its memory lies, does
not, so a whole attempt counts as one measurement, and each further one is made in new processes.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, median, variance
from typing import NamedTuple

from farm.record.attempt import Timing
from farm.record.ledger import Ledger
from farm.results.compare.estimators import cautious_sd
from farm.results.compare.speed import FALSE_ALARM_RATE, Judgement
from farm.results.compare.types import Change

# This is how far equal builds are expected to differ in one attempt, until a case's own attempts show better.
_ATTEMPT_SD_ON_A_CPU, _ATTEMPT_SD_ON_A_GPU = 0.015, 0.01
_WORTH_OF_EXPECTATION = 4  # in attempts
_MIN_CASES_FOR_NOISE = 3
_MEDIAN_GAP_IN_SD = math.sqrt(2) * NormalDist().inv_cdf(0.75)  # between two draws from a normal distribution
_LASTING_SD = 0.005  # no number of attempts reduces this
_FEW_TURNS, _ERROR_OF_FEW_TURNS = 4, 0.03
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
_LOOKS = 5  # a case is judged after every attempt, and each look is another chance of a false alarm
_MIN_ATTEMPTS_FOR_A_CHANGE = 3
_TRIMMED_SHARE = 0.2  # of the attempts, at each end
# `same` means that the estimate is within the threshold, and that a change this many times as large is ruled out.
_SAME_RULES_OUT, _SAME_CONFIDENCE = 2, 0.99
_TOO_NOISY = "the ratio varied too much to tell in the time allowed; a quieter device, or fewer cases, would settle it"
_STARVED = "other processes kept taking its cores; a quiet machine, or one core for each of --workers, would settle it"


class Bout(NamedTuple):
    """A bout is one attempt of each of two builds, side by side."""

    log_ratio: float
    error: float  # the standard error that its own turns show
    base_s: float
    starved: bool = False  # a team of threads kept waiting for cores, which can cost either side a hundredfold

    @classmethod
    def of(cls, base: Timing, new: Timing) -> "Bout":
        turns = zip(*(side.turns_s or [side.median_s] for side in (base, new)), strict=False)
        ratios = [math.log(max(after, 1e-12) / max(before, 1e-12)) for before, after in turns]
        spread = _MEDIAN_ERROR * cautious_sd(ratios) if len(ratios) >= _FEW_TURNS else _ERROR_OF_FEW_TURNS
        return cls(
            median(ratios), spread / math.sqrt(len(ratios)), max(base.median_s, 1e-12), base.starved or new.starved
        )


def bouts_of(ledger: Ledger, arch: str, case_id: str, base: str, new: str) -> list[Bout]:
    bouts = []
    for attempts in ledger.side_by_side.get((arch, case_id), ()):
        timings = {one.kernel: one.outcome.timing for one in attempts if one.outcome.timing}
        if base in timings and new in timings and not ledger.blame_on(ledger.devices[attempts[0].device]):
            bouts.append(Bout.of(timings[base], timings[new]))
    return bouts


def noise_of(bouts_by_case: Iterable[Sequence[Bout]]) -> float:
    """Return the standard deviation of a bout's log ratio in the typical case that has several, or 0 if few have."""
    gaps = [abs(bouts[-1].log_ratio - bouts[0].log_ratio) for bouts in bouts_by_case if bouts[1:]]
    return median(gaps) / _MEDIAN_GAP_IN_SD if len(gaps) >= _MIN_CASES_FOR_NOISE else 0.0


def judge_bouts(
    bouts: Sequence[Bout], *, threshold_percent: float, cases: int, on_cpu: bool, noise: float
) -> Judgement:
    """Judge a case that has at least one bout.

    `cases` is the number in the whole comparison. A change must also stand out from the arch's `noise`, since among
    many noisy cases the bouts of one will agree by chance.
    """
    # This is slow to import, and most runs have no builds.
    from scipy.special import stdtrit  # type: ignore[import-untyped]

    is_starved = all(bout.starved for bout in bouts)
    bouts = [bout for bout in bouts if is_starved or not bout.starved]
    own_noise = math.hypot(_ATTEMPT_SD_ON_A_CPU if on_cpu else _ATTEMPT_SD_ON_A_GPU, median(one.error for one in bouts))
    estimate, sd, freedom = _estimate(bouts, own_noise)
    _, wary_sd, _ = _estimate(bouts, max(own_noise, noise))
    threshold = math.log1p(threshold_percent / 100)
    margin = wary_sd * stdtrit(freedom, 1 - FALSE_ALARM_RATE / _LOOKS / max(1, cases))
    change = Change.UNCLEAR
    if abs(estimate) > max(threshold, margin) and len(bouts) >= _MIN_ATTEMPTS_FOR_A_CHANGE and not is_starved:
        change = Change.SLOWER if estimate > 0 else Change.FASTER
    elif abs(estimate) <= threshold and not is_starved:
        margin = sd * stdtrit(freedom, _SAME_CONFIDENCE)
        change = Change.SAME if abs(estimate) + margin <= _SAME_RULES_OUT * threshold else change
    base_s = median(bout.base_s for bout in bouts)
    return Judgement(
        change=change,
        ratio=math.exp(estimate),
        interval=(math.exp(estimate - margin), math.exp(estimate + margin)),
        is_suspect=change == Change.UNCLEAR and estimate > threshold and not is_starved,
        load_differs=is_starved,
        lacks_a_quiet_measure=False,
        times_s=(base_s, base_s * math.exp(estimate)),
        why_unclear=_STARVED if is_starved else _TOO_NOISY,
    )


def _estimate(bouts: Sequence[Bout], expected_sd: float) -> tuple[float, float, int]:
    """Return the trimmed mean of the log ratios, its standard error, and the degrees of freedom of that error.

    This is Yuen's method, with the variance drawn towards what was expected, since a few attempts may agree by chance.
    """
    ratios, cut = sorted(bout.log_ratio for bout in bouts), int(_TRIMMED_SHARE * len(bouts))
    kept = ratios[cut : len(ratios) - cut]
    clamped = [min(max(ratio, kept[0]), kept[-1]) for ratio in ratios]
    squares = variance(clamped) * (len(ratios) - 1) if kept[1:] else 0.0
    freedom = _WORTH_OF_EXPECTATION + len(kept) - 1
    pooled = (_WORTH_OF_EXPECTATION * expected_sd**2 + squares) / freedom
    return fmean(kept), math.sqrt(pooled / len(kept) + _LASTING_SD**2), freedom
