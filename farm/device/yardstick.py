"""How busy a CPU is while a case is timed on it, so that a comparison can tell a slow machine from a slow kernel.

A neighbour slows a sample in two ways. It takes the core away, which Linux counts. Or it shares the core, which slows
any GEMM about alike: the yardstick is a small one by NumPy, which owes nothing to the code under test.
"""

import time
from itertools import pairwise
from pathlib import Path

import numpy as np

_SCHEDULER_COUNTS = Path("/proc/thread-self/schedstat")
_HAS_COUNTS = _SCHEDULER_COUNTS.exists()
_A, _B, _OUT = np.ones((3, 64, 64), dtype=np.float32)


class Yardstick:
    def __init__(self) -> None:
        self._paces: list[float] = []  # each sample, in yardsticks

    def start(self) -> None:
        self._before_s = _yardstick_s()
        self._waited_s = _waited_s()

    def note(self, block_s: float, launches: int) -> None:
        """Call it straight after a block that began straight after `start` or another `note`."""
        waited_s, before_s = _waited_s() - self._waited_s, self._before_s
        self.start()
        if waited_s < block_s:  # or else the wait fell beside the block
            block_s -= waited_s
        self._paces.append(block_s / launches / min(before_s, self._before_s))

    def time_s(self, median_s: float) -> float | None:
        """The yardstick's time under the load that the median sample had.

        What else disturbs a sample only ever slows it, so the case's own pace is that of its quicker samples.
        """
        pace = sorted(self._paces or [0])[len(self._paces) // 8]
        return median_s / pace if pace else None


def _yardstick_s() -> float:
    marks = []
    for _ in range(3):  # the first brings it into cache
        np.matmul(_A, _B, out=_OUT)
        marks.append(time.perf_counter())
    return min(end - start for start, end in pairwise(marks))


def _waited_s() -> float:
    """How long this thread has been ready to run while others ran."""
    return int(_SCHEDULER_COUNTS.read_bytes().split()[1]) / 1e9 if _HAS_COUNTS else 0.0
