"""Names the library files that differ between the two sides of a comparison."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from farm.record.libraries import Library
from farm.record.readings import Readings
from farm.results.compare.types import EnvironmentChange


def library_changes_between(base: Readings, new: Readings) -> Iterator[EnvironmentChange]:
    before = {(one.arch, one.kernel): one.libraries for one in base.libraries}
    for one in new.libraries:
        yield from library_changes(one.arch, one.kernel, before.get((one.arch, one.kernel), ()), one.libraries)


def library_changes(
    arch: str, kernel: str, base: Collection[Library], new: Collection[Library]
) -> Iterator[EnvironmentChange]:
    """Yield a change for each library whose contents differ. A side that recorded none, as old runs did, gives none."""
    before, after = _by_name(base), _by_name(new)
    for name in dict.fromkeys([*before, *after]) if base and new else ():
        if before[name].keys() != after[name].keys():
            was, now = (", ".join(map(str, side[name].values())) or None for side in (before, after))
            yield EnvironmentChange(arch=arch, kernel=kernel, key=name, base=was, new=now)


def _by_name(libraries: Collection[Library]) -> dict[str, dict[str, Library]]:
    """Group libraries by name and then by id, since each node may hold its copy of one file in another folder."""
    groups: dict[str, dict[str, Library]] = defaultdict(dict)
    for library in libraries:
        groups[library.name].setdefault(library.id, library)
    return groups
