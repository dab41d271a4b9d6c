"""Gives the timer the device's own sense of time: events on a GPU, and the monotonic clock on a CPU."""

import math
import time
from typing import Any, Protocol

import torch

# A hold's speed is measured on this many elements at first, and on more until they take long enough to time.
_FIRST_HOLD_ELEMENTS, _MAX_HOLD_ELEMENTS = 2**20, 2**32
_MEASURABLE_HOLD_S = 0.0005


class Clock(Protocol):
    is_asynchronous: bool
    warm_up_s: float

    def mark(self) -> Any:
        """Return a mark for the moment at which all the work queued so far will be done. Do not wait for it."""

    def wait(self) -> None:
        """Wait until the device is idle, and raise any error that its work left behind."""

    def seconds_between(self, start: Any, end: Any) -> float: ...

    def has_reached(self, mark: Any) -> bool:
        """Return whether the device has done all the work before a mark. Do not wait for it."""

    def hold(self, duration_s: float) -> None:
        """Keep the device busy for about this long, so that work can queue up behind. Do not wait for it."""


class HostClock:
    is_asynchronous = False
    warm_up_s = 0.003

    def mark(self) -> float:
        return time.perf_counter()

    def wait(self) -> None:
        pass

    def seconds_between(self, start: float, end: float) -> float:
        return end - start

    def has_reached(self, mark: float) -> bool:
        return True

    def hold(self, duration_s: float) -> None:
        pass


class GpuClock:
    is_asynchronous = True
    warm_up_s = 0.025  # long enough for a GPU's clock rate to rise

    def __init__(self) -> None:
        self._addend: torch.Tensor | None = None
        self._elements_per_s = 0.0

    def mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def wait(self) -> None:
        torch.cuda.synchronize()

    def seconds_between(self, start: torch.cuda.Event, end: torch.cuda.Event) -> float:
        return float(start.elapsed_time(end)) / 1000

    def has_reached(self, mark: torch.cuda.Event) -> bool:
        return bool(mark.query())

    def hold(self, duration_s: float) -> None:
        """Add up one number many times, which leaves the cache as it is. The first call waits, to measure how fast.

        `torch.cuda._sleep` spins on a clock instead, and on some AMD GPUs such a spin has been seen never to end.
        """
        self._elements_per_s = self._elements_per_s or self._measure_sums()
        self._sum(min(_MAX_HOLD_ELEMENTS * 16, math.ceil(duration_s * self._elements_per_s)))

    def _sum(self, elements: int) -> None:
        if self._addend is None:
            self._addend = torch.zeros(1, dtype=torch.float32, device=torch.device("cuda"))
        self._addend.expand(elements).sum()

    def _measure_sums(self) -> float:
        """Return how many elements a hold adds up in a second."""
        elements = _FIRST_HOLD_ELEMENTS
        while True:
            marks = []
            for _ in range(4):  # the first sum is not timed, and hides the cost of launching the others
                self._sum(elements)
                marks.append(self.mark())
            self.wait()
            sum_s = min(map(self.seconds_between, marks, marks[1:]))
            if sum_s >= _MEASURABLE_HOLD_S or elements >= _MAX_HOLD_ELEMENTS:
                return elements / max(sum_s, _MEASURABLE_HOLD_S)
            elements *= 4
