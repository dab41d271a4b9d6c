"""This module defines a loaded suite: its own cases, and the suites that it includes, each for certain archs.

The readers fill these types in, and `run/planning.py` asks them for the cases of each arch.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from farm.gemm.archs import CPU, KNOWN_ARCHS, advice_on_arch, selects
from farm.gemm.case import Case
from farm.gemm.hints import NO_HINTS, Hints
from farm.record.known_bugs import KnownBug
from farm.record.naming import labelled_if_unnamed

Key = TypeVar("Key")


@dataclass(frozen=True)
class ArchFilter:
    only: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()
    # These are hipBLASLt's `gpu_arch` and `gpu_arch_exclude`: regular expressions that are searched for in the part of
    # an AMD arch's name after "gfx".
    only_pattern: str = ""
    excepted_pattern: str = ""

    def admits(self, arch: str | None) -> bool:
        return arch is None or self is EVERY_ARCH or self._admits(arch)

    @lru_cache(maxsize=4096)  # noqa: B019 - a million entries share a few filters
    def _admits(self, arch: str) -> bool:
        if self.only and not any(selects(selector, arch) for selector in self.only):
            return False
        if any(selects(selector, arch) for selector in self.excepted):
            return False
        if self.only_pattern and not _pattern_matches(self.only_pattern, arch):
            return False
        return not (self.excepted_pattern and _pattern_matches(self.excepted_pattern, arch))

    def doubts(self) -> Iterator[str]:
        """Yield a warning for each name or pattern that fits no known arch. It may be a typo, or a newer arch."""
        for key, selectors in (("arch", self.only), ("except_arch", self.excepted)):
            for selector in selectors:
                if not any(selects(selector, arch) for arch in KNOWN_ARCHS):
                    yield f"{key} '{selector}' matches no arch that farm knows; {advice_on_arch(selector)}"
        for key, pattern in (("gpu_arch", self.only_pattern), ("gpu_arch_exclude", self.excepted_pattern)):
            if pattern and not any(_pattern_matches(pattern, arch) for arch in KNOWN_ARCHS):
                advice = advice_on_arch("gfx" + pattern.removeprefix("gfx")).replace("gfx", "")
                yield f"{key} '{pattern}' matches no arch that farm knows; {advice}"


EVERY_ARCH = ArchFilter()


def checked_pattern(key: str, pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{key} is not a regular expression: {error}") from error


def _pattern_matches(pattern: str, arch: str) -> bool:
    return arch != CPU and arch.startswith("gfx") and re.search(pattern, arch[3:]) is not None


@labelled_if_unnamed
@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    case: Case
    source: str
    archs: ArchFilter = EVERY_ARCH
    round: int = 0
    hints: Hints = NO_HINTS
    category: str = ""  # for --filter


def fold(entries: dict[Key, Entry], key: Key, entry: Entry) -> None:
    """Add an entry under `key`. If the key has an entry already, merge the new entry's hints into that one."""
    first = entries.setdefault(key, entry)
    if first is not entry and (entry.hints is not NO_HINTS or not first.hints.timed):
        entries[key] = replace(first, hints=first.hints.merged(entry.hints))


@dataclass(eq=False)
class Suite:
    name: str
    description: str = ""
    entries: list[Entry] = field(default_factory=list)
    includes: list[tuple["Suite", ArchFilter]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # what an importer ignored
    known_bugs: list[KnownBug] = field(default_factory=list)  # the bugs that the file itself lists

    def parts(self, arch: str | None, seen: set[str] | None = None) -> Iterator["Suite"]:
        """Yield each suite that this one includes on `arch`, at any depth and only once, and then this suite.

        Suites are told apart by name, because one that is included twice becomes two objects after a trip through JSON.
        """
        seen = set() if seen is None else seen
        seen.add(self.name)
        for included, condition in self.includes:
            if included.name not in seen and condition.admits(arch):
                yield from included.parts(arch, seen)
        yield self

    def mentions(self, arch: str | None) -> Iterator[Entry]:
        """Return every entry that applies to `arch`, including entries whose cases are equal."""
        return (entry for part in self.parts(arch) for entry in part.entries if entry.archs.admits(arch))

    def entries_for(self, arch: str | None) -> dict[str, Entry]:
        """Return the entries for `arch` by case id. Equal cases take the first one's name and the hints of all."""
        distinct: dict[str, Entry] = {}
        for entry in self.mentions(arch):
            fold(distinct, entry.case.case_id, entry)
        return distinct


def together(suites: Iterable[Suite]) -> Suite:
    """Return one suite that includes all of `suites`. A file that two of them include still counts once."""
    return Suite("", includes=[(suite, EVERY_ARCH) for suite in suites])
