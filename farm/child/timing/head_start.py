"""Gives the host a head start on a GPU, so that short launches are timed at the device's rate and not the host's.

A GPU can finish a small GEMM sooner than the host can enqueue the next. So before each block the `Timer` has the device
kept busy for longer than the host needs to enqueue the block. The launches then run back to back, as long ones always
do. If the block's first mark is still pending when its last launch has been enqueued, the device cannot have waited.
"""

from farm.gemm.problem import Problem

# Beyond either of these, a launch takes even the fastest GPUs tens of microseconds, and the host stays ahead unaided.
_SHORT_FLOPS, _SHORT_BYTES = 2**36, 2**28
# This is half the usual number, since holding the device makes each block take longer.
MAX_LAUNCHES_PER_HELD_BLOCK = 32
_NEEDLESS_BELOW_HOST_SHARE = 0.5
_MAX_HOST_S = 0.005  # for a block; a kernel that keeps the host for longer is most likely waiting for the device
_MARGINS = (1.5, 4.5)  # the second is for a host that proved too slow for the first
_SLACK_S = 1e-4


def is_short(problem: Problem) -> bool:
    """Return whether a case is timed in this way. No clock decides it, so that a case is timed alike in every run."""
    return problem.case.flops < _SHORT_FLOPS and problem.moved_bytes < _SHORT_BYTES


class HeadStart:
    def __init__(self, host_s: float | None = None, launch_s: float = 0.0) -> None:
        """Start from the warm-up's times for one launch, on the host and in all. Without them, give none."""
        is_needed = host_s is not None and _NEEDLESS_BELOW_HOST_SHARE * launch_s <= host_s <= _MAX_HOST_S
        self._host_s = host_s or 0.0
        self._margins = list(_MARGINS) if is_needed else []
        self.blocks_ahead = 0  # how many blocks were wholly enqueued before the device began them

    @property
    def is_given(self) -> bool:
        return bool(self._margins)

    def hold_s(self, launches: int) -> float:
        """Return how long to keep the device busy before a block."""
        return self._margins[0] * launches * self._host_s + _SLACK_S

    def note_turn(self, were_ahead: list[bool]) -> None:
        """Lengthen the hold if it was mostly too short, and in the end give up: no hold helps a kernel that waits."""
        self.blocks_ahead += sum(were_ahead)
        if 2 * sum(were_ahead) <= len(were_ahead):
            del self._margins[0]
