"""This module describes the GEMM sheet of a TraceLens report, whose rows are PyTorch operators from a profiler trace.

M, N and the strides are PyTorch's, so row-major. `transpose` comes from the kernel's name, so it is in BLAS's terms.
"""

import math
import re

from farm.suite.importers.lying import Lying, layout_cells, lying
from farm.suite.importers.record_case import integer, is_on
from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.family import Family
from farm.suite.importers.tables.sheet import Sheet
from farm.suite.importers.unrunnable import is_type
from farm.suite.supplied import ORDER, ROW

_DIMS, _SCALARS = "input_dims_first", "concrete_inputs_first"
_OWN_TITLES = ("name", "bias", "stride_a", "stride_b", "dtype_a_b", "transpose", "name_count", _DIMS, _SCALARS)
_OPERATORS = ("aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm", "aten::_scaled_mm")
# The profiler spells integers as C does. In other tables these words could mean anything.
_INTEGER_TYPES = {"short int": "int16", "short": "int16", "int": "int32", "long int": "int64", "long": "int64"}
_LETTERS = {"false": "N", "true": "T"}


def _recognises(sheet: Sheet) -> bool:
    return "dtype_a_b" in sheet.titles or {"name_count", "uid_first"} <= set(sheet.titles)


def _complete(row: Row, own: Cells, sheet: Sheet) -> None:
    operator = row.cells["category"] = own.get("name", _OPERATORS[0]).lower()
    row.cells[ORDER] = ROW
    if "name_count" in own:
        row.cells["calls"] = own["name_count"]
    types = [_INTEGER_TYPES.get(name.lower(), name) for name in _items(own.get("dtype_a_b", ""))]
    if operator not in _OPERATORS:  # another library's operator has its own order of sizes, and its own quantization
        row.foreign["operator"] = operator
        row.cells |= {"dtype": types[0] if is_type(types[0]) else "f32", "trans": "NN"}
        return
    if len(types) != 2:
        raise ValueError(f"dtype_A_B: expected two types, got '{own.get('dtype_a_b', '')}'")
    row.cells["dtype"], row.cells["b_dtype"] = types
    _layout(row, own)
    dims = [_integers(one) for one in re.findall(r"[\[(]([^\[\]()]*)[\])]", own.get(_DIMS, ""))]
    if operator == "aten::_scaled_mm":
        _scales(row, dims)
    elif is_on(own.get("bias", "")):
        _addend(row, dims, _items(own.get(_SCALARS, "")), is_batched=operator == "aten::baddbmm")


def _items(text: str) -> list[str]:
    """Return the items of a Python tuple or list, without their quotes."""
    return [item.strip(" '\"") for item in text.strip("()[]").split(",")]


def _integers(text: str) -> list[int]:
    return [integer("a tensor's size or stride", item) for item in _items(text) if item.lower() not in ("", "none")]


def _layout(row: Row, own: Cells) -> None:
    m, n, k = (integer(size, row.cells.get(size, "")) for size in "mnk")
    a, b = (_integers(own.get(title, "")) for title in ("stride_a", "stride_b"))
    if min(len(a), len(b)) >= 2:
        inputs = (lying((m, k), a), lying((k, n), b))
        # PyTorch makes a packed copy of a matrix that BLAS cannot take.
        row.cells |= layout_cells(inputs[0] or Lying(ROW), inputs[1] or Lying(ROW), Lying(ROW))
        for key, strides, lies in zip(("stride_a", "stride_b"), (a, b), inputs, strict=True):
            if len(strides) == 3 and lies:
                row.cells[key] = str(strides[0])
    elif len(trans := "".join(_LETTERS.get(item.lower(), "") for item in _items(own.get("transpose", "")))) == 2:
        row.cells["trans"] = trans[::-1]


def _addend(row: Row, dims: list[list[int]], scalars: list[str], *, is_batched: bool) -> None:
    """Read what addmm or baddbmm adds. TraceLens calls it a bias even where it is a whole matrix."""
    beta, alpha = scalars[3:5] if len(scalars) >= 5 and all(scalars[3:5]) else ("1", "1")
    is_vector = math.prod(dims[0][:-1]) == 1 if dims else not is_batched
    row.cells |= {"alpha": alpha} | ({"bias": "true"} if is_vector and is_on(beta) else {"beta": beta})


def _scales(row: Row, dims: list[list[int]]) -> None:
    """Read the scales and the bias of _scaled_mm from its inputs' sizes. TraceLens's `bias` is never true here."""
    row.guesses["out_dtype"] = "bf16"
    if len(dims) < 5:
        row.guesses["scale"] = "tensor"
        return
    (lhs, rhs, lhs_scale, rhs_scale, bias), counts = dims[:5], [math.prod(scale) for scale in dims[2:4]]
    if counts == [1, 1]:
        row.cells["scale"] = "tensor"
    elif counts == [*lhs[:1], *rhs[1:]]:
        row.cells["scale"] = "row"
    else:
        row.foreign |= {"scaleA": "x".join(map(str, rhs_scale)), "scaleB": "x".join(map(str, lhs_scale))}
    row.cells["bias"] = str(bool(bias))


FAMILY = Family("TraceLens's GEMM sheet", _OWN_TITLES, _recognises, _complete)
