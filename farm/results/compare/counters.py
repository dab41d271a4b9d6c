"""Finds the counters of `--counters` that moved between the two sides of a comparison, for `changes.py`."""

from statistics import median

from farm.record.counters import COUNTERS
from farm.record.readings import Reading

# A count must change by this factor, and by this many events in a launch, since rare events come and go.
_LEAST_FACTOR, _LEAST_EVENTS = 1.05, 1.0


def moved_counters(old: Reading, new: Reading, *, has_time_moved: bool) -> dict[str, tuple[float, float]]:
    """Return the counts before and after, for each counter that moved.

    The builds do not take turns while they are counted, so a counter of time shows only beside a change of speed.
    """
    moved = {}
    for name in (name for name, event in COUNTERS.items() if has_time_moved or not event.is_a_time):
        before, after = (
            [one.counters[name] for one in side.measures if one.counters and name in one.counters]
            for side in (old, new)
        )
        if before and after:
            low, high = sorted((median(before), median(after)))
            # Other load only ever adds events, so the least readings must differ in the same way.
            are_agreed = (min(after) - min(before)) * (median(after) - median(before)) > 0
            if are_agreed and high >= max(_LEAST_FACTOR * low, low + _LEAST_EVENTS):
                moved[name] = median(before), median(after)
    return moved
