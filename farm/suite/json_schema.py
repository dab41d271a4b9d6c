"""This module makes the JSON Schema of suite files, for editors, from the types that the loader validates with.

`farm suites --schema` prints it, and docs/suite.schema.json is a copy. It knows only the usual spellings of keys
and choices, while the loader also takes any letter case.
"""

import json
from typing import Any

from farm.base.version import SUITE_FORMAT
from farm.gemm.case import Case
from farm.gemm.dtypes import SPELLINGS
from farm.gemm.groups import GROUP_PATTERNS
from farm.gemm.hints import Hints
from farm.gemm.placement import PLACEMENT_FIELDS
from farm.gemm.shorthands import BATCH_FORMS
from farm.suite.cover import STRENGTHS
from farm.suite.supplied import COLUMN, FIELDS, ORDER, ROW
from farm.suite.sweep import CASE_FIELDS, SUITE_KEYS

Schema = dict[str, Any]

_DESCRIPTIONS = {
    "name": "What results call the case. It is not part of the case's id.",
    "category": "A word for --filter category=WORD.",
    "cover": "Take a small set of cases that has every valid pair (2) or triple (3) of values, not their product.",
    "size": "[m, n, k], or a list of such triples.",
    "m": "Rows of D, in column-major terms: a linear layer's outputs.",
    "n": "Columns of D: a linear layer's tokens.",
    "k": "The length of each sum.",
    "batch": "Matrices in a strided batch.",
    "trans": "Whether A and B are transposed.",
    "dtype": "The type of A. fp8 and bf8 are the device's own flavour. MX and NVFP4 imply their block scales.",
    "b_dtype": "The type of B. By default A's, but bf16 for int4.",
    "out_dtype": "The type of C and D. By default A's, but B's with weights, int32 out of other integers, and bf16 out "
    "of 8-bit and 4-bit floats.",
    **{f"ld{name.lower()}": f"The leading dimension of {name}. By default, packed." for name in "ABD"},
    "pad": "Elements added to each leading dimension.",
    "alpha": "The factor on the product.",
    "beta": "The factor on C.",
    "bias": "Add a vector of length m.",
    "activation": "Applied last. gelu is the tanh form.",
    "scale": "Scale factors on A and B: one each, one for each row, or one for each block of 128 in 8-bit floats.",
    "init": "The pattern of the inputs.",
    "accumulate": "reduced allows 16-bit partial sums; fast is for 8-bit floats.",
    **{f"{name.lower()}_zero": f"The zero point of an 8-bit integer {name}." for name in "ABD"},
    "clamp_min": "The least value of an 8-bit integer D.",
    "clamp_max": "The greatest value of an 8-bit integer D.",
    **{f"offset_{name.lower()}": f"Elements by which {name} starts past a 256-byte boundary." for name in "ABD"},
    "offset_bias": "Elements by which the bias starts past a 256-byte boundary.",
    "offset_c": "Elements by which a separate C starts past a 256-byte boundary. By default, D's.",
    "offset": "The offset of every operand.",
    "stride_a": "Elements from one A of a batch to the next. 0 shares one. By default, back to back.",
    "stride_b": "Elements from one B of a batch to the next. 0 shares one. By default, back to back.",
    "stride_d": "Elements from one D of a batch to the next. They must not overlap. By default, back to back.",
    "batch_form": "How the matrices of a batch lie in memory, in place of their strides.",
    "separate_c": "C is a matrix of its own, which must stay unchanged.",
    "ldc": "The leading dimension of a separate C. By default, D's.",
    "stride_c": "Elements from one separate C of a batch to the next. By default, back to back.",
    "scale_block": "Makes an int4 or int8 A weights, with a scale for each so many elements of k. 0 means all of k.",
    "groups": "How many groups share out n or k.",
    "group_axis": "The size that the groups share out.",
    "group_sizes": "even, skewed, sparse, or the sizes, as in 0+5+123.",
    "arch": "Only on these archs or families.",
    "except_arch": "Not on these archs or families.",
    "gpu_arch": "Only on AMD archs in whose name, after gfx, this regular expression is found.",
    "gpu_arch_exclude": "Not on AMD archs in whose name, after gfx, this regular expression is found.",
    "calls": "How often a workload makes this call.",
    "iters": "Launches to time, as far as the time budget goes.",
    "cold_iters": "Launches to warm up with, as far as the time budget goes.",
    "rotating_mib": "MiB of copies of the operands to rotate through while timing.",
    "floor_tflops": "With --enforce-floors, a real GPU below this speed is slow.",
    "timed": "If false, the cases are checked but not timed.",
    "foreign": "Fields of an imported record that PyTorch cannot express. They make the case unsupported.",
}
_TEXT: Schema = {"type": ["string", "number"]}  # the loader reads `name: 1.10` as text
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
# YAML 1.1, which many editors follow, reads 1e-3 as text.
_EXPONENT: Schema = {"type": "string", "pattern": r"^[-+]?[0-9.]+[eE][-+]?[0-9]+$"}
_RANGE: Schema = {"type": "string", "pattern": r"^ *-?[0-9]+ *\.\. *-?[0-9]+ *(\.\. *[0-9]+ *)?$"}
# YAML reads the size of a single group as a number.
_LISTED_SIZES = ({"type": "string", "pattern": r"^ *[0-9]+ *(\+ *[0-9]+ *)*$"}, {"type": "integer", "minimum": 0})


