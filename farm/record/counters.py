"""Lists the counters that `--counters` reads on a CPU. A `Timing` stores their counts under these names."""

from typing import NamedTuple


class CounterEvent(NamedTuple):
    """This is an event as linux/perf_event.h numbers it."""

    type: int
    config: int
    is_in_the_system: bool = False  # it happens only inside the operating system, which not every user may count
    is_a_time: bool = False  # it is as noisy as any other time


_HARDWARE, _SOFTWARE, _CACHE = 0, 1, 3
_READ_MISS = 1 << 16

COUNTERS = {
    "cycles": CounterEvent(_HARDWARE, 0, is_a_time=True),
    "instructions": CounterEvent(_HARDWARE, 1),
    "cache_misses": CounterEvent(_HARDWARE, 3),
    "l1d_misses": CounterEvent(_CACHE, 0 | _READ_MISS),
    "dtlb_misses": CounterEvent(_CACHE, 3 | _READ_MISS),
    "frontend_stalls": CounterEvent(_HARDWARE, 7, is_a_time=True),
    "backend_stalls": CounterEvent(_HARDWARE, 8, is_a_time=True),
    "cpu_time_ns": CounterEvent(_SOFTWARE, 1, is_a_time=True),
    "page_faults": CounterEvent(_SOFTWARE, 2),
    "context_switches": CounterEvent(_SOFTWARE, 3, is_in_the_system=True),
}
