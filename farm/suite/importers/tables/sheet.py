"""This module finds the tables in a file, and gives `read.py` their rows without a spreadsheet's formatting.

A file is one table, unless a benchmark printed it. Then each header starts a new one, with other output in between.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from farm.suite.importers.tables.columns import is_usual_title
from farm.suite.yaml_tree import MAX_FILE_BYTES, Place

TITLE_LINES = 100
NO_HEADER = f"a table needs a header with the columns m, n and k in its first {TITLE_LINES} lines"

_SEPARATORS = ",\t;| "
_PRINTED_MARKS = ("OperationKind", "blas-Gflops", "blaslt-Gflops")  # in the headers of CUTLASS and of ROCm's benches
_LEAST_PRINTED_COLUMNS = 5
_MAX_HEADER_CHARS = 2**17 - 1
_FRACTIONAL_COLUMNS = ("alpha", "beta", "floor_tflops")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*(?:(?!\1)[.,]0+)?")
_POWER = re.compile(r"(\d)[.,]?(\d*)[eE]\+?(\d\d?)")
_FAILED_FORMULA = re.compile(
    r"#(N/A|(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!|NAME\?|GETTING_DATA)",
    re.IGNORECASE,
)


def refuse_failed_formulas(cells: Iterable[str], place: Place) -> None:
    """Raise if a cell is a spreadsheet's error, such as #REF!, which would otherwise pass for a comment."""
    for cell in filter(_FAILED_FORMULA.fullmatch, cells):
        raise place.error(f"{cell.upper()} is a spreadsheet's error, not a value; mend the formula or remove the row")


@dataclass(frozen=True)
class Sheet:
    header: Place
    separator: str
    titles: list[str]
    body: str  # the text below the header
    above: str = ""  # the text above it
    is_printed: bool = False

    @property
    def has_sizes(self) -> bool:
        return {"m", "n", "k"} <= set(self.titles)

    def lines(self) -> Iterator[tuple[list[str], Place]]:
        """Yield the cells of each line, with blank ones added for any that it lacks."""
        file, above = self.header
        csv.field_size_limit(MAX_FILE_BYTES)  # a cell of a profiler's report may list every launch of a kernel
        rows = csv.reader(_lines(self.body, self.separator), delimiter=self.separator, skipinitialspace=True)
        line = above + 1
        try:
            for row in rows:
                if above + rows.line_num > line and any(map(self._holds_rows, row)):
                    raise Place(file, line).error("a quote that is not closed in its line swallows the rows below")
                yield [cell.strip() for cell in row] + [""] * (len(self.titles) - len(row)), Place(file, line)
                line = above + rows.line_num + 1
        except csv.Error as error:
            raise Place(file, line).error(f"not a valid table: {error}") from error

    def _holds_rows(self, cell: str) -> bool:
        return cell.partition("\n")[2].count(self.separator) >= max(2, len(self.titles) - 1)

    def rows(self, note: Callable[[str], None]) -> Iterator[tuple[list[str], Place]]:
        """Yield the lines that are cases."""
        size_columns = [self.titles.index(size) for size in "mnk"]
        for row, place in self.lines():
            sizes = [row[index] for index in size_columns]
            is_plain = all(map(str.isdigit, sizes)) and not _SUMMARY.fullmatch(row[0])
            if is_plain or self._is_a_case(row, sizes, place, note):
                if any(row[len(self.titles) :]) and "sample_num" not in self.titles:
                    raise place.error(
                        f"{len(row)} cells, but the header has {len(self.titles)}; is a comma missing its quotes?"
                    )
                yield row, place

    def _is_a_case(self, row: list[str], sizes: list[str], place: Place, note: Callable[[str], None]) -> bool:
        first = next(filter(None, row), "")
        if not "".join(row).strip("-:=") or _titles(row) == self.titles:
            return False
        refuse_failed_formulas([first], place)
        if first.startswith("#"):
            if all(size.startswith("#") or size[:1].isdigit() for size in sizes):
                note(f"line {place.line} is skipped as a comment, since it starts with {first}")
            return False
        if self.is_printed and " " in first and not any(map(str.isdigit, sizes)):
            note("the text between its results is skipped")
            return False
        is_heading = not any(sizes) or (sum(map(bool, row)) == 1 and not re.search(r"^\d|[,;\t|]\d", first))
        if is_heading or _SUMMARY.fullmatch(first):
            note(f"line {place.line} is skipped, as it is not a case: {first}")
            return False
        return True

    def number(self, key: str, cell: str, place: Place) -> str:
        """Return the number in a cell without a spreadsheet's formatting.

        If semicolons separate the table's cells, its decimal mark is taken to be a comma.
        """
        text = cell.replace("\N{MINUS SIGN}", "-")
        decimal_mark = "," if self.separator == ";" else "."
        grouped = _GROUPED.fullmatch(text)
        if key in _FRACTIONAL_COLUMNS:
            is_ambiguous = grouped and grouped[1] == "," != decimal_mark
            plain = text.replace(",", ".") if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", text) else text
        elif (power := _POWER.fullmatch(text)) and _is_whole(power[2], int(power[3])):
            return power[1] + power[2][: int(power[3])]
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


