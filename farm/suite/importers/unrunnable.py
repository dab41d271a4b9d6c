"""This module knows the values that mean something in other tools, but that no case can have. `rows.py` calls it.

A row with such a value becomes an `unsupported` case, spelt as a record would be. Any other unknown value is a typo,
and stays in its cell to be refused.
"""

import re
from functools import lru_cache

from farm.gemm.blocks import ACTIVATION_TYPES, BLOCKS_OF_TYPE, QUANTIZED_TYPES
from farm.gemm.dtypes import SPELLINGS
from farm.gemm.id_spelling import spell_block_types
from farm.suite.sweep import NOT_FINITE

_RECORD_KEYS = {"dtype": "a_type", "b_dtype": "b_type", "out_dtype": "d_type"}
_PLACEHOLDER = "f32"
# These are the names that CUTLASS, oneDNN and PyTorch's profiler have for farm's types.
_OTHER_SPELLINGS = {"s8": "int8", "s32": "int32", "signed char": "int8", "unsigned char": "uint8"}
_OTHER_SPELLINGS |= {"fe4m3": "e4m3", "f8_e4m3": "e4m3", "fe5m2": "e5m2", "f8_e5m2": "e5m2"}
_OTHER_TYPE = re.compile(
    r"""complex(32|64|128|<[\w:]+>)? | (float|double|half)\ complex | c(float|double|half) | c(32|64|128)
    | c(b?f16|t?f32|f64|[su]\d\d?) | (b?f16|f32|f64)_c
    | (mx)?(fp?|bf)[46](_r)? | mxbf8 | nf4 | (f[468]?_?|float[468]_)?u?(e2m1|e3m2|e2m3|e3m0|e8m0)\w* | fue4m3
    | (u?int|[ius])(1|2|3|4|16|32|64)(_r)? | b1""",
    re.VERBOSE,
)
_OTHER_ACTIVATION = re.compile(
    r"sigmoid|tanh|clamp|swish|hardswish|mish|elu|relu6|leaky_?relu|gelu_erf|(swi|ge|re)?glu"
)


@lru_cache(maxsize=256)
def usual_type(text: str) -> str:
    """Return farm's name for a type, or else the text in lower case and without its namespace."""
    name = text.lower().removeprefix("torch.").removeprefix("c10::")
    return SPELLINGS.get(name) or _OTHER_SPELLINGS.get(name, name)


def is_type(text: str) -> bool:
    return (name := usual_type(text)) in SPELLINGS or _OTHER_TYPE.fullmatch(name) is not None


def set_aside(cells: dict[str, str]) -> dict[str, str]:
    """Replace the values that no case can have, in place, and return them as foreign fields."""
    foreign = {}
    for key, record_key in _RECORD_KEYS.items():
        if key in cells and cells[key] not in SPELLINGS and is_type(cells[key]):
            cells[key] = usual_type(cells[key])
            if cells[key] not in SPELLINGS:
                foreign[record_key], cells[key] = cells[key], _PLACEHOLDER
    if foreign or _is_unmatched(cells):
        _drop_scaled_types(cells, foreign)
    elif (depth := _block_depth(cells)) and cells.get("k", "").isdecimal() and int(cells["k"][-9:]) % depth:
        foreign = _spell_as_imported(cells)
    if "activation" in cells and _OTHER_ACTIVATION.fullmatch(cells["activation"].lower()):
        foreign["activation_type"] = cells.pop("activation").lower()
    for key in ("alpha", "beta"):
        if key in cells and NOT_FINITE.fullmatch(cells[key]):
            foreign[key] = cells.pop(key).lower()
    return foreign


def _is_unmatched(cells: dict[str, str]) -> bool:
    """Return whether the row quantizes in a way that other tools have and farm lacks, such as mxfp4 x bf16."""
    a, b = _input_types(cells)
    if a not in SPELLINGS or b not in SPELLINGS:
        return False
    return (
        usual_type(cells.get("out_dtype", "")) in QUANTIZED_TYPES
        or BLOCKS_OF_TYPE.get(a) != BLOCKS_OF_TYPE.get(b)
        or ("int4" in (a, b) and "b_dtype" in cells and {a, b}.isdisjoint(ACTIVATION_TYPES))
        or (cells.get("scale", "").lower() == "block" and not {a, b}.isdisjoint(("int8", "uint8")))
    )


def _drop_scaled_types(cells: dict[str, str], foreign: dict[str, str]) -> None:
    """Set block scales aside, since their rules would refuse the row, or the placeholder for a foreign type."""
    for key, record_key in _RECORD_KEYS.items():
        if usual_type(cells.get(key, "")) in QUANTIZED_TYPES:
            foreign[record_key], cells[key] = usual_type(cells[key]), _PLACEHOLDER
    if cells.get("scale", "").lower() == "block":
        foreign["scaleA"] = foreign["scaleB"] = cells.pop("scale").lower()
    if "scale_block" in cells and foreign.keys() & {"a_type", "b_type"}:
        foreign["scale_block"] = cells.pop("scale_block")


def _input_types(cells: dict[str, str]) -> tuple[str, str]:
    return usual_type(cells["dtype"]), usual_type(cells.get("b_dtype", cells["dtype"]))


def _block_depth(cells: dict[str, str]) -> int:
    a, b = _input_types(cells)
    return BLOCKS_OF_TYPE[a].depth if a in BLOCKS_OF_TYPE and b in BLOCKS_OF_TYPE else 0


def _spell_as_imported(cells: dict[str, str]) -> dict[str, str]:
    """Spell an MX or NVFP4 row as hipBLASLt would, which needs no k that its blocks divide."""
    a, b = _input_types(cells)
    return spell_block_types(
        cells, {"dtype": a, "b_dtype": b, "out_dtype": cells.get("out_dtype", "bf16"), "spelt_e4m3": ""}
    )
