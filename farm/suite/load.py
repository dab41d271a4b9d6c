"""Finds what a user named (a built-in suite, a file or a folder), and follows its includes."""

import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from farm.model.errors import InputError, suggest
from farm.model.text import printable
from farm.suite.expand import CaseBudget
from farm.suite.importers import hipblaslt
from farm.suite.schema import Include, read_suite
from farm.suite.tree import ArchFilter, Suite
from farm.suite.yaml_tree import read_text

MAX_INCLUDE_DEPTH = 16
_SUFFIXES = (".yaml", ".yml")


def builtin_suites() -> dict[str, Path]:
    folder = Path(str(files("farm.builtin_suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_suites(
    references: Sequence[str], include_dirs: Sequence[str] = (), filters: Sequence[str] = ()
) -> list[Suite]:
    loader = _Loader()
    return list(dict.fromkeys(loader.load(loader.find(reference)) for reference in references))


class _Loader:
    def __init__(self) -> None:
        self._builtin = builtin_suites()
        self._budget = CaseBudget()
        self._loaded: dict[Path, Suite] = {}
        self._open: list[Path] = []
        self._names: set[str] = set()

    def find(self, reference: str, includer: Path | None = None) -> Path:
        """A file beside the includer wins over a built-in suite, and that over the working folder."""
        path = (includer.parent if includer else Path()) / os.path.expanduser(reference)  # noqa: PTH111
        named = [Path(f"{path}{suffix}") for suffix in _SUFFIXES]
        builtin = [self._builtin[reference.lower()]] if reference.lower() in self._builtin else []
        candidates = [*named, *builtin, path] if includer else [*builtin, path, *named]
        # `smoke` in a user's own smoke.yaml means the built-in one.
        candidates.sort(key=lambda candidate: candidate == includer)
        for candidate in candidates if reference else ():
            if os.path.exists(candidate):  # noqa: PTH110 - Path.exists raises on a name that is too long
                return candidate
        if path.suffix or os.sep in reference:
            raise InputError(f"{path}: no such file or folder")
        raise InputError(f"no suite or file named '{reference}'; {suggest(reference, self._builtin)}")

    def load(self, path: Path) -> Suite:
        identity = path.resolve()
        if identity not in self._loaded:
            self._open.append(identity)
            self._loaded[identity] = self._folder(path) if path.is_dir() else self._file(path)
            self._open.pop()
        return self._loaded[identity]

    def _name(self, path: Path) -> str:
        """The file's stem, or its whole path where another suite already has that name."""
        stem = path.resolve().name if path.is_dir() else path.stem
        name = printable(str(path) if stem in self._names else stem)
        self._names.add(name)
        return name

    def _folder(self, folder: Path) -> Suite:
        suite = Suite(self._name(folder))
        for path in sorted(folder.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if hidden or path.is_dir() or path.resolve() in self._open:
                continue
            if path.suffix.lower() in _SUFFIXES:
                suite.includes.append((self.load(path), ArchFilter()))
            else:
                suite.notices.append(printable(f"{path}: skipped, not a .yaml or .yml file"))
        if not suite.includes:
            raise InputError(f"{folder}: the folder has no .yaml or .yml file")
        return suite

    def _file(self, path: Path) -> Suite:
        text, name = read_text(path), self._name(path)
        if hipblaslt.recognises(text):
            return hipblaslt.read_suite(text, path, name, self._budget)
        shown = f"suites/{path.name}" if path in self._builtin.values() else printable(str(path))
        suite, includes = read_suite(text, shown, name, self._budget)
        suite.includes = [(self._included(include, path), include.archs) for include in includes]
        return suite

    def _included(self, include: Include, includer: Path) -> Suite:
        try:
            path = self.find(include.reference, includer)
        except InputError as error:
            raise include.place.error(str(error)) from error
        if path.resolve() in self._open:
            cycle = [*self._open[self._open.index(path.resolve()) :], path]
            raise include.place.error("include cycle: " + " -> ".join(step.name for step in cycle))
        if len(self._open) > MAX_INCLUDE_DEPTH:
            raise include.place.error(f"includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}")
        return self.load(path)
