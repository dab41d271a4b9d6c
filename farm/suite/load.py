"""This module finds the suite that a user named (a built-in one, a file or a folder), and follows its includes.

It is the entry point of the package: `formats.py` reads each file, and the caller gets `Suite` objects. Every file is
read and counted before any is multiplied out, so that a cycle or an exceeded limit is reported at once.
"""

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from farm.base.errors import InputError, suggest
from farm.base.text import one_line, printable
from farm.suite import formats
from farm.suite.expand import CaseBudget
from farm.suite.filters import Filters
from farm.suite.schema import Include
from farm.suite.source import MAX_INCLUDE_DEPTH, YAML_SUFFIXES, Fill, NoGemm, Source
from farm.suite.supplied import Supplied, from_flags, unused_notes
from farm.suite.tree import EVERY_ARCH, ArchFilter, Suite
from farm.suite.yaml_tree import did_you_mean

_MAX_ARCH_NOTES = 20
MAX_READINGS = 100  # of one file, each with other supplied fields


def builtin_suites() -> dict[str, Path]:
    folder = Path(str(files("farm.builtin_suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_suites(
    references: Sequence[str], include_dirs: Sequence[str] = (), filters: Sequence[str] = (), sets: Sequence[str] = ()
) -> list[Suite]:
    wanted, supplied, loader = Filters(filters), from_flags(sets), _Loader(include_dirs)
    with _without_gc():
        suites = list(dict.fromkeys(loader.load(loader.find(reference), supplied) for reference in references))
        loader.fill()
    for suite in suites[:1]:
        suite.notices += map(printable, unused_notes(supplied))
    wanted.apply(suites)
    return suites


@contextmanager
def _without_gc() -> Iterator[None]:
    """Turn the garbage collector off, which halves the time: loading makes millions of objects but no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _arch_notes(conditions: Iterable[tuple[ArchFilter, str]]) -> list[str]:
    """Return one note for each arch name or pattern that farm does not know, with the place of its first use."""
    seen: set[ArchFilter] = set()
    sources: dict[str, str] = {}
    for condition, source in conditions:
        if condition is not EVERY_ARCH and condition not in seen and len(sources) < _MAX_ARCH_NOTES:
            seen.add(condition)
            for doubt in condition.doubts():
                sources.setdefault(doubt, source)
    return [one_line(f"{source}: {doubt}", limit=1000) for doubt, source in sources.items()]


class _Loader:
    def __init__(self, include_dirs: Sequence[str]) -> None:
        self._include_dirs = tuple(Path(os.path.expanduser(folder)) for folder in include_dirs)  # noqa: PTH111
        for folder in self._include_dirs:
            if not os.path.isdir(folder):  # noqa: PTH112
                raise InputError(f"-I {folder}: no such folder")
        self._builtin = builtin_suites()
        self._budget = CaseBudget()
        # A file is read once for each set of supplied values that reaches it.
        self._readings: dict[Path, dict[frozenset[tuple[str, str]], tuple[Suite, Supplied]]] = {}
        self._repeats: list[tuple[Supplied, Supplied]] = []  # equal to those of a reading, but given elsewhere
        self._includes: list[tuple[Suite, Include]] = []
        self._open: list[Path] = []
        self._names = {""}
        self._fills: dict[Suite, Fill] = {}
        self._folders: dict[Suite, Path] = {}
        # A file without a GEMM is an error if someone named it, and skipped if it only lies in a folder.
        self._named: set[Suite] = set()
        self._without_gemms: dict[Suite, NoGemm] = {}

    def find(self, reference: str, includer: Path | None = None) -> Path:
        """Return the path that `reference` names, either on the command line or in the file `includer`.

        A YAML file beside the includer wins over a built-in suite, which wins over the working folder and over -I.
        """
        path = (includer.parent if includer else Path()) / os.path.expanduser(reference)  # noqa: PTH111
        named = [Path(f"{path}{suffix}") for suffix in YAML_SUFFIXES]
        builtin = [self._builtin[reference.lower()]] if reference.lower() in self._builtin else []
        candidates = [*named, *builtin, path] if includer else [*builtin, path, *named]
        for folder in self._include_dirs if includer else ():
            candidates += [folder / f"{reference}{suffix}" for suffix in (*YAML_SUFFIXES, "")]
        # `smoke` in a user's own smoke.yaml means the built-in one.
        candidates.sort(key=lambda candidate: candidate == includer)
        for candidate in candidates if reference else ():
            if os.path.exists(candidate):  # noqa: PTH110 - Path.exists raises on a name that is too long
                return candidate
        if path.suffix or os.sep in reference:
            neighbours = [one.name for one in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
            raise InputError(f"{path}: no such file or folder{did_you_mean(path.name, neighbours)}")
        raise InputError(f"no suite or file named '{reference}'; {suggest(reference, self._builtin)}")

    def load(self, path: Path, supplied: Supplied, *, named: bool = True) -> Suite:
        readings = self._readings.setdefault(path.resolve(), {})
        values = frozenset((name, setting.value) for name, setting in supplied.items())
        if values in readings:
            self._repeats.append((readings[values][1], supplied))
        elif len(readings) == MAX_READINGS:
            raise InputError(f"{path}: included with more different values of 'set' than the limit of {MAX_READINGS}")
        else:
            suite = Suite(self._name(path))
            self._open.append(path.resolve())
            (self._read_folder if path.is_dir() else self._read_file)(path, suite, supplied)
            self._open.pop()
            readings[values] = suite, supplied
        suite = readings[values][0]
        if named:
            self._named.add(suite)
        return suite

    def fill(self) -> None:
        for suite in list(self._fills):
            try:
                self._fills.pop(suite)(suite)
                suite.notices += _arch_notes((entry.archs, entry.source) for entry in suite.entries)
            except NoGemm as error:
                self._without_gemms[suite] = error
        self._note_unused_settings()
        for suite, reason in self._without_gemms.items():
            if suite in self._named:
                raise reason
        for suite, folder in self._folders.items():
            skipped = [self._without_gemms[member] for member, _ in suite.includes if member in self._without_gemms]
            suite.notices += [printable(f"skipped {reason}") for reason in skipped]
            suite.includes = [include for include in suite.includes if include[0] not in self._without_gemms]
            if not suite.includes:
                raise InputError(
                    f"{folder}: no file in the folder has a GEMM" + "".join(f" ({one})" for one in skipped[:1])
                )

    def _note_unused_settings(self) -> None:
        for read_with, repeat in self._repeats:
            for name, setting in repeat.items():
                setting.is_used |= read_with[name].is_used
        for suite, include in self._includes:
            suite.notices += unused_notes(include.supplied)

    def _name(self, path: Path) -> str:
        """Return a unique name for a suite: its file's stem, or its whole path if another suite has that name."""
        stem = path.resolve().name if path.is_dir() else path.stem
        name = printable(str(path) if stem in self._names else stem)
        while name in self._names:
            name += "+"
        self._names.add(name)
        return name

    def _read_folder(self, folder: Path, suite: Suite, supplied: Supplied) -> None:
        self._folders[suite] = folder
        paths = sorted(folder.rglob("*"))
        # Skip run folders, because a run's results.csv would be read as a table of shapes.
        runs = {path.parent for path in paths if path.name == "journal.jsonl"} - {folder}
        for path in paths:
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if hidden or path.is_dir() or not runs.isdisjoint(path.parents) or path.resolve() in self._open:
                continue
            if path.suffix.lower() in formats.SUFFIXES or formats.is_a_trace(path):
                suite.includes.append((self.load(path, supplied, named=False), EVERY_ARCH))
            else:
                suite.notices.append(printable(f"skipped {path}: not one of {', '.join(formats.SUFFIXES)}"))

    def _read_file(self, path: Path, suite: Suite, supplied: Supplied) -> None:
        shown = f"suites/{path.name}" if path in self._builtin.values() else printable(str(path))
        try:
            fill, includes = formats.read(Source(path, shown, self._include_dirs, self._budget, supplied))
        except NoGemm as error:
            self._without_gemms[suite] = error
        else:
            self._fills[suite] = fill
            suite.includes = [(self._included(include, path, supplied), include.archs) for include in includes]
            self._includes += [(suite, include) for include in includes]
            suite.notices += _arch_notes((include.archs, str(include.place)) for include in includes)

    def _included(self, include: Include, includer: Path, supplied: Supplied) -> Suite:
        try:
            path = self.find(include.reference, includer)
        except InputError as error:
            raise include.place.error(str(error)) from error
        if path.resolve() in self._open:
            cycle = [*self._open[self._open.index(path.resolve()) :], path]
            raise include.place.error("include cycle: " + " -> ".join(step.name for step in cycle))
        if len(self._open) > MAX_INCLUDE_DEPTH:
            raise include.place.error(f"includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}")
        return self.load(path, supplied | include.supplied)  # the setting that is nearest to a table wins
