"""This module turns the arguments of a `hipblaslt-bench` or `rocblas-bench` command into a record, for `logs.py`.

It never executes the command.
"""

import re
from collections import defaultdict
from itertools import pairwise

from farm.suite.importers.grouped import PER_MEMBER, listed
from farm.suite.importers.record_case import GEMM_KEYS, Record, is_on
from farm.suite.importers.records import READ_KEYS, usual_spelling
from farm.suite.importers.rocblas import TYPE_LETTERS

_FLAG = re.compile(r"--?([A-Za-z]\w*)(?:=(.*))?")
_ALIASES = {"r": "precision", "f": "function", "i": "iters", "j": "cold_iters", "v": "verify", "h": "help"}
_ALIASES |= {"sizem": "M", "sizen": "N", "sizek": "K", "transposea": "transA", "transposeb": "transB"}
_ALIASES |= {"batch": "batch_count", "init": "initialization", "precision": "precision"}
# These flags may be given without a value. In other releases, some of them take 0 or 1.
_SWITCHES = frozenset(
    (
        *("bias_vector", "scaleAlpha_vector", "use_e", "gradient", "amaxD", "amaxScaleA", "amaxScaleB"),
        *("scaleA", "scaleB", "scaleC", "scaleD", "scaleE", "swizzleA", "swizzleB", "grouped_gemm", "any_stride"),
        "stochastic_rounding",
    )
)
_SWITCH_VALUE = re.compile(r"\d+|true|false|s|v|none|scalar|vector|\$.*", re.IGNORECASE)
_TYPE_KEYS = ("a_type", "b_type", "c_type", "d_type")
_HIPBLASLT_TYPES = TYPE_LETTERS | {"i": "i32_r", "i8": "i8_r", "x": "xf32_r"}
_COMPUTE_TYPES = {"f32_f16_r": "f32_fast_f16_r", "f32_bf16_r": "f32_fast_bf16_r"}

Flags = dict[str, list[str]]


def _key(flag: str) -> str:
    return _ALIASES.get(flag.lower()) or usual_spelling(flag)


def describes_a_gemm(command: str) -> bool:
    keys = {_key(match[1]) for word in command.split() if (match := _FLAG.fullmatch(word.strip("\"'")))}
    return "help" not in keys and not keys.isdisjoint((*GEMM_KEYS, "precision", "function"))


def parse_flags(arguments: str) -> tuple[Flags, list[str]]:
    """Return each flag's values under the flag's YAML name, and the words that belong to no flag."""
    flags: Flags = defaultdict(list)
    strays = []
    is_taken = False
    for word, following in pairwise([*(word.strip("\"'`") for word in arguments.split()), ""]):
        if is_taken or not word:
            is_taken = False
        elif match := _FLAG.fullmatch(word):
            key = _key(match[1])
            is_value = _SWITCH_VALUE.fullmatch(following) if key in _SWITCHES else not _FLAG.fullmatch(following)
            is_taken = match[2] is None and bool(following and is_value)
            value = following if is_taken else match[2]
            if key in READ_KEYS or key == "precision":
                _check(word, value, is_switch=key in _SWITCHES)
            flags[key].append(value or "true")
        elif word[0] in "\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}" or re.fullmatch(r"-[mnk]\d+", word):
            raise ValueError(f"cannot read '{word}': write a flag with plain hyphens, and a space before its value")
        else:
            _check(word, word, is_switch=True)
            strays.append(word)
    return flags, strays


def _check(word: str, value: str | None, *, is_switch: bool) -> None:
    if not value and not is_switch:
        raise ValueError(f"{word} has no value")
    if value and re.search(r"\$(?![@*]|\{[@*]\})", value):
        raise ValueError(
            f"only a shell can tell what {value} is, and farm runs no script; "
            f"write the value out, or read a log of the script's commands (bash -x)"
        )


def record_of(flags: Flags, *, is_rocblas: bool) -> Record:
    record = {"transA": "N", "transB": "N", "initialization": "hpl", "function": "gemm" if is_rocblas else "matmul"}
    record |= {key: values[-1] for key, values in flags.items()}
    precision = record.pop("precision", "f32_r" if is_rocblas else "f16_r")
    for key in (*_TYPE_KEYS, *["compute_type"] * is_rocblas):
        record.setdefault(key, precision)
    if is_rocblas and "precision" in flags and "_ex" not in record["function"].lower():
        record["a_type"] = precision
    for key in record.keys() & {*_TYPE_KEYS, "compute_type", "bias_type"}:
        record[key] = _HIPBLASLT_TYPES.get(record[key].lower(), record[key].lower())
    if not is_rocblas and "compute_type" in record:  # use the YAML spelling, so equal cases get equal ids
        compute = record["compute_type"].removeprefix("c_")
        record["compute_type"] = f"c_{_COMPUTE_TYPES.get(compute, compute)}"

    if not is_on(record.get("grouped_gemm", "")):
        if any(len(flags.get(key, ())) > 1 for key in "MNK"):
            raise ValueError("a size is given twice: two lines may have run together")
        return record
    # A flag that is not given for every member has its last value for all of them, as in the bench.
    members = max(1, *(len(flags.get(key, ())) for key in PER_MEMBER))
    lists = {key: listed(flags[key]) for key in PER_MEMBER if len(flags.get(key, ())) == members}
    return record | lists | {"grouped_gemm": str(members)}
