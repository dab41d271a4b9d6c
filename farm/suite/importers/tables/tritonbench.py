"""This module describes the shapes of tritonbench's gemm operator: row-major M, N and K, and the length of a bias."""

from farm.suite.importers.record_case import integer
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.family import BLAS_TITLES, Family
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.supplied import ORDER, ROW


def _recognises(sheet: Sheet) -> bool:
    """Return whether a bias has the length N, or the table has tritonbench's exact header and no bias at all."""
    if "bias" not in sheet.titles or not BLAS_TITLES.isdisjoint(sheet.titles):
        return False
    bias, n = sheet.titles.index("bias"), sheet.titles.index("n")
    if sheet.titles == ["m", "k", "n", "bias"] and not any(row[bias] for row, _ in sheet.lines()):
        return True
    lengths = ((row, place) for row, place in sheet.lines() if row[bias][:1].isdigit() and row[bias] not in ("0", "1"))
    return any(
        len({sheet.number("bias", row[index], place).removesuffix(".0") for index in (bias, n)}) == 1
        for row, place in lengths
    )


def _complete(row: Row, own: Cells, sheet: Sheet) -> None:
    row.guesses |= {ORDER: ROW, "dtype": "f16", "trans": "TN"}  # the last two are its --precision and --layout
    if length := integer("bias", own.get("bias", "0")):
        row.cells["bias"] = "true"
        if length != integer("n", row.cells.get("n", "")):
            row.foreign["bias_length"] = str(length)


FAMILY = Family("tritonbench's shapes", ("bias",), _recognises, _complete)
