"""This module defines what every reader of a format is given (`Source`), and what it returns (`Fill`)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from farm.base.errors import InputError
from farm.suite.expand import CaseBudget
from farm.suite.supplied import Supplied
from farm.suite.tree import Suite
from farm.suite.yaml_tree import read_text

MAX_INCLUDE_DEPTH = 16
YAML_SUFFIXES = (".yaml", ".yml")
TABLE_SUFFIXES = (".csv", ".tsv")

# A reader only parses a file and counts its cases. It returns a `Fill`, which does the slow work of making the cases
# and is called once every file has been counted.
Fill = Callable[[Suite], None]


class NoGemm(InputError):
    """The file holds no GEMM to run, though it may be valid otherwise."""


@dataclass(frozen=True)
class Source:
    path: Path
    file: str  # the file's name as messages and cases show it
    include_dirs: tuple[Path, ...]
    budget: CaseBudget
    supplied: Supplied = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def may_be_a_log(self) -> bool:
        return self.suffix not in (*YAML_SUFFIXES, *TABLE_SUFFIXES, ".conf")

    @cached_property
    def text(self) -> str:
        """Return the file's text. A log may hold any bytes from other programs, so its invalid UTF-8 is replaced."""
        return read_text(self.path, errors="replace" if self.may_be_a_log else "strict")
