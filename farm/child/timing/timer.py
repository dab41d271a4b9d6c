"""Times a kernel that has been found right. It warms the kernel up, then takes samples until their median is steady.

A *sample* is a block of launches between two readings of the device's clock. A *turn* is a few samples with no wait
between them. After each turn its outputs are checked, farm decides whether to go on, and other kernels that share the
device take their turns. The executor drives the timer, and puts its `Timing` into the attempt's outcome.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from statistics import median

from farm.child.check.arena import Arena
from farm.child.check.operands import Operands
from farm.child.check.timed import Written
from farm.child.check.views import gemm_of
from farm.child.timing.clock import Clock
from farm.child.timing.counters import Counters
from farm.child.timing.head_start import MAX_LAUNCHES_PER_HELD_BLOCK, HeadStart
from farm.child.timing.rotation import Rotation
from farm.child.timing.yardstick import Yardstick
from farm.gemm.hints import NO_HINTS, Hints
from farm.gemm.interface import Gemm, Kernel
from farm.kernels.bound import Burst
from farm.kernels.float_state import kept_float_state
from farm.record.attempt import StopReason, Timing, spread_of
from farm.record.settings import TimingSettings

# A block is this long, so that the cost of reading the clock is negligible.
_BLOCK_S = 0.001
_MAX_LAUNCHES_PER_BLOCK = 64
_SHORT_LAUNCHES_PER_BLOCK = 12
_SAMPLES_PER_TURN = 5
# Builds that are compared take this many turns each, and no longer ones than they must, so that noise hits them alike.
_RIVAL_TURNS, _RIVAL_TURN_S = 10, 0.005
# Linux shares a CPU's few counters out every 4 ms or so, and each must get its part.
_COUNTING_S, _MAX_COUNTING_TURNS = 0.04, 16
# The median is steady once it has stayed within this share of itself for so many turns.
_STEADY_WITHIN = 0.01
_STEADY_TURNS = 3
_MIN_SAMPLES = 20
_MAX_SAMPLES = 1000
_LAUNCH_BOUND_SHARE = 0.9
_STARVED_SHARE = 0.1


def single_sample(launch_s: float, waited_s: float, hints: Hints, *, queued_ahead: bool = False) -> Timing:
    """Return the timing of a checked launch that was long enough to spend the whole budget.

    Such a launch was warm, and caches make no difference to it.
    """
    return Timing(
        samples_s=(launch_s,),
        launches_per_sample=1,
        rotating_bytes=0,
        rotating_mib=hints.rotating_mib,
        stopped_by="budget",
        starved=waited_s > _STARVED_SHARE * launch_s,
        queued_ahead=queued_ahead,
    )


class Timer:
    def __init__(
        self,
        launch: Kernel,
        clock: Clock,
        settings: TimingSettings,
        hints: Hints = NO_HINTS,
        burst: Burst | None = None,
        *,
        has_a_rival: bool = False,
    ) -> None:
        self._has_a_rival = has_a_rival
        self._burst = burst
        if burst:  # the first use may compile something, which the budget must not pay for
            burst([])
        self._launch, self._clock, self._settings, self._hints = launch, clock, settings, hints
        self._spent_s = 0.0  # not counting other kernels' turns
        self._samples_s: list[float] = []
        self._host_s: list[float] = []
        self._yardstick = Yardstick()
        self._medians_s: list[float] = []
        self._turns_s: list[float] = []
        self._head_start = HeadStart()
        self._warm_host_s: list[float] = []
        # These are for a GPU, and must be set before `prepare`.
        self.queues_ahead = False  # whether the host may get a head start, as `head_start.py` explains
        self.during_the_warm_up: Callable[[], None] | None = None  # work for the host, while the device is busy

    def prepare(
        self,
        operands: Operands,
        arena: Arena,
        warm_launch_s: float | None,
        ready: Callable[[Gemm], Gemm] = lambda gemm: gemm,
    ) -> Rotation:
        """Warm the kernel up, and copy its operands. The time of a checked launch may make a warm-up needless."""
        self._launch_s = self._warm_up(ready(gemm_of(operands)), warm_launch_s)
        if self.queues_ahead:  # take the least time, since a host that has filled the device's queue is made to wait
            self._head_start = HeadStart(min(self._warm_host_s, default=None), self._launch_s)
        most = MAX_LAUNCHES_PER_HELD_BLOCK if self.queues_ahead else _MAX_LAUNCHES_PER_BLOCK
        self._per_block = min(most, math.ceil(_BLOCK_S / self._launch_s))
        fitting = int(_RIVAL_TURN_S / self._launch_s) if self._has_a_rival else _SAMPLES_PER_TURN
        self._per_turn = min(_SAMPLES_PER_TURN, max(1, fitting))
        # After a wait, a short first launch finds the device idle and its code out of cache.
        self._turn_lead_in = int(self._per_block > 1)
        # On a CPU the yardstick pushes the kernel out of cache too, which shows in a block of short launches.
        self._block_lead_in = int(not self._clock.is_asynchronous and self._per_block >= _SHORT_LAUNCHES_PER_BLOCK)
        rotating_mib = self._settings.rotating_mib if self._hints.rotating_mib is None else self._hints.rotating_mib
        return Rotation(operands, rotating_mib * 2**20, self._launches_for(self._per_turn), arena)

    def run(
        self, rotation: Rotation, end_turn: Callable[[], None], are_right: Callable[[Written], bool]
    ) -> Timing | None:
        """Take turns until there is a reason to stop, and return the timing. Return None as soon as a turn is wrong."""
        per_block, launch_s = self._per_block, self._launch_s
        while not (stopped_by := self._why_stop(per_block, launch_s)):
            end_turn()
            affordable = int((self._settings.budget_s - self._spent_s) / (per_block * launch_s))
            wanted = (self._settings.samples or _MAX_SAMPLES) - len(self._samples_s)
            samples = max(1, min(self._per_turn, affordable, wanted))
            gemms, written = rotation.take(self._launches_for(samples))
            self._take_turn(gemms)
            self._turns_s.append(median(self._samples_s[-samples:]))
            started = time.perf_counter()
            if not are_right(written):
                return None
            self._spent_s += time.perf_counter() - started  # a kernel whose launches differ is slow to check
            self._medians_s.append(launch_s := max(median(self._samples_s), 1e-9))
        return self._timing(per_block, rotation, stopped_by)

    def count(
        self, counters: Counters, rotation: Rotation, are_right: Callable[[Written], bool]
    ) -> dict[str, float] | None:
        """Make some more launches, and return the counts for one of them. Return None if one is wrong."""
        totals: Counter[tuple[str, int]] = Counter()
        launches = self._launches_for(self._per_turn)
        turns = min(_MAX_COUNTING_TURNS, math.ceil(_COUNTING_S / (launches * self._medians_s[-1])))
        for _ in range(turns):
            gemms, written = rotation.take(launches)
            run: Callable[[], object] = self._burst(gemms) if self._burst else partial(self._launch_each, gemms)
            with kept_float_state(), counters.counting(totals):
                run()
            if not are_right(written):
                return None
        return counters.per_launch(totals, turns * launches)

    def _launch_each(self, gemms: Sequence[Gemm]) -> float:
        """Launch the kernel on each of these, and return the host's seconds for that."""
        launch, started = self._launch, time.perf_counter()
        for gemm in gemms:
            launch(gemm)
        return time.perf_counter() - started

    def _launches_for(self, samples: int) -> int:
        return self._turn_lead_in + samples * (self._block_lead_in + self._per_block)

    def _take_turn(self, gemms: Sequence[Gemm]) -> None:
        lead_in, launches, step = gemms[: self._turn_lead_in], self._per_block, self._block_lead_in + self._per_block
        blocks = [gemms[start : start + step] for start in range(len(lead_in), len(gemms), step)]
        if self._clock.is_asynchronous:  # a GPU gets its blocks back to back
            device_s, host_s = (self._time_held if self._head_start.is_given else self._time)(blocks, lead_in)
            self._samples_s += (block_s / launches for block_s in device_s)
            self._host_s += (block_s / launches for block_s in host_s)
            return
        self._time([], lead_in)
        self._yardstick.start()
        for block in blocks:
            (block_s,), _ = self._time([block[-launches:]], block[:-launches])
            self._yardstick.note(block_s, launches)
            self._samples_s.append(block_s / launches)

    def _warm_up(self, gemm: Gemm, warm_launch_s: float | None) -> float:
        """Warm the kernel up, and return an estimate of one launch's time."""
        duration_s = min(self._clock.warm_up_s, self._settings.budget_s / 10)
        launch_s, launches, left = warm_launch_s, 1, self._hints.cold_iters or 0
        if launch_s and launch_s >= duration_s:
            duration_s, left = 0, left - 2  # the checked launches were warm-up enough
        while (
            not launch_s or self._spent_s < duration_s or (left > 0 and self._can_afford(2 * launches * launch_s, 0.5))
        ):
            is_long = launches * (launch_s or 0) >= _BLOCK_S
            (block_s,), (host_s,) = self._time(
                [[gemm] * launches], meanwhile=self.during_the_warm_up if is_long else None
            )
            self._warm_host_s.append(host_s / launches)
            launch_s, left = max(block_s / launches, 1e-9), left - launches
            # Doubling alone could take twice as long as was asked for.
            launches = min(2 * launches, max(1, left, math.ceil((duration_s - self._spent_s) / launch_s)))
        return launch_s

    def _can_afford(self, duration_s: float, share_of_budget: float = 1) -> bool:
        return self._spent_s + duration_s <= share_of_budget * self._settings.budget_s

    def _why_stop(self, per_block: int, launch_s: float) -> StopReason | None:
        count, recent = len(self._samples_s), self._medians_s[-_STEADY_TURNS:]
        if count >= (self._settings.samples or _MAX_SAMPLES):
            return "samples"
        if self._has_a_rival and not self._settings.samples:
            return "samples" if len(self._turns_s) >= _RIVAL_TURNS else self._why_over_budget(per_block * launch_s)
        has_enough = not self._settings.samples and count >= max(_MIN_SAMPLES, (self._hints.iters or 0) / per_block)
        if has_enough and max(recent) <= (1 + _STEADY_WITHIN) * min(recent):
            return "steady"
        return self._why_over_budget(per_block * launch_s)

    def _why_over_budget(self, block_s: float) -> StopReason | None:
        return None if not self._samples_s or self._can_afford(block_s) else "budget"

    @kept_float_state()
    def _time(
        self,
        blocks: Sequence[Sequence[Gemm]],
        lead_in: Sequence[Gemm] = (),
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[list[float], list[float]]:
        """Launch the blocks, and return each one's time on the device and on the host.

        It waits only at the end, so that a GPU is not left idle. `meanwhile` is called just before that.
        """
        if self._burst:
            return self._time_bursts(self._burst, blocks, lead_in, meanwhile)
        clock, launch, started = self._clock, self._launch, time.perf_counter()
        for gemm in lead_in:
            launch(gemm)
        marks, host_marks = [clock.mark()], [time.perf_counter()]
        for block in blocks:
            for gemm in block:
                launch(gemm)
            marks.append(clock.mark())
            host_marks.append(time.perf_counter())
        if meanwhile:
            meanwhile()
        clock.wait()
        self._spent_s += time.perf_counter() - started
        device_s = [clock.seconds_between(start, end) for start, end in pairwise(marks)]
        return device_s, [end - start for start, end in pairwise(host_marks)]

    def _time_bursts(
        self,
        burst: Burst,
        blocks: Sequence[Sequence[Gemm]],
        lead_in: Sequence[Gemm],
        meanwhile: Callable[[], None] | None,
    ) -> tuple[list[float], list[float]]:
        """Do as `_time` does, for a kernel that makes a block's launches by itself and times the host's part."""
        clock, host_s, started = self._clock, [], time.perf_counter()
        lead, *runs = map(burst, (lead_in, *blocks))
        lead()
        marks = [clock.mark()]
        for run in runs:
            host_s.append(run())
            marks.append(clock.mark())
        if meanwhile:
            meanwhile()
        clock.wait()
        self._spent_s += time.perf_counter() - started
        device_s = [clock.seconds_between(start, end) for start, end in pairwise(marks)]
        return device_s if clock.is_asynchronous else host_s, host_s

    @kept_float_state()
    def _time_held(self, blocks: Sequence[Sequence[Gemm]], lead_in: Sequence[Gemm]) -> tuple[list[float], list[float]]:
        """Do as `_time` does, but hold the device before each block, so that the whole block is queued as it starts."""
        clock, started = self._clock, time.perf_counter()
        lead, *runs = (
            self._burst(some) if self._burst else partial(self._launch_each, some) for some in (lead_in, *blocks)
        )
        lead()
        marks, host_s, were_ahead = [], [], []
        for run in runs:
            clock.hold(self._head_start.hold_s(self._per_block))
            start = clock.mark()
            host_s.append(run())
            marks.append((start, clock.mark()))
            were_ahead.append(not clock.has_reached(start))
        clock.wait()
        self._spent_s += time.perf_counter() - started
        self._head_start.note_turn(were_ahead)
        return [clock.seconds_between(*pair) for pair in marks], host_s

    def _timing(self, per_block: int, rotation: Rotation, stopped_by: StopReason) -> Timing:
        # Take the least time, since a host that has filled the device's queue is made to wait.
        host_s = min(self._host_s, default=None)
        is_host_slow = host_s is not None and host_s >= _LAUNCH_BOUND_SHARE * min(self._samples_s)
        return Timing(
            samples_s=tuple(self._samples_s),
            launches_per_sample=per_block,
            rotating_bytes=rotation.size_bytes,
            rotating_mib=self._hints.rotating_mib,
            stopped_by=stopped_by,
            spread=spread_of(self._samples_s),
            host_s=host_s,
            launch_bound=is_host_slow and 2 * self._head_start.blocks_ahead <= len(self._samples_s),
            queued_ahead=self.queues_ahead,
            starved=self._yardstick.is_starved,
            turns_s=tuple(self._turns_s) if self._has_a_rival else None,
            yardstick_s=self._yardstick.time_s(self._medians_s[-1]),
        )
