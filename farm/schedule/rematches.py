"""Holds the work source that times two builds side by side again, until each case's change is clear or time is up.

Each device starts every round in new processes, since two processes can differ by a few percent for as long as they
live. The cases that look slowest come first, so that a run which is cut short has confirmed its worst regression.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from farm.record.events import Event
from farm.record.fleet import Device
from farm.record.plan import PlannedCase
from farm.results.compare.builds import Rivals
from farm.results.compare.speed import Judgement
from farm.results.compare.types import Change
from farm.schedule.decisions import Assignment
from farm.schedule.rounds import DevicePreference, TimingRounds
from farm.schedule.source import ArchState

_MAX_BOUTS, _MAX_STARVED_BOUTS = 30, 3
# The rounds may take this many times as long as the planned cases did, and at least this long.
_TIMES_THE_PLAN, _LEAST_ALLOWED_S = 4, 60
# When time is up, a case that looks slower still gets this many bouts, unless the run is red already.
_OWED_BOUTS = 5
# Each device gets at most this many cases in the first rounds, and twice as many after every few rounds.
_FIRST_ROUND_CASES, _ROUNDS_TO_DOUBLE = 32, 3


class _Match(NamedTuple):
    planned: PlannedCase
    kernels: tuple[str, str]
    bouts: int
    speed: Judgement | None  # None if the builds were timed apart, as a resume may have them


class Rematches(TimingRounds):
    def __init__(self, state: ArchState) -> None:
        super().__init__(state, is_wanted=bool(state.plan.rivals and state.plan.settings.timing))
        self._planned = {} if self._is_over else {one.case.case_id: one for one in self._ledger.kept(self._arch)}
        self._stale = dict(self._planned)  # the cases whose matches are out of date
        self._matches: dict[str, list[_Match]] = {}  # by case id
        self._asked: Counter[tuple[str, tuple[str, str]]] = Counter()
        self._rounds = 0
        self._restarted: set[str] = set()  # the ids of the devices that have had new processes in this round
        self._take_up_again()

    def observe(self, event: Event, answered: Assignment | None) -> tuple[()]:
        if event.event == "device_blamed":  # whatever that device measured is void
            self._stale = dict(self._planned)
        elif event.event == "attempted" and (planned := self._planned.get(event.attempts[0].case_id)):
            self._stale[planned.case.case_id] = planned
        return ()

    def take(self, device: Device, now: datetime) -> Assignment | None:
        if (assignment := super().take(device, now)) is None or device.id in self._restarted:
            return assignment
        self._restarted.add(device.id)
        return replace(assignment, in_new_process=True)

    def _due(self, now: datetime) -> Iterator[tuple[DevicePreference, Assignment]]:
        matches, devices = self._fresh_matches(), max(1, len(self._state.devices))
        unclear = [one for one in matches if not one.speed or one.speed.change == Change.UNCLEAR]
        is_late = self._is_past_the_budget(now) or self._spent_s(now) > self._allowed_s(devices)
        if is_late:
            is_red = any(one.speed and one.speed.change == Change.SLOWER for one in matches)
            unclear = [one for one in unclear if not is_red and (not one.speed or one.speed.is_suspect)]
        due = [one for one in unclear if max(one.bouts, self._asked[_key(one)]) < _most_bouts(one, is_late=is_late)]
        due.sort(key=lambda one: one.speed.ratio if one.speed else 1)
        doublings = 0 if is_late else self._rounds // _ROUNDS_TO_DOUBLE
        self._rounds += 1
        self._restarted.clear()
        for match in due[-devices * _FIRST_ROUND_CASES * 2**doublings :]:
            self._asked[_key(match)] += 1
            first = self._ledger.deciding(self._arch, match.planned, match.kernels[0])
            assert first
            device = self._ledger.devices[first.device]
            kernels = match.kernels[:: -1 if match.bouts % 2 else 1]  # each build goes first as often as the other
            preference = DevicePreference(device.model, device.compute_units)
            yield preference, Assignment(match.planned, kernels, is_retiming=True)

    def _fresh_matches(self) -> list[_Match]:
        """Return the arch's matches. Those that were `same`, and have not been timed since, need no new judgement."""
        rivals = Rivals(self._plan, self._ledger, self._arch)
        for case_id, matches in self._matches.items():
            if any(one.speed and one.speed.change != Change.SAME for one in matches):
                self._stale[case_id] = self._planned[case_id]  # the arch's noise may have changed
        for case_id, planned in self._stale.items():
            self._matches[case_id] = [
                _Match(planned, pair, len(bouts), rivals.judge(bouts) if bouts else None)
                for pair in rivals.pairs
                if (bouts := rivals.bouts(planned, *pair)) is not None
            ]
        self._stale = {}
        return [match for matches in self._matches.values() for match in matches]

    def _allowed_s(self, devices: int) -> float:
        groups = (self._ledger.side_by_side.get((self._arch, case_id), [()])[0] for case_id in self._planned)
        planned_s = sum(attempt.duration_s for group in groups for attempt in group)
        return max(_LEAST_ALLOWED_S, _TIMES_THE_PLAN * planned_s / devices)


def _most_bouts(match: _Match, *, is_late: bool) -> int:
    if match.speed and match.speed.load_differs:
        return _MAX_STARVED_BOUTS
    return _OWED_BOUTS if is_late else _MAX_BOUTS


def _key(match: _Match) -> tuple[str, tuple[str, str]]:
    return match.planned.case.case_id, match.kernels
