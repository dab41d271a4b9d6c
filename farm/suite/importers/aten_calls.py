"""This module makes a case of one call of a PyTorch GEMM operator, whether a capture or a profiler trace saw it.

It is the inverse of `farm/kernels/torch_path.py`: running the case makes the same call with the same sizes and strides.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

from farm.gemm.case import Case
from farm.gemm.dtypes import SPELLINGS
from farm.hook.operators import GEMMS
from farm.suite.importers.aten_tensors import NoCase, Remark, Tensor, placement_of, storage_of

Fields = dict[str, Any]

_FLOATS = ("float64", "float32", "float16", "bfloat16")
_FP4 = "float4_e2m1fn_x2"
# A trace gives a type that is an argument by its number in PyTorch's `ScalarType`.
TYPE_NUMBERS = {3: "int32", 5: "float16", 6: "float32", 7: "float64", 15: "bfloat16"}
TYPE_NUMBERS |= {23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"}
# The newer scaled calls give the `ScalingType` of their left and right operands.
_RECIPES = {(0, 0): "tensor", (1, 1): "row", (2, 2): "nvfp4", (3, 3): "mx", (4, 5): "block"}
_RECIPES_BY_SCALE_TYPE = {"float8_e8m0fnu": "mx", "float8_e4m3fn": "nvfp4"}


class Call(NamedTuple):
    operator: str
    arguments: tuple[Any, ...]  # in the order of the overload's schema
    is_tf32: bool = False
    group_ends: tuple[int, ...] | None = None  # the values of `offs`, if they are known


def case_of(call: Call, remark: Remark) -> Case:
    """Return the call's case, and remark on each way in which it differs from the call. Raise NoCase if it has none."""
    named = _named_arguments(call)
    if any(isinstance(one, Tensor) and len(one.strides) != len(one.sizes) for one in named.values()):
        raise NoCase("had a sparse or nested operand")
    if "weights" in named:
        return Case(**_of_weights(named, remark))
    if is_in_place := call.operator.endswith("_"):
        named["out"] = named["c"]
    fields = _scaled_types(named) if "lhs_scale" in named else _plain_types(call, named)
    if (out := named.get("out")) and out.sizes != _out_sizes(named):  # PyTorch resizes it, so that it is packed
        del named["out"]
    if "out" in named and "lhs_scale" not in named:
        _turn_a_column_major_output(named)
    fields |= _of_matrices(named, remark)
    if "c" in named:
        fields |= _of_addend(named, remark, is_in_place=is_in_place)
    if bias := named.get("bias"):
        fields |= {"bias": True, "offset_bias": bias.offset}
    if named.get("group_ends"):
        fields = _in_groups(fields, named, call.group_ends, remark)
    return Case(**fields)


def _named_arguments(call: Call) -> Fields:
    """Name the arguments. Other overloads than the default add `out` at the end, and `out_dtype` after the operands."""
    names, values = list(GEMMS[call.operator]), call.arguments
    if len(values) > len(names) and isinstance(values[-1], Tensor):
        names.append("out")
    if len(values) > len(names):
        names.insert(names.index("rhs") + 1, "out_dtype")
    return dict(zip(names, values, strict=True))


def _dtype(name: str | int) -> str:
    if (spelling := TYPE_NUMBERS.get(name, f"number {name}") if isinstance(name, int) else name) not in SPELLINGS:
        raise NoCase(f"had the type {spelling}, which farm does not test")
    return SPELLINGS[spelling]


def _out_dtype(named: Fields, otherwise: str) -> str:
    return _dtype(named.get("out_dtype") or (named["out"].dtype if "out" in named else otherwise))


def _plain_types(call: Call, named: Fields) -> Fields:
    lhs, rhs = named["lhs"].dtype, named["rhs"].dtype
    if call.operator == "aten::_int_mm":
        return {"dtype": _dtype(rhs), "b_dtype": _dtype(lhs), "out_dtype": "int32"}
    if lhs not in _FLOATS:
        raise NoCase(f"had the type {lhs}, in which farm does not test this operator")
    if call.is_tf32 and lhs == "float32":
        return {"dtype": "tf32"}
    return {"dtype": _dtype(rhs), "b_dtype": _dtype(lhs), "out_dtype": _out_dtype(named, lhs)}


def _scaled_types(named: Fields) -> Fields:
    """Return the types and scales of a scaled call, and count the elements of its FP4 inputs singly from here on."""
    recipe, lhs_dtype = _recipe(named), named["lhs"].dtype
    if named.get("contraction"):
        raise NoCase("chose the axes to sum over")
    fields: Fields = {"out_dtype": _out_dtype(named, "bfloat16" if "group_ends" in named else lhs_dtype)}
    for side, field, k_axis in (("lhs", "b_dtype", -1), ("rhs", "dtype", -2)):
        if named[side].dtype == _FP4 and recipe in ("mx", "nvfp4"):
            named[side], fields[field] = named[side].in_fp4_elements(k_axis), "mxfp4" if recipe == "mx" else recipe
        elif recipe == "mx" and named[side].dtype == "float8_e4m3fn":
            fields[field] = "mxfp8"
        elif recipe in ("tensor", "row", "block"):
            fields |= {field: _dtype(named[side].dtype), "scale": recipe}
        else:
            raise NoCase("had a kind of scales that farm does not test")
    return fields | ({"accumulate": "fast"} if named["is_fast"] and "scale" in fields else {})


