"""This module imports a table of shapes as a spreadsheet saves it: a header with m, n and k, then a case per row."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from farm.base.errors import InputError
from farm.gemm.case import OWN_FIELDS, Case
from farm.suite.expand import MAX_CASES
from farm.suite.importers.record_case import is_on
from farm.suite.importers.records import READ_KEYS, RecordReader, usual_spelling
from farm.suite.source import Fill, Source
from farm.suite.sweep import ENTRY_KEYS, Sweep, meant_key
from farm.suite.tree import Entry, Suite
from farm.suite.yaml_tree import Place, YamlNode, did_you_mean

_TITLE_LINES = 100
NO_HEADER = f"a table needs a header with the columns m, n and k in its first {_TITLE_LINES} lines"

_ALIASES = {"batch_count": "batch", "batch_size": "batch", "b": "batch", "layout": "trans", "transpose": "trans"}
_ALIASES |= {"type": "dtype", "data_type": "dtype", "datatype": "dtype", "precision": "dtype", "a_type": "dtype"}
_ALIASES |= {"b_type": "b_dtype", "d_type": "out_dtype", "trans_a": "transa", "trans_b": "transb"}
_ALIASES |= {"bias_vector": "bias", "activation_type": "activation", "call_count": "calls", "count": "calls"}
_ALIASES |= {"rotating": "rotating_mib"}
_COLUMNS = (*(key for key in ENTRY_KEYS if key not in ("size", "foreign")), "transa", "transb")
# This list never grows. Tables that were written before a later key existed may use its name, or one like it, for
# something else, and they must go on loading. So only these columns can make a table an error.
_FIRST_COLUMNS = frozenset(
    (
        *("name", "category", "m", "n", "k", "batch", "trans", "transa", "transb", "dtype", "b_dtype", "out_dtype"),
        *("lda", "ldb", "ldd", "pad", "alpha", "beta", "bias", "activation", "scale", "init", "accumulate"),
        *("a_zero", "b_zero", "d_zero", "clamp_min", "clamp_max", "arch", "except_arch", "gpu_arch"),
        *("gpu_arch_exclude", "calls", "iters", "cold_iters", "rotating_mib", "floor_tflops"),
    )
)
_LATER_COLUMNS = frozenset(_COLUMNS) - _FIRST_COLUMNS
_PLAIN_FIELDS = frozenset(OWN_FIELDS)
_BENCH_ALIASES = {"rotating_buffer": "rotating"}
_TEXT_COLUMNS = ("name", "category", "gpu_arch", "gpu_arch_exclude", "arch", "except_arch")
_FRACTIONAL_COLUMNS = ("alpha", "beta", "floor_tflops")
_TRANSPOSES = {"n": "N", "0": "N", "false": "N", "no": "N", "t": "T", "1": "T", "true": "T", "yes": "T"}
_SUMMARY = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*(?:(?!\1)[.,]0+)?")
_FAILED_FORMULA = re.compile(
    r"#(N/A|(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!|NAME\?|GETTING_DATA)",
    re.IGNORECASE,
)

_Result = TypeVar("_Result")


def refuse_failed_formulas(cells: Iterable[str], place: Place) -> None:
    """Raise if a cell is a spreadsheet's error, such as #REF!, which would otherwise pass for a comment."""
    for cell in filter(_FAILED_FORMULA.fullmatch, cells):
        raise place.error(f"{cell.upper()} is a spreadsheet's error, not a value; mend the formula or remove the row")


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    titles: list[str]


def recognises(text: str) -> bool:
    return _find_header(text) is not None


