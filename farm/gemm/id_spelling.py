"""Spells a case's fields for its id in the way that imported cases spelt them while they were foreign fields.

Imported strides, MX types and swish had ids before farm could run them. `case.py` hashes every case in that spelling,
and reads the spelling back as real fields, so an imported case keeps its id and a hand-written one gets the same.
Nothing here may change what an existing case hashes.
"""

from collections.abc import Callable
from json.encoder import encode_basestring_ascii as _json_text
from typing import Any

from farm.gemm.dtypes import default_out_dtype
from farm.gemm.groups import GROUP_FIELDS
from farm.gemm.placement import PLACEMENT_FIELDS

Values = dict[str, Any]
Foreign = dict[str, str]
# A reading is some fields of a case, and the names of the foreign fields that they replace.
Reading = tuple[Values, tuple[str, ...]]

# These are hipBLASLt's values of scaleA and scaleB.
SCALE_MODES = {"mxfp8": "3", "mxfp4": "3", "nvfp4": "6"}
SWISH = "swish"
_FP4 = "f4_r"
_PLACEHOLDER = "f32"  # an importer gives this type to a matrix whose real type is foreign
_INPUTS = (("a", "dtype", "a_type", "scaleA"), ("b", "b_dtype", "b_type", "scaleB"))
_SPELT_AS_THEMSELVES = frozenset((*PLACEMENT_FIELDS, *GROUP_FIELDS, "scale_block"))
READABLE_KEYS = _SPELT_AS_THEMSELVES | {"activation_type", "a_type", "b_type", "scaleA", "scaleB"}


def text_to_hash(form: Values, values: Values) -> bytes:
    """Return the text whose hash is the id of the case with this normal form and these fields. It changes `form`."""
    spell_for_the_id(form, values)
    # This builds what `json.dumps(..., sort_keys=True)` makes of the values as text, in a third of its time.
    pairs = {name: f'"{name}": "{value}"' for name, value in form.items() if name != "foreign"}
    for name, value in values["foreign"]:
        # These go at the top level, so that the id survives when a foreign field becomes one of ours.
        pairs[name] = f"{_json_text(name)}: {_json_text(value)}"
    return ("{" + ", ".join(map(pairs.__getitem__, sorted(pairs))) + "}").encode()


def spell_for_the_id(form: Values, values: Values) -> None:
    """Change a normal form into what the id hashes."""
    if values["beta"]:  # wherever C is read, the id says what its layout is, and leaves `separate_c` implied by that
        if values["stride_c"] != values["ldc"] * values["n"]:
            form["stride_c"] = values["stride_c"]
        if values["ldc"] != values["ldd"] or values["stride_c"] != values["stride_d"]:
            del form["separate_c"]
    if values["activation"] == "silu":
        del form["activation"]
        form["activation_type"] = SWISH
    if values["dtype"] in SCALE_MODES:
        form |= spell_block_types(form, values)


def spell_block_types(form: Values, values: Values) -> Foreign:
    """Give a normal form the types that its MX or NVFP4 case is imported with, and return the foreign fields."""
    types, foreign = {}, {}
    for side, field, type_key, scale_key in _INPUTS:
        foreign[scale_key] = SCALE_MODES[values[field]]
        if values[field] == "mxfp8":
            types[field] = "e4m3" if side in values["spelt_e4m3"] else "fp8"
        else:
            types[field], foreign[type_key] = _PLACEHOLDER, _FP4
    types["out_dtype"] = values["out_dtype"]
    defaults = {"dtype": "f32", "b_dtype": types["dtype"], "out_dtype": default_out_dtype(types["dtype"])}
    for field in (*types, "spelt_e4m3"):
        form.pop(field, None)
    form |= {field: dtype for field, dtype in types.items() if dtype != defaults[field]}
    return foreign


def _read_numbers(foreign: Foreign, values: Values) -> Reading:
    fields: Values = {name: text for name, text in foreign.items() if name in _SPELT_AS_THEMSELVES}
    names = tuple(fields)
    if values["beta"] and "stride_d" in fields:
        fields.setdefault("stride_c", int(foreign.get("ldc") or values["ldd"]) * values["n"])
    return fields, names


def _read_swish(foreign: Foreign, values: Values) -> Reading:
    return ({"activation": "silu"}, ("activation_type",)) if foreign.get("activation_type") == SWISH else ({}, ())


def read_block_types(foreign: Foreign, values: Values) -> Reading:
    """Return the MX or NVFP4 types that these foreign fields stand for, if they stand for any."""
    fields, names = {"out_dtype": values["out_dtype"], "spelt_e4m3": values["spelt_e4m3"]}, []
    for side, field, type_key, scale_key in _INPUTS:
        dtype, element, mode = values[field], foreign.get(type_key), foreign.get(scale_key)
        if dtype in SCALE_MODES:  # foreign fields that only repeat the type must not make the case unsupported
            fields[field] = dtype
        elif element == _FP4 and mode in SCALE_MODES.values():
            fields[field] = "mxfp4" if mode == SCALE_MODES["mxfp4"] else "nvfp4"
        elif element is None and dtype in ("fp8", "e4m3") and mode == SCALE_MODES["mxfp8"]:
            fields[field] = "mxfp8"
            fields["spelt_e4m3"] += side * (dtype == "e4m3")
        else:
            return {}, ()
        names += [key for key in (type_key, scale_key) if key in foreign]
    return fields, tuple(names)


# Together these undo `spell_for_the_id`. Each is tried alone, so that one that fails does not hold back the others.
READERS: tuple[Callable[[Foreign, Values], Reading], ...] = (_read_numbers, _read_swish, read_block_types)
