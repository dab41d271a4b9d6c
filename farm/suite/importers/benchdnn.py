"""This module imports the matmul problems of oneDNN's benchdnn: shapes such as `10x48:48x24`, and options among them.

An option holds until it is given again or `--reset`, and its list of values multiplies the problems that follow.
`benchdnn_problem.py` turns one problem, with one value of each option, into a row.
"""

import math
import os
import re
from itertools import product
from pathlib import Path

from farm.base.text import printable
from farm.suite.importers.benchdnn_problem import PROBLEM, changes_the_gemm, row_of
from farm.suite.importers.records import RecordReader
from farm.suite.importers.rows import RowReader
from farm.suite.source import MAX_INCLUDE_DEPTH, Fill, Source
from farm.suite.tree import Suite
from farm.suite.yaml_tree import Place, read_text

Options = dict[str, list[str]]

MAX_BATCH_FILES = 1000
_WORD = re.compile(r'(?:[^\s"]|"[^"]*")+|"')
_COMMAND = re.compile(r"^.*?(benchdnn(\.exe)?|__REPRO:)(?=\s+--)")
_FIRST_LINES = re.compile(r"\A(?:\s|#.*)*+((?:.*\n?){1,200})")
_OTHER_DRIVERS = frozenset(
    "binary bnorm brgemm concat conv deconv eltwise gnorm graph ip lnorm lrn pool prelu reduction reorder "  # noqa: SIM905
    "resampling rnn shuffle softmax sum zeropad".split()
)


def _words(line: str) -> list[str]:
    if len(line) > 1 and line[0] == line[-1] == '"':  # a spreadsheet quotes a line that has quotes or commas
        line = line[1:-1].replace('""', '"')
    words = _WORD.findall(_COMMAND.sub("", line))
    end = next((index for index, word in enumerate(words) if word.startswith("#")), len(words))
    return [word for word in words[:end] if word != "\\"]


def recognises(text: str) -> bool:
    """Return whether the file starts with options and a problem, or is only options that name other such files."""
    start = _FIRST_LINES.match(text[: 2**16])
    words = [word for line in start[1].split("\n") for word in _words(line.strip())] if start else []
    first = next((word for word in words if not word.startswith("--")), None)
    return bool(PROBLEM.fullmatch(first)) if first else any(word.startswith("--batch=") for word in words)


def read(source: Source) -> Fill:
    records = RecordReader(source.file)
    parser = _Parser(source, records)
    parser.read(source.text, source.path, source.file, ())

    def fill(suite: Suite) -> None:
        rows = RowReader(source, records)
        for problem, options, place in parser.problems:
            for values in product(*options.values()):
                try:
                    row = row_of(problem, dict(zip(options, values, strict=True)))
                except ValueError as error:
                    raise place.error(str(error)) from error
                rows.add(row, place)
        rows.fill(suite, "benchdnn's matmul problems")

    return fill


class _Parser:
    def __init__(self, source: Source, records: RecordReader) -> None:
        self._source, self._records = source, records
        self._options: Options = {}
        self._driver = "matmul"
        self._batch_files = 0
        self.problems: list[tuple[str, Options, Place]] = []

    def read(self, text: str, path: Path, file: str, open_files: tuple[Path, ...]) -> None:
        for number, line in enumerate(text.split("\n"), start=1):
            place = Place(file, number)
            for word in _words(line.strip()):
                if word.startswith("--batch="):
                    self._read_batch(word.partition("=")[2].strip('"'), path, place, (*open_files, path.resolve()))
                elif word.startswith("--"):
                    self._take_option(word)
                elif self._driver != "matmul":
                    self._records.skip(f"of --{self._driver}, which is not a GEMM")
                else:
                    self._source.budget.spend(math.prod(map(len, self._options.values())), place)
                    self.problems.append((word, self._options, place))

    def _take_option(self, word: str) -> None:
        name, _, values = word[2:].lower().replace('"', "").partition("=")
        if name == "reset":
            self._options = {}
        elif name == "matmul" or name in _OTHER_DRIVERS:
            self._driver, self._options = name, {}
        elif changes_the_gemm(name := name.replace("_", "-")):
            self._options = self._options | {name: list(dict.fromkeys(values.split(",")))}
        else:
            self._records.ignore(f"--{name}")

    def _read_batch(self, name: str, includer: Path, place: Place, open_files: tuple[Path, ...]) -> None:
        candidates = [folder / name for folder in (includer.parent, *self._source.include_dirs)]
        if not (path := next(filter(os.path.isfile, candidates), None)):
            raise place.error(f"{candidates[0]}: no such file; -I DIR adds a folder to look in")
        if path.resolve() in open_files:
            raise place.error(f"include cycle: {path.name} is already being read")
        self._batch_files += 1
        if len(open_files) > MAX_INCLUDE_DEPTH or self._batch_files > MAX_BATCH_FILES:
            raise place.error(
                f"--batch exceeds the limit of {MAX_BATCH_FILES} files, or a depth of {MAX_INCLUDE_DEPTH}"
            )
        self.read(read_text(path), path, printable(str(path)), open_files)
