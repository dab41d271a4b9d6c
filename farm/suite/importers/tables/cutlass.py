"""This module describes the results of the CUTLASS profiler, which give each matrix a type and a layout: `f16:row`.

A row is one kernel on one problem, so many rows make the same case.
"""

import re

from farm.suite.importers.lying import Lying, layout_cells
from farm.suite.importers.record_case import is_on
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.family import Family, NotAGemm
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.importers.unrunnable import usual_type
from farm.suite.supplied import COLUMN, order_named

_OWN_TITLES = (
    *("operationkind", "operation_kind", "operation", "gemm_kind", "op_class", "a", "b", "c", "d", "accum"),
    *("runtime_input_datatype_a", "runtime_input_datatype_b"),
)
_BLOCK_SCALED = "block_scaled_gemm"
# Only a block-scaled kernel's name has the type of its scales. It joins each to its matrix's, as in `ue8m0xe4m3`.
_SCALES = re.compile(r"gemm_(ue\dm\d)x")
_SCALED_TYPES = {("ue8m0", "e4m3"): "mxfp8", ("ue8m0", "e2m1"): "mxfp4", ("ue4m3", "e2m1"): "nvfp4"}
_CONVERTS_F32 = re.compile(r"\d(b?f16)gemm")
_THREE_TF32_PRODUCTS = "s1688gemm"  # together they are as precise as f32


def _recognises(sheet: Sheet) -> bool:
    if not {"a", "b"} <= set(sheet.titles):
        return False
    column = sheet.titles.index("a")
    return "operationkind" in sheet.titles or any(
        order_named(row[column].partition(":")[2]) for row, _ in sheet.lines()
    )


def _complete(row: Row, own: Cells, sheet: Sheet) -> None:
    own = {title: cell.lower() for title, cell in own.items()}
    if "gemm" not in (kind := own.setdefault("operationkind", own.get("operation_kind", "gemm"))):
        raise NotAGemm(kind)
    own.setdefault("d", own.get("c", ""))  # older profilers write the result over C
    (a, a_lies), (b, b_lies), (out, out_lies) = (_matrix(own, name, row) for name in "abd")
    row.cells |= layout_cells(a_lies, b_lies, out_lies)
    if (c := own.get("c", "void")).startswith("void"):
        row.cells.pop("beta", None)
    elif c != own["d"] and is_on(row.cells.get("beta", "")):
        row.foreign["c_type"] = c
    for key in ("alpha", "beta"):
        if "+i" in row.cells.get(key, ""):
            row.cells[key], _, row.foreign[f"{key}i"] = row.cells[key].partition("+i")

    _arithmetic(row, own, a, b)
    row.cells["out_dtype"] = out


def _arithmetic(row: Row, own: Cells, a: str, b: str) -> None:
    """Give the row its input types, which the kernel's kind and name may qualify."""
    kind, operation = own["operationkind"], own.get("operation", "")
    scales = match[1] if kind == _BLOCK_SCALED and (match := _SCALES.search(operation)) else ""
    scaled_a, scaled_b = (_SCALED_TYPES.get((scales, one.removeprefix("f"))) for one in (a, b))
    if scaled_a and scaled_b and not (scales == "ue8m0" and "_vs16" in operation):  # MX has blocks of 32
        a, b = scaled_a, scaled_b
    elif kind != "gemm":
        row.foreign["operation_kind"] = kind
    if own.get("gemm_kind", "gemm") not in ("gemm", "universal"):
        row.foreign["gemm_kind"] = own["gemm_kind"]
    if a == b == "f32" and own.get("op_class") == "tensorop":
        if converted := _CONVERTS_F32.search(operation):
            row.foreign["compute_type"] = f"c_f32_fast_{converted[1]}_r"
        elif _THREE_TF32_PRODUCTS not in operation:
            a = b = "tf32"
    if a == b == own.get("accum") == "f16":
        row.cells["accumulate"] = "reduced"
    elif own.get("accum") == "f16":
        row.foreign["compute_type"] = "f16"
    row.cells |= {"dtype": a, "b_dtype": b}


def _matrix(own: Cells, name: str, row: Row) -> tuple[str, Lying]:
    element, colon, layout = (part.strip() for part in own.get(name, "").partition(":"))
    if not colon:
        raise ValueError(f"{name.upper()}: expected a type and a layout, such as f16:column, got '{element}'")
    if element in ("f8", "f6", "f4"):  # the kernel takes any type of this width
        element = own.get(f"runtime_input_datatype_{name}", element)
    if not (order := order_named(layout)):  # an interleaved layout
        row.foreign[f"{name}_layout"] = layout
    return usual_type(element), Lying(order or COLUMN)


FAMILY = Family("the CUTLASS profiler's results", _OWN_TITLES, _recognises, _complete)