def render_schema() -> str:
    entry = _fields() | dict.fromkeys(("name", "category", "gpu_arch", "gpu_arch_exclude"), _TEXT)
    triple = {"type": "array", "minItems": 3, "maxItems": 3, "items": _reference("length")}
    entry["size"] = {"anyOf": [triple, {"type": "array", "minItems": 1, "items": triple}]}
    entry["arch"] = entry["except_arch"] = _one_or_list({"type": "string"})
    entry["batch_form"] = _one_or_list({"enum": list(BATCH_FORMS)})
    entry["group_sizes"] = _one_or_list({"anyOf": [{"enum": list(GROUP_PATTERNS)}, *_LISTED_SIZES]})
    entry["cover"] = {"enum": [strength or word for word, strength in STRENGTHS.items()]}
    entry["foreign"] = {"type": "object", "additionalProperties": _SCALAR}
    described = {key: {"description": _DESCRIPTIONS[key]} | entry[key] for key in SUITE_KEYS}
    settable = dict.fromkeys(FIELDS, _SCALAR) | {ORDER: {"enum": [ROW, COLUMN]}}
    supplied = {"description": "The fields that an included table leaves open."} | _object(settable)
    archs = {key: described[key] for key in ("arch", "except_arch")}
    include = _object({"suite": {"type": "string"}} | archs | {"set": supplied})
    top = {
        "format": {"const": SUITE_FORMAT},
        "description": {"type": "string"},
        "include": _one_or_list({"anyOf": [{"type": "string"}, include | {"required": ["suite"]}]}),
        "defaults": _reference("entry"),
        "cases": _one_or_list(_reference("entry")),
        "known_bugs": _one_or_list({"type": "object", "required": ["link", "symptom"]}),
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "farm suite",
        **_object(top),
        "anyOf": [{"required": ["cases"]}, {"required": ["include"]}],
        "definitions": {
            "entry": _object(described),
            "length": _one_or_list({"anyOf": [{"type": "integer", "minimum": 0}, _RANGE]}),
            "dtype": _one_or_list({"enum": list(SPELLINGS)}),
        },
    }
    return json.dumps(schema, indent=1) + "\n"


def _fields() -> dict[str, Schema]:
    lengths = ("m", "n", "k", "lda", "ldb", "ldd", "pad", "offset", *(PLACEMENT_FIELDS - {"separate_c"}))
    fields = {key: _reference("length" if key in lengths else "dtype") for key in CASE_FIELDS}
    for model in (Case, Hints):
        for key, typed in model.model_json_schema()["properties"].items():
            if key in lengths or key.endswith("dtype") or key == "foreign":
                continue
            kept = ("type", "enum", "minimum", "exclusiveMinimum")
            value = {word: one for word, one in typed.get("anyOf", [typed])[0].items() if word in kept}
            others = [_EXPONENT] * (value["type"] == "number")
            others += [_RANGE] * (model is Case and value["type"] in ("integer", "number"))
            value = {"anyOf": [value, *others]} if others else value
            fields[key] = _one_or_list(value) if model is Case else value
    return fields


def _object(properties: dict[str, Any]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _one_or_list(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": "array", "minItems": 1, "items": value}]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
