"""Finds the known bugs that cover a case, without holding every case of a large run against every bug.

The ledger asks it. Most bugs are ruled out once for a kernel and a device, or once for a variety of cases.
"""

from collections.abc import Sequence
from functools import lru_cache

from farm.gemm.case import Case
from farm.gemm.problem import Problem
from farm.gemm.variety import Variety
from farm.record.fleet import Device
from farm.record.known_bugs import FieldMatch, KnownBug, matches_all

_Matches = dict[str, FieldMatch]


class BugIndex:
    """An index answers as `KnownBug.covers` does, for one kernel on one device."""

    def __init__(self, bugs: Sequence[KnownBug], kernel: str, device: Device) -> None:
        self._arch = device.arch
        self._bugs = [bug for bug in bugs if bug.applies_to(kernel, device)]
        self._candidates = lru_cache(maxsize=4096)(self._left_open_by)

    def covering(self, name: str, case: Case) -> list[KnownBug]:
        if not (candidates := self._candidates(case.variety)):
            return []
        problem = Problem(case, self._arch)
        return [
            bug
            for bug, entries in candidates
            if (not bug.case_ids or case.case_id in bug.case_ids)
            and any(matches_all(entry, problem, name) for entry in entries)
        ]

    def _left_open_by(self, variety: Variety | None) -> list[tuple[KnownBug, list[_Matches]]]:
        """Return the bugs that the variety does not rule out, each with what is left to match of its entries."""
        values = variety.values if variety else {}
        candidates = []
        for bug in self._bugs:
            entries = [
                {key: match for key, match in entry.items() if key not in values}
                for entry in bug.cases or [{}]
                if all(match.admits(values[key]) for key, match in entry.items() if key in values)
            ]
            candidates += [(bug, entries)] * bool(entries)
        return candidates