def _recipe(named: Fields) -> str | None:
    if "lhs_recipe" in named:
        return _RECIPES.get((named["lhs_recipe"][0], named["rhs_recipe"][0]))
    left, right = named["lhs_scale"], named["rhs_scale"]
    if left.dtype != "float32":
        return _RECIPES_BY_SCALE_TYPE.get(left.dtype)
    if "group_ends" in named:
        return "row"
    (n, k), m = named["lhs"].sizes, named["rhs"].sizes[1]
    if math.prod(left.sizes) == math.prod(right.sizes) == 1:
        return "tensor"
    if (left.sizes, right.sizes) == ((n, 1), (1, m)):
        return "row"
    k_blocks, m_blocks = -(-k // 128), -(-m // 128)
    return "block" if (left.sizes, right.sizes) == ((n, k_blocks), (k_blocks, m_blocks)) else None


def _out_sizes(named: Fields) -> tuple[int, ...]:
    return (*named["lhs"].sizes[:-1], named["rhs"].sizes[-1])


def _turn_a_column_major_output(named: Fields) -> None:
    """Swap and transpose the operands if the output is column-major, as PyTorch does on its way to the library."""
    if (storage := storage_of(out := named["out"])) and storage[0] == "T":
        if "c" in named:
            named["c"] = named["c"].expanded(out.sizes).transposed
        named |= {"lhs": named["rhs"].transposed, "rhs": named["lhs"].transposed, "out": out.transposed}


def _of_matrices(named: Fields, remark: Remark) -> Fields:
    lhs, rhs = named["lhs"], named["rhs"]
    *batch, n, k = lhs.sizes
    if batch == [0]:
        raise NoCase("had an empty batch")
    if len(lhs.sizes) > len(rhs.sizes):
        raise NoCase("shared out the columns of their result into groups, which farm does not test")
    (trans_a, a), (trans_b, b) = placement_of(rhs, "a", remark), placement_of(lhs, "b", remark)
    d = placement_of(named["out"], "d", remark)[1] if "out" in named else {}
    return {"m": rhs.sizes[-1], "n": n, "k": k, "batch": math.prod(batch), "trans": trans_a + trans_b} | a | b | d


def _of_addend(named: Fields, remark: Remark, *, is_in_place: bool) -> Fields:
    """Return the epilogue of `addmm` and its kin, whose first argument may be a bias, a C of its own, or the output."""
    fields: Fields = {"alpha": named["alpha"]}
    if "is_gelu" in named:
        fields["activation"] = "gelu" if named["is_gelu"] else "relu"
    if is_in_place or not named["beta"]:
        return fields | {"beta": named["beta"]}
    sizes = _out_sizes(named)
    c = named["c"].expanded(sizes)
    repeats_one_row = len(named["c"].sizes) == 1 or (
        math.prod(sizes[:-1]) > 1
        and all(size == 1 or not step for size, step in zip(sizes[:-1], c.strides, strict=False))
    )
    if repeats_one_row and named["beta"] == 1 and (c.strides[-1] == 1 or sizes[-1] == 1):
        return fields | {"bias": True, "offset_bias": c.offset}
    return fields | {"beta": named["beta"], "separate_c": True} | placement_of(c, "c", remark)[1]


def _in_groups(fields: Fields, named: Fields, ends: tuple[int, ...] | None, remark: Remark) -> Fields:
    rhs, axis = named["rhs"], "n" if len(named["rhs"].sizes) == 3 else "k"
    fields |= {"groups": named["group_ends"].sizes[0], "group_axis": axis}
    if "stride_a" in fields and fields.pop("stride_a") != fields["lda"] * rhs.sizes[1 + (fields["trans"][0] == "T")]:
        remark("had gaps or overlaps between the matrices of their groups, which lie back to back in a case")
    if ends is None:
        remark("had group sizes that are not known, and are taken to be even")
        return fields
    # What lies past the last group is not multiplied.
    return fields | {axis: ends[-1], "group_sizes": [end - start for start, end in pairwise((0, *ends))]}


def _of_weights(named: Fields, remark: Remark) -> Fields:
    lhs, weights = named["lhs"], named["weights"]
    trans_b, fields = placement_of(lhs, "b", remark)
    fields |= {"n": lhs.sizes[0], "k": lhs.sizes[1], "trans": "T" + trans_b, "b_dtype": _dtype(lhs.dtype)}
    if "scale_block" in named:  # the weights are packed in the device's own way, but their scales tell m
        return fields | {"m": named["scales"].sizes[1], "dtype": "int4", "scale_block": named["scale_block"]}
    return fields | {"m": weights.sizes[0], "dtype": "int8", "scale_block": 0, "offset_a": weights.offset}
