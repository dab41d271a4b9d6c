"""Holds the work source that times both sides of each speed cliff again, so that a slow moment is not taken for one.

Every timed run has it, so it spends little: it checks only the deepest few cliffs of each kind.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from farm.record.events import Event
from farm.results.summary.cliffs import MAX_CLIFFS, TIMINGS_TO_CONFIRM, Drop, Timed, drops_among, timed_cases
from farm.schedule.decisions import Assignment
from farm.schedule.rounds import DevicePreference, TimingRounds
from farm.schedule.source import ArchState

_MAX_OF_A_KIND = 3
# The checks get this share of the time that the timed cases took, and at least this long.
_SHARE_OF_THE_PLAN, _LEAST_ALLOWED_S = 0.03, 5.0
_MAX_ROUNDS = 6


class CliffChecks(TimingRounds):
    def __init__(self, state: ArchState) -> None:
        plan = state.plan
        # A stand-in's times mean nothing, and a qualification is about devices.
        super().__init__(state, is_wanted=bool(plan.settings.timing) and not (plan.simulated or plan.request.qualify))
        self._timed: list[Timed] | None = None
        self._drops: list[Drop] | None = None
        self._rounds = 0
        self._asked_s = 0.0

    @property
    def is_done(self) -> bool:
        """Return whether nothing is left to check. A run that has no cliff need not wait for slow devices to start."""
        return self._is_over or not (self._rounds or self._current_drops())

    def observe(self, event: Event, answered: Assignment | None) -> tuple[()]:
        if event.event == "attempted":
            self._drops = None
        return ()

    def _current_drops(self) -> list[Drop]:
        if self._drops is None:
            self._timed = list(timed_cases(self._plan, self._ledger, self._arch, self._ledger.kept(self._arch)))
            self._drops = drops_among(self._timed)
        return self._drops

    def _due(self, now: datetime) -> Iterator[tuple[DevicePreference, Assignment]]:
        if self._rounds == _MAX_ROUNDS or self._is_past_the_budget(now):
            return
        self._rounds += 1
        for one in self._next_timings():
            self._asked_s += one.duration_s
            assignment = Assignment(one.planned, (one.kernel,), is_retiming=True, is_for_a_cliff=True)
            yield DevicePreference(one.device.model, one.device.compute_units), assignment

    def _next_timings(self) -> list[Timed]:
        """Return the cases of the deepest drops that can be confirmed in the time left. One always can."""
        drops = self._current_drops()
        left_s = max(_LEAST_ALLOWED_S, _SHARE_OF_THE_PLAN * sum(one.duration_s for one in self._timed or ()))
        left_s -= self._asked_s
        chosen: dict[tuple[str, str], Timed] = {}
        kinds: Counter[object] = Counter()
        for drop in drops:
            kind = drop.slow.kernel, drop.slow.planned.case.dtype, drop.differs_in
            sides = {(one.kernel, one.planned.case.case_id): one for one in (drop.slow, drop.fast)}
            lacking = {key: one for key, one in sides.items() if one.timings < TIMINGS_TO_CONFIRM and key not in chosen}
            cost_s = sum((TIMINGS_TO_CONFIRM - one.timings) * one.duration_s for one in lacking.values())
            has_room = kinds[kind] < _MAX_OF_A_KIND and kinds.total() < MAX_CLIFFS
            if has_room and (cost_s <= max(0, left_s) or not kinds):
                kinds[kind] += 1
                left_s -= cost_s
                chosen |= lacking
        return list(chosen.values())
