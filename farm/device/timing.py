"""Times a kernel that has been found right: warm-up, then blocks of launches through rotating buffers."""

import math
import time
from collections.abc import Sequence
from itertools import pairwise

from farm.device.clock import Clock
from farm.device.rotation import Rotation
from farm.device.views import gemm_of
from farm.model.attempt import Timing
from farm.model.gemm import Gemm, Kernel
from farm.model.settings import TimingSettings
from farm.validate.arena import Arena
from farm.validate.guards import reset_output
from farm.validate.operands import Buffer, Operands

_WARM_UP_S = 0.025  # long enough for a GPU's clocks to rise
# A sample is a block of launches this long, so that reading the clock does not count.
_BLOCK_S = 0.001
_MAX_LAUNCHES_PER_BLOCK = 32


def single_sample(launch_s: float) -> Timing:
    """For a launch that alone spends the budget. It is warm, and caches make no difference to it."""
    return Timing(samples_s=(launch_s,), launches_per_sample=1, rotating_bytes=0)


def time_kernel(
    launch: Kernel, operands: Operands, settings: TimingSettings, clock: Clock, arena: Arena
) -> tuple[Timing, Buffer]:
    """Also returns the output of the last launch."""
    reset_output(operands)
    launch_s, spent_s = _warm_up(launch, gemm_of(operands), min(_WARM_UP_S, settings.budget_s / 10), clock)
    if launch_s >= settings.budget_s:
        return single_sample(launch_s), operands.d

    per_block = min(_MAX_LAUNCHES_PER_BLOCK, math.ceil(_BLOCK_S / launch_s))
    affordable = int((settings.budget_s - spent_s) / (per_block * launch_s))
    samples = max(1, min(settings.samples, affordable))
    rotation = Rotation(operands, settings.rotating_mib * 2**20, samples * per_block, arena)
    gemms = rotation.gemms(samples * per_block)
    blocks = [gemms[start : start + per_block] for start in range(0, len(gemms), per_block)]
    blocks_s = _time_blocks(launch, blocks, clock, settings.budget_s - spent_s)
    timing = Timing(
        samples_s=tuple(block_s / per_block for block_s in blocks_s),
        launches_per_sample=per_block,
        rotating_bytes=rotation.size_bytes,
    )
    return timing, rotation.operands_of(len(blocks_s) * per_block - 1).d


def _warm_up(launch: Kernel, gemm: Gemm, duration_s: float, clock: Clock) -> tuple[float, float]:
    """Returns an estimate of one launch's time, and the time that this took."""
    launches, started = 1, time.perf_counter()
    while True:
        (block_s,) = _time_blocks(launch, [[gemm] * launches], clock, math.inf)
        spent_s = time.perf_counter() - started
        if spent_s >= duration_s:
            return max(block_s / launches, 1e-9), spent_s
        launches *= 2


def _time_blocks(launch: Kernel, blocks: Sequence[Sequence[Gemm]], clock: Clock, budget_s: float) -> list[float]:
    """Waits only at the end, so that a GPU is not left idle between blocks."""
    clock.wait()
    stop_at = time.perf_counter() + budget_s
    marks = [clock.mark()]
    for block in blocks:
        for gemm in block:
            launch(gemm)
        marks.append(clock.mark())
        if time.perf_counter() > stop_at:
            break
    clock.wait()
    return [clock.seconds_between(start, end) for start, end in pairwise(marks)]
