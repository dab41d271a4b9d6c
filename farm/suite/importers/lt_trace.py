"""This module reads the lines of hipBLASLt's trace log, which `HIPBLASLT_LOG_LEVEL=2` turns on. `logs.py` calls it.

A line describes each matrix of one `rocblaslt_matmul` call as it is stored, in column-major terms. It has no scales.
"""

import re
import struct

from farm.suite.importers.record_case import integer, is_on
from farm.suite.importers.rows import Cells, Row
from farm.suite.supplied import COLUMN, ORDER

MARK = "[Trace][rocblaslt_matmul]"

_LINE = re.compile(r"\[Trace\]\s*\[rocblaslt_matmul\]", re.IGNORECASE)
_NEXT_ENTRY = re.compile(r"\[\d{4}-")  # another process may start its entry in the middle of the line
_POINTERS = re.compile(r"\b(?:[ABCD]|workSpace\w*|stream|\w+Pointer)=[^\s\]]*", re.IGNORECASE)
_DESCRIPTION = re.compile(r"\b(\w+)desc=\[([^\]]*)\]")
_PAIR = re.compile(r"\b(\w+)=([^\s\]\"]+)")
_TYPES = {"r_16f": "f16", "r_16bf": "bf16", "r_32f": "f32", "r_64f": "f64", "r_8i": "int8", "r_32i": "int32"}
# Older releases give the FNUZ types the plain names, so those mean the device's own flavour.
_TYPES |= {"r_8f_e4m3": "fp8", "r_8f_e5m2": "bf8", "r_8f_e4m3_fnuz": "e4m3fnuz", "r_8f_e5m2_fnuz": "e5m2fnuz"}
_TYPES |= {"r_4f_e2m1": "f4_r", "r_6f_e2m3": "f6_r", "r_6f_e3m2": "bf6_r"}
_EPILOGUE = re.compile(r"(?:rocblaslt_)?epilogue_(?:default|bias|(relu|gelu|swish)(?:_bias)?)(?:_ext)?")
_COMPUTE = re.compile(r"compute_(32f|32xf|64f|32i)(?:_pedantic)?")


class NoCall(ValueError):
    """The line is cut short, or its call is one that the library goes on to refuse."""


def has_calls(text: str) -> bool:
    return _LINE.search(text) is not None


def calls_in(line: str) -> list[str]:
    """Return the line's calls without their times and their pointers, so that equal GEMMs give equal text."""
    texts = (_NEXT_ENTRY.split(text, maxsplit=1)[0] for text in _LINE.split(line)[1:])
    return [" ".join([MARK, *_POINTERS.sub("", text).lower().split()]) for text in texts]


def row_of(call: str) -> Row:
    parts = {name: dict(_PAIR.findall(text)) for name, text in _DESCRIPTION.findall(call)}
    scalars = dict(_PAIR.findall(call.rpartition("]")[2]))
    try:
        row = _geometry(parts, reads_c=is_on(scalars["beta"]))
        _arithmetic(row, parts, scalars)
    except KeyError as missing:
        raise NoCall(f"it lacks {missing}, so it may be cut short") from None
    return row


def _geometry(parts: dict[str, Cells], *, reads_c: bool) -> Row:
    a, d = parts["a"], parts["d"]
    trans = "".join("N" if parts["compute"][f"trans{name}"] == "op_n" else "T" for name in "ab")
    row = Row({ORDER: COLUMN, "trans": trans, "m": d["rows"], "n": d["cols"]})
    row.cells |= {"k": a["cols" if trans[0] == "N" else "rows"], "batch": d.get("batch_count", "1")}
    for name in "abcd" if reads_c else "abd":
        if (ld := integer("ld", parts[name]["ld"])) < integer("rows", parts[name]["rows"]):
            raise NoCall(f"the leading dimension of {name.upper()} is too small")
        row.cells[f"ld{name}"] = str(max(1, ld))
        # A matrix without a batch of its own serves the whole batch. A stride is printed in 32 bits, and may wrap.
        if (stride := integer("batch_stride", parts[name].get("batch_stride", "0"))) < 0:
            row.foreign[f"stride_{name}"] = str(stride)
        else:
            row.cells[f"stride_{name}"] = str(stride)
    if is_on(d.get("batch_mode", "")):  # arrays of pointers, which run as a strided batch
        row.cells = {key: cell for key, cell in row.cells.items() if not key.startswith("stride_")}
    return row


def _arithmetic(row: Row, parts: dict[str, Cells], scalars: Cells) -> None:
    compute_type, epilogue = parts["compute"]["computetype"], parts["compute"]["epilogue"]
    compute = match[1] if (match := _COMPUTE.fullmatch(compute_type)) else ""
    if not compute:
        row.foreign["compute_type"] = compute_type
    # The log has no name for int32, nor for the complex types.
    types = _TYPES | {"invalid": "int32" if compute == "32i" else "complex"}
    for key, name in (("dtype", "a"), ("b_dtype", "b"), ("out_dtype", "d")):
        row.cells[key] = types.get(parts[name]["type"], parts[name]["type"])
    if compute == "32xf" and row.cells["dtype"] == row.cells["b_dtype"] == "f32":
        row.cells["dtype"] = row.cells["b_dtype"] = "tf32"
    may_be_scaled = row.cells["dtype"].startswith(("fp8", "bf8", "e4m3", "e5m2"))
    (row.guesses if may_be_scaled else row.cells)["scale"] = "none"
    if is_on(scalars["beta"]) and parts["c"]["type"] != parts["d"]["type"]:
        row.foreign["c_type"] = parts["c"]["type"]

    if "alphavector" in scalars:
        row.foreign["scaleAlpha_vector"], scalars["alpha"] = "true", "1"
    if compute == "64f":  # the log reads the first four bytes of each scalar as an f32, which says nothing of an f64
        row.guesses |= {"alpha": "1", "beta": "0"}
    else:
        row.cells |= {key: _integer_in(scalars[key]) if compute == "32i" else scalars[key] for key in ("alpha", "beta")}

    if not (known := _EPILOGUE.fullmatch(epilogue)):
        row.foreign["epilogue"] = epilogue
    else:
        row.cells |= {"bias": str("bias" in epilogue), "activation": (known[1] or "none").replace("swish", "silu")}


def _integer_in(text: str) -> str:
    """Return the int32 that was printed as an f32, and so came out as a subnormal number. Leave other values alone."""
    value = float(text)
    return str(struct.unpack("i", struct.pack("f", value))[0]) if 0 < value < 2.0**-126 else text
