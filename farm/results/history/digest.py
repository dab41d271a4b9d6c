"""Reduces a summary to its digest, which is all that `farm history` needs of a run. digest_file.py stores it."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from farm.record.attempt import Timing
from farm.record.likeness import Likeness
from farm.results.compare.likeness import likeness
from farm.results.history.types import VERDICT_LETTERS, Digest, Gauges, Measures, RunLabel, Subject
from farm.results.summary.types import Summary


def digest_of(summary: Summary) -> Digest:
    devices, settings = {device.id: device for device in summary.devices}, summary.settings.timing
    setups: dict[tuple[str, Likeness], int] = {}
    timings: dict[int, list[Timing]] = defaultdict(list)  # by setup
    times_s, setup_numbers = [0.0] * len(summary.results), [0] * len(summary.results)
    for place, result in enumerate(summary.results):
        if settings and result.timing and not result.timing.starved and result.time_s and result.device:
            setup = (result.device, likeness(devices[result.device], settings, result.timing))
            times_s[place], setup_numbers[place] = result.time_s, setups.setdefault(setup, len(setups))
            timings[setup_numbers[place]].append(result.timing)
    gauges = tuple(map(_gauges_of, timings.values()))
    measures = Measures(
        run=RunLabel(run_id=summary.run_id, started_at=summary.started_at, tag=summary.request and summary.request.tag),
        simulated=summary.simulated,
        suites=summary.suites,
        devices=summary.devices,
        setups=tuple(setups),
        gauges=gauges if any(map(any, gauges)) else (),
        verdicts="".join(VERDICT_LETTERS[result.verdict] for result in summary.results),
        times_s=struct.pack(f"<{len(times_s)}f", *times_s),
        setup_numbers=struct.pack(f"<{len(setup_numbers)}I", *setup_numbers),
    )
    subjects = tuple(Subject(one.case_id, one.arch, one.kernel, one.name, one.label) for one in summary.results)
    return Digest(subjects, measures)


def _gauges_of(timings: Sequence[Timing]) -> Gauges:
    yardsticks_s = [one.yardstick_s for one in timings if one.yardstick_s]
    clocks_mhz = [one.telemetry.clock_mhz for one in timings if one.telemetry and one.telemetry.clock_mhz]
    return Gauges(*(median(values) if values else None for values in (yardsticks_s, clocks_mhz)))
