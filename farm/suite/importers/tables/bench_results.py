"""This module describes the results that rocblas-bench, hipblaslt-bench and hipblaslt-perf print.

Results with types are read as records. rocblas-bench prints its types only with `--log_datatype`, and its function only
with `--log_function_name`, so its usual results are a family of tables that leaves the type open.
"""

import re

from farm.suite.importers.record_case import Record, is_on
from farm.suite.importers.records import READ_KEYS, usual_spelling
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.columns import TRANSPOSE_ALIASES, Columns
from farm.suite.importers.tables.family import Family, NotAGemm
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.supplied import COLUMN, ORDER

_ROCBLAS, _HIPBLASLT = "rocblas_gflops", "hipblaslt_gflops"
_COMPLEX = re.compile(r"\(\s*([^:,\s]+)\s*[:,]\s*([^:,\s]+)\s*\)")  # rocblas-bench prints 1 + 2i as (1: 2)
_GEMM_FUNCTION = re.compile(r"matmul|(rocblas_)?[hsdcz]?gemm(_\w+)?")


def has_records(sheet: Sheet) -> bool:
    return {"compute_type", "a_type", "transa"} <= set(_titles_as_printed(sheet))


def _titles_as_printed(sheet: Sheet) -> list[str]:
    """Return the titles as a bench prints them, if someone has since written `Trans A` for `transA`."""
    return [TRANSPOSE_ALIASES.get(title, title) for title in sheet.titles] if _recognises(sheet) else sheet.titles


def record_columns(sheet: Sheet) -> Columns:
    columns = Columns()
    for index, title in enumerate(_titles_as_printed(sheet)):
        if (key := "rotating" if title == "rotating_buffer" else usual_spelling(title)) in READ_KEYS:
            columns.take(key, index, sheet.titles, sheet.header)
        elif key:
            columns.ignored[index] = key
    return columns


def record_of(cells: Cells, sheet: Sheet) -> Record:
    if not cells.keys() >= set("MNK"):
        raise ValueError("m, n or k is blank")
    for key in ("alpha", "beta"):
        if parts := _COMPLEX.fullmatch(cells.get(key, "")):
            cells[key], cells[f"{key}i"] = parts.groups()
    if _ROCBLAS in sheet.titles:  # each GEMM function prints its own arguments, and only those
        batching = "_strided_batched" if "stride_a" in cells else "_batched" * ("batch_count" in cells)
        cells.setdefault("function", f"gemm{batching}{'_ex' * ('ldd' in cells)}")
    return cells


def _recognises(sheet: Sheet) -> bool:
    return _ROCBLAS in sheet.titles or _HIPBLASLT in sheet.titles


def _complete(row: Row, own: Cells, sheet: Sheet) -> None:
    if not _GEMM_FUNCTION.fullmatch(function := own.get("function", "gemm").lower()):
        raise NotAGemm(function)
    row.cells[ORDER] = COLUMN
    if _HIPBLASLT in sheet.titles and "out_dtype" in row.cells:  # early releases print only the output's type
        row.guesses["dtype"] = row.cells["out_dtype"]
    if is_on(own.get("grouped_gemm", "")):
        row.foreign["grouped_gemm"] = own["grouped_gemm"]
    for key in ("alpha", "beta"):
        if parts := _COMPLEX.fullmatch(row.cells.get(key, "")):
            row.cells |= {key: parts[1], "dtype": "complex"}
            row.foreign |= {f"{key}i": parts[2]} if is_on(parts[2]) else {}


FAMILY = Family("a bench's results", ("function", "grouped_gemm"), _recognises, _complete)