def _is_whole(decimals: str, exponent: int) -> bool:
    """Return whether a number such as 4.096E+03 shows every digit of an integer. 4.10E+03 may have been rounded."""
    return len(decimals) >= exponent and not decimals[exponent:].strip("0")


def find_sheets(text: str, file: str) -> list[Sheet]:
    """Return the file's tables, or nothing if none of them has the columns m, n and k."""
    first, printed = _first_sheet(text, file), list(_printed_sheets(text, file))
    if any(sheet.has_sizes for sheet in printed) and not (first and first.header < printed[0].header):
        return printed
    return [first] if first else []


def _first_sheet(text: str, file: str) -> Sheet | None:
    head = text[:_MAX_HEADER_CHARS].replace("\0", "")
    for separator in _SEPARATORS:
        for number, line in enumerate(islice(_lines(head, separator), TITLE_LINES), start=1):
            titles = _header_titles(line, separator)
            is_prose = separator == " " and 2 * sum(map(is_usual_title, titles)) <= len(titles)
            if {"m", "n", "k"} <= set(titles) and not is_prose:
                *above, _, body = f"{text}\n".split("\n", number)
                return Sheet(Place(file, number), separator, titles, body[:-1], "\n".join(above))
    return None


def _printed_sheets(text: str, file: str) -> Iterator[Sheet]:
    if not any(mark in text for mark in _PRINTED_MARKS):
        return
    lines, headers = text.split("\n"), []
    for index, line in enumerate(lines):
        if len(line) < _MAX_HEADER_CHARS and any(mark in line for mark in _PRINTED_MARKS):
            separator = max(_SEPARATORS.strip(" "), key=line.count)
            if len(titles := _header_titles(line, separator)) >= _LEAST_PRINTED_COLUMNS:
                headers.append((index, separator, titles))
    starts = [next(same) for _, same in groupby(headers, key=lambda header: header[1:])]
    for (index, separator, titles), end in zip(starts, [*(start[0] for start in starts[1:]), None], strict=False):
        yield Sheet(Place(file, index + 1), separator, titles, "\n".join(lines[index + 1 : end]), is_printed=True)


def _header_titles(line: str, separator: str) -> list[str]:
    return _titles(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))


def _lines(text: str, separator: str) -> Iterator[str]:
    lines = io.StringIO(text)
    return (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines


def _titles(cells: list[str]) -> list[str]:
    """Return the column titles in lower case and with underscores.

    A remark in brackets, as in `M (rows)`, is dropped. So are hipblaslt-bench's `[0]:` and TraceLens's `param:`.
    """
    plain = (re.sub(r"^\[\d+\]:|^param:|\([^()]*\)$", "", cell.strip().lower()) for cell in cells)
    return [re.sub(r"[-\s]+", "_", title.strip().lstrip("#").strip()) for title in plain]