def _lines(text: str, separator: str) -> Iterator[str]:
    lines = io.StringIO(text)
    return (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines


def _find_header(text: str) -> _Header | None:
    head = text[: 2**17 - 1].replace("\0", "")
    for separator in ",\t;| ":
        for number, line in enumerate(islice(_lines(head, separator), _TITLE_LINES), start=1):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            titles = _titles(cells)
            is_prose = separator == " " and 2 * sum(one in _COLUMNS or one in _ALIASES for one in titles) <= len(titles)
            if {"m", "n", "k"} <= set(titles) and not is_prose:
                return _Header(number, separator, titles)
    return None


def _titles(cells: list[str]) -> list[str]:
    """Return the column titles in lower case and with underscores.

    A remark in brackets, as in `M (rows)`, is dropped, and so is the `[0]:` that hipblaslt-bench prints.
    """
    plain = (re.sub(r"^\[\d+\]:|\([^()]*\)$", "", cell.strip()).strip().lstrip("#").strip() for cell in cells)
    return [re.sub(r"[-\s]+", "_", title.lower()) for title in plain]


def read(source: Source) -> Fill:
    header = _find_header(source.text)
    assert header is not None
    if source.text.count("\n") > MAX_CASES + _TITLE_LINES:
        raise Place(source.file).error(f"more rows than the limit of {MAX_CASES:,}")
    table = _Table(source, header)
    table.count()
    return table.fill


class _Table:
    def __init__(self, source: Source, header: _Header) -> None:
        self._source, self._header = source, header
        self._reader = RecordReader(source.file)
        # hipblaslt-bench's own output, and the CSV of hipblaslt-perf, are tables of its records.
        self._has_records = {"compute_type", "a_type", "transa"} <= set(header.titles)
        self._later = frozenset() if self._has_records else _LATER_COLUMNS
        self._columns = self._read_header(Place(source.file, header.line))
        self._has_noted_later_cells = False
        self._size_columns = [header.titles.index(size) for size in "mnk"]

    def _read_header(self, place: Place) -> dict[str, int]:
        titles = self._header.titles
        if self._has_records:
            keys, valid = [_BENCH_ALIASES.get(title) or usual_spelling(title) for title in titles], READ_KEYS
        else:
            aliases = _ALIASES | {"c_type": "out_dtype"}
            if {"ldd", "separate_c"}.isdisjoint(titles):  # as in BLAS, the table calls its output C
                aliases |= {"ldc": "ldd", "stride_c": "stride_d"}
            # An alias is not applied if the table also has the column that it stands for.
            keys = [title if aliases.get(title) in titles else aliases.get(title, title) for title in titles]
            keys = [
                old if old == "c_type" and "d_type" in titles else key for old, key in zip(titles, keys, strict=True)
            ]
            valid = _FIRST_COLUMNS
        columns: dict[str, int] = {}
        for index, key in enumerate(keys):
            if key in columns:
                raise place.error(f"the columns '{titles[columns[key]]}' and '{titles[index]}' both give {key}")
            if key in valid or (key in self._later and keys.count(key) == 1):
                columns[key] = index
            elif not self._has_records and (advice := did_you_mean(key, sorted(valid.difference(keys)))):
                if (meant := meant_key(key)) != key:
                    advice = did_you_mean(meant, valid)
                raise place.error(f"unknown column '{key}'{advice}")
            elif key:
                self._reader.ignore(key)
        if "trans" in columns and columns.keys() & {"transa", "transb"}:
            raise place.error("give either trans or transA and transB, not both")
        return columns

    def _rows(self) -> Iterator[tuple[list[str], Place]]:
        header, file = self._header, self._source.file
        lines = islice(_lines(self._source.text, header.separator), header.line, None)
        rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        line = header.line + 1
        try:
            for row in rows:
                if header.line + rows.line_num > line and any(map(self._holds_rows, row)):
                    raise Place(file, line).error("a quote that is not closed in its line swallows the rows below")
                yield row, Place(file, line)
                line = header.line + rows.line_num + 1
        except csv.Error as error:
            raise Place(file, line).error(f"not a valid table: {error}") from error

    def _holds_rows(self, cell: str) -> bool:
        return cell.partition("\n")[2].count(self._header.separator) >= max(2, len(self._header.titles) - 1)

    def count(self) -> None:
        """Charge the table's cases to the case budget, without making them."""
        source, line = self._source, self._header.line
        if ".." not in source.text or self._has_records:
            source.budget.spend(source.text.count("\n") - line + 1, Place(source.file, line))
            return
        for row, place in self._rows():
            cells = self._cells(row, place) if ".." in "".join(row) else None
            source.budget.spend(self._leniently(_count, *cells) if cells else 1, place)

    def fill(self, suite: Suite) -> None:
        for row, place in self._rows():
            if not (cells := self._cells(row, place)):
                continue
            if self._has_records:
                self._reader.add(*cells, is_logged=True)
            else:
                for entry in self._leniently(_entries, *cells):
                    self._reader.keep(entry)
        self._reader.fill(suite, "A table of shapes")

    def _cells(self, row: list[str], place: Place) -> tuple[dict[str, str], Place] | None:
        """Return the row's non-blank cells by key, with its place. Return None if the row is not a case."""
        titles = self._header.titles
        row = [cell.strip() for cell in row] + [""] * (len(titles) - len(row))
        sizes = [row[index] for index in self._size_columns]
        if not all(map(str.isdigit, sizes)) or _SUMMARY.fullmatch(row[0]):
            first = next(filter(None, row), "")
            if not "".join(row).strip("-:=") or _titles(row) == titles:
                return None
            refuse_failed_formulas([first], place)
            if first.startswith("#"):
                if all(size.startswith("#") or size[:1].isdigit() for size in sizes):
                    self._reader.note(f"line {place.line} is skipped as a comment, since it starts with {first}")
                return None
            is_heading = not any(sizes) or (sum(map(bool, row)) == 1 and not re.search(r"^\d|[,;\t|]\d", first))
            if is_heading or _SUMMARY.fullmatch(first):
                self._reader.note(f"line {place.line} is skipped, as it is not a case: {first}")
                return None
        if any(row[len(titles) :]) and "sample_num" not in titles:
            raise place.error(f"{len(row)} cells, but the header has {len(titles)}; is a comma missing its quotes?")
        cells = {key: row[index] for key, index in self._columns.items() if row[index]}
        if "#" in "".join(row):
            refuse_failed_formulas((cell for key, cell in cells.items() if key not in self._later), place)
        for key, cell in cells.items():
            if not cell.isalnum() and key not in _TEXT_COLUMNS and key not in self._later:
                cells[key] = self._number(key, cell, place)
        if self._has_records and not all(sizes):
            raise place.error("m, n or k is blank")
        if not self._has_records and ("transa" in cells or "transb" in cells):
            letters = [cells.pop(key, "n").lower() for key in ("transa", "transb")]
            cells["trans"] = "".join(_TRANSPOSES.get(letter, letter) for letter in letters)
        return cells, place

    def _number(self, key: str, cell: str, place: Place) -> str:
        """Return the number in a cell without a spreadsheet's formatting.

        If semicolons separate the table's cells, its decimal mark is taken to be a comma.
        """
        text = cell.replace("\N{MINUS SIGN}", "-")
        decimal_mark = "," if self._header.separator == ";" else "."
        grouped = _GROUPED.fullmatch(text)
        if key in _FRACTIONAL_COLUMNS:
            is_ambiguous = grouped and grouped[1] == "," != decimal_mark
            plain = text.replace(",", ".") if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text) else text
        elif grouped:
            is_ambiguous = (
                grouped[1] == decimal_mark and not grouped[2] and (text.endswith("000") or decimal_mark == ".")
            )
            plain = re.sub(r"[.,]0{1,2}$", "", text).replace(grouped[1], "")
        else:
            is_ambiguous, plain = False, re.sub(r"(?<=\d),0+$", "", text)
        if is_ambiguous:
            raise place.error(f"{key}: '{cell}' may have a decimal mark or a thousands separator; write it plainly")
        return plain

    def _leniently(
        self, read_row: Callable[[dict[str, str], Place], _Result], cells: dict[str, str], place: Place
    ) -> _Result:
        """Read a row. If only its cells in later columns are at fault, read it without them and say so."""
        if self._later.isdisjoint(cells):
            return read_row(cells, place)
        later = sorted(self._later.intersection(cells))
        try:
            return read_row(cells | {key: self._number(key, cells[key], place) for key in later}, place)
        except InputError as error:
            result = read_row({key: cell for key, cell in cells.items() if key not in later}, place)
            if not self._has_noted_later_cells:
                self._has_noted_later_cells = True
                cause = str(error).removeprefix(f"{place}: ")
                self._reader.note(f"line {place.line}, and any like it, is read without {', '.join(later)}: {cause}")
            return result


def _entries(cells: dict[str, str], place: Place) -> list[Entry]:
    if "separate_c" not in cells and ("ldc" in cells or "stride_c" in cells) and not is_on(cells.get("beta", "")):
        cells = {key: cell for key, cell in cells.items() if key not in ("ldc", "stride_c")}  # C is not read
    fields = cells.copy()
    name = fields.pop("name", None)
    if fields.keys() <= _PLAIN_FIELDS:
        # Most rows are one case, so try that first. A sweep is half as fast, but reads ranges and explains errors.
        with suppress(ValueError):
            case = Case.model_validate(fields)
            return [Entry(name or case.label, case, str(place))]
    return list(_sweep(cells, place).entries())


def _count(cells: dict[str, str], place: Place) -> int:
    return _sweep(cells, place).count


def _sweep(cells: dict[str, str], place: Place) -> Sweep:
    return Sweep({key: YamlNode(cell, place) for key, cell in cells.items()}, {}, place)
