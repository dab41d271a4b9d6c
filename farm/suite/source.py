"""This module defines what every reader of a format is given (`Source`), and what it returns (`Fill`)."""

from collections.abc import Callable
from contextlib import suppress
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
_PACKED = {
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it first",
    b"\xfd7zXZ": "it is compressed with xz; unpack it first",
    b"PK\x03\x04": "it is a workbook or a zip archive; save the sheet as CSV, or unpack the archive",
}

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

    def refuse_if_packed(self) -> None:
        """Raise if the file is compressed, which would otherwise be reported as text in the wrong encoding."""
        with suppress(OSError):  # reading the file's text reports this
            if self.path.is_file():  # a pipe can be read only once
                with self.path.open("rb") as file:
                    start = file.read(8)
                for signature, advice in _PACKED.items():
                    if start.startswith(signature):
                        raise NoGemm(f"{self.file}: {advice}")

    @cached_property
    def text(self) -> str:
        """Return the file's text. A log may hold any bytes from other programs, so its invalid UTF-8 is replaced."""
        self.refuse_if_packed()
        return read_text(self.path, errors="replace" if self.may_be_a_log else "strict")
