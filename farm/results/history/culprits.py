"""Says whether the machine or the software made most cases slow at once, or that nothing on record can tell.

answer.py calls it for each stretch that slowdowns.py finds. The first sign that is present decides, and what was
measured comes before what merely happened on the same night. docs/history.md lists the signs.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from farm.base.text import count_of
from farm.record.fleet import Device
from farm.results.compare.likeness import environment_changes
from farm.results.compare.types import EnvironmentChange
from farm.results.history.machine import Levels, group_medians
from farm.results.history.series import Array
from farm.results.history.slowdowns import Stretch
from farm.results.history.table import RunTable, TimingGroup
from farm.results.history.types import Culprit, Gauges

_MOST, _HARDLY = 0.7, 0.3  # shares of the slowdown, in logarithms
_MIN_CASES_OF_A_DEVICE = 4
# A neighbour can slow a CPU's cases by this much without the yardstick showing it.
_UNSEEN_LOAD = math.log(1.5)
_NO_SIGN = "no other kernel, host or reading of the machine tells them apart"

_Sign = tuple[Culprit, str]


@dataclass(frozen=True)
class Evidence:
    table: RunTable
    group: TimingGroup
    levels: Levels
    stretch: Stretch
    other_kernels: Mapping[str, Array]  # their levels, on the same devices
    changed: Sequence[EnvironmentChange]  # in the environment, when the slowdown began
    changed_at_the_end: bool

    def culprit(self) -> _Sign:
        """Return the culprit, and the sign that points to it."""
        return next(self._signs(), ("unknown", _NO_SIGN))

    def _signs(self) -> Iterator[_Sign]:
        excess, by_device = self.stretch.excess, self._excess_by_device()
        slow = [device for device, own in by_device if own > _MOST * excess]
        if slow and (steady := [device for device, own in by_device if own < _HARDLY * excess]):
            fact = f"{count_of(len(steady), 'other device')} of the same model kept the usual speed"
            if differences := environment_changes(steady, slow):
                yield "software", f"{fact} with another {_keys_text(differences)}"
            yield "machine", f"{fact}; the slow ones were {_ids_text(slow)}"
        if (clock := self._rise(lambda gauges: gauges.clock_mhz)) is not None and -clock > _MOST * excess:
            yield "machine", f"the devices' clock rate fell by {-math.expm1(clock):.0%}"
        has_same_yardstick = all(change.key != "numpy" for change in self.changed)
        if has_same_yardstick and (load := self._rise(lambda gauges: gauges.yardstick_s)) is not None:
            if load > _MOST * excess:
                yield "machine", f"farm's own yardstick took {math.expm1(load):.0%} longer too"
            if excess - max(load, 0) > _UNSEEN_LOAD:
                yield (
                    "software",
                    f"farm's own yardstick, timed between the samples, moved by only {math.expm1(load):+.0%}",
                )
        for kernel, levels in self.other_kernels.items():
            slow_levels, usual_levels = (_present(levels[runs]) for runs in (self.stretch.slow, self.stretch.before))
            if slow_levels and usual_levels and median(slow_levels) - median(usual_levels) < _HARDLY * excess:
                yield "software", f"{kernel} kept its speed on the same devices"
        hosts = {device.host for device in slow if not (device.simulated or device.on_cpu)}
        if len(hosts) > 1 and len(slow) == len(by_device):
            yield "software", f"every device of {count_of(len(hosts), 'host')} slowed alike"
        if self.changed and (self.stretch.ended_in is None or self.changed_at_the_end):
            yield "software", f"it began when {_keys_text(self.changed)} changed, though that may be chance"

    def _excess_by_device(self) -> list[tuple[Device, float]]:
        """Return how much slower than usual each device's cases were in the first slow run."""
        run = self.stretch.slow[0]
        timings = self.group.timings.where(self.group.timings.runs == run)
        usual = np.median(self.levels.of_runs[self.stretch.before]) + self.levels.of_cases[timings.cases]
        numbers, places, sizes = np.unique(timings.devices, return_inverse=True, return_counts=True)
        medians = group_medians(places, timings.logs - usual, len(numbers))
        return [
            (self.table.device(run, int(number)), float(excess))
            for number, excess, size in zip(numbers, medians, sizes, strict=True)
            if size >= _MIN_CASES_OF_A_DEVICE
        ]

    def _rise(self, read: Callable[[Gauges], float | None]) -> float | None:
        """Return the logarithm of a gauge's reading in the slow runs over that before them, if both have one."""

        def readings(runs: Sequence[int]) -> list[float]:
            gauges = (one for run in runs for one in self.table.gauges(run, self.group.likeness))
            return list(filter(None, map(read, gauges)))

        slow, before = readings(self.stretch.slow), readings(self.stretch.before)
        return math.log(median(slow) / median(before)) if slow and before else None


def _present(values: Array) -> list[float]:
    return [value for value in values.tolist() if not math.isnan(value)]


def _keys_text(changes: Sequence[EnvironmentChange]) -> str:
    return ", ".join(change.key for change in changes[:3])


def _ids_text(devices: Sequence[Device]) -> str:
    return ", ".join(device.id for device in devices[:3]) + f" and {len(devices) - 3:,} more" * (len(devices) > 3)
