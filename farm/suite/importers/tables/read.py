"""This module imports a table: a header with m, n and k, then a case in each row. `formats.py` calls it.

It finds the table's family, if it has one, and hands each row to `rows.py`, or a bench's record to `records.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from farm.base.errors import InputError
from farm.suite.expand import MAX_CASES
from farm.suite.importers.records import RecordReader
from farm.suite.importers.rows import Cells, Row, RowReader, sweep_of
from farm.suite.importers.tables import aiter, bench_results, cutlass, tracelens, tritonbench
from farm.suite.importers.tables.columns import LATER_COLUMNS, read_header, refuse_misspelt_titles
from farm.suite.importers.tables.family import NotAGemm
from farm.suite.importers.tables.sheet import TITLE_LINES, Sheet, find_sheets, refuse_failed_formulas
from farm.suite.importers.tables.signs import Signs
from farm.suite.source import Fill, Source
from farm.suite.supplied import ORDER, order_named
from farm.suite.tree import Suite
from farm.suite.yaml_tree import Place

_FAMILIES = (cutlass.FAMILY, tracelens.FAMILY, bench_results.FAMILY, aiter.FAMILY, tritonbench.FAMILY)
_TEXT_COLUMNS = ("name", "category", "gpu_arch", "gpu_arch_exclude", "arch", "except_arch", ORDER)
_TRANSPOSES = dict.fromkeys(("n", "0", "false", "no"), "N") | dict.fromkeys(("t", "c", "1", "true", "yes"), "T")

_Result = TypeVar("_Result")


def recognises(text: str) -> bool:
    return bool(find_sheets(text, ""))


def read(source: Source) -> Fill:
    if source.text.count("\n") > MAX_CASES + TITLE_LINES:
        raise Place(source.file).error(f"more rows than the limit of {MAX_CASES:,}")
    records = RecordReader(source.file)
    rows, tables = RowReader(source, records), []
    for sheet in find_sheets(source.text, source.file):
        if sheet.has_sizes:
            tables.append(_Table(source, sheet, records, rows))
            tables[-1].count()
        else:
            records.note("the results without m, n and k are skipped, as they are not of a GEMM")

    def fill(suite: Suite) -> None:
        for table in tables:
            table.add_rows()
        family = tables[0].family
        if family:
            records.warn(f"it is read as {family.name}")
        rows.fill(suite, f"Read as {family.name}" if family else "A table of shapes")

    return fill


class _Table:
    def __init__(self, source: Source, sheet: Sheet, records: RecordReader, rows: RowReader) -> None:
        self._budget, self._sheet, self._records, self._rows = source.budget, sheet, records, rows
        self._has_records = bench_results.has_records(sheet)
        self.family = None if self._has_records else next((one for one in _FAMILIES if one.recognises(sheet)), None)
        self._own = self.family.own_titles if self.family else ()
        if self._has_records:
            self._columns = bench_results.record_columns(sheet)
        else:
            self._columns = read_header(sheet.titles, sheet.header, self._own)
        if not (self._has_records or self.family):  # a tool misspells nothing
            refuse_misspelt_titles(self._columns, sheet.header, source.supplied)
        records.ignore(*self._columns.ignored.values())
        self._later = (
            frozenset() if self._has_records else LATER_COLUMNS.intersection(self._columns.read) - {*self._own}
        )
        self._signs = Signs(sheet, self._columns)
        self._has_noted_later_cells = False

    def count(self) -> None:
        """Charge the table's cases to the case budget, without making them."""
        body = self._sheet.body
        if ".." not in body or self._has_records:
            self._budget.spend(body.count("\n") + 1, self._sheet.header)
            return
        for line, place in self._sheet.rows(self._records.note):
            self._budget.spend(self._count_of(line, place), place)

    def _count_of(self, line: list[str], place: Place) -> int:
        return self._leniently(_count, Row(self._cells(line, place)), place) if ".." in "".join(line) else 1

    def add_rows(self) -> None:
        for line, place in self._sheet.rows(self._records.note):
            try:
                self._add(line, place)
            except NotAGemm as operation:
                self._records.skip(f"of {operation}, which is not a GEMM")
            except InputError:
                raise
            except ValueError as error:
                raise place.error(str(error)) from error

    def _add(self, line: list[str], place: Place) -> None:
        if self._has_records:
            self._records.add(bench_results.record_of(self._cells(line, place), self._sheet), place, is_logged=True)
        else:
            for entry in self._leniently(self._rows.entries, self._row(line, place), place):
                self._records.keep(entry)

    def _row(self, line: list[str], place: Place) -> Row:
        cells = self._cells(line, place)
        own = {title: cells.pop(title) for title in self._own if title in cells}
        if "transa" in cells or "transb" in cells:
            letters = [cells.pop(key, "n").lower() for key in ("transa", "transb")]
            cells["trans"] = "".join(_TRANSPOSES.get(letter, letter) for letter in letters)
        if ORDER not in cells and order_named(cells.get("trans", "")):  # a column `layout` may hold either
            cells[ORDER] = cells.pop("trans")
        if ORDER in cells:
            if order := order_named(cells.pop(ORDER)):
                cells[ORDER] = order
            else:  # the title means something else, such as a rank
                self._records.ignore(ORDER)
        row = Row(cells, signs=self._signs.of_row(line), counted=self._count_of(line, place))
        if self.family:
            self.family.complete(row, own, self._sheet)
        return row

    def _cells(self, line: list[str], place: Place) -> Cells:
        """Return the line's non-blank cells by key."""
        cells = {key: line[index] for key, index in self._columns.read.items() if line[index]}
        if "#" in "".join(line):
            refuse_failed_formulas((cell for key, cell in cells.items() if key not in self._later), place)
        for key, cell in cells.items():
            if not cell.isalnum() and key not in _TEXT_COLUMNS and key not in self._later:
                cells[key] = self._sheet.number(key, cell, place)
        return cells

    def _leniently(self, read_row: Callable[[Row, Place], _Result], row: Row, place: Place) -> _Result:
        """Read a row. If only its cells in later columns are at fault, read it without them and say so."""
        cells = row.cells
        if self._later.isdisjoint(cells):
            return read_row(row, place)
        later = sorted(self._later.intersection(cells))
        try:
            numbers = {key: self._sheet.number(key, cells[key], place) for key in later}
            return read_row(replace(row, cells=cells | numbers), place)
        except InputError as error:
            result = read_row(replace(row, cells={key: cells[key] for key in cells if key not in later}), place)
            if not self._has_noted_later_cells:
                self._has_noted_later_cells = True
                cause = str(error).removeprefix(f"{place}: ")
                self._records.note(f"line {place.line}, and any like it, is read without {', '.join(later)}: {cause}")
            return result


def _count(row: Row, place: Place) -> int:
    return sweep_of(row.cells, place).count
