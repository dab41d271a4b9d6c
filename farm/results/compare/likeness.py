"""Finds the conditions that two timings must share to be compared, and what else differed between two runs.

Comparisons and `farm history` both use it.
"""

from collections import defaultdict
from collections.abc import Iterable

from farm.record.attempt import Timing
from farm.record.fleet import Device
from farm.record.likeness import Likeness
from farm.record.settings import TimingSettings
from farm.results.compare.types import EnvironmentChange


def likeness(device: Device, settings: TimingSettings, timing: Timing) -> Likeness:
    return Likeness(
        model=device.model,
        compute_units=device.compute_units,
        simulated=device.simulated,
        rotating_mib=settings.rotating_mib if timing.rotating_mib is None else timing.rotating_mib,
        samples=settings.samples,
        budget_s=settings.budget_s,
        queued_ahead=timing.queued_ahead,
    )


def environment_changes(base: Iterable[Device], new: Iterable[Device]) -> tuple[EnvironmentChange, ...]:
    """List what differs between two runs' devices, for each arch that both runs have.

    Where an arch's devices differ among themselves, the value lists all of theirs.
    """
    before, after = _by_arch(base), _by_arch(new)
    return tuple(
        EnvironmentChange(arch=arch, key=key, base=before[arch].get(key), new=after[arch].get(key))
        for arch in sorted(before.keys() & after.keys())
        for key in dict.fromkeys([*before[arch], *after[arch]])
        if before[arch].get(key) != after[arch].get(key)
    )


def _by_arch(devices: Iterable[Device]) -> dict[str, dict[str, str]]:
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for device in devices:
        own = {"model": device.model, "compute units": str(device.compute_units), "features": device.arch_features}
        for key, value in (own | device.versions | device.switches).items():
            values[device.arch][key].add(value)
    return {arch: {key: ", ".join(sorted(seen)) for key, seen in found.items()} for arch, found in values.items()}
