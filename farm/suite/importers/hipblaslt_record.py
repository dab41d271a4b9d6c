"""One flat hipBLASLt record as a case.

Every key has one of three fates: it becomes a field of the case; it changes the GEMM in a way that PyTorch
cannot express, and is kept under `foreign`, which makes the case unsupported; or it is ignored, and named.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from farm.model.base import complaint_text
from farm.model.case import Case
from farm.model.dtypes import SPELLINGS, format_of
from farm.model.text import count_of, one_line
from farm.suite.tree import ArchFilter, Entry
from farm.suite.yaml_tree import Place

_INITS = {"rand_int": "int", "trig_float": "trig", "hpl": "uniform", "norm_dist": "normal"}
_INITS |= {"uniform_01": "positive", "integer_exact": "int"}
_SCALES = {"0": "none", "false": "none", "none": "none", "1": "tensor", "true": "tensor", "scalar": "tensor"}
_SCALES |= {"2": "row", "vector": "row"}
_OFF = re.compile(r"-?0*\.?0*|false|no|off|none|default|hipblaslt_datatype_invalid", re.IGNORECASE)
# When on, each of these changes the result or the kind of kernel.
_INEXPRESSIBLE = (
    *("grouped_gemm", "gradient", "use_e", "amaxD", "amaxScaleA", "amaxScaleB", "swizzleA", "swizzleB"),
    *("scaleC", "scaleD", "scaleE", "scaleAlpha_vector", "compute_input_typeA", "compute_input_typeB"),
    *("alphai", "betai", "batch_mode", "bias_stride"),
)


class RecordReader:
    def __init__(self) -> None:
        self._ignored: set[str] = set()
        self._skipped: Counter[str] = Counter()

    def entry(self, record: dict[str, str], place: Place) -> Entry | None:
        """Consumes `record`: what is left in it afterwards was ignored."""
        function = record.pop("function", "matmul")
        if function != "matmul":
            self._skipped[function] += 1
            return None
        try:
            case = _case(record)
            archs = ArchFilter(
                only_pattern=re.compile(record.pop("gpu_arch", "")).pattern,
                excepted_pattern=re.compile(record.pop("gpu_arch_exclude", "")).pattern,
            )
        except re.error as error:
            raise place.error(f"gpu_arch is not a regular expression: {error}") from error
        except ValueError as error:
            raise place.error(complaint_text(error)) from error
        name = record.pop("name", None) or case.label
        self._ignored.update(key for key, value in record.items() if _is_on(value))
        return Entry(name, case, str(place), archs)

    def notices(self) -> Iterator[str]:
        if self._ignored:
            yield one_line("ignored keys: " + ", ".join(sorted(self._ignored)), limit=1000)
        for function, count in self._skipped.items():
            yield one_line(f"skipped {count_of(count, 'record')} of {function}, which is not a matmul")


def _is_on(value: str) -> bool:
    return not _OFF.fullmatch(value)


def _case(record: dict[str, str]) -> Case:
    for key in record.keys() & {"m", "n", "k"}:
        raise ValueError(f"hipBLASLt would ignore '{key}' and use 128; write '{key.upper()}'")
    foreign = {key: value for key in _INEXPRESSIBLE if _is_on(value := record.pop(key, "").lower())}
    fields: dict[str, Any] = {key.lower(): record.pop(key, 128) for key in "MNK"}
    fields["batch"] = record.pop("batch_count", 1)
    fields["trans"] = _transpose(record, "transA") + _transpose(record, "transB")
    fields |= _types(record, foreign)
    fields |= _epilogue(record, foreign, fields["out_dtype"])
    init = record.pop("initialization", "rand_int").lower()
    if init in _INITS:
        fields["init"] = _INITS[init]
    else:
        foreign["initialization"] = init
    fields |= _leading_dimensions(record, foreign, Case(**fields))
    return Case(**fields, foreign=tuple(sorted(foreign.items())))


def _transpose(record: dict[str, str], key: str) -> str:
    letter = record.pop(key, "*").upper()
    if letter not in ("N", "T", "C"):
        raise ValueError(f"{key} must be N or T" + ("" if letter == "*" else f", got '{letter}'"))
    return "N" if letter == "N" else "T"  # the conjugate of a real matrix is itself


def _types(record: dict[str, str], foreign: dict[str, str]) -> dict[str, Any]:
    fields = {}
    for key, field in (("a_type", "dtype"), ("b_type", "b_dtype"), ("d_type", "out_dtype")):
        if key not in record:
            raise ValueError(f"the test has no {key}; name a precision, as in 'matmul: *hpa_half_precision'")
        spelling = record.pop(key).lower()
        fields[field] = SPELLINGS.get(spelling, "f32")
        if spelling not in SPELLINGS:
            foreign[key] = spelling
    c_type = record.pop("c_type", "").lower()
    if c_type and "d_type" not in foreign and SPELLINGS.get(c_type) != fields["out_dtype"]:
        foreign["c_type"] = c_type

    inputs = {fields["dtype"], fields["b_dtype"]}
    usual = {"f64": "f64", "int8": "i32"}.get(fields["dtype"], "f32")
    compute = record.pop("compute_type", usual).lower()
    kind = compute.removeprefix("c_").removesuffix("_r").removesuffix("_pedantic")
    # Converting to f16 loses nothing when the inputs are f16 or narrower already.
    converts_exactly = all(dtype == "f16" or format_of(dtype).is_float8 for dtype in inputs)
    if kind == "xf32" and inputs == {"f32"}:
        fields["dtype"] = fields["b_dtype"] = "tf32"
    elif kind != usual and not (kind == "f32_fast_f16" and converts_exactly):
        foreign["compute_type"] = compute
    record.pop("scale_type", None)  # follows from the compute type
    return fields


def _epilogue(record: dict[str, str], foreign: dict[str, str], out_dtype: str) -> dict[str, Any]:
    fields: dict[str, Any] = {"bias": _is_on(record.pop("bias_vector", ""))}
    for key in record.keys() & {"alpha", "beta"}:
        value = record.pop(key)
        if value.lower().lstrip("-+.") in ("nan", "inf"):
            foreign[key] = value.lower()
        else:
            fields[key] = value
    bias_type, bias_source = record.pop("bias_type", "default"), record.pop("bias_source", "d")
    if fields["bias"] and bias_source != "d":
        foreign["bias_source"] = bias_source
    if fields["bias"] and SPELLINGS.get(bias_type, out_dtype) != out_dtype:
        record["bias_type"] = bias_type  # PyTorch takes the bias in the output's type: say so

    activation = record.pop("activation_type", "none").lower()
    if activation in ("none", "relu", "gelu"):
        fields["activation"] = activation
    else:
        foreign["activation_type"] = activation
    scale_a, scale_b = (record.pop(key, "0").lower() for key in ("scaleA", "scaleB"))
    if scale_a in _SCALES and _SCALES[scale_a] == _SCALES.get(scale_b):
        fields["scale"] = _SCALES[scale_a]
    else:
        foreign |= {"scaleA": scale_a, "scaleB": scale_b}
    return fields


def _leading_dimensions(record: dict[str, str], foreign: dict[str, str], packed: Case) -> dict[str, int]:
    """hipblaslt-bench raises a leading dimension or a stride that is too small to its minimum."""

    def at_least(key: str, minimum: int) -> int:
        text = record.pop(key, "0")
        if not re.fullmatch(r"-?\d{1,15}", text):
            raise ValueError(f"{key}: expected an integer, got '{text}'")
        return max(minimum, int(text))

    layouts = {"a": packed.a_layout, "b": packed.b_layout, "c": packed.d_layout, "d": packed.d_layout}
    lds = {letter: at_least(f"ld{letter}", layout.ld) for letter, layout in layouts.items()}
    reads_c = packed.beta != 0
    if reads_c and lds["c"] != lds["d"]:
        foreign["ldc"] = str(lds["c"])
    any_stride = _is_on(record.pop("any_stride", ""))
    for letter, layout in layouts.items():
        key, back_to_back = f"stride_{letter}", lds[letter] * layout.columns
        stride = at_least(key, 0 if any_stride and key in record else back_to_back)
        if packed.batch > 1 and stride != back_to_back and (letter != "c" or reads_c):
            foreign[key] = str(stride)
    return {f"ld{letter}": lds[letter] for letter in "abd"}
