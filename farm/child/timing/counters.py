"""Reads a CPU's performance counters around some launches, through Linux's `perf_event_open`, for `--counters`.

The `Timer` counts launches of their own after the timed ones, so that counting never shows in a time. A counter that
the machine hides is left out, and the summary says which those are.
"""

import ctypes
import fcntl
import os
import platform
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from farm.record.counters import COUNTERS, CounterEvent

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}  # the system call's number
# This is the first version of `perf_event_attr`: type, size, config, sample period, sample type, read format, flags.
_ATTRIBUTES = struct.Struct("IIQQQQQ16x")
_READING = struct.Struct("QQQ")  # the count, the time that it was enabled, and the time that it really counted
_WITH_BOTH_TIMES = 1 | 2
_DISABLED, _INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1, 2, 32, 64
_CLOSE_ON_EXEC = 8
_ENABLE, _DISABLE = (0x20002400, 0x20002401) if platform.machine() == "ppc64le" else (0x2400, 0x2401)


class Counters:
    def __init__(self) -> None:
        """Open the counters. They cover this thread and those that start later, so do this before the first GEMM."""
        self._descriptors = {name: fd for name, event in COUNTERS.items() if (fd := _open(event)) >= 0}

    @contextmanager
    def counting(self, totals: Counter[tuple[str, int]]) -> Iterator[None]:
        """Add what each counter reads during the block to `totals`, under its name and the place in a reading."""
        totals.subtract(self._read())
        for fd in self._descriptors.values():
            fcntl.ioctl(fd, _ENABLE)
        try:
            yield
        finally:
            for fd in self._descriptors.values():
                fcntl.ioctl(fd, _DISABLE)
            totals.update(self._read())

    def per_launch(self, totals: Counter[tuple[str, int]], launches: int) -> dict[str, float]:
        """Return each count for one launch. A CPU has few counters, so Linux counts each for a part of the time."""
        readings = {name: [totals[name, place] for place in range(3)] for name in self._descriptors}
        return {
            name: count * enabled_ns / running_ns / launches
            for name, (count, enabled_ns, running_ns) in readings.items()
            if running_ns
        }

    def _read(self) -> dict[tuple[str, int], int]:
        return {
            (name, place): value
            for name, fd in self._descriptors.items()
            for place, value in enumerate(_READING.unpack(os.read(fd, _READING.size)))
        }


def _open(event: CounterEvent) -> int:
    """Return the counter's file descriptor, or -1 if this machine or this user cannot have it."""
    if sys.platform != "linux" or (call := _PERF_EVENT_OPEN.get(platform.machine())) is None:
        return -1
    # Most machines let a user count only what happens outside of the operating system.
    flags = _DISABLED | _INHERIT | (_EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR) * (not event.is_in_the_system)
    attributes = _ATTRIBUTES.pack(event.type, _ATTRIBUTES.size, event.config, 0, 0, _WITH_BOTH_TIMES, flags)
    this_thread, any_core, no_group = 0, -1, -1
    arguments = map(ctypes.c_long, (this_thread, any_core, no_group, _CLOSE_ON_EXEC))
    return int(ctypes.CDLL(None).syscall(ctypes.c_long(call), ctypes.create_string_buffer(attributes), *arguments))
